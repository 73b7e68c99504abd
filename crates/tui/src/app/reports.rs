//! Pages that show how things stand: the keys, the context, the project, and the MCP servers.

use lanyard_protocol::command::{ListExtensions, ShowContext, SwitchMcp};
use lanyard_protocol::{ContextReport, ExtensionInfo, ExtensionKind, ExtensionState, FenceLevel, Level, Session};

use super::App;
use super::dialogs::{DialogId, Layer};
use crate::keys::commands;
use crate::layers::{Item, Pager, Picker};
use crate::text::{Line, paragraphs, words};
use crate::theme::Ink;

const MCP_TITLE: &str = "MCP servers";

/// Names on the left, and beside each its value with a hanging indent.
fn facts(facts: &[(String, Line)], width: usize) -> Vec<Line> {
    let column = facts.iter().map(|(name, _)| crate::text::width(name)).max().unwrap_or(0).min(width / 2) + 2;
    facts
        .iter()
        .flat_map(|(name, value)| Line::of(format!("{name} "), Ink::Muted).padded(column).leading(value.clone(), width))
        .collect()
}

fn state(extension: &ExtensionInfo) -> Line {
    match extension.state {
        ExtensionState::Starting => Line::of("starting", Ink::Primary),
        ExtensionState::Ready => Line::of("on", Ink::Success),
        ExtensionState::Disabled => Line::of("off", Ink::Muted),
        ExtensionState::NeedsAuth => Line::of("needs a login", Ink::Warning),
        ExtensionState::Failed => Line::of("failed", Ink::Error),
    }
}

impl App {
    pub(super) fn show_help(&mut self) {
        let typed =
            [("@", "Mention a file or a subagent"), ("/", "Run a command"), ("!", "Run a shell command yourself")];
        let mut groups =
            vec![("In the draft", Vec::from(typed.map(|(key, title)| (key.to_owned(), Line::of(title, Ink::Text)))))];
        for command in commands().filter(|command| !command.title.is_empty()) {
            if groups.last().is_none_or(|(group, _)| *group != command.group) {
                groups.push((command.group, Vec::new()));
            }
            let ways: Vec<String> = self
                .settings
                .keymap
                .labels(command.action)
                .take(2)
                .chain(command.slash().map(|name| format!("/{name}")))
                .collect();
            let row = (!ways.is_empty()).then(|| (ways.join(", "), Line::of(command.title, Ink::Text)));
            groups.last_mut().into_iter().for_each(|(_, rows)| rows.extend(row.clone()));
        }
        self.open(Layer::Pager(Pager::new("Keys and commands", move |width| {
            let group = |(name, rows): &(&str, Vec<_>)| {
                [vec![Line::default(), Line::of(name, Ink::Accent.bold())], facts(rows, width)].concat()
            };
            groups.iter().flat_map(group).skip(1).collect()
        })));
    }

    pub(super) fn show_context(&mut self) {
        let Some(session) = self.require_session().and_then(|_| self.conversation().session().cloned()) else { return };
        let dialog = self.open(Layer::Pager(Pager::loading("Context")));
        self.fetch(ShowContext { session: session.id.clone() }, move |app, mut report| {
            report.shares.iter_mut().for_each(|(name, _)| *name = app.places.shorten(name));
            app.fill_pager(dialog, move |width| context_rows(&report, &session, width));
        });
    }

