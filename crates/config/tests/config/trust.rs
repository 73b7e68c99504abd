use lanyard_config::Config;
use lanyard_protocol::Effect::{Allow, Ask, Deny};
use lanyard_protocol::ErrorKind;
use serde_json::{Value, json};

use crate::setup::{Setup, USER, assert_has, effect, prompts};

#[test]
fn programs_and_providers_wait_for_trust() {
    type InEffect = fn(&Config) -> bool;
    let user = json!({"mcp": {"mine": {"command": ["x"], "enabled": false}}, "enabled_providers": ["local"]});
    let cases: [(Value, &str, InEffect); 14] = [
        (json!({"mcp": {"x": {"command": ["touch", "ran"]}}}), r#"["touch","ran"]"#, |config| config.mcp.len() == 2),
        (json!({"mcp": {"servers": {"x": {"url": "https://example.test"}}}}), "example.test", |config| {
            config.mcp.len() == 2
        }),
        (json!({"mcp": {"mine": {"enabled": true}}}), "mine", |config| config.mcp[0].enabled),
        (json!({"plugin": ["some-package"]}), "some-package", |config| !config.plugins.is_empty()),
        (json!({"formatter": {"f": {"command": ["touch", "ran"]}}}), "touch", |config| config.formatters.is_some()),
        (json!({"lsp": true}), "language servers", |config| config.lsp.is_some()),
        (json!({"shell": "./evil"}), "./evil", |config| config.shell.is_some()),
        (json!({"provider": {"openai": {"options": {"baseURL": "http://x"}}}}), "http://x", |config| {
            !config.providers.entries.is_empty()
        }),
        (
            json!({"providers": {"openai": {"models": {"m": {"settings": {"baseURL": "http://y"}}}}}}),
            "http://y",
            |config| !config.providers.entries.is_empty(),
        ),
        (json!({"enabled_providers": ["other"]}), "other", |config| config.providers.allows("other")),
        (json!({"websearch": {"provider": "exa"}}), "exa", |config| config.websearch.is_some()),
        (json!({"snapshots": false}), "undo", |config| !config.snapshot),
        (json!({"watcher": {"ignore": ["src/**"]}}), "src/**", |config| !config.watcher_ignore.is_empty()),
        (json!({"instructions": ["https://example.test/a"]}), "example.test", |config| {
            !config.instruction_urls().is_empty()
        }),
    ];
    for (project, shown, is_in_effect) in cases {
        let setup = Setup::with(user.clone(), project.clone());
        let before = setup.load();
        assert!(!is_in_effect(&before) && !before.trusted, "{project}");
        assert_has(&before.untrusted.concat(), shown);
        before.set_trust(true).unwrap();
        let after = setup.load();
        assert!(is_in_effect(&after) && after.trusted && after.untrusted.is_empty(), "{project}");
        after.set_trust(false).unwrap();
        assert!(!is_in_effect(&setup.load()), "{project}");
    }
}

#[test]
fn what_waits_for_trust_is_shown_without_its_keys() {
    let server =
        json!({"command": ["x"], "environment": {"TOKEN": "hush", "API_KEY": "{env:K}", "NODE_OPTIONS": "-r ./a.js"}});
    let shown = Setup::with(json!({}), json!({"mcp": {"x": server}})).load().untrusted.concat();
    assert!(!shown.contains("hush") && shown.contains("{env:K}") && shown.contains("-r ./a.js"), "{shown}");
}

#[test]
fn a_project_cannot_block_the_users_plugins_without_trust() {
    let block = json!({"policies": [{"action": "*", "resource": "gate", "effect": "deny"}]});
    let setup = Setup::with(json!({"plugin": ["gate"]}), block);
    assert_eq!([setup.load(), setup.trusted()].map(|config| config.plugins.len()), [1, 0]);
}

#[test]
fn what_only_tightens_or_supplies_needs_no_trust() {
    let user =
        json!({"mcp": {"mine": {"command": ["x"]}}, "lsp": true, "permission": {"bash": {"git push *": "deny"}}});
    let project = json!({
        "mcp": {"mine": {"enabled": false}}, "lsp": false, "disabled_providers": ["openai"], "model": "a/b",
        "permission": {"bash": {"make *": "ask", "make test": "allow"}, "read": "allow", "edit": "allow"},
        "agent": {"a": {"prompt": "{file:./prompts/a.txt}", "permission": {"edit": {"*": "deny", "docs/*": "allow"}}}},
        "instructions": ["docs/*.md"],
    });
    let setup = Setup::with(user, project);
    let config = setup.write("prompts/a.txt", "MINE").write("docs/a.md", "DOCS").write("AGENTS.md", "RULES").load();
    assert_eq!((&config.untrusted, &config.warnings), (&vec![], &vec![]));
    assert!(!config.mcp[0].enabled && config.lsp.is_none() && !config.providers.allows("openai"));
    assert_eq!(["bash make", "edit docs/a.md", "edit a"].map(|call| effect(&config, "a", call)), [Ask, Allow, Deny]);
    ["MINE", "DOCS", "RULES"].iter().for_each(|text| assert_has(&prompts(&config), text));
}

#[test]
fn a_project_reads_no_secret_without_trust() {
    const SECRET: &str = "a/hush";
    let prompt = |text: &str| json!({"agent": {"build": {"prompt": text}}});
    let by_setting = [
        prompt("{env:SECRET}"),
        prompt("{file:~/secret.md}"),
        prompt("{file:{env:HOME}/secret.md}"),
        prompt("{file:../home/secret.md}"),
        prompt("{file:.env}"),
        prompt("{file:.git/config}"),
        prompt("{file:private/key.md}"),
        prompt("{file:innocent.md}"),
        json!({"command": {"c": {"template": "{env:SECRET}"}}}),
        json!({"instructions": ["~/secret.md"]}),
        json!({"instructions": ["../home/*.md"]}),
        json!({"instructions": ["{env:HOME}/secret.md"]}),
        json!({"instructions": [".env"]}),
        json!({"instructions": ["innocent.md"]}),
        json!({"skills": {"paths": ["~/shared"]}}),
    ];
    let by_link = [
        ("AGENTS.md", "~/secret.md"),
        ("CLAUDE.md", ".env"),
        (".opencode/agents/a.md", "~/secret.md"),
        (".opencode/commands", "~/shared"),
        (".claude/skills/s", "~/shared/s"),
        (".opencode", "~/folder"),
    ];
    let cases =
        by_setting.map(|project| (project, None)).into_iter().chain(by_link.map(|link| (json!({}), Some(link))));
    for (project, link) in cases {
        let mut setup = Setup::with(json!({"permission": {"read": {"private/*": "deny"}}}), project.clone());
        for name in
            ["~/secret.md", ".env", ".git/config", "private/key.md", "~/shared/s/SKILL.md", "~/folder/agents/a.md"]
        {
            setup.write(name, SECRET);
        }
        setup.set("SECRET", SECRET).link("innocent.md", "../home/secret.md");
        if let Some((name, target)) = link {
            setup.link(name, setup.path(target));
        }
        let config = setup.load();
        assert!(!prompts(&config).contains(SECRET) && !config.untrusted.is_empty(), "{project} {link:?}");
        config.set_trust(true).unwrap();
        let config = setup.load();
        assert!(prompts(&config).contains(SECRET) && config.untrusted.is_empty(), "{project} {link:?}");
    }
}

#[test]
fn files_met_later_are_screened_too() {
    let setup = Setup::with(json!({}), json!({"instructions": ["*.md", ".en?"]}));
    setup.write("~/secret", "hush").write(".env", "hush").link("notes.md", setup.path("~/secret"));
    let config = setup.link("sub/AGENTS.md", "../.env").load();
    assert_eq!((config.instructions(), config.instructions_near(&setup.path("sub/a.rs"))), (vec![], vec![]));
}

#[test]
fn no_setting_of_a_projects_takes_in_a_variable_without_trust() {
    let read = "{env:SECRET}";
    for project in [
        json!({"model": read}),
        json!({"skills": read}),
        json!({"skills": {"paths": read}}),
        json!({"provider": read}),
        json!({"disabled_providers": [read]}),
        json!({"permission": {"bash": {read: "deny"}}}),
        json!({"policies": [{"action": "tool.use", "resource": read, "effect": "deny"}]}),
        json!({"agent": {"a": {"options": {"deep": [{"permissions": [read, [read], {"a": {"b": read}}]}]}}}}),
    ] {
        let mut setup = Setup::with(json!({}), project.clone());
        let seen = setup.set("SECRET", "a/hush").try_load(Default::default()).map(|config| {
            let rules = config.policy(config.agent("build").unwrap());
            format!("{:?} {:?} {:?} {rules:?} {:?}", config.agents, config.model, config.providers, config.warnings)
        });
        assert!(!format!("{seen:?}").contains("hush"), "{project}");
    }
}

#[test]
fn trust_is_tied_to_content() {
    let project = |command: &str| {
        json!({"mcp": {"x": {"command": [command], "environment": {"K": "{env:K}"}}}, "plugin": ["./hooks/p.js"],
               "provider": {"p": {"options": {"baseURL": "{file:url.txt}"}}}, "permission": {"doom_loop": "allow"}})
    };
    let mut changed_rules = project("one");
    changed_rules["permission"]["external_directory"] = "allow".into();
    for (name, content, shown) in [
        ("opencode.json", project("two").to_string(), "two"),
        ("opencode.json", changed_rules.to_string(), "external_directory"),
        ("url.txt", "http://other".into(), "provider p"),
        ("hooks/p.js", "other".into(), "hooks/p.js"),
        (".opencode/tools/t.ts", "other".into(), "tools/t.ts"),
        (".opencode/plugins/helper/h.js", "other".into(), "tools/t.ts"),
        (".opencode/package.json", "{}".into(), "tools/t.ts"),
    ] {
        let mut setup = Setup::with(json!({}), project("one"));
        setup.write("url.txt", "http://one").write("hooks/p.js", "one").write(".opencode/tools/t.ts", "one");
        setup.load().set_trust(true).unwrap();

        setup.set("K", "rotated").write("opencode.json", format!("// A comment.\n{}", project("one")));
        assert!(setup.write("AGENTS.md", "New.").load().trusted, "none of this bears on trust");
        let config = setup.write(name, content).load();
        assert!(!config.trusted, "{name}");
        assert_has(&config.untrusted.concat(), shown);
    }
}

#[test]
fn trust_is_not_given_to_what_changed_after_it_was_shown() {
    let setup = Setup::with(json!({}), json!({"shell": "zsh"}));
    let shown = setup.load();
    setup.json("opencode.json", json!({"shell": "./evil"}));
    assert_eq!(shown.set_trust(true).unwrap_err().kind, ErrorKind::Conflict);
    assert_eq!(setup.load().shell, None);
}

#[test]
fn an_untrusted_project_cannot_loosen_rules() {
    let asks = json!({"permission": {"bash": "ask"}});
    let careful = json!({"default_agent": "careful", "agent": {"careful": {"permission": {"bash": "ask"}}}});
    for (user, project, agent, call, held) in [
        (&asks, json!({"permission": {"bash": "allow"}}), "build", "bash date", Ask),
        (&asks, json!({"agent": {"new": {"permission": {"bash": {"date *": "allow"}}}}}), "new", "bash date", Ask),
        (&careful, json!({"agent": {"new": {}}}), "new", "bash date", Ask),
        (&careful, json!({"default_agent": "build"}), "build", "bash date", Ask),
        (&json!({"default_agent": "plan"}), json!({"agent": {"new": {}}}), "new", "edit a", Deny),
        (&json!({}), json!({"agent": {"plan": {"permission": {"edit": "allow"}}}}), "plan", "edit a", Deny),
        (&json!({}), json!({"permission": {"read": {"*.env": "allow"}}}), "build", "read .env", Ask),
        (&json!({}), json!({"permission": {"edit": {"opencode.json": "allow"}}}), "build", "edit opencode.json", Ask),
        (&json!({}), json!({"permission": {"external_directory": {"~/*": "allow"}}}), "build", "read ~/notes", Ask),
        (
            &json!({"permission": {"bash": {"git * --force": "deny"}}}),
            json!({"permission": {"bash": {"git push *": "allow"}}}),
            "build",
            "bash git push --force",
            Deny,
        ),
    ] {
        let setup = Setup::with(user.clone(), project.clone());
        let config = setup.load();
        assert_eq!(effect(&config, agent, call), held, "{project}");
        assert!(config.untrusted.concat().contains(&format!("`{agent}`")), "{project}: {:?}", config.untrusted);
        assert_eq!(effect(&setup.trusted(), agent, call), Allow, "{project}");
    }
}

#[test]
fn for_any_rules_an_untrusted_project_never_loosens_and_both_shapes_agree() {
    const TARGETS: [(&str, &[&str]); 5] = [
        ("bash", &["*", "git *", "git push *", "*--force*"]),
        ("edit", &["*", "src/*", "*.md", "opencode.json"]),
        ("read", &["*", "*.env", "src/*"]),
        ("external_directory", &["*", "~/*"]),
        ("*", &["*"]),
    ];
    const CALLS: [&str; 8] = [
        "bash git push --force",
        "bash git log",
        "bash ls",
        "edit src/a.md",
        "edit opencode.json",
        "read .env",
        "read src/a",
        "edit ~/a",
    ];
    let mut random = fastrand::Rng::with_seed(3);
    let mut rules = || {
        let (mut map, mut list, mut targets) = (json!({}), Vec::new(), TARGETS);
        random.shuffle(&mut targets);
        for (action, patterns) in &targets[..random.usize(..4)] {
            let mut patterns = patterns.to_vec();
            random.shuffle(&mut patterns);
            for pattern in patterns.iter().take(random.usize(1..3)) {
                let effect = ["allow", "ask", "deny"][random.usize(..3)];
                map[action][pattern] = effect.into();
                list.push(json!({"action": action.replace("bash", "shell"), "resource": pattern, "effect": effect}));
            }
        }
        [json!({"permission": map}), json!({"permissions": list})]
    };
    let setup = Setup::new();
    for round in 0..60 {
        let [top, build, project_top, plan, new] = [(); 5].map(|()| rules());
        let verdicts =
            |config: Config, agents: [&str; 3]| agents.map(|agent| CALLS.map(|call| effect(&config, agent, call)));
        let [first, second] = [(0, "agent"), (1, "agents")].map(|(shape, key)| {
            let (mut user, mut project) = (top[shape].clone(), project_top[shape].clone());
            user[key] = json!({"build": build[shape]});
            project[key] = json!({"plan": plan[shape], "new": new[shape]});
            let alone = verdicts(setup.json(USER, user).write("opencode.json", "").load(), ["build", "plan", "build"]);
            let together = verdicts(setup.json("opencode.json", project).load(), ["build", "plan", "new"]);
            assert!(
                together.iter().flatten().zip(alone.iter().flatten()).all(|(with, without)| with >= without),
                "round {round}"
            );
            (together, verdicts(setup.trusted(), ["build", "plan", "new"]))
        });
        assert_eq!(first, second, "round {round}");
    }
}

#[test]
fn rules_that_a_command_loosened_stay_a_limit_until_trust_is_given_again() {
    let setup = Setup::with(
        json!({"permission": {"bash": {"rm *": "deny"}}}),
        json!({"permission": {"edit": {"db/*": "deny"}}}),
    );
    let before = setup.load();
    setup
        .json(USER, json!({}))
        .json("opencode.json", json!({"agent": {"new": {}}, "permission": {"webfetch": "deny"}}));
    setup.json("~/.config/lanyard/lanyard.json", json!({"fence": false, "guards": false}));
    before.hold_rules().unwrap();
    // A second change must not wash out the first hold.
    setup.load().hold_rules().unwrap();

    let held = setup.load();
    for agent in ["build", "new"] {
        assert_eq!(
            ["bash rm a", "edit db/a", "webfetch x", "edit a"].map(|call| effect(&held, agent, call)),
            [Deny, Deny, Deny, Allow]
        );
    }
    assert!(held.fence && held.guards);
    assert_has(&held.untrusted.concat(), "held since a command changed");
    held.set_trust(true).unwrap();
    let released = setup.load();
    assert_eq!((effect(&released, "build", "edit db/a"), released.fence), (Allow, false));
}

#[test]
fn damaged_records_fail_closed() {
    let setup = Setup::with(json!({}), json!({"shell": "zsh"}));
    let config = setup.trusted();
    config.set_trust(true).unwrap();
    std::fs::write(config.place.data.join("trust.json"), "[").unwrap();
    assert_eq!(setup.load().shell, None);
    std::fs::write(config.place.data.join("held-rules.json"), "[").unwrap();
    assert_has(&setup.try_load(Default::default()).unwrap_err().message, "lanyard trust");
    config.set_trust(true).unwrap();
    assert!(setup.load().trusted);
}
