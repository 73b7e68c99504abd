//! The rows around the editor: what is going on above it, and what the agent may do below it.

use lanyard_protocol::text::headline;
use lanyard_protocol::{FenceLevel, Level, Project, Status, Todo, TodoStatus, now};

use super::App;
use super::policy::effect_ink;
use crate::conversation::{agent_ink, next_agent};
use crate::keys::Action;
use crate::text::panel::{flow, hints};
use crate::text::{Line, paragraphs, words};
use crate::theme::Ink;

/// Below this width the policy has a row to itself.
const ONE_ROW: usize = 100;
const AFTER_LEADER: [(Action, &str); 9] = [
    (Action::Sessions, "sessions"),
    (Action::Models, "models"),
    (Action::NewSession, "new"),
    (Action::Undo, "undo"),
    (Action::Diff, "diff"),
    (Action::Search, "search"),
    (Action::CopyAnswer, "copy"),
    (Action::ExternalEditor, "editor"),
    (Action::Help, "all keys"),
];

impl App {
    /// When room is short the folder goes first, then the hint, then the model's name. The policy stays.
    pub(super) fn status_rows(&self, outer: usize) -> Vec<Line> {
        let width = outer - 2;
        let mut rows = flow(self.policy_words(), 1, width);
        let (model, usage) = (self.model_name(), self.usage());
        if outer < ONE_ROW || rows.last().is_none_or(|row| row.width() + usage.width() + 16 > width) {
            rows.push(Line::default());
        }
        let left = rows.pop().unwrap_or_default();
        let room = width - left.width() - if left.is_empty() { 0 } else { 2 };
        let mut right = model.cut(room.saturating_sub(usage.width())).then(&usage);
        let next = next_agent(self.agents(), self.main_agent(), 1).filter(|_| self.viewed.is_none());
        let hint = next
            .map(|next| hints(&[(self.settings.keymap.label(Action::CycleAgent(1)), &*next.name)]))
            .unwrap_or_default();
        let folder =
            Line::of(self.project.as_ref().map(|project| self.folder_name(project)).unwrap_or_default(), Ink::Muted);
        let spare = room.saturating_sub(right.width());
        let (hint, folder) = (hint.indented(3), if folder.is_empty() { folder } else { folder.with("   ", Ink::Text) });
        if left.is_empty() {
            rows.push(right.spread(&if hint.width() <= spare { hint } else { Line::default() }, width));
        } else {
            if hint.width() + folder.width() <= spare {
                right = folder.then(&right);
            }
            if hint.width() <= spare {
                right.append(&hint);
            }
            rows.push(left.spread(&right, width));
        }
        rows.iter().take(3).map(|row| row.indented(1)).collect()
    }

    pub(super) fn folder_name(&self, project: &Project) -> String {
        let folder = &project.directory;
        let in_home =
            std::env::home_dir().and_then(|home| Some(format!("~/{}", folder.strip_prefix(home).ok()?.display())));
        in_home.unwrap_or_else(|| folder.display().to_string())
    }

    fn policy_words(&self) -> Vec<Line> {
        let agent = self.agent();
        let mut words = Vec::from_iter(
            (!agent.is_empty())
                .then(|| Line::of(format!(" {} ", agent.to_uppercase()), agent_ink(self.agents(), agent).badge())),
        );
        let word = |name: &str, value: &str, ink: Ink| Line::of(format!("{name}:"), Ink::Muted).with(value, ink);
        if let Some(policy) = &self.policy {
            for (action, name) in [("edit", "edit"), ("bash", "shell"), ("webfetch", "web")] {
                words.extend(policy.glance.iter().find(|stance| stance.action == action).map(|stance| {
                    let exceptions =
                        if stance.exceptions > 0 { format!("(+{})", stance.exceptions) } else { String::new() };
                    word(name, &stance.effect.to_string(), effect_ink(stance.effect)).with(exceptions, Ink::Muted)
                }));
            }
            let ink = match policy.fence {
                FenceLevel::Full | FenceLevel::Seatbelt => Ink::Success,
                FenceLevel::Basic => Ink::Warning,
                FenceLevel::None | FenceLevel::Off => Ink::Error,
            };
            words.push(word("fence", policy.fence.name(), ink));
        }
        words.extend(self.choice.rung.map(|rung| word("rung", rung.name(), Ink::Info)));
        words.extend(self.start.auto.then(|| word("asks", "auto", Ink::Warning)));
        words
    }

    fn model_name(&self) -> Line {
        match self.model() {
            Some(model) => {
                let variant = model.variant.as_ref().map(|variant| format!(" {variant}")).unwrap_or_default();
                Line::of(&model.model, Ink::Text).with(variant, Ink::Secondary)
            }
            None if self.project.is_some() => Line::of("no model: /connect", Ink::Warning),
            None => Line::default(),
        }
    }

    /// The context in use, and the cost with that of the subagents.
    fn usage(&self) -> Line {
        if self.model().is_none() {
            return Line::default();
        }
        let used = self.conversation().tokens_used();
        let context = match self.model_info().map(|info| info.context).filter(|window| *window > 0) {
            Some(window) => Line::of(
                format!("{}%", used * 100 / window),
                if used * 5 > window * 4 { Ink::Warning } else { Ink::Muted },
            ),
            None => Line::of(format!("{} tokens", words::tokens(used)), Ink::Muted),
        };
        let children = self.children.values().filter(|_| self.viewed.is_none());
        let cost = children
            .chain([self.conversation()])
            .filter_map(|conversation| conversation.session())
            .fold(0.0, |sum, session| sum + session.cost);
        Line::of(" · ", Ink::Muted).then(&context).with(format!(" · ${cost:.2}"), Ink::Muted)
    }

