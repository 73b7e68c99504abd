//! One command line, from its start to its result.

use std::io;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use lanyard_fence::{Child, seatbelt, spawn_owned};
use lanyard_host::secrets::read_settings;
use lanyard_host::{Redactor, Secrets, blocking};
use lanyard_protocol::{Ending, FenceLevel, FileDiff, Level, ToolResult};
use lanyard_tool::{Context, Output, ToolError, User};
use lanyard_worktree::{JobWatch, Watch, Witness};
use parking_lot::Mutex;
use tokio::io::AsyncReadExt;
use tokio::net::unix::pipe;
use tokio::time::{Instant, sleep_until};
use tokio_util::sync::CancellationToken;

use super::capture::{Capture, Limits};
use super::{Sandbox, environment};
use crate::Shell;
use crate::audit::{self, Report};
use crate::facts::files_in;
use crate::rights::Rights;
use crate::watch::asker::Asker;
use crate::watch::stops::{Weight, for_the_user};
use crate::watch::values;

const CHUNK: usize = 64 << 10;
/// What was in the pipe when the shell exited is read to this size, which no pipe exceeds by default.
const LONGEST_DRAIN: usize = 1 << 20;
/// Live output is sent this often, and only its latest part, so that a flood cannot pile up in a front end.
const LIVE_INTERVAL: Duration = Duration::from_millis(50);
const LIVE_BYTES: usize = 8 << 10;
/// The stragglers of a pipeline get this long before they count as left running.
const STRAGGLER_WAIT: Duration = Duration::from_millis(100);
const MOST_SECRET_FILES: usize = 200;
const BLIND_FAILURE: &str = "It ran in a sandbox, which on this machine cannot tell what it stopped. If the error is \
    about a path, a host or a login, run again with `reach`.";

pub struct Launch {
    pub line: String,
    pub directory: PathBuf,
    pub timeout: Option<Duration>,
    /// Unset for a line that the user typed.
    pub rights: Option<Rights>,
    pub background: bool,
}

/// What to wait for.
#[derive(Clone, Copy)]
pub enum Until {
    ShellExits,
    TreeEnds,
}

pub struct Process {
    child: Child,
    /// Unset once every writer has closed it.
    pipe: Option<pipe::Receiver>,
    pub capture: Arc<Mutex<Capture>>,
    /// Takes out the values of the secrets that the command is given while it runs.
    loaded: Arc<Mutex<Redactor>>,
    /// Unset where the fence is off.
    sandbox: Option<Sandbox>,
    /// Tells undo which changes are this command's.
    witness: Witness,
    /// Set while it runs as a job.
    job: Option<JobWatch>,
    /// No process of the tree is left.
    is_over: bool,
}

pub async fn run(shell: &Arc<Shell>, launch: Launch, context: &Context) -> Result<Output, ToolError> {
    let Launch { timeout, background, .. } = launch;
    let line = launch.line.clone();
    let started = Process::start(shell, launch, context).await;
    let (mut process, watch) = started.map_err(|error| format!("The command was not run: {error}."))?;
    if background {
        let id = shell.jobs.adopt(process, line, timeout, context);
        return Ok(Output::text(format!(
            "Started job {id}. You are told when it ends; the job tool reads or stops it."
        )));
    }

    let ending = tokio::select! {
        biased;
        ending = process.follow(Until::ShellExits, timeout, &context.cancel, Some(&*context.user)) => ending,
        () = context.background.wanted() => return Ok(move_to_background(shell, process, watch, line, context).await),
    };
    let is_over = tokio::time::timeout(STRAGGLER_WAIT, process.child.wait_for_tree()).await.is_ok();
    process.drain(is_over);
    let (text, cut) = process.capture.lock().take_with_cut();
    let (process, cautions, diffs) = process.finish(watch, ending, &text, &context.cancel, context).await;

    let left_running = (!is_over).then(|| shell.jobs.adopt(process, line, None, context));
    let result = ToolResult::Command { ending, cautions, cut, left_running, diffs };
    Ok(Output { bounded: true, ..Output::new(text, result) })
}

/// What it has done so far is audited and recorded as a command's, and the rest as a job's.
async fn move_to_background(
    shell: &Shell,
    mut process: Process,
    watch: Option<Watch>,
    line: String,
    context: &Context,
) -> Output {
    process.drain(false);
    let text = process.capture.lock().take();
    let (process, mut cautions, _) = process.finish(watch, Ending::Exited(0), &text, &context.cancel, context).await;
    cautions.push("Moved to the background on request. Its end will be reported.".into());
    let id = shell.jobs.adopt(process, line, None, context);
    Output { bounded: true, ..Output::new(text, ToolResult::Job { id, ending: None, cautions }) }
}

