use std::ops::Range;

use unicode_segmentation::UnicodeSegmentation;

use super::{Line, Style, width};
use crate::theme::Ink;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Break {
    /// After spaces and around wide characters. Spaces at the end of a row may hang over its edge.
    Words,
    Anywhere,
}

/// Splits `text` into ranges that each fit `limit` cells. There is always at least one.
pub fn breaks(text: &str, limit: usize, at: Break) -> Vec<Range<usize>> {
    let mut rows = Vec::new();
    let (mut start, mut used) = (0, 0);
    // The last place where this row may end, and the cells before it.
    let mut chance = None;
    let mut may_break = false;
    // No character is wider in cells than it is long in bytes.
    let graphemes = (text.len() > limit).then(|| text.grapheme_indices(true));
    for (index, grapheme) in graphemes.into_iter().flatten() {
        let cells = width(grapheme);
        let hangs = at == Break::Words && grapheme == " ";
        let closes = "，。、；：！？）」』".contains(grapheme);
        if at == Break::Words && !hangs && !closes && index > start && (may_break || cells > 1) {
            chance = Some((index, used));
        }
        while !hangs && used + cells > limit && index > start {
            let (end, before) = chance.take().unwrap_or((index, used));
            rows.push(start..end);
            (start, used) = (end, used - before);
        }
        used += cells;
        may_break = hangs || cells > 1;
    }
    rows.push(start..text.len());
    rows
}

impl Line {
    pub fn wrapped(self, limit: usize) -> Vec<Self> {
        if self.width() <= limit {
            return vec![self];
        }
        let rows = breaks(self.text(), limit, Break::Words).into_iter();
        rows.map(|row| self.without_hanging_spaces(row)).collect()
    }

    fn without_hanging_spaces(&self, row: Range<usize>) -> Self {
        self.slice(row.start..row.start + self.text()[row].trim_end_matches(' ').len())
    }

    /// For code: every character is kept, and a row that continues the one above says so.
    pub fn continued(self, limit: usize) -> Vec<Self> {
        self.continued_at(limit, Break::Anywhere)
    }

    pub fn continued_at(self, limit: usize, at: Break) -> Vec<Self> {
        if self.width() <= limit {
            return vec![self];
        }
        let indent = self.text().bytes().take_while(|&byte| byte == b' ').count().min(limit / 2);
        let mark = Self::blank(indent).with("↪ ", Ink::Muted);
        let first = breaks(self.text(), limit, at)[0].end;
        let rest = breaks(&self.text()[first..], limit.saturating_sub(mark.width()), at).into_iter();
        let row = |range: Range<usize>| match at {
            Break::Words => self.without_hanging_spaces(range),
            Break::Anywhere => self.slice(range),
        };
        let rest = rest.map(|range| mark.clone().then(&row(first + range.start..first + range.end)));
        std::iter::once(row(0..first)).chain(rest).collect()
    }

    /// `body` wrapped to the right of this, with a hanging indent.
    pub fn leading(self, body: Self, limit: usize) -> Vec<Self> {
        let indent = self.width();
        let mut rows = body.wrapped(limit.saturating_sub(indent)).into_iter();
        let first = self.then(&rows.next().unwrap_or_default());
        std::iter::once(first).chain(rows.map(|row| row.indented(indent))).collect()
    }
}

/// Plain text of any number of lines, wrapped at words.
pub fn paragraphs(text: &str, style: impl Into<Style>, limit: usize) -> Vec<Line> {
    let style = style.into();
    text.lines().flat_map(|line| Line::of(line, style).wrapped(limit)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn texts(rows: &[Line]) -> Vec<&str> {
        rows.iter().map(Line::text).collect()
    }

    #[test]
    fn words_wrap_and_wide_characters_break_anywhere() {
        let cases: [(&str, usize, &[&str]); 4] = [
            ("one two three", 7, &["one two", "three"]),
            ("abcdefghij k", 4, &["abcd", "efgh", "ij k"]),
            ("日本abc語です", 6, &["日本", "abc語", "です"]),
            ("日本語。次", 6, &["日本", "語。次"]),
        ];
        for (text, limit, expected) in cases {
            assert_eq!(texts(&paragraphs(text, Ink::Text, limit)), expected);
        }
    }

    #[test]
    fn wrapped_code_is_marked_and_keeps_its_indent() {
        assert_eq!(
            texts(&Line::of("  abcdefghijklmno", Ink::Text).continued(10)),
            ["  abcdefgh", "  ↪ ijklmn", "  ↪ o"]
        );
        let command = Line::of("make && rm -rf out", Ink::Text);
        assert_eq!(texts(&command.continued_at(9, Break::Words)), ["make &&", "↪ rm -rf", "↪ out"]);
    }

    #[test]
    fn rows_fit_and_lose_nothing() {
        let mut random = fastrand::Rng::with_seed(7);
        for _ in 0..300 {
            let pieces = ["a", "word", " ", "  ", "語", "👍🏽", "e\u{301}", "。"];
            let text: String = (0..random.usize(..40)).map(|_| pieces[random.usize(..pieces.len())]).collect();
            let limit = random.usize(2..12);
            let rows = breaks(&text, limit, Break::Words);
            assert_eq!(rows.iter().map(|row| &text[row.clone()]).collect::<String>(), text);
            assert!(rows.into_iter().all(|row| width(text[row].trim_end()) <= limit), "{text:?} at {limit}");
        }
    }
}
