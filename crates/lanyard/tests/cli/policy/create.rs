//! `lanyard agent create`

use lanyard_testkit::model::say;
use lanyard_testkit::{World, assert_has, world};
use serde_json::json;

use super::commands::answering;

fn drafts(world: &World, name: &str, description: &str) {
    let draft = json!({"name": name, "description": description, "prompt": "DRAFTED-PROMPT"});
    world.model.side_script(vec![say(format!("Here is {{one}}:\n```json\n{draft}\n```"))]);
}

fn effect(world: &World, agent: &str, action: &str) -> String {
    world
        .lanyard(&["policy", "explain", "--agent", agent, action, "x"])
        .out
        .lines()
        .next()
        .unwrap_or_default()
        .to_owned()
}

#[test]
fn the_interview_writes_an_agent_that_runs() {
    let world = world!();
    drafts(&world, "Doc Checker", "Checks docs");
    let run = answering(&world, &["agent", "create"], "CHECK-THE-DOCS\n2\n1\n\n");
    assert_eq!(
        run.out.trim(),
        world.home.join(".config/opencode/agents/doc-checker.md").to_str().unwrap(),
        "{}",
        run.err
    );
    assert_has(&world.sent(), "CHECK-THE-DOCS");
    let run = world.run_with(&["--agent", "doc-checker"], []);
    assert_has(&run.turns[0].system, "DRAFTED-PROMPT");
    let mut tools = run.turns[0].tools.clone();
    tools.retain(|tool| ["read", "bash", "edit", "task", "webfetch"].contains(&tool.as_str()));
    tools.sort();
    assert_eq!(tools, ["bash", "read"]);
    assert_eq!(world.lanyard(&["policy", "lint"]).out, "");
}

#[test]
fn a_script_gives_everything_by_flags() {
    let world = world!();
    drafts(&world, "finder", "Finds");
    let flags = "agent create --path .opencode --description finds --mode subagent --tools read,grep -m scripted/other --format json";
    assert_eq!(world.lanyard(&flags.split(' ').collect::<Vec<_>>()).json()["name"], "finder");
    assert_eq!(world.model.requests()[0].model, "other");
    assert_eq!(["read", "edit", "bash"].map(|action| effect(&world, "finder", action)), ["allow", "deny", "deny"]);
}

#[test]
fn a_draft_can_set_no_rule_and_replace_no_agent() {
    let world = world!();
    drafts(&world, "../Plan", "x\"\npermission: allow\n---\n");
    let run = world.lanyard(&["agent", "create", "--description", "plans", "--posture", "read-only"]);
    assert_has(&run.out, "/.opencode/agents/plan-2.md");
    assert_eq!(effect(&world, "plan-2", "edit"), "deny");
}

#[test]
fn nothing_is_written_on_bad_input() {
    let world = world!();
    world.write("elsewhere/agents/mine.md", "KEEP");
    world.model.side_script(vec![say("I would rather not.")]);
    let cases = [
        ("--description x", 1, "was not a draft"),
        ("--name fresh", 2, "pass --description"),
        ("--description x --name ../up --prompt p", 2, "cannot name an agent"),
        ("--description x --permissions edti", 2, "has no `edti`"),
        ("--description x --name plan --prompt p", 6, "already an agent"),
        ("--description x --name mine --prompt p --path elsewhere", 6, "exists already"),
    ];
    for (flags, code, message) in cases {
        let run = world.lanyard(&["agent", "create"].into_iter().chain(flags.split(' ')).collect::<Vec<_>>());
        assert_has(&run.err, message);
        assert_eq!(run.code, code, "{flags}");
    }
    assert!(!world.exists(".opencode") && world.read("elsewhere/agents/mine.md") == "KEEP");
}
