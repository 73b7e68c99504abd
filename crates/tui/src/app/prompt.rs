//! The draft, and sending it.

use std::io;

use lanyard_protocol::command::{Input, Interrupt, Prompt, PromptOptions, Unqueue};
use lanyard_protocol::{Answerer, Attachment, Error, Level};

use super::App;
use crate::desktop::{self, Pasted};
use crate::editor::Editor;
use crate::keys::{Edit, commands};
use crate::requests::Form;

#[derive(Default)]
pub struct Draft {
    pub editor: Editor,
    /// It is a command for the shell, begun with `!`.
    pub is_shell: bool,
    /// While going through the history: how far back, and the text from before.
    recalled: Option<(usize, String)>,
    /// What an undo put here. A redo takes it away again, unless it was changed.
    pub refilled: Option<String>,
}

impl Draft {
    pub fn is_empty(&self) -> bool {
        self.editor.is_empty() && !self.is_shell
    }

    /// As it would be typed.
    pub fn text(&self) -> String {
        format!("{}{}", if self.is_shell { "!" } else { "" }, self.editor.text())
    }

    pub fn set(&mut self, text: &str) {
        let command = text.strip_prefix('!');
        (self.is_shell, self.recalled) = (command.is_some(), None);
        self.editor.set(command.unwrap_or(text));
    }

    pub fn is_recalled(&self) -> bool {
        self.recalled.is_some()
    }

    pub fn append(&mut self, text: &str) {
        self.editor.edit(Edit::End);
        self.editor.insert(text);
    }

    /// Puts back what was sent but not taken up, before whatever has been typed since.
    pub fn restore(&mut self, mut texts: Vec<String>) {
        if !texts.is_empty() {
            texts.extend((!self.is_empty()).then(|| self.text()));
            // Joined to a command, prose would be run by the shell.
            let keeps_mode = texts.len() == 1;
            self.set("");
            if keeps_mode { self.set(&texts[0]) } else { self.editor.set(&texts.join("\n\n")) }
        }
    }

    pub fn type_character(&mut self, character: char) {
        self.recalled = None;
        if character == '!' && self.is_empty() {
            self.is_shell = true;
        } else {
            self.editor.type_character(character);
        }
    }

    pub fn edit(&mut self, edit: Edit) {
        self.is_shell &= !(edit == Edit::DeleteLeft && self.editor.is_empty());
        self.editor.edit(edit);
    }

    pub fn paste(&mut self, text: &str) {
        self.recalled = None;
        match (!self.is_shell).then(|| desktop::dropped_image(text)).flatten() {
            Some(image) => self.editor.attach(image),
            None => self.editor.paste(text),
        }
    }
}

impl App {
    pub(super) fn submit(&mut self) {
        let (text, attachments) = (self.draft.editor.text(), self.draft.editor.attachments());
        if text.trim().is_empty() {
            return;
        }
        let typed = self.draft.text();
        self.memory.add_prompt(&typed);
        let Draft { editor: sent, is_shell, .. } = std::mem::take(&mut self.draft);
        self.draft.editor.remember(sent);
        // Trust cannot change during a turn, so a message is also the answer "not now".
        if self.requests.front().is_some_and(|form| form.id() == Form::TRUST) && !typed.starts_with('/') {
            self.requests.remove(Form::TRUST);
            self.main.note(Level::Info, "Going on without trusting this project. /trust shows what that leaves off.");
        }
        if is_shell {
            self.send_input(Input::Shell { line: text }, typed, Vec::new())
        } else {
            self.send_text(text, attachments)
        }
    }

