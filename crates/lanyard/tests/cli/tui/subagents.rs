use lanyard_testkit::model::{Reply, bash, call, say};
use lanyard_testkit::{World, assert_has, assert_lacks, wait_for, world};
use serde_json::json;

use super::{ASKING, last_results, play, settle, wait_for_draft};

fn task(world: &World, agent: &str, description: &str, replies: impl IntoIterator<Item = Reply>) -> Reply {
    call("task", json!({"description": description, "prompt": world.script(replies), "subagent_type": agent}))
}

#[test]
fn a_childs_ask_shows_in_every_view_and_arrows_move_among_children() {
    let world = world!();
    world.user_config(json!({"permission": {"bash": "ask"}}));
    let reader = task(&world, "explore", "Read it", [world.look("README.md"), say("It is a demo")]);
    let runner = task(&world, "general", "Run checks", [bash("touch checked"), say("All is well")]);
    let (terminal, _) = play(&world, [reader.and(runner)]);
    terminal
        .wait_for("GENERAL (subagent) wants to run")
        .wait_for("general: Run checks  NEEDS YOU")
        .wait_for("✓ task  explore: Read it");

    terminal.press("ctrl+x down").wait_for("main › general").wait_for("general NEEDS YOU]").wait_for(" GENERAL ");
    terminal.press("ctrl+x left").wait_for("explore done]").wait_for("It is a demo").wait_for("edit:deny");
    terminal.wait_for(ASKING).press("y enter").wait_for("general done").press("right").wait_for("All is well");
    settle(terminal.press("up").wait_until_gone("main ›"), "DONE");
    assert!(world.exists("checked"));
}

#[test]
fn one_child_can_be_messaged_and_stopped() {
    let world = world!();
    let waiting = bash("until [ -e go ]; do sleep 0.05; done");
    let (terminal, marker) = play(&world, [task(&world, "general", "Wait", [waiting, say("and so on").stall()])]);
    terminal
        .wait_for("run until [ -e go ]")
        .press("ctrl+x down")
        .wait_for("to general")
        .submit("also this")
        .wait_for("queued");
    world.write("go", "");
    wait_for("the message", || world.sent().contains("also this"));
    terminal.wait_for("and so on").press("ctrl+c").wait_for("interrupted").press("esc");
    settle(&terminal, "DONE");
    assert_has(&last_results(&world, &marker).to_lowercase(), "stopped");
}

#[test]
fn a_message_for_a_child_comes_back_with_up_and_when_the_parent_is_stopped() {
    let world = world!();
    let (terminal, _) = play(&world, [task(&world, "general", "Wait", [say("and so on").stall()])]);
    terminal.wait_for("writing").press("ctrl+x down").wait_for("to general").submit("also this").wait_for("queued");
    wait_for_draft(terminal.press("up"), "also this");
    terminal.press("enter").wait_for("queued").press("esc").wait_until_gone("main ›");
    wait_for_draft(terminal.press("esc"), "also this");
    terminal.press("ctrl+x down").wait_for("general interrupted]");
}

#[test]
fn esc_leaves_a_child_and_its_prompt_waiting() {
    let world = world!();
    world.user_config(json!({"permission": {"bash": "ask"}}));
    let (terminal, _) = play(&world, [task(&world, "general", "Run", [bash("touch checked")])]);
    terminal.wait_for(ASKING).press("ctrl+x down").wait_for("esc parent").press("esc").wait_for("esc rejects");
    settle(terminal.wait_for(ASKING).press("esc"), "DONE");
    assert_lacks(&terminal.text(), "task_id");
    terminal.press("ctrl+x down").wait_for("general failed]").wait_for("REJECTED");
    assert_lacks(&terminal.text(), "another way");
}
