//! Reads OpenCode's theme files: `{defs, theme}` from version 1 and `{base, light, dark}` from version 2.

use serde_json::Value;

use super::{Color, Ink, Mode};

/// A chain of references longer than this is a cycle.
const LONGEST_CHAIN: usize = 16;

/// Each ink's key in version 1, its token in version 2, and the ink that stands in if a theme lacks it.
const ROLES: [(Ink, &str, &str, Option<Ink>); 31] = [
    (Ink::Text, "text", "text.base", None),
    (Ink::Muted, "textMuted", "text.muted", None),
    (Ink::Border, "border", "border.base", Some(Ink::Muted)),
    (Ink::Primary, "primary", "hue.interactive.200", Some(Ink::Text)),
    (Ink::Secondary, "secondary", "hue.blue.200", Some(Ink::Primary)),
    (Ink::Accent, "accent", "hue.accent.200", Some(Ink::Primary)),
    (Ink::Error, "error", "text.feedback.error.base", Some(Ink::Text)),
    (Ink::Warning, "warning", "text.feedback.warning.base", Some(Ink::Text)),
    (Ink::Success, "success", "text.feedback.success.base", Some(Ink::Text)),
    (Ink::Info, "info", "text.feedback.info.base", Some(Ink::Primary)),
    (Ink::Background, "background", "background.base", None),
    (Ink::Panel, "backgroundPanel", "background.raised.base", Some(Ink::Background)),
    (Ink::Selection, "backgroundElement", "background.raised.high", Some(Ink::Panel)),
    (Ink::Added, "diffHighlightAdded", "diff.text.added", Some(Ink::Success)),
    (Ink::Removed, "diffHighlightRemoved", "diff.text.removed", Some(Ink::Error)),
    (Ink::AddedGround, "diffAddedBg", "diff.background.added", Some(Ink::Background)),
    (Ink::RemovedGround, "diffRemovedBg", "diff.background.removed", Some(Ink::Background)),
    (Ink::Heading, "markdownHeading", "markdown.heading", Some(Ink::Primary)),
    (Ink::Link, "markdownLink", "markdown.link", Some(Ink::Primary)),
    (Ink::Code, "markdownCode", "markdown.code", Some(Ink::Info)),
    (Ink::Quote, "markdownBlockQuote", "markdown.blockQuote", Some(Ink::Muted)),
    (Ink::Bullet, "markdownListItem", "markdown.listItem", Some(Ink::Primary)),
    (Ink::Comment, "syntaxComment", "syntax.comment", Some(Ink::Muted)),
    (Ink::Keyword, "syntaxKeyword", "syntax.keyword", Some(Ink::Accent)),
    (Ink::Function, "syntaxFunction", "syntax.function", Some(Ink::Primary)),
    (Ink::Variable, "syntaxVariable", "syntax.variable", Some(Ink::Text)),
    (Ink::String, "syntaxString", "syntax.string", Some(Ink::Success)),
    (Ink::Number, "syntaxNumber", "syntax.number", Some(Ink::Secondary)),
    (Ink::Type, "syntaxType", "syntax.type", Some(Ink::Warning)),
    (Ink::Operator, "syntaxOperator", "syntax.operator", Some(Ink::Info)),
    (Ink::Punctuation, "syntaxPunctuation", "syntax.punctuation", Some(Ink::Text)),
];

pub fn role_named(name: &str) -> Option<Ink> {
    ROLES.iter().find(|(_, key, ..)| *key == name).map(|&(ink, ..)| ink)
}

pub fn stand_in(ink: Ink) -> Option<Ink> {
    ROLES.iter().find(|(role, ..)| *role == ink).and_then(|&(.., other)| other)
}

pub fn read(file: &Value, mode: Mode) -> Result<Vec<(Ink, Color)>, String> {
    let modes = if mode == Mode::Dark { ["dark", "light"] } else { ["light", "dark"] };
    let first_version = file["theme"].is_object();
    if !first_version && !file["base"].is_object() {
        return Err("it has neither a `theme` nor a `base` object".into());
    }
    let reader = Reader { file, modes };
    let mut colors = Vec::new();
    for (ink, key, token, _) in ROLES {
        let (name, value) = if first_version { (key, file["theme"].get(key)) } else { (token, reader.token(token, 0)) };
        if let Some(value) = value {
            colors.push((
                ink,
                reader.color(value, 0).ok_or_else(|| format!("`{name}` is {value}, which gives no colour"))?,
            ));
        }
    }
    Ok(colors)
}

struct Reader<'a> {
    file: &'a Value,
    /// The wanted mode, then the other, which serves if a theme has only one.
    modes: [&'static str; 2],
}

impl<'a> Reader<'a> {
    fn color(&self, value: &Value, depth: usize) -> Option<Color> {
        let next = match value {
            _ if depth > LONGEST_CHAIN => None,
            Value::Number(index) => return u8::try_from(index.as_u64()?).ok().map(Color::Indexed),
            Value::String(text) if text == "none" || text == "transparent" => return Some(Color::Unset),
            Value::String(text) if text.starts_with('#') => return Color::from_hex(text),
            Value::String(name) => match name.strip_prefix('$') {
                Some(token) => self.token(token, 0),
                None => self.file["defs"].get(name).or(self.file["theme"].get(name)),
            },
            _ => self.for_mode(value),
        };
        self.color(next?, depth + 1)
    }

    fn for_mode<'v>(&self, value: &'v Value) -> Option<&'v Value> {
        self.modes.iter().find_map(|mode| value.get(mode))
    }

    /// A dotted token in the mode's tree, else in the base. A step on the way may be a reference.
    fn token(&self, path: &str, depth: usize) -> Option<&'a Value> {
        let step = |node: &'a Value, name| match node.as_str().and_then(|text| text.strip_prefix('$')) {
            Some(alias) if depth < LONGEST_CHAIN => self.token(alias, depth + 4)?.get(name),
            _ => node.get(name),
        };
        let trees = self.for_mode(self.file).into_iter().chain(self.file.get("base"));
        trees.into_iter().find_map(|tree| path.split('.').take(LONGEST_CHAIN).try_fold(tree, step))
    }
}
