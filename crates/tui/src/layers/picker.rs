//! A list to choose from, narrowed by typing.

use std::cmp::Reverse;

use nucleo_matcher::pattern::{AtomKind, CaseMatching, Normalization, Pattern};
use nucleo_matcher::{Config, Matcher, Utf32Str};

use crate::editor::Editor;
use crate::keys::{Code, Key, Keymap, cycle};
use crate::text::panel::{Panel, Picture, Scroll, hints};
use crate::text::{Line, Style, paragraphs, width};
use crate::theme::Ink;

#[derive(Debug, Clone, Default)]
pub struct Item {
    /// What it stands for, in whatever form its picker's owner wants back.
    pub id: String,
    pub label: String,
    pub note: String,
    pub aside: Line,
    /// A heading for a run of items.
    pub group: String,
    /// Shown beneath the list while it is selected.
    pub detail: String,
    pub is_current: bool,
}

impl Item {
    pub fn new(id: impl ToString, label: impl Into<String>) -> Self {
        Self { id: id.to_string(), label: label.into(), ..Self::default() }
    }

    pub fn note(self, note: impl Into<String>) -> Self {
        Self { note: note.into(), ..self }
    }

    pub fn aside(self, aside: impl AsRef<str>) -> Self {
        Self { aside: Line::of(aside, Ink::Muted), ..self }
    }

    pub fn group(self, group: impl Into<String>) -> Self {
        Self { group: group.into(), ..self }
    }
}

/// What a picker tells its owner.
pub enum Signal {
    Picked(Item),
    Selected(Item),
    /// Only from a picker whose owner does the searching.
    Searched,
    /// One of the picker's own `keys`.
    Key(Key, Option<Item>),
    Cancelled,
}

#[derive(Default)]
pub struct Picker {
    pub title: Line,
    pub intro: String,
    /// What to say if there are no items.
    pub empty: &'static str,
    /// What Enter does, then each further key with its meaning.
    pub enter: &'static str,
    pub keys: Vec<(&'static str, &'static str)>,
    pub detail_rows: usize,
    pub owner_searches: bool,
    /// Stays open when an item is picked.
    pub stays: bool,
    filter: Editor,
    /// Unset while they are being fetched.
    items: Option<Vec<Item>>,
    matches: Vec<usize>,
    selected: usize,
    scroll: Scroll,
}

impl Picker {
    pub fn new(title: &str) -> Self {
        Self {
            title: Line::of(title, Ink::Text.bold()),
            empty: "Nothing here yet.",
            enter: "chooses",
            ..Self::default()
        }
    }

    pub fn with(mut self, items: Vec<Item>) -> Self {
        self.fill(items);
        self
    }

    /// The selection stays on its item, or starts on the current one.
    pub fn fill(&mut self, items: Vec<Item>) {
        let before = self.selection().map(|item| item.id.clone());
        let wanted = |item: &Item| {
            before.as_ref().map_or(item.is_current && !self.stays && self.filter.is_empty(), |id| item.id == *id)
        };
        let wanted = items.iter().position(wanted);
        self.items = Some(items);
        self.narrow();
        self.selected = self.matches.iter().position(|index| Some(*index) == wanted).unwrap_or(0);
    }

    pub fn select(&mut self, id: &str) {
        let items = self.items.as_deref().unwrap_or_default();
        self.selected = self.matches.iter().position(|&index| items[index].id == id).unwrap_or(self.selected);
    }

    pub fn is_loading(&self) -> bool {
        self.items.is_none()
    }

    pub fn query(&self) -> String {
        self.filter.text()
    }

    pub fn selection(&self) -> Option<&Item> {
        self.items.as_ref()?.get(*self.matches.get(self.selected)?)
    }

    pub fn item(&mut self, id: &str) -> Option<&mut Item> {
        self.items.iter_mut().flatten().find(|item| item.id == id)
    }

    pub fn key(&mut self, key: Key, keymap: &Keymap) -> Option<Signal> {
        if self.keys.iter().any(|(name, _)| name.parse() == Ok(key)) {
            return Some(Signal::Key(key, self.selection().cloned()));
        }
        if let Some(step) = key.step() {
            self.selected = cycle(self.selected, step, self.matches.len());
            return self.selection().cloned().map(Signal::Selected);
        }
        match key.plain() {
            Some(Code::Escape) => Some(Signal::Cancelled),
            Some(Code::Enter) => self.selection().cloned().map(Signal::Picked),
            Some(Code::PageUp) => self.move_by(-self.scroll.page()),
            Some(Code::PageDown) => self.move_by(self.scroll.page()),
            _ => self.edit(|filter| _ = filter.field_key(key, keymap)),
        }
    }

    pub fn move_by(&mut self, items: isize) -> Option<Signal> {
        self.selected = self.selected.saturating_add_signed(items).min(self.matches.len().saturating_sub(1));
        self.selection().cloned().map(Signal::Selected)
    }

    pub fn edit(&mut self, change: impl FnOnce(&mut Editor)) -> Option<Signal> {
        let before = self.query();
        change(&mut self.filter);
        if self.query() == before {
            return None;
        }
        self.selected = 0;
        self.narrow();
        if self.owner_searches { Some(Signal::Searched) } else { self.selection().cloned().map(Signal::Selected) }
    }

    fn narrow(&mut self) {
        let query = if self.owner_searches { String::new() } else { self.query() };
        self.matches = ranked(self.items.as_deref().unwrap_or_default(), &query);
    }

