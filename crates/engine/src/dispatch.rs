//! Routes each command to the code that carries it out.

use std::sync::Arc;

use futures::future::BoxFuture;
use lanyard_protocol::command::*;
use lanyard_protocol::{Backend, Event, Events, Result};

use crate::run::Job;
use crate::{Engine, blocking};

pub struct Local(pub Arc<Engine>);

impl Backend for Local {
    fn send(&self, command: Command) -> BoxFuture<'_, Result<Reply>> {
        Box::pin(dispatch(&self.0, command))
    }

    fn subscribe(&self) -> BoxFuture<'_, Result<Events>> {
        let events = self.0.bus.subscribe();
        Box::pin(async { Ok(events) })
    }
}

macro_rules! route {
    ($command:expr; $($name:ident { $($field:ident),* } => $reply:expr,)*) => {
        match $command {
            $(Command::$name(command) => {
                let $name { $($field),* } = *command;
                let reply = $reply;
                Ok(Reply::$name(Box::new(reply)))
            })*
        }
    };
}

#[allow(clippy::unit_arg, clippy::let_unit_value)]
async fn dispatch(engine: &Arc<Engine>, command: Command) -> Result<Reply> {
    let setup = engine.setup();
    route! { command;
        Describe {} => engine.describe(),
        ShowPolicy { agent, session, rung } => engine.show_policy(agent, session, rung)?,
        ShowConfig {} => setup.config.redacted_json(),
        ListProviders {} => setup.models.providers().await,
        RecentModels {} => setup.models.recent(),
        SetKey { provider, key } => {
            setup.models.set_key(&provider, key.as_ref().map(|key| key.0.as_str()))?;
            engine.bus.emit(Event::ProjectChanged);
        },
        ListCommands {} => engine.list_commands().await,
        ListExtensions {} => engine.extensions().list(),
        SwitchMcp { name, on } => engine.extensions().switch_mcp(&name, on).await?,
        AddMcp { name, server } => engine.extensions().add_mcp(&name, server).await?,
        SetTrust { trusted } => engine.reload(trusted, |config| config.set_trust(trusted)).await?,
        PatchConfig { changes } => engine.reload(true, |config| config.patch_project(&changes)).await?,
        GetActivity {} => engine.activity(),

        CreateSession { options } => engine.create_session(options)?,
        GetSession { session } => engine.store()?.session(&session)?,
        ListSessions { filter } => engine.store()?.sessions(&filter)?,
        UpdateSession { session, changes } => engine.update_session(&session, changes)?,
        DeleteSession { session } => engine.delete_session(&session).await?,
        ForkSession { session, before } => engine.fork_session(&session, before.as_ref())?,
        History { session, before, limit } => engine.history(&session, before.as_ref(), limit)?,
        ShowContext { session } => engine.show_context(&session).await?,
        Summarize { session } => engine.summarize(&session).await?,

        Prompt { session, input, options } => engine.prompt(&session, input, options).await?,
        Interrupt { session } => engine.interrupt(&session).await,
        Unqueue { session } => engine.run_of(&session).and_then(|run| run.unqueue()),
        Compact { session } => engine.submit(&session, Job::Compact).await?,

        AnswerAsk { ask, answer } => engine.answer(&ask, answer)?,
        AnswerQuestion { question, answers } => engine.asks.answer_form(&question, answers)?,
        ListGrants {} => engine.store()?.grants()?,
        RevokeGrant { id } => engine.store()?.revoke_grant(&id)?,
        ShowLog { session, limit } => engine.store()?.decisions(session.as_ref(), limit)?,

        Undo { session, from, preview, on_conflict } => engine.undo(&session, from, preview, on_conflict).await?,
        Redo { session, all, preview, on_conflict } => engine.redo(&session, all, preview, on_conflict).await?,
        ShowDiff { session, turn } => engine.show_diff(&session, turn).await?,

        FindFiles { query, limit } => {
            let worktree = engine.worktree.clone();
            blocking(move || worktree.find(&query, limit)).await?
        },
        ReadFile { path } => engine.browser()?.read(path).await?,
        ListFolder { path } => engine.browser()?.list(path).await?,
        SearchText { pattern, limit } => engine.browser()?.search(pattern, limit).await?,
        ListChanges {} => engine.browser()?.changes().await?,
        ShowBranches {} => engine.browser()?.branches().await?,
        ShowFolders {} => {
            let paths = setup.config.paths.clone();
            lanyard_protocol::Folders { home: paths.home, config: paths.config, state: paths.state }
        },
        Publish { request } => engine.bus.emit(Event::Ui { request }),
    }
}
