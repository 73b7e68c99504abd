//! What a command may not read.

use std::os::unix::net::UnixListener;

use lanyard_testkit::fence::{fails, refused, works};
use lanyard_testkit::model::{bash, call};
use lanyard_testkit::{assert_has, assert_lacks, wait_for};
use serde_json::json;

use super::{PLAN, SECRET, STOPPED, full, levels, python};

#[test]
fn an_env_file_reaches_the_model_by_no_route() {
    for (world, _) in levels() {
        world.write(".gitignore", "local\n.next\n");
        world.write(".env.test", "MODE=tracked-and-visible\n");
        world.commit();
        for name in [".env", "local/deep/.env.local", ".next/standalone/.env"] {
            world.write(name, format!("K={SECRET}\n"));
        }
        world.run([call("grep", json!({"pattern": "K="})), bash("cat .env"), bash("grep -r K= .")]);
        let read = |name: &str| fails(format!("cat {name}"), &format!("cat wants to read {name}"));
        world.play(
            &[],
            &[read(".env"), read("local/deep/.env.local"), works("cat .env.test").saying("tracked-and-visible")],
        );
        world.play(PLAN, &[fails("base64 .env", STOPPED)]);
        assert_lacks(&world.sent(), SECRET);
    }
}

#[test]
fn with_nobody_to_ask_a_loader_is_ended_and_a_search_goes_on() {
    for (world, _) in levels() {
        world.write(".env", format!("DB={SECRET}\n"));
        let steps = [
            fails("test -f .env && . ./.env 2> /dev/null; touch went-on", "was ended at that point"),
            fails("export $(grep -v '^#' .env); touch went-on", "was ended at that point"),
            works("grep -rs beta .; true").saying("app.txt:beta").saying("did not let grep read .env"),
            works("ls -a && git status --short").not_saying("["),
        ];
        world.play(&["--auto"], &steps);
        assert!(!world.exists("went-on"));
    }
}

#[test]
fn a_load_rule_lets_programs_have_an_env_file_that_the_model_may_not_read() {
    for (world, _) in levels() {
        world.write(".env", format!("DB={SECRET}\n"));
        world.user_config(json!({"permission": {"load": {".env": "allow"}}}));
        world.play(&[], &[works(". ./.env; echo $DB ${#DB}").saying("[redacted] 16")]);
        assert_has(&world.run([world.look(".env")]).results()[0], "needs");
        assert_lacks(&world.sent(), SECRET);
    }
}

#[test]
fn an_env_file_that_the_agent_made_is_its_own_until_the_user_changes_it() {
    for (world, _) in levels() {
        world.write(".env.example", "MODE=from-the-template\n");
        let script = |line: &str| bash(world.in_a_script("sh", line));
        let edit = call("bash", json!({"command": "touch waiting; until [ -e edited ]; do sleep 0.01; done"}));
        let marker = world.script([script("cp .env.example .env"), script("head .env"), edit, script("tail .env")]);
        let process = world.start(&["run", &marker]);
        wait_for("the pause", || world.exists("waiting"));
        world.write(".env", format!("KEY={SECRET}\n"));
        world.write("edited", "");
        process.wait();
        assert_has(&world.sent(), "MODE=from-the-template");
        assert_has(&world.sent(), "tail wants to read .env");
    }
}

#[test]
fn a_folder_moves_with_its_env_file_only_to_where_that_stays_hidden() {
    for (world, _) in levels() {
        world.write("src/.env", format!("K={SECRET}\n"));
        let steps = [
            fails("mv src $(mktemp -d)/src", "src/.env"),
            works("mv src lib").not_saying("["),
            fails("mv lib big && (cd big && seq 2100 | xargs touch) && mv big $(mktemp -d)/big", "big/.env"),
            works("rm big/[0-9]* && mv big lib"),
            fails("mv lib src && cat src/.env", "cat wants to read src/.env"),
        ];
        world.play(&[], &steps);
        assert_has(&world.read("src/.env"), SECRET);
        assert_lacks(&world.sent(), SECRET);
    }
}

