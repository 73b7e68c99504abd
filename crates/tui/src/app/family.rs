//! Subagents: keeping track of them, and moving among them.

use lanyard_protocol::command::{ListSessions, SessionFilter};
use lanyard_protocol::{Level, Session, SessionId};

use super::App;
use crate::conversation::{Conversation, Progress, agent_ink};
use crate::keys::{Action, cycle};
use crate::text::Line;
use crate::text::panel::hints;
use crate::theme::Ink;

impl App {
    /// Takes note of a session if it is a subagent of the main one. One that `is_new` has no history to fetch.
    pub(super) fn add_child(&mut self, session: Session, is_new: bool) {
        let is_ours = session.parent.as_ref().is_some_and(|parent| self.conversation_of(parent).is_some());
        if !is_ours || self.children.contains_key(&session.id) {
            return;
        }
        let id = session.id.clone();
        let mut conversation = if is_new { Conversation::default() } else { Conversation::unread() };
        conversation.set_session(session);
        self.children.insert(id.clone(), conversation);
        self.progress.insert(id.clone(), Progress::default());
        if let Some(status) = self.busy.get(&id).cloned() {
            self.set_status(&id, status);
        }
    }

    pub(super) fn fetch_family(&mut self) {
        self.fetch_activity();
        self.fetch_children(self.main.id().cloned());
    }

    fn fetch_children(&mut self, parent: Option<SessionId>) {
        self.fetch(ListSessions { filter: SessionFilter { parent, ..SessionFilter::default() } }, |app, sessions| {
            sessions.into_iter().for_each(|session| app.add_child(session, false));
        });
    }

    /// A subagent needs the user if it, or one beneath it, is waiting.
    pub(super) fn mark_waiting_children(&mut self) {
        self.progress.values_mut().for_each(|progress| progress.needs_you = false);
        for asker in self.requests.iter().filter_map(|form| form.session()) {
            let line = std::iter::successors(Some(asker), |id| self.children.get(id)?.session()?.parent.as_ref());
            line.for_each(|id| self.progress.get_mut(id).into_iter().for_each(|progress| progress.needs_you = true));
        }
    }

    /// Oldest first.
    fn children_of(&self, parent: Option<&SessionId>) -> Vec<&Session> {
        let all = self.children.values().filter_map(Conversation::session);
        let mut children: Vec<&Session> = all.filter(|session| session.parent.as_ref() == parent).collect();
        children.sort_by_key(|session| (session.created, std::cmp::Reverse(&session.id)));
        children
    }

    /// The shown subagent's siblings, and its place among them.
    fn siblings(&self) -> Option<(Vec<&Session>, usize)> {
        let session = self.children.get(self.viewed.as_ref()?)?.session()?;
        let siblings = self.children_of(session.parent.as_ref());
        let place = siblings.iter().position(|sibling| sibling.id == session.id)?;
        Some((siblings, place))
    }

    pub(super) fn view(&mut self, child: Option<SessionId>) {
        self.end_search();
        (self.viewed, self.policy) = (child, None);
        self.fetch_policy();
        if self.viewed.is_some() {
            self.fetch_children(self.viewed.clone());
        }
    }

    /// The first that needs the user, else the first that is working, else the first.
    pub(super) fn enter_child(&mut self) {
        let urgency = |session: &&Session| {
            self.progress.get(&session.id).map(|progress| (!progress.needs_you, !progress.is_busy))
        };
        match self.children_of(self.conversation().id()).into_iter().min_by_key(urgency) {
            Some(child) => self.view(Some(child.id.clone())),
            None => self.toast(Level::Info, "No subagent has been started from here."),
        }
    }

    pub(super) fn view_sibling(&mut self, step: isize) -> bool {
        let Some((siblings, place)) = self.siblings() else { return false };
        self.view(Some(siblings[cycle(place, step, siblings.len())].id.clone()));
        true
    }

    pub(super) fn view_parent(&mut self) -> bool {
        let Some(session) = self.conversation().session().filter(|_| self.viewed.is_some()) else { return false };
        self.view(session.parent.clone().filter(|parent| self.children.contains_key(parent)));
        true
    }

    /// Above a subagent's conversation: where it is, and how its siblings are doing.
    pub(super) fn family_header(&self, width: usize) -> Vec<Line> {
        let Some((siblings, place)) = self.siblings() else { return Vec::new() };
        let session = siblings[place];
        let above =
            std::iter::successors(Some(session), |session| self.children.get(session.parent.as_ref()?)?.session());
        let path = above.skip(1).fold(String::new(), |path, session| format!("{} › {path}", session.agent));
        let title = Line::of(format!("main › {path}"), Ink::Muted)
            .with(&session.agent, agent_ink(self.agents(), &session.agent).bold());
        let title = title.with(format!(": {}", session.title), Ink::Text.bold());
        let parent = session.parent.as_ref().and_then(|parent| self.children.get(parent)).unwrap_or(&self.main);
        let tab = |(index, sibling): (usize, &&Session)| {
            let (state, ink) = match self.progress.get(&sibling.id) {
                Some(progress) if progress.needs_you => ("NEEDS YOU", Ink::Warning),
                Some(progress) if progress.is_busy => ("working", Ink::Primary),
                Some(progress) if progress.was_stopped => ("interrupted", Ink::Warning),
                _ if parent.task_failed(&sibling.id) => ("failed", Ink::Error),
                _ => ("done", Ink::Muted),
            };
            let label = format!("{} {} {state}", index + 1, sibling.agent);
            if index == place {
                Line::of(format!("[{label}]"), ink.badge())
            } else {
                Line::of(format!(" {label} "), ink)
            }
        };
        let tabs: Vec<Line> = siblings.iter().enumerate().map(tab).collect();
        let fits = |first: &usize| tabs[*first..=place].iter().map(|tab| tab.width() + 1).sum::<usize>() <= width;
        let first = (0..place).find(fits).unwrap_or(place);
        // A prompt takes the editor's place, with its hints, and the plain arrows.
        let key = |action| {
            self.settings.keymap.labels(action).last().filter(|_| !self.requests.is_empty()).unwrap_or_default()
        };
        let keys = hints(&[(key(Action::Parent), "parent"), (key(Action::Sibling(1)), "sibling")]).indented(1);
        vec![
            title.spread(&Line::of(format!("{} of {}", place + 1, siblings.len()), Ink::Muted), width),
            tabs[first..].iter().fold(Line::default(), |row, tab| row.then(tab).with(" ", Ink::Text)).cut(width),
            Line::of("─".repeat(width.saturating_sub(keys.width())), Ink::Border).then(&keys),
        ]
    }
}
