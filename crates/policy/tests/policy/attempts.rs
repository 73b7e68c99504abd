//! What a running command tries to do, ask on effect, and credential stores.

use lanyard_policy::{Access, Attempt, Operation, Policy, Standing, Store, Verdict};
use lanyard_protocol::{Action, Effect, Grant, Offer, Rung};

use crate::support::*;

/// An operation as `read`, `tracked`, `write`, `build`, `connect` or `local`, and what it is done to.
fn attempt(line: &str, standing: Standing, operation: &str) -> Access {
    let (verb, target) = operation.split_once(' ').unwrap();
    let path = layout_at(ROOT).absolute(target);
    let operation = match verb {
        "read" | "tracked" => Operation::Read { path, tracked: verb == "tracked" },
        "write" | "build" => Operation::Write { path, build_output: verb == "build" },
        "connect" => Operation::Connect { host: target.into() },
        "local" => Operation::LocalServer { address: target.into() },
        other => panic!("{other} is no operation"),
    };
    Access::Attempt(Attempt { line: line.into(), program: "node".into(), standing, operation, hidden: None })
}

#[track_caller]
fn check_attempts(policy: &Policy, standing: Standing, cases: &[&str]) {
    for case in cases {
        let (expected, operation) = case.split_once(' ').unwrap();
        let verdict = policy.judge(&[attempt("npm test", standing, operation)], &[]);
        assert_eq!(outcome(&verdict), expected, "{case}: {:#?}", verdict.findings);
    }
}

/// What an answer of "always" saves.
fn suggested(verdict: &Verdict) -> Vec<Grant> {
    verdict.decisive().map(|finding| grant(finding.action.name(), finding.grant.as_ref().unwrap())).collect()
}

#[test]
fn on_defaults() {
    let cases = [
        "allow read src/a.rs",
        "allow read /etc/hosts",
        "allow read /usr/lib/go/go.env",
        "allow read /tmp/test-1/.env",
        "allow read /kit/lib/x",
        "allow read /kit/go/go.env",
        "allow read ~/.pyenv/versions/x",
        "allow read ~/.cache/tool/x",
        "allow read ~",
        "allow tracked .env.test",
        "person read .env",
        "ask read ~/notes.txt",
        "ask read ~/Documents",
        "ask read /mnt/disk/x",
        "person read ~/other/.env",
        "person read ~/.bash_history",
        "person read ~/.aws/credentials",
        "deny read ~/.mozilla/logins.json",
        "allow write src/a.rs",
        "allow write /tmp/x",
        "allow write ~/.npm/_cacache/x",
        "ask write ~/worktree",
        "ask write /kit/x",
        "person write ~/.toolrc",
        "person write ~/.cargo/bin/tool",
        "person write ~/.cache/pypoetry/virtualenvs/other/x.py",
        "person write ~/.ssh/config",
        "person write .git/hooks/pre-commit",
        "person write .git/config",
        "person build .husky/_/h",
        "allow connect example.com",
        "allow local localhost:6379",
    ];
    check_attempts(&build(""), Standing::Allowed, &cases);
}

#[test]
fn where_edits_ask() {
    let policy = build("ask edit; deny edit LOCK");
    let unchanged =
        ["allow write .git/refs/heads/a", "allow build dist/a", "deny write LOCK", "person write .mcp.json"];
    for standing in [Standing::Allowed, Standing::Named] {
        check_attempts(&policy, standing, &unchanged);
    }
    check_attempts(&policy, Standing::Allowed, &["ask write src/a.rs"]);
    check_attempts(&policy, Standing::Named, &["allow write src/a.rs", "allow read .env", "ask write ~/x"]);
    check_attempts(&policy.with_rung(Rung::Edits), Standing::Allowed, &["allow write src/a.rs", "deny write LOCK"]);
    check_attempts(&build("deny edit"), Standing::Named, &["deny write .git/index", "deny build dist/a"]);
}

#[test]
fn general_rules_leave_toolchains_alone_and_wildcards_open_no_writes() {
    let closed = build("deny external_directory; deny read *.env; deny read /opt/vault/*");
    let cases =
        ["allow read /usr/lib/go/go.env", "allow read ~/.rustup/x", "deny read /opt/vault/k", "deny read /kit/x"];
    check_attempts(&closed, Standing::Named, &cases);
    check_attempts(&closed, Standing::Named, &["deny read .env", "deny read ~/notes.txt"]);
    check_attempts(&build("allow *"), Standing::Named, &["allow read ~/notes.txt", "ask write ~/notes.txt"]);
    check_attempts(&build("allow external_directory"), Standing::Allowed, &["allow write ~/x", "person write ~/.x"]);
}

