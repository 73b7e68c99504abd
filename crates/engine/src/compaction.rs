//! Replacing old history with a summary. The agent and its rules are not part of history at all; the
//! user's own words and the todo list are carried over beside the summary, not through it.

use std::sync::Arc;

use lanyard_protocol::{Error, ErrorKind, Level, Message, Part, Result, Role, Status};

use crate::frame::{Frame, announcement};
use crate::side::{Aside, record_of};
use crate::tokens::{self, BYTES_PER_TOKEN};
use crate::tools::todo_list;
use crate::turn::Turn;

const DEFAULT_KEEP_TOKENS: u64 = 15_000;
const MAX_RESERVED_TOKENS: u64 = 20_000;
const MAX_QUOTED_TOKENS: u64 = 6_000;
const QUOTE: &str = "Earlier, the user wrote:\n";

#[derive(Clone, Copy, PartialEq)]
pub enum Cause {
    Request,
    Full,
    /// The provider refused the request as too long.
    Overflow,
}

impl Turn<'_> {
    /// True if the window is nearly full and compacting would free a real share of it. Without the
    /// second test, large instructions would have us compact, and pay, at every step.
    pub fn needs_compaction(&self, frame: &Frame) -> bool {
        let settings = &self.run.setup.config.compaction;
        let limit = frame.model.input_limit;
        let configured =
            settings.reserved.or(settings.reserved_percent.map(|percent| (limit as f64 * percent / 100.0) as u64));
        let reserved = configured.unwrap_or(MAX_RESERVED_TOKENS.min(limit / 8)).min(limit / 2);
        let used = tokens::in_request(frame, &self.window);
        if !settings.auto || used < limit - reserved {
            return false;
        }
        let freed = self.compactable(self.tail_start(frame));
        // The provider's count goes with the history that it was for, so what is left is an estimate.
        freed >= limit / 8 || (used > limit && freed > 0 && tokens::estimate(frame, &self.window) < limit + freed)
    }

    /// Some servers cut an overlong prompt silently, so one that is known not to fit is never sent.
    pub fn check_fit(&self, frame: &Frame) -> Result<()> {
        let (used, limit) = (tokens::in_request(frame, &self.window), frame.model.input_limit);
        if used <= limit {
            return Ok(());
        }
        Err(self
            .overflow_error(frame, &format!("It needs about {used} tokens, and {} takes {limit}.", frame.model_name)))
    }

    pub fn overflow_error(&self, frame: &Frame, detail: &str) -> Error {
        let shares = tokens::shares(frame, &self.window);
        let largest: Vec<String> =
            shares.iter().take(3).map(|(name, tokens)| format!("{name} ({tokens} tokens)")).collect();
        let advice = if self.run.setup.config.compaction.auto { "Shorten those" } else { "Compact the session" };
        let message = format!(
            "The request does not fit the model's window. {detail} The largest parts are {}. {advice}, or choose a model with a larger window.",
            largest.join(", ")
        );
        Error::new(ErrorKind::Overflow, message)
    }

    pub async fn compact(&mut self, cause: Cause) -> Result<()> {
        let (run, frame) = (self.run, self.frame().await?);
        let tail = self.tail_start(&frame);
        match (self.compactable(tail), cause) {
            (0, Cause::Overflow) => {
                return Err(self.overflow_error(&frame, "The provider refused it, and there is no history to compact."));
            }
            (0, _) => return Err(Error::new(ErrorKind::Invalid, "There is nothing to compact yet.")),
            _ => run.set_status(Status::Compacting),
        }
        let (old, kept) = self.window.split_at(tail);
        let mut aside = Aside::new(&run.engine, &run.setup, "compaction", &run.id, frame.model_name.clone())?;
        let summary =
            run.unless_stopped(aside.digest(&record_of(old), &mut |progress| run.show_progress(progress))).await?;

        let keep_from = kept.first().map(|message| message.id.clone());
        let mut parts = vec![Part::Compaction { summary, auto: cause != Cause::Request, keep_from }];
        let room = MAX_QUOTED_TOKENS.min(frame.model.input_limit / 10).min(tokens::in_messages(old) / 2).max(256);
        parts.extend(quotes(old, room as usize * BYTES_PER_TOKEN));
        parts.extend(todo_list(&run.session()?.todos).map(Part::note));
        parts.extend(announcement(None, &frame.agent).map(Part::note));
        let message = Message::new(run.id.clone(), Role::User, &frame.agent.name, frame.model_name.clone(), parts);
        run.tree.lock().cost += aside.cost;

        let before = tokens::in_request(&frame, &self.window);
        let message = run.engine.record(Message { usage: aside.usage, cost: aside.cost, ..message })?;
        self.window.splice(..tail, [message]);
        self.restore_seen();
        let after = tokens::in_request(&frame, &self.window);
        run.notice(Level::Info, format!("Compacted the conversation from about {before} tokens to {after}."));
        run.set_status(Status::Busy);
        Ok(())
    }

    /// Where the messages start that are kept word for word: the last prompt if it is unanswered, and
    /// before it as many as fit the budget. That is at most a quarter of history, so compacting always
    /// gains, and of the window, so what is left fits.
    fn tail_start(&self, frame: &Frame) -> usize {
        let configured = self.run.setup.config.compaction.keep_tokens.unwrap_or(DEFAULT_KEEP_TOKENS);
        let mut budget = configured.min(tokens::in_messages(&self.window).min(frame.model.input_limit) / 4);
        let answered =
            self.window.iter().rposition(|message| message.role == Role::Assistant).map_or(0, |last| last + 1);
        // An earlier prompt that was too long to send must not stand in the way for ever.
        let mut start =
            answered + self.window[answered..].iter().rposition(|message| message.starts_turn()).unwrap_or(0);
        while start > 1
            && let Some(left) = budget.checked_sub(tokens::in_messages(&self.window[start - 1..start]))
        {
            (start, budget) = (start - 1, left);
        }
        start
    }

    /// The tokens before `tail` that no summary stands for yet.
    fn compactable(&self, tail: usize) -> u64 {
        let is_summary = |message: &Arc<Message>| matches!(message.parts.first(), Some(Part::Compaction { .. }));
        let start = usize::from(self.window.first().is_some_and(is_summary));
        self.window.get(start..tail).map_or(0, tokens::in_messages)
    }
}

/// What the user wrote in `old`, within `room` bytes: their first message, which set the task, and
/// then the latest ones.
fn quotes(old: &[Arc<Message>], mut room: usize) -> Vec<Part> {
    let by_user = old.iter().filter(|message| message.role == Role::User).flat_map(|message| &message.parts);
    let said: Vec<&str> = by_user
        .filter_map(|part| match part {
            Part::Text { text, .. } => Some(text.as_str()),
            Part::Note { text } => text.strip_prefix(QUOTE),
            _ => None,
        })
        .collect();
    let longest = room / 2;
    let mut chosen = Vec::new();
    for index in (0..said.len().min(1)).chain((1..said.len()).rev()) {
        let text = &said[index][..said[index].floor_char_boundary(longest)];
        if let Some(left) = room.checked_sub(text.len() + QUOTE.len()) {
            room = left;
            chosen.push((index, text));
        }
    }
    chosen.sort_unstable();
    chosen
        .into_iter()
        .map(|(index, text)| Part::note(format!("{QUOTE}{text}{}", if text == said[index] { "" } else { "…" })))
        .collect()
}
