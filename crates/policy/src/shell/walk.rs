//! Finding the commands of a line.

use super::{Line, Opaque};

pub fn analyse(line: &str) -> Line {
    Line { commands: Vec::new(), opaque: vec![Opaque { why: "it was not parsed".into(), span: 0..line.len() }] }
}