    /// Between the conversation and the controls, in at most `room` rows. The most pressing come last and stay.
    pub(super) fn strip_rows(&self, width: usize, room: usize) -> Vec<Line> {
        let mut rows = Vec::new();
        if self.dialogs.is_empty() {
            rows.extend(self.advice_rows(width));
            rows.extend(self.todo_rows(width, room / 2));
            rows.extend(self.queue_rows(width));
        }
        let activity = self.activity(width);
        if rows.is_empty() || activity.iter().any(|row| !row.is_empty()) {
            rows.extend(activity);
        }
        if room > rows.len() + 8 {
            rows.insert(0, Line::default());
        }
        rows.split_off(rows.len().saturating_sub(room))
    }

    fn advice_rows(&self, width: usize) -> Vec<Line> {
        let Some(advice) = &self.advice else { return Vec::new() };
        let mut rows = Line::of(" TOUR ", Ink::Info.badge())
            .with(" ", Ink::Text)
            .leading(Line::of(advice.banner, Ink::Muted), width);
        if self.main.work.is_none() {
            rows.extend(paragraphs(advice.text, Ink::Info, width));
        }
        rows
    }

    fn todo_rows(&self, width: usize, room: usize) -> Vec<Line> {
        let todos = self.conversation().session().map_or(&[][..], |session| &session.todos);
        let place = |status| todos.iter().position(|todo| todo.status == status);
        let current = place(TodoStatus::InProgress).or(place(TodoStatus::Pending));
        if self.shows_all_todos {
            let row = |todo: &Todo| {
                let (mark, ink) = match todo.status {
                    TodoStatus::Pending => ("[ ] ", Ink::Text),
                    TodoStatus::InProgress => ("[›] ", Ink::Primary),
                    TodoStatus::Completed => ("[x] ", Ink::Muted),
                    TodoStatus::Cancelled => ("[-] ", Ink::Muted),
                };
                Line::of(mark, ink).with(&todo.content, ink).cut(width)
            };
            let first = current.unwrap_or(0).saturating_sub(1).min(todos.len().saturating_sub(room));
            return todos[first..].iter().take(room).map(row).collect();
        }
        let row = |index: usize| {
            let row = Line::of(format!("todo {}/{}  ", index + 1, todos.len()), Ink::Primary)
                .with(&todos[index].content, Ink::Text);
            row.spread(&hints(&[(self.settings.keymap.label(Action::Todos), "all")]), width)
        };
        Vec::from_iter(current.map(row))
    }

    fn queue_rows(&self, width: usize) -> Vec<Line> {
        let queue = &self.conversation().queue;
        let edit = hints(&[(self.settings.keymap.label(Action::Recall(-1)), "edits")]);
        let row = |(index, prompt): (usize, &String)| {
            let label =
                if queue.len() > 1 { format!("queued {}/{}  ", index + 1, queue.len()) } else { "queued  ".into() };
            let row = Line::of(label, Ink::Secondary).with(headline(prompt, width), Ink::Text);
            if index + 1 == queue.len() { row.spread(&edit, width) } else { row.cut(width) }
        };
        queue.iter().enumerate().skip(queue.len().saturating_sub(3)).map(row).collect()
    }

    fn activity(&self, width: usize) -> Vec<Line> {
        let keymap = &self.settings.keymap;
        let is_covered = !self.dialogs.is_empty() || self.search.is_some();
        if let Some(form) = self.requests.iter().next().filter(|_| is_covered) {
            let row = Line::of("NEEDS YOU  ", Ink::Warning.bold()).with(form.summary(), Ink::Text);
            return vec![row.spread(&hints(&[("esc", "goes back")]), width)];
        }
        if self.leader_until.is_some() {
            let keys = AFTER_LEADER.map(|(action, name)| {
                (keymap.after_leader(action).map(|key| key.to_string()).unwrap_or_default(), name)
            });
            return vec![hints(&keys).cut(width)];
        }
        if let Some((level, text, _)) = &self.toast {
            let ink = match level {
                Level::Info => Ink::Info,
                Level::Warning => Ink::Warning,
                Level::Error => Ink::Error,
            };
            return paragraphs(text, ink, width).into_iter().take(3).collect();
        }
        let latest =
            if self.conversation().viewport.is_scrolled() { keymap.label(Action::Bottom) } else { String::new() };
        vec![self.work().spread(&hints(&[(latest, "↓ latest")]), width)]
    }

    fn work(&self) -> Line {
        if self.link.is_lost {
            return Line::of("The connection is lost. Trying again…", Ink::Error);
        }
        let Some((status, since)) = self.conversation().work.as_ref().filter(|_| self.requests.is_empty()) else {
            return Line::default();
        };
        let spinner = Line::of(format!("{} ", self.spinner()), agent_ink(self.agents(), self.agent()));
        let stop = if self.viewed.is_some() { String::new() } else { self.settings.keymap.label(Action::Interrupt) };
        let doing = match status {
            Status::Retry { attempt, of, reason, next } => {
                let wait = ((next - now()).max(0) + 999) / 1000;
                return spinner
                    .with(format!("Attempt {attempt} of {of} in {wait}s: "), Ink::Warning)
                    .with(headline(reason, 300), Ink::Muted);
            }
            Status::Compacting => "Summarising",
            Status::Busy | Status::Idle => "Working",
        };
        let elapsed = Some(now() - since)
            .filter(|elapsed| *elapsed >= 1000)
            .map(|elapsed| words::duration(elapsed / 1000 * 1000).replace(".0", ""));
        spinner
            .with(doing, Ink::Text)
            .then(&Line::of(elapsed.unwrap_or_default(), Ink::Muted).indented(1))
            .then(&hints(&[(stop, "interrupts")]).indented(3))
    }
}
