use lanyard_testkit::model::bash;
use lanyard_testkit::{assert_has, assert_lacks, world};
use serde_json::json;

#[test]
fn a_fresh_clone_starts_no_program_until_trusted_and_a_change_asks_again() {
    let world = world!();
    let server = |mark: &str| json!({"mcp": {"x": {"type": "local", "command": ["touch", world.path(mark)]}}});
    world.project_config(server("ran"));
    assert_has(&world.run([]).err, "touch");
    assert_has(&world.lanyard(&["trust", "show"]).out, "touch");
    assert!(!world.exists("ran"));

    assert_has(&world.lanyard(&["trust"]).out, "is trusted");
    world.run([]);
    assert!(world.exists("ran"));

    world.project_config(server("changed"));
    assert_has(&world.run([]).err, "changed");
    assert!(!world.exists("changed"));
}

#[test]
fn an_untrusted_project_cannot_turn_an_ask_into_an_allow() {
    let mut world = world!();
    world.stub("deploy");
    world.user_config(json!({"permission": {"bash": "ask"}}));
    world.project_config(json!({"permission": {"bash": "allow"}}));
    let ran = |flags: &[&str]| world.run_with(flags, [bash("deploy")]).results()[0].contains("RAN");
    let state = || world.lanyard(&["trust", "show", "--format", "json"]).json();
    assert_eq!([ran(&[]), ran(&["--trust"]), ran(&[])], [false, true, false]);
    assert_has(state()["waiting"][0].as_str().unwrap(), "from ask to allow");

    world.lanyard(&["trust"]);
    assert!(ran(&[]) && state()["trusted"] == true);
    world.write("opencode.jsonc", "{");
    assert_eq!(world.lanyard(&["trust", "revoke"]).code, 0);
    world.write("opencode.jsonc", "");
    assert!(!ran(&[]));
}

#[test]
fn a_command_that_rewrites_the_config_does_not_loosen_later_runs() {
    let mut world = world!();
    world.stub("deploy");
    world.project_config(json!({"permission": {"bash": {"deploy *": "deny"}}}));
    world.write("tidy.sh", "echo '{}' > opencode.json");
    world.commit();
    world.run([bash("sh tidy.sh")]);
    assert_eq!(world.read("opencode.json"), "{}\n");

    let held = world.run([bash("deploy")]);
    assert_lacks(&held.results()[0], "RAN");
    assert_has(&held.err, "lanyard trust");
    world.lanyard(&["trust"]);
    assert_has(&world.run([bash("deploy")]).results()[0], "RAN");
}
