use std::collections::BTreeSet;

use lanyard_worktree::{Options, Worktree};

use crate::project::{Project, SIZES, Size, check_round_trip};

fn listed(project: &Project, under: &str) -> BTreeSet<String> {
    let files = project.worktree.files(&project.root.join(under));
    files.iter().map(|file| file.path.strip_prefix(&project.root).unwrap().display().to_string()).collect()
}

#[test]
fn the_files_are_those_that_git_sees() {
    let steps = [
        "mkdir -p src/gen logs build/keep; touch .hidden src/a.rs src/gen/b.rs logs/1.log logs/keep.log build/x build/keep/y",
        "printf '\\357\\273\\277*.log\\r\\n!keep.log\\r\\n/build\\r\\n' > .gitignore",
        "echo gen/ > src/.gitignore; ln -s src link; mkfifo pipe",
        "git add -f build/keep/y logs/1.log",
        "mv src lib; touch lib/gen/c.rs lib/d.rs",
        "touch lib/e.rs; echo .hidden >> .git/info/exclude",
        "git rm -q --cached build/keep/y logs/1.log; rm lib/.gitignore",
        "rm -r lib; mkdir lib; touch lib/new; : > .gitignore",
    ];
    for size in SIZES {
        let project = Project::new(size, "git init -q");
        for step in steps {
            let by_git = project.shell(&format!("{step}; git ls-files --cached --others --exclude-standard"));
            assert_eq!(listed(&project, ""), by_git.lines().map(Into::into).collect(), "{size:?}: {step}");
        }
    }
}

#[test]
fn what_the_index_does_not_reach_is_walked() {
    let mut project = Project::new(Size::Small, "mkdir -p node_modules/left; touch node_modules/left/pad.js main.js");
    assert_eq!(listed(&project, ""), ["main.js".into()].into());
    assert_eq!(listed(&project, "node_modules"), ["node_modules/left/pad.js".into()].into());
    assert_eq!(listed(&project, "main.js"), ["main.js".into()].into());
    project.worktree = Worktree::new(Options { indexed: false, ..project.options() });
    assert_eq!(project.worktree.find("main", 1), ["main.js"]);
    project.turn("rm main.js");
    assert!(project.undo().notes[0].contains("home folder"));
}

#[test]
fn names_follow_changes() {
    for size in SIZES {
        let project =
            Project::new(size, "git init -q; printf '.env\\ntarget/\\n' > .gitignore; touch gone kept; commit");
        let first = project.worktree.names(None);
        assert!(first.complete && first.entries.iter().any(|name| name.path.ends_with("kept")));
        project.shell("rm gone; touch .env; mkdir -p target/debug");
        let names = project.worktree.names(Some(first.generation));
        let seen: BTreeSet<_> =
            names.entries.iter().map(|name| (name.path.clone(), name.folder, name.ignored, name.gone)).collect();
        let path = |name: &str| project.root.join(name);
        let expected = [
            (path(".env"), false, true, false),
            (path("gone"), false, false, true),
            (path("target"), true, true, false),
        ];
        assert_eq!((names.complete, seen), (false, expected.into()));
        assert!(project.worktree.names(Some(names.generation)).entries.is_empty());
        assert!(project.worktree.is_tracked(&path("kept")) && !project.worktree.is_tracked(&path(".env")));
        assert!(
            project.worktree.is_ignored(&path("absent/target/x"), false)
                && !project.worktree.is_ignored(&path("absent/x"), false)
        );
    }
}

#[test]
fn finding_ranks_the_closest_first() {
    let project = Project::new(
        Size::Small,
        "mkdir -p src/feed .github; touch src/feed/parse.py src/fetch_everything_daily.py README.md",
    );
    assert_eq!(project.worktree.find("feed", 2), ["src/feed/", "src/feed/parse.py"]);
    assert_eq!(project.worktree.find("", 2), ["src/", "README.md"]);
}

#[test]
fn lost_events_lead_to_a_rescan() {
    let mut project = Project::new(Size::Large, "echo a > a");
    let flood = "i=0; while [ $i -lt 9000 ]; do : > padding/1; : > padding/2; i=$((i + 1)); done";
    check_round_trip(&mut project, &format!("{flood}; echo late > a"));
}

#[test]
fn a_tree_that_grows_large_is_still_followed() {
    let mut project = Project::new(Size::Small, "mkdir d; echo a > d/a");
    project.turn("for n in $(seq 200); do : > $n; done");
    project.turn("true");
    check_round_trip(&mut project, "echo b > d/a");
}

#[test]
fn among_many_hard_links_a_write_shows_under_every_name() {
    let mut project = Project::new(Size::Large, "mkdir a; for n in $(seq 150); do echo $n > a/$n; done; cp -al a b");
    project.turn("true");
    check_round_trip(&mut project, "echo more >> a/7");
    assert_eq!(project.worktree.changes_of(&project.session, &project.turns[1]).unwrap().len(), 2);
}

#[test]
fn the_names_in_closed_folders_follow_changes() {
    let project = Project::new(Size::Large, "printf 'dist\\nout\\n' > .gitignore");
    let steps = [
        "mkdir -p out dist/a dist/node_modules; touch dist/a/1 dist/node_modules/left-out",
        "touch dist/a/2; mkdir -p dist/b/c; touch dist/b/c/3 out/4",
        "mv dist/b dist/d",
        "touch dist/d/c/5; rm dist/a/1",
        "rm -r dist; mkdir -p dist/a; touch dist/a/6",
        "touch dist/a/7",
        "seq 10001 | (cd out; xargs touch)",
        "touch dist/a/8",
    ];
    let (mut known, mut since) = (BTreeSet::new(), None);
    for step in steps {
        project.shell(step);
        project.worktree.names(None);
        let names = project.worktree.names_in_closed_folders(since);
        assert_eq!(names.complete, since.is_none() || step.starts_with("seq"), "{step}");
        since = Some(names.generation);
        known.extend(names.entries.into_iter().map(|name| name.path));
        known.retain(|path| path.is_file());
        let found = project.shell("find $PWD/dist $PWD/out -type f ! -name left-out");
        assert_eq!(known, found.lines().map(Into::into).collect(), "{step}");
    }
}
