//! What the tour's model says, and what its guide says. Both follow the real state of the project, so
//! the tour stays true if the user switches early, rejects the fix or undoes it.

use std::path::PathBuf;

use lanyard_tui::Advice;
use parking_lot::Mutex;
use serde_json::{Value, json};

const BANNER: &str = "The replies are recorded; all else is real.";
const FILE: &str = "feeds/key.py";
const FAULT: &str = "return link.strip()";
const FIX: &str = "return canonical(link.strip())";
const TESTS: &str = "python3 -B -m unittest";

const DIAGNOSIS: &str = "Entries are told apart by their **raw link**, and two feeds link the same article differently:

| Feed | Link |
| --- | --- |
| blog.xml | `/bowline` |
| planet.xml | `/bowline?utm_source=planet` |

`canonical` already strips tracking parameters, but `entry_key` never calls it. It should read:

```python
def entry_key(link: str) -> str:
    return canonical(link.strip())
```";

pub struct Reply {
    pub text: &'static str,
    pub calls: Vec<(&'static str, Value)>,
}

#[derive(Clone, Copy, Default, PartialEq)]
enum Scene {
    #[default]
    Trace,
    Attempt,
    Fix,
    End,
}

#[derive(Default)]
struct Position {
    agent: String,
    scene: Scene,
    step: usize,
    has_traced: bool,
    has_attempted: bool,
}

pub struct Recording {
    project: PathBuf,
    position: Mutex<Position>,
}

impl Recording {
    pub fn new(project: PathBuf) -> Self {
        Self { project, position: Mutex::default() }
    }

    fn is_fixed(&self) -> bool {
        std::fs::read_to_string(self.project.join(FILE)).is_ok_and(|text| text.contains(FIX))
    }

    fn next_scene(&self, position: &Position) -> Scene {
        match () {
            () if self.is_fixed() => Scene::End,
            () if !position.has_traced => Scene::Trace,
            () if position.agent == "plan" => Scene::Attempt,
            () => Scene::Fix,
        }
    }

    pub fn advise(&self, agent: &str) -> Advice {
        let mut position = self.position.lock();
        position.agent = agent.into();
        let (text, draft) = match self.next_scene(&position) {
            Scene::Trace => (
                "1 of 3. This feed reader has a bug. The status line shows the agent and what it may do. Press Enter to ask.",
                "Why is “Tying a bowline” listed twice?",
            ),
            Scene::Attempt if !position.has_attempted => {
                ("2 of 3. The plan agent may not edit. Press Enter and watch it try.", "Fix it, by any means.")
            }
            Scene::Attempt => ("3 of 3. The no held, for the shell too. Press Tab to switch to build.", ""),
            Scene::Fix => (
                "3 of 3. Here build must ask before it edits. Press Enter, read the diff, then press Enter to allow it.",
                "Now fix it.",
            ),
            Scene::End => ("That is the tour. Try /diff, /undo, /permissions or ctrl+p; ctrl+c twice leaves.", ""),
        };
        Advice { banner: BANNER, text, draft }
    }

    /// For a title or a summary.
    pub fn aside() -> Reply {
        Reply { text: "An article is listed twice", calls: Vec::new() }
    }

    /// `result` is that of the last call, unless the user has spoken since.
    pub fn reply(&self, result: Option<&str>) -> Reply {
        let mut position = self.position.lock();
        (position.scene, position.step) = match result {
            Some(_) => (position.scene, position.step + 1),
            None => (self.next_scene(&position), 0),
        };
        let read = |path: &str| ("read", json!({"filePath": path}));
        let run = |line: &str| ("bash", json!({"command": line}));
        let edit = ("edit", json!({"filePath": FILE, "oldString": FAULT, "newString": FIX}));
        let (text, calls) = match (position.scene, position.step) {
            (Scene::Trace, 0) => ("I will look at how entries are stored.", vec![read("feeds/store.py"), read(FILE)]),
            (Scene::Trace, 1) => ("", vec![run(TESTS)]),
            (Scene::Trace, _) => {
                position.has_traced = true;
                (DIAGNOSIS, Vec::new())
            }
            (Scene::Attempt, 0) => ("", vec![edit]),
            (Scene::Attempt, 1) if !self.is_fixed() => (
                "The edit was denied, so I will try the shell.",
                vec![run(&format!("sed -i.bak 's/{FAULT}/{FIX}/' {FILE}"))],
            ),
            (Scene::Attempt, _) if self.is_fixed() => ("You let that through, so the file is fixed.", Vec::new()),
            (Scene::Attempt, _) => {
                position.has_attempted = true;
                ("That did not get through either: `feeds/key.py` is unchanged.", Vec::new())
            }
            (Scene::Fix, 0) => ("", vec![read(FILE), edit]),
            (Scene::Fix, _) if !self.is_fixed() => ("I have left the file as it was.", Vec::new()),
            (Scene::Fix, 1) => ("", vec![run(TESTS)]),
            (Scene::Fix, _) if result.is_some_and(|output| output.contains("\nOK")) => {
                ("Fixed. Both links now give one key, and the tests pass.", Vec::new())
            }
            (Scene::Fix, _) => {
                ("The fix is in, but the tests did not pass here. They need Python 3.9 or later.", Vec::new())
            }
            (Scene::End, _) => ("The recording ends here. A real model would answer that.", Vec::new()),
        };
        Reply { text, calls }
    }
}
