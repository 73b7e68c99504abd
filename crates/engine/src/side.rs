//! Requests beside the conversation, made by the hidden agents `title`, `summary` and `compaction`.
//! They get no tools.

use std::fmt::Write;
use std::sync::Arc;

use lanyard_config::Agent;
use lanyard_model::{Failure, Progress, Request};
use lanyard_protocol::text::headline;
use lanyard_protocol::{Error, ErrorKind, Level, Message, ModelRef, Part, Result, Role, Session, SessionId, Usage};

use crate::Engine;
use crate::frame::prompt_of;
use crate::sessions::model_of;
use crate::setup::Setup;
use crate::tokens::BYTES_PER_TOKEN;
use crate::turn::Turn;

const MAX_TITLE_LENGTH: usize = 60;
const MAX_RECORDED_BYTES: usize = 4000;
/// For what was said. A pasted log beyond it would take many requests to read.
const MAX_RECORDED_WORDS_BYTES: usize = 40_000;
const MIN_PIECE_BYTES: usize = 1000;

type OnProgress<'a> = dyn FnMut(Progress<'_>) + Send + 'a;

pub struct Aside {
    engine: Arc<Engine>,
    setup: Arc<Setup>,
    agent: Agent,
    session: SessionId,
    model: ModelRef,
    pub usage: Usage,
    pub cost: f64,
}

impl Aside {
    /// `model` is used unless the agent has one of its own.
    pub fn new(
        engine: &Arc<Engine>,
        setup: &Arc<Setup>,
        agent: &str,
        session: &SessionId,
        model: ModelRef,
    ) -> Result<Self> {
        let agent = setup.config.agent(agent)?.clone();
        let model = agent.model.clone().unwrap_or(model);
        Ok(Self {
            engine: engine.clone(),
            setup: setup.clone(),
            agent,
            session: session.clone(),
            model,
            usage: Usage::default(),
            cost: 0.0,
        })
    }

    /// The agent's answer to a record of any length. One that does not fit is read in pieces, each
    /// with the notes from those before.
    pub async fn digest(&mut self, mut record: &str, progress: &mut OnProgress<'_>) -> Result<String> {
        let mut size = self.piece_size().await?;
        let mut notes = String::new();
        while !record.is_empty() {
            let (piece, rest) = record.split_at(record.floor_char_boundary(size));
            let text = if notes.is_empty() {
                piece.into()
            } else {
                format!("Notes on the earlier part:\n{notes}\n\nThe record goes on:\n{piece}")
            };
            match self.ask(text, progress).await {
                Ok(answer) => (notes, record) = (answer, rest),
                Err(Failure { error, .. }) if error.kind == ErrorKind::Overflow && piece.len() > MIN_PIECE_BYTES => {
                    size = piece.len() / 2
                }
                Err(Failure { error, down }) => {
                    self.model = self.setup.fallback_for(&self.model).filter(|_| down).ok_or(error)?.clone();
                    progress(Progress::Notice(&format!("The fallback model {} writes the summary.", self.model)));
                    size = size.min(self.piece_size().await?);
                }
            }
        }
        Ok(notes)
    }

    async fn piece_size(&self) -> Result<usize> {
        Ok((self.resolve().await?.input_limit as usize * BYTES_PER_TOKEN / 2).max(MIN_PIECE_BYTES))
    }

    async fn resolve(&self) -> Result<Arc<lanyard_model::Model>> {
        self.setup
            .models
            .resolve(&self.model, &|text| self.engine.bus.notice(Some(&self.session), Level::Info, text))
            .await
    }

    async fn ask(&mut self, text: String, progress: &mut OnProgress<'_>) -> Result<String, Failure> {
        let failure = |error| Failure { error, down: false };
        let mut message = Message::new(
            self.session.clone(),
            Role::User,
            &self.agent.name,
            self.model.clone(),
            vec![Part::text(text)],
        );
        let request = Request {
            session: self.session.as_str(),
            system: prompt_of(&self.agent),
            messages: &[Arc::new(message.clone())],
            temperature: self.agent.temperature,
            top_p: self.agent.top_p,
            options: Some(&self.agent.options),
            no_retry: self.agent.name == "title",
            ..Request::default()
        };
        let completion = self.resolve().await.map_err(failure)?.complete(request, progress).await?;
        self.usage += completion.usage;
        self.cost += completion.cost;
        message.parts = completion.parts;
        let empty = || {
            Error::new(
                ErrorKind::Provider,
                format!("{} gave an empty {}. Nothing was changed; try again.", self.model, self.agent.name),
            )
        };
        Some(message.text().trim().to_owned()).filter(|answer| !answer.is_empty()).ok_or_else(empty).map_err(failure)
    }

