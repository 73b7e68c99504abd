//! The default keys with the user's `keybinds` over them.

use serde_json::Value;

use super::{Action, CTRL, Code, Key, commands};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
struct Chord {
    after_leader: bool,
    key: Key,
}

pub struct Keymap {
    leaders: Vec<Key>,
    /// The user's own come first, so they win a key that a default also has.
    bindings: Vec<(Chord, Action)>,
}

impl Keymap {
    /// Names of actions that Lanyard lacks are passed over: the file is OpenCode's too.
    pub fn new(keybinds: &Value, warnings: &mut Vec<String>) -> Self {
        let mut leaders = vec![Key::new(Code::Char('x'), CTRL)];
        let (mut bindings, mut rebound) = (Vec::new(), Vec::new());
        for (id, value) in keybinds.as_object().into_iter().flatten() {
            let action = commands().find(|command| command.has_id(id)).map(|command| command.action);
            match (chords(value), action) {
                (Some(chords), _) if id == "leader" => leaders = chords.iter().map(|chord| chord.key).collect(),
                (Some(chords), Some(action)) => {
                    bindings.extend(chords.into_iter().map(|chord| (chord, action)));
                    rebound.push(action);
                }
                (None, _) if id == "leader" || action.is_some() => warnings.push(format!(
                    "keybinds.{id} is {value}, which is not a key, so the default stays. Write keys as \"ctrl+g,<leader>e\"."
                )),
                _ => {}
            }
        }
        for command in commands().filter(|command| !rebound.contains(&command.action)) {
            bindings.extend(parse(command.keys).into_iter().flatten().map(|chord| (chord, command.action)));
        }
        bindings.retain(|(chord, _)| chord.after_leader || !leaders.contains(&chord.key));
        Self { leaders, bindings }
    }

    pub fn is_leader(&self, key: Key) -> bool {
        self.leaders.contains(&key)
    }

    /// The actions that a key may mean, in the order in which to try them.
    pub fn actions(&self, key: Key, after_leader: bool) -> Vec<Action> {
        let bound = self.bindings.iter().filter(|(chord, _)| *chord == Chord { after_leader, key });
        bound.map(|&(_, action)| action).collect()
    }

    pub fn labels(&self, action: Action) -> impl Iterator<Item = String> {
        let bound = self.bindings.iter().filter(move |(_, bound)| *bound == action);
        bound.filter_map(|(chord, _)| match chord.after_leader {
            true => Some(format!("{} {}", self.leaders.first()?, chord.key)),
            false => Some(chord.key.to_string()),
        })
    }

    /// The key to name in a hint; empty if the action has none.
    pub fn label(&self, action: Action) -> String {
        self.labels(action).next().unwrap_or_default()
    }

    /// What may follow the leader key.
    pub fn after_leader(&self, action: Action) -> Option<Key> {
        self.bindings.iter().find(|(chord, bound)| chord.after_leader && *bound == action).map(|(chord, _)| chord.key)
    }
}

fn chords(value: &Value) -> Option<Vec<Chord>> {
    match value {
        Value::Bool(false) => Some(Vec::new()),
        Value::String(text) => parse(text),
        Value::Array(values) => Some(values.iter().map(chords).collect::<Option<Vec<_>>>()?.concat()),
        Value::Object(binding) => chords(binding.get("key")?),
        _ => None,
    }
}

fn parse(text: &str) -> Option<Vec<Chord>> {
    let names = text.split(',').map(str::trim).filter(|name| !name.is_empty() && *name != "none");
    let chord = |name: &str| {
        let rest = name.strip_prefix("<leader>");
        Some(Chord { after_leader: rest.is_some(), key: rest.unwrap_or(name).parse().ok()? })
    };
    names.map(chord).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn every_default_parses() {
        assert!(commands().all(|command| parse(command.keys).is_some()));
    }

    #[test]
    fn keybinds_of_both_versions_replace_the_defaults() {
        let keybinds = json!({
            "leader": "ctrl+o",
            "editor_open": "ctrl+g",
            "session.undo": ["f5", {"key": "<leader>Z"}],
            "agent_cycle": "none",
            "app_exit": false,
            "model_list": "hyper+m",
            "session_share": "<leader>s",
        });
        let mut warnings = Vec::new();
        let keymap = Keymap::new(&keybinds, &mut warnings);
        let labels = |action| keymap.labels(action).collect::<Vec<_>>().join(",");
        assert_eq!(keymap.actions("ctrl+g".parse().unwrap(), false), [Action::ExternalEditor, Action::Top]);
        assert_eq!(labels(Action::Undo), "f5,ctrl+o z");
        assert_eq!(labels(Action::Details), "ctrl+o o");
        assert_eq!(labels(Action::Models), "ctrl+o m");
        assert_eq!(labels(Action::CycleAgent(1)) + &labels(Action::Exit), "");
        assert!(matches!(&warnings[..], [warning] if warning.contains("model_list")), "{warnings:?}");
    }
}
