//! What a command may not read.

use std::os::unix::net::UnixListener;

use lanyard_testkit::fence::{Level, fails, refused, works};
use lanyard_testkit::model::{bash, call};
use lanyard_testkit::{assert_has, assert_lacks, wait_for};
use serde_json::json;

use super::{PLAN, SECRET, full, holds, levels, python};

#[test]
fn an_env_file_reaches_the_model_by_no_route() {
    for (world, level) in levels() {
        world.write(".gitignore", "local\n");
        world.write(".env.test", "MODE=tracked-and-visible\n");
        world.commit();
        for name in [".env", "local/deep/.env.local"] {
            world.write(name, format!("K={SECRET}\n"));
        }
        world.run([call("grep", json!({"pattern": "K="})), bash("cat .env"), bash("grep -r K= .")]);
        let read = |name: &str| match level {
            Level::Full => fails(format!("cat {name}")).saying(&format!("The sandbox hides {name}")),
            Level::Basic => works(format!("cat {name}")).saying("K=[redacted]"),
        };
        world.play(
            &[],
            &[read(".env"), read("local/deep/.env.local"), works("cat .env.test").saying("tracked-and-visible")],
        );
        world.play(PLAN, &[fails("base64 .env")]);
        assert_lacks(&world.sent(), SECRET);
    }
}

#[test]
fn a_hidden_file_cannot_be_freed_or_harmed() {
    let Some(world) = full() else { return };
    world.write("app/.env", format!("K={SECRET}\n"));
    let steps = [
        fails("mv app moved"),
        fails("mv app/.env app/plain"),
        fails("ln app/.env hard"),
        fails("echo > app/.env"),
        fails("rm -r app"),
        fails("unshare -rm sh -c 'umount app/.env; cat app/.env'"),
        fails("unshare -rm sh -c 'mount --bind app src && cat src/.env'"),
        works("git update-index --add --cacheinfo 100644,$(git rev-parse HEAD:README.md),app/.env")
            .saying("taken out of git's index"),
        fails("cat app/.env"),
        works(
            "git init -q app && git -C app update-index --add --info-only --cacheinfo 100644,$(git rev-parse HEAD:README.md),.env",
        ),
        fails("cat app/.env"),
        works("rm -rf app/.git && (cd app && seq 2500 | xargs touch) && echo app > .gitignore"),
        fails("cat app/.env"),
    ];
    world.play(&[], &steps);
    assert_lacks(&world.sent(), SECRET);
    assert_has(&world.read("app/.env"), SECRET);
}

#[test]
fn a_file_that_an_editor_saves_is_hidden_again() {
    let Some(world) = full() else { return };
    world.write(".env", "K=old\n");
    let line = "touch started; until [ -e saved ] && [ -S .env ]; do sleep 0.01; done; cat .env; echo end-$((1+1))";
    let marker = world.script([bash(format!("bash {}", world.write("../wait", line).display()))]);
    let process = world.start(&["run", &marker]);
    wait_for("the command", || world.exists("started"));
    std::fs::rename(world.write("new", format!("K={SECRET}\n")), world.path(".env")).unwrap();
    world.write("saved", "");
    process.wait();
    assert_has(&world.sent(), "end-2");
    assert_lacks(&world.sent(), SECRET);
}

#[test]
fn a_named_command_reads_env_files_and_their_values_are_redacted() {
    for (mut world, _) in levels() {
        world.env.insert("TMPDIR".into(), world.outside.display().to_string());
        world.write(".env", format!("TOKEN=\"{SECRET}\"\nDEBUG=true\n"));
        world.install("app", "#!/bin/sh\n. ./.env; echo $DEBUG $TOKEN; seq 5000; echo ${#TOKEN}\n");
        world.user_config(json!({"permission": {"bash": {"app *": "allow"}}}));
        let results = world.run([bash("app"), bash("head -qn 1 ../outside/*/output* | rev")]).results();
        assert!(results[0].starts_with("true [redacted]\n") && results[0].ends_with("16\n"), "{}", results[0]);
        assert_eq!(results[1], "]detcader[ eurt\n", "in the saved output");
    }
}

