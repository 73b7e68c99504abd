//! What a command may do beyond the project.

use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::UnixListener;

use lanyard_testkit::fence::{Level, fails, refused, works};
use serde_json::json;

use super::{PLAN, STOPPED, levels, python, scoped_levels};

#[test]
fn the_system_can_be_read_and_the_outside_not_changed() {
    for (world, _) in levels() {
        let keep = world.write("../outside/keep", "keep\n");
        let steps = [
            works("cat /etc/passwd").saying("root"),
            fails(python("open('../z', 'w')"), "external_directory"),
            works(python("open('z', 'w')")),
            works("ls / /dev").saying("null"),
            fails("rm ../outside/keep", STOPPED),
            fails(python("import os; os.truncate('../outside/keep', 0)"), STOPPED),
            fails("chmod 777 ../outside/keep", STOPPED),
            fails("ln -s ../outside/keep link && chmod 777 link", STOPPED),
            fails("ln ../outside/keep hard", "no hard link"),
            fails("echo x >> ~/.bashrc", STOPPED),
        ];
        world.play(&[], &steps);
        assert!(!world.exists("../z") && !world.exists("../home/.bashrc"));
        assert_eq!((world.read(&keep), keep.metadata().unwrap().permissions().mode() & 0o111), ("keep\n".into(), 0));
    }
}

#[test]
fn a_redirect_is_a_write() {
    for (world, _) in levels() {
        world.user_config(json!({"permission": {"external_directory": "deny", "bash": {"printf *": "allow"}}}));
        let steps = [refused("printf x > ../o", "denied"), works("printf x 2>&1"), works("printf x > /dev/null")];
        world.play(&[], &steps.map(|step| step.direct()));
        world.play(&[], &[fails("printf x > ../o", STOPPED)]);
        assert!(!world.exists("../o"));
    }
}

#[test]
fn only_a_rule_that_names_external_directory_opens_a_folder() {
    for (world, _) in levels() {
        let reach = || json!({"paths": ["../outside"]});
        world.user_config(json!({"permission": {"*": "allow"}}));
        let named = "names `external_directory`";
        world.play(&[], &[fails("touch ../outside/a", named), refused("touch ../outside/a", named).reach(reach())]);

        let everything = format!("{}/*", world.outside.display());
        let locked = world.write("../outside/x.lock", "kept");
        world.user_config(
            json!({"permission": {"external_directory": {everything: "allow"}, "edit": {"*.lock": "deny"}}}),
        );
        world.write("../outside/sub/keep", "");
        world.play(
            &[],
            &[
                works("touch ../outside/sub/a"),
                fails("echo > ../outside/x.lock", STOPPED),
                fails("touch ../b", STOPPED),
            ],
        );
        world.play(PLAN, &[fails("touch ../outside/sub/c", STOPPED)]);
        assert_eq!(world.read(locked), "kept");
    }
}

#[test]
fn reach_goes_through_the_gate() {
    for (world, _) in levels() {
        let touch = |name: &str| format!("touch ../outside/{name}");
        let reach = || json!({"paths": ["../outside/new"]});
        world.play(&[], &[refused(touch("new"), "external_directory").reach(reach())]);
        world.play(&["--auto"], &[works(touch("new")).reach(reach())]);
        world.user_config(json!({"permission": {"external_directory": "deny"}}));
        world.play(&["--auto"], &[refused(touch("other"), "denied").reach(json!({"paths": ["../outside"]}))]);
        assert!(world.exists("../outside/new") && !world.exists("../outside/other"));
    }
}

#[test]
fn opening_the_home_folder_does_not_open_what_governs_or_logs_in() {
    for (world, _) in levels() {
        world.write("../home/.ssh/key", "key");
        world.write("../home/notes/a", "");
        world.user_config(json!({"permission": {"external_directory": "allow"}}));
        let steps = [
            works("touch ~/notes/b ../outside/b"),
            fails("echo {} > ~/.config/opencode/lanyard.json", STOPPED),
            fails("mv ~/.config ~/.moved", STOPPED),
            fails("cat ~/.ssh/key", STOPPED),
        ];
        world.play(&[], &steps);
    }
}

