//! The policy that binds a session: its agent's rules, and the limits from the sessions above it.

use lanyard_config::Config;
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
        let Some(parent) = &session.parent else {
            let policy = limited(config.policy(config.agent(&session.agent)?), session.rung, &session.limit);
            let (root, limit) = (session.id.clone(), session.limit.clone());
            return Ok(Self { policy, rung: session.rung, root, depth: 0, ceiling: None, limit });
        };
        Self::of(engine, config, &engine.store()?.session(parent)?)?.child(config, session, Rules::ParentsToo)
    }

    /// The scope of a session right below this one.
    pub fn child(&self, config: &Config, session: &Session, rules: Rules) -> Result<Self> {
        let ceiling = if rules == Rules::Own { self.ceiling.clone() } else { Some(self.policy.clone()) };
        let rung = Rung::ALL.into_iter().find(|lowest| [self.rung, session.rung].contains(&Some(*lowest)));
        let limit = [&self.limit[..], &session.limit].concat();
        let own = config.subagent_policy(config.agent(&session.agent)?);
        let policy = limited(ceiling.iter().fold(own, Policy::under), rung, &limit);
        Ok(Self { policy, rung, root: self.root.clone(), depth: self.depth + 1, ceiling, limit })
    }

    /// Whether the user has changed nothing between taking the two.
    pub fn is_like(&self, other: &Self) -> bool {
        self.policy.agent() == other.policy.agent() && self.rung == other.rung && self.limit == other.limit
    }
}

fn limited(policy: Policy, rung: Option<Rung>, limit: &[Rule]) -> Policy {
    let policy = rung.into_iter().fold(policy, Policy::with_rung);
    if limit.is_empty() { policy } else { policy.with_limit("this session's rules", limit.to_vec()) }
}
