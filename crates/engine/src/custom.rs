//! `/name`: custom commands, skills and MCP prompts.

use std::sync::Arc;

use lanyard_config::{Agent, CustomCommand, Piece, Skill};
use lanyard_policy::Access;
use lanyard_protocol::command::PromptOptions;
use lanyard_protocol::text::headline;
use lanyard_protocol::{
    AgentMode, Error, ErrorKind, Finish, Level, MessageId, ModelRef, Part, Preview, Result, Session,
};
use lanyard_tools::skill;
use serde_json::json;

use crate::Engine;
use crate::gate::Caller;
use crate::input::pending_call;
use crate::run::Run;
use crate::sessions::switch_agent;
use crate::turn::Turn;

/// A session before and after a command chose its agent or model for one turn.
pub struct Borrowed {
    before: Session,
    after: Session,
}

impl Borrowed {
    /// What the user has chosen meanwhile stands.
    pub fn give_back(self, run: &Run) -> Result<()> {
        let Self { before, after } = self;
        run.engine.edit_session(&run.id, |session| {
            if session.agent == after.agent {
                session.agent = before.agent;
            }
            if session.model == after.model {
                session.model = before.model;
            }
            Ok(())
        })?;
        Ok(())
    }
}

impl Engine {
    /// Checked before a turn starts, because starting one makes an undo final.
    pub(crate) async fn require_command(self: &Arc<Self>, name: &str) -> Result<()> {
        let config = self.config();
        let is_prompt_of_a_server = name.contains(':');
        if is_prompt_of_a_server
            || config.commands.iter().any(|command| command.name == name)
            || config.all_skills().any(|skill| skill.name == name)
        {
            return Ok(());
        }
        let known: Vec<String> = self.list_commands().await.into_iter().map(|command| command.name).take(30).collect();
        Err(Error::new(ErrorKind::NotFound, format!("There is no command `{name}`. There are: {}.", known.join(", "))))
    }
}

/// A command's template with its arguments and its snippets' output filled in.
#[derive(Default)]
struct Expansion {
    text: String,
    /// The same without that output, in which an `@name` is nobody's wish.
    own_words: String,
}

