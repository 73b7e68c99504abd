//! Decides whom a key is for: a dialog, the search field, a waiting prompt, or the draft.

use lanyard_protocol::command::{AnswerAsk, AnswerQuestion};
use lanyard_protocol::{ErrorKind, Level, Result};
use tokio::time::Instant;

use super::{App, Effect};
use crate::conversation::Goal;
use crate::keys::{Action, Code, Edit, Key};
use crate::requests::{Form, Reaction, Response, Route};
use crate::terminal::{Input, QUERY_BACKGROUND};

impl App {
    pub fn input(&mut self, input: Input) {
        match input {
            Input::Key(key) => self.key(key),
            Input::Paste(text) => self.paste(&text),
            Input::Scroll(rows) => self.scroll(rows),
            Input::Wheel(notches) => self.scroll(notches * self.settings.scroll_speed),
            Input::Focus(is_focused) => self.is_focused = Some(is_focused),
            Input::SchemeChanged => self.effects.push(Effect::Write(QUERY_BACKGROUND.into())),
            Input::Background(color) => {
                self.canvas.background = Some(color);
                self.apply_theme();
            }
        }
        self.complete();
    }

    fn key(&mut self, key: Key) {
        let wanted_exit = std::mem::take(&mut self.wants_exit);
        let after_leader = self.leader_until.take().is_some();
        let actions = self.settings.keymap.actions(key, after_leader);
        if wanted_exit {
            self.toast = None;
        }
        if wanted_exit && actions.contains(&Action::Exit) {
            self.effects.push(Effect::Exit(None));
        } else if after_leader {
            actions.into_iter().any(|action| self.act(action));
        } else if !self.dialogs.is_empty() {
            self.dialog_key(key);
        } else if self.settings.keymap.is_leader(key) {
            self.leader_until = Some(Instant::now() + self.settings.leader_timeout);
        } else if self.search.is_some() {
            self.search_key(key, &actions);
        } else if actions.contains(&Action::FocusRequest) && !self.requests.is_empty() {
            self.act(Action::FocusRequest);
        } else {
            self.guarded_key(key);
        }
    }

    fn guarded_key(&mut self, key: Key) {
        let was_holding = self.requests.guard.held().is_some();
        let Some(form) = self.requests.front() else { return self.draft_key(key) };
        let route = if form.field().is_some() {
            Route::Form(key)
        } else if key == Code::Escape.into() && self.viewed.is_some() && !form.is_enlarged() && !was_holding {
            // Esc closes one layer, and the subagent's view is the nearer one.
            Route::Draft(vec![key])
        } else {
            let claim = form.claim(key);
            let route = self.requests.guard.route(key, claim, self.draft.is_empty(), Instant::now());
            let held = self.requests.guard.held();
            if held.is_some() || (was_holding && matches!(route, Route::Draft(_))) {
                self.requests.front().into_iter().for_each(|form| form.foresee(held));
            }
            route
        };
        match route {
            Route::Form(key) if !self.form_key(key) => self.draft_key(key),
            Route::Draft(keys) => keys.into_iter().for_each(|key| self.draft_key(key)),
            Route::Form(_) | Route::Held => {}
        }
    }

    /// False if the form has no use for the key.
    fn form_key(&mut self, key: Key) -> bool {
        let Some(form) = self.requests.front() else { return false };
        let id = form.id().to_owned();
        match form.key(key, &self.settings.keymap) {
            Reaction::Ignored => return false,
            Reaction::Handled => {}
            Reaction::Answered(response) => {
                self.requests.remove(&id);
                match response {
                    Response::Ask(ask, answer) => self.try_send(AnswerAsk { ask, answer }, Self::answered),
                    Response::Questions(question, answers) => {
                        self.try_send(AnswerQuestion { question, answers }, Self::answered)
                    }
                    Response::Trust(is_trusted) => self.answer_trust(is_trusted),
                }
            }
        }
        true
    }

    /// If the answer did not arrive, the prompt comes back.
    fn answered(&mut self, result: Result<()>) {
        if let Some(error) = result.err().filter(|error| error.kind != ErrorKind::NotFound) {
            self.report(error);
            self.fetch_activity();
        }
    }

