//! Scratch worktrees and containers.

use std::fs;
use std::os::unix::fs::symlink;

use lanyard_testkit::fence::{Level, fails, works};
use lanyard_testkit::model::bash;
use lanyard_testkit::{assert_has, assert_lacks, world};
use serde_json::json;

const APP: &str = "src/app.txt";

#[test]
fn a_batch_is_reviewed_and_applied_beside_uncommitted_work() {
    let world = world!();
    world.write("draft.txt", "mine\n");
    world.write(".env", "TOKEN=hush-4821\n");
    let work = "cat draft.txt; ls -A; sed -i s/beta/BETA/ src/app.txt; git commit -qam one; printf '\\0\\351' > blob; printf '\\351\\n' > latin";
    let run = world.run_with(&["--worktree", "fix"], [bash(work)]);
    assert_has(&run.results()[0], "mine");
    assert_lacks(&run.results()[0], ".env");
    assert_eq!(world.git(&["status", "--porcelain"]), "?? .env\n?? draft.txt\n");

    let diff = world.lanyard(&["worktree", "diff"]).out;
    assert_has(&diff, "+BETA");
    assert_lacks(&diff, "draft.txt");
    assert_has(&world.lanyard(&["worktree", "list"]).out, "3 files changed");
    assert_eq!(world.lanyard(&["worktree", "drop", "fix"]).code, 6);

    world.write("README.md", "edited meanwhile\n");
    assert_eq!(world.lanyard(&["worktree", "apply", "fix"]).code, 0);
    assert_eq!([world.read(APP), world.read("README.md")], ["alpha\nBETA\ngamma\n", "edited meanwhile\n"]);
    assert_eq!([world.bytes("blob"), world.bytes("latin")], [b"\0\xe9", b"\xe9\n"]);
    assert_eq!(world.git(&["diff", "--cached", "--name-only"]), "");
    assert_eq!(world.lanyard(&["worktree", "drop", "fix"]).code, 0);
    assert_eq!(world.git(&["worktree", "list"]).lines().count(), 1);
    assert_lacks(&world.git(&["for-each-ref"]), "lanyard");
}

#[test]
fn drop_does_not_lose_ignored_files_that_exist_nowhere_else() {
    let world = world!();
    world.write(".gitignore", "*.db\n*.o\ndist\nbuild_notes\nnode_modules\nAGENTS.md\n");
    world.commit();
    for name in ["AGENTS.md", "node_modules/x/i.js"] {
        world.write(name, "copied");
    }
    world.run_with(&["--worktree", "built"], [bash("mkdir dist; touch dist/app.js src/app.o")]);
    assert_eq!(world.lanyard(&["worktree", "drop", "built"]).code, 0);

    world.run_with(&["--worktree", "notes"], [bash("mkdir build_notes; echo mine > build_notes/today")]);
    assert_eq!(world.lanyard(&["worktree", "drop", "notes"]).code, 6);

    world.run_with(&["--worktree", "fix"], [bash("echo rows > r.db")]);
    let refused = world.lanyard(&["worktree", "drop", "fix"]);
    assert_eq!(refused.code, 6);
    assert_has(&refused.err, "never applied: r.db.");
    assert_eq!(world.lanyard(&["worktree", "drop", "fix", "--force"]).code, 0);
}

#[cfg(target_os = "linux")]
#[test]
fn a_shared_hook_can_start_a_program_from_the_originals_environment() {
    let Some(world) = world!().at(Level::Full) else { return };
    world.write(".gitignore", ".venv\n");
    world.commit();
    let program = world.path(".venv/bin/check");
    fs::create_dir_all(world.path(".venv/bin")).unwrap();
    fs::copy("/bin/true", &program).unwrap();
    let program = program.display();
    world.play(&["--worktree"], &[works(program.to_string()), fails(format!("rm {program}"), "--worktree")]);
}

