//! The interface's state, and all that changes it. Each file here adds one feature's methods.

mod actions;
mod completion;
mod dialogs;
mod draw;
mod events;
mod family;
mod input;
mod link;
mod models;
mod policy;
mod prompt;
mod reports;
mod sessions;
mod share;
mod status;
#[cfg(test)]
mod tests;
mod turns;

use std::collections::{HashMap, HashSet};
use std::time::Duration;

use lanyard_protocol::{
    AgentInfo, Client, CommandInfo, Error, Level, ModelInfo, ModelRef, PolicyInfo, Project, Rung, SessionId, Status,
};
use tokio::time::Instant;

use self::completion::Completion;
use self::dialogs::Dialog;
use self::link::Link;
use self::prompt::Draft;
use self::sessions::Waiting;
use crate::conversation::{Conversation, Look, Progress};
use crate::editor::Editor;
use crate::memory::Memory;
use crate::requests::Requests;
use crate::settings::Settings;
use crate::text::Highlighter;
use crate::text::words::Places;
use crate::theme::{self, Canvas, Theme, ThemeFiles};
use crate::{Advice, Options, Start};

const TOAST_TIME: Duration = Duration::from_secs(5);
const SPINNER_STEP: Duration = Duration::from_millis(100);

/// What only the owner of the terminal can do.
pub enum Effect {
    Write(String),
    Repaint,
    EditDraft(String),
    /// Show this on the ordinary screen.
    Print(String),
    Suspend,
    Exit(Option<Error>),
}

/// What the next prompt runs with. It changes at once, and the session follows.
#[derive(Debug, Clone, Default, PartialEq)]
struct Choice {
    agent: Option<String>,
    model: Option<ModelRef>,
    rung: Option<Rung>,
}

pub struct App {
    link: Link,
    start: Start,
    settings: Settings,
    memory: Memory,
    effects: Vec<Effect>,

    project: Option<Project>,
    places: Places,
    /// The viewed session's; unset while it is being fetched.
    policy: Option<PolicyInfo>,
    choice: Choice,
    /// `None` for a model that was looked for and not found.
    models: HashMap<ModelRef, Option<ModelInfo>>,
    commands: Option<Vec<CommandInfo>>,
    warned: HashSet<String>,

    main: Conversation,
    /// Set while the main session is being made or found: what to do once it is.
    opening: Option<Vec<Waiting>>,
    /// The main session's subagents, at any depth.
    children: HashMap<SessionId, Conversation>,
    progress: HashMap<SessionId, Progress>,
    /// The subagent that is shown in place of the main session.
    viewed: Option<SessionId>,
    /// Every session that was open here. Their asks are this user's to answer.
    visited: HashSet<SessionId>,
    busy: HashMap<SessionId, Status>,
    requests: Requests,

    draft: Draft,
    completion: Completion,
    search: Option<Editor>,
    dialogs: Vec<Dialog>,
    dialogs_opened: u64,
    leader_until: Option<Instant>,
    /// The last key was a first ctrl+c.
    wants_exit: bool,
    toast: Option<(Level, String, Instant)>,
    advice: Option<Advice>,

    look: Look,
    shows_all_todos: bool,
    highlighter: Highlighter,
    theme: Theme,
    theme_name: String,
    themes: ThemeFiles,
    canvas: Canvas,
    /// Unset if the terminal has not said.
    is_focused: Option<bool>,
    title: String,
    /// The rows that the conversation had in the last frame.
    page: usize,
    opened: Instant,
}

impl App {
    pub fn new(client: Client, options: Options, settings: Settings) -> Self {
        let Options { mut start, themes, state, warnings, .. } = options;
        let memory = Memory::open(state);
        let picked = memory.preferences.theme.clone().filter(|(_, configured)| *configured == settings.theme);
        let canvas = Canvas::from_env(settings.mode);
        let mut app = Self {
            link: Link::new(client),
            choice: Choice { agent: start.agent.take(), model: start.model.take(), rung: start.rung },
            theme_name: picked
                .map(|(name, _)| name)
                .or(settings.theme.clone())
                .unwrap_or_else(|| theme::DEFAULT.into()),
            look: Look {
                thinking: memory.preferences.thinking,
                timestamps: memory.preferences.timestamps,
                ..Look::default()
            },
            theme: Theme::standard(canvas),
            opened: Instant::now(),
            start,
            settings,
            memory,
            themes,
            canvas,
            effects: Vec::new(),
            project: None,
            places: Places::default(),
            policy: None,
            models: HashMap::new(),
            commands: None,
            warned: HashSet::new(),
            main: Conversation::default(),
            opening: None,
            children: HashMap::new(),
            progress: HashMap::new(),
            viewed: None,
            visited: HashSet::new(),
            busy: HashMap::new(),
            requests: Requests::default(),
            draft: Draft::default(),
            completion: Completion::default(),
            search: None,
            dialogs: Vec::new(),
            dialogs_opened: 0,
            leader_until: None,
            wants_exit: false,
            toast: None,
            advice: None,
            shows_all_todos: false,
            highlighter: Highlighter::default(),
            is_focused: None,
            title: String::new(),
            page: 0,
        };
        warnings.into_iter().for_each(|warning| app.warn_once(warning));
        app.apply_theme();
        app.connect();
        app.resume();
        app
    }

