//! Putting arguments into a command's template.

use super::CustomCommand;

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Piece {
    Text(String),
    /// A shell line whose output goes here. It has yet to pass the gate.
    Shell(String),
}

#[derive(Clone, Copy, PartialEq)]
enum Placeholder {
    All,
    /// Counted from one.
    Position(usize),
}

struct Arguments<'a> {
    raw: &'a str,
    words: Vec<&'a str>,
    /// The highest position in the template, which takes all the remaining words.
    last: usize,
}

impl CustomCommand {
    /// Shell lines are found before arguments go in, so an argument cannot become one. Inside one,
    /// arguments are quoted to stay text.
    pub fn expand(&self, arguments: &str) -> Vec<Piece> {
        let template = self.template.as_str();
        let used: Vec<Placeholder> =
            template.match_indices('$').filter_map(|(at, _)| Some(placeholder(&template[at..])?.0)).collect();
        let positions =
            used.iter().filter_map(|used| if let Placeholder::Position(n) = used { Some(*n) } else { None });
        let arguments =
            Arguments { raw: arguments.trim(), words: split_arguments(arguments), last: positions.max().unwrap_or(0) };

        let mut pieces = Vec::new();
        let mut rest = template;
        while let Some((before, after)) = rest.split_once("!`")
            && let Some((line, after)) = after.split_once('`')
        {
            pieces.extend([Piece::Text(arguments.in_text(before)), Piece::Shell(arguments.in_shell(line))]);
            rest = after;
        }
        let mut end = arguments.in_text(rest);
        if used.is_empty() {
            end = format!("{end}\n\n{}", arguments.raw);
        }
        pieces.push(Piece::Text(end.trim_end().into()));
        pieces.retain(|(Piece::Text(text) | Piece::Shell(text))| !text.is_empty());
        pieces
    }
}

/// The placeholder that `text` starts with, and what follows it.
fn placeholder(text: &str) -> Option<(Placeholder, &str)> {
    let name = text.strip_prefix('$')?;
    if let Some(rest) = name.strip_prefix("ARGUMENTS") {
        return Some((Placeholder::All, rest));
    }
    let rest = name.trim_start_matches(|c: char| c.is_ascii_digit());
    let position = name[..name.len() - rest.len()].parse().ok().filter(|&position| position > 0)?;
    Some((Placeholder::Position(position), rest))
}

/// Splits at whitespace. Quotes around a word group it; an apostrophe inside one is just a letter.
pub fn split_arguments(arguments: &str) -> Vec<&str> {
    let mut words = Vec::new();
    let mut rest = arguments.trim_start();
    while !rest.is_empty() {
        let quoted = ['"', '\''].into_iter().find_map(|quote| rest.strip_prefix(quote)?.split_once(quote));
        let (word, after) = quoted.or_else(|| rest.split_once(char::is_whitespace)).unwrap_or((rest, ""));
        words.push(word);
        rest = after.trim_start();
    }
    words
}

impl Arguments<'_> {
    fn words(&self, placeholder: Placeholder) -> &[&str] {
        match placeholder {
            Placeholder::All => &self.words,
            Placeholder::Position(n) if n == self.last => self.words.get(n - 1..).unwrap_or_default(),
            Placeholder::Position(n) => self.words.get(n - 1..n).unwrap_or_default(),
        }
    }

    fn text(&self, placeholder: Placeholder) -> String {
        if placeholder == Placeholder::All { self.raw.into() } else { self.words(placeholder).join(" ") }
    }

    fn in_text(&self, mut rest: &str) -> String {
        let mut text = String::new();
        while let Some(at) = rest.find('$') {
            text += &rest[..at];
            let filled = placeholder(&rest[at..]).map(|(found, after)| (self.text(found), after));
            let (value, after) = filled.unwrap_or(("$".into(), &rest[at + 1..]));
            text += &value;
            rest = after;
        }
        text + rest
    }

    /// A placeholder inside quotes closes them, stands in quotes of its own, and opens them again.
    fn in_shell(&self, mut rest: &str) -> String {
        let mut line = String::new();
        // What is open here: either kind of quote, or a parenthesis, which starts afresh.
        let mut open: Vec<char> = Vec::new();
        while let Some(next) = rest.chars().next() {
            let innermost = open.last().copied();
            if let Some((found, after)) = placeholder(rest) {
                line += &match innermost {
                    Some(mark @ ('"' | '\'')) => format!("{mark}{}{mark}", quote(&self.text(found))),
                    _ => self.words(found).iter().map(|word| quote(word)).collect::<Vec<_>>().join(" "),
                };
                rest = after;
                continue;
            }
            let mut length = next.len_utf8();
            match (innermost, next) {
                (Some('\''), '\'') | (Some('"'), '"') | (Some('('), ')') => drop(open.pop()),
                (Some('\''), _) => {}
                (_, '\\') => length += rest[1..].chars().next().map_or(0, char::len_utf8),
                (Some('"'), '$') if rest.starts_with("$(") => {
                    open.push('(');
                    length += 1;
                }
                (None | Some('('), '\'' | '"' | '(') => open.push(next),
                _ => {}
            }
            line += &rest[..length];
            rest = &rest[length..];
        }
        line
    }
}

/// A plain word stays bare, so that rules such as `git log *` and `npm run test` match as written.
fn quote(word: &str) -> String {
    let is_plain = !word.is_empty() && word.chars().all(|c| c.is_alphanumeric() || "_-./:@%+".contains(c));
    if is_plain { word.into() } else { format!("'{}'", word.replace('\'', r"'\''")) }
}
