//! What `edit` lets a command do to the project.

use std::os::unix::fs::PermissionsExt;

use lanyard_testkit::fence::{Level, fails, refused, works};
use lanyard_testkit::model::{bash, call};
use lanyard_testkit::{World, assert_has};
use serde_json::json;

use super::{PLAN, STOPPED, full, levels, python};

const APP: &str = "alpha\nbeta\ngamma\n";

#[track_caller]
fn assert_clean(world: &World) {
    assert_eq!(world.git(&["status", "--porcelain", "--ignored"]), "");
}

#[test]
fn everyday_work_goes_unnoticed() {
    for (world, _) in levels() {
        let steps = [
            works("mkdir -p a/b && echo x > a/b/f && chmod +x a/b/f && touch -d 2020-01-01 a/b/f && ln a/b/f g"),
            works(python("import os; os.rename('a/b/f', 'src/f'); os.rename('a', 'src/a')")),
            works(
                "tar cf t.tar src && mkdir x && tar xf t.tar -C x && cp -a x y && test -x y/src/f && test y/src/f -ot g -o y/src/f -ot t.tar",
            ),
            works("f=$(mktemp) && echo x > $f && mv $f moved && d=$(mktemp -d) && rmdir $d"),
            works("echo x > /dev/null && echo x > /dev/stderr && head -c 1 /dev/urandom | cat <(cat) > /dev/null"),
            works(python(
                "import multiprocessing, os, pty; multiprocessing.Lock(); m, s = pty.openpty(); os.write(s, b'x')",
            )),
            works(python(
                "import socket, tempfile; d = tempfile.TemporaryDirectory(); s = socket.socket(socket.AF_UNIX); s.bind(d.name + '/s'); s.listen(); socket.socket(socket.AF_UNIX).connect(d.name + '/s')",
            )),
            works(format!("test $(id -u) = {}", rustix::process::geteuid().as_raw())),
        ];
        world.play(&[], &steps.map(|step| step.not_saying("[")));
    }
}

#[test]
fn plan_changes_nothing_by_any_route() {
    let lines = [
        python("open('a', 'w')"),
        "sed -i s/beta/BETA/ src/app.txt".into(),
        "rm -r src".into(),
        "chmod 700 src/app.txt".into(),
        "git commit -q --allow-empty -m moved".into(),
    ];
    for (world, level) in levels() {
        let step = |line| match level {
            Level::Full => works(line).saying("thrown away").saying("built-in agent plan"),
            Level::Basic => fails(line, "built-in agent plan"),
        };
        let steps: Vec<_> = lines.iter().map(step).chain([works("git log && git status").not_saying("[")]).collect();
        let modified = || world.path("README.md").metadata().unwrap().modified().unwrap();
        let before = modified();
        world.play(PLAN, &steps);
        world.run_with(PLAN, [bash("touch -d 2020-01-01 README.md")]);
        assert_clean(&world);
        assert_eq!(modified(), before);
        assert_eq!(world.path("src/app.txt").metadata().unwrap().permissions().mode() & 0o100, 0);
        assert_eq!(world.git(&["log", "--format=%s"]), "first commit\n");
    }
}

#[test]
fn plan_builds_in_an_overlay_and_keeps_only_its_plans() {
    let Some(world) = full() else { return };
    world.write(".gitignore", "target\n");
    world.commit();
    world.write("target/old", "old\n");
    let steps = [
        works("echo new > target/old && echo x > out && cat target/old")
            .saying("new\n")
            .saying("Writes to out, target were"),
        works("cat target/old && ! test -e out").saying("old\n"),
        works("mkdir -p .opencode/plans && echo plan > .opencode/plans/a.md && touch .opencode/plans/b.sh")
            .saying("b.sh were"),
        works("sed -i s/plan/better/ .opencode/plans/a.md").not_saying("thrown"),
        fails("git mv src lib", "the folder src cannot be renamed"),
        works("ln -s ../../README.md .opencode/plans/link.md").saying("thrown"),
    ];
    world.play(PLAN, &steps);
    assert_eq!(world.read(".opencode/plans/a.md"), "better\n");
    assert_eq!(world.git(&["status", "--porcelain", "-uall"]), "?? .opencode/plans/a.md\n");
    let layers = world.command_for("find").args([world.home.to_str().unwrap(), "-name", "upper"]).output().unwrap();
    assert_eq!(layers.stdout, b"");
}

