//! `lanyard policy lint`

use lanyard_config::Config;
use lanyard_policy::{Policy, lint};
use lanyard_protocol::Result;
use serde_json::json;

use super::shorten;
use crate::exit::Exit;
use crate::print::{self, Format};

pub fn run(config: &Config, format: Format) -> Result<Exit> {
    let policies: Vec<Policy> = config.agents.iter().map(|agent| config.policy(agent)).collect();
    let problems = lint::check(&policies, &config.lint_tools());
    // A file that cannot be read has rules that cannot be checked, which must not pass for sound.
    let broken: Vec<String> = config.broken_agents().values().map(ToString::to_string).collect();
    match format {
        Format::Json => print::json(&json!({"problems": problems, "broken": broken})),
        Format::Default => {
            broken.iter().for_each(print::line);
            problems.iter().for_each(|problem| print::line(shorten(config, problem)));
        }
    }
    Ok(if problems.is_empty() && broken.is_empty() { Exit::Success } else { Exit::Failure })
}
