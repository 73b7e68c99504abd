//! A Markdown table, as wide as its content and no wider than the screen.

use pulldown_cmark::Alignment;

use super::Line;
use crate::theme::Ink;

/// With less room than this for a column, each row is shown as a list instead.
const NARROWEST: usize = 6;

pub struct Table {
    alignments: Vec<Alignment>,
    /// Row after row, the header first. The parser gives every row all its cells.
    cells: Vec<Line>,
}

impl Table {
    pub fn new(alignments: Vec<Alignment>) -> Self {
        Self { alignments, cells: Vec::new() }
    }

    pub fn push(&mut self, cell: Line) {
        self.cells.push(cell);
    }

    pub fn render(self, limit: usize) -> Vec<Line> {
        let columns = self.alignments.len().max(1);
        let widest = |column| self.cells.iter().skip(column).step_by(columns).map(Line::width).max().unwrap_or(0);
        let natural: Vec<usize> = (0..columns).map(widest).collect();
        let room = limit.saturating_sub(3 * columns + 1);
        let fits = |cap: &usize| natural.iter().map(|width| width.min(cap)).sum::<usize>() <= room;
        let Some(cap) = (NARROWEST..=room.max(NARROWEST)).rev().find(fits) else { return self.records(columns, limit) };
        let widths: Vec<usize> = natural.iter().map(|&width| width.min(cap)).collect();
        let rule = |[left, middle, right]: [&str; 3]| {
            let bars: Vec<String> = widths.iter().map(|width| "─".repeat(width + 2)).collect();
            Line::of(format!("{left}{}{right}", bars.join(middle)), Ink::Border)
        };
        let mut rows = vec![rule(["┌", "┬", "┐"])];
        for (index, cells) in self.cells.chunks(columns).enumerate() {
            // Once cells wrap, only a rule tells where a row ends.
            if index == 1 || (index > 1 && widths != natural) {
                rows.push(rule(["├", "┼", "┤"]));
            }
            rows.extend(self.row(cells, &widths));
        }
        rows.push(rule(["└", "┴", "┘"]));
        rows
    }

    fn row(&self, cells: &[Line], widths: &[usize]) -> Vec<Line> {
        let wrapped: Vec<Vec<Line>> =
            cells.iter().zip(widths).map(|(cell, &width)| cell.clone().wrapped(width)).collect();
        let line = |index: usize| {
            let mut line = Line::of("│", Ink::Border);
            for ((cell, &width), alignment) in wrapped.iter().zip(widths).zip(&self.alignments) {
                let text = cell.get(index).cloned().unwrap_or_default();
                let before = match alignment {
                    Alignment::Right => width.saturating_sub(text.width()),
                    Alignment::Center => width.saturating_sub(text.width()) / 2,
                    Alignment::Left | Alignment::None => 0,
                };
                line = line.then(&text.indented(before + 1).padded(width + 2)).with("│", Ink::Border);
            }
            line
        };
        (0..wrapped.iter().map(Vec::len).max().unwrap_or(0)).map(line).collect()
    }

    fn records(&self, columns: usize, limit: usize) -> Vec<Line> {
        let mut rows = Vec::new();
        for cells in self.cells.chunks(columns).skip(usize::from(self.cells.len() > columns)) {
            rows.push(Line::of("─".repeat(limit), Ink::Border));
            for (name, cell) in self.cells.iter().zip(cells) {
                rows.extend(name.clone().with(": ", Ink::Muted).then(cell).wrapped(limit));
            }
        }
        rows
    }
}
