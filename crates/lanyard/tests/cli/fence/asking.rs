//! Asks from inside a running command, with a person there to answer.

use lanyard_protocol::{Answer, Ask, GrantScope};
use lanyard_testkit::model::{Reply, bash, call};
use lanyard_testkit::{World, assert_has, assert_lacks};
use serde_json::json;

use super::{SECRET, levels};
use crate::policy::person::{Visit, attend};

/// A line that the gate cannot see into, so that only the fence can ask.
fn script(world: &World, text: &str) -> String {
    world.in_a_script("sh", text)
}

async fn answering(world: &World, answer: Answer, replies: Vec<Reply>) -> Visit {
    attend(world, vec![("build", replies)], |_| answer.clone()).await
}

/// What the model was told of the first call of the first turn.
fn result(world: &World) -> String {
    world.model.requests().iter().find_map(|request| request.results().first().map(|text| text.to_string())).unwrap()
}

/// What each ask was about, up to the end of its first sentence.
fn wishes(visit: &Visit) -> Vec<String> {
    let wish = |ask: &Ask| ask.findings[0].reason.split(". ").next().unwrap().to_owned();
    visit.asks.iter().map(wish).collect()
}

#[tokio::test]
async fn one_yes_lets_the_waiting_command_load_every_env_file_and_no_value_is_shown() {
    for (world, _) in levels() {
        world.write(".env", format!("TOKEN={SECRET}\n"));
        world.write(".env.local", "MODE=dev\n");
        let line =
            script(&world, "cp .env copy; . ./copy; . ./.env.local; test -s .env && echo $MODE $TOKEN ${#TOKEN}");
        let visit = answering(&world, Answer::Once, vec![bash(line)]).await;
        assert_eq!(wishes(&visit), ["cp wants to read .env"]);
        assert_eq!(result(&world), "dev [redacted] 16\n");
        assert_lacks(&world.sent(), SECRET);
    }
}

#[tokio::test]
async fn a_yes_to_changing_an_env_file_is_a_yes_to_reading_it_and_no_other() {
    for (world, _) in levels() {
        for name in [".env", "api/.env"] {
            world.write(name, format!("TOKEN={SECRET}\n"));
        }
        let line = script(&world, "echo MODE=dev >> .env; cat .env api/.env");
        let visit = answering(&world, Answer::Once, vec![bash(line)]).await;
        assert_eq!(wishes(&visit), ["sh wants to change .env", "cat wants to read api/.env"]);
        assert_lacks(&world.sent(), SECRET);
    }
}

#[tokio::test]
async fn a_commands_edits_make_one_ask_whatever_the_answer() {
    for answer in [Answer::Once, Answer::Reject { note: Some("leave it".into()) }] {
        for (world, _) in levels() {
            world.user_config(json!({"permission": {"edit": "ask"}}));
            let line = script(&world, "touch a; for n in 1 2 3; do touch src/$n & done; wait; rm README.md");
            let visit = answering(&world, answer.clone(), vec![bash(line)]).await;
            assert_eq!(wishes(&visit), ["touch wants to change a"]);
            let is_done = answer == Answer::Once;
            assert_eq!([world.exists("a"), world.exists("src/3"), !world.exists("README.md")], [is_done; 3]);
            assert_eq!(result(&world).contains("rejected it and said: leave it"), !is_done);
        }
    }
}

#[tokio::test]
async fn a_yes_opens_what_it_was_for_and_no_more() {
    for (world, _) in levels() {
        for name in ["notes/a", "notes/deep/b", "notes/.env", "other/c"] {
            world.write(world.home.join(name), "text\n");
        }
        let line = script(&world, "cd; cat notes/a notes/deep/b notes/.env other/c; touch notes/new; echo x > .toolrc");
        let visit = answering(&world, Answer::Once, vec![bash(line)]).await;
        let home = format!("{}/", world.home.display());
        let expected = [
            "cat wants to read notes/a",
            "cat wants to read notes/.env",
            "cat wants to read other/c",
            "touch wants to change notes/new",
            "sh wants to change .toolrc",
        ];
        assert_eq!(Vec::from_iter(wishes(&visit).iter().map(|wish| wish.replace(&home, ""))), expected);
        assert_eq!(result(&world), "text\n".repeat(4));
        assert_eq!(world.read(world.home.join(".toolrc")), "x\n");
    }
}

#[tokio::test]
async fn a_grant_holds_the_next_time() {
    for (world, _) in levels() {
        world.write(".env", "MODE=dev\n");
        let line = script(&world, ". ./.env; echo $MODE");
        let always = Answer::Always { scope: GrantScope::Project, patterns: Vec::new() };
        assert_eq!(answering(&world, always, vec![bash(&line)]).await.asks.len(), 1);
        assert_eq!(world.run([bash(&line)]).results(), ["dev\n"]);
    }
}

#[tokio::test]
async fn the_timeout_stands_still_while_a_person_thinks() {
    let Some((world, _)) = levels().next() else { return };
    world.write(".env", "MODE=dev\n");
    let command = call("bash", json!({"command": script(&world, ". ./.env; echo $MODE"), "timeout": 2000}));
    let think = |_: Option<&Ask>| {
        std::thread::sleep(std::time::Duration::from_millis(2100));
        Answer::Once
    };
    attend(&world, vec![("build", vec![command])], think).await;
    assert_eq!(result(&world), "dev\n");
}

