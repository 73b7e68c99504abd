//! Assembling each agent's policy: its rules, held to the user's own while the project is untrusted,
//! and to those from before a command changed them.

use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use lanyard_policy::{Definition, Layout, Policy, canonical_action};
use lanyard_protocol::{Effect, Origin, Result, Rule};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use crate::agents::Agents;
use crate::places::Place;
use crate::syntax::Node;
use crate::{files, rules};

pub(crate) const UNTRUSTED: &str = "untrusted project";
pub(crate) const HELD: &str = "changed by a command";

/// All that a set of config files says about what agents may do.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct RuleBook {
    pub shared: Vec<Rule>,
    /// Each agent's own rules. A broken agent's deny everything.
    pub agents: BTreeMap<String, Vec<Rule>>,
    pub default_agent: String,
    /// From `policies`.
    pub blocks: Vec<Rule>,
    /// From `experimental.primary_tools`.
    pub subagent_blocks: Vec<Rule>,
    pub guards: bool,
    pub fence: bool,
}

impl RuleBook {
    pub fn new(settings: &Node, agents: &Agents, blocks: Vec<Rule>) -> Result<Self> {
        let usable = agents.usable.iter().map(|agent| (agent.name.clone(), agent.rules.clone()));
        let broken = agents.broken.keys().map(|name| (name.clone(), deny_all(&format!("broken agent {name}"))));
        let primary_tools = settings.list("experimental.primary_tools").iter();
        let subagent_blocks = primary_tools
            .filter_map(|tool| Some(Rule::new(canonical_action(tool.text()?), "*", Effect::Deny, tool.origin.clone())));
        let switch = |key| settings.get(key).map_or(Ok(true), |switch| switch.read_as(key));
        Ok(Self {
            shared: rules::read(settings, "permissions")?,
            agents: usable.chain(broken).collect(),
            default_agent: agents.choose_default(settings.get("default_agent"))?,
            blocks,
            subagent_blocks: subagent_blocks.collect(),
            guards: switch("guards")?,
            fence: switch("fence")?,
        })
    }

    /// An agent that the book does not know may do nothing.
    pub fn policy(&self, layout: &Arc<Layout>, agent: &str) -> Policy {
        let own = self.agents.get(agent).cloned().unwrap_or_else(|| deny_all(&format!("unknown agent {agent}")));
        let definition = Definition { agent: agent.into(), shared: self.shared.clone(), own, guards: self.guards };
        with_limit(Policy::new(layout.clone(), definition), "policies", self.blocks.clone())
    }

    /// The agents of this book that `agent` of a later book is held to: its namesake, and the default
    /// agent if it is new or has taken the default's place.
    pub fn counterparts<'a>(&'a self, agent: &'a str, later: &RuleBook) -> impl Iterator<Item = &'a str> {
        let is_known = self.agents.contains_key(agent);
        let stands_in = !is_known || (agent == later.default_agent && agent != self.default_agent);
        is_known.then_some(agent).into_iter().chain(stands_in.then_some(self.default_agent.as_str()))
    }
}

fn deny_all(why: &str) -> Vec<Rule> {
    vec![Rule::new("*", "*", Effect::Deny, Origin::named(why))]
}

fn with_limit(policy: Policy, name: &str, rules: Vec<Rule>) -> Policy {
    if rules.is_empty() { policy } else { policy.with_limit(name, rules) }
}

/// Policies are built when first asked for.
pub(crate) struct Policies {
    pub layout: Arc<Layout>,
    pub book: RuleBook,
    /// Books that limit this one, each with the limit's name.
    limits: Vec<(&'static str, RuleBook)>,
    built: Mutex<HashMap<String, Policy>>,
}

impl Policies {
    pub fn new(layout: Arc<Layout>, mut book: RuleBook, mut limits: Vec<(&'static str, RuleBook)>) -> Self {
        book.guards |= limits.iter().any(|(_, limit)| limit.guards);
        book.fence |= limits.iter().any(|(_, limit)| limit.fence);
        limits.retain(|(_, limit)| *limit != book);
        Self { layout, book, limits, built: Mutex::default() }
    }

    pub fn of(&self, agent: &str) -> Policy {
        let build = || {
            let mut policy = self.book.policy(&self.layout, agent);
            for (name, limit) in &self.limits {
                for counterpart in limit.counterparts(agent, &self.book) {
                    policy = policy.held_to(name, &limit.policy(&self.layout, counterpart));
                }
            }
            policy
        };
        self.built.lock().entry(agent.into()).or_insert_with(build).clone()
    }

    pub fn of_subagent(&self, agent: &str) -> Policy {
        let blocks = self.books().flat_map(|book| book.subagent_blocks.clone()).collect();
        with_limit(self.of(agent), "primary_tools", blocks)
    }

    fn books(&self) -> impl Iterator<Item = &RuleBook> {
        [&self.book].into_iter().chain(self.limits.iter().map(|(_, limit)| limit))
    }

    /// Saves the books in force, beside any that another process has saved since these were loaded.
    pub fn hold(&self, place: &Place) -> Result<()> {
        let mut held = held_books(place)?;
        for book in self.books() {
            if !held.contains(book) {
                held.push(book.clone());
            }
        }
        let path = hold_file(place);
        files::write(&path, &serde_json::to_vec(&held).map_err(|problem| files::error(&path, problem))?)
    }
}

fn hold_file(place: &Place) -> PathBuf {
    place.data.join("held-rules.json")
}

pub(crate) fn held_books(place: &Place) -> Result<Vec<RuleBook>> {
    let unreadable = |path: &Path, problem: &dyn std::fmt::Display| {
        let advice = "Check the project's config, then run `lanyard trust` to accept it as it is.";
        files::error(path, format!("The rules from before a command changed them cannot be read: {problem}. {advice}"))
    };
    let path = hold_file(place);
    match std::fs::read(&path) {
        Ok(bytes) => serde_json::from_slice(&bytes).map_err(|problem| unreadable(&path, &problem)),
        Err(problem) if files::is_absent(&problem) => Ok(Vec::new()),
        Err(problem) => Err(unreadable(&path, &problem)),
    }
}

pub(crate) fn release_hold(place: &Place) -> Result<()> {
    files::remove(&hold_file(place))
}
