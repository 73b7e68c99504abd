//! Which shell runs a command, and what it takes over from the user's own.
//!
//! The model's commands run in a Bourne-style shell, since that is what models write and what the rules
//! can read. A line that the user types runs in their own shell, with their aliases.

use std::env;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::time::Duration;

use lanyard_config::Config;
use lanyard_fence::{Program, spawn_owned};
use lanyard_host::files::trusted_path;
use lanyard_host::log::OrLog;
use tokio::io::AsyncReadExt;
use tokio::sync::OnceCell;

/// Shells with a syntax of their own.
const NOT_BOURNE: [&str; 9] = ["fish", "nu", "csh", "tcsh", "elvish", "xonsh", "pwsh", "ion", "murex"];
/// For the user's start-up files, which may wait for a terminal that is not there.
const START_UP_LIMIT: Duration = Duration::from_secs(5);
/// Linux passes no longer variable to a program.
const LONGEST_VARIABLE: usize = 127 << 10;

/// Each prints functions and then aliases, between NULs that set them apart from what start-up files print.
/// Functions that start with `_` are for completion, and there are thousands.
const PRINT_FOR_BASH: &str = r#"printf '\0'; for name in $(compgen -A function -X '_*'); do declare -f "$name"; done; printf '\0'; alias -p; printf '\0'"#;
const PRINT_FOR_ZSH: &str = r"printf '\0'; functions -m '[^_]*'; printf '\0'; alias -L; printf '\0'";
/// An alias counts only for text that is read after it has been defined, which takes an `eval` each.
const RUN_WITH_DEFINITIONS: &str = r#"shopt -s expand_aliases extglob 2>/dev/null
eval "$LANYARD_FUNCTIONS" 2>/dev/null; eval "$LANYARD_ALIASES" 2>/dev/null
unset LANYARD_FUNCTIONS LANYARD_ALIASES; eval "set --; $1""#;

pub struct UserShell {
    /// From the `shell` setting.
    chosen: Option<PathBuf>,
    login: Option<PathBuf>,
    home: PathBuf,
    /// No shell is taken from here, since a command could have put it there.
    project: Option<PathBuf>,
    bourne: OnceLock<PathBuf>,
    search_path: OnceCell<Option<OsString>>,
    /// Functions, then aliases.
    definitions: OnceCell<Vec<OsString>>,
}

impl UserShell {
    pub fn new(config: &Config) -> Self {
        Self {
            chosen: config.shell.as_ref().map(PathBuf::from),
            login: lanyard_host::variable("SHELL").map(PathBuf::from),
            home: config.paths.home.clone(),
            project: config.place.indexed.then(|| config.place.root.clone()),
            bourne: OnceLock::new(),
            search_path: OnceCell::new(),
            definitions: OnceCell::new(),
        }
    }

    /// The name of the shell that runs the model's commands.
    pub fn name(&self) -> &str {
        match self.chosen_bourne() {
            Some(shell) => name_of(shell),
            // This is asked at start-up, where searching `PATH` would show.
            None if Path::new("/bin/bash").exists() => "bash",
            None => name_of(self.bourne()),
        }
    }

    /// A command of the model's.
    pub async fn for_model(&self, line: &str, directory: &Path) -> Program {
        self.program([self.bourne().as_os_str(), "-c".as_ref(), line.as_ref()], directory).await
    }

    /// A line that the user typed.
    pub async fn for_user(&self, line: &str, directory: &Path) -> Program {
        let shell = self.own();
        let print = match name_of(shell) {
            "bash" => PRINT_FOR_BASH,
            "zsh" => PRINT_FOR_ZSH,
            // Fish reads its start-up files in any case, and many define aliases only if it is interactive.
            "fish" => return self.program([shell.as_os_str(), "-ic".as_ref(), line.as_ref()], directory).await,
            _ => return self.program([shell.as_os_str(), "-c".as_ref(), line.as_ref()], directory).await,
        };
        // The start-up files run once, and not for each line: they can be slow, and may start daemons.
        let definitions = self.definitions.get_or_init(|| self.ask(shell, "-ic", print)).await;
        let argv = [shell.as_os_str(), "-c".as_ref(), RUN_WITH_DEFINITIONS.as_ref(), shell.as_os_str(), line.as_ref()];
        let mut program = self.program(argv, directory).await;
        for (name, text) in ["LANYARD_FUNCTIONS", "LANYARD_ALIASES"].into_iter().zip(definitions) {
            if text.len() < LONGEST_VARIABLE {
                program.env(name, text);
            }
        }
        program
    }

