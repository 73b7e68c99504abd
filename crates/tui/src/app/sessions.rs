//! Making, resuming, switching and naming the main session.

use lanyard_protocol::command::{
    CreateSession, DeleteSession, ForkSession, GetActivity, GetSession, History, ListSessions, SessionChanges,
    SessionFilter, SessionOptions, UpdateSession,
};
use lanyard_protocol::text::headline;
use lanyard_protocol::{Activity, Level, MessageId, Result, Role, Session, SessionId};

use super::dialogs::DialogId;
use super::{App, Choice, Effect};
use crate::Resume;
use crate::conversation::{Conversation, PAGE};
use crate::editor::Editor;
use crate::layers::{Item, Picker, Signal};
use crate::text::{Line, words};
use crate::theme::Ink;

const SESSIONS_LISTED: usize = 200;

pub type Waiting = Box<dyn FnOnce(&mut App, Result<SessionId>)>;

fn latest(limit: usize, search: Option<String>) -> ListSessions {
    ListSessions { filter: SessionFilter { roots_only: true, limit: Some(limit), search, ..SessionFilter::default() } }
}

impl App {
    /// Opens the session that the command line names, if it names one.
    pub(super) fn resume(&mut self) {
        match self.start.resume.clone() {
            Resume::New => return,
            Resume::Last => {
                self.try_send(latest(1, None), |app, found| app.resume_found(found.map(|mut found| found.pop())))
            }
            Resume::Session(session) => {
                self.try_send(GetSession { session }, |app, found| app.resume_found(found.map(Some)))
            }
        }
        (self.opening, self.main.has_earlier) = (Some(Vec::new()), true);
    }

    fn resume_found(&mut self, found: Result<Option<Session>>) {
        match found {
            Err(error) => return self.effects.push(Effect::Exit(Some(error))),
            Ok(Some(Session { id: session, .. })) if std::mem::take(&mut self.start.fork) => {
                return self
                    .try_send(ForkSession { session, before: None }, |app, fork| app.resume_found(fork.map(Some)));
            }
            Ok(Some(session)) => {
                let Choice { agent, model, rung } = self.choice.clone();
                let changes = SessionChanges { agent, model, rung, ..SessionChanges::default() };
                self.main.set_session(session.clone());
                self.visited.insert(session.id.clone());
                self.update_session(session.id, changes);
                self.fetch_family();
            }
            Ok(None) => {
                self.main.has_earlier = false;
                self.main.note(Level::Info, "This project has no earlier session, so this is a new one.");
            }
        }
        self.opening.take().into_iter().flatten().for_each(|then| self.with_session(then));
    }

    /// Calls `then` with the shown session, which is made now if this is its first prompt.
    pub(super) fn with_session(&mut self, then: impl FnOnce(&mut Self, Result<SessionId>) + 'static) {
        if let Some(waiting) = &mut self.opening {
            return waiting.push(Box::new(then));
        }
        if let Some(id) = self.conversation().id().cloned() {
            return then(self, Ok(id));
        }
        self.opening = Some(vec![Box::new(then)]);
        let Choice { agent, model, rung } = self.choice.clone();
        self.try_send(
            CreateSession { options: SessionOptions { agent, model, rung, ..SessionOptions::default() } },
            |app, made| {
                if let Ok(session) = &made {
                    app.visited.insert(session.id.clone());
                    app.main.set_session(session.clone());
                }
                let id = made.map(|session| session.id);
                app.opening.take().into_iter().flatten().for_each(|then| then(app, id.clone()));
            },
        );
    }

    /// Tells the main session, if there is one, of a change that `choice` already shows.
    pub(super) fn change_session(&mut self, changes: SessionChanges) {
        self.policy = None;
        if let Some(waiting) = &mut self.opening {
            waiting.push(Box::new(|app, _| app.change_session(changes)));
        } else if let Some(id) = self.main.id().cloned() {
            self.update_session(id, changes);
        } else {
            self.fetch_policy();
        }
    }

    fn update_session(&mut self, session: SessionId, changes: SessionChanges) {
        self.try_send(UpdateSession { session, changes }, |app, updated| {
            match updated {
                Ok(session) => app.session_changed(session),
                Err(error) => app.report(error),
            }
            app.adopt_session();
            app.fetch_policy();
        });
    }

