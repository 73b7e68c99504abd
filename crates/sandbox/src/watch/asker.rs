//! Puts what a running command attempts through the gate of the call that started it.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use lanyard_fence::Caller;
use lanyard_host::blocking;
use lanyard_policy::{Access, Approval, Attempt, Operation};
use lanyard_protocol::{Action, Effect, Finding, Preview, Refusal, Ruling};
use lanyard_tool::{Gate, ToolError};
use parking_lot::Mutex;
use tokio::runtime::Handle;
use tokio::sync::watch;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use super::answers::{Answers, Precedent};
use super::stops::{GIVE_UP, Stops, Weight};
use crate::rights::Rights;

/// Shared by the watcher's thread, the proxy and the task that follows the command.
pub struct Asker {
    pub rights: Rights,
    /// The folders that git runs hooks from.
    pub hooks: Vec<PathBuf>,
    /// Unset for a service.
    gate: Mutex<Option<Arc<dyn Gate>>>,
    runtime: Handle,
    answers: Mutex<Answers>,
    stops: Mutex<Stops>,
    /// Held during an ask, since its answer may settle the next one.
    turn: tokio::sync::Mutex<()>,
    is_asking: watch::Sender<bool>,
    /// Cancelled when the command has to end, or is being ended. That withdraws any ask.
    pub halt: CancellationToken,
}

/// One thing that a program tries to do.
#[derive(Clone)]
pub struct Question {
    pub program: String,
    pub operation: Operation,
    /// See [`Attempt::hidden`].
    pub hidden: Option<PathBuf>,
}

impl Asker {
    /// Must be called on the runtime.
    pub fn new(rights: Rights, hooks: Vec<PathBuf>, gate: Option<Arc<dyn Gate>>) -> Arc<Self> {
        Arc::new(Self {
            answers: Mutex::new(Answers::new(&rights)),
            rights,
            hooks,
            gate: Mutex::new(gate),
            runtime: Handle::current(),
            stops: Mutex::default(),
            turn: tokio::sync::Mutex::default(),
            is_asking: watch::Sender::new(false),
            halt: CancellationToken::new(),
        })
    }

    /// From now on the command's asks outlive the turn, and are judged by the rules of this moment.
    pub fn become_job(&self) {
        let mut gate = self.gate.lock();
        *gate = gate.as_ref().map(|gate| gate.for_job());
    }