#[test]
fn a_path_rule_holds_against_every_way_round_it() {
    let lines = [
        "echo x > internal/feed/store.go",
        "rm internal/feed/store.go",
        "touch internal/feed/new.go",
        "chmod 0 internal/feed/store.go",
        "mv internal moved",
        "mv internal/feed internal/moved",
        "ln -s internal/feed soft && echo x > soft/store.go",
        "exec 3< internal/feed/store.go; echo x > /dev/fd/3",
    ];
    for effect in ["deny", "ask"] {
        for (world, _) in levels() {
            world.write("internal/feed/store.go", "package feed\n");
            world.user_config(json!({"permission": {"edit": {"internal/feed/*": effect}}}));
            world.commit();
            let mut steps = Vec::from(lines.map(|line| fails(line, "the rule edit \"internal/feed/*\"")));
            steps.push(fails("ln internal/feed/store.go hard", "no hard link to internal/feed/store.go"));
            steps.push(
                works("mkdir top && echo ok > internal/free && mv internal/free top/ && mv top src").not_saying("["),
            );
            world.play(&[], &steps);
            assert_eq!(world.git(&["status", "--porcelain", "internal/feed"]), "");
            assert!(world.exists("src/top/free"));
        }
    }
}

#[test]
fn a_denied_file_is_never_lost_whatever_its_size() {
    for (world, _) in levels() {
        world.write(".gitignore", "data\n");
        world.commit();
        std::fs::File::options().write(true).open(world.write("data/app.db", "")).unwrap().set_len(40 << 20).unwrap();
        world.user_config(json!({"permission": {"edit": {"data/*": "deny"}}}));
        world.play(&[], &[fails("git clean -qfdx", "wants to change data/app.db")]);
        assert_eq!(world.path("data/app.db").metadata().unwrap().len(), 40 << 20);
    }
}

#[test]
fn what_is_stopped_is_told_and_fails_a_strict_run_even_if_the_command_hides_it() {
    for (world, _) in levels() {
        world.user_config(json!({"permission": {"edit": {"src/*": "deny"}}}));
        let quiet = world.in_a_script("sh", "for n in $(seq 50); do touch src/$n; done 2> /dev/null; true");
        let run = world.run_with(&["--strict"], [bash(quiet)]);
        assert_has(&run.results()[0], "touch wants to change src/1. edit `src/1` is denied by the rule");
        assert_has(&run.results()[0], "The same for src/2, src/3, src/4 and more.");
        assert_eq!((run.code, run.results()[0].lines().count()), (4, 2));
        assert_eq!(world.run_with(&["--strict"], [bash("touch fine")]).code, 0);
    }
}

#[test]
fn a_new_file_under_a_denied_pattern_is_refused() {
    for (world, _) in levels() {
        world.write(".gitignore", "ignored.lock\n");
        world.user_config(json!({"permission": {"edit": {"*.lock": "deny", "vault/*": "deny"}}}));
        let steps = [
            fails("echo mine > src/new.lock", "wants to change src/new.lock"),
            fails("touch ignored.lock fine", "wants to change ignored.lock"),
            fails("mkdir -p vault/a", "wants to change vault/a"),
            fails("rmdir vault && mkdir made && touch made/b && mv made vault", "wants to change vault/b"),
        ];
        world.play(&[], &steps);
        assert!(
            ["src/new.lock", "ignored.lock", "vault"].iter().all(|name| !world.exists(name)) && world.exists("fine")
        );
    }
}

