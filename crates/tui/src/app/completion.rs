//! The list above the editor that completes `/commands` and `@mentions`.

use lanyard_protocol::AgentMode;
use lanyard_protocol::command::{FindFiles, ListCommands};

use super::App;
use crate::keys::{Code, Key, commands, cycle};
use crate::layers::{Item, item_row, ranked};
use crate::text::panel::{Panel, Picture, Scroll};
use crate::text::{Line, width};
use crate::theme::Ink;

const MOST_FILES: usize = 50;

#[derive(Default)]
pub struct Completion {
    /// The word that it is for, with its sign; empty if there is none.
    word: String,
    /// An item's id is the text that replaces the word.
    items: Vec<Item>,
    selected: usize,
    scroll: Scroll,
    /// Whether the items are still those of an earlier word.
    is_stale: bool,
    /// One search runs at a time, so in a large project typing cannot outrun them.
    is_searching: bool,
    /// A Tab or Enter that came before the items did.
    early_key: Option<Key>,
}

impl Completion {
    pub fn view(&mut self, outer: usize, height: usize) -> Picture {
        if self.items.is_empty() || height < 3 {
            return Picture::default();
        }
        let column =
            self.items.iter().filter(|item| !item.note.is_empty()).map(|item| width(&item.label)).max().unwrap_or(0);
        let chosen = &self.items[self.selected].id;
        let shown = self.scroll.follow(&self.items, height - 2, self.selected).iter();
        let position = Line::of(format!("{} of {}", self.selected + 1, self.items.len()), Ink::Muted);
        let mut panel = Panel::new(Ink::Border, outer, Line::default(), position);
        panel.add(
            shown.map(|item| item_row(item, item.id == *chosen, column, outer - Panel::FRAME)).collect::<Vec<_>>(),
        );
        panel.close(Line::default(), Line::default())
    }

    fn show(&mut self, items: Vec<Item>) {
        (self.items, self.selected) = (items, 0);
    }
}

impl App {
    /// Follows the word at the caret.
    pub(super) fn complete(&mut self) {
        let (word, is_first) = self.draft.editor.word_before_caret();
        let completes = word.starts_with('@') || (is_first && word.starts_with('/'));
        let word = if completes && !self.draft.is_shell && !self.draft.is_recalled() { word } else { "" }.to_owned();
        if word == self.completion.word {
            return;
        }
        let before = std::mem::replace(&mut self.completion.word, word.clone());
        (self.completion.is_stale, self.completion.early_key) = (false, None);
        match word.split_at_checked(1) {
            Some(("@", query)) if before.starts_with('@') || self.commands.is_some() => self.complete_mention(query),
            Some(("@", query)) => {
                self.complete_mention(query);
                self.fetch_commands(Self::complete_mention_again);
            }
            Some(_) if before.starts_with('/') => self.complete_command(),
            Some(_) => {
                self.complete_command();
                self.fetch_commands(Self::complete_command);
            }
            None => self.completion.show(Vec::new()),
        }
    }

    /// A failure leaves the built-in commands.
    pub(super) fn fetch_commands(&mut self, then: impl FnOnce(&mut Self) + 'static) {
        self.try_fetch(ListCommands {}, |app, commands| {
            app.commands = Some(commands.unwrap_or_default());
            then(app);
        });
    }

    fn complete_command(&mut self) {
        let Some(query) = self.completion.word.strip_prefix('/') else { return };
        let item = |name: &str| Item::new(format!("/{name} "), format!("/{name}"));
        let own = self
            .commands
            .iter()
            .flatten()
            .map(|command| item(&command.name).note(&command.description).aside(&command.source));
        let built_in = commands().filter_map(|command| {
            // Another name for it is offered only to someone who is typing that name.
            let names = || command.slashes.split_whitespace();
            let name = names()
                .find(|name| *name == query)
                .or(names().find(|name| name.starts_with(query)))
                .or(command.slash())?;
            Some(item(name).note(command.title).aside(self.settings.keymap.label(command.action)))
        });
        let mut items: Vec<Item> = own.chain(built_in).collect();
        items.sort_by(|a, b| a.label.cmp(&b.label));
        items.dedup_by(|a, b| a.label == b.label);
        self.completion.show(matching(items, query));
    }

