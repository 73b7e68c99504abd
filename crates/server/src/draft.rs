//! A prompt put together from the pieces that HTTP clients and editors send.

use base64::prelude::{BASE64_STANDARD, Engine};
use lanyard_protocol::command::{Input, PromptOptions};
use lanyard_protocol::text::headline;
use lanyard_protocol::{Attachment, Result};
use percent_encoding::percent_decode_str;
use url::Url;

use crate::api::invalid;

#[derive(Default)]
pub struct Draft {
    pub text: String,
    pub options: PromptOptions,
}

impl Draft {
    pub fn add_paragraph(&mut self, text: &str) {
        if !self.text.is_empty() {
            self.text.push_str("\n\n");
        }
        self.text.push_str(text);
    }

    /// A `file:` URL is read by the engine, under the `read` rules. Nothing is ever fetched.
    pub fn add_url(&mut self, name: &str, url: &str) -> Result<()> {
        if let Some((kind, data)) = url.strip_prefix("data:").and_then(|rest| rest.split_once(',')) {
            let mime = kind.split(';').next().unwrap_or_default();
            if kind.ends_with(";base64") {
                return self.add_base64(name, mime, data);
            }
            self.add_content(name, &percent_decode_str(data).decode_utf8_lossy());
            return Ok(());
        }
        let unusable = || invalid(format!("Cannot attach `{}`. Give a file: or data: URL.", headline(url, 80)));
        let url = Url::parse(url).ok().filter(|url| url.scheme() == "file").ok_or_else(unusable)?;
        let path = url.to_file_path().map_err(|()| unusable())?;
        let line =
            |name: &str| url.query_pairs().find(|(key, _)| key == name).and_then(|(_, line)| line.parse::<u64>().ok());
        if let Some(start) = line("start") {
            let end = line("end").unwrap_or(start);
            self.options.notes.push(format!("The user points at lines {start} to {end} of {}.", path.display()));
        }
        self.options.files.push(path);
        Ok(())
    }

    pub fn add_base64(&mut self, name: &str, mime: &str, base64: &str) -> Result<()> {
        let bytes =
            BASE64_STANDARD.decode(base64).map_err(|error| invalid(format!("{name} is not Base64: {error}")))?;
        if Attachment::IMAGE_TYPES.contains(&mime) || mime == "application/pdf" {
            self.options.attachments.push(Attachment { name: name.into(), mime: mime.into(), base64: base64.into() });
        } else if bytes.contains(&0) {
            return Err(invalid(format!(
                "Cannot attach {name} ({mime}). Models read text, PDF, PNG, JPEG, GIF and WebP."
            )));
        } else {
            self.add_content(name, &String::from_utf8_lossy(&bytes));
        }
        Ok(())
    }

    /// Text that the client has read itself, such as an editor's unsaved buffer.
    pub fn add_content(&mut self, name: &str, text: &str) {
        self.options.notes.push(format!("The user attached {name}:\n{text}"));
    }

    pub fn finish(self) -> (Input, PromptOptions) {
        (Input::Text { text: self.text }, self.options)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn urls_become_files_notes_or_attachments() {
        let mut draft = Draft::default();
        for url in [
            "file:///p/my%20a.rs?start=3&end=5",
            "data:text/plain;base64,aGk=",
            "data:,a%20b",
            "data:image/png;base64,AAAA",
        ] {
            draft.add_url("x", url).unwrap();
        }
        assert_eq!(draft.options.files, [std::path::Path::new("/p/my a.rs")]);
        let notes =
            ["The user points at lines 3 to 5 of /p/my a.rs.", "The user attached x:\nhi", "The user attached x:\na b"];
        assert_eq!(draft.options.notes, notes);
        assert_eq!(draft.options.attachments[0].mime, "image/png");
    }

    #[test]
    fn what_no_model_can_read_is_refused() {
        for url in [
            "https://example.com/a.png",
            "a.txt",
            "file://host/a",
            "data:image/png;base64,!",
            "data:audio/wav;base64,AAAA",
        ] {
            assert!(Draft::default().add_url("x", url).is_err(), "{url}");
        }
    }
}