    pub(super) fn draft_key(&mut self, key: Key) {
        let actions = self.settings.keymap.actions(key, false);
        let is_edit =
            |action: &Action| matches!(action, Action::Submit | Action::Edit(Edit::Newline | Edit::DeleteLeft));
        if key.character().is_some() {
            self.requests.guard.typed_character(Instant::now());
        } else if actions.iter().any(is_edit) {
            self.requests.guard.typed(Instant::now());
        }
        if self.completion_key(key) || self.arrow_key(key) {
            return;
        }
        for action in actions {
            if self.key_applies(action, key) && self.act_on_key(action, key) {
                return;
            }
        }
        if let Some(character) = key.character() {
            self.draft.type_character(character);
        }
    }

    /// Up and Down move in the draft, and in a conversation that is scrolled back they scroll.
    fn arrow_key(&mut self, key: Key) -> bool {
        let Some(step) = key.step().filter(|_| key.plain().is_some()) else { return false };
        let scrolls = self.draft.is_empty() && self.viewed.is_none() && self.conversation().viewport.is_scrolled();
        if scrolls {
            self.conversation_mut().viewport.scroll(step);
        }
        scrolls || self.draft.editor.move_row(step)
    }

    /// A key that also edits text means its other action only while there is no text.
    fn key_applies(&self, action: Action, key: Key) -> bool {
        let also_edits =
            || self.settings.keymap.actions(key, false).iter().any(|action| matches!(action, Action::Edit(_)));
        match action {
            Action::Edit(Edit::DeleteRight) => !self.draft.is_empty(),
            Action::Edit(_) => true,
            // Up takes back a queued message first.
            Action::Parent if key.plain().is_some() => self.draft.is_empty() && self.conversation().queue.is_empty(),
            Action::Child if key.plain().is_some() => self.draft.is_empty(),
            _ => self.draft.is_empty() || !also_edits(),
        }
    }

    /// Keys that stop or leave do the gentlest thing that there is to do.
    fn act_on_key(&mut self, action: Action, key: Key) -> bool {
        let is_busy = self.conversation().work.is_some();
        match action {
            Action::Interrupt if self.viewed.is_some() => self.act(Action::Parent),
            Action::Exit if is_busy && self.viewed.is_some() => self.act(Action::Interrupt),
            Action::Exit if is_busy || key.is_ctrl('c') => {
                self.act(Action::Interrupt);
                self.toast(Level::Info, format!("Press {key} again to exit."));
                self.wants_exit = true;
                true
            }
            _ => self.act(action),
        }
    }

    fn search_key(&mut self, key: Key, actions: &[Action]) {
        let Some(field) = &mut self.search else { return };
        let before = field.text();
        if let Some(step) = key.step().or((key == Code::Enter.into()).then_some(-1)) {
            self.conversation_mut().viewport.goal = Some(Goal::Match(step));
        } else if key == Code::Escape.into() || key.is_ctrl('c') {
            self.end_search();
        } else if field.field_key(key, &self.settings.keymap) {
            let text = field.text();
            if text != before {
                self.conversation_mut().viewport.search(&text);
            }
        } else if let Some(&action) = actions.iter().find(|action| matches!(action, Action::Page(_) | Action::Details))
        {
            self.act(action);
        }
    }

    pub(super) fn end_search(&mut self) {
        if self.search.take().is_some() {
            self.conversation_mut().viewport.search("");
            self.requests.guard.restart(Instant::now());
        }
    }

    fn paste(&mut self, text: &str) {
        if !self.dialogs.is_empty() {
            self.dialog_paste(text);
        } else if let Some(field) = &mut self.search {
            field.field_paste(text);
            let text = field.text();
            self.conversation_mut().viewport.search(&text);
        } else if let Some(field) = self.requests.front().and_then(Form::field) {
            field.field_paste(text);
        } else {
            self.requests.guard.typed(Instant::now());
            self.draft.paste(text);
        }
    }

    /// Scrolls what is uppermost, and the conversation if that has no more that way.
    pub(super) fn scroll(&mut self, rows: isize) {
        if !self.dialogs.is_empty() {
            self.dialog_scroll(rows);
        } else if self.search.is_some() || !self.requests.front().is_some_and(|form| form.scroll().by(rows)) {
            self.conversation_mut().viewport.scroll(rows);
        }
    }
}
