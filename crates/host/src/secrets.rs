//! Takes known secrets out of output. This catches accidents, such as a test that prints its settings;
//! it cannot catch a command that encodes what it reads.

use std::io::Read;
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, LazyLock};

use memchr::memmem::Finder;
use parking_lot::Mutex;
use percent_encoding::percent_decode_str;

use crate::open;

/// Shorter settings, such as `true` or `localhost`, would be found all over ordinary output.
const SHORTEST_SETTING: usize = 12;
const LARGEST_SOURCE: u64 = 64 << 10;
const MOST_LINES: usize = 200;
/// A run of this many letters and digits, with some of each, is taken for a key whatever its name.
const SHORTEST_KEY: usize = 20;
const SECRET_ENDINGS: [&str; 8] = ["TOKEN", "PASSWORD", "PASSWD", "APIKEY", "_PASS", "_KEY", "_PAT", "_AUTH"];
/// `SECRETS_DIR` says where a secret is, and is none itself.
const PLACE_ENDINGS: [&str; 4] = ["_DIR", "_FILE", "_NAME", "_PATH"];
/// Files of settings that programs must be able to read unasked, and in which people also write keys.
pub const FILES_WITH_KEYS: [&str; 7] =
    [".envrc", ".envrc.local", ".npmrc", ".yarnrc.yml", ".pypirc", ".dev.vars", "master.key"];
const REPLACEMENT: &[u8] = b"[redacted]";

static KNOWN: LazyLock<Mutex<Secrets>> = LazyLock::new(Mutex::default);
static HAS_REDACTED: AtomicBool = AtomicBool::new(false);

/// Whether a credential's value is worth hiding. Servers that need no key are given words such as
/// `none` or `lm-studio`, which must not be blanked wherever they occur.
pub fn is_secret(value: &str) -> bool {
    value.len() >= 20 || (value.len() >= 8 && value.contains(|c: char| c.is_ascii_digit()))
}

pub fn may_hold_keys(file: &Path) -> bool {
    file.file_name().is_some_and(|name| FILES_WITH_KEYS.iter().any(|known| name == *known))
}

/// Whether a change to a file writes the mark that stands for a secret, which a model may copy from its results.
pub fn adds_redaction(before: &[u8], after: &[u8]) -> bool {
    let count = |text| memchr::memmem::find_iter(text, REPLACEMENT).count();
    HAS_REDACTED.load(Ordering::Relaxed) && count(after) > count(before)
}

/// A set of values to hide. Cheap to clone.
#[derive(Default, Clone)]
pub struct Secrets(Arc<Vec<Finder<'static>>>);

/// Takes secrets out of a stream, wherever the stream is cut.
#[derive(Default, Clone)]
pub struct Redactor {
    secrets: Secrets,
    /// The end of the stream so far, if it could be the start of a secret.
    held: Vec<u8>,
}

impl Secrets {
    /// Hides a key or token from now on, everywhere in this process. Call it where one is read or fetched.
    pub fn register(credential: &str) {
        if is_secret(credential) {
            KNOWN.lock().insert(credential);
        }
    }

    /// Registers the keys in `file`, if it is of a kind that [`may_hold_keys`].
    pub fn register_keys_in(file: &Path) {
        if may_hold_keys(file) {
            let text = read_settings(file);
            KNOWN.lock().add_keys(&text, "");
        }
    }

    /// All that has been registered so far.
    pub fn known() -> Self {
        KNOWN.lock().clone()
    }

    /// Adds to this set alone a setting that may be secret, such as a value from `.env`.
    pub fn add(&mut self, setting: &str) {
        if setting.chars().count() >= SHORTEST_SETTING && !is_local_address(setting) {
            self.insert(setting);
        }
    }

    /// Adds to this set alone the key or password in a variable, going by its name or by its place in a URL.
    /// That may be shorter than other settings.
    pub fn add_variable(&mut self, name: &str, value: &str) {
        let Some(credential) = secret_part(name, value) else { return };
        for form in [credential, &percent_decode_str(credential).decode_utf8_lossy()] {
            self.add_credential(form);
        }
    }

    /// Adds to this set alone a value that is known to be a key or a password.
    pub fn add_credential(&mut self, credential: &str) {
        if is_secret(credential) {
            self.insert(credential);
        }
        self.add(credential);
    }

    /// Adds a text of which nothing may be shown. Whole lines are added too, which covers a short value
    /// for as long as it stands next to its name.
    pub fn add_lines(&mut self, text: &str) {
        for line in text.lines().take(MOST_LINES) {
            self.add(line.trim());
            setting(line).1.into_iter().for_each(|value| self.add(value));
        }
    }

    /// Adds the values in a text of settings, apart from those that the `public` settings have too. Of any other
    /// text, such as a key, it adds the lines.
    pub fn add_values(&mut self, text: &str, public: &str) {
        for (name, value) in private_settings(text, public) {
            self.add(value);
            self.add_variable(name, value);
        }
    }

    /// The same for settings that are mostly no secret, so that only keys and passwords are added.
    pub fn add_keys(&mut self, text: &str, public: &str) {
        for (name, value) in private_settings(text, public).filter(|(name, value)| may_be_key(name, value)) {
            if has_key(value) {
                self.add(value);
            }
            self.add_variable(name, value);
        }
    }

    pub fn are_in(&self, bytes: &[u8]) -> bool {
        self.0.iter().any(|secret| secret.find(bytes).is_some())
    }

    /// Says whether anything was taken out.
    pub fn redact(&self, text: &mut String) -> bool {
        let found = self.are_in(text.as_bytes());
        if found {
            let (bytes, end) = (text.as_bytes().to_vec(), text.len());
            *text = String::from_utf8_lossy(&self.redactor().release(bytes, end)).into_owned();
        }
        found
    }

    pub fn redactor(&self) -> Redactor {
        Redactor { secrets: self.clone(), held: Vec::new() }
    }

    fn insert(&mut self, value: &str) {
        if !self.0.iter().any(|known| known.needle() == value.as_bytes()) {
            Arc::make_mut(&mut self.0).push(Finder::new(value).into_owned());
        }
    }
}

impl Redactor {
    /// What is added to these is taken out of the rest of the stream.
    pub fn secrets(&mut self) -> &mut Secrets {
        &mut self.secrets
    }

    /// Returns as much of the stream as is known to be clean.
    pub fn push(&mut self, bytes: &[u8]) -> Vec<u8> {
        let mut text = std::mem::take(&mut self.held);
        text.extend(bytes);
        let unfinished = |secret: &Finder<'_>| {
            let secret = secret.needle();
            (text.len().saturating_sub(secret.len() - 1)..text.len()).find(|at| secret.starts_with(&text[*at..]))
        };
        let end = self.secrets.0.iter().filter_map(unfinished).min().unwrap_or(text.len());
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
        let mut found: Vec<_> = self.secrets.0.iter().flat_map(places).collect();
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
                HAS_REDACTED.store(true, Ordering::Relaxed);
            }
            copied = copied.max(stop.min(end));
        }
        clean.extend(&text[copied..]);
        clean
    }
}

