//! The same sessions on all five protocols, against a model that refuses what its provider would.

use lanyard_testkit::model::{Item, Protocol, Request, SIDE_REPLY, bash, fail, say};
use lanyard_testkit::{Run, World, assert_has, assert_lacks, wait_for, world};
use serde_json::{Value, json};

macro_rules! on_every_protocol {
    ($($case:ident),* $(,)?) => {
        on_every_protocol!(@ chat Chat $($case)*);
        on_every_protocol!(@ responses Responses $($case)*);
        on_every_protocol!(@ messages Messages $($case)*);
        on_every_protocol!(@ gemini Gemini $($case)*);
        on_every_protocol!(@ converse Converse $($case)*);
    };
    (@ $module:ident $protocol:ident $($case:ident)*) => {
        mod $module {
            $(#[test]
            fn $case() {
                let world = super::speaking(super::Protocol::$protocol);
                super::$case(&world);
                assert_eq!(world.model.violations(), [""; 0]);
            })*
        }
    };
}

on_every_protocol! {
    tools_run_and_each_request_extends_the_last,
    parallel_calls_are_all_answered,
    an_interrupted_stream_can_be_continued,
    an_interrupted_call_can_be_continued,
    a_crash_during_a_call_can_be_resumed,
    other_models_take_over_without_the_firsts_reasoning,
    another_agent_takes_over,
    an_overflow_is_compacted_and_the_turn_completes,
    a_provider_that_stays_down_shows_its_attempts_and_fails,
}

/// Has a provider for each protocol, named after it, and uses the given one.
fn speaking(protocol: Protocol) -> World {
    let world = world!();
    let model = json!({"reasoning": true, "limit": {"context": 200_000, "output": 4096}});
    let provider = |protocol: &Protocol| {
        let options = json!({"baseURL": world.model.url(), "apiKey": "none"});
        (format!("{protocol:?}"), json!({"npm": protocol.package(), "options": options, "models": {"m": model}}))
    };
    let agents = json!({"terse": {"mode": "primary", "prompt": "Be terse.", "permission": {"webfetch": "deny"}}});
    let providers: Value = Protocol::ALL.iter().map(provider).collect();
    world.user_config(json!({"provider": providers, "model": format!("{protocol:?}/m"), "agent": agents}));
    world
}

#[track_caller]
fn last_request(run: &Run) -> &Request {
    assert_eq!(run.code, 0, "{}", run.err);
    run.turns.last().unwrap()
}

fn tools_run_and_each_request_extends_the_last(world: &World) {
    let look = say("Looking.").and(world.look("src/app.txt")).thinking("Read it first.");
    let first = world.run([
        look,
        world.edit("src/app.txt", "beta", "BÊTA").thinking("Now edit."),
        say("Edited.").thinking("Done."),
    ]);
    assert_has(&first.out, "Edited.");
    assert_eq!(world.read("src/app.txt"), "alpha\nBÊTA\ngamma\n");

    let second = world.run_with(&["--continue"], [bash("cat src/app.txt")]);
    assert_has(last_request(&second).results()[2], "BÊTA");
    assert_eq!(last_request(&second).reasoning().len(), 3 + usize::from(second.turns[0].protocol == Protocol::Gemini));
    for pair in world.model.requests().windows(2) {
        assert!(
            pair[1].items.starts_with(&pair[0].items)
                && pair[1].system == pair[0].system
                && pair[1].tools == pair[0].tools
        );
    }
}

fn parallel_calls_are_all_answered(world: &World) {
    let run = world.run([world
        .look("README.md")
        .and(bash("echo $((6*7))"))
        .and(world.look("missing.txt"))
        .thinking("All at once.")]);
    let results = last_request(&run).results();
    assert_eq!(results.len(), 3);
    for (result, wanted) in results.iter().zip(["# demo", "42", "missing.txt"]) {
        assert_has(result, wanted);
    }
}

