//! One project's sessions, grants and decision log, in SQLite.
//!
//! Every call that writes is one transaction, so a killed process leaves all of it or none. Rows hold
//! the protocol's types as JSON, beside the few columns that queries need.

mod connection;
mod decisions;
mod fault;
mod lock;
mod messages;
mod schema;
mod sessions;

use std::path::{Path, PathBuf};

use lanyard_protocol::Result;
use parking_lot::Mutex;
use rusqlite::{Connection, Params, TransactionBehavior};
use serde::de::DeserializeOwned;

use crate::fault::Fault;
pub use crate::lock::SessionLock;
pub use crate::messages::Spend;

/// The database's name inside a project's data folder.
pub const FILE_NAME: &str = "sessions.db";

pub struct Store {
    path: PathBuf,
    connection: Mutex<Connection>,
}

impl Store {
    /// Opens the database in `folder`, creating or upgrading it as needed.
    pub fn open(folder: &Path) -> Result<Self> {
        let path = folder.join(FILE_NAME);
        let connection = connection::open(&path).map_err(|fault| fault.explain(&path))?;
        Ok(Self { path, connection: Mutex::new(connection) })
    }

    fn read<T>(&self, query: impl FnOnce(&Connection) -> Result<T, Fault>) -> Result<T> {
        self.transact(TransactionBehavior::Deferred, query)
    }

    /// Takes the write lock up front: SQLite waits for it there, but fails at once on a later upgrade.
    fn write<T>(&self, change: impl FnOnce(&Connection) -> Result<T, Fault>) -> Result<T> {
        self.transact(TransactionBehavior::Immediate, change)
    }

    fn transact<T>(
        &self,
        behavior: TransactionBehavior,
        work: impl FnOnce(&Connection) -> Result<T, Fault>,
    ) -> Result<T> {
        let attempt = || -> Result<T, Fault> {
            let mut connection = self.connection.lock();
            let transaction = connection.transaction_with_behavior(behavior)?;
            let value = work(&transaction)?;
            transaction.commit()?;
            Ok(value)
        };
        attempt().map_err(|fault| fault.explain(&self.path))
    }
}

impl Drop for Store {
    fn drop(&mut self) {
        // Everything is committed already, so a failure here only leaves the log longer.
        let _ = connection::shorten_log(self.connection.get_mut(), &self.path);
    }
}

/// Decodes the JSON in the first column of each row.
fn select<T: DeserializeOwned>(db: &Connection, sql: &str, params: impl Params) -> Result<Vec<T>, Fault> {
    let mut statement = db.prepare_cached(sql)?;
    let mut rows = statement.query(params)?;
    let mut values = Vec::new();
    while let Some(row) = rows.next()? {
        values.push(serde_json::from_str(row.get_ref(0)?.as_str().map_err(rusqlite::Error::from)?)?);
    }
    Ok(values)
}

fn execute(db: &Connection, sql: &str, params: impl Params) -> Result<usize, Fault> {
    Ok(db.prepare_cached(sql)?.execute(params)?)
}

/// SQLite reads a negative limit as none.
fn sql_limit(limit: Option<usize>) -> i64 {
    limit.and_then(|limit| i64::try_from(limit).ok()).unwrap_or(-1)
}