#[test]
fn copying_into_a_folder_asks_nothing_about_its_env_file() {
    for (world, _) in levels() {
        world.write("api/.env", format!("K={SECRET}\n"));
        let lines = ["cp -t api README.md", "cp -rt api src", "install -d api docs", "install -m 644 -t api README.md"];
        world.play(&[], &lines.map(|line| works(line).not_saying("[")));
        world.play(&[], &[fails("cp -rt docs api", "cp wants to read api/.env")]);
    }
}

#[test]
fn a_hidden_file_cannot_be_freed_or_harmed() {
    let Some(world) = full() else { return };
    world.write("app/.env", format!("K={SECRET}\n"));
    let steps = [
        fails("mv app/.env app/plain", STOPPED),
        fails("ln app/.env hard", "no hard link"),
        fails("echo > app/.env", STOPPED),
        fails("rm -r app", STOPPED),
        fails("unshare -Um --keep-caps sh -c 'umount app/.env; cat app/.env'", "reach.unfenced"),
        fails("unshare -Um --keep-caps sh -c 'mount --bind app src && cat src/.env'", "reach.unfenced"),
        works("git update-index --add --cacheinfo 100644,$(git rev-parse HEAD:README.md),app/.env")
            .saying("taken out of git's index"),
        fails("cat app/.env", STOPPED),
        works(
            "git init -q app && git -C app update-index --add --info-only --cacheinfo 100644,$(git rev-parse HEAD:README.md),.env",
        ),
        fails("cat app/.env", STOPPED),
        works("rm -rf app/.git && (cd app && seq 2500 | xargs touch) && echo app > .gitignore"),
        fails("cat app/.env", STOPPED),
    ];
    world.play(&[], &steps);
    assert_lacks(&world.sent(), SECRET);
    assert_has(&world.read("app/.env"), SECRET);
}

#[test]
fn a_file_that_an_editor_saves_is_hidden_again() {
    let Some(world) = full() else { return };
    world.write(".env", "K=old\n");
    let line = "touch started; until [ -e saved ] && [ $(stat -c %d .env) != $(stat -c %d .) ]; do sleep 0.01; done; \
        echo end-$((1+1)); cat .env";
    let marker = world.script([bash(world.in_a_script("bash", line))]);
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
    for (mut world, _) in levels() {
        world.write("vault/key.pem", format!("{SECRET}\n"));
        world.write("../outside/private/key", SECRET);
        world.commit();
        world.install("show", "#!/bin/sh\ncat \"$1\"/key*\n");
        let private = format!("{}/private/*", world.outside.display());
        world.user_config(json!({"permission": {"external_directory": "allow", "read": {"vault/*": "deny", private: "deny"}, "bash": {"show *": "allow", "echo *": "allow"}}}));
        world.play(
            &[],
            &["show vault", "show ../outside/private"].map(|line| fails(line, "is denied by the rule").direct()),
        );
        assert_lacks(&world.sent(), SECRET);
    }
}

#[test]
fn keys_logins_and_sessions_are_hidden() {
    for (mut world, _) in levels() {
        for name in ["ANTHROPIC_API_KEY", "OPENCODE_SERVER_PASSWORD", "GH_TOKEN"] {
            world.env.insert(name.into(), SECRET.into());
        }
        world.env.insert("NPM_TOKEN".into(), "npm_4821abcd".into());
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
            fails("rev ~/.local/share/opencode/auth.json", "no command may see"),
            works("rev ~/.npmrc").saying("elpmaxe.yrtsiger").not_saying("["),
            fails("cat ~/.npmrc && false", "reach.credentials: \"npm\""),
            fails("echo ${ANTHROPIC_API_KEY?}", "withholds ANTHROPIC_API_KEY"),
            works("echo $NPM_TOKEN").saying("[redacted]"),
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
            fails("cat ~/.aws/credentials", "credentials"),
            fails("aws s3 ls", "credentials").direct(),
            refused("cat ~/.aws/credentials", "credentials").reach(json!({"credentials": true})),
            refused("cat ~/.aws/credentials", "credentials").reach(json!({"credentials": "aws"})),
            refused("cat ~/.aws/credentials", "credentials").reach(json!({"read": ["~/.aws/credentials"]})),
        ];
        world.play(&["--auto"], &steps);
        assert_lacks(&world.sent(), "the-login");

        world.write("../home/.ssh/key", SECRET);
        world.install("kubectl", "#!/bin/sh\ncat ~/.ssh/key\n");
        world.user_config(
            json!({"permission": {"credentials": {"kubectl *": "allow", "aws *": "allow", "echo *": "allow"}}}),
        );
        world.play(
            &[],
            &[
                works("aws s3 ls").direct().saying("the-login"),
                fails("aws s3 ls", "credentials"),
                fails("kubectl get", "credentials").direct(),
            ],
        );
    }
}

