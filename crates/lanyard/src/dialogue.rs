//! Questions for a person at the command line. They go to stderr, and answers are lines of stdin.

use lanyard_protocol::{Error, ErrorKind, Result};

use crate::print;

/// Asks until the answer is not empty. `flag` is how a script gives it instead.
pub fn text(question: &str, flag: &str) -> Result<String> {
    print::note(question);
    loop {
        let answer = line(flag)?;
        if !answer.is_empty() {
            return Ok(answer);
        }
    }
}

/// The index of the chosen option. An empty answer takes `default`, if there is one.
pub fn choice(question: &str, options: &[impl AsRef<str>], default: Option<usize>, flag: &str) -> Result<usize> {
    print::note(question);
    for (index, option) in options.iter().enumerate() {
        let mark = if default == Some(index) { " (default)" } else { "" };
        print::note(&format!("  {}. {}{mark}", index + 1, option.as_ref()));
    }
    loop {
        let answer = line(flag)?;
        let chosen = if answer.is_empty() {
            default
        } else {
            answer.parse::<usize>().ok().and_then(|number| number.checked_sub(1))
        };
        match chosen.filter(|index| *index < options.len()) {
            Some(index) => return Ok(index),
            None => print::note(&format!("Type a number from 1 to {}.", options.len())),
        }
    }
}

fn line(flag: &str) -> Result<String> {
    let unanswered = |why: String| Error::new(ErrorKind::Invalid, format!("{why}. In a script, pass {flag}."));
    match std::io::stdin().lines().next() {
        Some(Ok(answer)) => Ok(answer.trim().to_owned()),
        Some(Err(problem)) => Err(unanswered(format!("Cannot read the answer: {problem}"))),
        None => Err(unanswered("The question was not answered".into())),
    }
}
