//! One running language server. All work with it happens in tasks that callers may stop waiting for.

use std::collections::HashMap;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use futures::future::{BoxFuture, join_all};
use gen_lsp_types as lsp;
use gen_lsp_types::{Notification, Request};
use lanyard_host::log::OrLog;
use lanyard_policy::Policy;
use lanyard_protocol::SessionId;
use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::sync::watch;
use tokio::task::JoinHandle;
use tokio::time::{Instant, timeout};
use tokio_util::sync::CancellationToken;

use super::built_in::language_of;
use super::diagnostics::{Channel, Diagnostic, Diagnostics};
use super::link::{Link, document, path_of, uri};
use super::{Definition, edit_wait};
use crate::Changed;
use crate::program::Pipes;
use crate::rpc::{Failure, Handler, Rpc};
use lanyard_sandbox::Shell;
use lanyard_tool::Edited;

/// For starting, and for the first diagnostics, which follow loading the project.
const COLD_LIMIT: Duration = Duration::from_secs(60);
/// For the first diagnostics of each further file.
const WARM_LIMIT: Duration = Duration::from_secs(10);
/// Servers publish in bursts: syntax first, then types, then other files.
const QUIET: Duration = Duration::from_millis(150);
/// Work that has been going on for longer is not worth making a further edit wait for.
const BEHIND: Duration = Duration::from_secs(1);
const MAX_OPEN: usize = 32;
const MAX_FILE: u64 = 8 << 20;

pub struct Server {
    definition: Arc<Definition>,
    root: PathBuf,
    /// Unset while it is starting.
    link: watch::Sender<Option<Result<Link, String>>>,
    stopped: CancellationToken,
    pulls: AtomicBool,
    warm: AtomicBool,
    /// The server has asked for all diagnostics to be pulled again, and that has not begun yet.
    wants_refresh: AtomicBool,
    /// Least recently used first. Holding the lock keeps changes in order.
    documents: tokio::sync::Mutex<Vec<Document>>,
    /// The version of each file that diagnostics were last published for.
    published: watch::Sender<HashMap<PathBuf, i32>>,
    /// After each check or request, the user is told what the sandbox has refused the server.
    work_ended: watch::Sender<()>,
    diagnostics: Mutex<Diagnostics>,
    /// When each edit that is still being checked was made.
    checking: Mutex<Vec<Instant>>,
}

struct Document {
    path: PathBuf,
    text: String,
    version: i32,
}

impl Server {
    pub fn start(
        definition: &Arc<Definition>,
        command: &[String],
        root: &Path,
        shell: &Arc<Shell>,
        policy: &Policy,
        changed: &Changed,
    ) -> Arc<Self> {
        let server = Arc::new(Self {
            definition: definition.clone(),
            root: root.into(),
            link: watch::Sender::default(),
            stopped: CancellationToken::new(),
            pulls: false.into(),
            warm: false.into(),
            wants_refresh: false.into(),
            documents: Default::default(),
            published: watch::Sender::default(),
            work_ended: watch::Sender::default(),
            diagnostics: Mutex::default(),
            checking: Mutex::default(),
        });
        let (this, command, shell, policy, changed) =
            (server.clone(), command.to_vec(), shell.clone(), policy.clone(), changed.clone());
        tokio::spawn(async move {
            let ended = this.stopped.run_until_cancelled(this.run(&command, &shell, &policy, &changed)).await;
            if let Some(problem) = &ended {
                changed(Some(format!("The language server {} is unavailable: {problem}", this.definition.name)));
            }
            this.link.send_replace(Some(Err(ended.unwrap_or_else(|| "it was stopped".into()))));
        });
        server
    }

    pub fn stop(&self) {
        self.stopped.cancel();
    }

    pub fn status(&self) -> Option<Result<(), String>> {
        self.link.borrow().clone().map(|link| link.map(drop))
    }