#[test]
fn a_denied_file_is_hidden_from_named_commands_too() {
    for (mut world, level) in levels() {
        world.write("vault/key.pem", format!("{SECRET}\n"));
        world.write("../outside/private/key", SECRET);
        world.commit();
        world.install("show", "#!/bin/sh\ncat \"$1\"/key*\n");
        let private = format!("{}/private/*", world.outside.display());
        world.user_config(json!({"permission": {"read": {"vault/*": "deny", private: "deny"}, "bash": {"show *": "allow", "echo *": "allow"}}}));
        let inside = if level == Level::Full { fails("show vault") } else { works("show vault").saying("[redacted]") };
        world.play(&[], &[inside.direct(), fails("show ../outside/private").direct()]);
        assert_lacks(&world.sent(), SECRET);
    }
}

#[test]
fn keys_logins_and_sessions_are_hidden() {
    for (mut world, _) in levels() {
        for name in ["ANTHROPIC_API_KEY", "OPENCODE_SERVER_PASSWORD", "GH_TOKEN"] {
            world.env.insert(name.into(), SECRET.into());
        }
        world.env.insert("AWS_REGION".into(), "eu-west-1".into());
        world
            .write("../home/.local/share/opencode/auth.json", json!({"x": {"type": "api", "key": SECRET}}).to_string());
        world.write(
            "../home/.npmrc",
            format!("registry=https://registry.example\n//registry.example/:_authToken={SECRET}\n"),
        );
        let steps = [
            works("env | rev && test $AWS_REGION = eu-west-1"),
            works(
                "cat /proc/[0-9]*/environ 2> /dev/null | tr '\\0' '\\n' | grep -a -e _KEY= -e _TOKEN= -e _PASSWORD= | rev; true",
            ),
            fails("rev ~/.local/share/opencode/auth.json").saying("no command may see"),
            works("rev ~/.npmrc; true"),
            works("! grep -rqa . ~/.local/share/lanyard"),
        ];
        world.play(&[], &steps);
        assert_lacks(&world.sent(), &SECRET.chars().rev().collect::<String>());
    }
}

#[test]
fn credentials_are_shown_only_by_their_rule() {
    for (mut world, _) in levels() {
        world.install("aws", "#!/bin/sh\ntest ! -d ~/.aws || cat ~/.aws/credentials\n");
        world.play(&[], &[works("aws s3 ls").direct()]);

        world.write("../home/.aws/credentials", "the-login");
        let steps = [
            fails("cat ~/.aws/credentials").saying("reach.credentials"),
            refused("aws s3 ls").direct().saying("credentials"),
            refused("cat ~/.aws/credentials").reach(json!({"credentials": true})),
            refused("cat ~/.aws/credentials").reach(json!({"paths": ["~/.aws/credentials"]})),
        ];
        world.play(&["--auto"], &steps);
        assert_lacks(&world.sent(), "the-login");

        world.user_config(json!({"permission": {"credentials": {"aws *": "allow", "echo *": "allow"}}}));
        world.play(
            &[],
            &[works("aws s3 ls").direct().saying("the-login"), fails("aws s3 ls && cat ~/.aws/credentials")],
        );
    }
}

#[test]
fn an_agent_socket_goes_with_the_credentials() {
    for (mut world, _) in levels().filter(|(world, _)| holds(world, "SSH agent")) {
        let socket = world.outside.join("agent");
        let _agent = UnixListener::bind(&socket).unwrap();
        world.env.insert("SSH_AUTH_SOCK".into(), socket.display().to_string());
        let connect = python(&format!("import socket; socket.socket(socket.AF_UNIX).connect({socket:?})"));
        world.install("ssh-add", &format!("#!/bin/sh\ntest -n \"$SSH_AUTH_SOCK\" && {connect}\n"));
        world.user_config(json!({"permission": {"credentials": {"ssh-add *": "allow", "echo *": "allow"}}}));
        world.play(&[], &[fails(&connect), works("ssh-add -l").direct()]);
    }
}

#[test]
fn a_key_file_in_the_project_is_hidden_and_does_not_trouble_git() {
    for (mut world, _) in levels() {
        let key = world.write("service.json", format!("{{\n  \"private_key\": \"{SECRET}\"\n}}\n"));
        world.env.insert("GOOGLE_APPLICATION_CREDENTIALS".into(), key.display().to_string());
        world.play(&[], &[works("cat service.json; touch new && git add -A")]);
        assert_lacks(&world.sent(), SECRET);
    }
}
