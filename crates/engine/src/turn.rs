//! The loop: take what the user said, ask the model, run its calls, and go on until it has no more.

use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use lanyard_protocol::command::SessionChanges;
use lanyard_protocol::{Error, ErrorKind, Finish, Level, Message, MessageId, Part, Result, Role, ToolStatus, now};

use crate::compaction::Cause;
use crate::frame::{Frame, announcement};
use crate::run::{Job, Run};
use crate::step::{Mode, Stepped};

/// Long enough for the first request to have left, short against any model's answer.
const WARM_UP_DELAY: Duration = Duration::from_millis(30);
const LAST_STEP: &str =
    "This is your last step, and tools will not run. Say what is done, what is left, and what to do next.";

/// One stretch of work on a session.
pub struct Turn<'a> {
    pub run: &'a Arc<Run>,
    /// What the model is sent: the last compaction and all that it does not stand for.
    pub window: Vec<Arc<Message>>,
    /// Puts back the agent and model that a custom command replaced.
    pub restore: Option<SessionChanges>,
    pub naming: Option<tokio::task::JoinHandle<()>>,
    frame: Option<Arc<Frame>>,
}

pub async fn work(run: &Arc<Run>, job: Job) -> Result<()> {
    let mut turn = Turn::open(run)?;
    let result = match job {
        Job::Compact => turn.compact(Cause::Request).await,
        Job::Prompt(prompt) => match turn.admit(*prompt).await {
            Ok(true) => turn.converse().await,
            other => other.map(drop),
        },
    };
    turn.close().await?;
    result
}

impl<'a> Turn<'a> {
    async fn converse(&mut self) -> Result<()> {
        let run = self.run;
        let mut steps = 0;
        let mut just_compacted = false;
        while !run.must_end() {
            while let Some(prompt) = run.next_queued() {
                self.admit(prompt).await?;
                steps = 0;
            }
            self.check_budget()?;
            let frame = self.frame().await?;
            self.announce_agent(&frame)?;
            if !just_compacted && self.needs_compaction(&frame) {
                self.compact(Cause::Full).await?;
                just_compacted = true;
                continue;
            }
            self.check_fit(&frame)?;
            let mode = if frame.agent.steps.is_some_and(|cap| steps + 1 >= cap) { Mode::TextOnly } else { Mode::Tools };
            if mode == Mode::TextOnly {
                self.add_note(&frame, LAST_STEP.into())?;
            }
            let step = match self.step(&frame, mode).await? {
                Stepped::Done(step) => step,
                Stepped::Overflow(_) if !just_compacted && run.setup.config.compaction.auto => {
                    // The refusal may have taught the model's real window.
                    self.frame = None;
                    self.compact(Cause::Overflow).await?;
                    just_compacted = true;
                    continue;
                }
                Stepped::Overflow(error) => return Err(self.overflow_error(&frame, &error.message)),
                Stepped::FellBack => continue,
            };
            (steps, just_compacted) = (steps + 1, false);
            let goes_on = step.calls().next().is_some() || step.finish == Some(Finish::Paused);
            if !goes_on || mode == Mode::TextOnly {
                self.explain_ending(&step);
                break;
            }
        }
        Ok(())
    }

    fn open(run: &'a Arc<Run>) -> Result<Self> {
        let store = run.engine.store()?;
        run.engine.extensions();
        run.engine.drop_undone(&run.session()?)?;
        let mut window = store.window(&run.id)?;
        for message in window.iter_mut().filter(|message| message.completed.is_none()) {
            *message = run.engine.record(closed_after_crash(message))?;
        }
        let turn = Self { run, window, restore: None, naming: None, frame: None };
        turn.restore_seen();
        let (setup, worktree) = (run.setup.clone(), run.engine.worktree.clone());
        tokio::spawn(async move {
            tokio::time::sleep(WARM_UP_DELAY).await;
            worktree.warm();
            setup.shell.warm();
            setup.models.refresh_catalog_soon();
        });
        Ok(turn)
    }

    async fn close(self) -> Result<()> {
        // A headless run exits now, which would lose the title.
        if let Some(naming) = self.naming.filter(|_| !self.run.has_person()) {
            self.run.cancel.run_until_cancelled(tokio::time::timeout(Duration::from_secs(10), naming)).await;
        }
        if let Some(changes) = self.restore {
            self.run.engine.update_session(&self.run.id, changes)?;
        }
        Ok(())
    }

    /// Built again only when the agent, the model or the rung changes, so requests stay byte-stable.
    pub async fn frame(&mut self) -> Result<Arc<Frame>> {
        let session = self.run.session()?;
        if let Some(frame) = self.frame.clone().filter(|frame| frame.suits(self.run, &session)) {
            return Ok(frame);
        }
        let frame = self.run.unless_stopped(Frame::build(self.run, &session).boxed()).await?;
        Ok(self.frame.insert(Arc::new(frame)).clone())
    }

    pub fn append(&mut self, message: Message) -> Result<Arc<Message>> {
        let message = self.run.engine.record(message)?;
        self.window.push(message.clone());
        Ok(message)
    }

    /// Changes to files from now on, by subagents too, are undone with this message.
    pub fn own_changes(&self, message: &MessageId) {
        if self.run.root == self.run.id {
            self.run.tree.lock().root_message = Some(message.clone());
        }
    }

    pub fn restore_seen(&self) {
        self.run
            .seen
            .restore(self.window.iter().flat_map(|message| message.calls()).flat_map(|call| &call.detail.seen));
    }

    pub fn previous_agent(&self) -> Option<&str> {
        self.window.last().map(|message| message.agent.as_str())
    }

    fn announce_agent(&mut self, frame: &Frame) -> Result<()> {
        announcement(self.previous_agent(), &frame.agent).map_or(Ok(()), |text| self.add_note(frame, text))
    }

    pub fn add_note(&mut self, frame: &Frame, text: String) -> Result<()> {
        let parts = vec![Part::note(text)];
        self.append(Message::new(self.run.id.clone(), Role::User, &frame.agent.name, frame.model_name.clone(), parts))
            .map(drop)
    }

    fn check_budget(&self) -> Result<()> {
        let tree = self.run.tree.lock();
        let reached = match (tree.budget.steps, tree.budget.cost) {
            (Some(limit), _) if tree.steps >= limit => format!("{limit} steps"),
            (_, Some(limit)) if tree.cost >= limit => format!("${limit} (${:.4} spent)", tree.cost),
            _ => return Ok(()),
        };
        Err(Error::new(
            ErrorKind::Budget,
            format!("Stopped at the limit of {reached}. The session is saved and can be continued."),
        ))
    }

    fn explain_ending(&self, step: &Message) {
        let text = match step.finish {
            Some(Finish::Length) => "The reply was cut off at the model's output limit. Ask it to go on.",
            Some(Finish::Refusal) => "The provider refused or filtered the reply.",
            Some(Finish::Stop) if step.text().trim().is_empty() => "The model ended its turn without an answer.",
            _ => return,
        };
        self.run.notice(Level::Warning, text);
    }
}

/// Every call needs a result, also when the process died before it had one.
fn closed_after_crash(message: &Message) -> Message {
    let mut message = Message { completed: Some(now()), ..message.clone() };
    for part in &mut message.parts {
        if let Part::Tool(call) = part
            && !call.status.is_finished()
        {
            call.status = ToolStatus::Interrupted;
            call.output =
                "Lanyard stopped before this call finished. It may have run in part; check before you repeat it."
                    .into();
        }
    }
    message
}
