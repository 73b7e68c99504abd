//! What small models get wrong.

use lanyard_testkit::model::{bash, call, say};
use lanyard_testkit::{assert_has, assert_lacks, world};
use serde_json::json;

#[test]
fn lists_and_numbers_sent_as_strings_are_accepted() {
    let world = world!();
    let todos = json!([{"content": "Read", "status": "pending", "priority": "high"}]).to_string();
    let run = world.run([
        call("Read", json!({"file_path": "src/app.txt", "limit": "2"})),
        call("todowrite", json!({"todos": todos})),
    ]);
    assert_has(&run.results()[0], "beta");
    assert_lacks(&run.results()[0], "gamma");
    assert_has(&run.turns[2].body.to_string(), r#"{\"todos\":[{\"content\":\"Read\""#);
    assert_lacks(&run.results()[1].to_lowercase(), "invalid");
}

#[test]
fn a_call_written_as_text_runs_under_the_rules() {
    let world = world!();
    world.user_config(json!({"permission": {"bash": {"touch *": "deny"}}}));
    let run = world.run([
        say(r#"<tool_call>{"name":"read","arguments":{"filePath":"src/app.txt"}}</tool_call>"#),
        say("<function=BASH>\n<parameter=command>\ntouch made\n</parameter>\n</function>"),
    ]);
    assert_has(&run.results()[0], "gamma");
    assert!(run.results().len() == 2 && !world.exists("made"));
}

#[test]
fn a_call_that_was_cut_off_is_not_run_and_the_model_is_told() {
    let world = world!();
    let run =
        world.run([bash("touch a").truncated(), say(r#"<tool_call>{"name":"bash","arguments":{"command":"touch b"#)]);
    assert!(!world.exists("a") && !world.exists("b"));
    assert_eq!(run.results().iter().filter(|result| result.starts_with("Not run")).count(), 2);
}

#[test]
fn a_server_that_truncates_the_prompt_gets_one_warning_naming_the_setting() {
    let world = world!();
    world.write("big.txt", (0..1200).map(|number| format!("line {number} of a long file\n")).collect::<String>());
    assert_lacks(&world.run([world.look("big.txt")]).err, "truncates");

    let run =
        world.run([world.look("big.txt"), world.look("README.md").prompt_tokens(4096), say("Hm.").prompt_tokens(4096)]);
    assert_has(&run.err, "read only 4096 tokens");
    assert_eq!(run.err.matches("OLLAMA_CONTEXT_LENGTH").count(), 1);
}
