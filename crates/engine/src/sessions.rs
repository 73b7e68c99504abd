//! Creating, changing and reading sessions. The store is the only copy of a session's state.

use std::collections::HashMap;
use std::sync::Arc;

use lanyard_config::{Agent, Config};
use lanyard_protocol::command::{SessionChanges, SessionOptions};
use lanyard_protocol::{
    AgentMode, Error, ErrorKind, Event, FenceLevel, Message, MessageId, ModelRef, Part, Result, Rung, Session,
    SessionId, now,
};

use crate::setup::Setup;
use crate::{Engine, blocking};

impl Engine {
    pub(crate) fn create_session(self: &Arc<Self>, options: SessionOptions) -> Result<Session> {
        let setup = self.setup();
        if let Some(parent) = &options.parent {
            self.store()?.session(parent)?;
        }
        let mut session = Session::new(setup.config.place.directory.clone(), "");
        session.parent = options.parent;
        let changes = SessionChanges {
            title: options.title,
            agent: options.agent.or_else(|| Some(setup.config.default_agent.clone())),
            model: options.model,
            rung: options.rung,
            limit: Some(options.limit),
            ..SessionChanges::default()
        };
        apply(&setup, &mut session, changes)?;
        // Plugins listen for the event below.
        self.extensions();
        self.store()?.save_session(&session)?;
        self.bus.emit(Event::SessionCreated { session: session.clone() });
        Ok(session)
    }

    pub(crate) fn update_session(&self, id: &SessionId, changes: SessionChanges) -> Result<Session> {
        let setup = self.setup();
        // A run reads its rules from the store for every call, also a run in another process.
        let SessionChanges { agent, model, rung, clear_rung, limit, .. } = &changes;
        if agent.is_some() || model.is_some() || rung.is_some() || *clear_rung || limit.is_some() {
            self.require_ours(id)?;
        }
        let session = self.edit_session(id, |session| apply(&setup, session, changes))?;
        self.asks.judge_again();
        Ok(session)
    }

    /// Saves and announces a change, if `change` makes one.
    pub(crate) fn edit_session(
        &self,
        id: &SessionId,
        change: impl FnOnce(&mut Session) -> Result<()>,
    ) -> Result<Session> {
        let _alone = self.session_edit.lock();
        let before = self.store()?.session(id)?;
        let mut session = before.clone();
        change(&mut session)?;
        if session != before {
            self.store()?.save_session(&session)?;
            self.bus.emit(Event::SessionUpdated { session: session.clone() });
        }
        Ok(session)
    }

    pub(crate) async fn delete_session(&self, id: &SessionId) -> Result<()> {
        self.interrupt(id).await;
        let _lock = self.store()?.lock(id)?;
        for session in self.store()?.delete_session(id)? {
            self.bus.emit(Event::SessionDeleted { session });
        }
        let (worktree, id) = (self.worktree.clone(), id.clone());
        blocking(move || worktree.forget(&id)).await
    }

    pub(crate) fn fork_session(&self, id: &SessionId, before: Option<&MessageId>) -> Result<Session> {
        let original = self.store()?.session(id)?;
        let messages = self.store()?.messages(id, before.or(original.undone_from.as_ref()), None)?;
        let fresh = Session::new(self.config().place.directory.clone(), original.agent);
        let Session { title, model, todos, rung, limit, parent, .. } = original;
        let session = Session { title: format!("{title} (fork)"), model, todos, rung, limit, parent, ..fresh };
        let ids: HashMap<MessageId, MessageId> =
            messages.iter().map(|message| (message.id.clone(), MessageId::generate())).collect();
        let copies = messages.iter().map(|message| {
            let mut copy =
                Message { id: ids[&message.id].clone(), session: session.id.clone(), ..Message::clone(message) };
            for part in &mut copy.parts {
                if let Part::Compaction { keep_from, .. } = part {
                    *keep_from = keep_from.as_ref().and_then(|id| ids.get(id)).cloned();
                }
            }
            Arc::new(copy)
        });
        self.worktree.fork(id, &session.id, &ids)?;
        self.store()?.insert(&session, &copies.collect::<Vec<_>>())?;
        self.bus.emit(Event::SessionCreated { session: session.clone() });
        Ok(session)
    }

