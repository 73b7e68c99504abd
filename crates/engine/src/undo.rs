//! Undo, redo and diffs.

use lanyard_protocol::{Error, ErrorKind, FileDiff, MessageId, OnConflict, Result, SessionId, UndoReport};

use crate::Engine;

impl Engine {
    pub(crate) async fn undo(&self, _: &SessionId, _: Option<MessageId>, _: bool, _: OnConflict) -> Result<UndoReport> {
        Err(not_built())
    }

    pub(crate) async fn redo(&self, _: &SessionId, _: bool, _: bool, _: OnConflict) -> Result<UndoReport> {
        Err(not_built())
    }

    pub(crate) async fn show_diff(&self, _: &SessionId, _: Option<MessageId>) -> Result<Vec<FileDiff>> {
        Err(not_built())
    }
}

fn not_built() -> Error {
    Error::new(ErrorKind::Internal, "Undo is not built yet.")
}