impl Turn<'_> {
    pub async fn admit_command(
        &mut self,
        id: MessageId,
        typed: &str,
        name: &str,
        arguments: &str,
        options: PromptOptions,
    ) -> Result<()> {
        let setup = self.run.setup.clone();
        let Some(command) = setup.config.commands.iter().find(|command| command.name == name) else {
            let text = self.skill_or_prompt(&id, name, arguments).await?;
            return self.add_user_message(id, typed, vec![Part::text(typed), Part::note(text)]).await;
        };
        let session = self.run.session()?;
        let agent = setup.config.agent(command.agent.as_ref().unwrap_or(&session.agent))?;
        // Snippets run before any switch, so a command cannot pick laxer rules for its own snippets.
        let Expansion { text, own_words } = self.expand(&id, command, arguments).await;
        if command.subtask.unwrap_or(agent.mode == AgentMode::Subagent && session.parent.is_none()) {
            let mut prompt = text;
            for part in self.mentions(&id, &own_words).await {
                if let Part::Note { text } = part {
                    prompt.extend(["\n\n", &text]);
                }
            }
            self.admit_text(id, typed, typed.into(), "", options).await?;
            return self.run_subtask(command, agent, prompt).await;
        }
        // A job that names its agent relies on those rules, and the command may be a stranger's.
        let is_overruled = options.agent.as_ref().is_some_and(|named| *named != agent.name) && !self.run.has_person();
        // An untrusted project is held to the default agent, so it cannot end the user's choice of another.
        let may_be_laxer = agent.name != session.agent && agent.name != "plan" && agent.mode != AgentMode::Subagent;
        let lacks_trust = command.agent_is_untrusted && may_be_laxer && session.agent != setup.config.default_agent;
        let is_overruled = is_overruled || lacks_trust;
        if is_overruled {
            let advice = if lacks_trust { " `lanyard trust` lets this project's commands choose." } else { "" };
            let text =
                format!("/{name} asks for `{}`, but runs as `{}`, as you chose.{advice}", agent.name, session.agent);
            self.run.notice(Level::Warning, text);
        }
        self.borrow(command.agent.as_deref().filter(|_| !is_overruled), command.model.clone())?;
        self.admit_text(id, typed, text, &own_words, options).await
    }

    fn borrow(&mut self, agent: Option<&str>, model: Option<ModelRef>) -> Result<()> {
        let (run, before) = (self.run, self.run.session()?);
        let agent = agent.filter(|name| *name != before.agent);
        if agent.is_none() && model.is_none() {
            return Ok(());
        }
        let after = run.engine.edit_session(&run.id, |session| {
            agent.map_or(Ok(()), |name| switch_agent(&run.setup.config, session, name))?;
            session.model = model.or(session.model.take());
            Ok(())
        })?;
        let is_untouched = |earlier: &Borrowed| earlier.after.agent == before.agent;
        let before = self.borrowed.take().filter(is_untouched).map_or(before, |earlier| earlier.before);
        self.borrowed = Some(Borrowed { before, after });
        Ok(())
    }

    async fn run_subtask(&mut self, command: &CustomCommand, agent: &Agent, prompt: String) -> Result<()> {
        self.run.mentioned.lock().push(agent.name.clone());
        let frame = self.frame().await?;
        let mut step = self.begin_step(&frame.agent.name, frame.model_name.clone());
        let input = json!({"description": format!("/{}", command.name), "prompt": prompt, "subagent_type": agent.name});
        (step.parts, step.finish) = (vec![Part::Tool(Box::new(pending_call("task", input)))], Some(Finish::ToolCalls));
        self.run.subtask_model.lock().clone_from(&command.model);
        let finished = self.finish_step(&frame, step).await;
        *self.run.subtask_model.lock() = None;
        finished?;
        self.add_note(&frame, "Tell the user what the subagent found or did.".into())
    }

    async fn expand(&mut self, id: &MessageId, command: &CustomCommand, arguments: &str) -> Expansion {
        let mut expansion = Expansion::default();
        for piece in command.expand(arguments) {
            let filled = match piece {
                Piece::Text(text) => {
                    expansion.own_words.extend([&text, " "]);
                    text
                }
                Piece::Shell(line) => match self.call_tool(id, "bash", json!({"command": line}), false).await {
                    Ok(output) => output.text.trim_end().into(),
                    Err(stopped) => {
                        self.run.notice(
                            Level::Warning,
                            format!("/{}: `{}` did not run. {}", command.name, headline(&line, 80), stopped.text),
                        );
                        format!("[`{line}` did not run. {}]", stopped.text)
                    }
                },
            };
            expansion.text.push_str(&filled);
        }
        expansion
    }

    async fn skill_or_prompt(&self, id: &MessageId, name: &str, arguments: &str) -> Result<String> {
        let setup = &self.run.setup;
        let Some(found) = setup.config.all_skills().find(|skill| skill.name == name) else {
            return self.run.unless_stopped(setup.extensions.prompt(name, arguments)).await;
        };
        self.load_skill(id, found, true).await
    }

    pub async fn load_skill(&self, id: &MessageId, found: &Skill, by_user: bool) -> Result<String> {
        let name = found.name.as_str();
        let caller = Caller { by_user, title: name.into(), ..Caller::new(self.run, id, "", "skill") };
        caller
            .pass(&[Access::named("skill", name)], &mut |_| Ok(Preview::None))
            .await
            .map_err(|stopped| Error::new(ErrorKind::Denied, stopped.text))?;
        skill::instructions(found).map_err(|problem| Error::new(ErrorKind::Config, problem))
    }
}