    /// A message, or a slash command.
    pub(super) fn send_text(&mut self, text: String, attachments: Vec<Attachment>) {
        let (word, arguments) = text.split_once(char::is_whitespace).unwrap_or((&text, ""));
        let Some(name) = word.strip_prefix('/').filter(|name| !name.is_empty()) else {
            return self.send_input(Input::Text { text: text.clone() }, text, attachments);
        };
        let is_own = self.commands.as_ref().map(|commands| commands.iter().any(|command| command.name == name));
        match (is_own, commands().find(|command| command.has_slash(name))) {
            (None | Some(false), Some(command)) => self.act_with(command.action, arguments.trim()),
            (None, None) => self.fetch_commands(move |app| app.send_text(text, attachments)),
            // A path, as in "/etc/hosts is wrong".
            (Some(false), None) if name.contains(['/', '.']) => {
                self.send_input(Input::Text { text: text.clone() }, text, attachments)
            }
            (Some(false), None) if !name.contains(':') => {
                self.toast(
                    Level::Warning,
                    format!("There is no command /{name}. To send it as text, put a space before it."),
                );
                self.draft.restore(vec![text]);
            }
            (Some(_), _) => self.send_input(
                Input::Command { name: name.into(), arguments: arguments.trim().into() },
                text,
                attachments,
            ),
        }
    }

    /// If it cannot be sent, `typed` goes back to the draft.
    fn send_input(&mut self, input: Input, typed: String, attachments: Vec<Attachment>) {
        if self.project.is_some() && self.model().is_none() && !matches!(input, Input::Shell { .. }) {
            self.draft.restore(vec![typed]);
            return self.set_up();
        }
        let answerer = if self.start.auto { Answerer::AutoThenPerson } else { Answerer::Person };
        let options = PromptOptions { attachments, answerer, ..PromptOptions::default() };
        self.conversation_mut().viewport.follow();
        self.toast = None;
        let failed = |app: &mut Self, typed, error: Error| {
            app.draft.restore(vec![typed]);
            app.report(error);
        };
        self.with_session(move |app, session| match session {
            Ok(session) => app.try_send(Prompt { session, input, options }, move |app, sent| {
                sent.err().into_iter().for_each(|error| failed(app, typed.clone(), error))
            }),
            Err(error) => failed(app, typed, error),
        });
    }

    /// Stops the shown session. What was queued for it goes back to the draft.
    pub(super) fn interrupt(&mut self) {
        let is_starting = self.opening.is_some() || !self.link.is_settled();
        if self.conversation().work.is_none() && !is_starting {
            self.draft.is_shell &= !self.draft.editor.is_empty();
            return self.conversation_mut().viewport.follow();
        }
        if self.conversation().id().is_some() || self.opening.is_some() {
            self.with_session(|app, session| {
                session
                    .into_iter()
                    .for_each(|session| app.send(Interrupt { session }, |app, queued| app.draft.restore(queued)));
            });
        }
    }

    /// Up takes back the newest queued prompt, and otherwise goes through the history.
    pub(super) fn recall(&mut self, step: isize) {
        let conversation = self.conversation();
        if let Some(session) =
            conversation.id().cloned().filter(|_| step < 0 && self.draft.is_empty() && !conversation.queue.is_empty())
        {
            return self.send(Unqueue { session }, |app, prompt| app.draft.restore(Vec::from_iter(prompt)));
        }
        let (back, unsent) = self.draft.recalled.clone().unwrap_or_else(|| (0, self.draft.text()));
        let prompts = self.memory.prompts();
        match back.checked_add_signed(-step).filter(|back| *back <= prompts.len()) {
            None => {}
            Some(0) => self.draft.set(&unsent),
            Some(back) => {
                self.draft.set(&prompts[prompts.len() - back]);
                self.draft.recalled = Some((back, unsent));
            }
        }
    }

    pub(super) fn paste_clipboard(&mut self) {
        self.after(desktop::paste(), |app, pasted| match pasted {
            Some(Pasted::Image(image)) => app.draft.editor.attach(image),
            Some(Pasted::Text(text)) => app.draft.paste(&text),
            None => app.toast(
                Level::Warning,
                "Cannot read the clipboard here. Use the terminal's paste, or drop an image on it.",
            ),
        });
    }

    pub fn draft_edited(&mut self, edited: io::Result<String>) {
        match edited {
            Ok(text) => self.draft.set(&text),
            Err(error) => {
                self.toast(Level::Error, format!("The draft is unchanged: {error}. $EDITOR names the editor."))
            }
        }
    }
}
