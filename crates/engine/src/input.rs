//! Turning what a person typed into history: text with its mentions, custom commands, and `!` commands.

use std::path::Path;

use futures::TryFutureExt;
use lanyard_config::{CustomCommand, Piece};
use lanyard_policy::Access;
use lanyard_protocol::command::{Input, PromptOptions, SessionChanges};
use lanyard_protocol::text::headline;
use lanyard_protocol::{
    AgentMode, Error, ErrorKind, Finish, Level, Message, MessageId, ModelRef, Part, Preview, Result, Role, ToolCall,
    ToolStatus, ascending_id, now,
};
use lanyard_tools::{Output, skill};
use serde_json::{Value, json};

use crate::calls::{self, Call};
use crate::frame::announcement;
use crate::gate::{Caller, Stopped};
use crate::run::Prompt;
use crate::turn::Turn;

/// More than anyone types; it keeps a pasted log from attaching half the project.
const MAX_MENTIONS: usize = 32;

impl Turn<'_> {
    /// Adds a prompt to history, and says whether the model should answer it.
    pub async fn admit(&mut self, prompt: Prompt) -> Result<bool> {
        self.own_changes(&prompt.id);
        let typed = prompt.as_typed();
        let Prompt { id, input, options } = prompt;
        let wants_reply = !options.no_reply;
        match input {
            Input::Text { text } => self.admit_text(id, &typed, text, options).await?,
            Input::Command { name, arguments } => self.admit_command(id, &typed, &name, &arguments, options).await?,
            Input::Shell { line } => {
                self.admit_shell(id, typed, line).await?;
                return Ok(false);
            }
        }
        Ok(wants_reply)
    }

    async fn admit_text(&mut self, id: MessageId, typed: &str, text: String, options: PromptOptions) -> Result<()> {
        let mut parts = Vec::new();
        for file in &options.files {
            let refused = |stopped: Stopped| {
                let kind = if stopped.status == ToolStatus::Refused { ErrorKind::Denied } else { ErrorKind::Invalid };
                Error::new(kind, format!("Cannot attach {}. {}", file.display(), stopped.text))
            };
            parts.extend(self.attach(&id, file, true).await.map_err(refused)?);
        }
        // What one agent writes to another is not the user's word, so it mentions nothing.
        if self.run.launched_with.is_none() {
            parts.extend(self.mentions(&id, &text).await);
        }
        parts.extend(options.attachments.into_iter().map(Part::File));
        parts.extend(options.notes.into_iter().map(Part::note));
        parts.splice(0..0, (!text.trim().is_empty()).then(|| Part::text(text)));
        self.add_user_message(id, typed, parts).await
    }

    async fn add_user_message(&mut self, id: MessageId, typed: &str, mut parts: Vec<Part>) -> Result<()> {
        let (run, session) = (self.run, self.run.session()?);
        parts.extend(announcement(self.previous_agent(), run.setup.config.agent(&session.agent)?).map(Part::note));
        let model = session.model.clone().unwrap_or_default();
        let mut message = Message { id, ..Message::new(run.id.clone(), Role::User, &session.agent, model, parts) };
        let hooked =
            run.setup.extensions.on_message(&mut message).map_err(|problem| Error::new(ErrorKind::Denied, problem));
        run.unless_stopped(hooked).await?;
        if session.title.is_empty() {
            self.name_session(&session, typed)?;
        }
        self.append(message).map(drop)
    }

    async fn mentions(&mut self, id: &MessageId, text: &str) -> Vec<Part> {
        let config = self.run.setup.config.clone();
        let is_subagent = |name: &str| config.agent(name).is_ok_and(|agent| agent.mode != AgentMode::Primary);
        let is_path = |name: &str| lanyard_tools::absolute(&config, name).exists();
        let mut parts = Vec::new();
        for name in mentioned_names(text, |name| is_subagent(name) || is_path(name)) {
            if is_subagent(name) {
                self.run.mentioned.lock().push(name.into());
                parts.push(Part::note(format!(
                    "The user wants the `{name}` subagent to do this. Give it a complete prompt with the task tool."
                )));
                continue;
            }
            match self.attach(id, Path::new(name), false).await {
                Ok(attached) => parts.extend(attached),
                Err(Stopped { text, .. }) => {
                    self.run.notice(Level::Warning, format!("@{name} is not attached. {text}"));
                    parts.push(Part::note(format!("{name} could not be attached. {text}")));
                }
            }
        }
        parts
    }

    async fn attach(&mut self, id: &MessageId, path: &Path, by_user: bool) -> Result<Vec<Part>, Stopped> {
        let output = self.call_tool(id, "read", json!({"filePath": path.to_string_lossy()}), by_user).await?;
        if output.failed {
            return Err(output.text.into());
        }
        let note = Part::note(format!("The user attached {}:\n{}", path.display(), output.text));
        Ok([note].into_iter().chain(output.attachments.into_iter().map(Part::File)).collect())
    }

    /// A call that a prompt needs. It passes the same gate as the model's calls.
    async fn call_tool(&mut self, id: &MessageId, name: &str, input: Value, by_user: bool) -> Result<Output, Stopped> {
        let frame = self.frame().await?;
        let mut call = Call::prepare(self.run, &frame, id, &pending_call(name, input)).await?;
        call.caller.by_user = by_user;
        call.run(false).await
    }

    async fn admit_command(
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
        let is_subtask = command.subtask.unwrap_or(agent.mode == AgentMode::Subagent && session.parent.is_none());
        let switches_to = command.agent.clone().filter(|_| !is_subtask && agent.mode != AgentMode::Subagent);
        // Snippets run before the switch, so a command cannot pick laxer rules for its own snippets.
        let text = self.expand(&id, command, arguments).await;
        if switches_to.is_some() || command.model.is_some() {
            let model = command
                .model
                .clone()
                .map(|model| ModelRef { variant: model.variant.or(command.variant.clone()), ..model });
            let changes = SessionChanges { agent: switches_to, model, ..SessionChanges::default() };
            self.run.engine.update_session(&session.id, changes)?;
            self.restore.get_or_insert(SessionChanges {
                agent: Some(session.agent),
                model: session.model,
                ..SessionChanges::default()
            });
        }
        if !is_subtask {
            return self.admit_text(id, typed, text, options).await;
        }
        let mut prompt = text.clone();
        for part in self.mentions(&id, &text).await {
            if let Part::Note { text } = part {
                prompt.extend(["\n\n", &text]);
            }
        }
        self.admit_text(id, typed, typed.into(), options).await?;
        self.run.mentioned.lock().push(agent.name.clone());
        let frame = self.frame().await?;
        let mut step = self.begin_step(&frame.agent.name, frame.model_name.clone());
        let input = json!({"description": format!("/{name}"), "prompt": prompt, "subagent_type": agent.name});
        (step.parts, step.finish) = (vec![Part::Tool(Box::new(pending_call("task", input)))], Some(Finish::ToolCalls));
        self.finish_step(&frame, step).await?;
        self.add_note(&frame, "Tell the user what the subagent found or did.".into())
    }

    async fn expand(&mut self, id: &MessageId, command: &CustomCommand, arguments: &str) -> String {
        let mut text = String::new();
        for piece in command.expand(arguments) {
            match piece {
                Piece::Text(piece) => text.push_str(&piece),
                Piece::Shell(line) => match self.call_tool(id, "bash", json!({"command": line}), false).await {
                    Ok(output) => text.push_str(output.text.trim_end()),
                    Err(stopped) => {
                        self.run.notice(
                            Level::Warning,
                            format!("/{}: `{}` did not run. {}", command.name, headline(&line, 80), stopped.text),
                        );
                        text.push_str(&format!("[`{line}` did not run. {}]", stopped.text));
                    }
                },
            }
        }
        text
    }

    async fn skill_or_prompt(&self, id: &MessageId, name: &str, arguments: &str) -> Result<String> {
        let setup = &self.run.setup;
        if let Some(found) = setup.config.all_skills().find(|skill| skill.name == name) {
            let caller = Caller { by_user: true, title: name.into(), ..Caller::new(self.run, id, "", "skill") };
            let access = Access::named("skill", name);
            caller
                .pass(&[access], &mut |_| Ok(Preview::None))
                .await
                .map_err(|stopped| Error::new(ErrorKind::Denied, stopped.text))?;
            return skill::instructions(found).map_err(|problem| Error::new(ErrorKind::Config, problem));
        }
        if name.contains(':') {
            return self.run.unless_stopped(setup.extensions.prompt(name, arguments)).await;
        }
        let known: Vec<String> =
            self.run.engine.list_commands().await.into_iter().map(|command| command.name).take(30).collect();
        Err(Error::new(ErrorKind::NotFound, format!("There is no command `{name}`. There are: {}.", known.join(", "))))
    }

    /// The user's own command needs no permit, but is shown, stored and undone like any other.
    async fn admit_shell(&mut self, id: MessageId, typed: String, line: String) -> Result<()> {
        let run = self.run;
        let parts = vec![Part::text(&typed), Part::note("The user ran this command themselves. Its result follows.")];
        self.add_user_message(id, &typed, parts).await?;
        let session = run.session()?;
        let mut step = self.begin_step(&session.agent, session.model.unwrap_or_default());
        let running = ToolCall {
            status: ToolStatus::Running,
            started: Some(now()),
            title: line.clone(),
            ..pending_call("bash", json!({"command": line}))
        };
        let context = Caller::new(run, &step.id, &running.id, "bash").context()?;
        (step.parts, step.finish) = (vec![Part::Tool(Box::new(running))], Some(Finish::Stop));
        run.engine.store()?.save_message(&step)?;
        run.show_step(step.clone());
        let mut output = run.setup.shell.run_for_user(&line, &context).await;
        calls::hide_keys(run, &mut output);
        calls::conclude(run, &context.call, Ok(output));
        let step = run.step.lock().clone().unwrap_or(step);
        self.complete_step(step).map(drop)
    }
}

