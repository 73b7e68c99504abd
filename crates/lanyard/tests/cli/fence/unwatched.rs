//! Where no watcher can be had, as under another program's seccomp listener.

use lanyard_testkit::fence::{Level, fails, refused, works};
use lanyard_testkit::model::bash;
use lanyard_testkit::{World, assert_has, assert_lacks};
use serde_json::json;

use super::{SECRET, levels};

/// Runs its arguments under a filter that allows everything, and keeps that filter's listener open.
const UNDER_A_LISTENER: &str = r#"
import ctypes, os, platform, struct, sys
code = ctypes.create_string_buffer(struct.pack("HBBI", 0x06, 0, 0, 0x7FFF0000))
libc = ctypes.CDLL(None)
assert libc.prctl(38, 1, 0, 0, 0) == 0
seccomp = {"x86_64": 317, "aarch64": 277}[platform.machine()]
os.set_inheritable(libc.syscall(seccomp, 1, 8, struct.pack("HP", 1, ctypes.addressof(code))), True)
os.execv(sys.argv[1], sys.argv[1:])
"#;

fn unwatched() -> impl Iterator<Item = (World, Level)> {
    levels().map(|(mut world, level)| {
        let filter = world.write("../listener.py", UNDER_A_LISTENER);
        let script = format!("#!/bin/sh\nexec python3 {} {} \"$@\"\n", filter.display(), world.program.display());
        world.program = world.install("unwatched", &script);
        (world, level)
    })
}

#[test]
fn the_walls_hold_and_reach_opens_them() {
    for (world, _) in unwatched() {
        world.write("../home/notes/plan", "dear diary");
        let steps = [
            works("echo > a && git add a && git commit -qm a").not_saying("["),
            fails("cat ~/notes/plan", "Permission denied").saying("cannot tell what it stopped"),
            works("cat ~/notes/plan").reach(json!({"read": ["~/notes"]})).saying("dear diary"),
            works("echo > ../outside/new").reach(json!({"paths": ["../outside/new"]})),
            refused("echo > ~/.toolrc", "the whole home folder").reach(json!({"paths": ["~/.toolrc"]})),
        ];
        world.play(&["--auto"], &steps);
        assert_has(&world.lanyard(&["doctor"]).out, "no   Commands are asked about at the moment of access");
    }
}

#[test]
fn an_env_file_is_asked_about_before_the_first_command() {
    for (world, level) in unwatched() {
        world.write(".env", format!("K={SECRET}\n"));
        let step = match level {
            Level::Full => fails("cat .env", "Permission denied").saying("The sandbox hides .env"),
            Level::Basic => works("cat .env").saying("K=[redacted]"),
        };
        world.play(&[], &[step]);
        assert_lacks(&world.sent(), SECRET);
    }
}

#[test]
fn the_audit_takes_back_what_the_watcher_would_have_refused() {
    for (world, level) in unwatched() {
        world.user_config(json!({"permission": {"edit": {"*.lock": "deny", "src/*": "deny"}}}));
        let change = "echo x > src/app.txt";
        let steps = [
            works("echo mine > new.lock").saying("made new.lock").saying("That was undone"),
            if level == Level::Full { fails(change, "Read-only") } else { works(change).saying("That was undone") },
        ];
        let results = world.play(&[], &steps);
        let kept = results[0].split_once("is kept in ").unwrap().1.split_once(".]").unwrap().0;
        assert_eq!(world.read(kept), "mine\n");
        assert_eq!(world.git(&["status", "--porcelain"]), "");
    }
}

#[test]
fn a_command_that_cannot_be_stopped_at_its_first_effect_is_asked_about_at_once() {
    for (world, _) in unwatched() {
        world.user_config(json!({"permission": {"bash": "ask", "inspect": "allow"}}));
        assert_has(&world.run([bash("ls")]).results()[0], "needs approval");
    }
}

#[test]
fn a_change_to_what_an_editor_would_run_is_reported() {
    for (world, _) in unwatched() {
        world.write(".envrc", "");
        let steps = [
            works("echo x > .envrc").saying("something changed .envrc"),
            works("mkdir .vscode; echo > .vscode/tasks.json").saying("something changed .vscode/tasks.json"),
            works("echo > .vscode/launch.json").not_saying("["),
        ];
        world.play(&[], &steps);
    }
}

#[test]
fn the_kernel_alone_keeps_a_denied_folder_shut_while_stat_works_in_it() {
    for (world, _) in unwatched().filter(|(_, level)| *level == Level::Full) {
        world.user_config(json!({"permission": {"read": {"vault/*": "deny"}}}));
        world.write("vault/deep/key", SECRET);
        let shut = ["ls vault", "ls vault/deep", "cat vault/deep/key", "cd vault/deep && cat < key"];
        world.play(&[], &shut.map(|line| fails(line, "Permission denied")));
        world.play(&[], &[works("test -s vault/deep/key"), fails("ln vault/deep/key mine", "cross-device")]);
        assert_lacks(&world.sent(), SECRET);
    }
}
