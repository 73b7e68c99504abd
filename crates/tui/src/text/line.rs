//! One row of styled text. All that reaches the screen passes through [`Line::push`], which is why
//! no model, file or command can send an escape sequence to the terminal.

use std::ops::Range;

use lanyard_protocol::text::printable;
use unicode_segmentation::UnicodeSegmentation;
use unicode_width::UnicodeWidthStr;

use crate::theme::Ink;

const TAB_STOP: usize = 4;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Style {
    pub ink: Ink,
    pub ground: Ink,
    /// Bit `n` is the terminal's attribute `n`.
    pub attributes: u16,
}

impl Style {
    pub const PLAIN: Self = Self { ink: Ink::Text, ground: Ink::Background, attributes: 0 };

    const fn with(mut self, attribute: u16) -> Self {
        self.attributes |= 1 << attribute;
        self
    }

    pub const fn bold(self) -> Self {
        self.with(1)
    }

    pub const fn dim(self) -> Self {
        self.with(2)
    }

    pub const fn italic(self) -> Self {
        self.with(3)
    }

    pub const fn underlined(self) -> Self {
        self.with(4)
    }

    pub const fn reversed(self) -> Self {
        self.with(7)
    }

    pub const fn struck(self) -> Self {
        self.with(9)
    }

    pub const fn inked(self, ink: Ink) -> Self {
        Self { ink, ..self }
    }
}

impl From<Ink> for Style {
    fn from(ink: Ink) -> Self {
        Self::PLAIN.inked(ink)
    }
}

impl Ink {
    pub const fn bold(self) -> Style {
        Style::PLAIN.inked(self).bold()
    }

    pub const fn italic(self) -> Style {
        Style::PLAIN.inked(self).italic()
    }

    /// A label that stands out with colours and without.
    pub const fn badge(self) -> Style {
        self.bold().reversed()
    }
}

/// The cells that `text` takes. It is summed by grapheme, so that it agrees with wrapping and cutting.
pub fn width(text: &str) -> usize {
    if text.is_ascii() { text.len() } else { text.graphemes(true).map(UnicodeWidthStr::width).sum() }
}

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Line {
    width: usize,
    text: String,
    /// Where each stretch of one style ends.
    runs: Vec<(usize, Style)>,
}

impl Line {
    pub fn of(text: impl AsRef<str>, style: impl Into<Style>) -> Self {
        Self::default().with(text, style)
    }

    pub fn blank(width: usize) -> Self {
        Self::default().padded(width)
    }

    pub fn push(&mut self, text: impl AsRef<str>, style: impl Into<Style>) {
        let style = style.into();
        for piece in printable(text.as_ref()).split_inclusive(['\t', '\n']) {
            self.push_clean(piece.trim_end_matches(['\t', '\n']), style);
            if piece.ends_with('\t') {
                self.push_clean(&" ".repeat(TAB_STOP - self.width % TAB_STOP), style);
            } else if piece.ends_with('\n') {
                self.push_clean("↵", style);
            }
        }
    }

    fn push_clean(&mut self, text: &str, style: Style) {
        self.width += width(text);
        self.push_run(text, style);
    }

    fn push_run(&mut self, text: &str, style: Style) {
        self.text.push_str(text);
        match self.runs.last_mut() {
            Some((end, last)) if *last == style => *end = self.text.len(),
            _ if text.is_empty() => {}
            _ => self.runs.push((self.text.len(), style)),
        }
    }

    pub fn with(mut self, text: impl AsRef<str>, style: impl Into<Style>) -> Self {
        self.push(text, style);
        self
    }

    pub fn append(&mut self, other: &Self) {
        self.width += other.width;
        other.spans().for_each(|(text, style)| self.push_run(text, style));
    }

    pub fn then(mut self, other: &Self) -> Self {
        self.append(other);
        self
    }

    pub fn text(&self) -> &str {
        &self.text
    }

    pub fn width(&self) -> usize {
        self.width
    }

