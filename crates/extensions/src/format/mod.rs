//! Formats edited files, unless that would bury the edit in unrelated changes.

mod built_in;

use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use lanyard_config::Config;
use lanyard_host::{blocking, open};
use lanyard_policy::Policy;
use lanyard_protocol::{ExtensionInfo, ExtensionKind, ExtensionState, Level, ToolResult};
use lanyard_tool::{Context, Edited, Output};
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use super::Changed;
use super::program::{Pipes, find_on_path, handles, is_executable, marked_folders, pairs};
use lanyard_sandbox::Shell;

const TIME_LIMIT: Duration = Duration::from_secs(30);
const MAX_OUTPUT: u64 = 64 << 20;
/// A longer patch is not shown to the model.
const MAX_PATCH: usize = 2_000;

pub struct Formatters {
    config: Arc<Config>,
    shell: Arc<Shell>,
    formatters: Vec<Formatter>,
}

#[derive(Default)]
struct Formatter {
    name: String,
    extensions: Vec<String>,
    feed: Feed,
    command: Vec<String>,
    environment: Vec<(String, String)>,
    markers: Vec<String>,
    /// The command is the user's, so it is run without asking whether it is installed.
    custom: bool,
}

/// How a formatter is given text. Neither of the first two lets it touch the real file.
#[derive(Default, Clone, Copy, PartialEq)]
enum Feed {
    /// On standard input, with `$FILE` only telling it the file's name.
    Pipe,
    /// As a copy beside the file, where it finds the same settings.
    Copy,
    /// Its command names no file, so it works on the project as it sees fit.
    #[default]
    Project,
}

impl Formatters {
    pub fn new(config: &Arc<Config>, shell: &Arc<Shell>, changed: &Changed) -> Option<Self> {
        let entries = config.formatters.as_ref()?;
        let mut formatters = built_in::all();
        for (name, entry) in entries {
            let known = formatters.iter().position(|formatter| formatter.name == *name);
            let mut formatter = known.map(|at| formatters.remove(at)).unwrap_or_default();
            formatter.name.clone_from(name);
            formatter.extensions = entry.extensions.clone().unwrap_or(formatter.extensions);
            formatter.environment = pairs(&entry.environment);
            if let Some(command) = &entry.command {
                let feed = if command.iter().any(|word| word.contains("$FILE")) { Feed::Copy } else { Feed::Project };
                formatter = Formatter { command: command.clone(), feed, custom: true, ..formatter };
            }
            match (entry.disabled, formatter.command.is_empty() || formatter.extensions.is_empty()) {
                (true, _) => {}
                (false, true) => changed(Some(format!("The formatter {name} needs `command` and `extensions`."))),
                (false, false) => formatters.insert(known.unwrap_or(formatters.len()), formatter),
            }
        }
        Some(Self { config: config.clone(), shell: shell.clone(), formatters })
    }

    pub fn list(&self) -> Vec<ExtensionInfo> {
        let here = self.config.place.directory.join("file");
        let usable = self.formatters.iter().filter(|formatter| self.program(formatter, &here).is_some());
        let info = |formatter: &Formatter| ExtensionInfo {
            kind: ExtensionKind::Formatter,
            name: formatter.name.clone(),
            state: ExtensionState::Ready,
            detail: formatter.extensions.join(" "),
            file_types: formatter.extensions.clone(),
        };
        usable.map(info).collect()
    }

    pub async fn after_call(&self, context: &Context, policy: &Policy, output: &mut Output) {
        let edited = std::mem::take(&mut output.edited);
        for file in &edited {
            for (formatter, program) in self.choose(&file.path) {
                let job = Job { shell: &self.shell, context, policy, formatter, program, file };
                if let Err(problem) = job.run(output).await {
                    output.append(&format!(
                        "{} did not format {}: {problem}",
                        formatter.name,
                        context.display(&file.path)
                    ));
                }
            }
        }
        output.edited = edited;
    }

    /// All of the user's own formatters for `file`, or else one that is built in.
    fn choose(&self, file: &Path) -> Vec<(&Formatter, PathBuf)> {
        let fitting = self.formatters.iter().filter(|formatter| handles(&formatter.extensions, file));
        let usable = fitting.filter_map(|formatter| Some((formatter, self.program(formatter, file)?)));
        let (custom, built_in): (Vec<_>, Vec<_>) = usable.partition(|(formatter, _)| formatter.custom);
        if custom.is_empty() { built_in.into_iter().take(1).collect() } else { custom }
    }

    fn program(&self, formatter: &Formatter, file: &Path) -> Option<PathBuf> {
        let (name, root) = (&formatter.command[0], &self.config.place.root);
        if formatter.custom {
            return Some(name.into());
        }
        if !formatter.markers.is_empty() {
            marked_folders(file, root, &formatter.markers).next()?;
        }
        let own = ["node_modules/.bin", "vendor/bin", ".venv/bin"].map(|folder| format!("{folder}/{name}"));
        let installed = marked_folders(file, root, &own).flat_map(|folder| own.iter().map(|path| folder.join(path)));
        installed.filter(|_| self.config.trusted).find(|path| is_executable(path)).or_else(|| find_on_path(name))
    }
}

/// A formatter or a job may have put a link in the place of the file that was judged.
async fn read(path: &Path) -> io::Result<Vec<u8>> {
    let (path, mut bytes) = (path.to_owned(), Vec::new());
    blocking(move || open::file(&path)?.read_to_end(&mut bytes).map(|_| bytes)).await
}

