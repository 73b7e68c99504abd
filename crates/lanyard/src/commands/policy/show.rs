//! `lanyard policy show`

use lanyard_config::Config;
use lanyard_policy::Policy;
use lanyard_protocol::{Result, Rule, Rung, Stance};
use serde_json::json;

use super::{policy_of, shorten, warn};
use crate::exit::Exit;
use crate::print::{self, Format};

#[derive(clap::Args)]
pub struct Args {
    /// The default agent, if left out
    agent: Option<String>,
    /// Add this rung's limit
    #[arg(long)]
    rung: Option<Rung>,
    /// List every rule of every limit in order, not only those that make a difference
    #[arg(long)]
    all: bool,
}

pub fn run(config: &Config, args: Args, format: Format) -> Result<Exit> {
    let policy = policy_of(config, args.agent.as_deref(), args.rung)?;
    warn(config);
    let (glance, limits) = (policy.glance(), policy.limits());
    if format == Format::Json {
        print::json(&json!({"agent": policy.agent(), "glance": glance, "rules": policy.rules(), "limits": limits}));
    } else if args.all {
        let own = (format!("agent {}", policy.agent()), policy.rules());
        for (heading, rules) in
            [own].into_iter().chain(limits.into_iter().map(|limit| (format!("\nlimit: {}", limit.name), limit.rules)))
        {
            print::line(heading);
            print::table(
                &rules.iter().map(|rule| row(config, &format!("  {}", rule.action), rule)).collect::<Vec<_>>(),
            );
        }
    } else {
        print::line(format!("agent {}", policy.agent()));
        print::table(&glance.iter().flat_map(|stance| stance_rows(config, &policy, stance)).collect::<Vec<_>>());
        let gates = config.guards.then_some("gated files");
        // A limit that is itself a policy brings its own limits, named after a comma.
        let mut names: Vec<&str> =
            gates.into_iter().chain(limits.iter().filter_map(|limit| limit.name.split(", ").next())).collect();
        names.dedup();
        print::line(format!("limits: {}", if names.is_empty() { "none".into() } else { names.join("; ") }));
    }
    Ok(Exit::Success)
}

/// The general rule for an action, then its exceptions.
fn stance_rows(config: &Config, policy: &Policy, stance: &Stance) -> Vec<Vec<String>> {
    let label = if stance.action == "*" { "  other tools".to_owned() } else { format!("  {}", stance.action) };
    let general = policy.stance_rule(&stance.action).map(|rule| row(config, &label, rule));
    general
        .into_iter()
        .chain(policy.exceptions(&stance.action, stance.effect).into_iter().map(|rule| row(config, "", rule)))
        .collect()
}

fn row(config: &Config, label: &str, rule: &Rule) -> Vec<String> {
    vec![label.to_owned(), rule.pattern.clone(), rule.effect.to_string(), shorten(config, &rule.origin)]
}