impl Process {
    async fn start(shell: &Arc<Shell>, launch: Launch, context: &Context) -> io::Result<(Self, Option<Watch>)> {
        let Launch { line, directory, rights, background, .. } = launch;
        let added = context.hooks.shell_env(context, &directory).await.map_err(io::Error::other)?;

        let mut program = match rights {
            Some(_) => shell.user_shell.for_model(&line, &directory).await,
            None => shell.user_shell.for_user(&line, &directory).await,
        };
        environment::make_unattended(program.output_only().env("PWD", &directory));

        let (owner, journal) = (shell.clone(), context.journal.clone());
        let gate = if background { context.gate.for_job() } else { context.gate.clone() };
        let prepared = blocking(move || {
            let watch = (!background).then(|| journal.watch());
            let job = background.then(|| journal.watch_job());
            // A command whose changes could not be undone is not started.
            watch.iter().try_for_each(Watch::check)?;
            job.iter().try_for_each(JobWatch::check)?;
            let mut secrets = Secrets::known();
            if rights.is_some() {
                environment::add_secret_values(&mut secrets);
            }
            let rights = rights.filter(|rights| owner.is_fenced(rights.policy.rung()));
            let sandbox = rights.map(|rights| Sandbox::prepare(owner, rights, Some(gate))).transpose()?;
            sandbox.iter().for_each(|sandbox| add_secret_files(sandbox, &mut secrets));
            io::Result::Ok((sandbox, secrets, watch, job))
        });
        let (mut sandbox, secrets, mut watch, mut job) = prepared.await?;

        if let Some(sandbox) = &mut sandbox {
            sandbox.equip(&mut program).await?;
        }
        for (name, value) in added {
            program.env(name, value);
        }
        let limits =
            Limits { bytes: context.max_bytes, lines: context.max_lines, folder: shell.config.place.temp.clone() };
        let capture = Arc::new(Mutex::new(Capture::new(limits, secrets.redactor())));
        let loaded = Arc::new(Mutex::new(Redactor::default()));
        let witness = Witness::default();
        if sandbox.as_ref().is_some_and(|sandbox| sandbox.facts.watched) {
            watch.iter_mut().for_each(|watch| watch.rely_on(&witness));
            job.iter_mut().for_each(|job| job.rely_on(&witness));
        }
        let mut child = match &sandbox {
            Some(sandbox) => sandbox.spawn(&program, Some(loaded.clone()), witness.clone()).await?,
            None => spawn_owned(&program).await?,
        };
        Ok((Self { pipe: child.stdout.take(), child, capture, loaded, sandbox, witness, job, is_over: false }, watch))
    }

    pub fn asker(&self) -> Option<Arc<Asker>> {
        self.sandbox.as_ref().map(|sandbox| sandbox.asker.clone())
    }

    /// Collects output until the end. After a timeout or a cancel, the whole tree is gone.
    pub async fn follow(
        &mut self,
        until: Until,
        timeout: Option<Duration>,
        cancel: &CancellationToken,
        audience: Option<&dyn User>,
    ) -> Ending {
        let asker = self.asker();
        let halt = asker.as_ref().map(|asker| asker.halt.clone()).unwrap_or_default();
        let mut time_is_up = std::pin::pin!(async {
            match (timeout, &asker) {
                (Some(timeout), Some(asker)) => asker.time_is_up(timeout).await,
                (Some(timeout), None) => tokio::time::sleep(timeout).await,
                (None, _) => std::future::pending().await,
            }
        });
        let millis = timeout.unwrap_or_default().as_millis() as u64;
        let mut chunk = Vec::with_capacity(CHUNK);
        let mut unseen = Vec::new();
        let mut show_at = None;
        let ending = loop {
            tokio::select! {
                biased;
                () = cancel.cancelled() => break Ending::Stopped,
                () = halt.cancelled() => break Ending::Stopped,
                () = &mut time_is_up => break Ending::TimedOut { millis },
                code = wait(&mut self.child, until) => return Ending::Exited(code),
                () = at(show_at) => {
                    show_at = None;
                    audience.inspect(|audience| audience.output(&take_text(&mut unseen)));
                }
                () = read(&mut self.pipe, &mut chunk) => {
                    let chunk = self.loaded.lock().push(&chunk);
                    let clean = self.capture.lock().push(&chunk);
                    if audience.is_some() && !clean.is_empty() {
                        unseen.extend(clean);
                        unseen.drain(..unseen.len().saturating_sub(LIVE_BYTES));
                        show_at.get_or_insert_with(|| Instant::now() + LIVE_INTERVAL);
                    }
                }
            }
        };
        // Any ask is withdrawn first, or the watcher could not answer the calls with which the programs clean up.
        halt.cancel();
        self.child.stop().await;
        ending
    }

    /// Takes what is in the pipe now, without waiting for those who still hold it.
    pub fn drain(&mut self, is_over: bool) {
        self.is_over = is_over;
        let mut capture = self.capture.lock();
        let (mut chunk, mut total) = (vec![0; CHUNK], 0);
        // Read directly, as the runtime may not have noticed yet that there is something to read.
        while let Some(Ok(size @ 1..)) = self.pipe.as_ref().map(|pipe| rustix::io::read(pipe, &mut chunk)) {
            capture.push(&self.loaded.lock().push(&chunk[..size]));
            total += size;
            if total >= LONGEST_DRAIN {
                break;
            }
        }
        if is_over {
            capture.push(&self.loaded.lock().finish());
            capture.close();
        }
    }