    pub fn answers(&self) -> parking_lot::MutexGuard<'_, Answers> {
        self.answers.lock()
    }

    /// Whether the rules, or an earlier answer, allow this without a further ask.
    pub fn allows(&self, operation: Operation) -> bool {
        let question = Question::new("", operation);
        matches!(self.precedent(&question), Ok((_, Precedent::Approved)))
    }

    /// As [`Self::allows`], and counts grants and `--auto` too. Blocks.
    pub fn would_allow(&self, operation: Operation) -> bool {
        let question = Question::new("", operation);
        self.allows(question.operation.clone()) || self.passes_unasked(&question)
    }

    /// For the watcher's thread. It blocks until there is an answer, while the command waits.
    pub fn decide(self: &Arc<Self>, question: Question, caller: &dyn Caller) -> Result<(), Refusal> {
        let outcome = self.settle(&question).unwrap_or_else(|| {
            let (asker, question) = (self.clone(), question.clone());
            let mut asked = Some(self.runtime.spawn(async move { asker.ask(&question).await }));
            let mut outcome = Err(withdrawn());
            caller.pause(&mut || {
                // It fails if the runtime is shutting down.
                if let Some(Ok(answer)) = asked.take().map(|asked| self.runtime.block_on(asked)) {
                    outcome = answer;
                }
            });
            outcome
        });
        outcome.inspect_err(|refusal| self.note_refusal(&question, refusal))
    }

    /// The same, for the runtime.
    pub async fn decide_async(self: &Arc<Self>, question: Question) -> Result<(), Refusal> {
        let (asker, asked) = (self.clone(), question.clone());
        let outcome = match blocking(move || asker.settle(&asked)).await {
            Some(outcome) => outcome,
            None => self.ask(&question).await,
        };
        let asker = self.clone();
        blocking(move || outcome.inspect_err(|refusal| asker.note_refusal(&question, refusal))).await
    }

    /// Records a refusal that no rule stands behind. `text` says what was stopped and why. Blocks.
    pub fn refuse(&self, action: Action, cause: &str, subject: &str, text: impl Fn() -> String) {
        if self.stops.lock().add(Weight::Refusal, cause, subject, &text) {
            self.log(vec![Finding {
                action,
                resource: subject.into(),
                effect: Effect::Deny,
                rule: None,
                reason: text(),
                span: None,
                grant: None,
                offer: None,
                needs_person: false,
            }]);
        }
    }

    /// Records a remark or a hint.
    pub fn mention(&self, weight: Weight, cause: &str, subject: &str, text: impl FnOnce() -> String) {
        self.stops.lock().add(weight, cause, subject, text);
    }

    pub fn take_notes(&self, has_failed: bool) -> Vec<(Weight, String)> {
        self.stops.lock().take(has_failed)
    }

    /// Returns when the command has run for `limit`. The time that it waits for answers does not count.
    pub async fn time_is_up(&self, limit: Duration) {
        let mut is_asking = self.is_asking.subscribe();
        let mut left = limit;
        loop {
            // The sender is `self`'s own, so it cannot have gone.
            let _ = is_asking.wait_for(|is_asking| !is_asking).await;
            let resumed = Instant::now();
            if tokio::time::timeout(left, is_asking.wait_for(|is_asking| *is_asking)).await.is_err() {
                return;
            }
            left = left.saturating_sub(resumed.elapsed());
        }
    }

    pub fn show(&self, path: &Path) -> String {
        self.rights.policy.layout().show(path).into_owned()
    }

    /// The outcome, unless it takes the gate. Blocks.
    fn settle(&self, question: &Question) -> Option<Result<(), Refusal>> {
        let (findings, precedent) = match self.precedent(question) {
            Ok(asks) => asks,
            Err(denied) => return Some(Err(denied)),
        };
        match precedent {
            Precedent::Approved => Some(Ok(())),
            Precedent::None => None,
            _ if self.passes_unasked(question) => Some(Ok(())),
            Precedent::PassedUnasked => None,
            Precedent::Unanswered(earlier) | Precedent::Rejected(earlier) => Some(Err(Refusal { findings, ..earlier })),
        }
    }

    /// The findings that ask, with what is known about them, or else the rules' own refusal.
    fn precedent(&self, question: &Question) -> Result<(Vec<Finding>, Precedent), Refusal> {
        let verdict = self.rights.policy.judge(&self.accesses(question), &[]);
        let findings: Vec<_> = verdict.decisive().cloned().collect();
        if verdict.effect == Effect::Deny {
            return Err(refusal(Ruling::Denied, findings));
        }
        let precedent = self.answers().precedent(&findings, question.writes());
        Ok((findings, precedent))
    }

    async fn ask(&self, question: &Question) -> Result<(), Refusal> {
        let _turn = self.turn.lock().await;
        let findings = match self.precedent(question)? {
            (_, Precedent::Approved) => return Ok(()),
            (findings, Precedent::Rejected(earlier)) => return Err(Refusal { findings, ..earlier }),
            (findings, _) => findings,
        };
        let Some(gate) = self.gate.lock().clone() else { return Err(refusal(Ruling::Unanswered, findings)) };

        self.is_asking.send_replace(true);
        let passing = gate.pass(self.accesses(question), Preview::Command { line: self.rights.line.clone() });
        let passed = self.halt.run_until_cancelled(passing).await;
        self.is_asking.send_replace(false);
        let outcome: Result<Approval, Refusal> = match passed {
            Some(Ok(permit)) => Ok(permit.approval()),
            Some(Err(ToolError::Refused(refusal))) => Err(refusal),
            Some(Err(_)) | None => return Err(withdrawn()),
        };
        self.answers().record(&findings, question.writes(), &outcome, self.rights.policy.layout(), &self.hooks);
        outcome.map(drop)
    }

    fn passes_unasked(&self, question: &Question) -> bool {
        let gate = self.gate.lock().clone();
        gate.is_some_and(|gate| gate.would_allow(&self.accesses(question)))
    }

    fn accesses(&self, question: &Question) -> Vec<Access> {
        let Question { program, operation, hidden } = question.clone();
        let standing = self.answers().standing(&operation);
        vec![Access::Attempt(Attempt { line: self.rights.line.clone(), program, standing, operation, hidden })]
    }

    fn note_refusal(&self, question: &Question, refusal: &Refusal) {
        let Some(finding) = refusal.findings.first() else { return };
        let subject = match &question.operation {
            Operation::Read { path, .. } | Operation::Write { path, .. } | Operation::ReachSocket { path } => {
                self.show(path)
            }
            Operation::Connect { host: address } | Operation::LocalServer { address } => address.clone(),
            Operation::UseStore { store } => store.name.into(),
        };
        let rule = finding.rule.as_ref().map(ToString::to_string).unwrap_or_default();
        let cause = format!("{} {} {rule}", question.writes(), finding.action);
        let text = || {
            let outcome = match (refusal.ruling, &refusal.note) {
                (Ruling::Rejected, Some(note)) => format!(" The user rejected it and said: {note}"),
                (Ruling::Rejected, None) => format!(" The user rejected it.{GIVE_UP}"),
                (Ruling::Unanswered, _) => " Nobody is there to approve it.".into(),
                _ => GIVE_UP.into(),
            };
            // Only the first finding says what was attempted, but a later one may be why `--auto` does not help.
            let guard = refusal.findings.iter().find(|other| other.needs_person && !finding.needs_person);
            let guard = guard.map(|guard| format!(" {}", guard.reason)).unwrap_or_default();
            format!("The sandbox stopped this: {}{guard}{outcome}", finding.reason)
        };
        // The gate has logged the asks that it was given, but never saw what the rules deny.
        if self.stops.lock().add(Weight::Refusal, &cause, &subject, text) && refusal.ruling == Ruling::Denied {
            self.log(refusal.findings.clone());
        }
    }

    fn log(&self, findings: Vec<Finding>) {
        let gate = self.gate.lock().clone();
        if let Some(gate) = gate {
            gate.log_refusal(findings);
        }
    }
}

impl Question {
    pub fn new(program: impl Into<String>, operation: Operation) -> Self {
        Self { program: program.into(), operation, hidden: None }
    }

    fn writes(&self) -> bool {
        !matches!(self.operation, Operation::Read { .. } | Operation::ReachSocket { .. } | Operation::UseStore { .. })
    }
}

fn refusal(ruling: Ruling, findings: Vec<Finding>) -> Refusal {
    Refusal { ruling, findings, note: None, with_another: false }
}

/// For an ask that was still waiting when the command was ended. There is nothing to say about it.
fn withdrawn() -> Refusal {
    refusal(Ruling::Unanswered, Vec::new())
}