    /// Tells the server of an edit. The task ends when its diagnostics are in, and is not returned if
    /// the server is still busy with earlier edits.
    pub fn edited(self: &Arc<Self>, edited: &Edited, session: &SessionId) -> Option<JoinHandle<()>> {
        let before = edited.before.as_deref().map(text_of);
        let (server, path, session, now) = (self.clone(), edited.path.clone(), session.clone(), Instant::now());
        let mut checking = self.checking.lock();
        let behind = checking.iter().any(|since| now - *since > BEHIND);
        checking.push(now);
        let task = tokio::spawn(async move {
            // The user has been told once already if the server has failed.
            server.check_edit(&path, before, &session).await.or_log("check an edit with a language server");
            server.checking.lock().remove(0);
            server.work_ended.send_replace(());
        });
        (!behind).then_some(task)
    }

    /// Errors not yet told. While an edit is being checked, they may be of text that is already gone.
    pub fn new_errors(&self, session: &SessionId) -> Vec<Diagnostic> {
        if self.checking.lock().is_empty() { self.diagnostics.lock().take_new_errors(session) } else { Vec::new() }
    }

    /// The errors of `file` as it is on disk.
    pub async fn errors(&self, file: &Path) -> Result<Vec<Diagnostic>, String> {
        self.open(file).await?;
        self.work_ended.send_replace(());
        Ok(self.diagnostics.lock().errors(file))
    }

    pub async fn ask<R: Request>(&self, file: &Path, params: R::Params) -> Result<R::Result, String> {
        let answer = self.open(file).await?.request::<R>(params).await;
        self.work_ended.send_replace(());
        answer.map_err(|failure| match failure {
            Failure::Refused(error) => format!("{} answered: {}", self.definition.name, error.message),
            Failure::Closed => format!("{} stopped.", self.definition.name),
        })
    }

    /// Runs until the server fails, and says how.
    async fn run(
        self: &Arc<Self>,
        command: &[String],
        shell: &Arc<Shell>,
        policy: &Policy,
        changed: &Changed,
    ) -> String {
        let mut service = match shell.spawn(policy, command, &self.root, &self.definition.environment).await {
            Ok(service) => service,
            Err(error) => return format!("cannot start `{}`: {error}", command[0]),
        };
        let pipes = match Pipes::of(&mut service.child) {
            Ok(pipes) => pipes,
            Err(problem) => return problem,
        };
        let (mut serving, mut looks) = (pin!(self.serve(pipes, changed)), self.work_ended.subscribe());
        loop {
            let ended = tokio::select! {
                ended = &mut serving => Some(ended),
                _ = looks.changed() => None,
            };
            for refusal in service.new_refusals() {
                changed(Some(format!("The language server {} was held back. {refusal}", self.definition.name)));
            }
            if let Some(problem) = ended {
                return problem;
            }
        }
    }

    async fn serve(self: &Arc<Self>, Pipes { input, output, errors }: Pipes, changed: &Changed) -> String {
        let link = Link(Rpc::start(output, input, self.clone()));
        let initialized = link.request_part::<lsp::InitializeRequest, Value>(self.initialize_params());
        match timeout(COLD_LIMIT, initialized).await {
            Err(_) => return format!("it did not start within {COLD_LIMIT:?}"),
            Ok(Err(Failure::Refused(error))) => return error.message,
            Ok(Err(Failure::Closed)) => {}
            Ok(Ok(answer)) => {
                self.pulls.store(answer["capabilities"]["diagnosticProvider"].is_object(), Ordering::Relaxed);
                link.notify::<lsp::InitializedNotification>(lsp::InitializedParams {});
                let settings = self.definition.initialization.clone();
                if !settings.is_null() {
                    link.notify::<lsp::DidChangeConfigurationNotification>(lsp::DidChangeConfigurationParams {
                        settings,
                    });
                }
                self.link.send_replace(Some(Ok(link.clone())));
                changed(None);
                link.0.closed().await;
            }
        }
        errors.explain("it stopped").await
    }

