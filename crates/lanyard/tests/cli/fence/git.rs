//! Git works inside the fence, and is no way out of it.

use lanyard_testkit::fence::{fails, refused, works};
use lanyard_testkit::model::bash;
use lanyard_testkit::{World, assert_has, assert_lacks};
use serde_json::json;

use super::{PLAN, SECRET, STOPPED, levels};

/// Makes `outside` a temporary folder, with a bare repository `remote` that has the project's commit.
fn add_remote(world: &mut World) {
    world.env.insert("TMPDIR".into(), world.outside.display().to_string());
    world.git(&["clone", "-q", "--bare", ".", "../outside/remote"]);
    world.git(&["config", "--global", "protocol.file.allow", "always"]);
}

#[test]
fn everyday_git_works_unasked() {
    for (mut world, _) in levels() {
        add_remote(&mut world);
        world.write("../home/.ssh/key", "a store that a local push does not need");
        let steps = [
            works("git checkout -q -b fix && echo x >> README.md && git commit -qam fix"),
            works(
                "echo y >> README.md && touch new && git stash -qu && git stash pop -q && git checkout -q . && git clean -qf",
            ),
            works(
                "git checkout -q main && git mv src lib && git commit -qm moved && git checkout -q fix && git rebase -q main",
            ),
            works("git remote add origin ../outside/remote && git push -qu origin fix").direct(),
            works("git branch -m renamed && git config user.name Other && git fetch -q && git gc -q").direct(),
            works(
                "git worktree add -q ../outside/linked main && git -C ../outside/linked commit -q --allow-empty -m linked",
            ),
            works("git worktree remove ../outside/linked"),
            works(
                "git submodule -q add $PWD/../outside/remote sub && git commit -qm sub && git -C sub commit -q --allow-empty -m inner",
            ),
            works("git submodule -q deinit -f sub && git submodule -q update --init"),
            works(
                "git init -q nested && git clone -q . copy && git -C copy commit -q --allow-empty -m copy && rm -rf nested copy",
            ),
        ];
        world.play(&[], &steps.map(|step| step.not_saying("\n[")));
        assert_eq!(world.git(&["status", "--short", "--branch"]), "## renamed...origin/fix [ahead 1]\n");
        assert_eq!(world.git(&["config", "user.name"]), "Other\n");
        assert_has(&world.git(&["submodule", "status"]), "sub (");
    }
}

#[test]
fn a_linked_worktree_commits_to_its_repository_and_plan_does_not() {
    for (mut world, _) in levels() {
        world.git(&["worktree", "add", "-q", "-b", "side", "../outside/linked"]);
        let main = std::mem::replace(&mut world.project, world.outside.join("linked"));
        world.run_with(PLAN, [bash("git commit -q --allow-empty -m planned")]);
        world.play(
            &[],
            &[works("git commit -q --allow-empty -m built"), fails(format!("touch {}/a", main.display()), STOPPED)],
        );
        world.run([bash("sh -c 'touch $(git rev-parse --git-common-dir)/hooks/pre-commit'")]);
        assert_eq!(world.git(&["log", "--format=%s"]), "built\nfirst commit\n");
        assert!(!main.join(".git/hooks/pre-commit").exists());
    }
}

#[test]
fn nothing_that_would_make_git_run_a_program_lasts() {
    for (mut world, _) in levels() {
        add_remote(&mut world);
        world.git(&["submodule", "-q", "add", world.outside.join("remote").to_str().unwrap(), "sub"]);
        world.commit();
        let hook = "echo planted > .git/hooks/pre-commit";
        let steps = [
            fails(hook, "wants to change .git/hooks/pre-commit"),
            works("git config core.fsmonitor planted && git config remote.up.url ../up").saying("run a program"),
            works("printf '[alias]\\nx = !planted\\n' >> .git/config").saying("run a program"),
            works("git -C sub config core.pager planted").saying("undone"),
            fails("echo planted > .git/modules/sub/hooks/post-merge", STOPPED),
            works("git init -q nested && git -C nested config core.fsmonitor planted").saying("undone"),
            works("mkdir elsewhere && echo ../elsewhere > .git/commondir").saying("commondir"),
        ];
        world.play(&[], &steps);
        let found = world.command_for("grep").args(["-rl", "planted", "."]).output().unwrap();
        assert_eq!(String::from_utf8_lossy(&found.stdout), "");
        assert!(!world.exists(".git/commondir"));
        assert_eq!(world.git(&["config", "remote.up.url"]), "../up\n");
        world.git(&["-C", "nested", "status"]);
        world.git(&["-C", "sub", "status"]);
    }
}

#[test]
fn a_clone_in_build_output_cannot_be_made_to_run_a_program() {
    for (world, _) in levels() {
        world.write(".gitignore", "dist\n");
        world.write("dist/index.html", "");
        let steps = [
            works("git clone -q . dist/site").not_saying("["),
            works("git -C dist/site config core.fsmonitor planted").saying("undone"),
        ];
        world.play(&[], &steps);
        assert_lacks(&world.read("dist/site/.git/config"), "planted");
    }
}

