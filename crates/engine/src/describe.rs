//! Answers about the project that change nothing.

use std::sync::Arc;

use lanyard_config::{Agent, CustomCommand};
use lanyard_protocol::{
    Activity, CommandInfo, ContextReport, FenceLevel, PolicyInfo, Project, Result, Rung, Session, SessionId,
};

use crate::frame::Frame;
use crate::run::Run;
use crate::scope::Scope;
use crate::{Engine, tokens};

impl Engine {
    pub(crate) fn describe(&self) -> Project {
        let setup = self.setup();
        let config = &setup.config;
        let model = config.model.clone().or_else(|| setup.models.default_model());
        Project {
            id: config.place.id.clone(),
            root: config.place.root.clone(),
            directory: config.place.directory.clone(),
            git: config.place.git,
            agents: config.agents.iter().map(Agent::info).collect(),
            default_agent: config.default_agent.clone(),
            default_model: model.and_then(|model| setup.models.info(&model)),
            untrusted: config.untrusted.clone(),
            warnings: config.warnings.clone(),
        }
    }

    pub(crate) fn show_policy(
        &self,
        agent: String,
        session: Option<SessionId>,
        rung: Option<Rung>,
    ) -> Result<PolicyInfo> {
        let setup = self.setup();
        let mut session = match session {
            Some(id) => self.store()?.session(&id)?,
            None => Session::new(setup.config.place.directory.clone(), ""),
        };
        (session.agent, session.rung) = (agent, rung.or(session.rung));
        let scope = match self.run_of(&session.id).and_then(|run| run.launched_with.clone()) {
            Some(scope) => scope,
            None => Scope::of(self, &setup.config, &session)?,
        };
        let fence = if scope.rung == Some(Rung::Free) { FenceLevel::Off } else { setup.shell.level() };
        Ok(scope.policy.info(fence))
    }

    /// A custom command hides a skill or an MCP prompt of the same name.
    pub(crate) async fn list_commands(self: &Arc<Self>) -> Vec<CommandInfo> {
        let (setup, prompts) = (self.setup(), self.extensions().prompts(false).await);
        let commands = setup.config.commands.iter().map(CustomCommand::info);
        let skills = setup.config.all_skills().map(|skill| CommandInfo {
            name: skill.name.clone(),
            description: skill.description.clone(),
            template: String::new(),
            agent: None,
            source: "skill".into(),
        });
        let mut all: Vec<CommandInfo> = commands.chain(skills).chain(prompts).collect();
        all.sort_by(|a, b| a.name.cmp(&b.name));
        all.dedup_by(|a, b| a.name == b.name);
        all
    }

    pub(crate) fn activity(&self) -> Activity {
        let state = |run: &Arc<Run>| ((run.id.clone(), run.status()), (run.id.clone(), run.queued()));
        let (busy, queues) = self.running.lock().values().map(state).unzip();
        let (asks, questions) = self.asks.waiting();
        Activity { busy, queues, asks, questions }
    }

    pub(crate) async fn show_context(self: &Arc<Self>, id: &SessionId) -> Result<ContextReport> {
        let session = self.store()?.session(id)?;
        let run = match self.run_of(id) {
            Some(run) => run,
            None => Run::new(self, &session, None)?,
        };
        let frame = Frame::build(&run, &session).await?;
        let window = self.store()?.window(id)?;
        let prompt = session.usage.prompt();
        Ok(ContextReport {
            window: frame.model.info.context,
            used: tokens::in_request(&frame, &window),
            shares: tokens::shares(&frame, &window),
            cache_hit_rate: (prompt > 0).then(|| session.usage.cache_read as f64 / prompt as f64),
        })
    }
}
