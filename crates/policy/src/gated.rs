//! Files that no wildcard opens: secrets for reading, and for editing whatever governs agents or runs later.

use std::borrow::Cow;
use std::path::{Path, PathBuf};

use lanyard_protocol::Action;
use lanyard_protocol::path::PathExt;

use crate::{Layout, PlaceKind};

/// Why a file is gated, and the name that a pattern must spell out to lift the gate.
#[derive(Debug, Clone)]
pub(crate) struct GatedFile {
    pub name: Cow<'static, str>,
    pub why: &'static str,
}

impl GatedFile {
    pub fn is_named_by(&self, pattern: &str) -> bool {
        if self.name == HOME {
            return !pattern.starts_with(['*', '?']);
        }
        // A submodule's `.git/modules/m/config` has the parts of `.git/config` apart.
        let pattern = pattern.to_ascii_lowercase();
        self.name.split('/').all(|part| pattern.contains(part))
    }
}

/// The name of the gate on the home folder as a whole. Any pattern that starts with a path spells it out.
const HOME: &str = "~";
pub(crate) const DOTENV: &str = ".env";
/// The ends of the names of files that show what a `.env` should hold, and hold no values themselves.
pub(crate) const DOTENV_TEMPLATES: [&str; 4] = [".env.example", ".env.sample", ".env.template", ".env.dist"];

const CONFIG_FILES: [&str; 2] = ["opencode.json", "lanyard.json"];
/// What a config folder loads, in the singular; the plural and `.jsonc` count too.
const LOADED: [&str; 9] =
    ["agent", "mode", "command", "plugin", "tool", "node_module", "package.json", "config.json", "tui.json"];

/// Files and folders from which git, editors and other agents start programs without being told to.
const RUNS_LATER: &[&str] = &[
    ".husky",
    ".githooks",
    ".pre-commit-config.yaml",
    "lefthook.yml",
    "lefthook-local.yml",
    ".lefthook.yml",
    ".envrc",
    ".mcp.json",
    ".claude/settings.json",
    ".claude/settings.local.json",
    ".claude/hooks",
    ".codex/config.toml",
    ".codex/hooks.json",
    ".cursor/mcp.json",
    ".cursor/hooks.json",
    ".gemini/settings.json",
    ".vscode/tasks.json",
    ".vscode/settings.json",
    ".vscode/mcp.json",
    ".zed/tasks.json",
    ".zed/settings.json",
    ".idea/workspace.xml",
    ".idea/watchertasks.xml",
    ".devcontainer/devcontainer.json",
];
/// Packages often ship their authors' editor settings, which nothing loads from there.
const DEPENDENCY_FOLDERS: [&str; 4] = ["node_modules", "site-packages", "vendor", ".pnpm-store"];

pub(crate) fn gate(layout: &Layout, action: &Action, path: &Path) -> Option<GatedFile> {
    let gated = |why| move |name| GatedFile { name, why };
    match action {
        Action::Read => secret(layout, path).map(gated("may hold secrets")),
        Action::Edit => governing(layout, path)
            .map(gated("governs what agents or git run"))
            .or_else(|| runs_later(layout, path).or_else(|| hook(layout, path)).map(gated(RUNS_OUTSIDE)))
            .or_else(|| tool_in_home(layout, path).map(gated(RUNS_OUTSIDE))),
        Action::ExternalDirectory => {
            let folder = path.parent().filter(|_| path.ends_with("*"));
            if folder.is_some_and(|folder| layout.home.starts_with(folder)) {
                return Some(GatedFile { name: HOME.into(), why: "holds the whole home folder" });
            }
            let (kind, _) = layout.locate(folder.unwrap_or(path));
            (kind == PlaceKind::UnknownDotEntry || kind.holds_logins())
                .then(|| name_in_home(layout, folder.unwrap_or(path)))
                .map(gated("is some program's own data, which may hold a login"))
        }
        _ => None,
    }
}

const RUNS_OUTSIDE: &str = "is run or loaded later, outside the fence";

/// Names are compared in lower case, because some file systems ignore case.
fn lower_name(path: &Path) -> Option<String> {
    Some(path.file_name()?.to_string_lossy().to_ascii_lowercase())
}

/// The name of the entry of the home folder that holds `path`, or of its known place if that is elsewhere.
fn name_in_home(layout: &Layout, path: &Path) -> Cow<'static, str> {
    let entry = path.ancestors().find(|above| above.parent() == Some(&layout.home));
    lower_name(entry.unwrap_or_else(|| layout.locate(path).1)).unwrap_or_default().into()
}

fn secret(layout: &Layout, path: &Path) -> Option<Cow<'static, str>> {
    let name = lower_name(path)?;
    if (name.ends_with(DOTENV) || name.contains(".env.")) && !DOTENV_TEMPLATES.iter().any(|end| name.ends_with(end)) {
        return Some(DOTENV.into());
    }
    match layout.locate(path) {
        (PlaceKind::System, _) => system_secret(path, name),
        (kind, place) if kind.holds_logins() => lower_name(place).map(Cow::Owned),
        // Outside the project, `external_directory` has this gate.
        (PlaceKind::UnknownDotEntry, _) if !layout.is_external(path) => Some(name_in_home(layout, path)),
        _ => None,
    }
}