    pub(super) fn show_status(&mut self) {
        let Some(project) = &self.project else { return };
        let fence = self.policy.as_ref().map(|policy| match policy.fence {
            FenceLevel::Full | FenceLevel::Seatbelt | FenceLevel::Off => policy.fence.name().to_owned(),
            level => format!("{}; `lanyard doctor` says how to get the full one", level.name()),
        });
        let held_back = (!project.untrusted.is_empty())
            .then(|| format!("{} held back; /trust shows them", words::count(project.untrusted.len(), "setting")));
        let known = [
            ("Lanyard", Some(env!("CARGO_PKG_VERSION").into())),
            ("Project", Some(project.root.display().to_string())),
            ("Session", self.conversation().id().map(ToString::to_string)),
            ("Agent", Some(self.agent().into())),
            ("Model", self.model().map(ToString::to_string)),
            ("Fence", fence),
            ("Rung", self.choice.rung.map(|rung| format!("{rung}: {}", rung.meaning()))),
            ("Trust", held_back),
            ("API", self.start.address.clone()),
        ];
        let mut rows: Vec<(String, Line)> =
            known.into_iter().filter_map(|(name, value)| Some((name.into(), Line::of(value?, Ink::Text)))).collect();
        rows.extend(project.warnings.iter().map(|warning| ("Warning".into(), Line::of(warning, Ink::Warning))));
        let dialog = self.open(Layer::Pager(Pager::loading("Status")));
        self.fetch(ListExtensions {}, move |app, extensions| {
            rows.extend(extensions.iter().map(|extension| {
                let kind = match extension.kind {
                    ExtensionKind::Mcp => "MCP",
                    ExtensionKind::Lsp => "Language server",
                    ExtensionKind::Formatter => "Formatter",
                    ExtensionKind::Plugin => "Plugin",
                };
                let name = Line::of(format!("{}  ", extension.name), Ink::Text);
                (kind.into(), name.then(&state(extension)).with(format!("  {}", extension.detail), Ink::Muted))
            }));
            app.fill_pager(dialog, move |width| facts(&rows, width));
        });
    }

    pub(super) fn pick_mcp(&mut self) {
        let mut picker = Picker::new(MCP_TITLE);
        (picker.enter, picker.stays, picker.detail_rows) = ("turns it on or off, until Lanyard exits", true, 2);
        picker.empty = "No MCP server is configured. `lanyard mcp add` adds one.";
        let dialog = self.pick(picker, |app, server| {
            app.try_fetch(SwitchMcp { name: server.id, on: !server.is_current }, |app, switched| {
                switched.err().into_iter().for_each(|error| app.toast(Level::Error, error.message));
                app.refresh_mcps();
            });
        });
        self.list_mcps(dialog);
    }

    /// Keeps the list current while it is open.
    pub(super) fn refresh_mcps(&mut self) {
        if let Some(dialog) = self
            .top_dialog()
            .filter(|&dialog| self.picker(dialog).is_some_and(|picker| picker.title.text() == MCP_TITLE))
        {
            self.list_mcps(dialog);
        }
    }

    fn list_mcps(&mut self, dialog: DialogId) {
        self.fetch(ListExtensions {}, move |app, extensions| {
            let item = |server: &ExtensionInfo| Item {
                aside: state(server),
                is_current: matches!(server.state, ExtensionState::Ready | ExtensionState::Starting),
                detail: match server.state {
                    ExtensionState::NeedsAuth => {
                        format!("Log in with `lanyard mcp auth {}`, then turn it on.", server.name)
                    }
                    _ => server.detail.clone(),
                },
                ..Item::new(&server.name, &server.name)
            };
            app.fill(
                dialog,
                extensions.iter().filter(|extension| extension.kind == ExtensionKind::Mcp).map(item).collect(),
            );
        });
    }
}

fn context_rows(report: &ContextReport, session: &Session, width: usize) -> Vec<Line> {
    const BAR: u64 = 20;
    let bar = |tokens: u64, whole: u64| {
        let filled = (tokens * BAR).div_ceil(whole.max(1)).min(BAR) as usize;
        let bar = Line::of("━".repeat(filled), Ink::Primary).with("─".repeat(BAR as usize - filled), Ink::Border);
        bar.with(format!(" {}", words::tokens(tokens)), Ink::Text)
    };
    let mut rows = vec![(
        "In use".to_owned(),
        bar(report.used, report.window).with(format!(" of {}", words::tokens(report.window)), Ink::Muted),
    )];
    let estimated = report.shares.iter().map(|(_, tokens)| tokens).sum();
    rows.extend(report.shares.iter().map(|(name, tokens)| (format!("  {name}"), bar(*tokens, estimated))));
    let (usage, cached) = (session.usage, report.cache_hit_rate.unwrap_or(0.0) * 100.0);
    let totals = format!(
        "\nThe shares are estimates. So far the session has sent {} tokens ({cached:.0}% read from the cache), received {} and cost ${:.2}.",
        words::tokens(usage.prompt()),
        words::tokens(usage.output + usage.reasoning),
        session.cost,
    );
    [facts(&rows, width), paragraphs(&totals, Ink::Muted, width)].concat()
}
