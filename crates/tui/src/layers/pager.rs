//! A page of text to read.

use crate::keys::{Code, Key};
use crate::text::Line;
use crate::text::panel::{Panel, Picture, Scroll, hints};
use crate::theme::Ink;

pub struct Pager {
    title: &'static str,
    /// Makes the rows for a width.
    pub content: Box<dyn Fn(usize) -> Vec<Line>>,
    pub scroll: Scroll,
}

impl Pager {
    pub fn new(title: &'static str, content: impl Fn(usize) -> Vec<Line> + 'static) -> Self {
        Self { title, content: Box::new(content), scroll: Scroll::default() }
    }

    pub fn loading(title: &'static str) -> Self {
        Self::new(title, |_| vec![Line::of("Loading…", Ink::Muted)])
    }

    pub fn view(&mut self, width: usize, height: usize) -> Picture {
        let rows = (self.content)(width.saturating_sub(Panel::FRAME));
        let mut panel = Panel::new(Ink::Primary, width, Line::of(self.title, Ink::Text.bold()), Line::default());
        panel.add(self.scroll.show(&rows, height.saturating_sub(2)).to_vec());
        let hidden = self.scroll.hidden();
        panel.close(
            hints(&[(if hidden.is_empty() { "" } else { "↑↓" }, "scroll"), ("esc", "closes")]),
            Line::of(hidden, Ink::Muted),
        )
    }
}

impl Scroll {
    /// Moves as a pager does. False if the key closes it.
    pub fn pager_key(&mut self, key: Key) -> bool {
        let rows = match key.plain() {
            Some(Code::Escape | Code::Enter | Code::Char('q')) => return false,
            Some(Code::Char('k')) => -1,
            Some(Code::Char('j')) => 1,
            Some(Code::PageUp | Code::Char('b')) => -self.page(),
            Some(Code::PageDown | Code::Char(' ')) => self.page(),
            Some(Code::Home | Code::Char('g')) => isize::MIN,
            Some(Code::End | Code::Char('G')) => isize::MAX,
            _ if key.is_ctrl('u') => -self.page() / 2,
            _ if key.is_ctrl('d') => self.page() / 2,
            _ => key.step().unwrap_or(0),
        };
        self.by(rows);
        true
    }
}