#[tokio::test]
async fn a_job_asks_after_its_call_has_returned() {
    for (world, _) in levels() {
        world.write(".env", "MODE=dev\n");
        let line = script(&world, "until [ -e go ]; do sleep 0.01; done; . ./.env; echo $MODE");
        let job = call("bash", json!({"command": line, "background": true}));
        let replies = vec![job, bash("touch go"), call("job", json!({"id": 1, "wait": 100_000}))];
        let visit = answering(&world, Answer::Once, replies).await;
        assert_eq!(wishes(&visit), ["sh wants to read .env"]);
        assert_has(&world.sent(), "dev\\n[Job 1 has ended");
    }
}

#[tokio::test]
async fn hooks_are_installed_after_one_yes() {
    let installers = [
        "git config core.hooksPath .husky/_ && mkdir -p .husky/_ && cd .husky/_ && touch h && hook",
        "cd .git/hooks && touch pre-push && hook",
    ];
    for installer in installers {
        for (world, _) in levels() {
            let hook = "hook() { echo 'echo linted' > pre-commit; chmod +x pre-commit; }";
            let visit =
                answering(&world, Answer::Once, vec![bash(script(&world, &format!("{hook}; {installer}")))]).await;
            assert_eq!((visit.asks.len(), &*result(&world)), (1, "(no output)"), "{:?}", wishes(&visit));
            let commit = world.command_for("git").args(["commit", "--allow-empty", "-m", "x"]).output().unwrap();
            assert_has(&String::from_utf8_lossy(&commit.stderr), "linted");
        }
    }
}

#[tokio::test]
async fn a_command_that_only_inspects_is_asked_about_at_its_first_effect() {
    for (world, _) in levels() {
        world.user_config(json!({"permission": {"bash": "ask", "inspect": "allow"}}));
        let looks = bash("ls && git status && git diff && cat README.md && echo x > $(mktemp) && find . -name '*.txt'");
        let visit =
            answering(&world, Answer::Once, vec![looks, bash("touch a && git add a && git commit -qm a")]).await;
        assert_eq!(wishes(&visit), ["touch wants to change a"]);
        assert_has(&world.git(&["log", "--format=%s"]), "a\n");

        let connect = super::python("import socket; socket.socket(type=socket.SOCK_DGRAM)");
        let results = world.run([bash("rm a; echo went-$((1+1))"), bash(connect)]).results();
        assert!(world.exists("a") && !results[0].contains("went-2"), "{results:?}");
        assert_has(&results[1], "wants to connect to the network");
    }
}

#[tokio::test]
async fn after_a_yes_the_folders_around_an_env_file_can_be_removed_and_made_again() {
    for (world, _) in levels() {
        world.write(".gitignore", "dist\n");
        for name in ["dist/server/.env", "local/deep/.env"] {
            world.write(name, format!("TOKEN={SECRET}\n"));
        }
        let again = "mkdir -p dist/server local/deep && echo new > dist/server/a && cat dist/server/a";
        let visit =
            answering(&world, Answer::Once, vec![bash(script(&world, &format!("rm -r dist local && {again}")))]).await;
        assert!(!visit.asks.is_empty());
        assert!(result(&world).starts_with("new\n"), "{}", result(&world));
    }
}

#[tokio::test]
async fn what_a_command_was_let_make_beside_an_env_file_it_can_read() {
    for (world, _) in levels() {
        world.write(".env", format!("TOKEN={SECRET}\n"));
        world.user_config(json!({"permission": {"edit": "ask"}}));
        let line = script(&world, "echo one > new; mkdir d; echo two > d/new; cat new d/new; ls d");
        answering(&world, Answer::Once, vec![bash(line)]).await;
        assert!(result(&world).starts_with("one\ntwo\nnew\n"), "{}", result(&world));
    }
}

#[tokio::test]
async fn after_a_yes_a_folder_with_guarded_files_can_be_moved_and_copied_as_in_a_shell() {
    let cases = [
        (json!({}), "web/a/.envrc", "mv web old && echo new > old/a/.envrc && rm -r old"),
        (json!({}), "web/a/.env", "mv web old && rm -r old"),
        (json!({}), "web/a/.env", "cp -r web copy && test -s copy/a/.env"),
        (json!({}), ".husky/pre-commit", "mkdir -p hooks/lib && cp -a hooks/. .husky"),
        (json!({"edit": "ask"}), "web/a/b", "cp -a web copy"),
    ];
    for (permission, name, line) in cases {
        for (world, level) in levels() {
            world.user_config(json!({"permission": permission}));
            world.write(name, format!("TOKEN={SECRET}\n"));
            answering(&world, Answer::Once, vec![bash(script(&world, &format!("{line} && echo done")))]).await;
            assert!(result(&world).starts_with("done\n"), "{line} at {level:?}: {}", result(&world));
        }
    }
}
