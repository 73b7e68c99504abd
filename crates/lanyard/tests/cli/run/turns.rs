use lanyard_testkit::model::{bash, call, fail, say};
use lanyard_testkit::{assert_has, wait_for, world};
use serde_json::json;

use super::APP;

#[test]
fn overlapping_calls_of_one_reply_run_in_order() {
    let world = world!();
    let reply = world
        .edit(APP, "alpha", "one")
        .and(world.edit(APP, "one", "two"))
        .and(bash("cp src/app.txt copy"))
        .and(world.look("copy"));
    assert_has(&world.run([reply]).results()[3], "1: two");
}

#[test]
fn the_third_identical_call_asks_within_a_reply_and_across_replies() {
    let world = world!();
    let [within, across] = ["within", "across"].map(|name| move || bash(format!("echo x >> {name}")));
    world.run([within().and(within()).and(within()), across(), across(), across(), across()]);
    assert_eq!([world.read("within"), world.read("across")], ["x\nx\n"; 2]);
    world.run_with(&["-c"], [across()]);
    assert_eq!(world.read("across"), "x\nx\nx\n");
}

#[test]
fn calls_in_the_last_step_do_not_run() {
    let world = world!();
    world.user_config(json!({"agent": {"build": {"steps": 3}}}));
    let run = world.run((0..8).map(|step| world.create(format!("{step}.txt"), "x")));
    assert_eq!((run.code, run.turns.len()), (0, 3));
    assert!(world.exists("1.txt") && !world.exists("2.txt"));
}

#[test]
fn each_request_extends_the_last_across_an_agent_switch() {
    let world = world!();
    let plan = world.run_with(&["--agent", "plan"], [world.look(APP), say("Plan.")]);
    let build = world.run_with(&["-c", "--agent", "build"], [world.edit(APP, "beta", "BETA")]);
    let turns: Vec<_> = plan.turns.iter().chain(&build.turns).map(|turn| &turn.body).collect();
    for pair in turns.windows(2) {
        assert_eq!(pair[0]["tools"], pair[1]["tools"]);
        assert!(pair[1]["messages"].as_array().unwrap().starts_with(pair[0]["messages"].as_array().unwrap()));
    }
    assert_has(&turns[3].to_string(), "from `plan` to `build`");
    assert_has(&world.read(APP), "BETA");
}

#[test]
fn an_agents_model_comes_and_goes_with_it() {
    let world = world!();
    world.user_config(json!({"agent": {"plan": {"model": "scripted/other"}}}));
    let model = |flags: &[&str]| world.run_with(flags, []).turns[0].model.clone();
    assert_eq!(
        [model(&[]), model(&["-c", "--agent", "plan"]), model(&["-c", "--agent", "build"])],
        ["m", "other", "m"]
    );
}

#[test]
fn a_killed_session_keeps_its_finished_calls() {
    let world = world!();
    let mut process = world.start(&["run", &world.script([world.look(APP).and(bash("touch running; sleep 600"))])]);
    wait_for("the command", || world.exists("running"));
    let second = world.attempt(&["-c", "--agent", "plan"], []);
    assert_eq!(second.code, 6);
    assert_has(&second.err, "--fork");
    process.child.kill().unwrap();
    process.wait();
    let resumed = world.run_with(&["-c"], []);
    let results = resumed.turns[0].results();
    assert_has(results[0], "gamma");
    assert_has(results[1], "may have run in part");
}

#[test]
fn malformed_calls_go_back_to_the_model() {
    let world = world!();
    let run =
        world.run([call("read", json!("{\"filePath\": \"src/ap")), call("no_such_tool", json!({})), say("Recovered.")]);
    assert_eq!((run.code, run.out.as_str()), (0, "Recovered.\n"));
    assert_has(&run.results()[1], "The tools are: ");
}

#[test]
fn the_fallback_model_takes_over_from_one_that_stays_down() {
    let mut world = world!();
    world.env.insert("LANYARD_RETRIES".into(), "1".into());
    world.write(world.home.join(".config/opencode/lanyard.json"), json!({"fallback": "scripted/other"}).to_string());
    let run = world.run([fail(503, "down"), fail(503, "down"), say("From the fallback.")]);
    assert_eq!((run.code, run.out.as_str()), (0, "From the fallback.\n"));
    assert_eq!(run.turns.iter().map(|turn| turn.model.as_str()).collect::<Vec<_>>(), ["m", "m", "other"]);
    assert_has(&run.err, "fallback model scripted/other");
}

#[test]
fn a_title_agent_that_the_user_set_up_names_the_session() {
    let world = world!();
    world.user_config(json!({"agent": {"title": {"prompt": "TITLE-PROMPT"}}}));
    world.model.side_script(vec![say("A fine title")]);
    world.run([]);
    assert_has(&world.sent(), "TITLE-PROMPT");
    assert_has(&world.lanyard(&["session", "list"]).out, "A fine title");
}

#[test]
fn headless_questions_get_no_answer_and_do_not_wait() {
    let run = world!().run([call("question", json!({"questions": [{"question": "Which?"}]}))]);
    assert!(!run.turns[0].tools.contains(&"question".to_owned()));
    assert_has(&run.results()[0], "Nobody is there");
}

#[test]
fn a_fallback_that_is_down_too_ends_the_turn() {
    let mut world = world!();
    world.env.insert("LANYARD_RETRIES".into(), "0".into());
    let variants = json!({"variants": {"high": {"reasoningEffort": "high"}}});
    let settings = json!({
        "fallback": "scripted/other",
        "agent": {"build": {"variant": "high"}},
        "provider": {"scripted": {"models": {"m": variants, "other": variants}}},
    });
    world.write(world.home.join(".config/opencode/lanyard.json"), settings.to_string());
    let run = world.run((0..6).map(|_| fail(503, "down")));
    assert_eq!((run.code, run.turns.len()), (1, 2));
}

#[test]
fn a_model_that_is_stuck_is_not_paid_for_ever() {
    let run = world!().run((0..40).map(|_| call("no_such_tool", json!({}))));
    assert_eq!((run.code, run.turns.len()), (1, 20));
    assert_has(&run.err, "repeated itself");
}