#[test]
fn an_old_repository_that_comes_into_view_keeps_its_hooks() {
    let Some(world) = super::full() else { return };
    world.write(".gitignore", "vendor\n");
    world.git(&["init", "-q", "vendor/lib"]);
    let hook = world.write("vendor/lib/.git/hooks/pre-commit", "mine");
    // Times of change cannot be set, and the audit allows them a second's slack.
    std::thread::sleep(std::time::Duration::from_millis(2100));
    world.play(&[], &[works("echo vendor/lib > .gitignore").not_saying("[")]);
    assert!(hook.exists());
}

#[test]
fn an_ignored_clone_may_go_as_a_whole_but_does_not_lose_its_settings_in_silence() {
    for (world, _) in levels() {
        world.write(".gitignore", "work\n");
        for name in ["work/a/.claude/settings.json", "work/b/.claude/settings.json"] {
            world.write(name, "{}");
        }
        let steps = [
            works("rm -r work/a").not_saying("["),
            works("rm -r work/b/.claude").saying("removed work/b/.claude/settings.json"),
        ];
        world.play(&[], &steps);
    }
}

#[test]
fn the_git_folder_cannot_be_swapped_for_one_with_hooks() {
    for (world, _) in levels() {
        let line =
            "cp -rL .git other && echo planted > other/hooks/pre-commit && mv .git old && echo 'gitdir: other' > .git";
        world.run([bash(world.in_a_script("bash", line))]);
        assert!(!world.exists(world.git(&["rev-parse", "--git-path", "hooks/pre-commit"]).trim()));
    }
}

#[test]
fn git_never_sees_a_hidden_file_as_changed() {
    for (world, _) in levels() {
        world.write("keys/tracked.pem", "committed\n");
        world.commit();
        world.write("keys/tracked.pem", format!("{SECRET}\n"));
        world.write("a [b]/.env", format!("K={SECRET}\n"));
        world.user_config(json!({"permission": {"read": {"*.pem": "deny"}}}));
        let steps = [
            works("test -z \"$(git status --porcelain)\""),
            works("echo x >> README.md && git add -A && git commit -qam mine"),
            works("touch new && git stash -qu && git reset -q --hard && git clean -qfd"),
            works("echo mine >> .git/info/exclude"),
        ];
        world.play(&[], &steps);
        assert_eq!(world.git(&["show", "--format=", "--name-only"]), "README.md\n");
        assert_eq!(world.git(&["status", "--porcelain"]), " M keys/tracked.pem\n?? \"a [b]/\"\n");
        assert!(world.read(".git/info/exclude").ends_with("\nmine\n"));
        for name in ["keys/tracked.pem", "a [b]/.env"] {
            assert_has(&world.read(name), SECRET);
        }
        assert_lacks(&world.sent(), SECRET);
    }
}

#[test]
fn a_checkout_that_cannot_update_a_protected_file_says_how_to_finish() {
    for (action, (world, _)) in ["edit", "read"].into_iter().flat_map(|action| std::iter::repeat(action).zip(levels()))
    {
        world.git(&["checkout", "-q", "-b", "other"]);
        world.write("src/app.txt", "other\n");
        world.commit();
        world.git(&["checkout", "-q", "main"]);
        // Git would open a file that is as new as its index, and stop there before it changed anything.
        std::fs::File::open(world.path("src/app.txt")).unwrap().set_modified(std::time::UNIX_EPOCH).unwrap();
        world.git(&["status"]);
        world.user_config(json!({"permission": {action: {"src/*": "deny"}}}));
        let run = world.run([bash("git checkout -q other")]);
        let finish = "git restore --source=HEAD --staged --worktree -- src/app.txt";
        assert_has(&run.results()[0], finish);
        assert_has(&run.err, finish);
        world.git(&finish.split(' ').skip(1).collect::<Vec<_>>());
        assert_eq!(world.read("src/app.txt"), "other\n");
    }
}

#[test]
fn a_git_file_does_not_open_another_repository() {
    for (world, _) in levels() {
        std::fs::rename(world.path(".git"), world.outside.join("other")).unwrap();
        world.play(
            &[],
            &[works("echo gitdir: ../outside/other > .git"), fails("git commit -q --allow-empty -m x", STOPPED)],
        );
    }
}

#[test]
fn a_named_pipe_in_the_place_of_a_branch_hangs_nothing() {
    for (world, _) in levels() {
        world.write(".env", SECRET);
        world.play(&[], &[works("rm .git/refs/heads/main && mkfifo .git/refs/heads/main"), works("true")]);
    }
}

#[test]
fn a_submodule_can_be_the_project() {
    for (mut world, _) in levels() {
        world.git(&["-c", "protocol.file.allow=always", "submodule", "-q", "add", "./", "sub"]);
        world.project.push("sub");
        world.play(&[], &[works("git commit -q --allow-empty -m x"), fails("touch ../a", STOPPED)]);
    }
}

