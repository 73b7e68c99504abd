//! What the engine asks a person, what they answer, and the record of what was decided.

use std::ops::Range;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{AskId, Effect, FileDiff, MessageId, Millis, QuestionId, Rule, SessionId};

/// The verdict on one thing that a call needs: one path, one command of a line, one host.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Finding {
    pub action: String,
    pub resource: String,
    pub effect: Effect,
    /// The rule that won; unset where a safeguard decided, as for a line that cannot be analysed.
    pub rule: Option<Rule>,
    /// Why, in one sentence that names the rule, its origin and any limit.
    pub reason: String,
    /// The bytes of the command line that this is about.
    pub span: Option<Range<usize>>,
    /// The narrowest useful pattern for a grant; unset if no grant can cover it.
    pub grant: Option<String>,
    /// `--auto` may not approve it.
    pub needs_person: bool,
}

/// A call that waits for approval.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Ask {
    pub id: AskId,
    pub session: SessionId,
    /// The top of the subagent tree, whose queue this is in.
    pub root: SessionId,
    pub message: MessageId,
    pub call: String,
    pub agent: String,
    pub tool: String,
    pub title: String,
    pub preview: Preview,
    /// Only the parts that need approval.
    pub findings: Vec<Finding>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Preview {
    #[default]
    None,
    Diff {
        files: Vec<FileDiff>,
    },
    Command {
        line: String,
    },
    Text {
        text: String,
    },
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Answer {
    Once,
    /// `patterns` replace the findings' own `grant` patterns, one for each finding; empty keeps them.
    Always {
        scope: GrantScope,
        patterns: Vec<String>,
    },
    /// Without a note the turn ends; with one the model reads it and goes on.
    Reject {
        note: Option<String>,
    },
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum GrantScope {
    Session,
    Project,
}

/// A standing yes. It belongs to one agent and only ever turns ask into allow.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Grant {
    pub id: String,
    pub agent: String,
    pub action: String,
    pub pattern: String,
    /// The root session that it lasts for; unset for the whole project.
    pub session: Option<SessionId>,
    pub created: Millis,
}

/// Who answers asks.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Answerer {
    #[default]
    Person,
    /// `--auto`, with a person for what it may not approve.
    AutoThenPerson,
    /// `--auto` in a headless run: what it may not approve is rejected.
    Auto,
    /// A headless run: every ask is rejected at once.
    Nobody,
}

/// What became of a call at the gate.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Decision {
    pub ruling: Ruling,
    /// The findings that decided it.
    pub findings: Vec<Finding>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Ruling {
    Allowed,
    /// Allowed by a saved grant.
    Granted,
    /// Approved by `--auto` or the rung.
    Auto,
    /// Approved by a person.
    Approved,
    Denied,
    /// Rejected by a person.
    Rejected,
    /// An ask with nobody to answer it.
    Unanswered,
}

impl Ruling {
    pub fn permits(self) -> bool {
        matches!(self, Self::Allowed | Self::Granted | Self::Auto | Self::Approved)
    }

    pub fn words(self) -> &'static str {
        match self {
            Self::Allowed => "allowed",
            Self::Granted => "allowed by a grant",
            Self::Auto => "approved automatically",
            Self::Approved => "approved",
            Self::Denied => "denied",
            Self::Rejected => "rejected",
            Self::Unanswered => "rejected, nobody to ask",
        }
    }
}

/// One line of the decision log.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct LogEntry {
    pub time: Millis,
    pub session: SessionId,
    pub agent: String,
    pub tool: String,
    pub title: String,
    pub decision: Decision,
}

/// Questions that the model puts to the user.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct QuestionForm {
    pub id: QuestionId,
    pub session: SessionId,
    pub root: SessionId,
    pub message: MessageId,
    pub call: String,
    pub agent: String,
    pub questions: Vec<Question>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Question {
    pub question: String,
    #[serde(default)]
    pub header: String,
    #[serde(default)]
    pub options: Vec<Choice>,
    #[serde(default)]
    pub multiple: bool,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Choice {
    pub label: String,
    #[serde(default)]
    pub description: String,
}