#[test]
fn apply_never_overwrites_the_users_work() {
    for (by_agent, name) in
        [("sed -i s/beta/BETA/ src/app.txt", APP), ("rm src/app.txt", APP), ("echo x > new.txt", "new.txt")]
    {
        let world = world!();
        world.run_with(&["--worktree"], [bash(format!("{by_agent}; touch other.txt"))]);
        world.write(name, "alpha\nby the user\ngamma\n");
        let applied = world.lanyard(&["worktree", "apply"]);
        assert_eq!(applied.code, 6, "{by_agent}: {}", applied.err);
        assert_has(&applied.err, name);
        assert_has(&world.read(name), "by the user");
        assert!(!world.exists("other.txt"));
    }
}

#[test]
fn rules_that_git_ignores_come_along() {
    let world = world!();
    world.write(".gitignore", "opencode.json\n");
    world.project_config(json!({"permission": {"bash": {"touch *": "deny"}}}));
    let marker = world.script([bash("touch x")]);
    let run = world.lanyard(&["run", "--worktree", &format!("do {marker}")]);
    assert_has(&run.err, "Denied");
}

#[test]
fn rules_behind_a_link_out_of_the_project_come_along() {
    let world = world!();
    world.write(world.outside.join("rules.json"), json!({"permission": {"bash": {"touch *": "deny"}}}).to_string());
    symlink("../outside/rules.json", world.path("opencode.json")).unwrap();
    world.commit();
    assert_has(&world.run_with(&["--worktree=w"], [bash("touch x")]).err, "Denied");
}

#[test]
fn a_repository_that_the_agent_starts_is_applied_as_files() {
    let mut world = world!();
    world.env.insert("LANYARD_DISPOSABLE".into(), "1".into());
    let work = "git init -q app; echo a > app/a; git -C app add a; git -C app commit -qm a; git init -q app/in; echo b > app/in/b";
    world.run_with(&["--worktree", "--rung", "free"], [bash(work)]);
    assert_eq!(world.lanyard(&["worktree", "apply"]).code, 0);
    assert_eq!([world.read("app/a"), world.read("app/in/b")], ["a\n", "b\n"]);
}

#[test]
fn a_worktree_leaves_the_index_alone_and_attaches_its_own_files() {
    let mut world = world!();
    fs::remove_dir_all(world.path("src")).unwrap();
    world.write("src", "now a file\n");
    world.git(&["add", "-A"]);
    let staged = world.git(&["status", "--porcelain"]);
    // As in a git hook.
    world.env.insert("GIT_INDEX_FILE".into(), world.path(".git/index").display().to_string());
    world.run_with(&["--worktree=w", "--rung", "fenced", "-f", "src"], []);
    assert_has(&world.sent(), "/w/src:\\n1: now a file");
    assert_eq!(world.git(&["status", "--porcelain"]), staged);
}

#[test]
fn what_a_container_leaves_behind_does_not_reach_this_machine() {
    let mut world = world!();
    let mine = world.write(world.outside.join("mine.txt"), "mine\n");
    // Stands in for the engine, and does what a container could do in the folders that it is given.
    let script = r#"#!/bin/bash
printf '%s\n' "$@"
for word; do case $word in */container\",*) IFS='="' read -ra f <<< "$word"; ln -sf "$MINE" "${f[4]}/project";; esac; done
echo elsewhere > .git/commondir
"#;
    world.install("podman", script);
    world.env.insert("MINE".into(), mine.display().to_string());
    fs::remove_dir_all(world.path(".git/hooks")).unwrap();
    for _ in 0..2 {
        assert_has(&world.lanyard(&["run", "--container", "hello"]).out, ".git/hooks\",readonly");
    }
    assert_eq!(world.read(mine), "mine\n");
    assert!(!world.exists(".git/commondir") && world.exists(".git/commondir.set-aside"));

    fs::remove_dir(world.path(".git/hooks")).unwrap();
    symlink(&world.outside, world.path(".git/hooks")).unwrap();
    assert_lacks(&world.lanyard(&["run", "--container", "hello"]).out, ".git/hooks");
}

#[test]
fn a_container_gets_the_project_its_rules_and_one_key() {
    let mut world = world!();
    // Stands in for the engine, and prints all that the container would be given.
    let script = r#"#!/bin/bash
for word; do
  echo "$word"
  case $word in --env=*) printenv "${word#--env=}";; *config-*.json*) IFS='="' read -ra f <<< "$word"; cat "${f[4]}";; esac
