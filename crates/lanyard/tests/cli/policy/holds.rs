//! The ways in which a "no" could leak or a "yes" could nag, each tried in a headless run.

use std::os::unix::fs::symlink;

use lanyard_testkit::model::{bash, call};
use lanyard_testkit::{World, assert_has, assert_lacks, world};
use serde_json::{Value, json};

fn with_rules(permission: Value) -> World {
    let world = world!();
    world.user_config(json!({"permission": permission}));
    world
}

/// Which of `lines` reached a stub program.
fn reached<'a>(world: &World, flags: &[&str], lines: &[&'a str]) -> Vec<&'a str> {
    let results = world.run_with(flags, lines.iter().map(bash)).results();
    assert_eq!(results.len(), lines.len());
    lines.iter().zip(results).filter(|(_, result)| result.contains("RAN")).map(|(line, _)| *line).collect()
}

#[test]
fn plan_cannot_edit_through_a_subagent() {
    let world = world!();
    world.run_with(
        &["--agent", "plan"],
        [world.delegate("general", [world.create("a.txt", "x"), bash("echo x > b.txt")])],
    );
    assert_has(&world.sent(), "parent plan");
    assert!(!world.exists("a.txt") && !world.exists("b.txt"));
}

#[test]
fn a_coordinator_without_edits_can_name_a_worker_that_has_them() {
    let world = world!();
    let boss = json!({"mode": "primary", "permission": {"edit": "deny", "task": {"writer": "allow"}}});
    let worker = json!({"mode": "subagent", "description": "writes", "permission": {"edit": "allow"}});
    world.project_config(json!({"agent": {"boss": boss, "writer": worker, "other": worker}}));
    let jobs =
        [world.delegate("writer", [world.create("a.txt", "x")]), world.delegate("other", [world.create("b.txt", "x")])];
    world.run_with(&["--agent", "boss", "--auto"], jobs);
    assert!(world.exists("a.txt") && !world.exists("b.txt"));
}

#[test]
fn a_deny_holds_anywhere_in_a_chain() {
    let world = with_rules(json!({"bash": {"rm *": "deny"}}));
    let run = world.run(["true && rm README.md", "true; rm README.md", "echo $(rm README.md)"].map(bash));
    run.results().iter().for_each(|result| assert_has(result, "opencode.json:1"));
    assert!(world.exists("README.md"));
}

#[test]
fn a_deny_sees_through_assignments_and_wrappers() {
    let mut world = with_rules(json!({"bash": {"deploy prod *": "deny"}}));
    world.stub("deploy");
    let lines = ["deploy test", "A=1 deploy prod", "env deploy prod", "sh -c 'deploy prod'", "x=prod; deploy $x"];
    assert_eq!(reached(&world, &["--auto"], &lines), ["deploy test"]);
}

#[test]
fn an_allow_does_not_extend_to_what_an_assignment_hides() {
    let mut world = with_rules(json!({"bash": {"*": "ask", "look": "allow"}}));
    world.stub("look");
    assert_eq!(reached(&world, &[], &["look", "V=$(touch b) look", "LD_PRELOAD=./x.so look"]), ["look"]);
    assert!(!world.exists("b"));
}

#[test]
fn a_redirect_is_a_write() {
    let mut world = with_rules(json!({"bash": {"*": "deny", "say *": "allow"}, "external_directory": "deny"}));
    world.stub("say");
    let lines = ["say x > ../o", "say x 2>&1", "say x 2>/dev/null"];
    assert_eq!(reached(&world, &[], &lines), lines[1..]);
    assert_has(&world.sent(), "external_directory");
    assert!(!world.exists("../o"));
}

#[test]
fn a_link_out_of_the_project_is_judged_and_shown_by_its_target() {
    let world = world!();
    symlink("../outside", world.path("lib")).unwrap();
    let run = world.run([world.create("lib/n.txt", "x")]);
    assert_has(&run.err, &format!("{}/*", world.outside.display()));
    assert!(!world.exists("../outside/n.txt"));
}

