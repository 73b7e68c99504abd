//! Markdown as rows, rendered as it streams: finished blocks are kept and only the last is redone.

use pulldown_cmark::{CodeBlockKind, Event, HeadingLevel, Options, Parser, Tag, TagEnd};

use super::table::Table;
use super::{Highlighter, Line, Style};
use crate::theme::Ink;

/// How much of a growing text has rows that will not change.
#[derive(Debug, Clone, Copy, Default)]
pub struct Settled {
    bytes: usize,
    rows: usize,
}

impl Settled {
    /// Like [`extend`], for text whose lines do not depend on one another.
    pub fn extend_by_line(&mut self, source: &str, rows: &mut Vec<Line>, render: impl Fn(&str) -> Vec<Line>) {
        rows.truncate(self.rows);
        for line in source[self.bytes..].split_inclusive('\n') {
            rows.extend(render(line.trim_end()));
            if line.ends_with('\n') {
                *self = Self { bytes: self.bytes + line.len(), rows: rows.len() };
            }
        }
    }
}

/// Brings `rows` up to date with `source`, which may only have grown since `settled` was made.
pub fn extend(source: &str, width: usize, rows: &mut Vec<Line>, settled: &mut Settled, highlighter: &mut Highlighter) {
    // A link definition gives meaning to text above it.
    if source[settled.bytes..].lines().any(|line| line.starts_with('[') && line.contains("]: ")) {
        *settled = Settled::default();
    }
    rows.truncate(settled.rows);
    let (offset, deferred) = (settled.bytes, highlighter.deferred());
    let tail = &source[offset..];
    let mut writer = Writer::new(width, rows, highlighter);
    let mut depth = 0;
    let options = Options::ENABLE_TABLES | Options::ENABLE_STRIKETHROUGH | Options::ENABLE_TASKLISTS;
    for (event, range) in Parser::new_ext(tail, options).into_offset_iter() {
        if depth == 0 {
            // Until its first line is whole, a block may still turn out to continue the one above.
            let start = tail[..range.start].rfind('\n').map_or(0, |newline| newline + 1);
            let follows_blank = tail[..start].ends_with("\n\n") || tail[..start].ends_with("\n\r\n");
            if follows_blank && tail[start..].contains('\n') && writer.highlighter.deferred() == deferred {
                *settled = Settled { bytes: offset + start, rows: writer.rows.len() };
            }
        }
        match event {
            Event::Start(_) => depth += 1,
            Event::End(_) => depth -= 1,
            _ => {}
        }
        writer.take(event);
    }
}

pub fn render(source: &str, width: usize, highlighter: &mut Highlighter) -> Vec<Line> {
    let mut rows = Vec::new();
    extend(source, width, &mut rows, &mut Settled::default(), highlighter);
    rows
}

/// The language and the text of each code block.
pub fn code_blocks(source: &str) -> Vec<(String, String)> {
    let mut blocks = Vec::new();
    let mut open = None;
    for event in Parser::new(source) {
        match event {
            Event::Start(Tag::CodeBlock(kind)) => open = Some((language(&kind), String::new())),
            Event::Text(text) => open.iter_mut().for_each(|(_, code)| code.push_str(&text)),
            Event::End(TagEnd::CodeBlock) => blocks.extend(open.take()),
            _ => {}
        }
    }
    blocks
}

fn language(kind: &CodeBlockKind) -> String {
    match kind {
        CodeBlockKind::Fenced(info) => info.split([' ', ',', ':', '{']).next().unwrap_or_default().to_lowercase(),
        CodeBlockKind::Indented => String::new(),
    }
}

/// What a quote or a list item puts before its rows.
struct Margin {
    first: Option<Line>,
    rest: Line,
}

struct Writer<'a> {
    width: usize,
    rows: &'a mut Vec<Line>,
    highlighter: &'a mut Highlighter,
    line: Line,
    styles: Vec<Style>,
    margins: Vec<Margin>,
    /// The next number of each open list that has numbers.
    lists: Vec<Option<u64>>,
    /// Each open link's target, and where its text starts in `line`.
    links: Vec<(String, usize)>,
    code: Option<(String, String)>,
    table: Option<Table>,
    wants_gap: bool,
}

impl<'a> Writer<'a> {
    /// Deeper nesting adds no more indent, so that there is always room for text.
    const DEEPEST: usize = 8;

    fn new(width: usize, rows: &'a mut Vec<Line>, highlighter: &'a mut Highlighter) -> Self {
        Self {
            width,
            wants_gap: !rows.is_empty(),
            rows,
            highlighter,
            line: Line::default(),
            styles: Vec::new(),
            margins: Vec::new(),
            lists: Vec::new(),
            links: Vec::new(),
            code: None,
            table: None,
        }
    }

