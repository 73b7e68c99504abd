//! The policy that binds a session: its agent's rules, and the limits from the sessions above it.

use lanyard_config::{Agent, Config};
use lanyard_policy::Policy;
use lanyard_protocol::{Result, Rule, Rung, Session, SessionId};

use crate::Engine;

#[derive(Clone)]
pub struct Scope {
    pub policy: Policy,
    pub rung: Option<Rung>,
    pub root: SessionId,
    pub depth: u32,
    /// The nearest ancestor that caps this session. A person who lets a subagent use its own rules
    /// frees it of this session's, never of those above.
    ceiling: Option<Policy>,
    /// What clients set for this session and those above it.
    limit: Vec<Rule>,
}

/// Whose rules a subagent runs under.
#[derive(Clone, Copy, PartialEq)]
pub enum Rules {
    /// The policy releases a subagent that its parent names.
    ParentsToo,
    Own,
}

impl Scope {
    pub fn of(engine: &Engine, config: &Config, session: &Session) -> Result<Self> {
        let agent = config.agent(&session.agent)?;
        let Some(parent) = &session.parent else {
            let policy = limited(config.policy(agent), session.rung, &session.limit);
            let (root, limit) = (session.id.clone(), session.limit.clone());
            return Ok(Self { policy, rung: session.rung, root, depth: 0, ceiling: None, limit });
        };
        let mut parent = Self::of(engine, config, &engine.store()?.session(parent)?)?;
        parent.limit.extend(session.limit.iter().cloned());
        Ok(parent.child(config, agent, Rules::ParentsToo))
    }

    pub fn child(&self, config: &Config, agent: &Agent, rules: Rules) -> Self {
        let ceiling = if rules == Rules::Own { self.ceiling.clone() } else { Some(self.policy.clone()) };
        let own = limited(config.subagent_policy(agent), self.rung, &self.limit);
        let policy = ceiling.iter().fold(own, Policy::under);
        Self { policy, ceiling, depth: self.depth + 1, ..self.clone() }
    }
}

fn limited(policy: Policy, rung: Option<Rung>, limit: &[Rule]) -> Policy {
    let policy = rung.into_iter().fold(policy, Policy::with_rung);
    if limit.is_empty() { policy } else { policy.with_limit("this session's rules", limit.to_vec()) }
}
