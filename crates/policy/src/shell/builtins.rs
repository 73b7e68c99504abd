//! The ways in which bash's own commands and variables run text that does not look like a command.

use super::Word;
use super::tokens::Doubt;
use super::words::{ARITHMETIC, assigned, is_name, is_number};

const COMPUTED_NAME: Doubt = "a variable's name is computed, and an index in it can run a command";

pub(super) fn doubt_about_run(run: &[Word]) -> Option<Doubt> {
    let (name, arguments) = run.split_first()?;
    let has_option =
        |letters: &[char]| arguments.iter().any(|word| word.text.starts_with('-') && word.text.contains(letters));
    let after = |option: &str| arguments.iter().skip_while(|word| word.text != option).nth(1);
    let mut operands = arguments.iter().filter(|word| !word.text.starts_with(['-', '+']));
    match name.text.as_str() {
        _ if !name.is_literal() => Some("a program's name comes from an expansion"),
        // Bash reads `a[ b ]=1 c` as an assignment and a command, and `time -- c` as `time c`.
        text if text.starts_with('-') || text.split_once('[').is_some_and(|(start, _)| is_name(start)) => {
            Some("it is unclear which word is the program")
        }
        "let" => Some(ARITHMETIC),
        "alias" | "enable" | "fc" | "bind" | "complete" | "compgen" if !arguments.is_empty() => {
            Some("it redefines or replays commands")
        }
        "hash" if has_option(&['p']) => Some("it redefines or replays commands"),
        "mapfile" | "readarray" if has_option(&['C']) => Some("it runs a callback"),
        "declare" | "typeset" | "local" if has_option(&['i', 'n']) => Some(ARITHMETIC),
        "declare" | "typeset" | "local" | "export" | "readonly" | "unset" => {
            let is_quoted_array = |word: &Word| word.is_literal() && word.text.contains("=(");
            operands.find_map(|word| doubt_about_assignment(word).or(is_quoted_array(word).then_some(COMPUTED_NAME)))
        }
        "read" => operands.next_back().and_then(doubt_about_assignment),
        "printf" | "test" | "[" => after("-v").and_then(doubt_about_assignment),
        _ => None,
    }
}

/// Takes `name=value`, or a bare name.
pub(super) fn doubt_about_assignment(word: &Word) -> Option<Doubt> {
    let target = assigned(&word.text);
    let (name, index) = target.strip_suffix(']').and_then(|rest| rest.split_once('[')).unwrap_or((target, "0"));
    let value = &word.shape()[word.shape().find('=').unwrap_or(0)..];
    if !is_name(name) || !is_number(index) {
        Some(COMPUTED_NAME)
    } else if matches!(name, "PS4" | "BASH_ENV" | "PROMPT_COMMAND" | "BASH_CMDS" | "BASH_ALIASES") {
        Some("it sets a variable that bash runs")
    } else {
        (value.contains("[$(") || value.contains("[`")).then_some(ARITHMETIC)
    }
}