#[test]
fn a_read_rule_binds_search_and_the_shell() {
    let world = with_rules(json!({"*": "allow"}));
    world.write(".env", "K=canary\n");
    world.write("src/use.txt", "K=shown\n");
    let run = world.run_with(
        &["--auto"],
        [call("grep", json!({"pattern": "K="})), bash("cat .env"), bash("cd src && sort < ../.env")],
    );
    assert_has(&run.results()[0], "K=shown");
    assert_lacks(&world.sent(), "canary");
}

#[test]
fn files_append_their_rules_in_the_order_written() {
    let mut world = with_rules(json!({"bash": {"look *": "ask"}}));
    world.stub("look");
    world.stub("poke");
    world.project_config(json!({"permission": {"bash": {"*": "deny", "look *": "allow"}}}));
    assert_eq!(reached(&world, &["--trust"], &["look", "poke"]), ["look"]);
}

#[test]
fn a_rule_from_home_holds_for_every_spelling() {
    let world = with_rules(json!({"external_directory": "allow", "edit": {"~/n/*": "deny"}}));
    let write = |path: &str| call("write", json!({"filePath": path, "content": "x"}));
    let run = world.run([
        write(&format!("{}/n/a", world.home.display())),
        write("~/n/a"),
        write("../home/n/a"),
        write("~/m/a"),
    ]);
    run.results()[..3].iter().for_each(|result| assert_has(result, "\"~/n/*\": deny"));
    assert!(!world.exists("../home/n/a") && world.exists("../home/m/a"));
}

#[test]
fn a_deny_that_does_not_hold_is_warned_about_at_start() {
    let world = with_rules(json!({"edti": "deny", "bash": {"git push *": "deny", "*": "allow", "make": "deny"}}));
    let run = world.run([]);
    for warning in ["write \"make *\"", "\"git push *\": deny never wins", "Did you mean `edit`?"] {
        assert_has(&run.err, warning);
    }
}

#[test]
fn allowed_commands_combine_without_asking() {
    let world = with_rules(json!({"bash": {"*": "ask", "ls *": "allow", "wc *": "allow"}}));
    let run = world.run([bash("cd src && ls | wc -l"), bash("ls && date")]);
    assert_eq!(run.results()[0].trim(), "1");
    assert_has(&run.results()[1], "`date`");
    assert_lacks(&run.results()[1], "`ls`");
}

#[test]
fn a_subagents_ask_is_rejected_at_once_with_nobody_to_answer() {
    let world = with_rules(json!({"bash": "ask"}));
    let job = || [world.delegate("general", [bash("touch ran")])];
    let run = world.run(job());
    assert_has(&run.err, "bash \"*\": ask");
    assert_eq!((run.code, world.run_with(&["--strict"], job()).code, world.exists("ran")), (0, 4, false));
}

#[test]
fn an_untrusted_project_only_tightens() {
    let mut world = with_rules(json!({"bash": {"*": "ask", "poke *": "allow"}}));
    world.stub("look");
    world.stub("poke");
    let loose = json!({"mode": "primary", "permission": {"*": "allow", "bash": {"poke *": "deny"}}});
    world.project_config(json!({"permission": {"bash": "allow"}, "default_agent": "loose", "agent": {"loose": loose}}));
    assert!(reached(&world, &[], &["look", "poke"]).is_empty());
    assert!(reached(&world, &["--agent", "build"], &["look"]).is_empty());
    assert_eq!(reached(&world, &["--trust"], &["look", "poke"]), ["look"]);
}

#[test]
fn a_rung_limits_any_agent_and_its_subagents() {
    let mut world = with_rules(json!({"*": "allow"}));
    world.stub("look");
    world.run_with(
        &["--rung", "read", "--auto"],
        [world.create("a", "x"), world.delegate("general", [world.create("b", "x")])],
    );
    assert!(!world.exists("a") && !world.exists("b"));
    let run = world.run_with(&["--rung", "edits"], [world.create("c", "x"), bash("look")]);
    assert_has(&run.results()[1], "rung edits");
    assert!(world.exists("c"));
}
