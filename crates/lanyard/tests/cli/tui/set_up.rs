//! The first start, and MCP servers.

use lanyard_testkit::{assert_lacks, world};
use serde_json::json;

use super::{settle, start};

#[test]
fn starting_contacts_nobody_and_writes_nothing() {
    let world = world!();
    let mut terminal = start(&world);
    terminal.press("tab").wait_for("edit:deny").press("ctrl+d");
    assert_eq!(terminal.finish(), 0);
    assert!(world.model.requests().is_empty() && world.model.visits().is_empty());
    assert_eq!(world.git(&["status", "--porcelain"]), "");
    assert_lacks(&world.lanyard(&["session", "list"]).out, "ses_");
}

#[test]
fn with_no_provider_set_up_opens_and_a_key_is_enough() {
    let mut world = world!();
    let config_file = world.write(world.home.join(".config/opencode/opencode.json"), "{}");
    let model = json!({"id": "big", "name": "Big", "tool_call": true, "limit": {"context": 100_000, "output": 1000}});
    let provider = json!({
        "id": "acme", "name": "Acme", "env": ["ACME_KEY"], "npm": "@ai-sdk/openai-compatible",
        "api": world.model.url(), "models": {"big": model},
    });
    let catalog = world.write(world.outside.join("models.json"), json!({"acme": provider}).to_string());
    world.env.insert("OPENCODE_MODELS_PATH".into(), catalog.display().to_string());
    let terminal = world.terminal(&[]);
    terminal.wait_for("Lanyard needs a model").wait_for("no model").wait_for("Providers").submit("acme");
    terminal.wait_for("Key for Acme").paste("secret-key\n").wait_for("••••••••••").press("enter");
    terminal.wait_for("acme/big").press("enter").wait_until_gone("no model");
    let marker = world.script([]);
    settle(terminal.submit(&marker), "DONE");
    assert_eq!(world.model.turns(&marker)[0].headers["authorization"], "Bearer secret-key");
    assert_lacks(&terminal.written(), "secret-key");
    assert_eq!(world.read(config_file), "{}");
}

#[test]
fn mcp_servers_are_listed_and_switched() {
    let world = world!();
    world.user_config(json!({"mcp": {"broken": {"type": "local", "command": ["false"], "enabled": false}}}));
    let terminal = start(&world);
    let shows = |state: &'static str| {
        move |screen: &str| screen.lines().any(|row| row.contains("› broken") && row.contains(state))
    };
    terminal.submit("/mcps").wait_until("off", shows("off")).press("enter").wait_until("failed", shows("failed"));
    terminal.press("esc").submit("/status").wait_for("broken  failed");
}
