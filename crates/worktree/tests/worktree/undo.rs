use std::fs;

use lanyard_protocol::OnConflict;
use lanyard_worktree::{Direction, Options, Reversal, Worktree};

use crate::project::{Project, SIZES, Size, check_round_trip, picture};

const FILES: &str = "mkdir -p d/e empty data; echo a > a; echo b > b; echo f > d/f; echo g > d/e/g; chmod 750 b d/e
    ln -s a link; printf 'data/\\n*.db\\n' > .gitignore; echo rows > data/x; printf '\\0\\377' > local.db";

#[test]
fn every_kind_of_change_comes_back() {
    let lines = [
        "echo c > a; rm b; echo new > c",
        "printf A | dd of=a conv=notrunc 2>/dev/null",
        "cp -p a ../old; echo A > a; touch -r ../old a",
        "chmod 600 a; chmod 700 d",
        "rm -r d empty",
        "mv d moved; echo more >> moved/e/g",
        "mv d t; mv empty d; mv t empty",
        "mkdir -p x/y/z; echo deep > x/y/z/f",
        "rm link; ln -s b link; ln -s nowhere dangling",
        "rm a link; mkdir a link; echo in > a/f",
        "rm -r d; echo file > d",
        "mv d ../away; ln -s ../away d",
        "rm -r d; mkdir -p d/e; echo other > d/e/g",
        "rm data/x local.db",
        "echo '*' > .gitignore; echo c > a",
        "echo c > d/f; chmod 555 d",
        "echo odd > 'with space\n*'; echo odd > 日本語",
        #[cfg(target_os = "linux")]
        "echo odd > \"$(printf 'not\\377utf8')\"",
    ];
    for (size, line) in SIZES.into_iter().flat_map(|size| lines.map(|line| (size, line))) {
        let mut project = Project::new(size, FILES);
        check_round_trip(&mut project, line);
        project.shell("chmod -R u+w .");
    }
}

#[test]
fn hard_links_are_followed_and_never_made_to_share_a_restore() {
    for size in SIZES {
        let mut project = Project::new(size, "mkdir d; echo a > a; ln a d/twin; echo b > b; echo c > c");
        check_round_trip(&mut project, "echo more >> d/twin");
        project.shell("test a -ef d/twin");
        check_round_trip(&mut project, "ln -f b c");
        check_round_trip(&mut project, "ln b d/new; echo more >> d/new");
    }
}

#[test]
fn the_users_changes_are_not_the_agents() {
    for size in SIZES {
        let mut project = Project::new(size, FILES);
        project.turn("echo agent > a; mkdir made; echo agent > made/f");
        project.shell("echo user > b; echo user > made/u; chmod 755 a");
        project.command("echo agent > c");
        assert!(project.undo().applied);
        assert_eq!(project.shell("cat a b made/*; test -x a; test ! -e c"), "a\nuser\nuser\n");
    }
}

#[test]
fn a_conflict_stops_skips_or_keeps_a_copy() {
    let mut project = Project::new(Size::Small, FILES);
    project.turn("echo agent > a; echo agent > b");
    project.shell("echo user > a");
    let edited = project.picture();
    let report = project.undo();
    assert_eq!((report.applied, report.conflicts, project.picture()), (false, vec!["a".into()], edited.clone()));

    project.go_to(0, OnConflict::Skip);
    assert_eq!(project.shell("cat a b"), "user\nb\n");
    project.redo();
    assert_eq!(project.picture(), edited);

    let report = project.go_to(0, OnConflict::Overwrite);
    assert_eq!(project.shell("cat a b ../data/set-aside/*/a | grep -v agent"), "a\nb\nuser\n");
    assert!(report.notes[0].contains("set-aside"));
    project.redo();
    assert_eq!(project.picture(), edited);
}

