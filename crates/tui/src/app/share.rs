//! Getting the conversation out: to the clipboard, a file, or the terminal's own scrollback.

use std::fs::File;
use std::io::{ErrorKind, Write};
use std::sync::Arc;
use std::time::Duration;

use lanyard_protocol::command::{History, ShowDiff};
use lanyard_protocol::text::headline;
use lanyard_protocol::{Level, Message, Role, Session};
use lanyard_transcript::{html, markdown as transcript};
use tokio::time::timeout;

use super::{App, Effect};
use crate::conversation::Conversation;
use crate::desktop;
use crate::editor::Editor;
use crate::layers::{Item, Picker};
use crate::terminal::scrollback;
use crate::text::{Line, diff, markdown, words};
use crate::theme::{Ink, Theme};

const MESSAGES_OFFERED: usize = 40;
const FILES_NAMED: usize = 10;
/// Leaving must not hang on a server that has gone.
const FAREWELL_WAIT: Duration = Duration::from_secs(2);

impl App {
    /// The terminal never says whether it obeyed, so only the system's own program counts as proof.
    pub(super) fn copy(&mut self, text: String) {
        if text.is_empty() {
            return self.toast(Level::Info, "There is nothing to copy yet.");
        }
        let size = words::count(text.lines().count(), "line");
        self.effects.push(Effect::Write(desktop::copy_sequence(&text)));
        self.after(desktop::copy(text), move |app, is_sure| {
            let said = if is_sure {
                format!("Copied {size}.")
            } else {
                format!("Asked the terminal to copy {size} (OSC 52).")
            };
            app.toast(Level::Info, said);
        });
    }

    pub(super) fn pick_copy(&mut self) {
        let mut items = Vec::new();
        let item = |text: String, kind: &str| {
            let aside = format!("{kind} · {}", words::count(text.lines().count(), "line"));
            Item {
                detail: text.lines().take(4).collect::<Vec<_>>().join("\n"),
                ..Item::new(&text, headline(&text, 200)).aside(aside)
            }
        };
        let said = self.conversation().messages().rev().map(|message| (message.role, message.text()));
        for (role, text) in said.filter(|(_, text)| !text.trim().is_empty()).take(MESSAGES_OFFERED) {
            let blocks = markdown::code_blocks(&text).into_iter();
            items.push(item(text, if role == Role::User { "prompt" } else { "answer" }));
            for (language, code) in blocks.filter(|(_, code)| !code.trim().is_empty()) {
                let block = item(code.trim_end_matches('\n').into(), format!("{language} code").trim());
                items.push(Item { label: format!("  {}", block.label), ..block });
            }
        }
        items.extend((!items.is_empty()).then(|| Item::new("", "The whole conversation").aside("Markdown")));
        let mut picker = Picker::new("Copy").with(items);
        (picker.enter, picker.detail_rows) = ("copies", 4);
        self.pick(picker, |app, item| match item.id.is_empty() {
            true => app.with_whole_session(|app, session, messages| app.copy(transcript::render(&session, &messages))),
            false => app.copy(item.id),
        });
    }

    fn with_whole_session(&mut self, then: impl FnOnce(&mut Self, Session, Vec<Arc<Message>>) + 'static) {
        let Some(session) = self.require_session().and_then(|_| self.conversation().session().cloned()) else { return };
        let history = History { session: session.id.clone(), before: session.undone_from.clone(), limit: None };
        self.fetch(history, |app, messages| then(app, session, messages));
    }

    /// To a new file on this machine. With no name it asks for one.
    pub(super) fn export(&mut self, name: &str) {
        if name.is_empty() {
            let Some(id) = self.require_session() else { return };
            let suggestion =
                Editor::with_text(&format!("session-{}.md", id.as_str().chars().skip(4).take(12).collect::<String>()));
            let intro = "The file's name. End it with .html for a web page.";
            return self.ask_for_text("Export", intro, suggestion, |app, name| app.export(&name));
        }
        let in_home = name.strip_prefix("~/").and_then(|rest| Some(std::env::home_dir()?.join(rest)));
        let path = in_home.or_else(|| std::path::absolute(name).ok()).unwrap_or_default();
        self.with_whole_session(move |app, session, messages| {
            let render = if path.extension().is_some_and(|extension| extension == "html") {
                html::render
            } else {
                transcript::render
            };
            let (level, outcome) = match File::create_new(&path)
                .and_then(|mut file| file.write_all(render(&session, &messages).as_bytes()))
            {
                Ok(()) => (Level::Info, format!("Saved to {}.", path.display())),
                Err(error) if error.kind() == ErrorKind::AlreadyExists => {
                    (Level::Error, format!("{} exists. Choose another name.", path.display()))
                }
                Err(error) => (Level::Error, format!("Cannot write {}: {error}.", path.display())),
            };
            app.conversation_mut().note(level, outcome);
        });
    }

    pub(super) fn print_conversation(&mut self) {
        self.with_whole_session(|app, _, messages| {
            let mut whole = Conversation::default();
            whole.add_earlier(messages, false);
            let rows = app.with_scene(|_, scene| {
                scene.highlighter.start_unhurried();
                whole.all_rows(scene)
            });
            app.effects.push(Effect::Print(scrollback(&rows, &app.plain_theme())));
        });
    }

    /// What stays in the terminal: the last answer, the changed files, and how to come back.
    pub async fn farewell(&mut self, width: usize) -> String {
        let Some(session) = self.main.id().cloned() else { return String::new() };
        self.highlighter.start_unhurried();
        let answer = markdown::render(&self.main.last_answer().unwrap_or_default(), width, &mut self.highlighter);
        let changes =
            timeout(FAREWELL_WAIT, self.link.client.call(ShowDiff { session: session.clone(), turn: None })).await;
        let changes = changes.ok().and_then(Result::ok).unwrap_or_default();
        let mut files = Vec::new();
        if !changes.is_empty() {
            files.push(Line::of(format!("Changed {}:", words::count(changes.len(), "file")), Ink::Muted));
            files.extend(changes.iter().take(FILES_NAMED).map(|file| diff::heading(file).indented(2)));
            files.extend((changes.len() > FILES_NAMED).then(|| Line::of("  …", Ink::Muted)));
        }
        let command = &self.start.resume_command;
        let resume = (!command.is_empty())
            .then(|| Line::of("Resume with ", Ink::Muted).with(format!("{command} -s {session}"), Ink::Text.bold()));
        let parts: Vec<Vec<Line>> =
            [answer, files, Vec::from_iter(resume)].into_iter().filter(|part| !part.is_empty()).collect();
        scrollback(&parts.join(&Line::default()), &self.plain_theme())
    }

    fn plain_theme(&self) -> Theme {
        Theme::standard(self.canvas).without_backgrounds()
    }
}
