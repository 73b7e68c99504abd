use std::sync::Arc;

use lanyard_protocol::{Error, ErrorKind, Message, MessageId, Millis, ModelRef, Part, Result, SessionId, Usage};
use rusqlite::{Connection, OptionalExtension, params};
use serde::{Deserialize, Serialize};

use crate::fault::Fault;
use crate::{Store, execute, select, sql_limit};

/// What one request to a model used.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Spend {
    pub time: Millis,
    pub agent: String,
    pub model: ModelRef,
    pub usage: Usage,
    pub cost: f64,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Origin {
    Live,
    Copied,
}

impl Store {
    /// Adds the message, or replaces it in the place where it was first saved.
    pub fn save_message(&self, message: &Message) -> Result<()> {
        self.write(|db| save_message(db, message, Origin::Live))
    }

    /// The last `limit` messages before `before`, oldest first.
    pub fn messages(
        &self,
        session: &SessionId,
        before: Option<&MessageId>,
        limit: Option<usize>,
    ) -> Result<Vec<Arc<Message>>> {
        self.read(|db| {
            let end = before.map_or(Ok(i64::MAX), |before| required_position(db, session, before))?;
            let sql = "SELECT body FROM messages WHERE session = ?1 AND position < ?2 ORDER BY position DESC LIMIT ?3";
            let mut messages = select(db, sql, params![session.as_str(), end, sql_limit(limit)])?;
            messages.reverse();
            Ok(messages)
        })
    }

    /// The ids of a session's messages, turn by turn. Steps of the model, which are nearly all of a long
    /// session, are known by what they spent and are not decoded.
    pub fn turns(&self, session: &SessionId) -> Result<Vec<Vec<MessageId>>> {
        let sql = "SELECT concat('[', json_quote(id), ',', iif(spend IS NULL, body, 'null'), ']') \
                   FROM messages WHERE session = ?1 ORDER BY position";
        let rows: Vec<(MessageId, Option<Box<Message>>)> = self.read(|db| select(db, sql, [session.as_str()]))?;
        let turns = rows.chunk_by(|_, (_, next)| !next.as_ref().is_some_and(|next| next.starts_turn()));
        Ok(turns.map(|turn| turn.iter().map(|(id, _)| id.clone()).collect()).collect())
    }

    /// What the model is sent: the last compaction, the messages that it keeps, and all later ones.
    pub fn window(&self, session: &SessionId) -> Result<Vec<Arc<Message>>> {
        self.read(|db| {
            let sql = "SELECT body FROM messages WHERE session = ?1 AND compaction ORDER BY position DESC LIMIT 1";
            let mut window: Vec<Arc<Message>> = select(db, sql, [session.as_str()])?;
            let mut start = 0;
            if let Some(compaction) = window.first() {
                let kept = compaction.parts.iter().find_map(|part| match part {
                    Part::Compaction { keep_from, .. } => keep_from.as_ref(),
                    _ => None,
                });
                let kept = kept.map(|id| position(db, session, id)).transpose()?.flatten();
                start = kept.map_or_else(|| required_position(db, session, &compaction.id), Ok)?;
            }
            let sql = "SELECT body FROM messages WHERE session = ?1 AND position >= ?2 AND NOT compaction \
                       ORDER BY position";
            window.extend(select(db, sql, params![session.as_str(), start])?);
            Ok(window)
        })
    }

    /// Removes `from` and every later message, and returns their ids in order.
    pub fn remove_messages_from(&self, session: &SessionId, from: &MessageId) -> Result<Vec<MessageId>> {
        self.write(|db| {
            let Some(start) = position(db, session, from)? else { return Ok(Vec::new()) };
            let range = params![session.as_str(), start];
            let sql = "SELECT json_quote(id) FROM messages WHERE session = ?1 AND position >= ?2 ORDER BY position";
            let removed = select(db, sql, range)?;
            execute(db, "DELETE FROM messages WHERE session = ?1 AND position >= ?2", range)?;
            Ok(removed)
        })
    }

    /// Every request of every session. One that forks or imports have copied is counted once.
    pub fn spending(&self) -> Result<Vec<Spend>> {
        let sql = "SELECT spend FROM messages WHERE spend NOT NULL AND copied \
                   EXCEPT SELECT spend FROM messages WHERE spend NOT NULL AND NOT copied \
                   UNION ALL SELECT spend FROM messages WHERE spend NOT NULL AND NOT copied";
        self.read(|db| select(db, sql, []))
    }
}

pub(crate) fn save_message(db: &Connection, message: &Message, origin: Origin) -> Result<(), Fault> {
    let compaction = message.parts.iter().any(|part| matches!(part, Part::Compaction { .. }));
    let spend = (message.usage != Usage::default() || message.cost != 0.0).then(|| Spend {
        time: message.created,
        agent: message.agent.clone(),
        model: message.model.clone(),
        usage: message.usage,
        cost: message.cost,
    });
    let spend = spend.as_ref().map(serde_json::to_string).transpose()?;
    let words = message.calls().fold(message.text(), |words, call| words + "\n" + &call.title).to_lowercase();
    let body = serde_json::to_string(message)?;
    let sql = "INSERT INTO messages (session, id, compaction, copied, spend, words, body) \
               VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7) \
               ON CONFLICT (session, id) DO UPDATE SET compaction = ?3, spend = ?5, words = ?6, body = ?7";
    let copied = origin == Origin::Copied;
    execute(db, sql, params![message.session.as_str(), message.id.as_str(), compaction, copied, spend, words, body])?;
    Ok(())
}

fn position(db: &Connection, session: &SessionId, id: &MessageId) -> Result<Option<i64>, Fault> {
    let mut statement = db.prepare_cached("SELECT position FROM messages WHERE session = ?1 AND id = ?2")?;
    Ok(statement.query_row([session.as_str(), id.as_str()], |row| row.get(0)).optional()?)
}

fn required_position(db: &Connection, session: &SessionId, id: &MessageId) -> Result<i64, Fault> {
    let missing = || Error::new(ErrorKind::NotFound, format!("Session {session} has no message {id}.")).into();
    position(db, session, id)?.ok_or_else(missing)
}