    pub fn is_empty(&self) -> bool {
        self.text.is_empty()
    }

    pub fn spans(&self) -> impl Iterator<Item = (&str, Style)> {
        self.runs.iter().scan(0, |start, &(end, style)| Some((&self.text[std::mem::replace(start, end)..end], style)))
    }

    /// `bytes` of [`Self::text`], with their styles.
    pub fn slice(&self, bytes: Range<usize>) -> Self {
        let mut slice = Self::default();
        let mut start = bytes.start;
        for &(end, style) in &self.runs[self.runs.partition_point(|&(end, _)| end <= bytes.start)..] {
            slice.push_clean(&self.text[start..end.min(bytes.end)], style);
            if end >= bytes.end {
                break;
            }
            start = end;
        }
        slice
    }

    /// At most `limit` cells, with an ellipsis in place of the rest.
    pub fn cut(self, limit: usize) -> Self {
        if self.width <= limit {
            return self;
        }
        let mut used = 0;
        let overflow = self.text.grapheme_indices(true).find(|(_, grapheme)| {
            used += width(grapheme);
            used >= limit
        });
        let kept = self.slice(0..overflow.map_or(self.text.len(), |(at, _)| at));
        let style = kept.runs.last().map_or(Style::PLAIN, |&(_, style)| style);
        if limit == 0 { Self::default() } else { kept.with("…", style) }
    }

    pub fn padded(mut self, width: usize) -> Self {
        self.push_clean(&" ".repeat(width.saturating_sub(self.width)), Style::PLAIN);
        self
    }

    /// Exactly `width` cells.
    pub fn fitted(self, width: usize) -> Self {
        self.cut(width).padded(width)
    }

    /// This on the left and `right` at the far end. The left gives way.
    pub fn spread(self, right: &Self, width: usize) -> Self {
        if right.is_empty() {
            return self.cut(width);
        }
        let room = width.saturating_sub(right.width);
        self.cut(room.saturating_sub(2)).padded(room).then(right).cut(width)
    }

    pub fn indented(&self, cells: usize) -> Self {
        if self.is_empty() { Self::default() } else { Self::blank(cells).then(self) }
    }

    pub fn restyled(mut self, change: impl Fn(Style) -> Style) -> Self {
        self.runs.iter_mut().for_each(|(_, style)| *style = change(*style));
        self
    }

    /// Padded to `width` and set on a background.
    pub fn on(self, ground: Ink, width: usize) -> Self {
        self.padded(width).restyled(|style| Style { ground, ..style })
    }

    /// With the style of `bytes` changed.
    pub fn marked(&self, bytes: Range<usize>, change: impl Fn(Style) -> Style) -> Self {
        let rest = self.slice(bytes.end..self.text.len());
        self.slice(0..bytes.start).then(&self.slice(bytes).restyled(change)).then(&rest)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn nothing_that_steers_a_terminal_gets_in() {
        let line = Line::of("a\x1b]52;c;x\x07\tb\nc\u{9b}", Ink::Text);
        assert_eq!(line.text(), "a␛]52;c;x␇  b↵c\u{fffd}");
    }

    #[test]
    fn cutting_counts_cells_and_keeps_graphemes_whole() {
        for (text, limit, expected) in
            [("abcd", 4, "abcd"), ("abcde", 4, "abc…"), ("日本語", 4, "日…"), ("👩‍👩‍👧xy", 3, "👩‍👩‍👧…"), ("ab", 0, "")]
        {
            assert_eq!(Line::of(text, Ink::Text).cut(limit).text(), expected);
        }
    }

    #[test]
    fn marking_splits_runs() {
        let line = Line::of("ab", Ink::Text).with("cd", Ink::Error).marked(1..3, Style::bold);
        let expected =
            [("a", Style::PLAIN), ("b", Ink::Text.bold()), ("c", Ink::Error.bold()), ("d", Ink::Error.into())];
        assert_eq!(line.spans().collect::<Vec<_>>(), expected);
    }
}