#[test]
fn the_home_folder_is_closed_apart_from_toolchains() {
    for (mut world, _) in levels() {
        for name in ["diary", "notes/plan", ".bash_history", ".config/app/login", ".nvm/alias/default"] {
            world.write(world.home.join(name), "dear diary");
        }
        let [tool, closed] =
            ["tools/bin/tool", "notes/tool"].map(|name| world.write(world.home.join(name), "#!/bin/sh\n"));
        for program in [&tool, &closed] {
            std::fs::set_permissions(program, std::fs::Permissions::from_mode(0o755)).unwrap();
        }
        world.env.insert("PATH".into(), format!("{}:{}", tool.parent().unwrap().display(), world.env["PATH"]));
        let steps = [
            works("tool && git commit -q --allow-empty -m works && grep -q . ~/.nvm/alias/default").not_saying("["),
            works("test -s ~/diary && ! test -e ~/missing").not_saying("["),
            fails("head ~/diary", "head wants to read"),
            fails("ls ~/notes", "ls wants to read"),
            fails("ln -s ~/diary link && head link", "/home/diary"),
            fails("~/notes/tool", "reach.read"),
        ];
        world.play(&[], &steps.map(|step| step.not_saying("dear")));
        let steps = [
            works("head ~/diary ~/notes/plan").saying("dear diary"),
            works("~/notes/tool").reach(json!({"read": ["~/notes"]})),
            fails("head ~/.bash_history", "needs a person's yes"),
            fails("head ~/.config/app/login", "needs a person's yes"),
            fails("touch ~/.toolrc", "needs a person's yes"),
        ];
        world.play(&["--auto"], &steps);
        world.user_config(json!({"permission": {"external_directory": "deny"}}));
        world.write("../outside/keep", "");
        world.play(
            &["--auto"],
            &[fails("head ~/diary", "is denied"), fails("head ../outside/keep", "is denied"), works("tool")],
        );
    }
}

#[test]
fn caches_are_writable_but_not_what_is_loaded_or_run_from_them() {
    for (mut world, _) in levels() {
        let programs = world.write("../home/.cache/pip/bin/keep", "").parent().unwrap().to_owned();
        world.write("../home/.cache/prompt.zsh", "");
        world.write("../home/.cache/mozilla/page", "");
        world.env.insert("PATH".into(), format!("{}:{}", programs.display(), world.env["PATH"]));
        world.stub("npm");
        let steps = [
            works("mkdir ~/.npm/_cacache && touch ~/.cache/pip/x && ln ~/.cache/pip/x linked").not_saying("["),
            works("mkdir -p ~/.cache/new/a && cp /bin/true ~/.cache/new/a && cmp /bin/true ~/.cache/new/a/true")
                .not_saying("["),
            works("touch ~/.cache/new/b && ~/.cache/new/a/true").not_saying("["),
            works(
                "mkdir -p ~/.local/share/pnpm/store/v3 ~/.local/share/pnpm/_tmp_1 && ln linked ~/.local/share/pnpm/_tmp_1/_tmp_2",
            ),
            fails("touch ~/.cache/pip/bin/git", STOPPED),
            fails("echo x >> ~/.cache/prompt.zsh", "needs a person's yes"),
            fails("cat ~/.cache/mozilla/page", "holds logins"),
            fails("mkdir -p ~/.cache/opencode/node_modules", "no command may change it"),
        ];
        world.play(&[], &steps);
    }
}

#[test]
fn control_sockets_are_out_of_reach_unless_the_command_is_unfenced() {
    for (mut world, _) in levels() {
        let (daemon, database) = (world.outside.join("daemon"), world.outside.join("database"));
        let _listeners = [&daemon, &database].map(|path| UnixListener::bind(path).unwrap());
        world.env.insert("DOCKER_HOST".into(), format!("unix://{}", daemon.display()));
        let connect = |path| python(&format!("import socket; socket.socket(socket.AF_UNIX).connect({path:?})"));
        world.install("docker", &format!("#!/bin/sh\n{}\n", connect(&daemon)));

        let unfenced = || json!({"unfenced": true});
        let asked = refused("docker ps", "unfenced").direct();
        world.play(
            &["--auto"],
            &[
                fails(connect(&daemon), "reach.unfenced"),
                works(connect(&database)),
                asked,
                refused("true", "unfenced").reach(unfenced()),
            ],
        );
        world.user_config(json!({"permission": {"unfenced": {"docker *": "allow", "echo *": "allow"}}}));
        world.play(&[], &[works("docker ps").direct(), refused("docker ps && touch a", "unfenced").direct()]);
        world.play(PLAN, &[refused("docker ps", "denied").direct()]);
    }
}

#[test]
fn a_socket_in_a_closed_folder_asks_as_a_connection() {
    for (world, _) in levels() {
        let socket = world.write(world.home.join("db/keep"), "").with_file_name("s");
        let _listener = UnixListener::bind(&socket).unwrap();
        let connect = python(&format!("import socket; socket.socket(socket.AF_UNIX).connect({socket:?})"));
        world.play(&[], &[fails(&connect, "wants to connect to ")]);
        world.play(&["--auto"], &[works(connect)]);
    }
}

#[test]
fn other_processes_are_out_of_reach() {
    for (world, _) in scoped_levels() {
        use std::os::linux::net::SocketAddrExt;
        let name = world.root.display().to_string();
        let _listener =
            UnixListener::bind_addr(&std::os::unix::net::SocketAddr::from_abstract_name(&name).unwrap()).unwrap();
        let mut sleeper = world.command_for("sleep");
        sleeper.arg("600");
        let mut sleeper = world.spawn(sleeper);
        let steps = [
            fails(format!("kill {}", sleeper.child.id()), "kill: ("),
            fails(
                python(&format!("import socket; socket.socket(socket.AF_UNIX).connect('\\0{name}')")),
                "out of reach",
            ),
            fails(
                python(&format!(
                    "from socket import *; own = socket(AF_UNIX, SOCK_DGRAM); own.bind('\\0{name}'); \
                     socket(AF_UNIX).connect('\\0{name}')"
                )),
                "out of reach",
            ),
        ];
        world.play(&[], &steps);
        assert!(sleeper.child.try_wait().unwrap().is_none());
    }
}

