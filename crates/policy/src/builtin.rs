//! The rules that Lanyard itself brings: the defaults, the built-in agents and the rungs.

use std::path::Path;

use lanyard_protocol::Effect::{self, Allow, Ask, Deny};
use lanyard_protocol::{Origin, Rule, Rung};

use crate::Layout;

/// Every built-in action. Any other is the name of an MCP or plugin tool.
pub const ACTIONS: [&str; 18] = [
    "read",
    "edit",
    "bash",
    "webfetch",
    "websearch",
    "task",
    "external_directory",
    "network",
    "credentials",
    "unfenced",
    "list",
    "glob",
    "grep",
    "skill",
    "lsp",
    "todowrite",
    "question",
    "doom_loop",
];

/// The one name for an action that has several.
pub fn canonical_action(action: &str) -> &str {
    match action {
        "shell" => "bash",
        "subagent" => "task",
        "write" | "patch" | "apply_patch" | "multiedit" => "edit",
        other => other,
    }
}

/// The fence's actions are set only by a rule that names them, never by a wildcard.
pub(crate) fn is_fence_action(action: &str) -> bool {
    matches!(action, "network" | "credentials" | "unfenced")
}

pub(crate) fn takes_paths(action: &str) -> bool {
    matches!(action, "read" | "edit" | "list" | "external_directory")
}

pub(crate) fn takes_commands(action: &str) -> bool {
    matches!(action, "bash" | "credentials" | "unfenced")
}

pub(crate) type Row = (&'static str, &'static str, Effect);

const CAUTIONS: &[Row] = &[
    ("external_directory", "*", Ask),
    ("doom_loop", "*", Ask),
    ("read", "*.env", Ask),
    ("read", "*.env.*", Ask),
    ("read", "*.env.example", Allow),
];
const FENCE: &[Row] = &[("network", "*", Allow), ("credentials", "*", Ask), ("unfenced", "*", Ask)];
const PLAN: &[Row] =
    &[("edit", "*", Deny), ("edit", ".opencode/plans/*.md", Allow), ("edit", "~/.opencode/plan/*", Allow)];
const GENERAL: &[Row] = &[("todowrite", "*", Deny), ("question", "*", Deny)];
pub(crate) const NOTHING: &[Row] = &[("*", "*", Deny)];
pub(crate) const LOOKING: &[Row] =
    &[("read", "*", Allow), ("list", "*", Allow), ("glob", "*", Allow), ("grep", "*", Allow)];
const WEB: &[Row] = &[("webfetch", "*", Allow), ("websearch", "*", Allow)];
const SHELL: &[Row] = &[("bash", "*", Allow)];

pub(crate) fn rules(origin: &str, groups: &[&[Row]]) -> Vec<Rule> {
    let origin = Origin::named(origin);
    let rows = groups.iter().copied().flatten();
    rows.map(|&(action, pattern, effect)| Rule::new(action, pattern, effect, origin.clone())).collect()
}

pub(crate) fn defaults(layout: &Layout) -> Vec<Rule> {
    let mut defaults = rules("built-in defaults", &[&[("*", "*", Allow)], CAUTIONS, FENCE]);
    if layout.home.starts_with(&layout.root) {
        defaults.extend(rules("started in the home folder or above", &[&[("edit", "*", Ask)]]));
    }
    defaults
}

/// The second rule is needed because a rule about the original holds for the copy too.
pub(crate) fn scratch_rules(original: &Path) -> Vec<Rule> {
    let rule = |pattern: &str, effect| Rule::new("edit", pattern, effect, Origin::named("--worktree"));
    vec![rule(&original.join("*").to_string_lossy(), Deny), rule("./*", Allow)]
}

pub(crate) fn agent_rules(agent: &str) -> Vec<Rule> {
    let groups: &[&[Row]] = match agent {
        "plan" => &[PLAN],
        "general" => &[GENERAL],
        "explore" | "scout" => &[NOTHING, LOOKING, WEB, SHELL, CAUTIONS],
        "title" | "summary" | "compaction" => &[NOTHING],
        _ => return Vec::new(),
    };
    rules(&format!("built-in agent {agent}"), groups)
}

pub(crate) fn is_read_only_agent(agent: &str) -> bool {
    matches!(agent, "plan" | "explore" | "scout")
}

pub(crate) fn rung_rules(rung: Rung) -> Vec<Rule> {
    // MCP and plugin tools can have any name, so a rung asks about everything and lists what it leaves alone.
    const ASKING: &[Row] = &[
        ("*", "*", Ask),
        ("task", "*", Allow),
        ("skill", "*", Allow),
        ("lsp", "*", Allow),
        ("todowrite", "*", Allow),
        ("question", "*", Allow),
        ("doom_loop", "*", Allow),
        ("external_directory", "*", Allow),
    ];
    let groups: &[&[Row]] = match rung {
        Rung::Read => &[ASKING, LOOKING, WEB, SHELL, &[("edit", "*", Deny), ("network", "*", Deny)]],
        Rung::Ask => &[ASKING, LOOKING],
        Rung::Edits => &[ASKING, LOOKING, &[("edit", "*", Allow)]],
        Rung::Fenced => &[&[("credentials", "*", Deny), ("unfenced", "*", Deny)]],
        Rung::Free => &[],
    };
    rules(&format!("rung {rung}"), groups)
}
