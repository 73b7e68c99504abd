//! What the agent may do: switching agent, the rules and grants, the dial, and trust.

use std::hash::{DefaultHasher, Hash, Hasher};

use lanyard_protocol::command::{Describe, ListGrants, RevokeGrant, SessionChanges, SetTrust, ShowLog, ShowPolicy};
use lanyard_protocol::text::headline;
use lanyard_protocol::{AgentMode, Effect, Grant, Level, LogEntry, PolicyInfo, Project, Rule, Rung};

use super::App;
use super::dialogs::DialogId;
use crate::conversation::{next_agent, verb};
use crate::editor::Editor;
use crate::keys::{Code, cycle};
use crate::layers::{Item, Picker, Signal};
use crate::requests::Form;
use crate::text::{Line, words};
use crate::theme::Ink;

const TABS: [&str; 3] = ["Rules", "Grants", "Log"];
const DECISIONS_LISTED: usize = 500;

pub fn effect_ink(effect: Effect) -> Ink {
    match effect {
        Effect::Allow => Ink::Success,
        Effect::Ask => Ink::Warning,
        Effect::Deny => Ink::Error,
    }
}

impl App {
    fn policy_request(&self) -> ShowPolicy {
        let session = self.conversation().id().cloned();
        ShowPolicy { agent: self.agent().into(), rung: self.choice.rung.filter(|_| session.is_none()), session }
    }

    pub(super) fn fetch_policy(&mut self) {
        let request = self.policy_request();
        let asked = (request.agent.clone(), request.session.clone(), self.choice.rung);
        if !request.agent.is_empty() {
            self.fetch(request, move |app, policy| {
                let is_current = asked.0 == app.agent() && asked.2 == app.choice.rung;
                if is_current
                    && (asked.1.as_ref() == app.conversation().id() || (asked.1.is_none() && app.viewed.is_none()))
                {
                    app.policy = Some(policy);
                }
            });
        }
    }

    pub(super) fn cycle_agent(&mut self, step: isize) {
        if self.viewed.is_some() {
            return self
                .toast(Level::Info, "A subagent keeps its policy. Go back to the main session to switch agent.");
        }
        if self.project.is_none() {
            return self.send(Describe {}, move |app, project| {
                next_agent(&project.agents, app.choice.agent.as_ref().unwrap_or(&project.default_agent), step)
                    .into_iter()
                    .for_each(|agent| app.choose_agent(agent.name.clone()));
            });
        }
        if let Some(agent) = next_agent(self.agents(), self.main_agent(), step) {
            self.choose_agent(agent.name.clone());
        }
    }

    fn choose_agent(&mut self, name: String) {
        if self.agents().iter().any(|agent| agent.name == name && agent.model.is_some()) {
            self.choice.model = None;
        }
        self.main.log_agent(&name);
        self.choice.agent = Some(name.clone());
        self.change_session(SessionChanges { agent: Some(name), ..SessionChanges::default() });
        self.consult_guide();
    }

    pub(super) fn pick_agent(&mut self) {
        let mut agents: Vec<_> = self.agents().iter().filter(|agent| !agent.hidden).collect();
        agents.sort_by_key(|agent| agent.mode == AgentMode::Subagent);
        let items = agents.into_iter().map(|agent| {
            let item = match agent.mode {
                AgentMode::Subagent => {
                    Item::new(format!("@{} ", agent.name), format!("@{}", agent.name)).group("Subagents, to mention")
                }
                _ => Item::new(&agent.name, &agent.name).group("Agents"),
            };
            Item { is_current: agent.name == self.main_agent(), ..item.note(headline(&agent.description, 200)) }
        });
        self.pick(Picker::new("Agents").with(items.collect()), |app, item| {
            if item.id.starts_with('@') { app.draft.editor.insert(&item.id) } else { app.choose_agent(item.id) }
        });
    }

