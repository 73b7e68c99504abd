//! Starting points for a new agent's rules.

use lanyard_protocol::Effect::{Allow, Ask, Deny};
use lanyard_protocol::Rule;

use crate::builtin::{LOOKING, NOTHING, Row, rules};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Posture {
    Audit,
    ReadOnly,
    Gated,
    Open,
}

const AUDIT: &[Row] = &[
    ("edit", "*", Deny),
    ("task", "*", Deny),
    ("network", "*", Deny),
    ("bash", "*", Deny),
    ("bash", "git blame *", Allow),
    ("bash", "git diff *", Allow),
    ("bash", "git log *", Allow),
    ("bash", "git ls-files *", Allow),
    ("bash", "git rev-parse *", Allow),
    ("bash", "git shortlog *", Allow),
    ("bash", "git show *", Allow),
    ("bash", "git status *", Allow),
    ("bash", "*--output*", Deny),
    ("bash", "*>*", Deny),
];

impl Posture {
    pub const ALL: [Self; 4] = [Self::Audit, Self::ReadOnly, Self::Gated, Self::Open];

    pub fn name(self) -> &'static str {
        match self {
            Self::Audit => "audit",
            Self::ReadOnly => "read-only",
            Self::Gated => "gated",
            Self::Open => "open",
        }
    }

    pub fn meaning(self) -> &'static str {
        match self {
            Self::Audit => "no edits, no subagents, no web; only git commands that read",
            Self::ReadOnly => "no edits; commands run, and what they write is thrown away",
            Self::Gated => "edits, commands and the web ask first",
            Self::Open => "no rules of its own, like build",
        }
    }

    /// The rules to put under the agent's name. Those of one action stand together.
    pub fn rules(self) -> Vec<Rule> {
        let groups: &[&[Row]] = match self {
            Self::Audit => &[NOTHING, LOOKING, AUDIT],
            Self::ReadOnly => &[&[("edit", "*", Deny)]],
            Self::Gated => {
                &[&[("edit", "*", Ask), ("bash", "*", Ask), ("webfetch", "*", Ask), ("websearch", "*", Ask)]]
            }
            Self::Open => &[],
        };
        rules(&format!("posture {}", self.name()), groups)
    }
}
