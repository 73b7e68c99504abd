//! Whose rules and model a custom command runs under.

use lanyard_testkit::{Run, World, assert_has, assert_lacks, world};
use serde_json::json;

fn run_command(world: &World, settings: &str, template: &str, flags: &[&str]) -> Run {
    world.write(".opencode/commands/c.md", format!("---\n{settings}\n---\n{template}"));
    world.lanyard(&[&["run", "--command", "c"], flags].concat())
}

#[test]
fn a_command_never_runs_under_laxer_rules_than_it_or_the_job_named() {
    let world = world!();
    for (settings, flags) in [("agent: explore\nsubtask: false", &[][..]), ("agent: build", &["--agent", "plan"])] {
        let marker = world.script([world.create("made.txt", "x")]);
        assert_eq!(run_command(&world, settings, &marker, flags).code, 0);
        assert_has(world.model.turns(&marker)[1].results()[0], "Denied");
    }
}

#[test]
fn a_subtask_takes_the_commands_model_and_its_parent_does_not() {
    let world = world!();
    world.user_config(json!({"agent": {"explore": {"model": "scripted/m"}}}));
    run_command(&world, "agent: explore\nmodel: scripted/other", "Look.", &[]);
    assert_eq!(world.model.requests().iter().map(|request| &request.model).collect::<Vec<_>>(), ["other", "m"]);
}

#[test]
fn a_snippets_output_mentions_nothing() {
    let world = world!();
    world.write("log.txt", "see @general and @src/app.txt\n");
    run_command(&world, "description: d", "!`cat log.txt`", &[]);
    assert_has(&world.sent(), "see @general");
    assert_lacks(&world.sent(), "gamma");
    assert_lacks(&world.sent(), "wants the `general`");
}

#[test]
fn a_refused_snippet_counts_under_strict() {
    let world = world!();
    world.user_config(json!({"permission": {"bash": {"touch *": "deny"}}}));
    assert_eq!(run_command(&world, "description: d", "!`touch a`", &["--strict"]).code, 4);
    assert_eq!(world.run_with(&["-c", "--strict"], []).code, 0);
}

#[test]
fn a_projects_command_needs_trust_to_leave_plan() {
    let world = world!();
    world.run_with(&["--agent", "plan"], []);
    let run = || run_command(&world, "agent: build", &world.script([world.create("made.txt", "x")]), &["-c"]);
    assert_has(&run().err, "lanyard trust");
    assert!(!world.exists("made.txt"));
    assert_eq!(world.lanyard(&["trust"]).code, 0);
    run();
    assert!(world.exists("made.txt"));
}