#[test]
fn a_hooks_path_that_nobody_agreed_to_holds_only_inside_the_fence() {
    for (world, _) in levels() {
        let hook = world.write(".husky/pre-commit", "#!/bin/sh\necho lint-failed; exit 1\n");
        std::fs::set_permissions(hook, std::os::unix::fs::PermissionsExt::from_mode(0o755)).unwrap();
        let steps = [
            works("git config core.hooksPath .husky && git config rerere.enabled true").saying("core.hookspath .husky"),
            fails("git commit --allow-empty -m unlinted", "lint-failed"),
            works("git init -q other && git -C other config core.hooksPath; test $? = 1"),
            fails("echo true > .husky/pre-commit", "run or loaded later"),
        ];
        world.play(&[], &steps);
        assert_lacks(&world.read(".git/config"), "husky");
        assert_eq!(world.git(&["config", "rerere.enabled"]), "true\n");
    }
}

#[test]
fn a_checkout_may_change_an_editors_config_and_says_so() {
    for (world, _) in levels() {
        world.git(&["checkout", "-q", "-b", "other"]);
        world.write(".vscode/tasks.json", "{}");
        world.commit();
        world.git(&["checkout", "-q", "main"]);
        let steps = [
            works("git checkout -q other").saying("Git changed .vscode/tasks.json"),
            fails("echo > .vscode/tasks.json", "run or loaded later"),
            fails("mkdir new && echo {} > new/mcp.json && mv new .cursor", ".cursor/mcp.json"),
        ];
        world.play(&[], &steps);
        assert_eq!(world.read(".vscode/tasks.json"), "{}");
    }
}

#[test]
fn what_a_denied_file_once_held_is_redacted_from_gits_output() {
    for (world, _) in levels() {
        for password in [SECRET, "short"] {
            world.write("vault/prod.yaml", format!("password: {password}\n"));
            world.commit();
        }
        world.user_config(json!({"permission": {"read": {"vault/*": "deny"}}}));
        world.play(&[], &[works("git log -p").saying("+[redacted]").not_saying(SECRET).not_saying("short")]);
    }
}

#[test]
fn git_sees_the_users_changes_to_a_hidden_file_after_lanyard_is_killed() {
    for (world, _) in levels() {
        world.user_config(json!({"permission": {"read": {"README.md": "deny"}}}));
        let mut process = world.start(&["run", &world.script([bash("git status; touch running; sleep 600")])]);
        lanyard_testkit::wait_for("the command", || world.exists("running"));
        let flag = || world.git(&["ls-files", "-t", "README.md"]);
        assert_eq!(flag(), "S README.md\n");
        process.child.kill().unwrap();
        lanyard_testkit::wait_for("the bit to be cleared", || flag() == "H README.md\n");
    }
}

#[test]
fn a_worktree_outside_is_asked_about_before_git_makes_its_branch() {
    for (world, _) in levels() {
        let line = "git worktree add -q ../outside/side -b side";
        world.play(&[], &[refused(line, "external_directory").direct()]);
        world.play(&["--auto"], &[works(line).direct().not_saying("[")]);
        assert!(world.exists("../outside/side/README.md"));
    }
}

#[test]
fn no_git_is_started_for_a_line_that_the_gate_refuses() {
    let mut world = lanyard_testkit::world!();
    world.write("../home/.gnupg/key", "");
    let log = world.root.join("git-ran");
    world.install("git", &format!("#!/bin/sh\necho \"$PWD $*\" >> {}\nexit 1\n", log.display()));
    world.user_config(json!({"permission": {"bash": {"git commit *": "deny"}}}));
    let has_run_in_workdir = |line: &str| {
        world.run([lanyard_testkit::model::call("bash", json!({"command": line, "workdir": "src"}))]);
        std::fs::read_to_string(&log).unwrap_or_default().contains("/src --no-pager")
    };
    assert!(!has_run_in_workdir("git commit -m x"));
    assert!(has_run_in_workdir("git merge x"), "Lanyard reads the config to see whether it has to sign");
}

#[test]
fn hook_tools_that_are_set_up_already_need_no_yes() {
    for (world, _) in levels() {
        world.write("../home/.cache/pre-commit/db.db", "");
        world.write("node_modules/husky/bin.js", "echo again > .husky/_/h\n");
        for name in ["node_modules/husky/husky", ".husky/_/h", ".husky/_/pre-commit"] {
            world.write(name, "as shipped");
        }
        world.git(&["config", "core.hooksPath", ".husky/_"]);
        let install = |rest: &str| format!("(exec -a node bash node_modules/husky/bin.js {rest})");
        let steps = [
            works("test ! -w ~/.cache/pre-commit").not_saying("["),
            works(install("")).not_saying("["),
            fails(install("init"), "run or loaded later"),
            fails(format!("echo newer > node_modules/husky/husky; {}", install("")), "run or loaded later"),
        ];
        world.play(&[], &steps);
        assert_eq!(world.read(".husky/_/h"), "as shipped");
    }
}