#[test]
fn load_lets_programs_read_what_the_model_may_not() {
    let policy = build("allow load .env");
    check_attempts(&policy, Standing::Allowed, &["allow read .env", "person read api/.env"]);
    check(&policy, &["allow bash source .env && npm test", "allow bash node --env-file=.env a.js"]);
    check(&policy, &["person read .env", "person bash cat .env"]);
    check(&build("allow *"), &["person bash . ./.env"]);
    check_attempts(&build("deny load"), Standing::Named, &["deny read .env"]);
    check_attempts(&build("allow load; deny read .env"), Standing::Named, &["deny read .env"]);
}

#[test]
fn an_agent_without_edits_needs_a_yes_for_a_server_that_is_not_its_own() {
    let servers = ["person local localhost:6379", "person local /run/redis.sock", "allow connect example.com"];
    check_attempts(&agent("plan", "allow network", ""), Standing::Named, &servers);
    let named = agent("plan", "", "allow network localhost:5432");
    check_attempts(&named, Standing::Allowed, &["allow local localhost:5432", "person local localhost:6379"]);
    check_attempts(&build("").with_rung(Rung::Read), Standing::Allowed, &["deny local /run/redis.sock"]);
}

#[test]
fn a_grant_holds_the_next_time_and_opens_no_more_than_it_must() {
    // The first attempt, what is suggested for it, a later one that this covers, and one that it does not.
    let cases: [(&str, &[&str], &str, &str); 9] = [
        ("read .env", &["./*.env*"], "read api/.env.local", "read ~/other/.env"),
        ("write package.json", &["package.json", "npm test *"], "write src/a.rs", "write .mcp.json"),
        ("read ~/notes.txt", &["/home/u/notes.txt"], "read ~/notes.txt", "read ~/Documents/tax.txt"),
        ("read ~/Documents/tax.txt", &["/home/u/Documents/*"], "read ~/Documents/b", "read ~/notes.txt"),
        ("read ~/.config/tool/a", &["/home/u/.config/tool"], "read ~/.config/tool/b/c", "read ~/.config/other/a"),
        ("read ~/.aws/config", &["aws:npm test *"], "read ~/.aws/credentials", "read ~/.ssh/id"),
        ("write ~/wt", &["/home/u/wt", "/home/u/wt"], "read ~/wt/a", "write ~/wt2"),
        ("write ~/r.git/objects/a", &["/home/u/r.git", "/home/u/r.git/objects/a"], "read ~/r.git/HEAD", "write ~/r"),
        ("local localhost:6379", &["localhost:6379"], "local localhost:6379", "local localhost:5432"),
    ];
    for (first, patterns, covered, uncovered) in cases {
        let policy = if first.starts_with("local") { agent("plan", "", "") } else { build("ask edit") };
        let judged =
            |operation, grants: &[Grant]| policy.judge(&[attempt("npm test", Standing::Allowed, operation)], grants);
        let grants = suggested(&judged(first, &[]));
        assert_eq!(grants.iter().map(|grant| grant.pattern.as_str()).collect::<Vec<_>>(), patterns);
        let effects = [first, covered, uncovered].map(|operation| judged(operation, &grants).effect);
        assert_eq!(effects, [Effect::Allow, Effect::Allow, Effect::Ask], "{first}");
    }
}

#[test]
fn an_ask_says_which_program_wants_which_path() {
    let verdict = build("").judge(&[attempt("npm test", Standing::Allowed, "read ~/Documents/tax.txt")], &[]);
    let [finding] = &verdict.findings[..] else { panic!("{:?}", verdict.findings) };
    assert!(finding.reason.starts_with("node wants to read /home/u/Documents/tax.txt. external_directory"));
    assert_eq!(finding.resource.path(), Some("/home/u/Documents".as_ref()));
}

fn watched(line: &str) -> Access {
    Access::WatchedShell { line: line.into(), workdir: ROOT.into() }
}

#[test]
fn inspect_puts_off_only_what_a_general_rule_asks_about() {
    let policy = build("ask bash; ask bash git push *; deny bash rm *; allow bash make *; allow inspect");
    let is_deferred = |verdict: &Verdict| verdict.findings.iter().any(|finding| finding.action == Action::Inspect);
    let cases = [
        ("git status && ls | head", "allow", true),
        ("make test", "allow", false),
        ("python load.py .env", "allow", true),
        ("ls; git push", "ask", false),
        ("ls; cat .env", "person", false),
        ("$tool", "person", false),
    ];
    for (line, expected, deferred) in cases {
        let verdict = policy.judge(&[watched(line)], &[]);
        assert_eq!((outcome(&verdict).as_str(), is_deferred(&verdict)), (expected, deferred), "{line}");
        assert!(!(deferred && verdict.is_named()));
    }
    assert_eq!(policy.judge(&[watched("ls; rm a")], &[]).effect, Effect::Deny);
    check(&policy, &["ask bash ls"]);
    let outside = build("ask bash; allow inspect; allow unfenced docker *");
    assert_eq!(outside.judge(&[watched("docker ps"), Access::named("unfenced", "docker ps")], &[]).effect, Effect::Ask);
    assert_eq!(build("allow *; ask bash").judge(&[watched("ls")], &[]).effect, Effect::Ask);
}

