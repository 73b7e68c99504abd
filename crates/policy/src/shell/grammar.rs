//! Handing tokens to brush-parser, which finds the lists, pipelines and compound commands in them.
//!
//! It sees only keywords, operators and stand-ins for the other words. The position of each is its
//! index among our tokens, which leads back from the tree to the real word.

use std::sync::Arc;

use brush_parser::{ParserOptions, SourcePosition, SourceSpan, Token as Parsed, ast};

use super::tokens::{Doubt, Kind, Token};
use super::words::is_name;

/// The parser recurses for each of these, and tries the last branch of each `case` twice.
const MOST_COMPOUNDS: usize = 64;
const MOST_CASES: usize = 6;

pub(super) fn parse(tokens: &[Token]) -> Result<ast::Program, Doubt> {
    let count =
        |keywords: &[&str]| tokens.iter().filter_map(Token::keyword).filter(|word| keywords.contains(word)).count();
    let brackets = tokens.iter().filter(|token| token.kind == Kind::Operator("(")).count();
    if brackets + count(&["{", "if", "for", "while", "until", "case", "coproc", "!"]) > MOST_COMPOUNDS
        || count(&["case"]) > MOST_CASES
    {
        return Err("it has too many compound commands");
    }
    // In a regular expression, each bracket that stays open would double the parser's work.
    let left_open = tokens.iter().fold(0_usize, |open, token| match token.kind {
        Kind::Operator("(") => open + 1,
        Kind::Operator(")") => open.saturating_sub(1),
        _ => open,
    });
    if left_open > 0 {
        return Err("a `(` is not closed");
    }
    let mut stream = Vec::with_capacity(tokens.len());
    for (index, token) in tokens.iter().enumerate() {
        let before = index.checked_sub(1).map(|before| &tokens[before]);
        let operator = |text: &str| Parsed::Operator(text.to_owned(), span(index..index + 1));
        let word = |text: &str| Parsed::Word(text.to_owned(), span(index..index));
        match token.kind {
            Kind::Operator("<<" | "<<-") => stream.push(operator("<<<")),
            Kind::Operator("|&") => stream.push(operator("|")),
            // Left side by side, two subshells would be read as arithmetic.
            Kind::Operator("(") if before.is_some_and(|before| before.kind == token.kind) => {
                stream.extend(["\n", "("].map(operator))
            }
            Kind::Operator(text) => stream.push(operator(text)),
            Kind::Arithmetic if before.and_then(Token::keyword) == Some("for") => {
                stream.extend(["(", "("].map(operator));
                stream.extend([word("1"), operator(";"), word("1"), operator(";"), word("1")]);
                stream.extend([")", ")"].map(operator));
            }
            Kind::Arithmetic => stream.extend([operator("("), operator("("), word("1"), operator(")"), operator(")")]),
            Kind::Assignment => stream.push(word("name=value")),
            Kind::Word if is_descriptor(tokens, index) => stream.push(Parsed::Word("9".into(), span(index..index + 1))),
            Kind::Word => stream.push(word(token.keyword().filter(|text| may_be_syntax(text)).unwrap_or("word"))),
        }
    }
    brush_parser::parse_tokens(&stream, &ParserOptions::default())
        .map_err(|_| "it is not shell syntax that Lanyard knows")
}

/// Keywords and the operators of `[[ ]]` are short, and none is an assignment.
fn may_be_syntax(text: &str) -> bool {
    text.len() <= "function".len() && (!text.contains('=') || text.starts_with(['=', '!']))
}

/// Whether the token is the `2` of `2>x` or the `{name}` of `{name}>x`.
pub(super) fn is_descriptor(tokens: &[Token], index: usize) -> bool {
    let token = &tokens[index];
    let touches = |next: &Token| {
        next.span.start == token.span.end
            && matches!(next.kind, Kind::Operator(operator) if operator.starts_with(['<', '>']))
    };
    let is_number = |text: &str| text.len() < 10 && text.bytes().all(|byte| byte.is_ascii_digit());
    let is_variable = |text: &str| text.strip_prefix('{').and_then(|rest| rest.strip_suffix('}')).is_some_and(is_name);
    tokens.get(index + 1).is_some_and(touches)
        && token.keyword().is_some_and(|text| is_number(text) || is_variable(text))
}

/// The index of the token behind a word of the tree.
pub(super) fn index_of(word: &ast::Word) -> Option<usize> {
    word.loc.as_ref().map(|location| location.start.index)
}

fn span(range: std::ops::Range<usize>) -> SourceSpan {
    let position = |index| Arc::new(SourcePosition { index, line: 1, column: index + 1 });
    SourceSpan { start: position(range.start), end: position(range.end) }
}