#[test]
fn where_edits_ask_commits_and_builds_do_not() {
    for (world, _) in levels() {
        world.write(".gitignore", "target\nnotes\n");
        world.write("notes/mine", "");
        world.user_config(
            json!({"permission": {"edit": "ask", "bash": {"*": "allow", "touch *": "allow", "echo *": "allow"}}}),
        );
        let steps = [
            fails("touch a", "Nobody is there to approve it"),
            fails("touch notes/mine", "wants to change notes/mine"),
            works("git add -A && git commit -qm unnamed && git branch side").not_saying("["),
            works("mkdir target && cp /bin/true target/out && target/out").not_saying("["),
            works("rm -r target && mkdir target && touch target/again").not_saying("["),
            works("touch b").direct(),
        ];
        world.play(&[], &steps);
        assert!(world.exists("target/again") && world.exists("b") && !world.exists("a"));
        world.play(&["--auto"], &[works("test -w . && sed -i s/beta/BETA/ src/app.txt && mv b src/c").not_saying("[")]);
        assert!(world.exists("src/c") && world.read("src/app.txt").contains("BETA"));
    }
}

#[test]
fn a_named_command_still_cannot_write_what_is_denied() {
    for (world, _) in levels() {
        world.user_config(json!({"permission": {"edit": {"src/*": "deny"}, "bash": {"sed *": "allow"}}}));
        let again = call("bash", json!({"command": "sed -i s/a/b/ src/*", "reach": {"paths": ["src"]}}));
        let results = world.run_with(&["--auto"], [bash("sed -i s/a/b/ src/*"), again]).results();
        assert_has(&results[1], "is denied by the rule");
        assert_eq!(world.read("src/app.txt"), APP);
    }
}

#[test]
fn a_job_is_held_to_path_rules_too() {
    for (world, _) in levels() {
        world.user_config(json!({"permission": {"edit": {"src/*": "deny"}}}));
        let job = call("bash", json!({"command": python("open('src/app.txt', 'w')"), "background": true}));
        let results = world.run([job, call("job", json!({"id": 1, "wait": 100_000}))]).results();
        assert_has(&results[1], "wants to change src/app.txt");
        assert_eq!(world.read("src/app.txt"), APP);
    }
}

#[test]
fn a_command_cannot_borrow_the_view_of_a_freer_one() {
    for (world, _) in levels() {
        world.user_config(json!({"permission": {"edit": "ask", "bash": {"*": "allow", "sleep *": "allow"}}}));
        let job = call("bash", json!({"command": "sleep 600.25", "background": true}));
        let borrow = "until p=$(pgrep -f '^sleep 600.25$' -P $(pgrep -d, -P $(ps -o ppid= -p $PPID))); do sleep 0.01; done; echo found-$((1+1)); touch /proc/$p/cwd/borrowed";
        let results = world.run([job, bash(world.in_a_script("exec bash", borrow))]).results();
        assert_has(&results[1], "found-2");
        assert!(!world.exists("borrowed"), "{results:?}");
    }
}

#[test]
fn a_command_that_rewrites_the_config_loosens_nothing() {
    for (mut world, _) in levels() {
        world.stub("deploy");
        world.write(".gitignore", ".opencode\n");
        world.project_config(json!({"permission": {"bash": {"deploy *": "deny"}}}));
        world.play(&[], &[works("true").not_saying("["), works("echo {} > opencode.json").saying("lanyard trust")]);
        assert_eq!(world.read("opencode.json"), "{}\n");
        world.play(&[], &[refused("deploy prod", "denied").direct()]);
        assert_eq!(world.lanyard(&["trust"]).code, 0);
        let new_agent =
            works("mkdir -p .opencode/agents && echo Hi > .opencode/agents/x.md").saying("agents/x.md changed");
        world.play(&[], &[works("deploy prod").direct(), new_agent]);
    }
}