    pub fn theme(&self) -> &Theme {
        &self.theme
    }

    pub fn take_effects(&mut self) -> Vec<Effect> {
        std::mem::take(&mut self.effects)
    }

    /// When the screen next changes of its own accord.
    pub fn deadline(&self) -> Option<Instant> {
        let now = Instant::now();
        let has_more_to_do = self.highlighter.deferred() > 0 || !self.effects.is_empty();
        // While it waits for a person nothing moves, so an unanswered prompt costs nothing.
        let is_spinning = self.conversation().work.is_some() && self.requests.is_empty();
        let deadlines = [
            has_more_to_do.then_some(now),
            is_spinning.then(|| self.opened + SPINNER_STEP * (self.spinner_steps() + 1)),
            self.requests.guard.deadline(now).filter(|_| !self.requests.is_empty()),
            self.toast.as_ref().map(|&(.., until)| until),
            self.leader_until,
        ];
        deadlines.into_iter().flatten().min()
    }

    pub fn tick(&mut self) {
        let now = Instant::now();
        self.toast.take_if(|(.., until)| *until <= now);
        self.leader_until.take_if(|until| *until <= now);
    }

    fn spinner_steps(&self) -> u32 {
        (self.opened.elapsed().as_millis() / SPINNER_STEP.as_millis()) as u32
    }

    /// The one that is shown.
    fn conversation(&self) -> &Conversation {
        self.viewed.as_ref().and_then(|id| self.children.get(id)).unwrap_or(&self.main)
    }

    fn conversation_mut(&mut self) -> &mut Conversation {
        self.viewed.as_ref().and_then(|id| self.children.get_mut(id)).unwrap_or(&mut self.main)
    }

    fn conversation_of(&mut self, id: &SessionId) -> Option<&mut Conversation> {
        if self.main.id() == Some(id) { Some(&mut self.main) } else { self.children.get_mut(id) }
    }

    /// The shown session, or a word to the user that there is none yet.
    fn require_session(&mut self) -> Option<SessionId> {
        let id = self.conversation().id().cloned();
        if id.is_none() {
            self.toast(Level::Info, "There is no session yet. Send a message first.");
        }
        id
    }

    fn agents(&self) -> &[AgentInfo] {
        self.project.as_ref().map_or(&[], |project| &project.agents)
    }

    fn main_agent(&self) -> &str {
        self.choice
            .agent
            .as_deref()
            .or(self.project.as_ref().map(|project| &*project.default_agent))
            .unwrap_or_default()
    }

    /// The agent of the session that is shown.
    fn agent(&self) -> &str {
        let child = self.conversation().session().filter(|_| self.viewed.is_some());
        child.map_or_else(|| self.main_agent(), |session| &session.agent)
    }

    /// A passing word above the editor, where it covers nothing.
    fn toast(&mut self, level: Level, text: impl Into<String>) {
        self.toast = Some((level, text.into(), Instant::now() + TOAST_TIME));
    }

    /// An error stays in the conversation, as it may be long and worth reading twice.
    fn report(&mut self, error: Error) {
        if self.dialogs.last().is_some_and(|dialog| dialog.layer.is_loading()) {
            self.close_dialog();
        }
        if !self.dialogs.is_empty() {
            self.toast(Level::Error, &error.message);
        }
        let conversation = self.conversation_mut();
        conversation.note(Level::Error, error.message);
        conversation.viewport.follow();
    }

    fn warn_once(&mut self, warning: String) {
        if self.warned.insert(warning.clone()) {
            self.main.note(Level::Warning, warning);
        }
    }

    fn apply_theme(&mut self) {
        let theme = Theme::load(&self.theme_name, &self.themes, self.canvas).unwrap_or_else(|problem| {
            self.warn_once(problem);
            Theme::standard(self.canvas)
        });
        if std::mem::replace(&mut self.theme, theme) != self.theme {
            self.effects.push(Effect::Repaint);
        }
    }

    fn consult_guide(&mut self) {
        let Some(guide) = &self.start.guide else { return };
        let advice = guide(self.main_agent());
        if self.draft.is_empty() && self.main.work.is_none() {
            self.draft.set(advice.draft);
        }
        self.advice = Some(advice);
    }
}