    pub(super) fn show_permissions(&mut self, tab: usize) {
        let mut picker = Picker::new(&format!("Permissions of {} ", self.agent()));
        for (index, name) in TABS.iter().enumerate() {
            if index == tab {
                picker.title.push(format!("[{name}]"), Ink::Primary.badge())
            } else {
                picker.title.push(format!(" {name} "), Ink::Muted)
            }
        }
        (picker.enter, picker.stays, picker.detail_rows) = ("", true, 2);
        picker.keys = vec![("tab", "next page"), ("shift+tab", ""), ("left", ""), ("right", "")];
        picker.keys.extend((TABS[tab] == "Grants").then_some(("ctrl+d", "revokes")));
        picker.empty =
            ["This agent has no rules.", "You have granted nothing.", "Nothing has been decided in this session."][tab];
        let dialog = self.open_picker(picker, move |app, signal| match (signal, app.top_dialog()) {
            (Signal::Key(key, item), Some(dialog)) if key.is_ctrl('d') => {
                item.into_iter()
                    .for_each(|grant| app.send(RevokeGrant { id: grant.id }, move |app, ()| app.list_grants(dialog)));
            }
            (Signal::Key(key, _), _) => {
                app.close_dialog();
                app.show_permissions(cycle(
                    tab,
                    if key.code == Code::Left || key.modifiers != 0 { -1 } else { 1 },
                    TABS.len(),
                ));
            }
            _ => {}
        });
        match (TABS[tab], self.conversation().id().cloned()) {
            ("Rules", _) => {
                self.fetch(self.policy_request(), move |app, policy| app.fill(dialog, app.rule_items(&policy)))
            }
            ("Grants", _) => self.list_grants(dialog),
            (_, None) => self.fill(dialog, Vec::new()),
            (_, session) => self.fetch(ShowLog { session, limit: DECISIONS_LISTED }, move |app, log| {
                app.fill(dialog, log.iter().map(|entry| app.log_item(entry)).collect());
            }),
        }
    }

    /// The last rule that matches wins, so they are listed last first.
    fn rule_items(&self, policy: &PolicyInfo) -> Vec<Item> {
        let item = |rule: &Rule, group: &str| {
            let origin = self.places.shorten(&rule.origin.to_string());
            let label = format!("{} {}", rule.action, self.places.shorten(&rule.pattern));
            let aside = Line::of(format!("{:5}", rule.effect), effect_ink(rule.effect));
            Item {
                aside,
                detail: self.places.shorten(&rule.to_string()),
                ..Item::new("", label).note(origin).group(group)
            }
        };
        let own = policy.rules.iter().rev().map(|rule| item(rule, "Its rules: the first here that matches decides"));
        let limits = policy
            .limits
            .iter()
            .flat_map(|limit| limit.rules.iter().rev().map(|rule| item(rule, &format!("Limit: {}", limit.name))));
        own.chain(limits).collect()
    }

    fn list_grants(&mut self, dialog: DialogId) {
        self.fetch(ListGrants {}, move |app, grants| {
            let holds_here = |grant: &&Grant| grant.session.is_none() || grant.session.as_ref() == app.main.id();
            let item = |grant: &Grant| {
                let lasts = if grant.session.is_some() { "this session" } else { "this project" };
                let detail = format!(
                    "{} may {} {} unasked, for {lasts}. Granted {}.",
                    grant.agent,
                    grant.action,
                    grant.pattern,
                    words::age(grant.created)
                );
                Item {
                    detail,
                    ..Item::new(&grant.id, format!("{} {}", grant.action, grant.pattern))
                        .note(&grant.agent)
                        .aside(lasts)
                }
            };
            app.fill(dialog, grants.iter().filter(holds_here).map(item).collect());
        });
    }

    fn log_item(&self, entry: &LogEntry) -> Item {
        let ruling = entry.decision.ruling;
        let reasons: Vec<String> =
            entry.decision.findings.iter().map(|finding| self.places.shorten(&finding.reason)).collect();
        let label = format!("{} {} {}", words::clock(entry.time), verb(&entry.tool), headline(&entry.title, 200));
        let aside = Line::of(format!("{}  ", entry.agent), Ink::Muted)
            .with(ruling.words(), if ruling.permits() { Ink::Success } else { Ink::Error });
        Item { aside, detail: reasons.join("\n"), ..Item::new("", label) }
    }

