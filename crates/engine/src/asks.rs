//! What waits for a person: one queue of asks and questions for all sessions of a project.

use std::sync::Arc;

use lanyard_protocol::{
    Answer, Ask, AskId, Error, ErrorKind, Event, Grant, GrantScope, QuestionForm, QuestionId, Result, ascending_id, now,
};
use parking_lot::Mutex;
use tokio::sync::{oneshot, watch};

use crate::Engine;
use crate::bus::Bus;

type Answers = Option<Vec<Vec<String>>>;

pub struct Asks {
    asks: Mutex<Vec<(Ask, oneshot::Sender<Answer>)>>,
    forms: Mutex<Vec<(QuestionForm, oneshot::Sender<Answers>)>>,
    rules_changed: watch::Sender<()>,
    bus: Arc<Bus>,
}

/// An ask in the queue. Dropping it withdraws the ask.
pub struct Waiting<'a> {
    pub ask: Ask,
    pub answer: oneshot::Receiver<Answer>,
    queue: &'a Asks,
}

impl Drop for Waiting<'_> {
    fn drop(&mut self) {
        self.queue.close(|ask| ask.id == self.ask.id, None);
    }
}

impl Asks {
    pub fn new(bus: Arc<Bus>) -> Self {
        Self { asks: Mutex::default(), forms: Mutex::default(), rules_changed: watch::Sender::new(()), bus }
    }

    pub fn open(&self, ask: Ask) -> Waiting<'_> {
        let (sender, answer) = oneshot::channel();
        self.asks.lock().push((ask.clone(), sender));
        self.bus.emit(Event::Asked { ask: ask.clone() });
        Waiting { ask, answer, queue: self }
    }

    fn close(&self, which: impl Fn(&Ask) -> bool, answer: Option<&Answer>) {
        for (ask, sender) in self.asks.lock().extract_if(.., |(ask, _)| which(ask)) {
            self.bus.emit(Event::Answered { session: ask.session, ask: ask.id, answer: answer.cloned() });
            if let Some(answer) = answer {
                let _ = sender.send(answer.clone());
            }
        }
    }

    /// Wakes every waiting call, after a new grant, agent or rung.
    pub fn judge_again(&self) {
        self.rules_changed.send_replace(());
    }

    pub fn rule_changes(&self) -> watch::Receiver<()> {
        self.rules_changed.subscribe()
    }

    /// Dropping the future withdraws the form.
    pub async fn ask_form(&self, form: QuestionForm) -> Answers {
        struct Withdraw<'a>(&'a Asks, QuestionId);
        impl Drop for Withdraw<'_> {
            fn drop(&mut self) {
                let _ = self.0.answer_form(&self.1, None);
            }
        }
        let _withdraw = Withdraw(self, form.id.clone());
        let (sender, answers) = oneshot::channel();
        self.forms.lock().push((form.clone(), sender));
        self.bus.emit(Event::Questioned { form });
        answers.await.ok().flatten()
    }

    pub fn answer_form(&self, id: &QuestionId, answers: Answers) -> Result<()> {
        let waiting = self.forms.lock().extract_if(.., |(form, _)| form.id == *id).next();
        let (form, sender) = waiting.ok_or_else(|| no_longer_waiting(id.as_str()))?;
        self.bus.emit(Event::QuestionClosed { session: form.session, question: form.id, answers: answers.clone() });
        let _ = sender.send(answers);
        Ok(())
    }

    pub fn waiting(&self) -> (Vec<Ask>, Vec<QuestionForm>) {
        let asks = self.asks.lock().iter().map(|(ask, _)| ask.clone()).collect();
        (asks, self.forms.lock().iter().map(|(form, _)| form.clone()).collect())
    }
}

impl Engine {
    pub(crate) fn answer(&self, id: &AskId, answer: Answer) -> Result<()> {
        let waiting = self.asks.asks.lock().iter().map(|(ask, _)| ask).find(|ask| ask.id == *id).cloned();
        let ask = waiting.ok_or_else(|| no_longer_waiting(id.as_str()))?;
        if let Answer::Always { scope, patterns } = &answer {
            for (index, finding) in ask.findings.iter().enumerate() {
                let Some(offered) = &finding.grant else { continue };
                self.store()?.add_grant(&Grant {
                    id: ascending_id("grt"),
                    agent: ask.agent.clone(),
                    action: finding.action.clone(),
                    pattern: patterns.get(index).filter(|pattern| !pattern.is_empty()).unwrap_or(offered).clone(),
                    session: (*scope == GrantScope::Session).then(|| ask.root.clone()),
                    created: now(),
                })?;
            }
        }
        let is_rejection = matches!(answer, Answer::Reject { .. });
        self.asks.close(|other| other.id == ask.id || (is_rejection && other.session == ask.session), Some(&answer));
        self.asks.judge_again();
        Ok(())
    }
}

fn no_longer_waiting(id: &str) -> Error {
    Error::new(
        ErrorKind::NotFound,
        format!("Nothing is waiting for an answer to {id}. It may have been answered already."),
    )
}
