//! The plan as a table: for a kind of command on a kind of machine, the mode of each path. No disk is touched.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use lanyard_policy::{Definition, Disk, KnownPlace, Policy, Store, normalize};
use lanyard_protocol::{Origin, Rule};

use super::*;
use crate::facts::machine::Machine;
use crate::facts::scan::Scan;
use crate::git::Repository;

const ROOT: &str = "/home/me/app";
const HOME: &str = "/home/me";
/// What exists besides the project's files. A name with a slash at its end is a folder.
const OUTSIDE: &str = "/tmp/ /usr/ /mnt/ ~/ ~/.bashrc ~/.cache/ ~/.cache/mozilla/ ~/.cache/pip/ ~/.cargo/ \
    ~/.cargo/.package-cache ~/.cargo/credentials.toml ~/.cargo/registry/ ~/.config/ ~/.ssh/ ~/notes/ ~/other/";
const FILES: &str = ".env README.md data/ data/app.db src/ src/main.rs target/";

struct NoLinks;

impl Disk for NoLinks {
    fn resolve(&self, absolute: &Path) -> PathBuf {
        normalize(absolute)
    }

    fn is_file(&self, path: &Path) -> bool {
        names(OUTSIDE).chain(names(FILES)).any(|(name, folder)| name == path && !folder)
    }
}

fn at(name: &str) -> PathBuf {
    normalize(&Path::new(ROOT).join(name.replacen('~', HOME, 1)))
}

fn names(list: &str) -> impl Iterator<Item = (PathBuf, bool)> {
    list.split_whitespace().map(|name| (at(name), name.ends_with('/')))
}

struct Case {
    rights: Rights,
    facts: Facts,
}

/// Rules are written as `edit src/* deny`, with commas between them.
fn case(agent: &str, rules: &str) -> Case {
    let rule = |text: &str| {
        let [action, pattern, effect] = text.split_whitespace().collect::<Vec<_>>()[..] else { panic!("{text}") };
        let effect = [Effect::Allow, Effect::Ask, Effect::Deny].into_iter().find(|it| it.to_string() == effect);
        Rule::new(action, pattern, effect.expect("an effect"), Origin::named("test"))
    };
    let shared = rules.split_terminator(',').map(rule).collect();
    let layout = Arc::new(Layout::new(ROOT.into(), ROOT.into(), HOME.into(), Arc::new(NoLinks)));
    let policy = Policy::new(layout.clone(), Definition { agent: agent.into(), shared, own: Vec::new(), guards: true });

    let exists = |place: &KnownPlace| names(OUTSIDE).any(|(name, _)| name == place.path);
    let machine = Machine {
        places: layout.known_places().into_iter().filter(exists).collect(),
        files: [at("~/.cargo/.package-cache")].into(),
        shut_off: [
            (at("/run/docker.sock"), Reason::Control),
            (at("/tmp/agent"), Reason::Agent(Store::named("ssh").expect("a store"))),
            (at("~/.config/opencode"), Reason::Loaded),
            (at("~/.local/share/lanyard"), Reason::Private),
        ]
        .into(),
        ..Machine::default()
    };
    let mut exceptions = BTreeMap::new();
    for (path, folder) in names(FILES) {
        let build = path.ends_with("target");
        let exception = Exception { ignored: build, build, ..Exception::at(&policy, &path, folder) };
        if build || exception.effects != Effects::of(&policy, path.parent().unwrap_or(&path), true) {
            exceptions.insert(path, exception);
        }
    }
    let asks = |(_, exception): &(&PathBuf, &Exception)| exception.effects.read == Effect::Ask;
    let secrets: BTreeSet<_> = exceptions.iter().filter(asks).map(|(path, _)| path.clone()).collect();
    let facts = Facts {
        level: FenceLevel::Full,
        watched: true,
        overlays: true,
        machine: Arc::new(machine),
        scan: Arc::new(Scan { exceptions, ..Scan::default() }),
        named: BTreeMap::new(),
        secrets,
        scratch: Vec::new(),
        repository: Some(Repository { folder: at(".git"), common: at(".git"), names_this_checkout: true }),
        git_config: Some(String::new()),
        hooks: vec![at(".git/hooks"), at(".husky/_")],
    };
    Case { rights: Rights::new(&policy, Kind::Command, "make", Path::new(ROOT)), facts }
}

impl Case {
    fn with(mut self, change: impl FnOnce(&mut Rights, &mut Facts)) -> Self {
        change(&mut self.rights, &mut self.facts);
        self
    }

    fn basic(self) -> Self {
        self.with(|_, facts| (facts.level, facts.overlays) = (FenceLevel::Basic, false))
    }

    /// The paths that rules or a yes single out, as [`Facts::gather`] would find them.
    fn naming(self, list: &str) -> Self {
        self.with(|_, facts| facts.named.extend(names(list)))
    }

