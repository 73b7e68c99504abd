//! The cost of building a policy and of one verdict: `cargo bench -p lanyard-policy`.
#![allow(clippy::print_stdout)]

use std::hint::black_box;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Instant;

use lanyard_policy::{Access, Definition, Disk, Layout, Policy, normalize};
use lanyard_protocol::{Effect, Origin, Rule};

/// The file system is left out, so that only the policy is measured.
struct NoLinks;

impl Disk for NoLinks {
    fn resolve(&self, absolute: &Path) -> PathBuf {
        normalize(absolute)
    }

    fn is_file(&self, _: &Path) -> bool {
        false
    }
}

fn main() {
    let root = Path::new("/home/user/project");
    let layout = Arc::new(Layout::new(root.into(), root.into(), "/home/user".into(), Arc::new(NoLinks)));
    let policy = |shared| {
        Policy::new(layout.clone(), Definition { agent: "build".into(), shared, own: Vec::new(), guards: true })
    };
    // No rule matches the calls below, so each verdict reads all 1,000.
    let thousand = |action: &str, patterns: [&str; 4]| {
        let rule = |number: usize| {
            let effect = [Effect::Allow, Effect::Ask, Effect::Deny][number % 3];
            Rule::new(
                action,
                patterns[number % 4].replace('#', &number.to_string()),
                effect,
                Origin::named("benchmark"),
            )
        };
        policy((0..1000).map(rule).collect())
    };
    let commands = thousand("bash", ["tool# *", "git sub# *", "cargo run --bin b#", "*--flag#*"]);
    let paths = thousand("edit", ["src/module#/*", "*.type#", "~/notes/#/*", "docs/page#.md"]);
    let shell = |line: &str| [Access::Shell { line: line.into(), workdir: root.into() }];
    let (simple, pipeline) = (shell("cargo test --workspace"), shell("cd src && git log --oneline | head -5"));
    let edit = [Access::Edit(root.join("src/parser/tokens.rs"))];
    let (defaults, file) = (policy(Vec::new()), root.join("src/parser/tokens.rs"));

    measure("build the default policy", || policy(Vec::new()));
    measure("judge a command, default rules", || defaults.judge(&simple, &[]));
    measure("filter one search result, default rules", || defaults.may_read(&file));
    measure("judge an edit, 1,000 rules", || paths.judge(&edit, &[]));
    measure("judge a command, 1,000 rules", || commands.judge(&simple, &[]));
    measure("judge a pipeline, 1,000 rules", || commands.judge(&pipeline, &[]));
}

/// Prints the median of 2,001 runs.
fn measure<T>(name: &str, work: impl Fn() -> T) {
    let time = |_| {
        let start = Instant::now();
        black_box(work());
        start.elapsed()
    };
    let mut times: Vec<_> = (0..2001).map(time).collect();
    times.sort();
    println!("{name:42}{:8.1} µs", times[1000].as_secs_f64() * 1e6);
}
