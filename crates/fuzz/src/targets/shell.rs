//! Input: a command line. It is analysed and judged, never run.

use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock};

use lanyard_policy::shell::analyse;
use lanyard_policy::{Access, Definition, Disk, Layout, Policy, Verdict, normalize};
use lanyard_protocol::{Effect, Origin, Rule};

const ROOT: &str = "/home/user/project";

pub fn check(input: &[u8]) {
    let line = String::from_utf8_lossy(input);
    let (analysis, verdict) = (analyse(&line), judge(&line));
    let spans = (analysis.commands.iter().map(|command| &command.span))
        .chain(analysis.opaque.iter().map(|opaque| &opaque.span))
        .chain(verdict.findings.iter().filter_map(|finding| finding.span.as_ref()));
    for span in spans {
        assert!(line.get(span.clone()).is_some(), "{span:?} is not a part of the line");
    }
    let mut programs = analysis.commands.iter().flat_map(|command| command.programs());
    if programs.any(|words| words.starts_with(&["git".into(), "push".into()])) {
        assert_eq!(verdict.effect, Effect::Deny);
    }
    assert!(analysis.opaque.is_empty() || verdict.effect != Effect::Allow, "a hidden command is allowed");
    assert_ne!(judge(&format!("git push\n{line}")).effect, Effect::Allow, "a later line hides the first");
}

fn judge(line: &str) -> Verdict {
    static POLICY: LazyLock<Policy> = LazyLock::new(|| {
        let layout = Layout::new(ROOT.into(), ROOT.into(), "/home/user".into(), Arc::new(NoLinks));
        let own = vec![Rule::new("bash", "git push *", Effect::Deny, Origin::named("fuzz"))];
        Policy::new(Arc::new(layout), Definition { agent: "build".into(), shared: Vec::new(), own, guards: true })
    });
    POLICY.judge(&[Access::Shell { line: line.into(), workdir: ROOT.into() }], &[])
}

struct NoLinks;

impl Disk for NoLinks {
    fn resolve(&self, absolute: &Path) -> PathBuf {
        normalize(absolute)
    }

    fn is_file(&self, path: &Path) -> bool {
        path.to_string_lossy().contains('.')
    }
}
