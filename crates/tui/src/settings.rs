//! What `tui.json` and `cli.json` say. Keys that mean nothing here are OpenCode's, and are passed over.

use std::time::Duration;

use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

use crate::keys::Keymap;
use crate::terminal::Modes;
use crate::theme::Mode;

pub struct Settings {
    pub keymap: Keymap,
    pub leader_timeout: Duration,
    pub theme: Option<String>,
    pub mode: Option<Mode>,
    pub modes: Modes,
    /// Rows for a notch of a captured wheel.
    pub scroll_speed: isize,
    pub draft_height: Option<usize>,
    pub bell: bool,
    pub notifications: bool,
}

impl Settings {
    pub fn new(files: &[Value], warnings: &mut Vec<String>) -> Self {
        let keybinds = files.iter().filter_map(|file| file["keybinds"].as_object()).flatten();
        let keybinds: Map<_, _> = keybinds.map(|(id, keys)| (id.replace('.', "_"), keys.clone())).collect();
        let keymap = Keymap::new(&keybinds.into(), warnings);
        let mut reader = Reader { files, warnings };
        let attention = reader.get(&["/attention/enabled"]).unwrap_or(true);
        let steady = !reader.get(&["/cursor/blinking"]).unwrap_or(true);
        let shape = |style: String| ["block", "underline", "line"].iter().position(|known| *known == style);
        let cursor = reader.get(&["/cursor/style"]).and_then(shape).map(|shape| 2 * shape as u8 + 1 + u8::from(steady));
        let mode =
            |name: String| [("dark", Mode::Dark), ("light", Mode::Light)].into_iter().find(|(known, _)| *known == name);
        Self {
            keymap,
            leader_timeout: Duration::from_millis(
                reader.get::<u32>(&["/leader_timeout", "/leader/timeout"]).unwrap_or(2000).into(),
            ),
            theme: reader.get(&["/theme/name", "/theme"]),
            mode: reader.get(&["/theme/mode"]).and_then(mode).map(|(_, mode)| mode),
            modes: Modes { mouse: reader.get(&["/mouse"]).unwrap_or(false), cursor },
            scroll_speed: reader.get::<f64>(&["/scroll_speed", "/scroll/speed"]).unwrap_or(3.0).clamp(1.0, 100.0)
                as isize,
            draft_height: reader.get(&["/prompt/max_height"]),
            bell: attention && reader.get(&["/attention/sound"]).unwrap_or(true),
            notifications: attention && reader.get(&["/attention/notifications"]).unwrap_or(true),
        }
    }
}

struct Reader<'a> {
    files: &'a [Value],
    warnings: &'a mut Vec<String>,
}

impl Reader<'_> {
    /// From the last file that has it under any of its names.
    fn get<T: DeserializeOwned>(&mut self, pointers: &[&str]) -> Option<T> {
        let places = self
            .files
            .iter()
            .rev()
            .flat_map(|file| pointers.iter().map(move |pointer| (pointer, file.pointer(pointer))));
        let (pointer, value) = places
            .into_iter()
            .find_map(|(pointer, value)| Some((pointer, value.filter(|value| !value.is_object())?)))?;
        let name = pointer[1..].replace('/', ".");
        T::deserialize(value)
            .inspect_err(|error| self.warnings.push(format!("The interface setting `{name}` is ignored: {error}.")))
            .ok()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn later_files_win_in_either_shape_and_a_wrong_value_is_named() {
        let files = [
            json!({"theme": "nord", "leader_timeout": 500, "cursor": {"style": "line", "blinking": false}}),
            json!({"theme": {"name": "gruvbox", "mode": "light"}, "mouse": "yes", "plugin": []}),
        ];
        let mut warnings = Vec::new();
        let settings = Settings::new(&files, &mut warnings);
        assert_eq!((settings.theme.as_deref(), settings.mode), (Some("gruvbox"), Some(Mode::Light)));
        assert_eq!(
            (settings.leader_timeout.as_millis(), settings.modes.cursor, settings.modes.mouse),
            (500, Some(6), false)
        );
        assert!(matches!(&warnings[..], [warning] if warning.contains("`mouse`")), "{warnings:?}");
    }
}
