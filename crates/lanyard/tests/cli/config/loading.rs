use lanyard_testkit::model::{bash, call};
use lanyard_testkit::{assert_has, assert_lacks, world};
use serde_json::json;

#[test]
fn a_projects_rules_keep_their_order_after_the_users() {
    let mut world = world!();
    world.stub("deploy");
    world.user_config(json!({"permission": {"bash": {"deploy check *": "ask"}}}));
    world.project_config(json!({"permission": {"bash": {"*": "deny", "deploy check *": "allow"}}}));
    let results = world.run_with(&["--trust"], [bash("deploy check"), bash("deploy prod")]).results();
    assert_has(&results[0], "RAN");
    assert_lacks(&results[1], "RAN");
    assert_has(&results[1], "opencode.json:1");
}

#[test]
fn a_colon_in_a_description_loads_and_a_bad_skill_stops_nothing() {
    let world = world!();
    world.write(".claude/skills/review/SKILL.md", "---\nname: review\ndescription: Review: fast\n---\nTHE-BODY");
    world.write(".claude/skills/bad/SKILL.md", "---\nname: bad\n");
    let run = world.run([call("skill", json!({"name": "review"}))]);
    assert_has(&run.turns[0].body.to_string(), "Review: fast");
    assert_has(&run.results()[0], "THE-BODY");
    assert_has(&run.err, "bad/SKILL.md:1");
}

#[test]
fn an_agents_rules_are_understood_or_reported() {
    let world = world!();
    let attempt = |rule: &str| {
        world.write(".opencode/agents/mine.md", format!("---\npermission:\n  {rule}\n---\n"));
        world.attempt(&["--agent", "mine"], [world.create("new.txt", "x")])
    };
    attempt("*: deny");
    let broken = attempt("edit: dney");
    assert_eq!(broken.code, 3);
    assert_has(&broken.err, "mine.md:3");
    assert!(!world.exists("new.txt"));
    let misspelt = attempt("edti: deny").err;
    assert_has(&misspelt, "edti");
    assert_has(&misspelt, "mine.md:3");
}

#[test]
fn skills_are_fetched_from_a_url_and_cached() {
    let world = world!();
    let url = format!("{}/skills/", world.model.origin());
    world.user_config(json!({"skills": {"urls": [url]}}));
    let publish = |version: u32, text: &str| {
        let escaping = json!({"name": "escaping", "files": ["../../out.md"]});
        let skills = json!([escaping, {"name": "far", "files": ["SKILL.md"], "version": version}]);
        world.model.page("/skills/index.json", json!({"skills": skills}));
        world.model.page("/skills/far/SKILL.md", json!(text));
    };
    let load = || world.run([call("skill", json!({"name": "far"}))]);
    for (version, published, loaded) in [(1, "FIRST", "FIRST"), (1, "SECOND", "FIRST"), (2, "SECOND", "SECOND")] {
        publish(version, published);
        let run = load();
        assert_has(&run.results()[0], loaded);
        assert_has(&run.err, "outside its own folder");
    }
    world.model.page("/skills/index.json", json!("broken"));
    assert_has(&load().results()[0], "SECOND");
    world.model.page("/skills/index.json", json!({"skills": []}));
    assert_lacks(&load().results()[0], "SECOND");
}