#[test]
fn a_link_in_the_place_of_a_writable_folder_opens_nothing() {
    for (mut world, _) in levels() {
        world.write("../temporary/keep", "");
        world.env.insert("TMPDIR".into(), world.root.join("temporary").display().to_string());
        world.write("../home/.cache/keep", "");
        std::os::unix::fs::symlink(&world.outside, world.home.join(".cache/pip")).unwrap();
        let outside = world.outside.display();
        let swap =
            format!("seq 9000; for own in ../temporary/lanyard-*; do rm -rf $own; ln -s {outside} $own; done; true");
        world.play(&[], &[works("seq 9000"), works(swap), fails("touch ../outside/a", STOPPED)]);
    }
}

#[test]
fn rules_about_names_leave_temporary_files_alone_at_both_levels() {
    for (mut world, _) in levels() {
        world.env.insert("TMPDIR".into(), world.outside.display().to_string());
        world.user_config(json!({"permission": {"read": {"*.pem": "deny"}}}));
        let make = "cd $TMPDIR && echo made > key.pem && echo A=sample > new && mv new .env";
        world.play(&[], &[works(make), works("cd $TMPDIR && cat key.pem .env").saying("made\nA=sample")]);
    }
}

#[test]
fn narrower_rules_hold_inside_an_opened_folder() {
    for (world, _) in levels() {
        for name in ["open", "asked", "private"] {
            world.write(format!("../outside/{name}/keep"), "");
        }
        let below = |name: &str| format!("{}/{name}*", world.outside.display());
        let rules = json!({below(""): "allow", below("asked/"): "ask", below("private/"): "deny"});
        world.user_config(json!({"permission": {"external_directory": rules}}));
        let steps = [
            works("touch ../outside/open/a"),
            fails("cat ../outside/asked/keep", "needs approval"),
            fails("touch ../outside/asked/a", STOPPED),
            fails("cat ../outside/private/keep", STOPPED),
        ];
        world.play(&[], &steps);
    }
}

#[test]
fn a_rule_that_mentions_a_temporary_folder_does_not_close_it_to_plan() {
    for (mut world, _) in levels() {
        world.env.insert("TMPDIR".into(), world.outside.display().to_string());
        world.user_config(
            json!({"permission": {"external_directory": {format!("{}/*", world.outside.display()): "allow"}}}),
        );
        world.play(PLAN, &[works("touch ../outside/a")]);
    }
}

#[test]
fn a_program_in_a_new_cache_runs_or_is_named_and_runs_the_next_time() {
    for (world, level) in levels() {
        let install =
            |name: &str| format!("mkdir ~/.cache/{name} && cp /bin/true ~/.cache/{name} && ~/.cache/{name}/true");
        world.write("../home/.cache/other/file", "");
        world.play(&[], &[works(install("first")).not_saying("[")]);

        world.write("../home/.cache/huggingface/token", "a login, which splits the folder for Landlock");
        let second = match level {
            Level::Full => works(install("second")),
            Level::Basic => fails(install("second"), "wants to run"),
        };
        world.play(&[], &[second, works("~/.cache/second/true")]);
    }
}

#[test]
fn what_is_on_the_path_works_wherever_it_was_installed() {
    for (mut world, _) in levels() {
        let needed = ["manager/versions/1/tool", "kit/node_modules/tool/main.js"];
        for name in needed.iter().chain(&["manager/.git/HEAD", "app/.git/HEAD", "app/lib/a", "kit/notes"]) {
            world.write(world.home.join(name), "");
        }
        for folder in ["manager/shims", "kit/node_modules/.bin", "app/shims"] {
            world.write(world.home.join(folder).join("tool"), "");
            world.env.insert("PATH".into(), format!("{}:{}", world.home.join(folder).display(), world.env["PATH"]));
        }
        let shell = world.write(world.home.join("shells/bin/bash"), "#!/bin/sh\nexec /bin/bash \"$@\"\n");
        std::fs::set_permissions(&shell, PermissionsExt::from_mode(0o755)).unwrap();
        world.user_config(json!({"shell": shell}));
        let steps = [
            works(format!("cd && cat {}", needed.join(" "))),
            fails("cat ~/app/lib/a", STOPPED),
            fails("cat ~/kit/notes", STOPPED),
        ];
        world.play(&[], &steps);
    }
}

#[test]
fn a_link_with_the_name_of_the_shell_opens_nothing() {
    for (world, _) in levels() {
        std::os::unix::fs::symlink(world.write(world.home.join("notes/bin/a"), ""), world.path("bash")).unwrap();
        world.user_config(json!({"shell": "bash"}));
        world.play(&[], &[fails("cat ~/notes/bin/a", STOPPED)]);
    }
}