    #[expect(deprecated, reason = "many servers still read only `rootUri`")]
    fn initialize_params(&self) -> lsp::InitializeParams {
        let workspace = lsp::WorkspaceClientCapabilities {
            configuration: Some(true),
            workspace_folders: Some(true),
            diagnostics: Some(lsp::DiagnosticWorkspaceClientCapabilities { refresh_support: Some(true) }),
            ..Default::default()
        };
        let text_document = lsp::TextDocumentClientCapabilities {
            synchronization: Some(lsp::TextDocumentSyncClientCapabilities {
                did_save: Some(true),
                ..Default::default()
            }),
            publish_diagnostics: Some(lsp::PublishDiagnosticsClientCapabilities {
                version_support: Some(true),
                ..Default::default()
            }),
            diagnostic: Some(Default::default()),
            document_symbol: Some(lsp::DocumentSymbolClientCapabilities {
                hierarchical_document_symbol_support: Some(true),
                ..Default::default()
            }),
            hover: Some(lsp::HoverClientCapabilities {
                content_format: Some(vec![lsp::MarkupKind::Markdown, lsp::MarkupKind::PlainText]),
                ..Default::default()
            }),
            ..Default::default()
        };
        let workspace_folders = Some(lsp::WorkspaceFolders::WorkspaceFolderList(self.folders()));
        lsp::InitializeParams {
            // Lanyard's process is hidden from the fence, and a server that cannot see its parent exits.
            process_id: None,
            client_info: Some(lsp::ClientInfo { name: "lanyard".into(), version: None }),
            root_uri: Some(uri(&self.root)),
            workspace_folders_initialize_params: lsp::WorkspaceFoldersInitializeParams { workspace_folders },
            initialization_options: Some(self.definition.initialization.clone()),
            capabilities: lsp::ClientCapabilities {
                workspace: Some(workspace),
                text_document: Some(text_document),
                ..Default::default()
            },
            ..Default::default()
        }
    }

    fn folders(&self) -> Vec<lsp::WorkspaceFolder> {
        let name = self.root.file_name().unwrap_or_default().to_string_lossy().into();
        vec![lsp::WorkspaceFolder { uri: uri(&self.root), name }]
    }

    async fn ready(&self) -> Result<Link, String> {
        let link = self.link.subscribe().wait_for(Option::is_some).await.ok().and_then(|link| link.clone());
        link.unwrap_or_else(|| Err(String::new()))
            .map_err(|problem| format!("{} is unavailable: {problem}", self.definition.name))
    }

    async fn open(&self, file: &Path) -> Result<Link, String> {
        let mut documents = self.documents.lock().await;
        let link = self.ready().await?;
        let text = read(file).map_err(|error| format!("Cannot read {}: {error}.", file.display()))?;
        let others_changed = self.sync_others(&link, &mut documents, file);
        match self.send_text(&link, &mut documents, file, text) {
            None if others_changed => self.wait_for_diagnostics(&link, file, None).await,
            None => _ = self.pull(&link, file).await,
            version => self.record_baseline(&link, file, version).await,
        }
        Ok(link)
    }

    async fn check_edit(&self, file: &Path, before: Option<String>, session: &SessionId) -> Result<(), String> {
        let mut documents = self.documents.lock().await;
        let link = self.ready().await?;
        let text = read(file).map_err(|error| error.to_string())?;
        self.sync_others(&link, &mut documents, file);
        let kind = if before.is_some() { lsp::FileChangeType::Changed } else { lsp::FileChangeType::Created };
        // The old text is checked first, to learn which errors are not the edit's doing. A file that is
        // open is known well enough, and may already be ahead of this edit.
        if let Some(before) = before.filter(|_| documents.iter().all(|document| document.path != file)) {
            let version = self.send_text(&link, &mut documents, file, before);
            self.record_baseline(&link, file, version).await;
        }
        self.diagnostics.lock().edited(file, session);
        let version = self.send_text(&link, &mut documents, file, text);
        let changes = vec![lsp::FileEvent { uri: uri(file), kind }];
        link.notify::<lsp::DidChangeWatchedFilesNotification>(lsp::DidChangeWatchedFilesParams { changes });
        link.notify::<lsp::DidSaveTextDocumentNotification>(lsp::DidSaveTextDocumentParams {
            text_document: document(file),
            text: None,
        });
        self.wait_for_diagnostics(&link, file, version).await;
        // A server that has to be asked does not say by itself that the edit broke another open file.
        let others = documents.iter().rev().filter(|document| document.path != file);
        join_all(others.map(|document| self.pull(&link, &document.path))).await;
        Ok(())
    }

