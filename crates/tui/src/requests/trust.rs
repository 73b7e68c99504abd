//! Asks whether a project's own config may start programs and loosen rules, and shows what it would.

use super::{Claim, Reaction, Response, Stage, buttons, scroll_by_key};
use crate::keys::{Code, Key};
use crate::text::panel::{Panel, Picture, Scroll, hints};
use crate::text::{Line, paragraphs};
use crate::theme::Ink;

const ANSWERS: [(char, &str); 2] = [('n', "go on without these"), ('y', "trust it")];

pub struct Trust {
    changes: Vec<String>,
    says_yes: bool,
    pub scroll: Scroll,
}

impl Trust {
    pub fn new(changes: Vec<String>) -> Self {
        Self { changes, says_yes: false, scroll: Scroll::default() }
    }

    pub fn claim(letter: char) -> Option<Claim> {
        match letter {
            'y' => Some(Claim::AfterEnter),
            'n' => Some(Claim::AfterEnterOrFocus),
            _ => None,
        }
    }

    pub fn foresee(&mut self, letter: Option<char>) {
        self.says_yes = letter == Some('y');
    }

    pub fn key(&mut self, key: Key) -> Reaction {
        match key.plain() {
            Some(Code::Enter) => return Reaction::Answered(Response::Trust(self.says_yes)),
            Some(Code::Char('y')) => return Reaction::Answered(Response::Trust(true)),
            Some(Code::Char('n') | Code::Escape) => return Reaction::Answered(Response::Trust(false)),
            Some(Code::Left | Code::Right) => self.says_yes = !self.says_yes,
            _ if scroll_by_key(&mut self.scroll, key) => {}
            _ => return Reaction::Ignored,
        }
        Reaction::Handled
    }

    pub fn view(&mut self, stage: Stage) -> Picture {
        let width = stage.width.saturating_sub(Panel::FRAME);
        let mut rows =
            paragraphs("Its own config asks for the following, which stays off until you trust it:", Ink::Text, width);
        let change = |change: &String| {
            Line::of("• ", Ink::Warning).leading(Line::of(stage.places.shorten(change), Ink::Text), width)
        };
        rows.extend(self.changes.iter().flat_map(change));
        let answers = buttons(&ANSWERS, self.says_yes.into(), stage.is_active, width);
        let ink = if stage.is_active { Ink::Warning } else { Ink::Border };
        let mut panel = Panel::new(ink, stage.width, Line::of("Trust this project?", Ink::Text.bold()), stage.position);
        panel.add(self.scroll.show(&rows, stage.full_height.saturating_sub(3 + answers.len()).max(1)).to_vec());
        panel.divide(Line::of(self.scroll.hidden(), Ink::Warning));
        panel.add(answers);
        let hint =
            if stage.is_active { hints(&[("enter", "confirms"), ("/trust", "changes it later")]) } else { stage.hint };
        panel.close(hint, Line::default())
    }
}