    pub fn view(&mut self, outer: usize, height: usize) -> Picture {
        let width = outer.saturating_sub(Panel::FRAME);
        let mut intro = paragraphs(&self.intro, Ink::Text, width);
        intro.truncate(height.saturating_sub(7));
        let detail_rows = self.detail_rows.min(height.saturating_sub(intro.len() + 8));
        let room = height.saturating_sub(3 + intro.len() + detail_rows + usize::from(detail_rows > 0)).max(1);
        let position = if self.matches.len() > room {
            format!("{} of {}", self.selected + 1, self.matches.len())
        } else {
            String::new()
        };
        let mut panel = Panel::new(Ink::Primary, outer, self.title.clone(), Line::of(position, Ink::Muted));
        panel.add(intro);
        panel.add(self.filter.prompted(Line::of("/ ", Ink::Muted), "type to search", width, 1));
        panel.add(self.list(width, room));
        if detail_rows > 0 {
            let mut detail = paragraphs(self.selection().map_or("", |item| &item.detail), Ink::Muted, width);
            detail.resize(detail_rows, Line::default());
            panel.divide(Line::default());
            panel.add(detail);
        }
        let keys =
            [&[(if self.enter.is_empty() { "" } else { "enter" }, self.enter)], &self.keys[..], &[("esc", "closes")]]
                .concat();
        panel.close(
            hints(&keys.into_iter().filter(|(_, meaning)| !meaning.is_empty()).collect::<Vec<_>>()),
            Line::default(),
        )
    }

    /// As tall as the whole list or the room, so that the dialog keeps still while it is narrowed.
    fn list(&mut self, width: usize, room: usize) -> Vec<Line> {
        let Some(items) = &self.items else { return vec![Line::of("  Loading…", Ink::Muted)] };
        if items.is_empty() && self.filter.is_empty() {
            return paragraphs(self.empty, Ink::Muted, width);
        }
        let headings = items.chunk_by(|a, b| a.group == b.group).filter(|run| !run[0].group.is_empty()).count();
        let height = room.min(items.len() + headings).max(1);
        // Each row is a heading or a place in `matches`.
        let mut rows: Vec<Result<usize, &str>> = Vec::new();
        let mut group = "";
        for (place, &index) in self.matches.iter().enumerate() {
            if self.filter.is_empty() && std::mem::replace(&mut group, &items[index].group) != items[index].group {
                rows.push(Err(group));
            }
            rows.push(Ok(place));
        }
        let selected_row = rows.iter().position(|row| *row == Ok(self.selected)).unwrap_or(0);
        self.scroll.top = self.scroll.top.min(selected_row.saturating_sub(1));
        let column =
            items.iter().filter(|item| !item.note.is_empty()).map(|item| self::width(&item.label)).max().unwrap_or(0);
        let row = |row: &Result<usize, &str>| match *row {
            Ok(place) => item_row(&items[self.matches[place]], place == self.selected, column, width),
            Err(group) => Line::of(group, Ink::Accent.bold()),
        };
        let mut shown: Vec<Line> = self.scroll.follow(&rows, height, selected_row).iter().map(row).collect();
        shown.extend(shown.is_empty().then(|| Line::of("  Nothing matches.", Ink::Muted)));
        shown.resize(height, Line::default());
        shown
    }
}

/// Notes start at `column`.
pub fn item_row(item: &Item, is_selected: bool, column: usize, width: usize) -> Line {
    let mark = if is_selected { "› " } else { "  " };
    let label = Line::of(&item.label, if is_selected { Ink::Primary.bold() } else { Style::PLAIN });
    let label = label.with(if item.is_current { " ✓" } else { "" }, Ink::Success).padded(column.min(width / 2) + 2);
    let row = Line::of(mark, Ink::Primary.bold()).then(&label).with(" ", Ink::Text).with(&item.note, Ink::Muted);
    let row = row.slice(0..row.text().trim_end().len()).spread(&item.aside.clone().cut(width / 2), width);
    if is_selected { row.on(Ink::Selection, width) } else { row }
}

/// The indices of the items that match, best first: a label by its letters in order, a note by whole pieces.
pub fn ranked(items: &[Item], query: &str) -> Vec<usize> {
    if query.trim().is_empty() {
        return (0..items.len()).collect();
    }
    let pattern = |kind| Pattern::new(query, CaseMatching::Ignore, Normalization::Smart, kind);
    let (loose, strict) = (pattern(AtomKind::Fuzzy), pattern(AtomKind::Substring));
    let (mut matcher, mut buffer) = (Matcher::new(Config::DEFAULT), Vec::new());
    let mut score = |item: &Item| {
        let all = format!("{} {} {} {}", item.label, item.note, item.aside.text(), item.group);
        let by_label = loose.score(Utf32Str::new(&item.label, &mut buffer), &mut matcher);
        let by_all = strict.score(Utf32Str::new(&all, &mut buffer), &mut matcher);
        let is_exact = item.label.trim_start_matches(['/', '@']).eq_ignore_ascii_case(query);
        by_label.or(by_all).map(|_| (is_exact, by_all.is_some(), by_label))
    };
    let mut scored: Vec<_> =
        items.iter().enumerate().filter_map(|(index, item)| Some((Reverse(score(item)?), index))).collect();
    scored.sort();
    scored.into_iter().map(|(_, index)| index).collect()
}