    /// Passes on what commands, undo or the user did to the open files other than `file`, if anything.
    fn sync_others(&self, link: &Link, documents: &mut Vec<Document>, file: &Path) -> bool {
        let (mut changed, mut excess) = (false, documents.len().saturating_sub(MAX_OPEN));
        for path in
            documents.iter().map(|document| document.path.clone()).filter(|path| path != file).collect::<Vec<_>>()
        {
            match read(&path) {
                Ok(text) if excess == 0 => changed |= self.send_text(link, documents, &path, text).is_some(),
                _ => {
                    excess = excess.saturating_sub(1);
                    documents.retain(|document| document.path != path);
                    link.notify::<lsp::DidCloseTextDocumentNotification>(lsp::DidCloseTextDocumentParams {
                        text_document: document(&path),
                    });
                }
            }
        }
        changed
    }

    /// Gives the server `text` for `file`. Returns its new version, unless the server had that text.
    fn send_text(&self, link: &Link, documents: &mut Vec<Document>, file: &Path, text: String) -> Option<i32> {
        let old = documents.iter().position(|document| document.path == file).map(|at| documents.remove(at));
        let version = old.as_ref().map_or(1, |old| old.version + 1);
        match old {
            Some(old) if old.text == text => {
                documents.push(old);
                return None;
            }
            Some(_) => {
                let change = lsp::TextDocumentContentChangeWholeDocument { text: text.clone() };
                link.notify::<lsp::DidChangeTextDocumentNotification>(lsp::DidChangeTextDocumentParams {
                    text_document: lsp::VersionedTextDocumentIdentifier {
                        version,
                        text_document_identifier: document(file),
                    },
                    content_changes: vec![change.into()],
                });
            }
            None => {
                let language_id = language_of(file).to_string().into();
                let text_document = lsp::TextDocumentItem { uri: uri(file), language_id, version, text: text.clone() };
                link.notify::<lsp::DidOpenTextDocumentNotification>(lsp::DidOpenTextDocumentParams { text_document });
            }
        }
        self.published.send_modify(|published| _ = published.remove(file));
        documents.push(Document { path: file.into(), text, version });
        Some(version)
    }

    /// Waits for the errors in text that no edit produced, so that they are not reported as new.
    async fn record_baseline(&self, link: &Link, file: &Path, version: Option<i32>) {
        let mark = self.diagnostics.lock().mark();
        self.wait_for_diagnostics(link, file, version).await;
        self.diagnostics.lock().count_as_old(file, mark);
    }

    /// Waits, for a bounded time, until the diagnostics of that version of `file` are in.
    async fn wait_for_diagnostics(&self, link: &Link, file: &Path, version: Option<i32>) {
        let limit = match (self.warm.swap(true, Ordering::Relaxed), version) {
            (false, _) => COLD_LIMIT,
            (true, Some(1)) => WARM_LIMIT,
            // Some servers publish nothing when a change leaves the errors as they were.
            (true, _) => edit_wait(),
        };
        if self.pull(link, file).await {
            return;
        }
        let mut published = self.published.subscribe();
        let settled = async {
            let _ = published.wait_for(|versions| version.is_none() || versions.get(file).copied() >= version).await;
            while timeout(QUIET, published.changed()).await.is_ok() {}
        };
        tokio::select! {
            _ = timeout(limit, settled) => {}
            () = link.0.closed() => {}
        }
    }