    /// Finishes the snapshot and audits the command. Returns the notes for the model and the diffs, and warns the user.
    pub async fn finish(
        mut self,
        watch: Option<Watch>,
        ending: Ending,
        output: &str,
        cancel: &CancellationToken,
        context: &Context,
    ) -> (Self, Vec<String>, Vec<FileDiff>) {
        let asker = self.asker();
        let has_failed = ending != Ending::Exited(0);
        let withheld = self.sandbox.iter().flat_map(|sandbox| {
            sandbox.withheld.iter().filter_map(|variable| variable.note(&sandbox.rights().line, output))
        });
        let mut remarks: Vec<_> = withheld.collect();
        if let Some(sandbox) = self.sandbox.as_ref().filter(|sandbox| sandbox.is_blind()) {
            remarks.extend(sandbox.untold_secrets());
            if has_failed {
                let advice = seatbelt::advice(output).filter(|_| sandbox.facts.level == FenceLevel::Seatbelt);
                remarks.push(advice.unwrap_or(BLIND_FAILURE).into());
            }
        }

        let journal = context.journal.clone();
        let mut audited = std::pin::pin!(blocking(move || {
            // It begins before the command's watch ends, so that no change falls between the two.
            self.job = (!self.is_over).then(|| journal.watch_job());
            let report = match &mut self.sandbox {
                Some(sandbox) => {
                    if sandbox.facts.watched {
                        self.job.iter_mut().for_each(|job| job.rely_on(&self.witness));
                    }
                    audit::after(sandbox, &self.child, watch, &self.witness, &journal)
                }
                None => {
                    Report { notes: watch.map(|watch| watch.finish().notes).unwrap_or_default(), ..Report::default() }
                }
            };
            if self.is_over {
                // An overlay's layer may be large, and is deleted here rather than on the runtime's thread.
                self.sandbox = None;
            }
            (self, report)
        }));
        let (process, report) = match cancel.run_until_cancelled(&mut audited).await {
            Some(done) => done,
            None => {
                // The audit has to finish, but must not wait for an answer any longer.
                asker.iter().for_each(|asker| asker.halt.cancel());
                audited.await
            }
        };

        let mut notes = asker.map(|asker| take_stops(&asker, has_failed, &*context.user)).unwrap_or_default();
        for warning in report.warnings {
            context.user.notice(Level::Warning, warning);
        }
        notes.extend(remarks.into_iter().chain(report.notes));
        (process, notes, report.diffs)
    }
}

/// What the fence has stopped since the last call, for the model. The user is told of each refusal.
pub fn take_stops(asker: &Asker, has_failed: bool, user: &dyn User) -> Vec<String> {
    let stops = asker.take_notes(has_failed);
    for (_, text) in stops.iter().filter(|(weight, _)| *weight == Weight::Refusal) {
        user.notice(Level::Warning, for_the_user(text));
    }
    stops.into_iter().map(|(_, text)| text).collect()
}

/// Adds the values that are taken out of the output from the start. A watched command's other secrets are
/// added when it gets to see them.
fn add_secret_files(sandbox: &Sandbox, secrets: &mut Secrets) {
    let (mut places, policy) = (sandbox.plan.exposed.clone(), &sandbox.rights().policy);
    if !sandbox.facts.watched {
        // Git can print these from its history.
        places.extend(sandbox.plan.hidden.iter().filter(|(_, it)| !it.ignored).map(|(path, _)| path.clone()));
        for file in values::files_with_settings(policy, &sandbox.facts) {
            values::hide_keys(secrets, policy, &file, &read_settings(&file));
        }
    }
    files_in(&places, MOST_SECRET_FILES, |_| true).iter().for_each(|file| values::hide_all(secrets, policy, file));
}

async fn at(time: Option<Instant>) {
    match time {
        Some(time) => sleep_until(time).await,
        None => std::future::pending().await,
    }
}

async fn wait(child: &mut Child, until: Until) -> i32 {
    if let Until::TreeEnds = until {
        child.wait_for_tree().await;
    }
    child.wait().await.unwrap_or(-1)
}

async fn read(pipe: &mut Option<pipe::Receiver>, chunk: &mut Vec<u8>) {
    chunk.clear();
    let Some(open) = pipe else { return std::future::pending().await };
    if !matches!(open.read_buf(chunk).await, Ok(1..)) {
        *pipe = None;
    }
}

/// Leaves behind a character that is not complete yet.
fn take_text(bytes: &mut Vec<u8>) -> String {
    let unfinished = bytes.utf8_chunks().last().map_or(0, |chunk| chunk.invalid().len());
    let rest = bytes.split_off(bytes.len() - unfinished);
    String::from_utf8_lossy(&std::mem::replace(bytes, rest)).into_owned()
}
