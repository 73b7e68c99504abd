//! What a command may do beyond the project.

use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::UnixListener;

use lanyard_testkit::fence::{Level, fails, refused, works};
use serde_json::json;

use super::{PLAN, holds, levels, python};

#[test]
fn the_outside_can_be_read_but_not_changed() {
    for (world, _) in levels() {
        let keep = world.write("../outside/keep", "keep\n");
        let steps = [
            works("cat ../outside/keep").saying("keep"),
            fails(python("open('../z', 'w')")).saying("stopped a write to").saying("reach.paths"),
            works(python("open('z', 'w')")),
            fails("rm ../outside/keep"),
            fails(python("import os; os.truncate('../outside/keep', 0)")),
            fails("chmod 777 ../outside/keep"),
            fails("ln -s ../outside/keep link && chmod 777 link"),
            fails("ln ../outside/keep hard && echo x > hard"),
            fails("echo x >> ~/.bashrc"),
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
        let steps = [refused("printf x > ../o"), works("printf x 2>&1"), works("printf x > /dev/null")];
        world.play(&[], &steps.map(|step| step.direct()));
        world.play(&[], &[fails("printf x > ../o")]);
        assert!(!world.exists("../o"));
    }
}

#[test]
fn only_a_rule_that_names_external_directory_opens_a_folder() {
    for (world, _) in levels() {
        let reach = || json!({"paths": ["../outside"]});
        world.user_config(json!({"permission": {"*": "allow"}}));
        world.play(&["--auto"], &[fails("touch ../outside/a"), refused("touch ../outside/a").reach(reach())]);

        let everything = format!("{}/*", world.outside.display());
        let locked = world.write("../outside/x.lock", "kept");
        world.user_config(
            json!({"permission": {"external_directory": {everything: "allow"}, "edit": {"*.lock": "deny"}}}),
        );
        world.write("../outside/sub/keep", "");
        world.play(&[], &[works("touch ../outside/sub/a"), fails("echo > ../outside/x.lock"), fails("touch ../b")]);
        world.play(PLAN, &[fails("touch ../outside/sub/c")]);
        assert_eq!(world.read(locked), "kept");
    }
}

#[test]
fn reach_goes_through_the_gate() {
    for (world, _) in levels() {
        let touch = |name: &str| format!("touch ../outside/{name}");
        let reach = || json!({"paths": ["../outside/new"]});
        world.play(&[], &[refused(touch("new")).reach(reach()).saying("external_directory")]);
        world.play(
            &["--auto"],
            &[works(touch("new")).reach(reach()), fails(touch("other")), fails(touch("other")).direct()],
        );
        world.user_config(json!({"permission": {"external_directory": "deny"}}));
        world.play(&["--auto"], &[refused(touch("other")).reach(json!({"paths": ["../outside"]})).saying("denied")]);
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
            fails("echo {} > ~/.config/opencode/lanyard.json"),
            fails("mv ~/.config ~/.moved"),
            fails("cat ~/.ssh/key"),
        ];
        world.play(&[], &steps);
    }
}

#[test]
fn with_external_directory_denied_the_home_folder_is_hidden_apart_from_toolchains() {
    for (mut world, _) in levels() {
        world.write("../home/diary", "dear diary");
        let tool = world.write("../home/tools/bin/tool", "#!/bin/sh\necho tool ran\n");
        std::fs::set_permissions(&tool, std::fs::Permissions::from_mode(0o755)).unwrap();
        world.env.insert("PATH".into(), format!("{}:{}", tool.parent().unwrap().display(), world.env["PATH"]));
        world.play(&[], &[works("cat ~/diary")]);
        world.user_config(json!({"permission": {"external_directory": "deny"}}));
        world.play(&[], &[fails("cat ~/diary"), works("tool"), works("git commit -q --allow-empty -m works")]);
    }
}

#[test]
fn caches_are_writable_but_not_what_is_loaded_or_run_from_them() {
    for (mut world, level) in levels() {
        let programs = world.write("../home/.cache/tool/bin/keep", "").parent().unwrap().to_owned();
        world.env.insert("PATH".into(), format!("{}:{}", programs.display(), world.env["PATH"]));
        world.stub("npm");
        let mut steps = vec![
            works("mkdir ~/.npm/_cacache"),
            fails("touch ~/.cache/tool/bin/git"),
            fails("mkdir -p ~/.cache/opencode/node_modules"),
            fails("mkdir -p ~/.cache/lanyard && touch ~/.cache/lanyard/x"),
        ];
        if level == Level::Full {
            steps.push(works("mkdir ~/.cache/anything && touch ~/.cache/anything/x ~/.cache/tool/x"));
        }
        world.play(&[], &steps);
    }
}

#[test]
fn control_sockets_are_out_of_reach_unless_the_command_is_unfenced() {
    for (mut world, _) in levels().filter(|(world, _)| holds(world, "Docker")) {
        let (daemon, database) = (world.outside.join("daemon"), world.outside.join("database"));
        let _listeners = [&daemon, &database].map(|path| UnixListener::bind(path).unwrap());
        world.env.insert("DOCKER_HOST".into(), format!("unix://{}", daemon.display()));
        let connect = |path| python(&format!("import socket; socket.socket(socket.AF_UNIX).connect({path:?})"));
        world.install("docker", &format!("#!/bin/sh\n{}\n", connect(&daemon)));

        let unfenced = || json!({"unfenced": true});
        let asked = refused("docker ps").direct().saying("unfenced");
        world.play(
            &["--auto"],
            &[fails(connect(&daemon)), works(connect(&database)), asked, refused("true").reach(unfenced())],
        );
        world.user_config(json!({"permission": {"unfenced": {"docker *": "allow", "echo *": "allow"}}}));
        world.play(&[], &[works("docker ps").direct(), refused("docker ps && touch a").direct()]);
        world.play(PLAN, &[refused("docker ps").direct().saying("denied")]);
    }
}

#[test]
fn other_processes_are_out_of_reach() {
    for (world, _) in levels().filter(|(world, _)| holds(world, "signalled") && holds(world, "Abstract")) {
        use std::os::linux::net::SocketAddrExt;
        let name = world.root.display().to_string();
        let _listener =
            UnixListener::bind_addr(&std::os::unix::net::SocketAddr::from_abstract_name(&name).unwrap()).unwrap();
        let mut sleeper = world.command_for("sleep");
        sleeper.arg("600");
        let mut sleeper = world.spawn(sleeper);
        let steps = [
            fails(format!("grep -q sleep /proc/{0}/comm && kill {0}", sleeper.child.id())),
            fails(python(&format!("import socket; socket.socket(socket.AF_UNIX).connect('\\0{name}')"))),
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
        world.play(&[], &[works("seq 9000"), works(swap), fails("touch ../outside/a")]);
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
            works("touch ../outside/open/a && cat ../outside/asked/keep"),
            fails("touch ../outside/asked/a"),
            fails("cat ../outside/private/keep"),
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
