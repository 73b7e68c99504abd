//! Custom commands and skills.

use lanyard_testkit::model::{call, say};
use lanyard_testkit::{Run, World, assert_has, assert_lacks, world};
use serde_json::json;

fn run_command(world: &World, source: &str, arguments: &[&str]) -> Run {
    world.write(".opencode/commands/git/c.md", source);
    let run = world.lanyard(&[&["run", "--command", "git/c", "--"], arguments].concat());
    assert_eq!(run.code, 0, "{}", run.err);
    run
}

fn last_prompt(world: &World) -> String {
    world.model.requests().last().unwrap().user_texts().collect::<Vec<_>>().join("\n")
}

#[test]
fn templates_take_arguments_files_and_command_output() {
    let world = world!();
    for (template, arguments, expected) in [
        ("Fix $ARGUMENTS now", &["a", "b"][..], "Fix a b now"),
        ("<$1> <$2>", &["one two", "three", "four"], "<one two> <three four>"),
        ("<$1> <$2>", &["$2"], "<$2> <>"),
        ("No placeholder", &["extra"], "No placeholder\n\nextra"),
        ("\u{feff}---\r\ndescription: d\r\n---\r\nSaved $1\r\n", &["by Windows"], "Saved by Windows"),
        ("Explain @src/app.txt", &[], "2: beta"),
        ("Branch: !`git branch --show-current`.", &[], "Branch: main."),
    ] {
        run_command(&world, template, arguments);
        assert_has(&last_prompt(&world), expected);
    }
}

#[test]
fn arguments_never_become_shell_code() {
    let world = world!();
    let argument = "x;touch${IFS}a;$(touch${IFS}b)`touch${IFS}c`!`touch${IFS}d`";
    run_command(&world, "1 !`echo $1` 2 !`echo \"$1\"` 3 !`echo '$ARGUMENTS'` 4 $1", &[argument]);
    assert_has(&last_prompt(&world), &format!("1 {argument} 2 {argument} 3 "));
    assert!(!["a", "b", "c", "d"].iter().any(|name| world.exists(name)));
}

#[test]
fn snippets_and_files_pass_the_gate() {
    let world = world!();
    world.write(".env", "KEY=hunter2\n");
    world.user_config(json!({"permission": {"bash": {"touch *": "deny"}}}));
    let run = run_command(&world, "!`touch ran` @.env", &[]);
    assert!(!world.exists("ran"));
    assert_has(&run.err, "touch *");
    assert_lacks(&world.sent(), "hunter2");
}

#[test]
fn a_command_picks_its_agent_and_model() {
    let world = world!();
    let script = world.script([world.create("made.txt", "x")]);
    run_command(&world, "---\nagent: plan\nmodel: scripted/other\n---\n$ARGUMENTS", &[&script]);
    assert_eq!(world.model.turns(&script)[0].model, "other");
    assert!(!world.exists("made.txt"));
}

#[test]
fn a_subtask_runs_in_a_session_of_its_own() {
    let world = world!();
    let script = world.script([world.look("src/app.txt"), say("CHILD-REPORT")]);
    run_command(&world, &format!("---\nagent: explore\n---\n{script}"), &[]);
    let parent = world.model.requests().pop().unwrap();
    assert_has(&parent.results().concat(), "CHILD-REPORT");
    assert_lacks(&parent.body.to_string(), "gamma");
}

#[test]
fn init_and_review_are_built_in_and_can_be_replaced() {
    let world = world!();
    for (name, topic) in [("init", "AGENTS.md"), ("review", "diff")] {
        let before = world.model.requests().len();
        assert_eq!(world.lanyard(&["run", "--command", name]).code, 0);
        assert_has(&world.model.requests()[before].user_texts().collect::<String>(), topic);
    }
    world.user_config(json!({"command": {"init": {"template": "MY OWN INIT"}}}));
    world.lanyard(&["run", "--command", "init"]);
    assert_has(&last_prompt(&world), "MY OWN INIT");
    let unknown = world.lanyard(&["run", "--command", "nonesuch"]);
    assert_eq!(unknown.code, 2);
    assert_has(&unknown.err, "review");
}

fn write_skill(world: &World, folder: std::path::PathBuf, name: &str) {
    world.write(
        folder.join(name).join("SKILL.md"),
        format!("---\nname: {name}\ndescription: ABOUT-{name}\n---\nBODY-{name}\n"),
    );
    world.write(folder.join(name).join("notes.txt"), format!("NOTES-{name}\n"));
}

#[test]
fn skills_come_from_every_place_and_load_on_demand() {
    let world = world!();
    let in_home = [".claude/skills", ".agents/skills", ".config/opencode/skills", ".config/opencode/skill", "listed"];
    let in_project = [".claude/skills", ".agents/skills", ".opencode/skills", ".opencode/skill"];
    let folders =
        in_home.map(|folder| world.home.join(folder)).into_iter().chain(in_project.map(|folder| world.path(folder)));
    let names: Vec<_> = (0..in_home.len() + in_project.len()).map(|number| format!("s{number}")).collect();
    folders.zip(&names).for_each(|(folder, name)| write_skill(&world, folder, name));
    world.user_config(json!({"skills": {"paths": ["~/listed"]}}));

    let loads = names.iter().map(|name| call("skill", json!({"name": name})));
    let run = world.run(loads.chain([world.look(world.home.join(".claude/skills/s0/notes.txt"))]));
    let (first, results) = (run.turns[0].body.to_string(), run.results());
    assert_lacks(&first, "BODY-");
    for (name, result) in names.iter().zip(&results) {
        assert_has(&first, &format!("ABOUT-{name}"));
        assert_has(result, &format!("BODY-{name}"));
    }
    assert_has(&results[names.len()], "NOTES-s0");
}

#[test]
fn the_skill_rule_holds_for_the_tool_the_command_and_a_mention() {
    let world = world!();
    for name in ["open", "closed"] {
        write_skill(&world, world.path(".opencode/skills"), name);
    }
    world.user_config(json!({"permission": {"skill": {"clos*": "deny"}}}));
    world.run([call("skill", json!({"name": "closed"}))]);
    assert_ne!(world.lanyard(&["run", "--command", "closed"]).code, 0);
    assert_eq!(world.lanyard(&["run", "--command", "open"]).code, 0);
    assert_has(&world.sent(), "BODY-open");
    assert_has(&world.lanyard(&["run", "use @closed"]).err, "@closed is not attached");
    assert_lacks(&world.sent(), "-closed");
}