#[test]
fn a_user_edit_between_two_steps_is_a_conflict() {
    let mut project = Project::new(Size::Small, FILES);
    project.turn("echo agent >> a");
    project.shell("echo user >> a");
    project.command("echo agent >> a");
    assert_eq!(project.undo().conflicts, ["a"]);
}

#[test]
fn a_save_during_a_command_is_kept() {
    let mut project = Project::new(Size::Small, FILES);
    let watch = project.new_turn().watch();
    project.shell("echo saved > b");
    drop(watch);
    project.undo();
    assert_eq!(project.shell("cat b ../data/set-aside/*/b"), "b\nsaved\n");
}

#[test]
fn undo_never_writes_through_a_link() {
    let mut project = Project::new(Size::Small, FILES);
    project.turn("echo agent > d/f");
    project.shell("mv d ../outside; ln -s ../outside d");
    assert_eq!(project.go_to(0, OnConflict::Overwrite).conflicts, ["d/f"]);
    assert_eq!(project.read("../outside/f"), "agent\n");
}

#[test]
fn what_is_not_covered_is_said_and_left_alone() {
    for size in SIZES {
        let setup = "mkdir node_modules build; echo build > .gitignore; echo x > node_modules/x; echo x > build/x
            dd if=/dev/null of=huge bs=1 seek=40000000 2>/dev/null";
        let mut project = Project::new(size, setup);
        let notes = project.turn("mv huge renamed; rm -r node_modules; : > .gitignore").notes.join("\n");
        assert!(notes.contains("huge (larger than 32 MB)") && notes.contains("node_modules"), "{notes}");
        let notes = project.undo().notes.join("\n");
        assert!(notes.contains("Not restored: huge") && notes.contains("Not removed: renamed"), "{notes}");
        // The command only made the folder visible, so it is not the command's to take away.
        project.shell("test -e renamed; test -e build/x; test -s .gitignore");
    }
}

#[test]
fn an_edit_is_undone_in_a_file_too_large_for_commands_snapshots() {
    let mut project = Project::new(Size::Small, "dd if=/dev/null of=huge bs=1 seek=34000000 2>/dev/null");
    let (path, before, after) = (project.root.join("huge"), vec![0; 34_000_000], vec![1; 34_000_001]);
    project.new_turn().write(&path, Some(&before), &after).unwrap();
    assert!(project.undo().applied && std::fs::read(&path).unwrap() == before);
    assert!(project.redo().applied && std::fs::read(&path).unwrap() == after);
}

#[test]
fn overlapping_work_goes_to_the_right_session() {
    let mut project = Project::new(Size::Large, FILES);
    let watch = project.new_turn().watch();
    let other = project.worktree.journal(&"other".into(), &"step".into());
    project.shell("echo command > b");
    other.write(&project.root.join("new/file"), None, b"other").unwrap();
    let changed: Vec<_> = watch.finish().paths.into_iter().map(|changed| changed.path).collect();
    assert_eq!(changed, [project.root.join("b")]);
    project.undo();
    assert_eq!(project.shell("cat b new/file"), "b\nother");
}

#[test]
fn a_commands_change_can_be_restored_or_set_aside() {
    let mut project = Project::new(Size::Small, FILES);
    let before = project.picture();
    let changes = project.turn("echo bad > a; rm d/f; echo bad > new");
    let moved = [
        changes.restore(&project.root.join("a")).unwrap().unwrap(),
        changes.set_aside(&project.root.join("new")).unwrap(),
    ];
    assert_eq!(moved.map(|path| fs::read_to_string(path).unwrap()), ["bad\n", "bad\n"]);
    assert_eq!(changes.restore(&project.root.join("d/f")).unwrap(), None);
    assert_eq!(project.picture(), before);
    assert_eq!(project.worktree.changes_of(&project.session, &project.turns[0]).unwrap(), []);
}

