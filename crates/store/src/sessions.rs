use std::sync::Arc;

use lanyard_protocol::command::SessionFilter;
use lanyard_protocol::{Error, ErrorKind, Message, Result, Session, SessionId};
use rusqlite::{Connection, params};

use crate::fault::Fault;
use crate::messages::{Origin, save_message};
use crate::{Store, connection, execute, select, sql_limit};

/// Names the session `?1` and all its descendants `family`.
pub(crate) const FAMILY: &str = "WITH RECURSIVE family(id) AS \
    (SELECT ?1 UNION SELECT sessions.id FROM sessions JOIN family ON sessions.parent = family.id)";

impl Store {
    pub fn save_session(&self, session: &Session) -> Result<()> {
        self.write(|db| save_session(db, session))
    }

    /// Adds a whole new session at once, as a fork or an import does.
    pub fn insert(&self, session: &Session, messages: &[Arc<Message>]) -> Result<()> {
        self.write(|db| {
            if db.prepare("SELECT 1 FROM sessions WHERE id = ?1")?.exists([session.id.as_str()])? {
                return Err(Error::new(ErrorKind::Conflict, format!("Session {} exists already.", session.id)).into());
            }
            save_session(db, session)?;
            messages.iter().try_for_each(|message| save_message(db, message, Origin::Copied))
        })
    }

    pub fn session(&self, id: &SessionId) -> Result<Session> {
        let mut found = self.read(|db| select(db, "SELECT body FROM sessions WHERE id = ?1", [id.as_str()]))?;
        found.pop().ok_or_else(|| no_such_session(id))
    }

    /// Most recently used first. A search finds the sessions that have every word somewhere, in any case.
    pub fn sessions(&self, filter: &SessionFilter) -> Result<Vec<Session>> {
        let search = filter.search.as_deref().unwrap_or_default().to_lowercase();
        let words: Vec<&str> = search.split_whitespace().collect();
        // Spelt out in the statement, so that SQLite can use the index.
        let parent = if filter.roots_only || filter.parent.is_some() { "parent IS ?1" } else { "?1 IS NULL" };
        let has_words = if words.is_empty() {
            "?4 IS NOT NULL"
        } else {
            "NOT EXISTS (SELECT 1 FROM json_each(?4) AS word WHERE NOT instr(sessions.words, word.value) \
             AND NOT EXISTS (SELECT 1 FROM messages WHERE session = sessions.id AND instr(messages.words, word.value)))"
        };
        let sql = format!(
            "SELECT body FROM sessions WHERE {parent} AND updated >= ?2 AND {has_words} \
             ORDER BY updated DESC, rowid DESC LIMIT ?3"
        );
        let parent = filter.parent.as_ref().map(SessionId::as_str);
        let since = filter.updated_since.unwrap_or(i64::MIN);
        self.read(|db| {
            select(db, &sql, params![parent, since, sql_limit(filter.limit), serde_json::to_string(&words)?])
        })
    }

    /// Deletes the session and its descendants, with their messages, decisions and grants, and returns them.
    pub fn delete_session(&self, id: &SessionId) -> Result<Vec<Session>> {
        let deleted: Vec<Session> = self.write(|db| {
            let deleted = select(db, &format!("{FAMILY} SELECT body FROM sessions WHERE id IN family"), [id.as_str()])?;
            // People delete a session to be rid of what is in it, so freed pages are wiped.
            db.pragma_update(None, "secure_delete", true)?;
            for rows in
                ["messages WHERE session", "decisions WHERE session", "grants WHERE session", "sessions WHERE id"]
            {
                execute(db, &format!("{FAMILY} DELETE FROM {rows} IN family"), [id.as_str()])?;
            }
            Ok(deleted)
        })?;
        if deleted.is_empty() {
            return Err(no_such_session(id));
        }
        // The deletion is committed; what follows only tidies up.
        let _ = connection::empty_log(&self.connection.lock());
        for session in &deleted {
            let _ = std::fs::remove_file(self.lock_path(&session.id));
        }
        Ok(deleted)
    }
}

fn save_session(db: &Connection, session: &Session) -> Result<(), Fault> {
    let body = serde_json::to_string(session).map_err(|_| {
        let folder = session.directory.display();
        Error::new(
            ErrorKind::Invalid,
            format!("The name of {folder} is not valid UTF-8. Rename the folder to work in it."),
        )
    })?;
    let parent = session.parent.as_ref().map(SessionId::as_str);
    let sql = "INSERT INTO sessions (id, parent, updated, words, body) VALUES (?1, ?2, ?3, ?4, ?5) \
               ON CONFLICT (id) DO UPDATE SET parent = ?2, updated = ?3, words = ?4, body = ?5";
    execute(db, sql, params![session.id.as_str(), parent, session.updated, session.title.to_lowercase(), body])?;
    Ok(())
}

fn no_such_session(id: &SessionId) -> Error {
    Error::new(
        ErrorKind::NotFound,
        format!("This project has no session {id}. `lanyard session list` shows its sessions."),
    )
}