/// Whether a setting is only where a server on this machine listens, such as `http://localhost:3000`.
fn is_local_address(setting: &str) -> bool {
    let address = setting.split_once("://").map_or(setting, |(_, rest)| rest).trim_end_matches('/');
    let (host, port) = address.split_once(':').unwrap_or((address, "0"));
    matches!(host, "localhost" | "127.0.0.1" | "0.0.0.0") && port.parse::<u16>().is_ok()
}

/// The start of a file's text. It is empty for what cannot be read.
pub fn read_settings(path: &Path) -> String {
    let mut bytes = Vec::new();
    let file = open::real_path(path).and_then(|real| open::file(&real).ok());
    if file.is_some_and(|file| file.take(LARGEST_SOURCE).read_to_end(&mut bytes).is_err()) {
        bytes.clear();
    }
    String::from_utf8_lossy(&bytes).trim_start_matches('\u{feff}').to_owned()
}

fn secret_part<'a>(name: &str, value: &'a str) -> Option<&'a str> {
    let name = format!("_{}", name.to_ascii_uppercase());
    let is_named_so = name.contains("SECRET") || SECRET_ENDINGS.iter().any(|ending| name.ends_with(ending));
    let is_a_place = value.starts_with('/') || PLACE_ENDINGS.iter().any(|ending| name.ends_with(ending));
    if is_named_so && !is_a_place {
        return Some(value);
    }
    // The password in a URL such as `postgres://me:password@host/db`.
    let (login, _) = value.split_once("://")?.1.split('/').next()?.rsplit_once('@')?;
    Some(login.split_once(':')?.1).filter(|password| !is_reference(password))
}

/// A value such as that of `CACHE_KEY=user_preferences` is likely to stand in the project's code too.
fn may_be_key(name: &str, value: &str) -> bool {
    let is_words = value.chars().all(|c| c.is_ascii_lowercase() || "_-./:".contains(c)) && !value.contains("://");
    let name = name.to_ascii_uppercase();
    !is_reference(value) && (!is_words || name.contains("PASS") || name.contains("SECRET"))
}

/// Whether a value only says where to get it, as `${NPM_TOKEN}` and `$(pass show npm)` do.
fn is_reference(value: &str) -> bool {
    let is_name = |text: &str| text.chars().all(|c| c.is_ascii_uppercase() || c.is_ascii_digit() || c == '_');
    value.strip_prefix('$').is_some_and(|rest| rest.starts_with(['{', '(']) || is_name(rest))
}

fn has_key(value: &str) -> bool {
    let is_mixed = |run: &str| run.contains(|c: char| c.is_ascii_digit()) && run.contains(char::is_alphabetic);
    value.split(|c: char| !c.is_ascii_alphanumeric()).any(|run| run.len() >= SHORTEST_KEY && is_mixed(run))
}

