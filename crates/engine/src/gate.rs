//! The one gate. Every permit comes from here, and every decision is logged here.

use std::sync::Arc;

use lanyard_policy::{Access, Approval, Permit, Policy, Verdict};
use lanyard_protocol::{
    Answer, Answerer, Ask, AskId, Decision, Effect, Error, Finding, Level, LogEntry, MessageId, Outcome, Preview,
    Ruling, Rung, ToolStatus, now,
};

use crate::asks::Waiting;
use crate::run::Run;

/// The call that wants to pass.
#[derive(Clone)]
pub struct Caller {
    pub run: Arc<Run>,
    pub message: MessageId,
    pub call: String,
    pub tool: String,
    pub title: String,
    /// The user asked for exactly this, as by attaching a file, which answers an ask.
    pub by_user: bool,
}

/// Why a call did not run, as the model reads it.
pub struct Stopped {
    pub status: ToolStatus,
    pub text: String,
}

impl From<String> for Stopped {
    fn from(text: String) -> Self {
        Self { status: ToolStatus::Failed, text }
    }
}

impl From<Error> for Stopped {
    fn from(error: Error) -> Self {
        error.message.into()
    }
}

impl Stopped {
    pub fn interrupted() -> Self {
        Self { status: ToolStatus::Interrupted, text: "Not run: the user stopped the turn.".into() }
    }
}

type MakePreview<'a> = dyn FnMut(&Policy) -> Result<Preview, String> + Send + 'a;

impl Caller {
    pub async fn pass(&self, accesses: &[Access], preview: &mut MakePreview<'_>) -> Result<Permit, Stopped> {
        let run = &self.run;
        let mut rule_changes = run.engine.asks.rule_changes();
        let mut waiting: Option<Waiting> = None;
        loop {
            let scope = run.scope()?;
            let policy = &scope.policy;
            let verdict = self.judge(policy, accesses)?;
            if let Some((ruling, approval)) = self.unasked(&verdict, scope.rung) {
                return self.decide(policy, verdict, ruling, approval, None);
            }
            let findings: Vec<Finding> = verdict.decisive().cloned().collect();
            let is_same = |waiting: &Waiting| waiting.ask.findings == findings && waiting.ask.agent == policy.agent();
            let asked = match waiting.take().filter(is_same) {
                Some(same) => waiting.insert(same),
                None => waiting.insert(self.ask(policy, findings, preview(policy)?)),
            };
            let answer = tokio::select! {
                biased;
                () = run.cancel.cancelled() => return Err(Stopped::interrupted()),
                answer = &mut asked.answer => answer.map_err(|_| Stopped::interrupted())?,
                _ = rule_changes.changed() => continue,
            };
            let Answer::Reject { note } = answer else {
                // A yes that crossed with a switch of agent was given under rules that no longer hold.
                if !run.scope()?.is_like(&scope) {
                    waiting = None;
                    continue;
                }
                return self.decide(policy, verdict, Ruling::Approved, Approval::Person, None);
            };
            let note = note.filter(|note| !note.trim().is_empty());
            if note.is_none() && !run.setup.config.continue_loop_on_deny {
                run.halt.lock().get_or_insert(Outcome::Done);
            }
            return self.decide(policy, verdict, Ruling::Rejected, Approval::Rules, note);
        }
    }

    fn judge(&self, policy: &Policy, accesses: &[Access]) -> Result<Verdict, Error> {
        let verdict = policy.judge(accesses, &[]);
        if verdict.effect != Effect::Ask {
            return Ok(verdict);
        }
        let mut grants = self.run.engine.store()?.grants()?;
        grants.retain(|grant| {
            grant.agent == policy.agent() && grant.session.as_ref().is_none_or(|id| *id == self.run.root)
        });
        Ok(if grants.is_empty() { verdict } else { policy.judge(accesses, &grants) })
    }

    /// The outcome, unless it takes a person.
    fn unasked(&self, verdict: &Verdict, rung: Option<Rung>) -> Option<(Ruling, Approval)> {
        let answerer = if rung == Some(Rung::Fenced) { Answerer::Auto } else { self.run.tree.lock().answerer };
        Some(match (verdict.effect, answerer) {
            (Effect::Deny, _) => (Ruling::Denied, Approval::Rules),
            (Effect::Allow, _) => (if verdict.granted { Ruling::Granted } else { Ruling::Allowed }, Approval::Rules),
            _ if self.by_user => (Ruling::Approved, Approval::Person),
            _ if rung == Some(Rung::Free) => (Ruling::Auto, Approval::Person),
            (_, Answerer::Auto | Answerer::AutoThenPerson) if !verdict.needs_person() => (Ruling::Auto, Approval::Auto),
            (_, Answerer::Auto | Answerer::Nobody) => (Ruling::Unanswered, Approval::Rules),
            (_, Answerer::Person | Answerer::AutoThenPerson) => return None,
        })
    }

    fn ask(&self, policy: &Policy, findings: Vec<Finding>, preview: Preview) -> Waiting<'_> {
        self.run.update_call(&self.call, |call| call.status = ToolStatus::Asking);
        self.run.engine.asks.open(Ask {
            id: AskId::generate(),
            session: self.run.id.clone(),
            root: self.run.root.clone(),
            message: self.message.clone(),
            call: self.call.clone(),
            agent: policy.agent().into(),
            tool: self.tool.clone(),
            title: self.title.clone(),
            preview,
            findings,
        })
    }

    fn decide(
        &self,
        policy: &Policy,
        verdict: Verdict,
        ruling: Ruling,
        approval: Approval,
        note: Option<String>,
    ) -> Result<Permit, Stopped> {
        let decision = Decision { ruling, findings: verdict.decisive().cloned().collect() };
        let entry = LogEntry {
            time: now(),
            session: self.run.id.clone(),
            agent: policy.agent().into(),
            tool: self.tool.clone(),
            title: self.title.clone(),
            decision,
        };
        if let Err(error) = self.run.engine.store().and_then(|store| store.log(&entry)) {
            self.run.notice(Level::Error, &error.message);
            return Err(error.into());
        }
        let permit = verdict.permit(approval).filter(|_| ruling.permits());
        let result =
            permit.ok_or_else(|| Stopped { status: ToolStatus::Refused, text: refusal(&entry.decision, note) });
        self.run.update_call(&self.call, |call| {
            call.decision = Some(entry.decision);
            if ruling.permits() {
                call.status = ToolStatus::Running;
                call.started.get_or_insert_with(now);
            }
        });
        result
    }
}

fn refusal(decision: &Decision, note: Option<String>) -> String {
    let mut reasons: Vec<&str> = decision.findings.iter().map(|finding| finding.reason.as_str()).take(5).collect();
    reasons.dedup();
    if decision.findings.iter().any(|finding| finding.action == "external_directory") {
        // Small models make up absolute paths.
        reasons.push("If you meant a file of the project, give its relative path.");
    }
    let reasons = reasons.join(" ");
    match (decision.ruling, note) {
        (Ruling::Rejected, Some(note)) => format!("The user rejected this call and said: {note}"),
        (Ruling::Rejected, None) => "The user rejected this call. Do not try it another way.".into(),
        (Ruling::Unanswered, _) => format!("Not run: it needs approval, and nobody is there to give it. {reasons}"),
        _ => format!("Denied. {reasons}"),
    }
}
