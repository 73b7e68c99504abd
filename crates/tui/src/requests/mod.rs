//! What waits for the user: asks, questions and the trust prompt, in one queue for all subagents.

mod ask;
mod guard;
mod questions;
mod trust;

use std::collections::VecDeque;

use lanyard_protocol::{AgentInfo, Answer, Ask, AskId, QuestionForm, QuestionId, SessionId};
use tokio::time::Instant;

use self::ask::AskForm;
pub use self::guard::Route;
use self::guard::{Claim, Guard};
use self::questions::Questions;
use self::trust::Trust;
use crate::keys::{Code, Key, Keymap};
use crate::text::panel::{Picture, Scroll, flow};
use crate::text::words::Places;
use crate::text::{Line, Style};
use crate::theme::Ink;

pub enum Form {
    Ask(AskForm),
    Questions(Questions),
    Trust(Trust),
}

pub enum Reaction {
    Ignored,
    Handled,
    Answered(Response),
}

pub enum Response {
    Ask(AskId, Answer),
    Questions(QuestionId, Option<Vec<Vec<String>>>),
    Trust(bool),
}

/// The room and the circumstances that a form is drawn in.
pub struct Stage<'a> {
    pub width: usize,
    /// The rows that it should keep to, and those that it may take when enlarged.
    pub height: usize,
    pub full_height: usize,
    /// Whether keys go to it.
    pub is_active: bool,
    /// A subagent is shown, so Esc goes to its parent and leaves the form waiting.
    pub is_in_child: bool,
    /// Whose it is, if not the main session's, and `1 of 2` if others wait.
    pub position: Line,
    /// For the bottom edge: how to reach it, if it is not active.
    pub hint: Line,
    pub agents: &'a [AgentInfo],
    pub places: &'a Places,
}

impl Stage<'_> {
    /// The hint for Esc, which otherwise `does` this.
    fn escape(&self, does: &'static str) -> (&'static str, &'static str) {
        ("esc", if self.is_in_child { "parent" } else { does })
    }
}

#[derive(Default)]
pub struct Requests {
    queue: VecDeque<Form>,
    pub guard: Guard,
}

impl Requests {
    pub fn iter(&self) -> impl Iterator<Item = &Form> {
        self.queue.iter()
    }

    pub fn front(&mut self) -> Option<&mut Form> {
        self.queue.front_mut()
    }

    pub fn len(&self) -> usize {
        self.queue.len()
    }

    pub fn is_empty(&self) -> bool {
        self.queue.is_empty()
    }

    /// False if it is already here.
    pub fn add(&mut self, form: Form) -> bool {
        if self.iter().any(|known| known.id() == form.id()) {
            return false;
        }
        if self.is_empty() {
            self.guard.restart(Instant::now());
        }
        self.queue.push_back(form);
        true
    }

    pub fn remove(&mut self, id: &str) {
        self.retain(|form| form.id() != id);
    }

    /// A key that was meant for one request never reaches the next.
    pub fn retain(&mut self, keep: impl Fn(&Form) -> bool) {
        if self.queue.front().is_some_and(|front| !keep(front)) {
            self.guard.restart(Instant::now());
        }
        self.queue.retain(keep);
    }
}

impl From<Ask> for Form {
    fn from(ask: Ask) -> Self {
        Self::Ask(AskForm::new(ask))
    }
}

impl From<QuestionForm> for Form {
    fn from(form: QuestionForm) -> Self {
        Self::Questions(Questions::new(form))
    }
}

impl Form {
    pub const TRUST: &str = "trust";

    pub fn trust(changes: Vec<String>) -> Self {
        Self::Trust(Trust::new(changes))
    }

    pub fn id(&self) -> &str {
        match self {
            Self::Ask(form) => form.ask.id.as_str(),
            Self::Questions(questions) => questions.form.id.as_str(),
            Self::Trust(_) => Self::TRUST,
        }
    }

    pub fn session(&self) -> Option<&SessionId> {
        match self {
            Self::Ask(form) => Some(&form.ask.session),
            Self::Questions(questions) => Some(&questions.form.session),
            Self::Trust(_) => None,
        }
    }

    /// One line, for a notification.
    pub fn summary(&self) -> String {
        match self {
            Self::Ask(form) => format!("{} {}", form.ask.agent, form.wish()),
            Self::Questions(questions) => format!("{} has a question", questions.form.agent),
            Self::Trust(_) => "Trust this project?".into(),
        }
    }

    /// How sure it must be that `key` was meant for the form; `None` if the form has no use for it.
    pub fn claim(&self, key: Key) -> Option<Claim> {
        match (self, key.character()) {
            (_, None) => Some(Claim::Now),
            (Self::Ask(form), Some(letter)) => form.claim(letter),
            (Self::Questions(questions), Some(letter)) => questions.claim(letter),
            (Self::Trust(_), Some(letter)) => Trust::claim(letter),
        }
    }

    /// Shows what a key that is being held back would choose.
    pub fn foresee(&mut self, key: Option<Key>) {
        let letter = key.and_then(Key::character);
        match self {
            Self::Ask(form) => form.foresee(letter),
            Self::Questions(questions) => questions.foresee(letter),
            Self::Trust(trust) => trust.foresee(letter),
        }
    }

    /// The text field, while one is open. It takes all typing.
    pub fn field(&mut self) -> Option<&mut crate::editor::Editor> {
        match self {
            Self::Ask(form) => form.field(),
            Self::Questions(questions) => questions.field.as_mut(),
            Self::Trust(_) => None,
        }
    }

    pub fn is_enlarged(&self) -> bool {
        matches!(self, Self::Ask(form) if form.is_enlarged)
    }

    pub fn scroll(&mut self) -> &mut Scroll {
        match self {
            Self::Ask(form) => &mut form.scroll,
            Self::Questions(questions) => &mut questions.scroll,
            Self::Trust(trust) => &mut trust.scroll,
        }
    }

    pub fn key(&mut self, key: Key, keymap: &Keymap) -> Reaction {
        match self {
            Self::Ask(form) => form.key(key, keymap),
            Self::Questions(questions) => questions.key(key, keymap),
            Self::Trust(trust) => trust.key(key),
        }
    }

    pub fn view(&mut self, stage: Stage) -> Picture {
        match self {
            Self::Ask(form) => form.view(stage),
            Self::Questions(questions) => questions.view(stage),
            Self::Trust(trust) => trust.view(stage),
        }
    }
}

/// A row of answers, each with its letter. The selected one is bracketed, so it shows without colour.
fn buttons(answers: &[(char, &str)], selected: usize, is_active: bool, width: usize) -> Vec<Line> {
    let button = |(index, (letter, label)): (usize, &(char, &str))| match is_active {
        true if index == selected => Line::of(format!("[{letter} {label}]"), Ink::Warning.badge()),
        true => Line::of(format!(" {letter} "), Ink::Warning.bold()).with(format!("{label} "), Style::PLAIN),
        false => Line::of(format!(" {letter} {label} "), Ink::Muted),
    };
    flow(answers.iter().enumerate().map(button), 1, width)
}

/// Scrolls for the arrow and page keys. False if the key is another, or there is nothing more that way.
fn scroll_by_key(scroll: &mut Scroll, key: Key) -> bool {
    match key.plain() {
        Some(Code::Up) => scroll.by(-1),
        Some(Code::Down) => scroll.by(1),
        Some(Code::PageUp) => scroll.by(-scroll.page()),
        Some(Code::PageDown) => scroll.by(scroll.page()),
        _ => false,
    }
}