    fn charge(&self, session: &mut Session) {
        session.usage += self.usage;
        session.cost += self.cost;
    }
}

impl Turn<'_> {
    /// The prompt's first line names the session at once. A model is paid to do better only where a
    /// person will see it, or where the user has set up the `title` agent.
    pub fn name_session(&mut self, session: &Session, prompt: &str) -> Result<()> {
        let run = self.run;
        let first_line = headline(prompt, MAX_TITLE_LENGTH);
        run.engine.edit_session(&run.id, |session| {
            session.title = first_line.clone();
            Ok(())
        })?;
        let Some(model) = run.setup.config.small_model.clone().or(session.model.clone()) else { return Ok(()) };
        let Ok(mut aside) = Aside::new(&run.engine, &run.setup, "title", &run.id, ModelRef { variant: None, ..model })
        else {
            return Ok(());
        };
        if !run.has_person() && aside.agent.prompt.is_none() && aside.agent.model.is_none() {
            return Ok(());
        }
        let prompt = prompt[..prompt.floor_char_boundary(MAX_RECORDED_BYTES)].to_owned();
        self.naming = Some(tokio::spawn(async move {
            // The real request goes first: a local server answers one at a time.
            tokio::time::sleep(std::time::Duration::from_millis(250)).await;
            let Ok(title) = aside.ask(prompt, &mut |_| {}).await else { return };
            let _ = aside.engine.edit_session(&aside.session, |session| {
                aside.charge(session);
                if session.title == first_line {
                    session.title = headline(title.trim_matches('"'), MAX_TITLE_LENGTH);
                }
                Ok(())
            });
        }));
        Ok(())
    }
}

impl Engine {
    pub(crate) async fn summarize(self: &Arc<Self>, id: &SessionId) -> Result<String> {
        let (setup, session) = (self.setup(), self.store()?.session(id)?);
        let mut aside = Aside::new(self, &setup, "summary", id, model_of(&setup, &session).await?)?;
        let mut window = self.store()?.window(id)?;
        let undone = window.iter().position(|message| Some(&message.id) == session.undone_from.as_ref());
        window.truncate(undone.unwrap_or(window.len()));
        if window.is_empty() {
            return Err(Error::new(ErrorKind::Invalid, "There is nothing to summarise yet."));
        }
        let summary = aside.digest(&record_of(&window), &mut |_| {}).await?;
        self.edit_session(id, |session| {
            aside.charge(session);
            Ok(())
        })?;
        Ok(summary)
    }
}

/// Messages as plain text, which any model can read whatever tools and reasoning they came from.
pub fn record_of(messages: &[Arc<Message>]) -> String {
    let mut record = String::new();
    for message in messages {
        let speaker = if message.role == Role::User { "user" } else { "agent" };
        for part in &message.parts {
            let _ = match part {
                Part::Text { text, .. } => {
                    writeln!(record, "[{speaker}]\n{}", shortened(text, MAX_RECORDED_WORDS_BYTES))
                }
                Part::Compaction { summary, .. } => writeln!(record, "[notes on the earlier part]\n{summary}"),
                Part::Note { text } => writeln!(record, "[note]\n{}", shortened(text, MAX_RECORDED_BYTES)),
                Part::File(file) => writeln!(record, "[attached {}]", file.name),
                Part::Tool(call) => writeln!(
                    record,
                    "[{} {}]\n{}",
                    call.name,
                    shortened(&call.input.to_string(), MAX_RECORDED_BYTES),
                    shortened(&call.output, MAX_RECORDED_BYTES)
                ),
                Part::Reasoning { .. } => Ok(()),
            };
        }
    }
    record
}

fn shortened(text: &str, limit: usize) -> String {
    if text.len() <= limit {
        return text.into();
    }
    let (head, tail) = (text.floor_char_boundary(limit / 2), text.ceil_char_boundary(text.len() - limit / 2));
    format!("{}\n[…]\n{}", &text[..head], &text[tail..])
}
