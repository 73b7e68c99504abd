//! Takes known secrets out of output. This catches accidents, such as a test that prints its settings;
//! it cannot catch a command that encodes what it reads.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use memchr::memmem::Finder;

/// Shorter values, such as `true` or `localhost`, would be found all over ordinary output.
const SHORTEST_SECRET: usize = 12;
const LARGEST_SOURCE: u64 = 64 << 10;
const REPLACEMENT: &[u8] = b"[redacted]";

#[derive(Default, Clone)]
pub struct Redactor {
    secrets: Vec<Finder<'static>>,
    /// The end of the stream so far, if it could be the start of a secret.
    held: Vec<u8>,
}

impl Redactor {
    pub fn add(&mut self, secret: &str) {
        if secret.chars().count() >= SHORTEST_SECRET {
            self.secrets.push(Finder::new(secret).into_owned());
        }
    }

    /// Adds the values of a file of settings. Of any other file, such as a key, it adds the lines.
    pub fn add_file(&mut self, path: &Path) {
        let mut bytes = Vec::new();
        if path.is_file() && File::open(path).and_then(|file| file.take(LARGEST_SOURCE).read_to_end(&mut bytes)).is_ok()
        {
            String::from_utf8_lossy(&bytes)
                .trim_start_matches('\u{feff}')
                .lines()
                .flat_map(values)
                .for_each(|value| self.add(value));
        }
    }

    /// Returns as much of the stream as is known to be clean.
    pub fn push(&mut self, bytes: &[u8]) -> Vec<u8> {
        let mut text = std::mem::take(&mut self.held);
        text.extend(bytes);
        let unfinished = |secret: &Finder<'_>| {
            let secret = secret.needle();
            (text.len().saturating_sub(secret.len() - 1)..text.len()).find(|at| secret.starts_with(&text[*at..]))
        };
        let end = self.secrets.iter().filter_map(unfinished).min().unwrap_or(text.len());
        self.release(text, end)
    }

    pub fn finish(&mut self) -> Vec<u8> {
        let text = std::mem::take(&mut self.held);
        let end = text.len();
        self.release(text, end)
    }

    /// Returns `text` up to about `end` with secrets replaced, and holds the rest.
    fn release(&mut self, mut text: Vec<u8>, mut end: usize) -> Vec<u8> {
        let places =
            |secret: &Finder<'_>| Vec::from_iter(secret.find_iter(&text).map(|at| (at, at + secret.needle().len())));
        let mut found: Vec<_> = self.secrets.iter().flat_map(places).collect();
        found.sort_unstable();
        // A secret that reaches into what is held is held whole.
        if let Some((start, _)) = found.iter().find(|(_, stop)| *stop > end) {
            end = end.min(*start);
        }
        self.held = text.split_off(end);
        if found.is_empty() {
            return text;
        }
        let (mut clean, mut copied) = (Vec::new(), 0);
        for (start, stop) in found.into_iter().take_while(|(start, _)| *start < end) {
            if start >= copied {
                clean.extend(&text[copied..start]);
                clean.extend(REPLACEMENT);
            }
            copied = copied.max(stop.min(end));
        }
        clean.extend(&text[copied..]);
        clean
    }
}

/// What is secret in one line: the value after `=` or `: `, with and without a trailing comment.
fn values(line: &str) -> Vec<&str> {
    let line = line.trim();
    let setting = line.split_once('=').or_else(|| line.split_once(": "));
    let value = match setting {
        // Base64 ends in `=` too.
        Some((name, value)) if !value.trim_matches('=').is_empty() || name.chars().all(|c| !c.is_lowercase()) => value,
        _ if line.starts_with('#') => "",
        _ => line,
    };
    let bare = value.split(" #").next().unwrap_or(value);
    let mut values =
        Vec::from([value, bare].map(|value| value.trim().trim_end_matches(',').trim_matches(['"', '\'', '`'])));
    values.dedup();
    values
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_secret_is_removed_wherever_the_stream_is_cut() {
        let text = b"a hush-4821-abcdef b hush-4821-abcdef-longer c hush-48";
        for size in 1..text.len() {
            let mut redactor = Redactor::default();
            ["hush-4821-abcdef", "hush-4821-abcdef-longer", "short"]
                .into_iter()
                .for_each(|secret| redactor.add(secret));
            let mut clean: Vec<u8> = text.chunks(size).flat_map(|chunk| redactor.push(chunk)).collect();
            clean.extend(redactor.finish());
            assert_eq!(String::from_utf8_lossy(&clean), "a [redacted] b [redacted] c hush-48", "in chunks of {size}");
        }
    }

    #[test]
    fn values_are_found_as_people_write_them() {
        let cases: [(&str, &[&str]); 7] = [
            ("export TOKEN='abc'\r", &["abc"]),
            ("URL = \"a=b\" # staging", &["a=b\" # staging", "a=b"]),
            ("# OLD=abc", &["abc"]),
            ("# a long comment", &[""]),
            ("A_LONG_EMPTY_SETTING=", &[""]),
            ("  \"key\": \"abc\",", &["abc"]),
            ("c2VjcmV0IGtleQ==", &["c2VjcmV0IGtleQ=="]),
        ];
        for (line, expected) in cases {
            assert_eq!(values(line), expected, "{line}");
        }
    }
}
