//! The decision log, and standing grants.

use lanyard_protocol::{Error, ErrorKind, Grant, LogEntry, Result, SessionId};
use rusqlite::params;

use crate::sessions::FAMILY;
use crate::{Store, execute, select, sql_limit};

impl Store {
    pub fn log(&self, entry: &LogEntry) -> Result<()> {
        let sql = "INSERT INTO decisions (session, body) VALUES (?1, ?2)";
        self.write(|db| execute(db, sql, params![entry.session.as_str(), serde_json::to_string(entry)?]).map(drop))
    }

    /// Newest first. A session's decisions include those of its subagents.
    pub fn decisions(&self, session: Option<&SessionId>, limit: usize) -> Result<Vec<LogEntry>> {
        let sql = format!(
            "{FAMILY} SELECT body FROM decisions WHERE ?1 IS NULL OR session IN family ORDER BY position DESC LIMIT ?2"
        );
        self.read(|db| select(db, &sql, params![session.map(SessionId::as_str), sql_limit(Some(limit))]))
    }

    /// Oldest first.
    pub fn grants(&self) -> Result<Vec<Grant>> {
        self.read(|db| select(db, "SELECT body FROM grants ORDER BY position", []))
    }

    pub fn add_grant(&self, grant: &Grant) -> Result<()> {
        let sql = "INSERT INTO grants (id, session, body) VALUES (?1, ?2, ?3)";
        let session = grant.session.as_ref().map(SessionId::as_str);
        self.write(|db| execute(db, sql, params![grant.id, session, serde_json::to_string(grant)?]).map(drop))
    }

    pub fn revoke_grant(&self, id: &str) -> Result<()> {
        match self.write(|db| execute(db, "DELETE FROM grants WHERE id = ?1", [id]))? {
            0 => Err(Error::new(ErrorKind::NotFound, format!("This project has no grant {id}."))),
            _ => Ok(()),
        }
    }
}
