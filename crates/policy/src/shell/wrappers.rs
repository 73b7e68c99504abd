//! Programs that run other programs, and the plain spellings of a command.

use super::words::is_assignment;
use super::{Word, program, runners};
use crate::wildcard::{ANY_NAME, ANY_TEXT};

/// What a program does with its arguments, as far as running things goes.
pub(super) enum Starts {
    Nothing,
    Programs(Vec<Vec<Word>>),
    Script(String),
    /// A shell that reads its commands from standard input.
    Input,
    Unknown(&'static str),
}

const SCRIPT_FROM_EXPANSION: Starts = Starts::Unknown("a script comes from an expansion");

/// A wrapper's name, its short and long options that take a value, and the operands before the program.
type Wrapper = (&'static str, &'static str, &'static str, usize);

const WRAPPERS: &[Wrapper] = &[
    ("builtin", "", "", 0),
    ("busybox", "", "", 0),
    ("caffeinate", "tw", "", 0),
    ("chronic", "", "", 0),
    ("chroot", "", "userspec groups", 1),
    ("chrt", "TPD", "sched-runtime sched-period sched-deadline", 1),
    ("command", "", "", 0),
    ("doas", "uC", "", 0),
    ("env", "uCaP", "unset chdir argv0", 0),
    ("exec", "a", "", 0),
    ("flock", "wE", "timeout wait conflict-exit-code", 1),
    ("gtimeout", "ks", "kill-after signal", 1),
    ("ionice", "cn", "class classdata", 0),
    ("nice", "n", "adjustment", 0),
    ("noglob", "", "", 0),
    ("nohup", "", "", 0),
    ("setsid", "", "", 0),
    ("stdbuf", "ioe", "input output error", 0),
    ("strace", "abeEIoOpPsSuX", "output", 0),
    ("sudo", "CDghpRrTtUu", "chdir chroot close-from command-timeout group host other-user prompt role type user", 0),
    ("taskset", "", "", 1),
    ("time", "fo", "format output", 0),
    ("timeout", "ks", "kill-after signal", 1),
    ("unbuffer", "", "", 0),
    ("watch", "nq", "interval equexit", 0),
    ("xargs", "aEdILnPsJ", "arg-file delimiter max-args max-procs max-chars process-slot-var", 0),
];

pub(super) fn starts(run: &[Word]) -> Starts {
    let (name, arguments) = (program(run), &run[1..]);
    let operands = arguments.strip_prefix(&[Word::literal("--")]).unwrap_or(arguments);
    match name {
        "sh" | "bash" | "dash" | "ash" | "ksh" | "zsh" => shell(arguments),
        "eval" => script(operands),
        "trap" if operands.len() > 1 && !operands[0].text.starts_with('-') => script(&operands[..1]),
        "source" | "." if operands.first().is_some_and(is_stream) => Starts::Unknown("a script is read from a stream"),
        "su" | "runuser" | "script" => script_option(arguments).unwrap_or(Starts::Nothing),
        "git"
            if arguments
                .windows(2)
                .any(|pair| pair[0].text == "-c" && pair[1].text.to_lowercase().starts_with("alias.")) =>
        {
            Starts::Unknown("git is given an alias to run")
        }
        "git" => plain_forms(run).last().map_or(Starts::Nothing, |plain| runners::git(&plain[1..])),
        "parallel" => Starts::Unknown("parallel builds commands from its input"),
        "find" => found(arguments),
        _ => WRAPPERS
            .iter()
            .find(|wrapper| wrapper.0 == name)
            .map_or_else(|| runners::starts(name, arguments), |wrapper| wrapped(wrapper, arguments)),
    }
}

pub(super) fn script(words: &[Word]) -> Starts {
    if words.iter().all(Word::is_literal) {
        Starts::Script(super::join(words, |word| &word.text))
    } else {
        SCRIPT_FROM_EXPANSION
    }
}

fn script_option(arguments: &[Word]) -> Option<Starts> {
    let is_option = |word: &Word| word.text == "--command" || has_short_option(word, &['c']);
    Some(script(arguments.get(arguments.iter().position(is_option)? + 1..)?.get(..1)?))
}

fn has_short_option(word: &Word, letters: &[char]) -> bool {
    word.text.strip_prefix('-').is_some_and(|cluster| !cluster.starts_with('-') && cluster.contains(letters))
}

fn is_stream(word: &Word) -> bool {
    ["<(", "/dev/", "/proc/"].iter().any(|start| word.text.starts_with(start))
}

fn shell(arguments: &[Word]) -> Starts {
    let mut at = 0;
    while let Some(option) = arguments.get(at).filter(|word| word.text.starts_with(['-', '+'])) {
        at += match option.text.as_str() {
            "--version" | "--help" => return Starts::Nothing,
            "--rcfile" | "--init-file" => 2,
            long if long.starts_with("--") => 1,
            cluster => 1 + cluster.matches(['o', 'O']).count(),
        };
    }
    let (options, operands) = arguments.split_at(at.min(arguments.len()));
    let has = |letter| options.iter().any(|option| has_short_option(option, &[letter]));
    match operands.first() {
        _ if !options.iter().all(Word::is_literal) => SCRIPT_FROM_EXPANSION,
        Some(_) if has('c') => script(&operands[..1]),
        Some(file) if file.shape().starts_with(ANY_TEXT) && (file.splits || operands.len() > 1) => {
            SCRIPT_FROM_EXPANSION
        }
        Some(file) if is_stream(file) => Starts::Unknown("a script is read from a stream"),
        Some(file) if !has('s') && file.is_literal() => Starts::Programs(vec![operands.to_vec()]),
        Some(_) if !has('s') => Starts::Nothing,
        _ => Starts::Input,
    }
}

fn found(arguments: &[Word]) -> Starts {
    if arguments.iter().any(|word| word.splits && word.shape().contains(ANY_TEXT)) {
        return Starts::Unknown("an unquoted expansion could give find an `-exec`");
    }
    let mut programs = Vec::new();
    let mut rest = arguments.iter();
    while rest.any(|word| matches!(word.text.as_str(), "-exec" | "-execdir" | "-ok" | "-okdir")) {
        let mut run: Vec<Word> = Vec::new();
        for word in rest.by_ref() {
            if word.text == ";" || (word.text == "+" && run.last().is_some_and(|last| last.text == "{}")) {
                break;
            }
            run.push(with_hole(word, "{}", &format!("./{ANY_NAME}")));
        }
        programs.push(run);
    }
    Starts::Programs(programs)
}

fn with_hole(word: &Word, marker: &str, hole: &str) -> Word {
    let holes = word.text.contains(marker).then(|| word.shape().replace(marker, hole));
    Word { holes: holes.or_else(|| word.holes.clone()), ..word.clone() }
}

fn wrapped(&(name, short, long, operands): &Wrapper, arguments: &[Word]) -> Starts {
    let mut at = 0;
    // What xargs replaces with its input.
    let mut marker = None;
    while let Some(option) = arguments.get(at).and_then(|word| word.text.strip_prefix('-')) {
        at += 1;
        if option == "-" {
            break;
        }
        if let Some(option) = option.strip_prefix('-') {
            let (key, value) = option.split_once('=').map_or((option, None), |(key, value)| (key, Some(value)));
            if name == "env" && "split-string".starts_with(key) {
                return Starts::Unknown("env splits a string into a command");
            }
            marker = marker.or("replace".starts_with(key).then(|| value.unwrap_or("{}")));
            at += usize::from(value.is_none() && long.split(' ').any(|valued| valued.starts_with(key)));
            continue;
        }
        let (flags, valued) = option.split_at(option.find(|letter| short.contains(letter)).unwrap_or(option.len()));
        match name {
            "command" if flags.contains(['v', 'V']) => return Starts::Nothing,
            "env" if flags.contains('S') => return Starts::Unknown("env splits a string into a command"),
            "sudo" | "doas" if flags.contains(['s', 'i']) => return Starts::Unknown("it starts another user's shell"),
            _ => {}
        }
        let next = arguments.get(at).filter(|_| valued.len() == 1).map(|word| word.text.as_str());
        if let Some((_, attached)) = option.split_once('i').filter(|_| flags.contains('i')) {
            marker = Some(if attached.is_empty() { "{}" } else { attached });
        } else if valued.starts_with(['I', 'J']) {
            marker = next.or(Some(&valued[1..]));
        }
        at += usize::from(next.is_some());
    }
    at += operands;
    while arguments.get(at).is_some_and(|word| is_assignment(&word.text) || (name == "env" && word.text.contains('=')))
    {
        at += 1;
    }
    let (skipped, run) = arguments.split_at(at.min(arguments.len()));
    if skipped.iter().any(|word| word.splits) {
        return Starts::Unknown("an expansion could change which program a wrapper starts");
    }
    match (name, marker) {
        (_, _) if run.is_empty() => Starts::Nothing,
        ("watch", _) => script(run),
        ("flock", _) if run[0].text.starts_with('-') => script_option(run).unwrap_or(Starts::Nothing),
        ("xargs", Some(marker)) if !marker.is_empty() => {
            Starts::Programs(vec![run.iter().map(|word| with_hole(word, marker, &ANY_TEXT.to_string())).collect()])
        }
        ("xargs", _) => {
            let input = Word { holes: Some(ANY_TEXT.into()), splits: true, ..Word::default() };
            Starts::Programs(vec![[run, &[input]].concat()])
        }
        _ => Starts::Programs(vec![run.to_vec()]),
    }
}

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
        // In `git -C $folder log`, the variable can bring a subcommand along.
        if let Some(split) = run.iter().take(at).skip(1).find(|word| word.splits && word.shape().contains(ANY_TEXT)) {
            forms.insert(0, vec![Word::literal(name), Word { holes: Some(ANY_TEXT.into()), ..split.clone() }]);
        }
        if at > 1 && at < run.len() {
            forms.push([&[Word::literal(name)], &run[at..]].concat());
        }
    }
    forms
}