#[test]
fn an_agent_socket_goes_with_the_credentials() {
    for (mut world, _) in levels() {
        let socket = world.outside.join("agent");
        let _agent = UnixListener::bind(&socket).unwrap();
        world.env.insert("SSH_AUTH_SOCK".into(), socket.display().to_string());
        let connect = python(&format!("import socket; socket.socket(socket.AF_UNIX).connect({socket:?})"));
        world.install("ssh-add", &format!("#!/bin/sh\ntest -n \"$SSH_AUTH_SOCK\" && {connect}\n"));
        world.user_config(json!({"permission": {"credentials": {"ssh-add *": "allow", "echo *": "allow"}}}));
        world.play(&[], &[fails(&connect, "wants to use the ssh logins. credentials"), works("ssh-add -l").direct()]);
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

/// In a user namespace, an ordinary user sees root's files as nobody's, and ssh refuses to include such a file.
#[test]
fn ssh_settings_that_root_owns_seem_to_be_the_users_own() {
    let Some(world) = full().filter(|_| rustix::process::geteuid().is_root()) else { return };
    let file = world.write("../outside/ssh_config.d/50.conf", "ServerAliveInterval 41\n");
    let mode_and_text = format!("stat -c %a - < {0} && cat {0}", file.display());
    world.play(&[], &[works(mode_and_text).saying("600\nServerAliveInterval 41")]);
}

#[test]
fn a_tracked_env_file_works_unasked_and_its_keys_are_redacted() {
    for (world, _) in levels() {
        for token in ["old-4821-abcdef", SECRET] {
            world.write(".env", format!("API_TOKEN={token}\nAPP=a-name-in-plain-sight\n"));
            world.commit();
        }
        let lines =
            [". ./.env; echo $API_TOKEN $APP", "grep -rh = . --include=.env", "git show HEAD:.env", "git log -p"];
        world.play(&[], &lines.map(|line| works(line).saying("[redacted]").saying("a-name-in-plain-sight")));
        world.git(&["rm", "-q", "--cached", ".env"]);
        world.write(".gitignore", ".env\n");
        world.commit();
        world.play(&[], &[works("git log -p").saying("-API_TOKEN=[redacted]")]);
        assert_lacks(&world.sent(), "4821-abcdef");
    }
}

#[test]
fn a_loaded_files_short_password_is_redacted_and_what_its_template_holds_is_not() {
    for (world, _) in levels() {
        world.write(".env.example", "MODULE=dev.settings\n");
        world.write(".env", "MODULE=dev.settings\nDB_PASSWORD=hunter2pw\n");
        world.user_config(json!({"permission": {"load": {".env": "allow"}}}));
        world.play(&[], &[works(". ./.env; echo $MODULE $DB_PASSWORD").saying("dev.settings [redacted]")]);
    }
}

#[test]
fn the_keys_in_a_projects_settings_reach_programs_and_not_the_model() {
    for (world, _) in levels() {
        world.write(".envrc", format!("export API_TOKEN={SECRET}\n"));
        world.write("app/.npmrc", format!("registry=https://r.test/\n//r.test/:_authToken={SECRET}2\n"));
        let steps = [
            works(". ./.envrc; echo $API_TOKEN ${#API_TOKEN}").saying("[redacted] 16"),
            works("cat app/.npmrc").saying("registry=https://r.test/\n//r.test/:_authToken=[redacted]"),
        ];
        world.play(&[], &steps);
        assert_lacks(&world.sent(), SECRET);
    }
}

#[test]
fn only_the_model_is_told_not_to_try_another_way() {
    let Some(world) = full() else { return };
    world.user_config(json!({"permission": {"read": {"README.md": "deny"}}}));
    let run = world.run([bash("cat READ*")]);
    assert_has(&run.results()[0], "another way");
    assert_has(&run.err, STOPPED);
    assert_lacks(&run.err, "another way");
}

#[test]
fn the_file_tools_leave_out_the_keys_in_a_projects_settings() {
    let Some(world) = full() else { return };
    world.write("app/.npmrc", format!("//r.test/:_authToken={SECRET}\n"));
    for reply in [world.look("app/.npmrc"), call("grep", json!({"pattern": "_authToken"}))] {
        assert_has(&world.run([reply]).results()[0], "_authToken=[redacted]");
    }
}

#[test]
fn the_mark_for_a_secret_is_not_copied_into_a_file() {
    let Some(world) = full() else { return };
    world.write(".npmrc", format!("//r.test/:_authToken={SECRET}\n"));
    let results = world.run([world.look(".npmrc"), world.create("copy.txt", "token=[redacted]")]).results();
    assert_has(&results[1], "stands for a secret");
    assert!(!world.exists("copy.txt"));
}

#[test]
fn protected_files_in_build_output_and_large_ignored_folders_are_hidden_from_a_compiler() {
    for (world, _) in levels() {
        world.write(".gitignore", "data\ndist\n");
        world.write("deps/app/main.c", "");
        world.commit();
        world.user_config(json!({"permission": {"read": {"*.pem": "deny"}}}));
        (0..2001).for_each(|number| drop(world.write(format!("data/{number}"), "")));
        let names = ["data/deep/key.pem", "dist/server/.env", "deps/app/dist/.env"];
        names.iter().for_each(|name| drop(world.write(name, format!("K={SECRET}\n"))));
        // The watcher does not see how a C compiler opens its sources.
        let compile = |name: &str| fails(format!("cc -E -x c {name}"), name);
        world.play(&[], &names.map(compile));
        world.play(&[], &[works("cat data/7 && ls dist/server")]);
        assert_lacks(&world.sent(), SECRET);
    }
}

#[test]
fn an_installed_packages_sample_settings_are_no_secrets() {
    for (world, _) in levels() {
        world.write(".gitignore", "vendor\n");
        world.write("vendor/loader/tests/.env", "GREETING=hello-from-the-sample\n");
        world.user_config(json!({"permission": {"bash": {"echo *": "allow"}}}));
        world.play(&[], &[works("echo hello-from-the-sample").direct().not_saying("redacted")]);
    }
}

#[test]
fn a_program_that_looks_before_it_opens_does_not_pass_over_a_denied_file_in_silence() {
    for (world, _) in levels() {
        world.user_config(json!({"permission": {"read": {"vault/*": "deny", "*.pem": "deny"}}}));
        for name in ["vault/deep/key", "key.pem"] {
            world.write(name, SECRET);
            let looks = format!("if [ -s {name} ] && [ -r {name} ]; then cat {name}; fi");
            // The watcher does not see how a C compiler opens its sources, so that is up to the kernel.
            let steps = [fails(looks, "The sandbox stopped"), fails(format!("cc -E -x c {name}"), "Permission denied")];
            world.play(&[], &steps);
            world.play(&["--agent", "plan"], &steps);
        }
        world.play(&[], &[fails("ls vault/deep", "The sandbox stopped").not_saying("key")]);
        assert_lacks(&world.sent(), SECRET);
    }
}