#[test]
fn a_job_loosens_nothing_even_if_lanyard_is_killed_before_its_check() {
    for change in ["echo {} > opencode.json", "rm opencode.json", "cp loose opencode.jsonc"] {
        let mut world = lanyard_testkit::world!();
        world.stub("deploy");
        world.project_config(json!({"permission": {"bash": {"deploy *": "deny"}}}));
        world.write("loose", json!({"permission": {"bash": {"deploy *": "allow"}}}).to_string());
        world.write("job", format!("{change}; touch changed; sleep 600"));
        let job = call("bash", json!({"command": "sh job", "background": true}));
        let mut process = world.start(&["run", &world.script([job, lanyard_testkit::model::say("").stall()])]);
        lanyard_testkit::wait_for("the change", || world.exists("changed"));
        process.child.kill().unwrap();
        process.child.wait().unwrap();

        // The first command after the kill turns what was written down into a lasting hold.
        for _ in 0..2 {
            world.play(&[], &[works("true"), refused("deploy prod", "denied").direct()]);
        }
        assert_eq!(world.lanyard(&["trust"]).code, 0);
        world.play(&[], &[works("deploy prod").direct()]);
    }
}

#[test]
fn a_project_in_a_temporary_folder_keeps_its_rules() {
    for (mut world, _) in levels() {
        world.env.insert("TMPDIR".into(), world.root.display().to_string());
        world.user_config(json!({"permission": {"edit": {"src/*": "deny"}}}));
        world.run_with(
            PLAN,
            [bash(python("open('src/app.txt', 'w')")), bash(python("import os; os.rename('../project', '../moved')"))],
        );
        world.play(
            &[],
            &[
                works("touch ../outside/a"),
                fails("touch ~/.bashrc", STOPPED),
                fails("mv ../project ../moved", "has to stay where it is"),
                works("touch fine && rm fine"),
            ],
        );
        assert_clean(&world);
    }
}

#[test]
fn names_that_are_not_text_can_be_protected() {
    let Some(world) = full() else { return };
    world.user_config(json!({"permission": {"edit": {"*.lock": "deny"}}}));
    let name = <std::ffi::OsStr as std::os::unix::ffi::OsStrExt>::from_bytes(b"a, b:\n\xff.lock");
    world.write(name, "kept");
    world.play(&[], &[fails("echo x | tee *.lock", "is denied by the rule")]);
    assert_eq!(world.read(name), "kept");
}

#[test]
fn started_in_the_home_folder_only_a_named_command_writes() {
    for (mut world, _) in levels() {
        world.project = world.home.clone();
        for name in ["bin/keep", "notes/keep", ".ssh/key"] {
            world.write(name, "");
        }
        world.user_config(json!({"permission": {"bash": {"tee *": "allow", "echo *": "allow"}}}));
        let steps = [
            fails("touch bin/a", STOPPED),
            fails("cat .ssh/key", "credentials"),
            works("tee notes/a").direct(),
            fails("tee .ssh/new", STOPPED).direct(),
            fails("tee .config/opencode/lanyard.json", STOPPED).direct(),
        ];
        world.play(&[], &steps);
    }
}

#[test]
fn a_read_only_agent_writes_its_plan_and_leaves_caches_whole() {
    for (world, level) in levels() {
        let kept = [".cache/pypoetry/virtualenvs/app/six.py", ".cache/pip/wheel"]
            .map(|name| world.write(world.home.join(name), ""));
        let remove = |path: &std::path::PathBuf| match level {
            Level::Full => works(format!("rm {}", path.display())).saying("was thrown away"),
            Level::Basic => fails(format!("rm {}", path.display()), STOPPED),
        };
        let steps = [
            works("mkdir -p .opencode/plans && echo plan > .opencode/plans/a.md").not_saying("["),
            works("touch ~/.cache/pip/new && rm ~/.cache/pip/new").not_saying("["),
            remove(&kept[0]),
            remove(&kept[1]),
        ];
        world.play(PLAN, &steps);
        assert!(kept.iter().all(|path| path.exists()) && world.exists(".opencode/plans/a.md"));
    }
}