    /// The session's word is final, once it has heard of every change made here.
    pub(super) fn adopt_session(&mut self) {
        let Some(session) = self.main.session().filter(|_| self.link.is_settled()) else { return };
        let choice = Choice { agent: Some(session.agent.clone()), model: session.model.clone(), rung: session.rung };
        let before = std::mem::replace(&mut self.choice, choice);
        if (&before.agent, before.rung) != (&self.choice.agent, self.choice.rung) {
            self.fetch_policy();
        }
    }

    /// The old session goes on if it is running, and its asks still show.
    pub(super) fn new_session(&mut self) {
        if self.opening.is_none() {
            self.replace_main(Conversation::default());
            self.fetch_policy();
        }
    }

    pub(super) fn open_session(&mut self, session: SessionId) {
        self.send(GetSession { session }, Self::show_session);
    }

    fn show_session(&mut self, session: Session) {
        self.replace_main(Conversation::unread());
        self.visited.insert(session.id.clone());
        self.choice = Choice { agent: Some(session.agent.clone()), model: session.model.clone(), rung: session.rung };
        self.main.set_session(session);
        self.fetch_family();
        self.fetch_policy();
    }

    fn replace_main(&mut self, conversation: Conversation) {
        self.end_search();
        (self.main, self.viewed, self.policy) = (conversation, None, None);
        self.children.clear();
        self.progress.clear();
    }

    pub(super) fn open_recent(&mut self, index: usize) {
        self.send(latest(index + 1, None), move |app, sessions| {
            sessions.into_iter().skip(index).for_each(|session| app.show_session(session))
        });
    }

    pub(super) fn session_deleted(&mut self, id: &SessionId) {
        if self.main.id() == Some(id) {
            self.new_session();
        } else if self.children.remove(id).is_some() && self.viewed.as_ref() == Some(id) {
            self.view(None);
        }
    }

    /// After events were missed, nothing that was built from them can be trusted.
    pub(super) fn refetch_sessions(&mut self) {
        let Some(session) = self.main.id().cloned() else { return };
        self.children.values_mut().chain([&mut self.main]).for_each(Conversation::forget);
        self.fetch(GetSession { session }, Self::session_changed);
        self.fetch_family();
    }

    /// Fetches earlier messages when the view needs them: a page to scroll into, or all for a search.
    pub(super) fn fetch_earlier(&mut self) {
        let conversation = self.conversation_mut();
        let limit = conversation.viewport.goal.is_none().then_some(PAGE);
        let is_needed = conversation.has_earlier
            && !conversation.fetching
            && (conversation.viewport.is_near_start || limit.is_none());
        let Some(session) = conversation.id().cloned().filter(|_| is_needed) else { return };
        conversation.fetching = true;
        let before = conversation.earliest();
        self.try_fetch(History { session: session.clone(), before: before.clone(), limit }, move |app, page| {
            let is_awaited =
                |conversation: &&mut Conversation| conversation.fetching && conversation.earliest() == before;
            let Some(conversation) = app.conversation_of(&session).filter(is_awaited) else { return };
            let page = page.inspect_err(|error| conversation.note(Level::Error, &error.message)).unwrap_or_default();
            let has_earlier = Some(page.len()) == limit;
            conversation.add_earlier(page, has_earlier);
        });
    }

    /// `draft` is the prompt that the copy ends before.
    pub(super) fn fork(&mut self, before: Option<MessageId>, draft: &str) {
        let (Some(session), draft) = (self.require_session(), draft.to_owned()) else { return };
        self.send(ForkSession { session, before }, move |app, fork| {
            app.show_session(fork);
            app.draft.restore(Vec::from_iter((!draft.is_empty()).then_some(draft)));
            app.toast(Level::Info, "This is a fork. The original is unchanged, and the files are shared.");
        });
    }

    pub(super) fn rename(&mut self, session: SessionId, title: &str) {
        self.ask_for_text("Rename the session", "", Editor::with_text(title), |app, title| {
            app.set_title(session, title)
        });
    }