fn an_interrupted_stream_can_be_continued(world: &World) {
    let marker = world.script([say("Half of it").and(bash("touch ran")).thinking("Unfinished.").stall()]);
    let process = world.start(&["run", &marker]);
    wait_for("the request", || world.model.turns(&marker).first().is_some_and(|turn| turn.answered > turn.arrived));
    process.interrupt();
    assert_eq!(process.wait().code, 130);

    let run = world.run_with(&["--continue"], []);
    assert!(last_request(&run).user_texts().any(|text| text.contains(&marker)));
    assert!(last_request(&run).results().is_empty() && !world.exists("ran"));
}

fn an_interrupted_call_can_be_continued(world: &World) {
    let process = start_long_call(world);
    process.interrupt();
    assert_eq!(process.wait().code, 130);
    resume_after_long_call(world);
}

fn a_crash_during_a_call_can_be_resumed(world: &World) {
    drop(start_long_call(world));
    resume_after_long_call(world);
}

fn start_long_call(world: &World) -> lanyard_testkit::Process {
    let marker =
        world.script([world.look("src/app.txt").thinking("Look."), bash("touch running; sleep 600").thinking("Wait.")]);
    let process = world.start(&["run", &marker]);
    wait_for("the call", || world.exists("running"));
    process
}

fn resume_after_long_call(world: &World) {
    let run = world.run_with(&["--continue"], []);
    let results = last_request(&run).results();
    assert_eq!(results.len(), 2);
    assert_has(results[0], "gamma");
    assert_has(&results[1].to_lowercase(), "stopped");
}

fn other_models_take_over_without_the_firsts_reasoning(world: &World) {
    let first = world.run([world.look("README.md").thinking("PRIVATE")]).turns[0].protocol;
    for (earlier, protocol) in Protocol::ALL.into_iter().filter(|protocol| *protocol != first).enumerate() {
        let run = world.run_with(
            &["--continue", "--model", &format!("{protocol:?}/m")],
            [world.look("README.md").thinking("Mine.")],
        );
        assert_eq!((run.turns[0].protocol, run.turns[0].reasoning().len()), (protocol, 0));
        assert_lacks(&last_request(&run).body.to_string(), "PRIVATE");
        assert_eq!(last_request(&run).results().len(), earlier + 2);
    }
    let back = world.run_with(&["--continue", "--model", &format!("{first:?}/m")], []);
    assert_eq!(last_request(&back).reasoning().len(), 1);
}

fn another_agent_takes_over(world: &World) {
    for (earlier, agent) in ["plan", "build", "terse", "build"].into_iter().enumerate() {
        let flags = ["--agent", agent, "--continue"];
        let run = world.run_with(&flags[..2 + earlier.min(1)], [world.look("README.md").thinking(agent)]);
        assert_eq!(last_request(&run).results().len(), earlier + 1);
    }
}

fn an_overflow_is_compacted_and_the_turn_completes(world: &World) {
    world.write("big.txt", (0..1500).map(|number| format!("line {number} of a long file\n")).collect::<String>());
    // A gateway reports it as a server error.
    let overflow = fail(500, "ValidationException: Input is too long for requested model.");
    let [big, small] = ["big.txt", "README.md"].map(|name| world.look(name).thinking(name));
    let run = world.run([big, small.clone(), overflow, small, say("Finished.")]);
    assert_has(&run.out, "Finished.");
    let after = last_request(&run);
    assert!(after.size + 20_000 < run.turns[2].size);
    assert!(matches!(&after.items[0], Item::User(text) if text.contains(SIDE_REPLY)));
}

fn a_provider_that_stays_down_shows_its_attempts_and_fails(world: &World) {
    let run = world.run(vec![fail(503, "Try later"); 20]);
    assert_eq!((run.code, run.turns.len()), (1, 6));
    assert_eq!(run.err.matches("Try later (HTTP 503)").count(), 6, "{}", run.err);
    assert_has(&run.err, "failed after 6 attempts");
}