/// One formatter on one file.
struct Job<'a> {
    shell: &'a Arc<Shell>,
    context: &'a Context,
    policy: &'a Policy,
    formatter: &'a Formatter,
    program: PathBuf,
    file: &'a Edited,
}

impl Job<'_> {
    async fn run(&self, output: &mut Output) -> Result<(), String> {
        let Self { context, file: Edited { path, before }, .. } = self;
        let edited = read(path).await.map_err(|error| error.to_string())?;
        let formatted = self.format(&edited).await?;
        if formatted == edited {
            return Ok(());
        }
        if self.formatter.feed != Feed::Project {
            if let Some(before) = before.as_deref().filter(|before| !before.is_empty())
                && !self.format(before).await.is_ok_and(|cleaned| cleaned == before)
            {
                return Err("it was not formatted before the edit, so the rest of it is left as it was.".into());
            }
            let (journal, path, old, new) = (context.journal.clone(), path.clone(), edited.clone(), formatted.clone());
            blocking(move || journal.write(&path, Some(&old), &new)).await.map_err(|error| error.to_string())?;
        }
        context.seen.carry(path, &edited, &formatted);
        output.seen.extend(context.seen.record(path));
        let name = context.display(path);
        if let ToolResult::Edit { diffs } = &mut output.result
            && let Some(shown) = diffs.iter_mut().find(|shown| shown.path == name)
        {
            *shown = lanyard_worktree::diff(&name, before.as_deref(), Some(&formatted));
        }
        let patch = lanyard_worktree::diff(&name, Some(&edited), Some(&formatted)).patch;
        let told = if patch.len() <= MAX_PATCH && self.policy.may_read(path) {
            &patch
        } else {
            "Read it before editing it again."
        };
        output.append(&format!("{} formatted {name}.\n{told}", self.formatter.name));
        Ok(())
    }

    async fn format(&self, text: &[u8]) -> Result<Vec<u8>, String> {
        let path = &self.file.path;
        let formatted = match self.formatter.feed {
            Feed::Pipe => self.execute(path, text).await?,
            Feed::Copy => self.undoable(self.format_copy(text)).await?,
            Feed::Project => {
                self.undoable(self.execute(path, b"")).await?;
                read(path).await.map_err(|error| error.to_string())?
            }
        };
        if formatted.trim_ascii().is_empty() && !text.trim_ascii().is_empty() {
            return Err("it returned nothing.".into());
        }
        Ok(formatted)
    }

    async fn format_copy(&self, text: &[u8]) -> Result<Vec<u8>, String> {
        let path = &self.file.path;
        let (folder, name) = (path.parent().unwrap_or(path), path.file_name().unwrap_or_default());
        let failed = |error: std::io::Error| format!("cannot work on a copy: {error}.");
        let mut copy = tempfile::Builder::new().prefix("lanyard").suffix(name).tempfile_in(folder).map_err(failed)?;
        copy.write_all(text).map_err(failed)?;
        self.execute(copy.path(), b"").await?;
        read(copy.path()).await.map_err(failed)
    }

    /// Records whatever else a formatter that writes files changes.
    async fn undoable<T>(&self, work: impl Future<Output = T>) -> T {
        let journal = self.context.journal.clone();
        let watch = blocking(move || journal.watch()).await;
        let result = work.await;
        blocking(|| watch.finish()).await;
        result
    }

    async fn execute(&self, file: &Path, text: &[u8]) -> Result<Vec<u8>, String> {
        let expand = |word: &String| match word.as_str() {
            "$EDITION" => built_in::rust_edition(file),
            _ => word.replace("$FILE", &file.to_string_lossy()),
        };
        let mut command: Vec<_> = self.formatter.command.iter().map(expand).collect();
        command[0] = self.program.to_string_lossy().into();
        // rustfmt cannot be told where piped text is from, and looks for its settings from where it runs.
        let beside = file.parent().filter(|_| self.formatter.name == "rustfmt" && !self.formatter.custom);
        let folder = beside.unwrap_or(&self.context.config.place.directory);
        let spawned = self.shell.spawn(self.policy, &command, folder, &self.formatter.environment).await;
        let mut service = spawned.map_err(|error| format!("cannot start `{}`: {error}.", command[0]))?;
        let Pipes { mut input, output, errors } = Pipes::of(&mut service.child)?;
        let (mut output, mut formatted) = (output.take(MAX_OUTPUT), Vec::new());
        let talk = async {
            let send = async move { input.write_all(text).await };
            let (_, read, exit) = tokio::join!(send, output.read_to_end(&mut formatted), service.child.wait());
            read.and(exit)
        };
        let outcome = tokio::time::timeout(TIME_LIMIT, talk).await;
        for refusal in service.new_refusals() {
            let warning = format!("The formatter {} was held back. {refusal}", self.formatter.name);
            self.context.user.notice(Level::Warning, warning);
        }
        match outcome {
            Ok(Ok(0)) if output.limit() > 0 => Ok(formatted),
            Ok(Ok(code)) => Err(errors.explain(&format!("it exited with code {code}")).await),
            Ok(Err(error)) => Err(error.to_string()),
            Err(_) => Err(format!("it took longer than {TIME_LIMIT:?}.")),
        }
    }
}
