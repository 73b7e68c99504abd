//! Lays out a frame. The controls take what they need from the bottom, and the conversation gets the rest.

use lanyard_protocol::text::headline;
use tokio::time::Instant;

use super::{App, Effect};
use crate::conversation::{Conversation, Scene, agent_ink};
use crate::keys::Action;
use crate::requests::Stage;
use crate::text::Line;
use crate::text::panel::{Panel, Picture, hints};
use crate::theme::Ink;

const MARGIN: usize = 2;
const SMALLEST: (usize, usize) = (24, 8);
const SPINNER: [&str; 8] = ["⠋", "⠙", "⠸", "⢰", "⣠", "⣄", "⡆", "⠇"];
const LOGO: [&str; 2] = ["█   ▄▀█ █▄ █ █▄█ ▄▀█ █▀█ █▀▄", "█▄▄ █▀█ █ ▀█  █  █▀█ █▀▄ █▄▀"];

impl App {
    /// The frame, and how many of its top rows scroll together.
    pub fn draw(&mut self, width: usize, height: usize) -> (Picture, usize) {
        self.highlighter.start_frame();
        // The controls tell of the view, which moves only once it knows how much room they leave.
        let told = |app: &Self| (app.conversation().viewport.is_scrolled(), app.conversation().viewport.has_no_match());
        let before = told(self);
        let mut frame = self.compose(width, height);
        if told(self) != before {
            frame = self.compose(width, height);
        }
        self.fetch_earlier();
        if self.conversation().tokens_used() > 0 {
            self.with_model_info(|_| {});
        }
        self.name_window();
        frame
    }

    fn compose(&mut self, width: usize, height: usize) -> (Picture, usize) {
        if width < SMALLEST.0 || height < SMALLEST.1 {
            let mut rows = vec![Line::of("The window is too small.", Ink::Warning)];
            rows.resize(height, Line::default());
            return (rows.into(), 0);
        }
        self.look.width = width - 2 * MARGIN;
        self.mark_waiting_children();
        let inset = |rows: Vec<Line>| rows.iter().map(|row| row.indented(MARGIN)).collect::<Vec<_>>();
        let status = self.status_rows(width);
        let header = self.family_header(self.look.width);
        let room = height - status.len();
        let controls = self.controls(width, room.saturating_sub(header.len().min(2) + 1));
        let strip = self.strip_rows(self.look.width, room.saturating_sub(header.len() + controls.rows.len()));
        self.page = room.saturating_sub(header.len() + strip.len() + controls.rows.len());

        let mut rows = [header, self.conversation_rows()].concat();
        rows.truncate(room.saturating_sub(strip.len() + controls.rows.len()));
        let scrolling = rows.len();
        let mut frame = Picture::from(inset([rows, strip].concat()));
        frame.stack(controls);
        frame.rows.resize(room, Line::default());
        frame.caret.take_if(|(row, _)| *row >= room);
        frame.stack(status.into());
        (frame, scrolling)
    }