#[test]
fn an_interrupted_undo_is_finished_by_the_next() {
    let mut project = Project::new(Size::Small, FILES);
    let before = project.picture();
    project.turn("echo agent > a; echo agent > b");
    let (session, turns, direction) = (&project.session, &project.turns, Direction::Undo);
    project
        .worktree
        .reverse(&Reversal { session, turns, direction, preview: false, on_conflict: OnConflict::Stop })
        .unwrap();
    // As if the process had died before it came to `b`, while writing a later record.
    project.shell("echo agent > b; for file in ../data/snapshots/records/*; do printf '\\n{\"st' >> $file; done");
    project.undo();
    assert_eq!(project.picture(), before);
    project.redo();
    assert_eq!(project.shell("cat a b"), "agent\nagent\n");
}

#[test]
fn a_sweep_by_another_process_does_not_cost_the_baseline() {
    let mut project = Project::new(Size::Large, FILES);
    project.turn("echo secret > a");
    Worktree::new(project.options()).forget(&project.session);
    assert_eq!(project.stored_bytes(), 0);
    check_round_trip(&mut project, "rm b");
}

#[test]
fn without_snapshots_changes_are_seen_but_nothing_is_stored() {
    let mut project = Project::new(Size::Small, FILES);
    project.worktree = Worktree::new(Options { snapshots: false, ..project.options() });
    let changes = project.turn("echo changed > a");
    assert!(changes.paths.len() == 1 && changes.restore(&project.root.join("a")).is_err());
    project.journal().write(&project.root.join("b"), Some(b"b\n"), b"edited").unwrap();
    assert!(project.undo().notes[0].contains("Snapshots are off"));
    assert!(picture(&project.data).is_empty() && project.read("b") == "edited");
}

fn set_aside(project: &Project) -> String {
    project.shell("cd ../data/set-aside/* && grep -r '' . | sort")
}

#[test]
fn what_changes_beside_a_job_stays_and_its_earlier_version_is_handed_over() {
    for size in SIZES {
        let mut project = Project::new(size, "for name in a b c; do echo $name > $name; done; git init -q; commit");
        project.shell("echo draft > draft");
        let job = project.new_turn().watch_job();
        project.new_turn().write(&project.root.join("c"), Some(b"c\n"), b"edited").unwrap();
        project.shell("rm draft; echo job > a; touch new");

        let report = project.undo();
        assert_eq!(report.notes[0], "Not undone: a, draft, new (changed while a job ran, perhaps by you).");
        assert_eq!(project.shell("cat a b c new"), "job\nb\nc\n");
        assert_eq!(set_aside(&project), "./a:a\n./draft:draft\n");

        drop(job);
        project.shell("echo mine > b");
        project.restart();
        assert_eq!(project.undo().notes, [""; 0]);
    }
}

#[test]
fn what_only_lanyard_had_a_copy_of_outlives_a_kill_during_a_command() {
    for size in SIZES {
        let mut project = Project::new(size, "for name in a b c d; do echo $name > $name; done");
        project.turn("echo second > a; rm d");
        std::mem::forget(project.new_turn().watch());
        project.shell("rm a; echo lost > b");
        project.worktree.close();
        project.restart();

        let notes = project.undo().notes;
        assert_eq!(notes[1], "Not undone: a, b (changed since that command began, perhaps by you).");
        assert_eq!(set_aside(&project), "./a:second\n./b:b\n");
    }
}

#[test]
fn what_the_user_made_and_a_job_destroyed_is_handed_over() {
    let mut project = Project::new(Size::Small, "echo first > a; truncate -s 33M huge");
    let _job = project.new_turn().watch_job();
    project.shell("echo mine | tee a > draft");
    project.command("true");
    project.shell("echo first > a; rm draft huge");
    let notes = project.undo().notes;
    assert_eq!(notes[1], "Changed while a job ran, and not kept: huge (larger than 32 MB).");
    assert_eq!(set_aside(&project), "./a:mine\n./draft:mine\n");
}
