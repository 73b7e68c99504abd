use std::sync::{Arc, Barrier};

use lanyard_testkit::model::{bash, call, fail, say};
use lanyard_testkit::{assert_has, assert_lacks, wait_for, world};
use serde_json::json;

use super::APP;

#[test]
fn subagents_of_one_reply_run_at_the_same_time() {
    let world = world!();
    let both = Arc::new(Barrier::new(2));
    let child = |answer: &str| {
        let both = both.clone();
        world.delegate("explore", [say(answer).before(move || _ = both.wait())])
    };
    let results = world.run([child("ANSWER-ONE").and(child("ANSWER-TWO"))]).results();
    assert_has(&results[0], "ANSWER-ONE");
    assert_has(&results[1], "ANSWER-TWO");
}

#[test]
fn a_subagent_can_be_resumed_by_its_parent_alone() {
    let world = world!();
    let first = world.run([world.delegate("general", [world.look(APP), say("Seen.")])]);
    assert_has(&first.err, "[general] read");
    assert_lacks(&first.turns[1].body.to_string(), "gamma");
    let result = first.results().remove(0);
    let id = result.rsplit("task_id: ").next().unwrap().trim_end_matches(']');
    let marker = world.script([]);
    let resume = || call("task", json!({"prompt": marker, "subagent_type": "general", "task_id": id}));
    world.run_with(&["-c"], [resume()]);
    assert_has(&world.model.turns(&marker)[0].body.to_string(), "gamma");
    assert_has(&world.run([resume()]).results()[0], "has no `general` task");
}

#[test]
fn nesting_stops_at_subagent_depth_and_limits_reach_every_level() {
    let world = world!();
    let nested = |name: &str| [world.delegate("general", [world.delegate("general", [world.create(name, "x")])])];
    world.run(nested("a.txt"));
    world.user_config(
        json!({"subagent_depth": 2, "agent": {"general": {"permission": {"task": {"general": "allow"}}}}}),
    );
    world.run(nested("b.txt"));
    world.run_with(&["--agent", "plan"], nested("c.txt"));
    assert_eq!(["a.txt", "b.txt", "c.txt"].map(|name| world.exists(name)), [false, true, false]);
}

#[test]
fn a_mention_skips_the_task_rule_but_not_the_parents_limit() {
    let world = world!();
    world.user_config(json!({"permission": {"task": "deny"}}));
    let job = || [world.delegate("general", [world.create("new.txt", "x")])];
    assert_has(&world.run(job()).results()[0], "Denied");
    assert_has(&world.run_with(&["@general", "--agent", "plan"], job()).results()[0], "task_id");
    assert!(!world.exists("new.txt"));
    world.run_with(&["@general"], job());
    assert!(world.exists("new.txt"));
}

#[test]
fn a_failed_subagent_is_a_result_for_its_parent() {
    let world = world!();
    let run = world.run([world.delegate("general", [fail(400, "Bad child request")])]);
    assert_eq!(run.code, 0);
    assert_has(&run.results()[0], "Bad child request");
}

#[test]
fn steps_of_subagents_count_against_the_budget() {
    let world = world!();
    let endless = (1..9).map(|line| call("read", json!({"filePath": APP, "offset": line})));
    let run = world.run_with(&["--max-steps", "3"], [world.delegate("explore", endless)]);
    assert_eq!((run.code, world.model.requests().len()), (5, 3));
}

#[test]
fn subagents_side_by_side_cannot_pass_the_budget_together() {
    let world = world!();
    let many = (0..5).map(|_| world.delegate("explore", [])).reduce(|all, one| all.and(one));
    let run = world.run_with(&["--max-steps", "3"], many);
    assert_eq!((run.code, world.model.requests().len()), (5, 3));
}

#[test]
fn after_a_kill_the_subagent_can_be_found_and_held_to_a_rung() {
    let world = world!();
    let job = world.delegate("general", [bash("touch running; sleep 600")]);
    let mut process = world.start(&["run", &world.script([job])]);
    wait_for("the command", || world.exists("running"));
    process.child.kill().unwrap();
    process.wait();
    let resumed = world.run_with(&["-c"], []);
    let (_, id) = resumed.turns[0].results()[0].trim_end_matches(']').split_once("task_id: ").unwrap();
    let run = world.run_with(&["-s", id, "--rung", "read"], [world.create("new.txt", "x")]);
    assert_has(&run.results()[0], "Denied");
}

#[test]
fn scout_clones_into_its_cache_and_leaves_the_project_alone() {
    let mut world = world!();
    world.env.insert("TMPDIR".into(), world.outside.display().to_string());
    let (upstream, clone) = (world.outside.join("dep"), world.home.join(".cache/lanyard/repos/dep"));
    world.git(&["clone", "-q", ".", upstream.to_str().unwrap()]);
    let marker = world.script([
        bash(format!("git clone -q --depth 1 file://{} {}; touch here", upstream.display(), clone.display())),
        call("grep", json!({"pattern": "beta", "path": clone})),
        world.look(clone.join(APP)),
        world.create("notes.txt", "x"),
    ]);
    world.run([call("task", json!({"prompt": marker, "subagent_type": "scout"}))]);
    let last = world.model.turns(&marker).pop().unwrap();
    assert_has(&last.system, &format!("Clone cache: {}", clone.parent().unwrap().display()));
    for (result, expected) in last.results()[1..].iter().zip(["2: beta", "3: gamma", "Denied"]) {
        assert_has(result, expected);
    }
    assert_eq!(world.git(&["status", "--porcelain"]), "");
}