    /// Asks for the diagnostics of `file`, and says whether they came.
    async fn pull(&self, link: &Link, file: &Path) -> bool {
        if !self.pulls.load(Ordering::Relaxed) {
            return false;
        }
        let asked = link.request_part::<lsp::DocumentDiagnosticRequest, Pulled>(lsp::DocumentDiagnosticParams {
            text_document: document(file),
            identifier: None,
            previous_result_id: None,
            work_done_progress_params: Default::default(),
            partial_result_params: Default::default(),
        });
        let Ok(Ok(report)) = timeout(COLD_LIMIT, asked).await else { return false };
        self.diagnostics.lock().record(file, Channel::Pulled, &report.items);
        true
    }

    /// Pulls the diagnostics of every open file again, as a server asks when it has learnt more.
    async fn refresh(self: Arc<Self>) {
        let documents = self.documents.lock().await;
        self.wants_refresh.store(false, Ordering::Relaxed);
        if let Ok(link) = self.ready().await {
            join_all(documents.iter().map(|document| self.pull(&link, &document.path))).await;
        }
    }

    fn settings(&self, params: lsp::ConfigurationParams) -> Vec<Value> {
        let setting = |item: lsp::ConfigurationItem| {
            let section = item.section.unwrap_or_default();
            let keys = section.split('.').filter(|key| !key.is_empty());
            keys.fold(&self.definition.initialization, |settings, key| &settings[key]).clone()
        };
        params.items.into_iter().map(setting).collect()
    }
}

/// In this and in [`Published`], the diagnostics are left to be read one by one.
#[derive(Deserialize)]
struct Pulled {
    items: Vec<Value>,
}

#[derive(Deserialize)]
struct Published {
    uri: lsp::Uri,
    version: Option<i32>,
    diagnostics: Option<Vec<Value>>,
}

impl Handler for Server {
    fn notified(&self, method: &str, params: Value) {
        if method == lsp::PublishDiagnosticsNotification::METHOD.as_str()
            && let Some(report) = Published::deserialize(params).or_log("read published diagnostics")
            && let Some(file) = path_of(&report.uri)
        {
            self.diagnostics.lock().record(&file, Channel::Published, &report.diagnostics.unwrap_or_default());
            self.published.send_modify(|published| _ = published.insert(file, report.version.unwrap_or(i32::MAX)));
        }
    }

    fn requested(self: Arc<Self>, method: String, params: Value) -> BoxFuture<'static, Result<Value, String>> {
        let answer = match method.as_str().into() {
            lsp::LspRequestMethod::WorkspaceConfiguration => serde_json::from_value(params)
                .map(|params| json!(self.settings(params)))
                .map_err(|error| error.to_string()),
            lsp::LspRequestMethod::WorkspaceWorkspaceFolders => Ok(json!(self.folders())),
            lsp::LspRequestMethod::WorkspaceApplyEdit => {
                Ok(json!(lsp::ApplyWorkspaceEditResult { applied: false, ..Default::default() }))
            }
            lsp::LspRequestMethod::WorkspaceDiagnosticRefresh => {
                if !self.wants_refresh.swap(true, Ordering::Relaxed) {
                    tokio::spawn(self.refresh());
                }
                Ok(Value::Null)
            }
            _ => Ok(Value::Null),
        };
        Box::pin(std::future::ready(answer))
    }
}

/// It follows no link. Open files are read again and again, and a command may have put a link to a secret in
/// the place of one, which would be sent to the server past its fence.
pub fn read(file: &Path) -> io::Result<String> {
    let mut bytes = Vec::new();
    if lanyard_host::open::file(file)?.take(MAX_FILE + 1).read_to_end(&mut bytes)? as u64 > MAX_FILE {
        return Err(io::Error::other(format!("it is larger than {} MiB", MAX_FILE >> 20)));
    }
    Ok(text_of(&bytes))
}

fn text_of(bytes: &[u8]) -> String {
    encoding_rs::UTF_8.decode(bytes).0.into_owned()
}