    fn take(&mut self, event: Event) {
        let style = self.style();
        match event {
            Event::Start(tag) => self.open(tag),
            Event::End(tag) => self.close(tag),
            Event::Text(text) => match &mut self.code {
                Some((_, code)) => code.push_str(&text),
                None => self.line.push(&*text, style),
            },
            Event::Code(text) => self.line.push(&*text, style.inked(Ink::Code)),
            Event::InlineHtml(text) | Event::Html(text) => {
                for piece in text.split_inclusive('\n') {
                    self.line.push(piece.trim_end_matches(['\r', '\n']), style);
                    if piece.ends_with('\n') {
                        self.flush();
                    }
                }
            }
            // Models break lines where they mean to, as in a chat.
            Event::SoftBreak | Event::HardBreak => self.flush(),
            Event::Rule => {
                self.flush();
                self.emit(&Line::of("─".repeat(self.room()), Ink::Border));
                self.wants_gap = true;
            }
            Event::TaskListMarker(true) => self.line.push("[x] ", Ink::Success),
            Event::TaskListMarker(false) => self.line.push("[ ] ", Ink::Muted),
            Event::FootnoteReference(text) | Event::InlineMath(text) | Event::DisplayMath(text) => {
                self.line.push(&*text, style);
            }
        }
    }