    /// The skills have arrived, and may match.
    fn complete_mention_again(&mut self) {
        let has_skills = self.commands.iter().flatten().any(|command| command.source == "skill");
        if let Some(query) = self.completion.word.clone().strip_prefix('@').filter(|_| has_skills) {
            self.complete_mention(query);
        }
    }

    fn complete_mention(&mut self, query: &str) {
        let word = self.completion.word.clone();
        self.completion.is_stale = true;
        if std::mem::replace(&mut self.completion.is_searching, true) {
            return;
        }
        self.try_fetch(FindFiles { query: query.into(), limit: MOST_FILES }, move |app, files| {
            app.completion.is_searching = false;
            if !std::mem::take(&mut app.completion.is_stale) {
                return;
            }
            let latest = app.completion.word.clone();
            if let Some(query) = latest.strip_prefix('@').filter(|_| latest != word) {
                return app.complete_mention(query);
            }
            let agents = app.agents().iter().filter(|agent| !agent.hidden && agent.mode != AgentMode::Primary);
            let agents = agents.map(|agent| (&agent.name, &agent.description, "agent"));
            let skills = app.commands.iter().flatten().filter(|command| command.source == "skill");
            let named = agents
                .chain(skills.map(|skill| (&skill.name, &skill.description, "skill")))
                .filter(|(name, ..)| name.to_lowercase().starts_with(&word[1..].to_lowercase()))
                .map(|(name, about, kind)| Item::new(mention_of(name), format!("@{name}")).note(about).aside(kind));
            let files = files.unwrap_or_default().into_iter().map(|path| Item::new(app.mention(&path), path));
            app.completion.show(named.chain(files).collect());
            if let Some(key) = app.completion.early_key.take() {
                app.draft_key(key);
                app.complete();
            }
        });
    }

    /// `path` is from the project's root, and a mention is from the folder that Lanyard runs in.
    fn mention(&self, path: &str) -> String {
        let below_root = self.project.as_ref().and_then(|project| project.directory.strip_prefix(&project.root).ok());
        let (mut rest, mut up) = (path, 0);
        for folder in below_root.into_iter().flatten() {
            match rest.strip_prefix(&format!("{}/", folder.display())).filter(|inside| up == 0 && !inside.is_empty()) {
                Some(inside) => rest = inside,
                None => up += 1,
            }
        }
        mention_of(&("../".repeat(up) + rest))
    }

    /// False if the key is not the list's.
    pub(super) fn completion_key(&mut self, key: Key) -> bool {
        let completion = &mut self.completion;
        let is_command = completion.word.starts_with('/');
        match (key.plain(), key.step()) {
            (Some(Code::Tab | Code::Enter), _) if completion.is_stale => completion.early_key = Some(key),
            _ if completion.items.is_empty() => return false,
            (_, Some(step)) => completion.selected = cycle(completion.selected, step, completion.items.len()),
            (Some(Code::Escape), _) => (completion.items, completion.is_stale) = (Vec::new(), false),

            // Until the user's own commands are known, the first match may be the wrong one.
            (Some(Code::Enter), _) if is_command && self.commands.is_none() && completion.selected == 0 => {
                return false;
            }
            (Some(Code::Enter), _) => {
                let chosen = completion.items[completion.selected].id.trim_end();
                // Enter sends what is already complete, or can take no arguments.
                let runs = chosen == completion.word
                    || (is_command && commands().any(|command| command.has_slash(&chosen[1..])));
                self.accept_completion();
                return !runs;
            }
            (Some(Code::Tab), _) => self.accept_completion(),
            _ => return false,
        }
        true
    }

    fn accept_completion(&mut self) {
        if let Some(item) = self.completion.items.get(self.completion.selected) {
            self.draft.editor.replace_word_before_caret(&item.id);
            self.complete();
        }
    }
}

fn mention_of(name: &str) -> String {
    if name.contains(char::is_whitespace) { format!("@\"{name}\" ") } else { format!("@{name} ") }
}

/// By name alone: Enter runs the first, so it must not be one that only its description matched.
fn matching(items: Vec<Item>, query: &str) -> Vec<Item> {
    let names: Vec<Item> = items.iter().map(|item| Item::new("", &item.label)).collect();
    ranked(&names, query).into_iter().map(|index| items[index].clone()).collect()
}
