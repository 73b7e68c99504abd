use std::time::Duration;

use lanyard_config::{LoadOptions, McpTransport, PluginSource, add_mcp_server};
use serde_json::json;

use crate::setup::{Setup, USER, assert_has};

#[test]
fn servers_are_typed_and_a_later_file_can_switch_one() {
    let user = json!({"experimental": {"mcp_timeout": 9}, "mcp": {
        "servers": {"type": "local", "command": ["a", 1], "environment": {"PORT": 80}},
        "web": {"url": "https://example.test", "oauth": false, "timeout": 7},
    }});
    let config = Setup::with(user, json!({"mcp": {"web": {"enabled": false}, "absent": {"enabled": false}}})).load();
    let [local, web] = &config.mcp[..] else { panic!("{:?}", config.mcp) };
    let McpTransport::Local { command, environment, .. } = &local.transport else { panic!() };
    assert_eq!((&*local.name, command.join(" "), &*environment["PORT"].0), ("servers", "a 1".into(), "80"));
    assert!(local.enabled && !web.enabled && matches!(web.transport, McpTransport::Remote { oauth: None, .. }));
    assert_eq!([web.timeouts.startup, web.timeouts.execution], [7, 9].map(Duration::from_millis));
}

#[test]
fn plugins_are_located_and_named_once() {
    let setup = Setup::with(json!({"plugin": ["@a/b@1", "./mine.js"]}), json!({"plugin": [["@a/b@2", {"k": 1}]]}));
    setup.write(".opencode/plugins/p.ts", "").write(".opencode/plugins/p.d.ts", "").write(".opencode/tool/t.js", "");
    let config = setup.trusted();
    let [mine, found] =
        ["~/.config/opencode/mine.js", ".opencode/plugins/p.ts"].map(|name| PluginSource::File(setup.path(name)));
    let sources: Vec<_> = config.plugins.iter().map(|plugin| plugin.source.clone()).collect();
    assert_eq!(sources, [PluginSource::Package("@a/b@2".into()), mine, found]);
    assert_eq!(
        (&config.plugins[0].options, &config.custom_tools),
        (&Some(json!({"k": 1})), &vec![setup.path(".opencode/tool/t.js")])
    );

    let pure = setup.try_load(LoadOptions { trust: false, pure: true }).unwrap();
    assert!(pure.plugins.is_empty() && pure.custom_tools.is_empty() && pure.untrusted.is_empty());
}

#[test]
fn adding_a_server_keeps_the_rest_of_the_file() {
    let entry = json!({"type": "local", "command": ["a \"b\"", "\\"]});
    for before in [
        "",
        "\u{feff}{\r\n\t// Mine.\r\n\t\"model\": \"a/b\", /* why */\r\n}\r\n",
        "{\n  \"mcp\": {\n    // Kept.\n    \"other\": {\"url\": \"{env:URL}x\"}\n  }\n}\n",
        "{\"mcp\": {\"servers\": {}}} // End.",
    ] {
        let setup = Setup::new();
        setup.write("~/dotfiles/config", before).link(USER, setup.path("~/dotfiles/config"));
        for _ in 0..2 {
            add_mcp_server(&setup.load().user_file(), "new", &entry).unwrap();
        }
        let after = std::fs::read_to_string(setup.path("~/dotfiles/config")).unwrap();
        let mut remaining = after.chars();
        assert!(before.chars().all(|kept| remaining.any(|found| found == kept)), "{after}");
        assert_eq!((after.matches("\"new\"").count(), after.contains("\r\n")), (1, before.contains("\r\n")));
        assert_eq!(setup.load().mcp.last(), Some(&lanyard_config::McpServer::from_json("new", &entry).unwrap()));
    }
}

#[test]
fn a_file_that_cannot_be_understood_is_not_changed() {
    for before in ["{", "[]", "{\"mcp\": 1}"] {
        let setup = Setup::new();
        let fault = add_mcp_server(&setup.write(USER, before).path(USER), "new", &json!({"url": "u"})).unwrap_err();
        assert_has(&fault.message, "not changed");
        assert_eq!(std::fs::read_to_string(setup.path(USER)).unwrap(), before);
    }
}
