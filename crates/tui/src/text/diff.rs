//! A file's changes as numbered rows.

use lanyard_protocol::{FileChange, FileDiff};

use super::Line;
use crate::theme::Ink;

/// Stands between two hunks.
pub const HUNK_GAP: &str = "⋮";

/// `+2 -1`
pub fn counts<'a>(files: impl IntoIterator<Item = &'a FileDiff>) -> Line {
    let (added, removed) = files.into_iter().fold((0, 0), |sum, file| (sum.0 + file.additions, sum.1 + file.deletions));
    Line::of(format!("+{added}"), Ink::Added).with(format!(" -{removed}"), Ink::Removed)
}

/// The path, the counts and, unless it was only modified, what became of the file.
pub fn heading(file: &FileDiff) -> Line {
    let change = match file.change {
        FileChange::Added => "  new",
        FileChange::Modified => "",
        FileChange::Deleted => "  deleted",
    };
    Line::of(&file.path, Ink::Text.bold()).with("  ", Ink::Text).then(&counts([file])).with(change, Ink::Muted)
}

pub fn rows(file: &FileDiff, width: usize) -> impl Iterator<Item = Line> {
    let mut lines = file.patch.lines().skip_while(|line| !line.starts_with("@@")).peekable();
    let nothing = lines.peek().is_none().then(|| Line::of("no text to show: binary, empty or too large", Ink::Muted));
    let last_start = file.patch.lines().rev().find_map(hunk_start).map_or(0, |(old, new)| old.max(new));
    let digits = (last_start + file.additions.max(file.deletions) + 6).to_string().len();
    let (mut old, mut new) = (0, 0);
    let rows = lines.enumerate().flat_map(move |(index, line)| {
        if let Some(start) = hunk_start(line) {
            (old, new) = start;
            return Vec::from_iter((index > 0).then(|| Line::of(format!("{HUNK_GAP:>digits$}"), Ink::Muted)));
        }
        let (sign, text) = line.split_at_checked(1).unwrap_or((" ", line));
        let (number, ink, ground) = match sign {
            "+" => (new, Ink::Added, Ink::AddedGround),
            "-" => (old, Ink::Removed, Ink::RemovedGround),
            "\\" => return vec![Line::blank(digits + 2).with(text, Ink::Muted.italic()).cut(width)],
            _ => (new, Ink::Text, Ink::Background),
        };
        old += usize::from(sign != "+");
        new += usize::from(sign != "-");
        let pieces = Line::of(text, ink).continued(width.saturating_sub(digits + 3)).into_iter().enumerate();
        let row = |(index, piece): (usize, Line)| {
            let number = if index == 0 { number.to_string() } else { String::new() };
            let row = Line::of(format!("{number:>digits$} "), Ink::Muted).with(format!("{sign} "), ink).then(&piece);
            if ground == Ink::Background { row } else { row.on(ground, width) }
        };
        pieces.map(row).collect()
    });
    nothing.into_iter().chain(rows)
}

/// The rows of several files. One file alone needs no heading.
pub fn all_rows(files: &[FileDiff], width: usize) -> impl Iterator<Item = Line> {
    files.iter().flat_map(move |file| {
        let heading = if files.len() > 1 { heading(file).wrapped(width) } else { Vec::new() };
        heading.into_iter().chain(rows(file, width))
    })
}

/// The first old and new line numbers of `@@ -3,7 +3,8 @@`.
fn hunk_start(line: &str) -> Option<(usize, usize)> {
    let (old, new) = line.strip_prefix("@@ -")?.split_once(" +")?;
    let number = |range: &str| range.split([',', ' ']).next()?.parse::<u32>().ok().map(|number| number as usize);
    Some((number(old)?, number(new)?))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rows_are_numbered_and_signed() {
        let patch = "--- a\n+++ a\n@@ -1,2 +1,2 @@\n keep\n--- old\n+new\n@@ -40 +40,2 @@\n 語\n+last\n".into();
        let file = FileDiff { path: "a".into(), change: FileChange::Modified, patch, additions: 2, deletions: 1 };
        let rows: Vec<String> = rows(&file, 30).map(|row| row.text().trim_end().into()).collect();
        assert_eq!(rows, [" 1   keep", " 2 - -- old", " 2 + new", " ⋮", "40   語", "41 + last"]);
    }
}