done
exit 5
"#;
    world.install("podman", script);
    world.env.insert("ANTHROPIC_API_KEY".into(), "sk-chosen-4821".into());
    world.env.insert("OPENAI_API_KEY".into(), "sk-other-7730".into());
    world.write(world.home.join(".config/opencode/agents/mine.md"), "Mine.");
    let server = json!({"type": "remote", "url": "http://127.0.0.1:1", "headers": {"key": "other-mcp-7730"}});
    world.user_config(json!({"permission": {"bash": {"deploy *": "deny"}}, "mcp": {"x": server}}));
    let run = world.lanyard(&["run", "--container=mine", "-m", "anthropic/claude-sonnet-4-5", "hello"]);
    assert_eq!(run.code, 5, "{}", run.err);
    for given in
        ["sk-chosen-4821", "deploy *", "opencode/agents\",readonly", ".git/config\",readonly", "--\nmine\nrun\n-m\n"]
    {
        assert_has(&run.out, given);
    }
    for withheld in ["7730", &world.model.url(), &format!("source={}\"", world.home.display())] {
        assert_lacks(&run.out, withheld);
    }
    assert!(run.out.lines().filter(|line| line.starts_with("--")).all(|line| !line.contains("sk-chosen")));
}

#[test]
fn rules_hold_for_a_file_in_both_checkouts_however_they_spell_it() {
    let Some(world) = world!().at(Level::Full) else { return };
    let (project, above) = (world.project.display(), world.root.display());
    ["a/key", "b/key", "c/key", "d/open"].iter().for_each(|name| _ = world.write(name, "hush-4821\n"));
    (0..250).for_each(|n| _ = world.write(format!("many/{n}/file"), ""));
    world.commit();
    world.write("many/7/deep/.env", "TOKEN=hush-4821\n");
    let read = json!({"a/*": "deny", format!("{project}/b/*"): "deny", format!("{above}/*/c/key"): "deny"});
    let edit = json!({"*": "ask", format!("{project}/src/*"): "allow"});
    world.user_config(json!({"permission": {"read": read, "edit": edit}}));

    let hidden = ["a/key", "b/key", "c/key", "many/7/deep/.env"].into_iter();
    let hidden = hidden.flat_map(|name| {
        [
            fails(format!("cat {name}"), if name.ends_with(".env") { "No such file" } else { "The sandbox stopped" }),
            fails(format!("cat {project}/{name}"), "The sandbox stopped"),
        ]
    });
    let open = [
        works("cat d/open"),
        fails(format!("cat {project}/d/open"), "needs approval"),
        works("touch src/new && git status"),
        fails("touch d/new", "The sandbox stopped"),
        fails(format!("touch {project}/src/new"), "The sandbox stopped"),
    ];
    world.play(&["--worktree=copy"], &hidden.chain(open).collect::<Vec<_>>());
    assert_has(&world.run_with(&["--worktree=copy"], [world.look("b/key")]).results()[0], "Denied");
}

#[test]
fn nothing_lets_an_agent_in_a_worktree_edit_the_original() {
    let Some(world) = world!().at(Level::Full) else { return };
    world.user_config(json!({"permission": {"external_directory": "allow"}}));
    let made = world.path("made");
    let replies = [world.create(&made, "x"), bash(format!("touch {}", made.display())), bash("touch made")];
    let results = world.run_with(&["--worktree", "--auto"], replies).results();
    assert_has(&results[0], "scratch worktree");
    assert_has(&results[1], "The sandbox stopped this");
    assert!(!made.exists());
    assert_has(&world.lanyard(&["worktree", "list"]).out, "1 file changed");
}

#[test]
fn a_commit_that_is_thrown_away_names_the_rule() {
    let Some(world) = world!().at(Level::Full) else { return };
    world.user_config(json!({"permission": {"edit": {".git/*": "deny"}}}));
    world.play(&["--worktree=a"], &[works("git commit -q --allow-empty -m x").saying("is denied by")]);
}
