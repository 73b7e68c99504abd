//! Package managers and git, where a subcommand of theirs starts another program.

use super::Word;
use super::wrappers::{Starts, script};

/// A program, its subcommand, and its options that take a value. Any other option is taken for a flag.
const RUNNERS: &[(&str, &str, &str)] = &[
    ("bun", "x", "-p --package"),
    ("bundle", "exec", "--gemfile"),
    ("bunx", "", "-p --package"),
    ("conda", "run", CONDA),
    ("mamba", "run", CONDA),
    ("micromamba", "run", CONDA),
    ("npm", "exec", NPM),
    ("npm", "x", NPM),
    ("npx", "", NPM),
    ("pipenv", "run", "--python"),
    ("pipx", "run", "--spec --python -i --index-url --pip-args"),
    ("pnpm", "dlx", PNPM),
    ("pnpm", "exec", PNPM),
    ("poetry", "run", "-C --directory -P --project"),
    ("uv", "run", UV),
    ("uv", "tool run", UV),
    ("uvx", "", UV),
    ("yarn", "dlx", "--cwd -p --package"),
    ("yarn", "exec", "--cwd"),
];

const CONDA: &str = "-n --name -p --prefix -r --root-prefix --cwd";
const NPM: &str = "-p --package -w --workspace --prefix --registry --cache --loglevel --allow-scripts";
const PNPM: &str = "-C --dir -F --filter --package --reporter --resume-from";
const UV: &str = "--allow-insecure-host -b --build-constraints --cache-dir --color --config-file -C --config-setting \
    --config-settings-package -c --constraints --default-index --directory --env-file --exclude-newer \
    --exclude-newer-package --extra --extra-index-url -f --find-links --fork-strategy --from --group --index \
    --index-strategy -i --index-url --keyring-provider --link-mode --no-binary-package --no-build-isolation-package \
    --no-build-package --no-editable-package --no-extra --no-group --no-sources-package --only-group --overrides \
    --package --prerelease --prerelease-package --project -p --python --python-platform --refresh-package \
    --reinstall-package --resolution --tls-ca-store --torch-backend --upgrade-group -P --upgrade-package -w --with \
    --with-editable --with-requirements";

pub(super) fn starts(name: &str, arguments: &[Word]) -> Starts {
    let mut runners = RUNNERS.iter().filter(|runner| runner.0 == name);
    let Some(run) = runners.find_map(|(_, subcommand, valued)| operands(subcommand, valued, arguments)) else {
        return Starts::Nothing;
    };
    if matches!(name, "npm" | "npx" | "pnpm") {
        for option in &arguments[..arguments.len() - run.len()] {
            if let Some(line) = option.text.strip_prefix("--call=") {
                return script(&[Word { text: line.into(), ..option.clone() }]);
            }
            if matches!(option.text.as_str(), "-c" | "--call" | "--shell-mode") {
                return script(run);
            }
        }
    }
    let mut run = run.to_vec();
    if let Some(first) = run.first_mut().filter(|first| first.is_literal())
        && let Some((package, _version)) = first.text.rsplit_once('@').filter(|(package, _)| !package.is_empty())
    {
        *first = Word::literal(package);
    }
    Starts::Programs(vec![run])
}

/// What follows the subcommand and the options around it, if that subcommand is given.
fn operands<'w>(subcommand: &str, valued: &str, arguments: &'w [Word]) -> Option<&'w [Word]> {
    let skip_options = |mut words: &'w [Word]| {
        while let Some(option) = words.first().filter(|word| word.text.starts_with('-')) {
            let length = 1 + usize::from(valued.split(' ').any(|name| name == option.text));
            words = words.get(length..).unwrap_or_default();
        }
        words
    };
    subcommand.split_whitespace().try_fold(skip_options(arguments), |words, name| {
        words.split_first().filter(|(first, _)| first.text == name).map(|(_, rest)| skip_options(rest))
    })
}

/// `arguments` start with git's subcommand.
pub(super) fn git(arguments: &[Word]) -> Starts {
    match (operands("submodule foreach", "", arguments), operands("bisect run", "", arguments), arguments) {
        // Only the first word goes through a shell; the others are passed to it as they are.
        (Some(run @ [first, ..]), ..) if run.len() == 1 || first.text.contains(' ') => script(&run[..1]),
        (Some(run), ..) | (_, Some(run), _) => Starts::Programs(vec![run.to_vec()]),
        (.., [subcommand, options @ ..]) if subcommand.text == "rebase" => rebase(options),
        _ => Starts::Nothing,
    }
}

fn rebase(options: &[Word]) -> Starts {
    let mut lines = Vec::new();
    for (at, option) in options.iter().enumerate() {
        let line = match exec_value(&option.text) {
            Some("") => options.get(at + 1).cloned(),
            attached => attached.map(|text| Word { text: text.into(), ..option.clone() }),
        };
        lines.extend(line.into_iter().flat_map(|line| [line, Word::literal("\n")]));
    }
    if lines.is_empty() { Starts::Nothing } else { script(&lines) }
}

/// The value that is attached to `option`, if that is some spelling of `--exec`.
fn exec_value(option: &str) -> Option<&str> {
    match option.strip_prefix("--") {
        Some(long) => {
            let (name, value) = long.split_once('=').unwrap_or((long, ""));
            (name.len() > 1 && "exec".starts_with(name)).then_some(value)
        }
        None => option.strip_prefix('-')?.trim_start_matches(['f', 'i', 'k', 'm', 'n', 'q', 'v']).strip_prefix('x'),
    }
}