    /// `expected` has a line for each mode: its name, and then paths.
    #[track_caller]
    fn gives(self, expected: &str) -> Plan {
        let plan = plan(&self.rights, &self.facts);
        for (mode, paths) in expected.lines().filter_map(|line| line.trim().split_once(' ')) {
            for (path, _) in names(paths) {
                let found = format!("{:?}", plan.bounds.mode(&path));
                assert_eq!(found.split('(').next(), Some(mode), "{}", path.display());
            }
        }
        plan
    }
}

#[test]
fn by_default_the_project_is_writable_and_the_home_folder_closed() {
    let plan = case("build", "").gives(
        "Write src/main.rs new target/x .git/index /tmp/x ~/.cache/pip/x ~/.cargo/registry/x
        Read /usr/bin/x /anywhere .git/hooks/x .husky/_/x ~/.cargo/bin/x ~/.cache/other/x
        Closed ~/.bashrc ~/notes/x ~/other/.env ~/.ssh/id ~/.cargo/credentials.toml ~/.config/opencode/x /mnt/x
        Hidden .env ~/.cache/mozilla/x ~/.local/share/lanyard/x
        Unreachable /run/docker.sock /tmp/agent
        Copy .git/config",
    );
    assert!(plan.bounds.local_servers && !plan.bounds.watch_every_read && plan.exposed.is_empty());
}

#[test]
fn a_read_only_agent_writes_only_to_overlays() {
    let plan = case("plan", "").gives(
        "Overlay src/main.rs .git/config target/x ~/.cache/pip/x ~/.cache/other/x ~/.cargo/registry/x
        Write /tmp/x ~/.cargo/.package-cache
        Hidden .env ~/.cache/mozilla/x",
    );
    assert!(!plan.bounds.local_servers);
    case("plan", "").basic().gives("Read src/main.rs .git/index target/x\nWrite ~/.cache/pip/x\nHidden .env");
    case("plan", "").with(|rights, _| rights.kind = Kind::Service).gives("Read src/main.rs target/x");
}

#[test]
fn where_edits_ask_commits_and_builds_are_no_edits() {
    case("build", "edit * ask").gives("Read src/main.rs new\nWrite .git/index target/x");
    case("build", "edit * ask, edit .git/* deny").gives("Read .git/index");
    let named = case("build", "edit * ask, edit data/* deny").with(|rights, _| rights.standing = Standing::Named);
    assert_eq!(named.gives("Write src/main.rs .env\nRead data/app.db .git/hooks/x").exposed, [at(".env")]);
}

#[test]
fn a_command_that_only_inspects_can_change_nothing_but_build_output() {
    let inspecting = case("build", "").with(|rights, _| rights.standing = Standing::Inspecting);
    assert!(!inspecting.gives("Read src/main.rs new .git/HEAD\nWrite target/x /tmp/x").bounds.local_servers);
}

#[test]
fn the_basic_level_walls_in_what_is_denied_and_leaves_hiding_to_the_watcher() {
    let plan = case("build", "read data/* deny").basic().gives("Read data/app.db\nWrite .env .git/config .git/hooks/x");
    assert!(plan.bounds.watch_every_read);
    assert_eq!(Vec::from_iter(plan.hidden.keys().cloned()), [at(".env"), at("data")]);

    let unwatched = || case("build", "edit data/* deny").basic().with(|_, facts| facts.watched = false);
    assert_eq!(unwatched().gives("Write .env data/app.db").exposed, [at(".env")]);
    unwatched().with(|rights, _| rights.kind = Kind::Job).gives("Read data/app.db");
}

#[test]
fn one_credential_store_opens_without_the_others() {
    let with_ssh = case("build", "").with(|rights, _| rights.stores.extend(Store::named("ssh")));
    with_ssh.gives("Read ~/.ssh/id\nWrite /tmp/agent\nClosed ~/.cargo/credentials.toml");
}

#[test]
fn only_a_rule_that_names_external_directory_opens_the_outside_for_writing() {
    let home = "~/ ~/.bashrc ~/.config/ ~/.ssh/ ~/notes/ ~/other/";
    case("build", "external_directory ~/notes/* allow").naming("~/notes/").gives("Write ~/notes/x\nClosed ~/other/x");
    case("build", "* * allow").naming(home).gives("Read ~/notes/x\nClosed ~/new ~/.bashrc ~/.config/x ~/.ssh/id");
    case("build", "external_directory * allow").naming(home).gives("Write ~/notes/x\nClosed ~/new ~/.bashrc ~/.ssh/id");
    case("plan", "external_directory ~/notes/* allow").naming("~/notes/").gives("Read ~/notes/x");
}

#[test]
fn a_yes_to_the_home_folder_does_not_open_its_dot_entries() {
    let cleared = case("build", "").with(|rights, _| rights.writable.push(at("~")));
    cleared.naming("~/ ~/.bashrc ~/.ssh/ ~/notes/").gives("Write ~/notes/x\nClosed ~/new ~/.bashrc ~/.ssh/id");
}
