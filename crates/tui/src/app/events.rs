//! Applies the engine's events.

use lanyard_protocol::command::{Describe, GetActivity, ListExtensions};
use lanyard_protocol::text::headline;
use lanyard_protocol::{Event, Level, Outcome, Part, Project, Session, SessionId, Status, ToolStatus, UiRequest};

use super::{App, Effect};
use crate::conversation::verb;
use crate::keys::commands;
use crate::requests::Form;
use crate::text::Line;
use crate::text::words::Places;
use crate::theme::Ink;

impl App {
    pub(super) fn apply(&mut self, event: &Event) {
        match event {
            Event::SessionCreated { session } => self.add_child(session.clone(), true),
            Event::SessionUpdated { session } => self.session_changed(session.clone()),
            Event::SessionDeleted { session } => self.session_deleted(&session.id),
            Event::Status { session, status } => self.set_status(session, status.clone()),
            Event::TurnEnded { session, outcome } => self.turn_ended(session, outcome),
            Event::Asked { ask } => self.add_request(&ask.root, ask.clone().into()),
            Event::Questioned { form } => self.add_request(&form.root, form.clone().into()),
            Event::Answered { ask, .. } => self.requests.remove(ask.as_str()),
            Event::QuestionClosed { question, .. } => self.requests.remove(question.as_str()),
            Event::Notice { session: None, level, text } => self.main.note(*level, text),
            Event::ProjectChanged => {
                self.describe();
                self.refresh_mcps();
            }
            Event::Ui { request } => self.obey(request),
            _ => self.apply_to_conversation(event),
        }
    }

    fn apply_to_conversation(&mut self, event: &Event) {
        let Some(conversation) = event.session().and_then(|id| self.conversation_of(id)) else { return };
        match event {
            Event::Message { message } => conversation.put(message.clone()),
            Event::MessagesRemoved { messages, .. } => conversation.remove(messages),
            Event::Queue { prompts, .. } => conversation.queue.clone_from(prompts),
            Event::Notice { level, text, .. } => conversation.note(*level, text),
            Event::Part { message, index, part, .. } => {
                conversation.entry(message).into_iter().for_each(|entry| entry.set_part(*index, part))
            }
            Event::Delta { message, index, text, .. } => {
                conversation.entry(message).into_iter().for_each(|entry| entry.extend_part(*index, text))
            }
            Event::Output { message, index, text, .. } => {
                conversation.entry(message).into_iter().for_each(|entry| entry.add_output(*index, text))
            }
            _ => {}
        }
        let Some(progress) = event.session().and_then(|id| self.progress.get_mut(id)) else { return };
        match event {
            Event::Message { message } if message.completed.is_some() => progress.calls += message.calls().count(),
            Event::Part { part: Part::Tool(call), .. } if call.status != ToolStatus::Pending => {
                progress.current = format!("{} {}", verb(&call.name), headline(&call.title, 200));
            }
            Event::Part { part: Part::Text { .. }, .. } => progress.current = "writing".into(),
            Event::Part { part: Part::Reasoning { .. }, .. } => progress.current = "thinking".into(),
            _ => {}
        }
    }

    pub(super) fn session_changed(&mut self, session: Session) {
        let is_main = self.main.id() == Some(&session.id);
        if let Some(conversation) = self.conversation_of(&session.id) {
            conversation.set_session(session);
        }
        if is_main {
            self.adopt_session();
        }
    }

    pub(super) fn set_status(&mut self, id: &SessionId, status: Status) {
        match &status {
            Status::Idle => self.busy.remove(id),
            status => self.busy.insert(id.clone(), status.clone()),
        };
        if let Some(progress) = self.progress.get_mut(id) {
            progress.is_busy = status != Status::Idle;
        }
        if let Some(conversation) = self.conversation_of(id) {
            conversation.set_status(status);
        }
    }

