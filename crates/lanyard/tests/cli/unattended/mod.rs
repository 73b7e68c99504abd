//! Scratch worktrees and containers.

use lanyard_testkit::model::bash;
use lanyard_testkit::{assert_has, assert_lacks, world};
use serde_json::json;

const APP: &str = "src/app.txt";

#[test]
fn a_batch_is_reviewed_and_applied_beside_uncommitted_work() {
    let world = world!();
    world.write("draft.txt", "mine\n");
    world.write(".env", "TOKEN=hush-4821\n");
    let work = "cat draft.txt; ls -A; sed -i s/beta/BETA/ src/app.txt; git commit -qam one; printf '\\0\\351' > blob; printf '\\351\\n' > latin";
    let run = world.run_with(&["--worktree", "fix"], [bash(work)]);
    assert_has(&run.results()[0], "mine");
    assert_lacks(&run.results()[0], ".env");
    assert_eq!(world.git(&["status", "--porcelain"]), "?? .env\n?? draft.txt\n");

    let diff = world.lanyard(&["worktree", "diff"]).out;
    assert_has(&diff, "+BETA");
    assert_lacks(&diff, "draft.txt");
    assert_has(&world.lanyard(&["worktree", "list"]).out, "3 files changed");
    assert_eq!(world.lanyard(&["worktree", "drop", "fix"]).code, 6);

    world.write("README.md", "edited meanwhile\n");
    assert_eq!(world.lanyard(&["worktree", "apply", "fix"]).code, 0);
    assert_eq!([world.read(APP), world.read("README.md")], ["alpha\nBETA\ngamma\n", "edited meanwhile\n"]);
    assert_eq!([world.bytes("blob"), world.bytes("latin")], [b"\0\xe9", b"\xe9\n"]);
    assert_eq!(world.git(&["diff", "--cached", "--name-only"]), "");
    assert_eq!(world.lanyard(&["worktree", "drop", "fix"]).code, 0);
    assert_eq!(world.git(&["worktree", "list"]).lines().count(), 1);
    assert_lacks(&world.git(&["for-each-ref"]), "lanyard");
}

#[test]
fn apply_never_overwrites_the_users_work() {
    for (by_agent, name) in
        [("sed -i s/beta/BETA/ src/app.txt", APP), ("rm src/app.txt", APP), ("echo x > new.txt", "new.txt")]
    {
        let world = world!();
        world.run_with(&["--worktree"], [bash(format!("{by_agent}; touch other.txt"))]);
        world.write(name, "alpha\nby the user\ngamma\n");
        let applied = world.lanyard(&["worktree", "apply"]);
        assert_eq!(applied.code, 6, "{by_agent}: {}", applied.err);
        assert_has(&applied.err, name);
        assert_has(&world.read(name), "by the user");
        assert!(!world.exists("other.txt"));
    }
}

#[test]
fn rules_that_git_ignores_come_along() {
    let world = world!();
    world.write(".gitignore", "opencode.json\n");
    world.project_config(json!({"permission": {"bash": {"touch *": "deny"}}}));
    let marker = world.script([bash("touch x")]);
    let run = world.lanyard(&["run", "--worktree", &format!("do {marker}")]);
    assert_has(&run.err, "Denied");
}

#[test]
fn a_container_gets_the_project_its_rules_and_one_key() {
    let mut world = world!();
    // Stands in for the engine, and prints all that the container would be given.
    let script = r#"#!/bin/bash
for word; do
  echo "$word"
  case $word in --env=*) printenv "${word#--env=}";; *config-*.json*) IFS='="' read -ra f <<< "$word"; cat "${f[4]}";; esac
done
exit 5
"#;
    world.install("podman", script);
    world.env.insert("ANTHROPIC_API_KEY".into(), "sk-chosen-4821".into());
    world.env.insert("OPENAI_API_KEY".into(), "sk-other-7730".into());
    world.write(world.home.join(".config/opencode/agents/mine.md"), "Mine.");
    let server = json!({"type": "remote", "url": "http://127.0.0.1:1", "headers": {"key": "other-mcp-7730"}});
    world.user_config(json!({"permission": {"bash": {"deploy *": "deny"}}, "mcp": {"x": server}}));
    let run = world.lanyard(&["run", "--container=mine", "-m", "anthropic/claude-sonnet-4-5", "hello"]);
    assert_eq!(run.code, 5, "{}", run.err);
    for given in
        ["sk-chosen-4821", "deploy *", "opencode/agents\",readonly", ".git/config\",readonly", "--\nmine\nrun\n-m\n"]
    {
        assert_has(&run.out, given);
    }
    for withheld in ["7730", &world.model.url(), &format!("source={}\"", world.home.display())] {
        assert_lacks(&run.out, withheld);
    }
    assert!(run.out.lines().filter(|line| line.starts_with("--")).all(|line| !line.contains("sk-chosen")));
}