fn private_settings<'a>(text: &'a str, public: &'a str) -> impl Iterator<Item = (&'a str, &'a str)> {
    let public: Vec<&str> = public.lines().flat_map(|line| setting(line).1).collect();
    let all = text.lines().map(setting).flat_map(|(name, values)| values.into_iter().map(move |value| (name, value)));
    all.filter(move |(_, value)| !public.contains(value))
}

/// The name in one line, and the value after `=` or `: `, with and without a trailing comment.
fn setting(line: &str) -> (&str, Vec<&str>) {
    let line = line.trim();
    let (name, value) = match line.split_once('=').or_else(|| line.split_once(": ")) {
        // Base64 ends in `=` too.
        Some((name, value)) if !value.trim_matches('=').is_empty() || name.chars().all(|c| !c.is_lowercase()) => {
            (name, value)
        }
        _ if line.starts_with('#') => ("", ""),
        _ => ("", line),
    };
    let bare = value.split(" #").next().unwrap_or(value);
    let mut values =
        Vec::from([value, bare].map(|value| value.trim().trim_end_matches(',').trim_matches(['"', '\'', '`'])));
    values.dedup();
    (name.split_whitespace().last().unwrap_or_default().trim_matches('"'), values)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_secret_is_removed_wherever_the_stream_is_cut() {
        let text = b"a hush-4821-abcdef b hush-4821-abcdef-longer c hush-48";
        for size in 1..text.len() {
            let mut secrets = Secrets::default();
            for setting in ["hush-4821-abcdef", "hush-4821-abcdef-longer", "short"] {
                secrets.add(setting);
            }
            let mut redactor = secrets.redactor();
            let mut clean: Vec<u8> = text.chunks(size).flat_map(|chunk| redactor.push(chunk)).collect();
            clean.extend(redactor.finish());
            assert_eq!(String::from_utf8_lossy(&clean), "a [redacted] b [redacted] c hush-48", "in chunks of {size}");
        }
    }

    #[test]
    fn a_local_address_is_no_secret_unless_it_holds_more() {
        let mut secrets = Secrets::default();
        let settings = ["http://localhost:3000", "http://localhost:3000/hook/abc", "redis://:pw@localhost:6379"];
        settings.into_iter().for_each(|setting| secrets.add(setting));
        assert_eq!(settings.map(|setting| secrets.are_in(setting.as_bytes())), [false, true, true]);
    }

    #[test]
    fn a_secret_is_known_by_its_variables_name_or_its_place_in_a_url() {
        let cases = [
            ("NPM_TOKEN", "abc", Some("abc")),
            ("AZURE_CLIENT_SECRET_VALUE", "abc", Some("abc")),
            ("PGPASSWORD", "abc", Some("abc")),
            ("stripe_key", "abc", Some("abc")),
            ("SSH_KEY", "/home/me/.ssh/id", None),
            ("DATABASE_URL", "postgres://me:p@ss@db/app", Some("p@ss")),
            ("HOMEPAGE", "https://example.com/a:b@c", None),
            ("KEYBOARD", "us", None),
        ];
        for (name, value, expected) in cases {
            assert_eq!(secret_part(name, value), expected, "{name}");
        }
    }

    #[test]
    fn what_is_taken_from_settings_depends_on_whether_all_of_them_are_private() {
        // Each line, a text that a program might print, and whether it is hidden as a value and as a key.
        let cases = [
            ("DB_PASSWORD=hunter2pw", "hunter2pw", [true, true]),
            ("export KEY='hunter2pw' # mine", "hunter2pw", [true, true]),
            ("DB_PASSWORD=postgres", "postgres", [false, false]),
            ("USE_TOKEN=true", "true", [false, false]),
            ("CACHE_KEY=user_preferences", "user_preferences", [true, false]),
            ("SECRETS_DIR=config/secrets", "config/secrets", [true, false]),
            ("DB=postgres://app:p%40ss-w0rd@db/app", "p%40ss-w0rd", [true, true]),
            ("DB=postgres://app:p%40ss-w0rd@db/app", "p@ss-w0rd", [true, true]),
            ("//r.test/:_authToken=npm_4821abcd", "npm_4821abcd", [true, true]),
            ("HOOK=https://h.test/a1b2c3d4e5f6g7h8i9j0", "https://h.test/a1b2c3d4e5f6g7h8i9j0", [true, true]),
            ("//r.test/:_authToken=${NPM_TOKEN}", "${NPM_TOKEN}", [true, false]),
            ("API=https://api.example.com", "https://api.example.com", [true, false]),
            ("SECRET=as-in-the-template", "as-in-the-template", [false, false]),
        ];
        for (line, printed, expected) in cases {
            let is_hidden = [Secrets::add_values, Secrets::add_keys].map(|add| {
                let mut secrets = Secrets::default();
                add(&mut secrets, line, "SECRET=as-in-the-template");
                secrets.are_in(printed.as_bytes())
            });
            assert_eq!(is_hidden, expected, "{line}");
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
            assert_eq!(setting(line).1, expected, "{line}");
        }
    }
}
