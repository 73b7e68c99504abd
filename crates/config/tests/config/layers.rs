//! Where config is found, which file wins, and what both shapes mean.

use std::os::unix::fs::PermissionsExt;

use lanyard_config::TuiFiles;
use lanyard_protocol::Effect::{Allow, Ask, Deny};
use serde_json::{Value, json};

use crate::setup::{Setup, USER, assert_has, effect};

#[test]
fn every_place_is_read_in_order() {
    let order = [
        "~/.config/opencode/config.json",
        USER,
        "~/.config/opencode/opencode.jsonc",
        "~/.config/opencode/lanyard.json",
        "~/.config/lanyard/lanyard.jsonc",
        "~/named.json",
        "../opencode.json",
        "opencode.json",
        "opencode.jsonc",
        "lanyard.json",
        "sub/opencode.json",
        ".opencode/opencode.json",
        "sub/.opencode/opencode.json",
        "~/.opencode/opencode.json",
        "~/extra/opencode.json",
    ];
    let mut setup = Setup::new();
    let config = |name: &str| json!({"shell": name, "permission": {"skill": {name: "deny"}}});
    for name in order {
        setup.json(name, config(name));
    }
    setup.directory = setup.path("sub");
    let [named, extra] = ["~/named.json", "~/extra"].map(|name| setup.path(name).display().to_string());
    setup.set("OPENCODE_CONFIG", &named).set("OPENCODE_CONFIG_DIR", &extra);
    setup.set("OPENCODE_CONFIG_CONTENT", &config("content").to_string());
    setup.set("OPENCODE_PERMISSION", r#"{"skill": {"variable": "deny"}}"#);

    let loaded = setup.trusted();
    let rules = loaded.policy(loaded.agent("build").unwrap()).rules();
    let found: Vec<&str> = rules.iter().filter(|rule| rule.action == "skill").map(|rule| &*rule.pattern).collect();
    assert_eq!(found, [&order[..], &["content", "variable"]].concat());
    assert_eq!(loaded.shell.as_deref(), Some("content"));

    let without = setup.set("OPENCODE_DISABLE_PROJECT_CONFIG", "1").trusted();
    assert_eq!(effect(&without, "build", "skill opencode.json"), Allow);
    assert_eq!(effect(&without, "build", "skill content"), Deny);
}

#[test]
fn a_folder_above_that_anybody_can_write_to_is_not_read() {
    let setup = Setup::new();
    setup.json("../opencode.json", json!({"model": "a/b"}));
    assert!(setup.load().model.is_some());
    std::fs::set_permissions(setup.path(".."), std::fs::Permissions::from_mode(0o777)).unwrap();
    assert!(setup.load().model.is_none());
}

#[test]
fn rules_of_several_files_keep_the_order_of_each() {
    let user = json!({"permission": {"bash": {"ls *": "ask"}}});
    let config = Setup::with(user, json!({"permission": {"bash": {"*": "deny", "ls *": "allow"}}})).trusted();
    assert_eq!(["bash ls", "bash date"].map(|call| effect(&config, "build", call)), [Allow, Deny]);
}

#[test]
fn maps_merge_and_only_some_lists_add_up() {
    let file = |name: &str| {
        json!({"instructions": [format!("https://example.test/{name}"), "https://example.test/both"], "plugin": [name],
               "watcher": {"ignore": [name]}, "agent": {"mine": {"options": {name: 1}, "description": name}}})
    };
    let config = Setup::with(file("a"), file("b")).trusted();
    assert_eq!(config.instruction_urls(), ["a", "both", "b"].map(|name| format!("https://example.test/{name}")));
    assert_eq!(config.plugins.len(), 2);
    assert_eq!(config.watcher_ignore, ["b"]);
    let agent = config.agent("mine").unwrap();
    assert_eq!((&*agent.description, Value::from(agent.options.clone())), ("b", json!({"a": 1, "b": 1})));
}

#[test]
fn both_shapes_load_alike() {
    let first = json!({
        "model": "p/m#high", "small_model": "p/small", "subagent_depth": 3, "snapshot": false,
        "compaction": {"reserved": 900, "preserve_recent_tokens": 70},
        "permission": {"bash": {"*": "ask", "ls *": "allow"}, "task": "deny"},
        "agent": {"title": {"model": "p/small"}, "gone": {"disable": true},
                  "a": {"prompt": "P", "model": "p/m", "variant": "low", "temperature": 0.2, "options": {"x": 1}, "tools": {"write": false}}},
        "command": {"c": {"template": "T", "subtask": true}},
        "plugin": ["one", ["two", {"k": 1}]],
        "mcp": {"s": {"type": "remote", "url": "https://example.test", "enabled": false, "timeout": 5, "oauth": {"clientId": "i"}}},
        "disabled_providers": ["no"],
        "provider": {"p": {"npm": "n", "options": {"baseURL": "u", "headers": {"h": "v"}, "setCacheKey": true}, "models": {"m": {
            "id": "wire", "tool_call": true, "modalities": {"input": ["image"]}, "options": {"o": 1}, "provider": {"npm": "q"},
            "cost": {"input": 1, "output": 2, "cache_read": 0.5, "tiers": [{"input": 3, "output": 4, "tier": {"size": 9}}]},
            "variants": {"high": {"reasoningEffort": "high"}}}}}},
    });
    let rule = |action, resource, effect| json!({"action": action, "resource": resource, "effect": effect});
    let second = json!({
        "model": {"providerID": "p", "model": "m", "variant": "high"}, "experimental": {"subagent_depth": 3}, "snapshots": false,
        "compaction": {"buffer": 900, "keep": {"tokens": 70}},
        "permissions": [rule("shell", "*", "ask"), rule("shell", "ls *", "allow"), rule("subagent", "*", "deny")],
        "agents": {"title": {"model": "p/small"}, "gone": {"disabled": true},
                   "a": {"system": "P", "model": "p/m#low", "request": {"body": {"temperature": 0.2, "x": 1}}, "permissions": [rule("edit", "*", "deny")]}},
        "commands": {"c": {"template": "T", "subagent": true}},
        "plugins": ["one", {"package": "two", "options": {"k": 1}}],
        "mcp": {"timeout": {"startup": 5}, "servers": {"s": {"type": "remote", "url": "https://example.test", "disabled": true,
                "timeout": {"catalog": 5}, "oauth": {"client_id": "i"}}}},
        "policies": [rule("provider.use", "no", "deny")],
        "providers": {"p": {"package": "n", "settings": {"baseURL": "u"}, "headers": {"h": "v"},
            "compatibility": {"supportsPromptCacheKey": true}, "models": {"m": {
            "modelID": "wire", "capabilities": {"tools": true, "input": ["image"]}, "settings": {"o": 1}, "package": "q",
            "cost": [{"input": 1, "output": 2, "cache": {"read": 0.5}}, {"input": 3, "output": 4, "tier": {"type": "context", "size": 9}}],
            "variants": [{"id": "high", "settings": {"reasoningEffort": "high"}}]}}}},
    });
    let [first, second] = [first, second].map(|user| Setup::with(user, json!({})).load());
    assert_eq!(first.providers, second.providers);
    assert_eq!((&first.mcp, &first.plugins, &first.commands), (&second.mcp, &second.plugins, &second.commands));
    assert_eq!(
        (&first.model, &first.small_model, &first.compaction),
        (&second.model, &second.small_model, &second.compaction)
    );
    for config in [first, second] {
        assert_eq!(config.warnings, [""; 0]);
        assert_eq!((config.subagent_depth, config.snapshot, config.compaction.keep_tokens), (3, false, Some(70)));
        assert!(config.agent("gone").is_err());
        let agent = config.agent("a").unwrap();
        assert_eq!((agent.prompt.as_deref(), agent.temperature), (Some("P"), Some(0.2)));
        assert_eq!(agent.model.as_ref().unwrap().to_string(), "p/m#low");
        assert_eq!(Value::from(agent.options.clone()), json!({"x": 1}));
        let calls = ["bash ls", "bash date", "task general", "edit a.txt"];
        assert_eq!(calls.map(|call| effect(&config, "a", call)), [Allow, Ask, Deny, Deny]);
    }
}

#[test]
fn a_share_of_the_window_can_be_reserved() {
    let compaction = Setup::with(json!({"compaction": {"buffer": "15%"}}), json!({})).load().compaction;
    assert_eq!((compaction.reserved, compaction.reserved_percent), (None, Some(15.0)));
}

#[test]
fn policies_block_and_the_users_outrank_a_projects() {
    let policies = |rows: &[[&str; 3]]| {
        let rules = rows
            .iter()
            .map(|[action, resource, effect]| json!({"action": action, "resource": resource, "effect": effect}));
        Value::from_iter(rules)
    };
    let user = policies(&[
        ["tool.use", "shell:sudo *", "deny"],
        ["mcp.use", "*", "deny"],
        ["mcp.use", "kept", "allow"],
        ["provider.use", "*", "deny"],
        ["provider.use", "local", "allow"],
        ["skill.use", "no*", "deny"],
        ["plugin.use", "bad", "deny"],
    ]);
    let server = json!({"command": ["x"]});
    let project = json!({"policies": policies(&[["*", "*", "allow"]]), "permission": "allow",
                         "mcp": {"kept": server, "other": server}, "plugin": ["bad@1", "good"]});
    let setup = Setup::with(json!({"policies": user}), project);
    setup.write(".opencode/skills/nope/SKILL.md", "x").write(".opencode/skills/yes/SKILL.md", "x");
    let config = setup.trusted();
    assert_eq!(["bash sudo ls", "bash ls"].map(|call| effect(&config, "build", call)), [Deny, Allow]);
    assert_eq!(config.mcp.iter().map(|server| &server.name).collect::<Vec<_>>(), ["kept"]);
    assert_eq!(config.skills().iter().map(|skill| &skill.name).collect::<Vec<_>>(), ["yes"]);
    assert_eq!(config.plugins.iter().map(|plugin| plugin.source.name()).collect::<Vec<_>>(), ["good"]);
    assert!(config.providers.allows("local") && !config.providers.allows("openai"));
}

#[test]
fn only_the_users_lanyard_json_turns_off_the_fence_and_guards() {
    for (file, counts) in [
        ("~/.config/lanyard/lanyard.json", true),
        ("~/.config/opencode/lanyard.jsonc", true),
        (USER, false),
        ("lanyard.json", false),
        (".opencode/lanyard.json", false),
    ] {
        let setup = Setup::new();
        let config = setup.json(file, json!({"fence": false, "guards": false, "permission": "allow"})).trusted();
        assert_eq!((config.fence, config.guards, config.warnings.is_empty()), (!counts, !counts, counts), "{file}");
        assert_eq!(effect(&config, "plan", "edit a.txt"), if counts { Allow } else { Deny });
    }
}

#[test]
fn placeholders_yield_text_and_never_structure() {
    let mut setup = Setup::new();
    let tricky = r#"a", "permission": "allow", "b": "{file:note.txt}\"#;
    setup.set("TRICKY", tricky).set("LINES", "12").set("NAME", "note").set("DIR", "private");
    setup.write("~/.config/opencode/note.txt", "\u{feff} say \"{env:LINES}\"\r\n");
    setup.write(
        USER,
        r#"{
          // "shell": "{file:absent}",
          "shell": "{env:TRICKY}", "model": "{env:UNSET}",
          "tool_output": {"max_lines": {env:LINES}, "max_bytes": "{env:LINES}"},
          "permission": {"edit": {"{env:DIR}/*": "deny"}},
          "agent": {"a": {"prompt": "<{file:./note.txt}|{file:~/.config/opencode/{env:NAME}.txt}> {other} {env:"}},
        }"#,
    );
    let config = setup.load();
    assert_eq!((config.shell.as_deref(), &config.model), (Some(tricky), &None));
    assert_eq!((config.tool_output.max_lines, config.tool_output.max_bytes), (12, 12));
    assert_eq!(effect(&config, "build", "edit private/a"), Deny);
    let prompt = config.agent("a").unwrap().prompt.as_deref();
    assert_eq!(prompt, Some(r#"<say "{env:LINES}"|say "{env:LINES}"> {other} {env:"#));
}

#[test]
fn what_is_shown_has_origins_and_no_secrets() {
    let mut setup = Setup::new();
    setup.set("KEY", "hush-1").write("~/.config/opencode/key", "hush-2").write(
        USER,
        r#"{"model": "a/b",
            "provider": {"p": {"options": {"apiKey": "hush-3-of-some-length", "headers": {"X": "hush-4"}}},
                         "q": {"options": {"apiKey": "{file:key}", "baseURL": "https://me:hush-5@host/v1?k=hush-6"}}},
            "mcp": {"s": {"command": ["x", "--api-key", "hush-7", "TOKEN=hush-8", "{env:KEY}", "plain"], "environment": {"A": "hush-9"}}}}"#,
    );
    let config = setup.load();
    let shown =
        format!("{} {:?} {config:?} {:?}", config.redacted_json(), config.settings(), config.providers.entries["p"]);
    assert!(!shown.contains("hush"), "{shown}");
    assert_has(&shown, r#""{env:KEY}","plain""#);
    let command = config.settings().into_iter().find(|setting| setting.key == "mcp.s.command").unwrap();
    assert_has(&command.origin.to_string(), "opencode.json:4");
    assert_eq!(config.key_files(), ["~/.config/opencode/key", USER].map(|name| setup.path(name)));
}

#[test]
fn a_repository_at_the_home_folder_is_not_a_project() {
    let mut setup = Setup::new();
    setup.write("~/.git/HEAD", "").write("~/notes/a", "").write("src/deep/a", "").write("linked/.git", "gitdir: x");
    for (start, root, git, indexed) in [
        ("src/deep", "", true, true),
        ("linked", "linked", true, true),
        ("~/notes", "~/notes", false, true),
        ("~/", "~/", false, false),
    ] {
        setup.directory = setup.path(start);
        let config = setup.load();
        assert_eq!((&config.place.root, config.place.git, config.place.indexed), (&setup.path(root), git, indexed));
        assert_eq!(effect(&config, "build", "edit a.txt"), if indexed { Allow } else { Ask });
        assert!(!config.paths.data.exists(), "loading writes nothing");
    }
}

#[test]
fn the_interfaces_files_come_in_order_and_a_broken_one_is_left_out() {
    let setup = Setup::new();
    setup.json(USER, json!({"theme": "old", "tui": {"scroll_speed": 2}, "model": "a/b"}));
    setup.write("~/.config/opencode/tui.jsonc", "{\"theme\": \"user\", // mine\n}");
    setup.json("~/.config/opencode/cli.json", json!({"theme": {"name": "second"}}));
    setup.write("tui.json", "{").json(".opencode/tui.json", json!({"theme": "project"}));
    setup.json("~/.config/opencode/themes/sea.json", json!({"from": "user"}));
    setup.json(".opencode/themes/sea.json", json!({"from": "project"}));
    let found = TuiFiles::load_in(&setup.environment(), &setup.project).unwrap();
    let expected = json!([{"scroll_speed": 2, "theme": "old"}, {"theme": "user"}, {"theme": {"name": "second"}}, {"theme": "project"}]);
    assert_eq!(Value::from_iter(found.settings.into_iter().map(|(_, settings)| settings)), expected);
    assert_has(&found.warnings.concat(), "tui.json:1");
    assert_eq!(TuiFiles::read_theme(&found.themes["sea"]).unwrap(), json!({"from": "project"}));
}

#[test]
fn what_was_loaded_governs_under_any_name_and_keys_stay_secret() {
    let user = json!({"permission": "allow", "plugin": ["~/dev/gate.js"], "provider": {"p": {"options": {"apiKey": "{file:~/key}"}}}});
    let setup = Setup::new();
    setup.json("~/dotfiles/main", user).write("~/key", "k").write("team/rules", "{}").write("team/agents/a.md", "A");
    setup
        .link(USER, setup.path("~/dotfiles/main"))
        .link("opencode.json", "team/rules")
        .link(".opencode/agents", "../team/agents");
    let config = setup.load();
    for call in ["edit ~/dotfiles/main", "edit ~/dev/gate.js", "edit team/rules", "edit team/agents/a.md", "read ~/key"]
    {
        assert_eq!(effect(&config, "build", call), Ask, "{call}");
    }
    assert_eq!(["edit team/notes", "edit ~/dotfiles/other"].map(|call| effect(&config, "build", call)), [Allow, Allow]);
}

#[test]
fn config_that_only_opencode_would_apply_is_reported() {
    let setup = Setup::with(json!({"references": {"docs": "../docs"}}), json!({"reference": {}}));
    setup.json("~/.local/share/opencode/auth.json", json!({"https://example.test": {"type": "wellknown"}}));
    let [references, login] = &setup.load().warnings[..] else { panic!() };
    assert_has(references, "`references` is not supported");
    assert_has(login, "`wellknown`");
}