    pub(super) fn spinner(&self) -> &'static str {
        SPINNER[self.spinner_steps() as usize % SPINNER.len()]
    }

    /// Lends the shown conversation with what it needs to render.
    pub(super) fn with_scene<T>(&mut self, work: impl FnOnce(&mut Conversation, &mut Scene) -> T) -> T {
        let spinner = self.spinner();
        let mut scene = Scene {
            look: self.look,
            highlighter: &mut self.highlighter,
            places: &self.places,
            keymap: &self.settings.keymap,
            agents: self.project.as_ref().map_or(&[], |project| &project.agents),
            children: &self.progress,
            spinner,
        };
        work(self.viewed.as_ref().and_then(|id| self.children.get_mut(id)).unwrap_or(&mut self.main), &mut scene)
    }

    fn conversation_rows(&mut self) -> Vec<Line> {
        let page = self.page;
        let mut rows = self.with_scene(|conversation, scene| conversation.view(page, scene));
        if self.viewed.is_none() && self.main.is_new() && self.main.work.is_none() {
            rows.extend(self.welcome(page - rows.len()));
        }
        rows.resize(page, Line::default());
        rows
    }

    fn welcome(&self, height: usize) -> Vec<Line> {
        let centred = |line: Line| line.indented(self.look.width.saturating_sub(line.width()) / 2);
        let folder = self.project.as_ref().map(|project| self.folder_name(project)).unwrap_or_default();
        let mut rows = Vec::from(LOGO.map(|row| centred(Line::of(row, Ink::Primary))));
        rows.extend([Line::default(), centred(Line::of(folder, Ink::Muted).cut(self.look.width))]);
        let key = |action| self.settings.keymap.label(action);
        let tips = [
            (key(Action::CycleAgent(1)), "switch agent, and so what may happen"),
            (key(Action::Palette), "list the commands"),
            (key(Action::Sessions), "resume a session"),
            ("/help".into(), "show the keys"),
        ];
        if height > rows.len() + tips.len() + 1 {
            let tip = |(key, meaning): &(String, &str)| {
                centred(Line::of(format!("{key:>9}  "), Ink::Text).with(meaning, Ink::Muted).padded(48))
            };
            rows.push(Line::default());
            rows.extend(tips.iter().filter(|(key, _)| !key.is_empty()).map(tip));
        }
        let Some(spare) = height.checked_sub(rows.len()) else { return Vec::new() };
        [vec![Line::default(); spare.div_ceil(2)], rows].concat()
    }

    /// A dialog, the search field, or any waiting prompt above the editor.
    fn controls(&mut self, width: usize, height: usize) -> Picture {
        if let Some(dialog) = self.dialogs.last_mut() {
            return dialog.layer.view(width, height);
        }
        if self.search.is_some() {
            return self.search_field(width);
        }
        let is_open = self.requests.guard.is_open(self.draft.is_empty(), Instant::now());
        let is_answering = self.requests.front().is_some_and(|form| form.field().is_some() || is_open);
        let mut draft = Picture::default();
        if self.requests.is_empty() || !self.draft.is_empty() {
            let most = if self.requests.is_empty() { height / 3 } else { height / 8 };
            draft = self.draft_box(width, self.settings.draft_height.unwrap_or(usize::MAX).min(most), !is_answering);
        }
        let room = height.saturating_sub(draft.rows.len());
        let mut controls = self.request_box(width, room, is_answering);
        controls.stack(self.completion.view(width, room.saturating_sub(controls.rows.len()).min(10)));
        controls.stack(draft);
        controls
    }

    fn request_box(&mut self, width: usize, height: usize, is_active: bool) -> Picture {
        let waiting = self.requests.len();
        let focus_key = self.settings.keymap.label(Action::FocusRequest);
        let hint = match self.draft.is_empty() {
            true => Line::of("waiting for a pause in your typing", Ink::Muted),
            false => hints(&[(focus_key, "to answer; typing stays in your draft")]),
        };
        let Some(form) = self.requests.front() else { return Picture::default() };
        let asker = form.session().filter(|id| self.main.id() != Some(id)).map(|id| {
            let child = self.children.get(id).and_then(Conversation::session);
            child.map_or_else(|| "another session".into(), |session| headline(&session.title, width / 5))
        });
        let position = [asker, (waiting > 1).then(|| format!("1 of {waiting}"))];
        form.view(Stage {
            width,
            height: height.min(14.max(height * 2 / 3)),
            full_height: height,
            is_active,
            is_in_child: self.viewed.is_some(),
            position: Line::of(position.into_iter().flatten().collect::<Vec<_>>().join(" · "), Ink::Warning),
            hint,
            agents: self.project.as_ref().map_or(&[], |project| &project.agents),
            places: &self.places,
        })
    }

    fn draft_box(&mut self, width: usize, height: usize, has_caret: bool) -> Picture {
        let agent = self.agent();
        let (sign, ink, title, placeholder) = match (&self.viewed, &self.conversation().work) {
            _ if self.draft.is_shell => {
                ("$ ", Ink::Secondary, "shell: runs as you, outside the rules".into(), "a command")
            }
            (Some(_), _) => {
                ("› ", agent_ink(self.agents(), agent), format!("to {agent}"), "Type to message this subagent")
            }
            (None, Some(_)) => (
                "› ",
                agent_ink(self.agents(), agent),
                String::new(),
                "Type to steer it; it reads this after the current step",
            ),
            (None, None) => {
                ("› ", agent_ink(self.agents(), agent), String::new(), "Ask anything   @ files   / commands   ! shell")
            }
        };
        let key = |action| self.settings.keymap.label(action);
        let stop = if self.conversation().work.is_some() { key(Action::Exit) } else { String::new() };
        let keys = match self.viewed {
            Some(_) => hints(&[
                (key(if self.conversation().queue.is_empty() { Action::Parent } else { Action::Interrupt }), "parent"),
                (format!("{}/{}", key(Action::Sibling(-1)), key(Action::Sibling(1))), "sibling"),
                (stop, "stops this one"),
            ]),
            None => Line::default(),
        };
        let mut panel =
            Panel::new(if has_caret { ink } else { Ink::Border }, width, Line::of(title, ink), Line::default());
        let mut text =
            self.draft.editor.prompted(Line::of(sign, ink.bold()), placeholder, width - Panel::FRAME, height);
        text.caret.take_if(|_| !has_caret);
        panel.add(text);
        panel.close(keys, Line::of(self.draft.editor.hidden(), Ink::Muted))
    }

    fn search_field(&mut self, width: usize) -> Picture {
        let missed = if self.conversation().viewport.has_no_match() { "no match" } else { "" };
        let mut panel =
            Panel::new(Ink::Primary, width, Line::of("Search", Ink::Text.bold()), Line::of(missed, Ink::Warning));
        let field = self
            .search
            .as_mut()
            .map(|field| field.prompted(Line::of("› ", Ink::Primary.bold()), "", width - Panel::FRAME, 1));
        panel.add(field.unwrap_or_default());
        panel.close(hints(&[("enter ↑", "earlier"), ("↓", "later"), ("esc", "closes")]), Line::default())
    }

    fn name_window(&mut self) {
        let mark = if self.requests.is_empty() { "" } else { "! " };
        let session = self.main.session().map(|session| &session.title).filter(|title| !title.is_empty());
        let title = session.map_or_else(|| format!("{mark}lanyard"), |title| format!("{mark}{title} · lanyard"));
        if title != self.title {
            self.effects.push(Effect::Write(format!("\x1b]2;{}\x1b\\", Line::of(&title, Ink::Text).cut(100).text())));
            self.title = title;
        }
    }
}
