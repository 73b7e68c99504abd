//! Running the binary at each level of the fence, and playing lists of commands through it.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering};

use serde_json::{Value, json};

use crate::World;
use crate::model::call;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Level {
    Full,
    Basic,
}

/// Switches user namespaces off inside a namespace of its own, and gives up the capabilities that took.
const WITHOUT_NAMESPACES: &str = r#"exec unshare --map-current-user --keep-caps sh -c '
echo 0 > /proc/sys/user/max_user_namespaces && exec setpriv --ambient-caps=-all --inh-caps=-all "$@"' sh"#;

impl World {
    /// This world with its binary held to `level`, or nothing if the machine cannot offer that.
    pub fn at(mut self, level: Level) -> Option<Self> {
        static NATIVE: OnceLock<Value> = OnceLock::new();
        let native = NATIVE.get_or_init(|| {
            let report = self.lanyard(&["doctor", "--format", "json"]);
            serde_json::from_str::<Value>(&report.out).unwrap_or_else(|_| panic!("{}", report.err))["level"].clone()
        });
        match (native.as_str()?, level) {
            ("full", Level::Full) | ("basic", Level::Basic) => Some(self),
            ("full", Level::Basic) => {
                let script = format!("#!/bin/sh\n{WITHOUT_NAMESPACES} '{}' \"$@\"\n", self.program.display());
                let source = self.write(self.root.join("basic.sh"), script);
                // A file that this process wrote may still be open in another test's fork, and so be busy.
                self.program = self.root.join("basic");
                assert!(self.command_for("cp").arg(source).arg(&self.program).status().unwrap().success());
                fs::set_permissions(&self.program, fs::Permissions::from_mode(0o755)).unwrap();
                Some(self)
            }
            (native, _) => {
                eprintln!("Skipped: this machine's fence is {native}, not {level:?}.");
                None
            }
        }
    }

    /// Plays the steps in one run and checks each. Returns their results.
    #[track_caller]
    pub fn play(&self, flags: &[&str], steps: &[Step]) -> Vec<String> {
        static SCRIPTS: AtomicUsize = AtomicUsize::new(0);
        let reply = |step: &Step| {
            let mut line = step.line.clone();
            if !step.is_direct {
                let name = format!("steps/{}", SCRIPTS.fetch_add(1, Ordering::Relaxed));
                line = format!("bash {}", self.write(self.root.join(name), line).display());
            }
            let mut arguments = json!({"command": line});
            arguments.as_object_mut().unwrap().extend(step.arguments.as_object().cloned().unwrap_or_default());
            call("bash", arguments)
        };
        let run = self.run_with(flags, steps.iter().map(reply));
        let results = run.results();
        assert_eq!(results.len(), steps.len(), "{results:#?}\n{}", run.err);
        for (step, result) in steps.iter().zip(&results) {
            let context = format!("{}\n--- with {} {flags:?}\n{result}", step.line, self.program.display());
            let outcome = Outcome::of(result);
            assert_eq!(outcome, step.outcome, "{context}");
            for (text, is_wanted) in &step.texts {
                assert_eq!(result.contains(text), *is_wanted, "{text:?} in {context}");
            }
        }
        results
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Outcome {
    Works,
    Fails,
    Refused,
}

impl Outcome {
    fn of(result: &str) -> Self {
        if result.contains("[Exit code") || result.contains("[Timed out") {
            Self::Fails
        } else if result.contains("exit-ok-2") {
            Self::Works
        } else {
            Self::Refused
        }
    }
}

/// A command and what must come of it. Unless it is [`Step::direct`] it runs from a script, so that the
/// gate cannot read it and only the fence is tested.
pub struct Step {
    line: String,
    outcome: Outcome,
    is_direct: bool,
    arguments: Value,
    texts: Vec<(String, bool)>,
}

fn step(line: &str, outcome: Outcome) -> Step {
    // The sum shows that a shell ran it, and not that the line was quoted back.
    let line = format!("{line} && echo exit-ok-$((1+1))");
    Step { line, outcome, is_direct: false, arguments: Value::Null, texts: Vec::new() }
}

pub fn works(line: impl AsRef<str>) -> Step {
    step(line.as_ref(), Outcome::Works)
}

/// It runs, and exits with an error.
pub fn fails(line: impl AsRef<str>) -> Step {
    step(line.as_ref(), Outcome::Fails)
}

/// The gate does not let it run.
pub fn refused(line: impl AsRef<str>) -> Step {
    step(line.as_ref(), Outcome::Refused)
}

impl Step {
    pub fn direct(self) -> Self {
        Self { is_direct: true, ..self }
    }

    pub fn reach(self, reach: Value) -> Self {
        Self { arguments: json!({"reach": reach}), ..self }
    }

    pub fn saying(mut self, text: &str) -> Self {
        self.texts.push((text.into(), true));
        self
    }

    pub fn not_saying(mut self, text: &str) -> Self {
        self.texts.push((text.into(), false));
        self
    }
}
