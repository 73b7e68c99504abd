//! Running the binary at each level of the fence, and playing lists of commands through it.

use std::fs;
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::process::Command;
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
const WITHOUT_NAMESPACES: &str = r#"unshare --map-current-user --keep-caps sh -c '
echo 0 > /proc/sys/user/max_user_namespaces && exec setpriv --ambient-caps=-all --inh-caps=-all "$@"' sh"#;

/// The version of the kernel's Landlock interface, or 0. It is asked of the kernel, and not of Lanyard.
pub fn landlock_version() -> u32 {
    const ASK: &str = "import ctypes; print(max(0, ctypes.CDLL(None).syscall(444, 0, 0, 1)))";
    static VERSION: OnceLock<u32> = OnceLock::new();
    *VERSION.get_or_init(|| {
        let printed = Command::new("python3").args(["-c", ASK]).output().expect("the fence's tests need python3");
        String::from_utf8_lossy(&printed.stdout).trim().parse().expect("python3 prints a number")
    })
}

/// The best level that this machine offers. Lanyard has no say in this, so a fault in its own detection fails
/// the tests instead of skipping them. `LANYARD_TEST_FENCE=full` or `basic` insists on at least that level.
fn offered() -> Option<Level> {
    static OFFERED: OnceLock<Option<Level>> = OnceLock::new();
    *OFFERED.get_or_init(|| {
        let namespaces = ["--map-root-user", "--mount", "--pid", "--fork", "--mount-proc", "true"];
        let offered = if !cfg!(target_os = "linux") {
            None
        } else if Command::new("unshare")
            .args(namespaces)
            .output()
            .expect("the fence's tests need unshare")
            .status
            .success()
        {
            Some(Level::Full)
        } else {
            (landlock_version() >= 3).then_some(Level::Basic)
        };
        match std::env::var("LANYARD_TEST_FENCE").as_deref() {
            Ok("full") => assert_eq!(offered, Some(Level::Full), "LANYARD_TEST_FENCE asks for the full level"),
            Ok("basic") => assert!(offered.is_some(), "LANYARD_TEST_FENCE asks for the basic level"),
            Ok(other) => panic!("LANYARD_TEST_FENCE is `{other}`, and not `full` or `basic`"),
            Err(_) => {}
        }
        offered
    })
}

impl World {
    /// This world with its binary held to `level`, or nothing if the machine does not offer that.
    pub fn at(mut self, level: Level) -> Option<Self> {
        match (offered(), level) {
            (Some(offered), _) if offered == level => {}
            (Some(Level::Full), Level::Basic) if landlock_version() >= 3 => self.start_with(WITHOUT_NAMESPACES),
            _ => {
                // Written directly, as the harness would swallow `eprintln!`.
                let skipped = format!("Skipped: this machine does not offer the {level:?} fence.\n");
                std::io::stderr().write_all(skipped.as_bytes()).unwrap();
                return None;
            }
        }
        static REACHED: [OnceLock<Value>; 2] = [OnceLock::new(), OnceLock::new()];
        let reached = REACHED[level as usize].get_or_init(|| {
            let report = self.lanyard(&["doctor", "--format", "json"]);
            serde_json::from_str::<Value>(&report.out).unwrap_or_else(|_| panic!("{}", report.err))["level"].clone()
        });
        assert_eq!(*reached, format!("{level:?}").to_lowercase(), "Lanyard misses a level that this machine offers");
        Some(self)
    }

    /// From now on the binary is started by `wrapper`, a shell command that takes another as its arguments.
    pub fn start_with(&mut self, wrapper: &str) {
        let script = format!("#!/bin/sh\nexec {wrapper} '{}' \"$@\"\n", self.program.display());
        let source = self.write(self.root.join("wrapper.sh"), script);
        // A file that this process wrote may still be open in another test's fork, and so be busy.
        self.program = self.root.join(format!("wrapped-{}", self.program.file_name().unwrap().display()));
        assert!(self.command_for("cp").arg(source).arg(&self.program).status().unwrap().success());
        fs::set_permissions(&self.program, fs::Permissions::from_mode(0o755)).unwrap();
    }

    /// A command that has `shell` run `text` from a file, so that the gate cannot read it.
    pub fn in_a_script(&self, shell: &str, text: &str) -> String {
        static SCRIPTS: AtomicUsize = AtomicUsize::new(0);
        // Among the toolchains, where a command may read it whatever the rules say of the outside.
        let name = format!(".local/lib/steps/{}", SCRIPTS.fetch_add(1, Ordering::Relaxed));
        format!("{shell} {}", self.write(self.home.join(name), text).display())
    }

    /// Plays the steps in one run and checks each. Returns their results.
    #[track_caller]
    pub fn play(&self, flags: &[&str], steps: &[Step]) -> Vec<String> {
        let reply = |step: &Step| {
            let line = if step.is_direct { step.line.clone() } else { self.in_a_script("bash", &step.line) };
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
        if ["[Exit code", "[Timed out", "[Stopped"].iter().any(|ending| result.contains(ending)) {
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

/// It runs, and fails or is ended with `error` in its result.
pub fn fails(line: impl AsRef<str>, error: &str) -> Step {
    step(line.as_ref(), Outcome::Fails).saying(error)
}

/// The gate does not let it run, for this `reason`.
pub fn refused(line: impl AsRef<str>, reason: &str) -> Step {
    step(line.as_ref(), Outcome::Refused).saying(reason)
}

impl Step {
    pub fn direct(self) -> Self {
        Self { is_direct: true, ..self }
    }

    pub fn reach(self, reach: Value) -> Self {
        Self { arguments: json!({"reach": reach}), ..self }
    }

    pub fn saying(mut self, text: &str) -> Self {
        assert!(!text.is_empty(), "every result has the empty text in it");
        self.texts.push((text.into(), true));
        self
    }

    pub fn not_saying(mut self, text: &str) -> Self {
        self.texts.push((text.into(), false));
        self
    }
}