    /// Stored messages, and the step that is under way as it stands now.
    pub(crate) fn history(
        &self,
        id: &SessionId,
        before: Option<&MessageId>,
        limit: Option<usize>,
    ) -> Result<Vec<Arc<Message>>> {
        self.store()?.session(id)?;
        let mut messages = self.store()?.messages(id, before, limit)?;
        if let Some(step) = self.run_of(id).filter(|_| before.is_none()).and_then(|run| run.step.lock().clone()) {
            messages.pop_if(|last| last.id == step.id);
            messages.push(Arc::new(step));
            messages.drain(..messages.len().saturating_sub(limit.unwrap_or(usize::MAX)));
        }
        Ok(messages)
    }

    /// Going on after an undo makes it final.
    pub(crate) fn drop_undone(&self, session: &Session) -> Result<()> {
        let Some(from) = &session.undone_from else { return Ok(()) };
        let messages = self.store()?.remove_messages_from(&session.id, from)?;
        self.bus.emit(Event::MessagesRemoved { session: session.id.clone(), messages });
        self.edit_session(&session.id, |session| {
            session.undone_from = None;
            Ok(())
        })?;
        Ok(())
    }

    /// Saves a finished message, announces it, and adds what it cost to its session.
    pub(crate) fn record(&self, message: Message) -> Result<Arc<Message>> {
        let message = Arc::new(message);
        self.store()?.save_message(&message)?;
        self.bus.emit(Event::Message { message: message.clone() });
        self.edit_session(&message.session, |session| {
            session.usage += message.usage;
            session.cost += message.cost;
            session.updated = now();
            Ok(())
        })?;
        Ok(message)
    }
}

fn apply(setup: &Setup, session: &mut Session, changes: SessionChanges) -> Result<()> {
    if let Some(name) = changes.agent.filter(|name| *name != session.agent) {
        if setup.config.agent(&name)?.mode == AgentMode::Subagent && session.parent.is_none() {
            let message =
                format!("`{name}` is a subagent. Mention it as @{name} in a prompt, or set its mode to `all`.");
            return Err(Error::new(ErrorKind::Invalid, message));
        }
        switch_agent(&setup.config, session, &name)?;
    }
    if let Some(model) = changes.model {
        if session.parent.is_none() && session.model.as_ref() != Some(&model) {
            setup.models.remember(&model);
        }
        session.model = Some(model);
    }
    if changes.rung == Some(Rung::Fenced) && matches!(setup.shell.level(), FenceLevel::None | FenceLevel::Off) {
        let message =
            "The `fenced` rung needs a working fence, and there is none here. `lanyard doctor` says how to get one.";
        return Err(Error::new(ErrorKind::Config, message));
    }
    session.rung = changes.rung.or(session.rung).filter(|_| !changes.clear_rung);
    session.archived = changes.archived.or(session.archived).filter(|&time| time > 0);
    changes.title.into_iter().for_each(|title| session.title = title);
    changes.limit.into_iter().for_each(|limit| session.limit = limit);
    Ok(())
}

/// An agent's own model comes with it and leaves with it.
pub fn switch_agent(config: &Config, session: &mut Session, name: &str) -> Result<()> {
    let agent = config.agent(name)?;
    let leaving = config.agent(&session.agent).ok().and_then(own_model);
    session.model = own_model(agent).or(session.model.take().filter(|model| Some(model) != leaving.as_ref()));
    session.agent = agent.name.clone();
    Ok(())
}

fn own_model(agent: &Agent) -> Option<ModelRef> {
    agent.model.clone().map(|model| ModelRef { variant: model.variant.or(agent.variant.clone()), ..model })
}

/// The model that a session's next step uses.
pub async fn model_of(setup: &Setup, session: &Session) -> Result<ModelRef> {
    let agent = setup.config.agent(&session.agent)?;
    let mut model = match session.model.clone().or_else(|| setup.config.model.clone()) {
        Some(model) => model,
        None => setup.models.discover_default().await?,
    };
    if agent.model.is_none() {
        model.variant = model.variant.or(agent.variant.clone());
    }
    Ok(model)
}
