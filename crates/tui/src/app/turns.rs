//! Going back over a session: undo, redo, the timeline, the diff and compaction.

use lanyard_protocol::command::{Compact, History, Interrupt, Redo, ShowDiff, Undo};
use lanyard_protocol::text::headline;
use lanyard_protocol::{Level, MessageId, OnConflict, SessionId, UndoReport};

use super::App;
use super::dialogs::{DialogId, Layer};
use crate::conversation::Goal;
use crate::layers::{Item, Picker, Review, Signal};
use crate::text::words;

/// An undo from a message, by default the last, or a redo.
#[derive(Clone)]
enum Rewind {
    Undo(Option<MessageId>),
    Redo,
}

impl App {
    pub(super) fn undo(&mut self, from: Option<MessageId>) {
        let Some(session) = self.require_session() else { return };
        if self.conversation().work.is_some() {
            self.send(Interrupt { session: session.clone() }, |app, queued| app.draft.restore(queued));
        }
        self.rewind(session, Rewind::Undo(from), OnConflict::Stop);
    }

    pub(super) fn redo(&mut self) {
        self.require_session().into_iter().for_each(|session| self.rewind(session, Rewind::Redo, OnConflict::Stop));
    }

    fn rewind(&mut self, id: SessionId, rewind: Rewind, on_conflict: OnConflict) {
        let (session, asked) = (id.clone(), rewind.clone());
        let then = move |app: &mut Self, report: UndoReport| match report.applied {
            true => app.rewound(&id, &asked, report),
            false => app.settle_conflicts(id, asked, &report.conflicts),
        };
        match rewind {
            Rewind::Undo(from) => self.send(Undo { session, from, preview: false, on_conflict }, then),
            Rewind::Redo => self.send(Redo { session, all: false, preview: false, on_conflict }, then),
        }
    }

    fn rewound(&mut self, id: &SessionId, rewind: &Rewind, mut report: UndoReport) {
        if self.draft.refilled.take().is_some_and(|text| text == self.draft.text()) {
            self.draft.set("");
        }
        if let Rewind::Redo = rewind {
            self.toast(
                Level::Info,
                match report.files.len() {
                    0 => "Redone.".into(),
                    count => format!("Redone, with {}.", words::count(count, "file")),
                },
            );
            report.files.clear();
        }
        if let Some(prompt) = report.prompt.take() {
            self.draft.restore(vec![prompt.clone()]);
            self.draft.refilled = Some(prompt);
        }
        if let Some(conversation) = self.conversation_of(id) {
            conversation.set_undo_report(report);
            conversation.viewport.follow();
        }
    }

    fn settle_conflicts(&mut self, id: SessionId, rewind: Rewind, conflicts: &[String]) {
        let choices = vec![
            Item::new("", "Change nothing"),
            Item::new("skip", "Leave those files, and do the rest"),
            Item::new("overwrite", "Replace them too").note("your versions are kept in the snapshots"),
        ];
        let mut picker = Picker::new("You have changed these files since").with(choices);
        picker.intro = conflicts.join(", ");
        self.pick(picker, move |app, item| match &*item.id {
            "skip" => app.rewind(id.clone(), rewind.clone(), OnConflict::Skip),
            "overwrite" => app.rewind(id.clone(), rewind.clone(), OnConflict::Overwrite),
            _ => {}
        });
    }

    pub(super) fn pick_turn(&mut self) {
        let Some(session) = self.require_session() else { return };
        let mut picker = Picker::new("Timeline");
        (picker.enter, picker.keys, picker.detail_rows) =
            ("goes there", vec![("ctrl+z", "undoes"), ("ctrl+f", "forks")], 3);
        let dialog = self.open_picker(picker, |app, signal| match signal {
            Signal::Picked(item) => app.conversation_mut().viewport.goal = Some(Goal::Message(MessageId(item.id))),
            Signal::Key(key, Some(item)) => {
                app.close_dialog();
                if key.is_ctrl('z') {
                    app.undo(Some(MessageId(item.id)))
                } else {
                    app.fork(Some(MessageId(item.id)), &item.detail)
                }
            }
            _ => {}
        });
        let before = self.conversation().session().and_then(|session| session.undone_from.clone());
        self.fetch(History { session, before, limit: None }, move |app, messages| {
            let turns = messages.iter().rev().filter(|message| message.starts_turn()).map(|message| {
                let item = Item::new(&message.id, headline(&message.text(), 200));
                Item {
                    detail: message.text(),
                    ..item.aside(format!("{} · {}", message.agent, words::age(message.created)))
                }
            });
            app.fill(dialog, turns.collect());
        });
    }

    pub(super) fn review_changes(&mut self) {
        if self.require_session().is_some() {
            let dialog = self.open(Layer::Review(Review::default()));
            self.fetch_changes(dialog);
        }
    }

    /// A subagent's changes are recorded with the main session's.
    pub(super) fn fetch_changes(&mut self, dialog: DialogId) {
        let (Some(session), Some(Layer::Review(review))) = (self.main.id().cloned(), self.layer(dialog)) else {
            return;
        };
        let last_turn = review.last_turn;
        let show = move |app: &mut Self, turn| {
            app.fetch(ShowDiff { session, turn }, move |app, files| match app.layer(dialog) {
                Some(Layer::Review(review)) if review.last_turn == last_turn => review.fill(files),
                _ => {}
            });
        };
        let known = self.main.messages().rfind(|message| message.starts_turn()).map(|message| message.id.clone());
        match self.main.id().cloned() {
            Some(session) if last_turn && known.is_none() => {
                self.fetch(History { session, before: None, limit: None }, |app, messages| {
                    show(app, messages.iter().rfind(|message| message.starts_turn()).map(|message| message.id.clone()));
                })
            }
            _ => show(self, known.filter(|_| last_turn)),
        }
    }

    pub(super) fn compact(&mut self) {
        self.require_session().into_iter().for_each(|session| self.send(Compact { session }, |_, ()| {}));
    }
}
