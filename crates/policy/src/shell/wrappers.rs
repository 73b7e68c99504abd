//! Programs that run other programs, and the plain spellings of a command.

use super::{Word, program};

/// The spellings that deny and ask rules also match, the plainest last.
pub(crate) fn plain_forms(run: &[Word]) -> Vec<Vec<Word>> {
    let mut forms = vec![run.to_vec()];
    let name = program(run);
    if run.first().is_some_and(|first| first.text != name) {
        forms.push([&[Word::literal(name)], &run[1..]].concat());
    }
    if name == "git" {
        let valued = ["-C", "-c", "--git-dir", "--work-tree", "--namespace", "--config-env", "--attr-source"];
        let mut at = 1;
        while let Some(option) = run.get(at).filter(|word| word.text.starts_with('-')) {
            at += 1 + usize::from(valued.contains(&option.text.as_str()));
        }
        if at > 1 && at < run.len() {
            forms.push([&[Word::literal(name)], &run[at..]].concat());
        }
    }
    forms
}