    pub(super) fn set_title(&mut self, session: SessionId, title: String) {
        let changes = SessionChanges { title: Some(title), ..SessionChanges::default() };
        self.send(UpdateSession { session, changes }, |app, session| {
            app.toast(Level::Info, format!("Renamed to “{}”.", session.title));
            app.top_dialog().into_iter().for_each(|dialog| app.list_sessions(dialog));
        });
    }

    pub(super) fn pick_session(&mut self) {
        let mut picker = Picker::new("Sessions");
        (picker.enter, picker.keys) = ("opens", vec![("ctrl+r", "renames"), ("ctrl+d", "deletes")]);
        (picker.empty, picker.detail_rows, picker.owner_searches) = ("This project has no sessions yet.", 4, true);
        let dialog = self.open_picker(picker, |app, signal| match (signal, app.top_dialog()) {
            (Signal::Picked(item), _) => app.open_session(SessionId(item.id)),
            (Signal::Searched, Some(dialog)) => app.list_sessions(dialog),
            (Signal::Selected(item), Some(dialog)) if item.detail.is_empty() => {
                app.preview_session(dialog, SessionId(item.id))
            }
            (Signal::Key(key, Some(item)), _) if key.is_ctrl('r') => app.rename(SessionId(item.id), &item.label),
            (Signal::Key(_, Some(item)), Some(dialog)) => app.confirm_delete(dialog, item),
            _ => {}
        });
        self.list_sessions(dialog);
    }

    fn list_sessions(&mut self, dialog: DialogId) {
        let Some(query) = self.picker(dialog).filter(|picker| picker.owner_searches).map(|picker| picker.query())
        else {
            return;
        };
        let search = Some(query.clone()).filter(|query| !query.trim().is_empty());
        self.fetch(latest(SESSIONS_LISTED, search), move |app, sessions| {
            app.fetch(GetActivity {}, move |app, activity| {
                if app.picker(dialog).is_some_and(|picker| picker.query() == query) {
                    app.fill(dialog, sessions.iter().map(|session| app.session_item(session, &activity)).collect());
                }
            });
        });
    }

    fn session_item(&self, session: &Session, activity: &Activity) -> Item {
        let mut waiting =
            activity.asks.iter().map(|ask| &ask.root).chain(activity.questions.iter().map(|form| &form.root));
        let state = if waiting.any(|root| *root == session.id) {
            Line::of("NEEDS YOU  ", Ink::Warning.bold())
        } else {
            Line::of(if activity.busy.iter().any(|(id, _)| *id == session.id) { "running  " } else { "" }, Ink::Primary)
        };
        let title = if session.title.is_empty() { "Untitled" } else { &session.title };
        let aside = state.with(format!("{} · {}", session.agent, words::age(session.updated)), Ink::Muted);
        Item { aside, is_current: self.main.id() == Some(&session.id), ..Item::new(&session.id, title) }
    }

    fn preview_session(&mut self, dialog: DialogId, session: SessionId) {
        self.try_fetch(History { session: session.clone(), before: None, limit: Some(8) }, move |app, messages| {
            let said = messages.unwrap_or_default().into_iter().filter(|message| !message.text().trim().is_empty());
            let speaker = |role| if role == Role::User { "›" } else { " " };
            let lines: Vec<String> =
                said.map(|message| format!("{} {}", speaker(message.role), headline(&message.text(), 160))).collect();
            if let Some(item) = app.picker(dialog).and_then(|picker| picker.item(session.as_str())) {
                item.detail = lines[lines.len().saturating_sub(2)..].join("\n");
            }
        });
    }

    fn confirm_delete(&mut self, dialog: DialogId, session: Item) {
        let mut picker = Picker::new("Delete this session?")
            .with(vec![Item::new("", "Keep it"), Item::new(session.id, "Delete it")]);
        picker.intro =
            format!("“{}” and its subagents would be gone for good. Your files stay as they are.", session.label);
        self.pick(picker, move |app, item| {
            if !item.id.is_empty() {
                app.send(DeleteSession { session: SessionId(item.id) }, move |app, ()| app.list_sessions(dialog));
            }
        });
    }
}