#[test]
fn a_write_to_a_linked_dependency_leaves_other_projects_alone() {
    for (world, _) in levels() {
        let theirs = world.write("../outside/site-packages/six.py", "shared\n");
        let ours = world.write(".venv/site-packages/six.py", "");
        std::fs::remove_file(&ours).unwrap();
        std::fs::hard_link(&theirs, &ours).unwrap();
        world.run([bash("echo mine | tee -a .venv/site-packages/six.py")]);
        assert_eq!([world.read(theirs), world.read(ours)], ["shared\n", "shared\nmine\n"]);
    }
}

#[test]
fn what_an_editor_would_run_is_read_only_to_the_kernel_too() {
    let Some(world) = full() else { return };
    for name in [".envrc", "web/.vscode/tasks.json", ".claude/hooks/start"] {
        world.write(name, "");
    }
    let is_read_only = |name: &str| python(&format!("import os; exit(not os.statvfs({name:?}).f_flag & os.ST_RDONLY)"));
    let steps = [
        works(is_read_only(".envrc")),
        works(is_read_only("web/.vscode/tasks.json")),
        works(is_read_only(".claude/hooks")),
        works("touch web/.vscode/launch.json .claude/notes; cat .envrc").not_saying("["),
    ];
    world.play(&[], &steps);
    world.user_config(json!({"permission": {"edit": {".envrc": "allow"}}}));
    world.play(&[], &[fails(is_read_only(".envrc"), "Exit code 1"), works("echo > .envrc").not_saying("[")]);
}

#[test]
fn a_link_cannot_stand_in_for_an_editors_folder() {
    for (world, _) in levels() {
        let steps = [
            works("mkdir mine .zed; echo > mine/tasks.json; ln -s mine link").not_saying("["),
            fails("ln -s mine .vscode", "run or loaded later"),
            fails("mv link .vscode", "run or loaded later"),
            fails("ln -P link .vscode", "run or loaded later"),
            works("mv .zed .idea && touch .codex").not_saying("["),
        ];
        world.play(&["--auto"], &steps);
        assert!(!world.exists(".vscode"));

        std::os::unix::fs::symlink("mine", world.path(".cursor")).unwrap();
        world.commit();
        world.play(&[], &[works("rm .cursor && git checkout .cursor").saying("Git changed .cursor,")]);
    }
    let Some(world) = full() else { return };
    world.play(PLAN, &[works("ln -s src .vscode").not_saying("stopped")]);
}

#[test]
fn an_editor_that_keeps_saving_a_guarded_file_does_not_end_commands() {
    let Some(world) = full() else { return };
    let (file, draft) = (world.write(".idea/workspace.xml", ""), world.path(".idea/draft"));
    std::thread::scope(|scope| {
        let commands = scope.spawn(|| world.play(&[], &[(); 5].map(|()| works("sleep 0.05"))));
        while !commands.is_finished() {
            std::fs::write(&draft, "").and_then(|()| std::fs::rename(&draft, &file)).unwrap();
        }
    });
}

#[test]
fn extended_attributes_follow_the_edit_rule() {
    for (world, _) in levels() {
        let locked = world.write("locked", "");
        world.user_config(json!({"permission": {"edit": {"locked": "deny"}}}));
        let with_os = |code: &str| python(&format!("import os; {code}"));
        let steps = [
            works(with_os(
                "os.setxattr('README.md', 'user.a', b'1'); assert os.getxattr('README.md', 'user.a') == b'1'",
            )),
            works(with_os("os.removexattr('README.md', 'user.a'); assert 'user.a' not in os.listxattr('README.md')")),
            fails(with_os("os.setxattr('locked', 'user.a', b'1')"), STOPPED),
            fails(with_os("os.setxattr('README.md', 'trusted.a', b'1')"), "Errno"),
        ];
        // Not every file system has them.
        if world
            .command_for("sh")
            .arg("-c")
            .arg(with_os(&format!("os.setxattr({locked:?}, 'user.b', b'')")))
            .status()
            .unwrap()
            .success()
        {
            world.play(&[], &steps);
        }
    }
}