#[test]
fn an_inspecting_command_asks_at_its_first_effect() {
    let cases = [
        "allow read src/a.rs",
        "allow write /tmp/x",
        "allow build __pycache__/a.pyc",
        "allow write .git/index.lock",
        "allow write .git/objects/ab/new",
        "ask write .git/objects/ab/old",
        "ask write .git/refs/heads/main.lock",
        "ask write src/a.rs",
        "ask connect example.com",
        "ask local localhost:6379",
    ];
    check_attempts(&build("ask bash; allow inspect"), Standing::Inspecting, &cases);
}

#[test]
fn an_offer_settles_the_ask_that_it_comes_with() {
    let policy = build("ask bash; ask edit; ask bash git push *");
    let cases = [
        (watched("git status"), Some(Offer::Inspect)),
        (access("edit docs/a.md"), Some(Offer::AcceptEdits)),
        (attempt("npm test", Standing::Allowed, "write a"), Some(Offer::AcceptEdits)),
        (access("bash git status"), None),
        (watched("git status; git push"), None),
        (access("edit opencode.json"), None),
        (access("edit ~/notes.txt"), None),
    ];
    for (access, expected) in cases {
        let accesses = [access];
        assert_eq!(policy.judge(&accesses, &[]).decisive().find_map(|finding| finding.offer), expected, "{accesses:?}");
        let grants = [Offer::Inspect, Offer::AcceptEdits]
            .map(Offer::grant)
            .map(|(action, pattern)| grant(action.name(), pattern));
        assert_eq!(policy.judge(&accesses, &grants).effect == Effect::Allow, expected.is_some(), "{accesses:?}");
    }
}

#[test]
fn the_edits_rung_approves_what_auto_would() {
    let policy = build("ask edit; deny edit LOCK").with_rung(Rung::Edits);
    check(&policy, &["allow edit a", "deny edit LOCK", "person edit opencode.json", "ask edit ~/x", "ask bash ls"]);
}

#[test]
fn a_command_is_shown_one_store_at_a_time() {
    let cases = [
        ("allow credentials git push *", "ssh", "git push", "allow"),
        ("allow credentials git push *", "aws", "git push", "person"),
        ("allow credentials git commit *", "gpg", "git add -A && git commit -m x", "allow"),
        ("allow credentials git commit *", "gpg", "./x.sh && git commit -m x", "person"),
        ("allow credentials git commit *", "gpg", "git add -A", "person"),
        ("allow credentials ./deploy.sh *", "aws", "./deploy.sh", "person"),
        ("allow credentials aws:./deploy.sh *", "aws", "./deploy.sh", "allow"),
        ("allow credentials aws:./deploy.sh *", "ssh", "./deploy.sh", "person"),
        ("allow credentials aws:*", "aws", "python up.py", "allow"),
        ("allow credentials; deny credentials aws:*", "ssh", "make", "allow"),
        ("allow credentials; deny credentials aws:*", "aws", "aws s3 ls", "deny"),
    ];
    for (rules, store, line, expected) in cases {
        let access = Access::Credentials { store: Store::named(store).unwrap(), line: line.into() };
        let verdict = build(rules).judge(&[access], &[]);
        assert_eq!(outcome(&verdict), expected, "{rules}: {store} for {line}");
        assert!(verdict.findings.iter().all(|finding| finding.resource.store() == Some(store)));
    }
}

#[test]
fn a_policy_is_no_laxer_only_if_it_surely_allows_nothing_more() {
    let plan = |own| agent("plan", "", own);
    assert!(plan("").is_no_laxer_than(&build("")) && plan("").is_no_laxer_than(&plan("")));
    assert!(!build("").is_no_laxer_than(&plan("")) && !plan("allow edit docs/*").is_no_laxer_than(&plan("")));
    for stricter in ["deny bash", "deny read *secret*", "deny db_*"] {
        assert!(!plan("").is_no_laxer_than(&agent("audit", "", stricter)), "{stricter}");
    }
}
