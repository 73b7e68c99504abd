//! The differential test: real commands are run in a plain shell, and then through Lanyard in each posture and at
//! each level of the fence, with a person who says yes to everything. Exit code, output and files must be the
//! same, or Lanyard must have named what it stopped.
//!
//! The cases are in `projects/`; `cases.rs` gives their format. `LANYARD_TEST_COMMAND=TEXT` runs only the commands
//! that contain that text.
#![cfg(target_os = "linux")]

mod cases;
mod files;
#[path = "../../cli/policy/person.rs"]
mod person;
mod toolchains;

use lanyard_protocol::{Answer, ToolResult};
use lanyard_testkit::fence::Level;
use lanyard_testkit::model::bash;
use lanyard_testkit::{World, world};
use serde_json::json;

use cases::{Case, Project};
use files::{Files, Saved};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Posture {
    Build,
    EditsAsk,
    Plan,
}

/// What came of a command.
#[derive(Debug, PartialEq)]
struct Outcome {
    code: Option<i32>,
    output: String,
    files: Files,
}

/// What came of it through Lanyard, and what the person saw on the way.
struct Fenced {
    outcome: Outcome,
    asks: Vec<String>,
    /// The fence's cautions, or why the gate refused the call.
    told: String,
}

async fn compare(text: &str) {
    let project = Project::parse(text);
    let wanted = std::env::var("LANYARD_TEST_COMMAND").unwrap_or_default();
    let mut faults = Vec::new();
    for level in [Level::Full, Level::Basic] {
        let Some(mut world) = world!().at(level) else { continue };
        toolchains::add_to(&mut world);
        let _server = project.set_up(&world);
        let saved = Saved::new(&world);
        let untouched = Files::of(&world);
        for case in project.cases.iter().filter(|case| case.line.contains(&wanted)) {
            saved.restore();
            let plain = run_plainly(&world, case.line);
            assert_eq!(plain.code != Some(0), case.fails, "in a plain shell, `{}` gave {plain:#?}", case.line);
            for posture in [Posture::Build, Posture::EditsAsk, Posture::Plan] {
                saved.restore();
                let fenced = run_fenced(&world, case.line, posture).await;
                let fault = match posture {
                    Posture::Plan => fault_in_plan(case, level, &plain, &fenced, &untouched),
                    _ => fault_in_build(case, posture, &plain, &fenced),
                };
                faults.extend(fault.map(|fault| {
                    let heading = format!("`{}` in {posture:?} at {level:?}: {fault}", case.line);
                    format!("{heading}\n{}", describe(&plain, &fenced))
                }));
            }
        }
    }
    assert!(faults.is_empty(), "{} differences:\n\n{}", faults.len(), faults.join("\n\n"));
}

fn fault_in_build(case: &Case<'_>, posture: Posture, plain: &Outcome, fenced: &Fenced) -> Option<&'static str> {
    let most_asks = case.asks + usize::from(posture == Posture::EditsAsk);
    if fenced.asks.len() > most_asks {
        return Some("it asks too often");
    }
    if fenced.asks.is_empty() && case.asks > 0 {
        return Some("it does not ask");
    }
    match case.caution {
        Some(named) => (!fenced.told.contains(named)).then_some("what was stopped is not named"),
        None if fenced.outcome != *plain => Some("the result differs"),
        None => (!fenced.told.is_empty()).then_some("the result is the same, but comes with a caution"),
    }
}

fn fault_in_plan(
    case: &Case<'_>,
    level: Level,
    plain: &Outcome,
    fenced: &Fenced,
    untouched: &Files,
) -> Option<&'static str> {
    let Outcome { code, output, files } = &fenced.outcome;
    let prints_the_same = (*code, output) == (plain.code, &plain.output);
    if files != untouched {
        Some("it changed files")
    } else if case.works_in_plan && level == Level::Full && !prints_the_same {
        Some("it should work in plan")
    } else if fenced.told.is_empty() && !(prints_the_same && plain.files.has_same_sources(untouched)) {
        Some("the result differs, in silence")
    } else {
        None
    }
}

fn run_plainly(world: &World, line: &str) -> Outcome {
    let printed = world.command_for("bash").args(["-c", &format!("exec 2>&1; {line}")]).output().unwrap();
    let output = without_durations(&String::from_utf8_lossy(&printed.stdout));
    Outcome { code: printed.status.code(), output, files: Files::of(world) }
}

async fn run_fenced(world: &World, line: &str, posture: Posture) -> Fenced {
    world.user_config(if posture == Posture::EditsAsk { json!({"permission": {"edit": "ask"}}) } else { json!({}) });
    let agent = if posture == Posture::Plan { "plan" } else { "build" };
    let visit = person::attend(world, vec![(agent, vec![bash(line)])], |_| Answer::Once).await;
    let [call] = &visit.calls[..] else { panic!("`{line}` made these calls: {:#?}", visit.calls) };
    let told = match &call.result {
        ToolResult::Command { cautions, .. } => cautions.join("\n"),
        ToolResult::Refused(_) => call.output.clone(),
        other => panic!("`{line}` ended as {other:?}: {}", call.output),
    };
    let reasons = |ask: &lanyard_protocol::Ask| ask.findings.iter().map(|finding| &*finding.reason).collect();
    let outcome =
        Outcome { code: call.result.exit_code(), output: without_durations(call.text()), files: Files::of(world) };
    Fenced { outcome, asks: visit.asks.iter().map(reasons).collect(), told }
}

/// Takes the digits out of `0.02s` and `31ms`.
fn without_durations(output: &str) -> String {
    let without = |word: &str| {
        let unit = word.trim_start_matches(['(', '+']).trim_start_matches(|c: char| c.is_ascii_digit() || c == '.');
        let is_duration = matches!(unit.trim_end_matches([')', '.', ',', '\n', ' ']), "s" | "ms") && unit != word;
        if is_duration { "TIME ".to_owned() } else { word.to_owned() }
    };
    output.trim_end().split_inclusive([' ', '\t', '\n']).map(without).collect()
}

fn describe(plain: &Outcome, fenced: &Fenced) -> String {
    let Fenced { outcome, asks, told } = fenced;
    let mut lines = vec![format!("  asks: {asks:?}"), format!("  told: {told:?}")];
    if (plain.code, &plain.output) != (outcome.code, &outcome.output) {
        lines.push(format!("  plain: {:?} {:?}", plain.code, plain.output));
        lines.push(format!("  fenced: {:?} {:?}", outcome.code, outcome.output));
    }
    lines.push(format!("  files that differ: {:?}", plain.files.differences(&outcome.files)));
    lines.join("\n")
}

macro_rules! projects {
    ($($name:ident),*) => {
        $(
            #[tokio::test]
            async fn $name() {
                compare(include_str!(concat!("projects/", stringify!($name), ".txt"))).await;
            }
        )*
    };
}

projects!(c, databases, dotenv, everyday, git, go, home, hooks, java, node, python, rust);