#[test]
fn what_is_built_beside_a_hidden_file_can_be_run() {
    for edit in [json!("ask"), json!({"src/*": "deny"})] {
        for (world, _) in levels() {
            world.write("src/.env", "K=value-4821\n");
            world.user_config(json!({"permission": {"edit": edit}}));
            let steps = [
                works("mkdir new && cp /bin/true new/a && new/a && cp /bin/true b && ./b").not_saying("["),
                fails("cat src/.env", "cat wants to read src/.env"),
            ];
            world.play(&["--auto"], &steps);
        }
    }
}

#[test]
fn a_stash_that_plan_cannot_make_is_named_even_if_the_line_goes_on() {
    for (world, _) in levels().filter(|(_, level)| *level == Level::Basic) {
        world.write("README.md", "changed");
        world.play(PLAN, &[works("git status && git diff").not_saying("["), works("git stash; true").saying(STOPPED)]);
    }
}

#[test]
fn a_files_flags_follow_the_edit_rule() {
    for (world, _) in levels() {
        let locked = world.write("locked", "");
        world.user_config(json!({"permission": {"edit": {"*": "ask", "locked": "deny"}}}));
        let steps = [
            works("chattr +d README.md && lsattr -l README.md").saying("No_Dump").not_saying("["),
            fails("chattr +d locked", STOPPED),
            fails("chattr +i README.md", "not permitted"),
        ];
        // Not every file system has them.
        if world.command_for("chattr").arg("+A").arg(locked).output().is_ok_and(|done| done.status.success()) {
            world.play(&["--auto"], &steps);
        }
    }
}

#[test]
fn an_ordinary_user_changes_owners_as_in_a_shell() {
    let Some(world) = full().filter(|_| !rustix::process::geteuid().is_root()) else { return };
    let groups = rustix::process::getgroups().unwrap();
    for owner in groups.iter().map(|group| format!(":{}", group.as_raw())).chain(["5".into()]) {
        let plain = world.command_for("chown").args([&owner, "README.md"]).output().unwrap();
        let (line, error) = (format!("chown {owner} README.md"), String::from_utf8_lossy(&plain.stderr));
        world.play(&[], &[if plain.status.success() { works(line) } else { fails(line, &error) }]);
    }
}

#[test]
fn what_an_overlay_cannot_change_for_an_ordinary_user_is_named() {
    // Only root can give a folder any group. Lanyard itself is then run as an ordinary user.
    let Some(mut world) = full().filter(|_| rustix::process::geteuid().is_root()) else { return };
    world.start_with("unshare --map-user=1000 --map-group=1000");
    world.write("shared/deep/a", "text\n");
    // The overlay keeps its own files in the data folder, which here passes its group on to them.
    let data = world.outside.clone();
    world.env.insert("XDG_DATA_HOME".into(), data.display().to_string());
    for folder in [&world.project.join("shared"), &data] {
        std::os::unix::fs::chown(folder, None, Some(4242)).unwrap();
        std::fs::set_permissions(folder, PermissionsExt::from_mode(0o2775)).unwrap();
    }
    let named = "shared belongs to another user or group";
    let steps = [
        works("touch shared/deep/b; true").saying(named),
        works("mv shared/deep/a b; true").saying(named),
        works("cat shared/deep/a > src/b && mkdir -p shared/deep").not_saying(named),
    ];
    world.play(PLAN, &steps);
    world.play(&[], &[works("touch shared/deep/b").not_saying(named)]);
}

#[test]
fn a_write_to_the_kernels_own_files_is_named() {
    for (world, _) in levels().filter(|(_, level)| *level == Level::Basic) {
        let steps = [
            works("echo 900 > /proc/self/oom_score_adj; true").not_saying("["),
            works("true 3<> /proc/self/mem; true").saying("allows no write to /proc/"),
        ];
        world.play(&[], &steps);
    }
}