    fn turn_ended(&mut self, id: &SessionId, outcome: &Outcome) {
        let (is_main, is_viewed) = (self.main.id() == Some(id), self.viewed.as_ref() == Some(id));
        self.progress.get_mut(id).into_iter().for_each(|child| child.was_stopped = *outcome == Outcome::Interrupted);
        let Some(conversation) = self.conversation_of(id) else { return };
        match outcome {
            _ if !is_main && !is_viewed => conversation.forget(),
            Outcome::Failed { error } => conversation.note(Level::Error, &error.message),
            Outcome::Interrupted if !conversation.ends_interrupted() => conversation.note(Level::Info, "Interrupted."),
            Outcome::Done if conversation.ends_rejected() => {
                conversation.note(Level::Info, "Your rejection ended the turn. Say what to do instead.")
            }
            Outcome::Interrupted | Outcome::Done => {}
        }
        if is_main {
            self.consult_guide();
            if self.is_focused == Some(false) && *outcome != Outcome::Interrupted {
                self.notify(if *outcome == Outcome::Done { "the answer is ready" } else { "the turn failed" });
            }
        }
    }

    fn add_request(&mut self, root: &SessionId, form: Form) {
        let summary = form.summary();
        if self.visited.contains(root) && self.requests.add(form) && self.is_focused != Some(true) {
            self.notify(&summary);
        }
    }

    fn notify(&mut self, text: &str) {
        if self.settings.notifications {
            self.effects.push(Effect::Write(format!("\x1b]9;Lanyard: {}\x1b\\", Line::of(text, Ink::Text).text())));
        }
        if self.settings.bell {
            self.effects.push(Effect::Write("\x07".into()));
        }
    }

    /// Catches up on what is running and what is waiting.
    pub(super) fn fetch_activity(&mut self) {
        let known: Vec<String> =
            self.requests.iter().filter(|form| form.session().is_some()).map(|form| form.id().into()).collect();
        self.fetch(GetActivity {}, move |app, activity| {
            let ended: Vec<SessionId> =
                app.busy.keys().filter(|id| activity.busy.iter().all(|(busy, _)| busy != *id)).cloned().collect();
            ended.iter().for_each(|id| app.set_status(id, Status::Idle));
            activity.busy.into_iter().for_each(|(id, status)| app.set_status(&id, status));
            for (id, queue) in activity.queues {
                app.conversation_of(&id).into_iter().for_each(|conversation| conversation.queue.clone_from(&queue));
            }
            let asks = activity.asks.into_iter().map(|ask| (ask.root.clone(), Form::from(ask)));
            let waiting: Vec<_> =
                asks.chain(activity.questions.into_iter().map(|form| (form.root.clone(), form.into()))).collect();
            known
                .iter()
                .filter(|id| waiting.iter().all(|(_, form)| form.id() != *id))
                .for_each(|id| app.requests.remove(id));
            waiting.into_iter().for_each(|(root, form)| app.add_request(&root, form));
        });
    }

    pub(super) fn describe(&mut self) {
        self.try_fetch(Describe {}, |app, project| match project {
            Ok(project) => app.described(project),
            Err(error) if app.project.is_none() => app.effects.push(Effect::Exit(Some(error))),
            Err(error) => app.report(error),
        });
    }

    fn described(&mut self, project: Project) {
        project.warnings.iter().for_each(|warning| self.warn_once(warning.clone()));
        self.places = Places::new(&project.root, std::env::home_dir().as_deref());
        self.look.agents += usize::from(self.agents() != project.agents);
        self.models.retain(|_, info| info.is_some());
        project.default_model.iter().for_each(|info| self.learn_model(info));
        let is_first = self.project.replace(project).is_none();
        self.fetch_policy();
        if is_first {
            self.consult_guide();
            if !self.offer_trust() {
                self.begin();
            }
        }
    }

    /// What waits for the trust prompt, as trust may bring a provider or a command.
    pub(super) fn begin(&mut self) {
        // Listing them starts the MCP servers, which can then connect while the user types.
        self.try_fetch(ListExtensions {}, |_, _| {});
        match self.start.prompt.take() {
            Some(prompt) => self.send_text(prompt, Vec::new()),
            None if self.model().is_none() && self.draft.is_empty() && self.main.is_new() => self.set_up(),
            None => {}
        }
    }

    fn obey(&mut self, request: &UiRequest) {
        match request {
            UiRequest::AppendPrompt { text } => self.draft.append(text),
            UiRequest::Toast { level, text } => self.toast(*level, text),
            UiRequest::SelectSession { session } => self.open_session(session.clone()),
            UiRequest::Execute { command: id } => match commands().find(|command| command.has_id(id)) {
                Some(command) => _ = self.act(command.action),
                None => self.toast(Level::Warning, format!("A client asked for `{id}`, which Lanyard does not have.")),
            },
        }
    }
}