    fn open(&mut self, tag: Tag) {
        let style = self.style();
        match tag {
            Tag::Emphasis => self.styles.push(style.italic()),
            Tag::Strong => self.styles.push(style.bold()),
            Tag::Strikethrough => {
                self.line.push("~", Ink::Muted);
                self.styles.push(style.struck());
            }
            Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. } => {
                self.links.push((dest_url.into_string(), self.line.text().len()));
                self.styles.push(style.inked(Ink::Link).underlined());
            }
            Tag::TableHead => self.styles.push(style.bold()),
            Tag::TableRow | Tag::TableCell => {}
            // A task's box comes before its paragraph, and stays on its line.
            Tag::Paragraph if matches!(self.line.text(), "[x] " | "[ ] ") => {}
            block => {
                self.flush();
                self.open_block(block);
            }
        }
    }

    fn open_block(&mut self, tag: Tag) {
        match tag {
            Tag::Heading { level: HeadingLevel::H1, .. } => self.styles.push(Ink::Heading.bold().underlined()),
            Tag::Heading { level: HeadingLevel::H2, .. } => self.styles.push(Ink::Heading.bold()),
            Tag::Heading { .. } => self.styles.push(Ink::Text.bold()),
            Tag::BlockQuote(_) => {
                self.gap();
                self.margins.push(Margin { first: None, rest: Line::of("│ ", Ink::Border) });
                self.styles.push(Ink::Quote.italic());
            }
            Tag::CodeBlock(kind) => self.code = Some((language(&kind), String::new())),
            Tag::List(first) => self.lists.push(first),
            Tag::Item => {
                let mark = match self.lists.last_mut() {
                    Some(Some(number)) => format!("{}. ", std::mem::replace(number, *number + 1)),
                    _ => "• ".into(),
                };
                let mark = Line::of(mark, Ink::Bullet);
                self.margins.push(Margin { rest: Line::blank(mark.width()), first: Some(mark) });
            }
            Tag::Table(alignments) => self.table = Some(Table::new(alignments)),
            _ => {}
        }
    }

    fn close(&mut self, tag: TagEnd) {
        if matches!(
            tag,
            TagEnd::Emphasis
                | TagEnd::Strong
                | TagEnd::Strikethrough
                | TagEnd::Link
                | TagEnd::Image
                | TagEnd::TableHead
                | TagEnd::Heading(_)
                | TagEnd::BlockQuote(_)
        ) {
            self.styles.pop();
        }
        match tag {
            TagEnd::Emphasis | TagEnd::Strong | TagEnd::TableHead | TagEnd::TableRow => {}
            TagEnd::Strikethrough => self.line.push("~", Ink::Muted),
            TagEnd::Link | TagEnd::Image => {
                let (target, start) = self.links.pop().unwrap_or_default();
                if !target.is_empty() && self.line.text().get(start..) != Some(&target) {
                    self.line.push(format!(" ({target})"), Ink::Muted);
                }
            }
            TagEnd::TableCell => self.table.iter_mut().for_each(|table| table.push(std::mem::take(&mut self.line))),
            TagEnd::Item => {
                self.flush();
                if self.margins.last().is_some_and(|margin| margin.first.is_some()) {
                    self.emit(&Line::default());
                }
                self.margins.pop();
            }
            TagEnd::List(_) => {
                self.lists.pop();
                self.wants_gap |= self.lists.is_empty();
            }
            block => {
                self.flush();
                self.close_block(block);
                self.wants_gap = true;
            }
        }
    }

    fn close_block(&mut self, tag: TagEnd) {
        let room = self.room();
        if let TagEnd::BlockQuote(_) = tag {
            self.margins.pop();
        } else if let Some((language, code)) = self.code.take() {
            for line in self.highlighter.lines(&language, &code) {
                for row in line.continued(room.saturating_sub(3)) {
                    self.emit(&row.indented(2).on(Ink::Panel, room));
                }
            }
        } else if let Some(table) = self.table.take() {
            table.render(room).iter().for_each(|row| self.emit(row));
        }
    }

    fn style(&self) -> Style {
        self.styles.last().copied().unwrap_or(Style::PLAIN)
    }

    fn room(&self) -> usize {
        self.width.saturating_sub(self.margins.iter().take(Self::DEEPEST).map(|margin| margin.rest.width()).sum())
    }

    fn flush(&mut self) {
        if !self.line.is_empty() {
            let rows = std::mem::take(&mut self.line).wrapped(self.room());
            rows.iter().for_each(|row| self.emit(row));
        }
    }

    fn gap(&mut self) {
        if std::mem::take(&mut self.wants_gap) {
            let margins = self.margins.iter().take(Self::DEEPEST);
            let row = margins.fold(Line::default(), |row, margin| row.then(&margin.rest));
            self.rows.push(row.slice(0..row.text().trim_end().len()));
        }
    }

    fn emit(&mut self, line: &Line) {
        self.gap();
        let mut row = Line::default();
        for margin in self.margins.iter_mut().take(Self::DEEPEST) {
            row.append(margin.first.take().as_ref().unwrap_or(&margin.rest));
        }
        self.rows.push(row.then(line));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const CASES: [(&str, &str); 10] = [
        ("# Title\n\nSome *soft* and **hard** `code`.", "Title\n\nSome soft and hard\ncode."),
        (
            "- a long item that has to wrap\n  - inner\n- b\n\nafter",
            "• a long item that\n  has to wrap\n  • inner\n• b\n\nafter",
        ),
        ("9. nine\n10. ten\n\n11. loose", "9. nine\n\n10. ten\n\n11. loose"),
        ("- [x] done\n- [ ] open", "• [x] done\n• [ ] open"),
        ("a\n\n> one\n>\n> two", "a\n\n│ one\n│\n│ two"),
        ("```\nlet value = 1234567890;\n\n\nend\n```", "  let value = 12345\n  ↪ 67890;\n\n\n  end"),
        (
            "| a | 名前 |\n|--:|---|\n| 10 | x |",
            "┌────┬──────┐\n│  a │ 名前 │\n├────┼──────┤\n│ 10 │ x    │\n└────┴──────┘",
        ),
        ("[a](http://b) <http://c> Vec<T>", "a (http://b)\nhttp://c Vec<T>"),
        ("[a][1]\n\nb\n\nc\n\n[1]: http://d", "a (http://d)\n\nb\n\nc"),
        ("1\n2\n\n~~old~~", "1\n2\n\n~old~"),
    ];

    fn plain(rows: &[Line]) -> String {
        rows.iter().map(|row| row.text().trim_end()).collect::<Vec<_>>().join("\n")
    }

    #[test]
    fn blocks_render() {
        for (source, expected) in CASES {
            assert_eq!(plain(&render(source, 20, &mut Highlighter::default())), expected);
        }
    }

    #[test]
    fn streaming_gives_the_same_rows_as_rendering_at_once() {
        let source = CASES.map(|(source, _)| source).join("\n\n");
        let highlighter = &mut Highlighter::default();
        let (mut rows, mut settled) = (Vec::new(), Settled::default());
        for (end, _) in source.char_indices() {
            extend(&source[..end], 20, &mut rows, &mut settled, highlighter);
            assert_eq!(plain(&rows), plain(&render(&source[..end], 20, highlighter)), "after {:?}", &source[..end]);
        }
        assert!(settled.bytes > source.len() - 30, "finished blocks are rendered again");
    }

    #[test]
    fn code_blocks_are_found() {
        let found = code_blocks("a\n```rust,ignore\nfn a() {}\n```\n- b\n  ```\n  c\n  ```");
        assert_eq!(found, [("rust".into(), "fn a() {}\n".into()), (String::new(), "c\n".into())]);
    }
}