    pub(super) fn pick_rung(&mut self, recommended: Option<Rung>) {
        let rung_item = |rung: Rung| {
            let item = Item::new(rung, rung.name()).note(rung.meaning()).aside(if recommended == Some(rung) {
                "recommended"
            } else {
                ""
            });
            Item { is_current: self.choice.rung == Some(rung), detail: rung.meaning().into(), ..item }
        };
        let none = Item {
            is_current: self.choice.rung.is_none(),
            ..Item::new("none", "none").note("only the agent's own rules")
        };
        let help = Item::new("help", "Help me choose").note("two questions");
        let items = [help, none].into_iter().chain(Rung::ALL.map(rung_item)).collect();
        let mut picker = Picker::new("How much may happen unasked?").with(items);
        picker.detail_rows = 2;
        picker.select(recommended.map_or("", Rung::name));
        self.pick(picker, |app, item| match item.id.parse() {
            Ok(Rung::Free) => {
                let intro = "With no fence and no questions, the agent can do all that you can on this machine. Type yes to go on.";
                app.ask_for_text("The free rung", intro, Editor::default(), |app, answer| {
                    if answer == "yes" {
                        app.choose_rung(Some(Rung::Free));
                    }
                });
            }
            _ if item.id == "help" => app.ask_dial_question(Vec::new()),
            rung => app.choose_rung(rung.ok()),
        });
    }

    fn ask_dial_question(&mut self, scores: Vec<usize>) {
        if let [undo, reach] = scores[..] {
            return self.pick_rung(Some(Rung::recommend(undo, reach)));
        }
        let (question, answers) = Rung::QUESTIONS[scores.len()];
        let items = answers.iter().enumerate().map(|(score, answer)| Item::new(score, *answer)).collect();
        self.pick(Picker::new(question).with(items), move |app, item| {
            app.ask_dial_question(scores.iter().copied().chain(item.id.parse()).collect())
        });
    }

    fn choose_rung(&mut self, rung: Option<Rung>) {
        self.choice.rung = rung;
        self.change_session(SessionChanges { rung, clear_rung: rung.is_none(), ..SessionChanges::default() });
    }

    /// Asks once for each state of the project's config. False if there is nothing to ask.
    pub(super) fn offer_trust(&mut self) -> bool {
        let Some(project) = self.project.as_ref().filter(|project| !project.untrusted.is_empty()) else { return false };
        !self.memory.preferences.declined.contains(&digest(project))
            && self.requests.add(Form::trust(project.untrusted.clone()))
    }

    pub(super) fn answer_trust(&mut self, is_trusted: bool) {
        if is_trusted {
            return self.send(SetTrust { trusted: true }, |app, ()| {
                app.toast(Level::Info, "The project is trusted until its config changes.");
                app.fetch(Describe {}, |app, project| {
                    app.project = Some(project);
                    app.begin();
                });
            });
        }
        let declined = self.project.as_ref().map(digest);
        self.memory.prefer(|preferences| preferences.declined.extend(declined));
        self.begin();
    }

    pub(super) fn review_trust(&mut self) {
        let Some(project) = &self.project else { return };
        if !project.untrusted.is_empty() {
            self.requests.add(Form::trust(project.untrusted.clone()));
            return;
        }
        let mut picker = Picker::new("Trust")
            .with(vec![Item::new("", "Leave it so"), Item::new("no", "Stop trusting this project")]);
        picker.intro = "Nothing in this project's config is waiting for trust.".into();
        self.pick(picker, |app, item| {
            if !item.id.is_empty() {
                app.send(SetTrust { trusted: false }, |app, ()| {
                    app.toast(Level::Info, "The project is not trusted now.")
                });
            }
        });
    }
}

fn digest(project: &Project) -> u64 {
    let mut hasher = DefaultHasher::new();
    (&project.root, &project.untrusted).hash(&mut hasher);
    hasher.finish()
}
