//! `lanyard policy test`: a team's expected verdicts, one a line, under `[agent]` headings.

use std::path::PathBuf;

use lanyard_config::Config;
use lanyard_policy::Policy;
use lanyard_protocol::{Effect, Error, ErrorKind, Result};
use serde::Serialize;
use serde_json::json;

use super::{accesses, policy_of, shorten, warn};
use crate::exit::Exit;
use crate::print::{self, Format};

#[derive(clap::Args)]
pub struct Args {
    /// Lines such as `deny bash git push`, under headings such as `[plan]`
    file: PathBuf,
}

#[derive(Serialize)]
struct Case {
    line: usize,
    agent: String,
    call: String,
    expected: Effect,
    actual: Effect,
    reasons: Vec<String>,
}

pub fn run(config: &Config, args: Args, format: Format) -> Result<Exit> {
    let file = args.file.display();
    let invalid = |message: String| Error::new(ErrorKind::Invalid, message);
    let text =
        std::fs::read_to_string(&args.file).map_err(|problem| invalid(format!("Cannot read {file}: {problem}.")))?;
    warn(config);
    let (mut agent, mut cases) = (None, Vec::new());
    for (text, line) in text.trim_start_matches('\u{feff}').lines().map(str::trim).zip(1..) {
        let here = |error: Error| Error::new(error.kind, format!("{file}:{line}: {error}"));
        if let Some(name) = text.strip_prefix('[').and_then(|rest| rest.strip_suffix(']')) {
            agent = Some(policy_of(config, Some(name.trim()), None).map_err(here)?);
        } else if !text.is_empty() && !text.starts_with('#') {
            let policy = agent.clone().map_or_else(|| policy_of(config, None, None), Ok);
            cases.push(policy.and_then(|policy| judge(config, &policy, text, line)).map_err(here)?);
        }
    }
    if cases.is_empty() {
        return Err(invalid(format!("{file} has no cases. Write one a line, like `deny bash git push`.")));
    }
    let failures: Vec<&Case> = cases.iter().filter(|case| case.actual != case.expected).collect();
    let (passed, failed) = (cases.len() - failures.len(), failures.len());
    match format {
        Format::Json => print::json(&json!({"passed": passed, "failed": failed, "cases": cases})),
        Format::Default => {
            for Case { line, agent, call, expected, actual, reasons } in failures {
                print::line(format!("{file}:{line}: [{agent}] {call}: expected {expected}, got {actual}"));
                reasons.iter().for_each(|reason| print::line(format!("  {}", shorten(config, reason))));
            }
            print::line(format!("{passed} passed, {failed} failed"));
        }
    }
    Ok(if failed == 0 { Exit::Success } else { Exit::Failure })
}

/// Grants are left out, so that the result does not depend on what someone once approved.
fn judge(config: &Config, policy: &Policy, text: &str, line: usize) -> Result<Case> {
    let (effect, call) = first_word(text);
    let (action, resource) = first_word(call);
    let expected = [Effect::Allow, Effect::Ask, Effect::Deny].into_iter().find(|known| known.to_string() == effect);
    let Some(expected) = expected.filter(|_| !action.is_empty()) else {
        let advice = "A case is allow, ask or deny, then an action and its resource, like `deny bash git push`.";
        return Err(Error::new(ErrorKind::Invalid, advice));
    };
    let verdict = policy.judge(&accesses(config, action, resource)?, &[]);
    let reasons = verdict.decisive().map(|finding| finding.reason.clone()).collect();
    Ok(Case {
        line,
        agent: policy.agent().to_owned(),
        call: call.to_owned(),
        expected,
        actual: verdict.effect,
        reasons,
    })
}

fn first_word(text: &str) -> (&str, &str) {
    text.split_once(char::is_whitespace).map_or((text, ""), |(word, rest)| (word, rest.trim_start()))
}
