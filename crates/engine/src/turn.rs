//! The loop: take what the user said, ask the model, run its calls, and go on until it has no more.

use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use lanyard_protocol::text::headline;
use lanyard_protocol::{
    Error, ErrorKind, Finish, Level, Message, MessageId, Part, Price, Result, Role, ToolStatus, now,
};

use crate::compaction::Cause;
use crate::custom::Borrowed;
use crate::frame::{Frame, announcement};
use crate::run::{Job, Prompt, Run};
use crate::step::{Mode, Stepped};
use crate::tools::task_note;

/// Long enough for the first request to have left, short against any model's answer.
const WARM_UP_DELAY: Duration = Duration::from_millis(30);
/// A model that sends one failing reply this often will not stop by itself, and with nobody watching
/// it would be paid for ever.
const MAX_FRUITLESS_STEPS: u32 = 20;
const LAST_STEP: &str =
    "This is your last step, and tools will not run. Say what is done, what is left, and what to do next.";

/// One stretch of work on a session.
pub struct Turn<'a> {
    pub run: &'a Arc<Run>,
    /// What the model is sent: the last compaction and all that it does not stand for.
    pub window: Vec<Arc<Message>>,
    pub borrowed: Option<Borrowed>,
    pub naming: Option<tokio::task::JoinHandle<()>>,
    frame: Option<Arc<Frame>>,
}

/// A running session holds this future throughout, so its large and rare parts are boxed.
pub async fn work(run: &Arc<Run>, job: Job) -> Result<()> {
    let mut turn = Turn::open(run)?;
    let result = match job {
        Job::Compact => turn.compact(Cause::Request).boxed().await,
        Job::Prompt(prompt) => match turn.admit(*prompt).boxed().await {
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
        let mut streak = Streak::default();
        while !run.must_end() {
            while let Some(prompt) = run.next_queued() {
                self.steer(prompt).await?;
                steps = 0;
            }
            run.tree.lock().check_budget()?;
            let frame = self.frame().await?;
            self.announce_agent(&frame)?;
            if !just_compacted && self.needs_compaction(&frame) {
                self.compact(Cause::Full).boxed().await?;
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
                    self.compact(Cause::Overflow).boxed().await?;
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
            streak.add(step)?;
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
        let turn = Self { run, window, borrowed: None, naming: None, frame: None };
        turn.restore_seen();
        let (setup, worktree) = (run.setup.clone(), run.engine.worktree.clone());
        tokio::spawn(async move {
            tokio::time::sleep(WARM_UP_DELAY).await;
            worktree.warm();
            setup.models.refresh_catalog_soon();
        });
        Ok(turn)
    }

    async fn close(self) -> Result<()> {
        // A headless run exits now, which would lose the title.
        if let Some(naming) = self.naming.filter(|_| !self.run.has_person()) {
            self.run.cancel.run_until_cancelled(tokio::time::timeout(Duration::from_secs(10), naming)).await;
        }
        self.borrowed.map_or(Ok(()), |borrowed| borrowed.give_back(self.run))
    }

    /// Built again only when the agent, the model or the rung changes, so requests stay byte-stable.
    pub async fn frame(&mut self) -> Result<Arc<Frame>> {
        let session = self.run.session()?;
        if let Some(frame) = self.frame.clone().filter(|frame| frame.suits(self.run, &session)) {
            return Ok(frame);
        }
        let frame = self.run.unless_stopped(Frame::build(self.run, &session).boxed()).await?;
        if self.run.tree.lock().budget.cost.is_some() && frame.model.info.price == Price::default() {
            let text = format!(
                "{} has no known price, so the cost limit will not stop it. Give it a `cost` in the config, or limit steps or time.",
                frame.model_name
            );
            self.run.notice(Level::Warning, text);
        }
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

    /// A prompt that arrived during the last step. One that fails does not end the work under way.
    async fn steer(&mut self, prompt: Prompt) -> Result<()> {
        let typed = headline(&prompt.as_typed(), 60);
        match self.admit(prompt).boxed().await {
            Err(error) if !matches!(error.kind, ErrorKind::Interrupted | ErrorKind::Storage) => {
                self.run.notice(Level::Error, format!("\"{typed}\" was not sent. {error}"));
                Ok(())
            }
            other => other.map(drop),
        }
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

/// Steps in a row whose calls were the same and failed in the same way.
#[derive(Default)]
struct Streak {
    last: Option<Arc<Message>>,
    length: u32,
}

impl Streak {
    fn add(&mut self, step: Arc<Message>) -> Result<()> {
        let repeats = self.last.as_ref().is_some_and(|last| {
            let [before, now] =
                [last, &step].map(|step| step.calls().map(|call| (&call.name, &call.input, &call.output)));
            before.eq(now)
        });
        let is_fruitless = step.calls().all(|call| call.status != ToolStatus::Completed);
        self.length = if repeats && is_fruitless { self.length + 1 } else { 1 };
        self.last = Some(step);
        if self.length < MAX_FRUITLESS_STEPS {
            return Ok(());
        }
        let message = format!(
            "The model repeated itself {MAX_FRUITLESS_STEPS} times without getting anywhere. Continue with other words, or another model."
        );
        Err(Error::new(ErrorKind::Provider, message))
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
            call.output.extend(call.detail.child.as_ref().map(task_note));
        }
    }
    message
}
