//! `lanyard policy`, `agent list` and `dial`. Their usual text is checked through the manual.

use lanyard_testkit::model::bash;
use lanyard_testkit::{Run, World, assert_has, world};
use serde_json::{Value, json};

fn data(world: &World, args: &[&str]) -> Value {
    world.lanyard(&[args, &["--format", "json"]].concat()).json()
}

/// Runs a command with `answers` typed at its questions.
pub fn answering(world: &World, args: &[&str], answers: &str) -> Run {
    let mut command = world.command(args);
    command.stdin(std::fs::File::open(world.write(world.root.join("answers"), answers)).unwrap());
    world.spawn(command).wait()
}

#[test]
fn show_gives_each_rule_its_origin_and_lists_the_limits() {
    let world = world!();
    world.write("opencode.json", "{\n\"permission\": {\n\"bash\": {\"rm *\": \"deny\"}}}");
    let shown = data(&world, &["policy", "show", "--rung", "read"]);
    let last = shown["rules"].as_array().unwrap().last().unwrap();
    assert_eq!(last["origin"], json!({"type": "file", "path": world.path("opencode.json"), "line": 3}));
    assert_eq!(shown["glance"][1], json!({"action": "edit", "effect": "deny", "exceptions": 0}));
    assert_has(&world.lanyard(&["policy", "show", "--all", "--rung", "read"]).out, "limit: rung read");
}

#[test]
fn explain_goes_part_by_part() {
    let world = world!();
    world.write(".env", "K=1");
    let explained = data(&world, &["policy", "explain", "bash", "ls; cat .env"]);
    assert_eq!((&explained["effect"], &explained["needs_person"]), (&json!("ask"), &json!(true)));
    let gated = &explained["findings"][2];
    assert_eq!((&gated["resource"], &gated["span"]), (&json!(".env"), &json!({"start": 4, "end": 12})));
    assert_eq!(gated["beaten"][0]["action"], "*");
}

#[test]
fn a_question_that_makes_no_sense_is_an_error_and_not_an_allow() {
    let world = world!();
    world.write("typo", "allow read a\n\ndeny edti a\n");
    world.write("effect", "denny edit a\n");
    world.write("agent", "[plna]\n");
    world.write("empty", "# nothing\n");
    let cases = [
        ("explain edti a", "Did you mean `edit`?"),
        ("explain bash", "needs a command"),
        ("show plna", "plna"),
        ("test typo", "typo:3: `edti`"),
        ("test effect", "effect:1: A case is"),
        ("test agent", "agent:1:"),
        ("test empty", "has no cases"),
        ("test missing", "Cannot read missing"),
        ("log --session ses_none", "ses_none"),
        ("grants revoke none", "no grant none"),
    ];
    for (args, message) in cases {
        let run = world.lanyard(&["policy"].into_iter().chain(args.split(' ')).collect::<Vec<_>>());
        assert_has(&run.err, message);
        assert_eq!(run.code, 2, "{args}");
    }
}

#[test]
fn a_failed_expectation_names_its_line_and_the_rule() {
    let world = world!();
    world.write("cases", "\u{feff}[plan]\r\ndeny\tedit a\r\nallow write 日本 語.txt\r\n");
    let run = world.lanyard(&["policy", "test", "cases"]);
    for part in
        ["cases:3: [plan] write 日本 語.txt: expected allow, got deny", "built-in agent plan", "1 passed, 1 failed"]
    {
        assert_has(&run.out, part);
    }
    assert_eq!(run.code, 1);
}

#[test]
fn lint_is_silent_on_sound_rules_and_fails_on_dead_or_unreadable_ones() {
    let world = world!();
    world.project_config(json!({"permission": {"bash": {"*": "ask", "just test": "allow"}}}));
    let run = world.lanyard(&["policy", "lint"]);
    assert_eq!((run.code, run.out.as_str(), run.err.as_str()), (0, "", ""));

    world.project_config(json!({"permission": {"bash": {"just test": "allow", "*": "ask"}}}));
    world.write(".opencode/agents/bad.md", "---\npermission:\n  edit: denny\n---\n");
    let run = world.lanyard(&["policy", "lint", "--format", "json"]);
    let report: Value = serde_json::from_str(&run.out).unwrap();
    assert_eq!((run.code, &report["problems"][0]["kind"]), (1, &json!("never_wins")));
    assert_has(report["broken"][0].as_str().unwrap(), "bad.md:3");
}

#[test]
fn the_log_holds_every_decision_in_order() {
    let world = world!();
    world.user_config(json!({"permission": {"bash": {"rm *": "deny", "date": "ask"}}}));
    world.run([world.look("README.md"), bash("rm README.md"), bash("date")]);
    let log = data(&world, &["policy", "log"]);
    let rulings: Vec<_> = log.as_array().unwrap().iter().map(|entry| &entry["decision"]["ruling"]).collect();
    assert_eq!(rulings, ["allowed", "denied", "unanswered"]);
    let text = world.lanyard(&["policy", "log", "-n", "2", "--session", log[0]["session"].as_str().unwrap()]).out;
    assert_has(&text, "bash \"rm *\": deny");
    assert_eq!(text.lines().count(), 4);
}

#[test]
fn agents_are_listed_with_the_default_marked() {
    let world = world!();
    world.project_config(json!({"default_agent": "plan", "agent": {"general": {"disable": true}}}));
    let agents = data(&world, &["agent", "list"]);
    let names = |keep: fn(&&Value) -> bool| {
        agents.as_array().unwrap().iter().filter(keep).map(|agent| &agent["name"]).collect::<Vec<_>>()
    };
    assert_eq!(names(|agent| agent["hidden"] == false), ["build", "plan", "explore", "scout"]);
    assert_eq!(names(|agent| agent["default"] == true), ["plan"]);
}

#[test]
fn the_dial_asks_what_the_flags_leave_open() {
    let world = world!();
    assert_eq!(data(&world, &["dial", "--undo", "0", "--reach", "0"])["rung"], "fenced");
    let run = answering(&world, &["dial"], "7\n3\n3\n");
    assert_has(&run.err, "Type a number from 1 to 3");
    assert_has(&run.out, "--rung read");
    let run = world.lanyard(&["dial", "--undo", "1"]);
    assert_has(&run.err, "pass --reach");
    assert_eq!(run.code, 2);
}