fn pending_call(name: &str, input: Value) -> ToolCall {
    ToolCall { id: ascending_id("call"), name: name.into(), input, ..ToolCall::default() }
}

/// The names after `@` that `exists` knows. A name with spaces is written in double quotes.
fn mentioned_names(text: &str, exists: impl Fn(&str) -> bool) -> Vec<&str> {
    let mut names = Vec::new();
    for (at, _) in text.match_indices('@') {
        if text[..at].chars().next_back().is_some_and(|before| !before.is_whitespace() && before != '(') {
            continue;
        }
        let rest = &text[at + 1..text.floor_char_boundary(at + 4096)];
        let word = match rest.strip_prefix('"') {
            Some(quoted) => quoted.split('"').next(),
            None => rest.split(char::is_whitespace).next(),
        };
        let word = word.unwrap_or_default();
        let spellings = [word, word.trim_end_matches(['.', ',', ';', ':', '!', '?', ')'])];
        names.extend(
            spellings.into_iter().find(|name| !name.is_empty() && exists(name)).filter(|name| !names.contains(name)),
        );
        if names.len() == MAX_MENTIONS {
            break;
        }
    }
    names
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn mentions_are_whole_known_names() {
        let exists = |name: &str| ["a.rs", "explore", "my notes.md", "日本.txt"].contains(&name);
        let cases: &[(&str, &[&str])] = &[
            ("@explore look at @a.rs, then @a.rs.", &["explore", "a.rs"]),
            ("see (@\"my notes.md\") and @日本.txt", &["my notes.md", "日本.txt"]),
            ("me@a.rs `@a.rs` @missing @", &[]),
        ];
        for (text, expected) in cases {
            assert_eq!(mentioned_names(text, exists), *expected);
        }
    }
}