/// What the system's folders hold of secrets. Mostly only root can read it, but in a container that is the user.
fn system_secret(path: &Path, name: String) -> Option<Cow<'static, str>> {
    let is_secret = if path.starts_with("/proc") {
        name == "environ" || name == "mem"
    } else {
        let is_key = name.ends_with(".key") || (name.starts_with("ssh_host_") && name.ends_with("_key"));
        path.starts_with("/etc") && (is_key || name.contains("shadow") || path.starts_with("/etc/ssl/private"))
    };
    is_secret.then_some(name.into())
}

fn governing(layout: &Layout, path: &Path) -> Option<Cow<'static, str>> {
    let shown = layout.show(path).to_ascii_lowercase();
    let parts: Vec<&str> = shown.split('/').collect();
    let last = parts.last()?;
    if let Some(name) = CONFIG_FILES.into_iter().find(|name| last.strip_suffix('c').unwrap_or(last) == *name) {
        return Some(name.into());
    }
    let is_loaded = |entry: &str| LOADED.contains(&entry.strip_suffix(['s', 'c']).unwrap_or(entry));
    if parts.windows(2).any(|pair| pair[0] == ".opencode" && is_loaded(pair[1])) {
        return Some(".opencode".into());
    }
    if let Some(git) = parts.iter().position(|part| *part == ".git") {
        return git_control(&parts[git + 1..]).map(Cow::Borrowed);
    }
    let loads = |folder: &&PathBuf| {
        let entry = path.below(folder).and_then(|rest| rest.names().next());
        entry.is_some_and(|entry| is_loaded(&entry.to_string_lossy().to_ascii_lowercase()))
    };
    if let Some(folder) = layout.config_folders.iter().find(loads) {
        return lower_name(folder).map(Cow::Owned);
    }
    // A scratch worktree or spilled output may lie inside a governing folder without being part of it.
    let is_carved_out = |place: &PathBuf| {
        let mut open = layout.not_external.iter().chain([&layout.root]);
        open.any(|folder| folder.starts_with(place) && path.starts_with(folder))
    };
    let place = layout.governing.iter().find(|place| path.is_in(place) && !is_carved_out(place))?;
    lower_name(place).map(Cow::Owned)
}

/// What below `.git` makes git run a program or look elsewhere, for submodules and worktrees too.
fn git_control(below: &[&str]) -> Option<&'static str> {
    match below {
        [] => Some(".git"),
        ["refs" | "logs", ..] => None,
        [.., "config" | "config.worktree"] => Some(".git/config"),
        [.., "commondir"] => Some(".git/commondir"),
        _ => below.contains(&"hooks").then_some(".git/hooks"),
    }
}

fn runs_later(layout: &Layout, path: &Path) -> Option<Cow<'static, str>> {
    let shown = layout.show(path);
    // The fence asks this of every file in the project, and nearly all are ruled out here.
    if !shown.starts_with('.') && !shown.contains("/.") && !shown.ends_with(".yml") {
        return None;
    }
    let shown = shown.to_ascii_lowercase();
    let parts: Vec<&str> = shown.split('/').take_while(|part| !DEPENDENCY_FOLDERS.contains(part)).collect();
    let starts_at = |name: &str, at: usize| {
        name.starts_with(parts[at]) && name.split('/').enumerate().all(|(n, part)| parts.get(at + n) == Some(&part))
    };
    let name = RUNS_LATER.iter().find(|name| (0..parts.len()).any(|at| starts_at(name, at)))?;
    // A pattern need only spell out the first part: `.vscode/*` does.
    name.split('/').next().map(Cow::Borrowed)
}

fn hook(layout: &Layout, path: &Path) -> Option<Cow<'static, str>> {
    lower_name(layout.hooks_folders().iter().find(|folder| path.starts_with(folder))?).map(Cow::Owned)
}

/// What the user's shell and tools load from the home folder.
fn tool_in_home(layout: &Layout, path: &Path) -> Option<Cow<'static, str>> {
    let is_loaded = match layout.place_kind(path) {
        PlaceKind::Toolchain => path.starts_with(&layout.home),
        PlaceKind::OtherCache | PlaceKind::Credentials(_) | PlaceKind::Private => true,
        PlaceKind::UnknownDotEntry => !layout.is_external(path),
        _ => false,
    };
    is_loaded.then(|| name_in_home(layout, path))
}

impl Layout {
    /// Whether a resolved path governs agents: config, agents, commands, plugins, git's hooks and config.
    pub fn governs(&self, path: &Path) -> bool {
        governing(self, path).is_some()
    }

    /// Whether git, an editor or another agent starts programs from a file of this name. It does not look at
    /// the disk, so it leaves out [`Self::hooks_folders`].
    pub fn runs_later(&self, path: &Path) -> bool {
        runs_later(self, path).is_some()
    }

    /// One such file that a folder of this name may hold, as `.vscode` does.
    pub fn what_runs_later_in(&self, folder: &Path) -> Option<PathBuf> {
        let name = folder.file_name()?;
        let (_, inner) = RUNS_LATER
            .iter()
            .filter_map(|it| it.split_once('/'))
            .find(|(outer, _)| name.eq_ignore_ascii_case(outer))?;
        Some(folder.join(inner)).filter(|file| self.runs_later(file))
    }
}