    /// Our `PATH`, followed by what a zsh or fish user adds in start-up files. Started from an editor or a
    /// desktop, Lanyard has not inherited that. Unset if there is nothing to add.
    pub async fn search_path(&self) -> Option<&OsStr> {
        let find = async || {
            let shell = Some(self.own()).filter(|shell| matches!(name_of(shell), "zsh" | "fish"))?;
            let printed = self.ask(shell, "-lc", r#"printf '\0%s\0' "$PATH""#).await;
            let mut folders: Vec<PathBuf> = env::split_paths(&env::var_os("PATH")?).collect();
            let inherited = folders.len();
            for folder in env::split_paths(printed.first()?) {
                if folder.is_absolute() && !folders.contains(&folder) {
                    folders.push(folder);
                }
            }
            (folders.len() > inherited).then(|| env::join_paths(folders).ok())?
        };
        self.search_path.get_or_init(find).await.as_deref()
    }

    /// What [`Self::search_path`] has found. A command waits for that before its sandbox is planned.
    pub fn known_search_path(&self) -> Option<&OsStr> {
        self.search_path.get()?.as_deref()
    }

    async fn program<const N: usize>(&self, argv: [&OsStr; N], directory: &Path) -> Program {
        let mut program = Program::new(argv, directory);
        if let Some(path) = self.search_path().await {
            program.env("PATH", path);
        }
        program
    }

    fn chosen_bourne(&self) -> Option<&Path> {
        self.chosen.as_deref().filter(|shell| !NOT_BOURNE.contains(&name_of(shell)))
    }

    pub fn bourne(&self) -> &Path {
        self.bourne.get_or_init(|| {
            let bash = || {
                trusted_path(self.project.as_deref())
                    .chain(["/bin".into()])
                    .map(|folder| folder.join("bash"))
                    .find(|file| file.is_file())
            };
            self.chosen_bourne().map(PathBuf::from).or_else(bash).unwrap_or_else(|| "/bin/sh".into())
        })
    }

    /// Service accounts have a login shell that only refuses.
    fn own(&self) -> &Path {
        let login =
            self.login.as_deref().filter(|shell| shell.is_file() && !matches!(name_of(shell), "nologin" | "false"));
        self.chosen.as_deref().or(login).unwrap_or_else(|| self.bourne())
    }

    /// The fields that `script` prints between NULs, after the shell has read its start-up files. Whatever
    /// those leave running is ended.
    async fn ask(&self, shell: &Path, options: &str, script: &str) -> Vec<OsString> {
        let mut program = Program::new([shell.as_os_str(), options.as_ref(), script.as_ref()], &self.home);
        // An interactive shell would otherwise trim the user's history to its default length.
        program.output_only().env("HISTFILE", "/dev/null");
        let marks = script.matches(r"\0").count();
        let read = async {
            let mut child = spawn_owned(&program).await?;
            let (mut output, mut pipe) = (Vec::new(), child.stdout.take().ok_or(std::io::ErrorKind::BrokenPipe)?);
            while memchr::memchr_iter(0, &output).count() < marks && pipe.read_buf(&mut output).await? > 0 {}
            std::io::Result::Ok(output)
        };
        let attempt = format!("read the start-up files of {}", shell.display());
        let output =
            tokio::time::timeout(START_UP_LIMIT, read).await.or_log(&attempt).and_then(|read| read.or_log(&attempt));
        let output = output.unwrap_or_default();
        output.split(|byte| *byte == 0).take(marks).skip(1).map(|field| OsStr::from_bytes(field).into()).collect()
    }
}

fn name_of(shell: &Path) -> &str {
    shell.file_name().and_then(OsStr::to_str).unwrap_or("sh")
}
