//! Seeded random rules, written to real config files and judged through `policy test`.

use fastrand::Rng;
use lanyard_testkit::{World, world};
use serde_json::{Map, Value, json};

/// An action's name in the map shape, its name in the list shape, and some patterns for it.
const ACTIONS: [(&str, &str, &[&str]); 6] = [
    ("*", "*", &["*"]),
    ("bash", "shell", &["*", "git *", "git push *", "*>*"]),
    ("edit", "edit", &["*", "src/*", "*.md", "opencode.json"]),
    ("read", "read", &["*", "*.env", "src/*"]),
    ("task", "subagent", &["*", "general"]),
    ("external_directory", "external_directory", &["*", "~/*"]),
];
const CALLS: [&str; 9] = [
    "bash git log",
    "bash env git push",
    "bash ls > a.md",
    "edit src/a",
    "edit opencode.json",
    "read .env",
    "read src/a",
    "read ~/x",
    "task general",
];

/// The same rules in the map shape and in the list shape.
fn random_rules(random: &mut Rng) -> (Value, Value) {
    let (mut map, mut list) = (Map::new(), Vec::new());
    let mut actions = ACTIONS;
    random.shuffle(&mut actions);
    for (old, new, patterns) in &actions[..random.usize(..5)] {
        let mut patterns = patterns.to_vec();
        random.shuffle(&mut patterns);
        for pattern in &patterns[..random.usize(1..=patterns.len())] {
            let effect = ["allow", "ask", "deny"][random.usize(..3)];
            map.entry(*old).or_insert(json!({}))[pattern] = json!(effect);
            list.push(json!({"action": new, "resource": pattern, "effect": effect}));
        }
    }
    (map.into(), list.into())
}

/// For each call by `build` and by `plan`: 0 for allow, 1 for ask, 2 for deny.
fn verdicts(world: &World, flags: &[&str]) -> Vec<usize> {
    let calls = CALLS.map(|call| format!("allow {call}\n")).concat();
    world.write("cases", format!("[build]\n{calls}[plan]\n{calls}"));
    let run = world.lanyard(&[&["policy", "test", "cases", "--format", "json"], flags].concat());
    let report: Value = serde_json::from_str(&run.out).expect(&run.err);
    let rank = |case: &Value| ["allow", "ask", "deny"].iter().position(|effect| case["actual"] == *effect).unwrap();
    report["cases"].as_array().unwrap().iter().map(rank).collect()
}

#[test]
fn both_config_shapes_give_the_same_verdicts() {
    let world = world!();
    let mut distinct = std::collections::BTreeSet::new();
    for seed in 0..30 {
        let mut random = Rng::with_seed(seed);
        let (shared, own) = (random_rules(&mut random), random_rules(&mut random));
        world.user_config(json!({"permission": shared.0, "agent": {"plan": {"permission": own.0}}}));
        let from_maps = verdicts(&world, &[]);
        world.user_config(json!({"permissions": shared.1, "agents": {"plan": {"permissions": own.1}}}));
        assert_eq!(verdicts(&world, &[]), from_maps, "seed {seed}");
        distinct.insert(from_maps);
    }
    assert!(distinct.len() > 15);
}

#[test]
fn an_untrusted_projects_files_never_loosen_a_verdict() {
    let world = world!();
    let mut would_loosen = 0;
    for seed in 0..20 {
        let mut random = Rng::with_seed(seed);
        let mut config = || {
            let [shared, build, plan] = [(); 3].map(|()| random_rules(&mut random).0);
            json!({"permission": shared, "agent": {"build": {"permission": build}, "plan": {"permission": plan}}})
        };
        world.user_config(config());
        world.project_config(json!({}));
        let alone = verdicts(&world, &[]);
        world.project_config(config());
        let is_looser = |flags| verdicts(&world, flags).iter().zip(&alone).any(|(with, without)| with < without);
        assert!(!is_looser(&[]), "seed {seed}");
        would_loosen += usize::from(is_looser(&["--trust"]));
    }
    assert!(would_loosen > 10);
}
