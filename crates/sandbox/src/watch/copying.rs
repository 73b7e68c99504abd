//! Which files a `cp` or `install` is going to read, going by its arguments.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use lanyard_policy::normalize;
use lanyard_protocol::path::PathExt;

/// The short options, of either program, that are followed by a value.
const WITH_VALUE: [char; 5] = ['t', 'm', 'o', 'g', 'S'];

#[derive(Default)]
pub(super) struct Copying {
    sources: Vec<PathBuf>,
    is_recursive: bool,
}

impl Copying {
    pub(super) fn parse(arguments: &[OsString], directory: &Path) -> Self {
        let (mut copying, mut has_target) = (Self::default(), false);
        let mut words = arguments.iter().skip(1);
        while let Some(word) = words.next() {
            let text = word.to_str().unwrap_or_default();
            if let Some(long) = text.strip_prefix("--") {
                copying.is_recursive |= long == "recursive" || long == "archive";
                has_target |= long.starts_with("target-directory");
                if long == "target-directory" {
                    words.next();
                }
            } else if let Some(short) = text.strip_prefix('-') {
                let (flags, valued) = short.split_at(short.find(WITH_VALUE).unwrap_or(short.len()));
                copying.is_recursive |= flags.contains(['r', 'R', 'a']);
                has_target |= valued.starts_with('t');
                if valued.len() == 1 {
                    words.next();
                }
            } else {
                copying.sources.push(normalize(&directory.join(word)));
            }
        }
        if !has_target {
            copying.sources.pop();
        }
        copying
    }

    pub(super) fn reads(&self, file: &Path) -> bool {
        self.sources.iter().any(|source| file == source || (self.is_recursive && file.is_in(source)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_sources_are_read() {
        let cases = [
            ("cp api/.env copy", true),
            ("cp -pR api copy", true),
            ("cp --archive --target-directory=copy api", true),
            ("cp -rtcopy api", true),
            ("install -m 600 api/.env copy", true),
            ("cp api copy", false),
            ("cp -r src api", false),
            ("cp -r --target-directory api src", false),
            ("cp -rt api src docs", false),
            ("install -d api docs", false),
        ];
        for (line, expected) in cases {
            let arguments: Vec<_> = line.split(' ').map(OsString::from).collect();
            assert_eq!(Copying::parse(&arguments, Path::new("/p")).reads(Path::new("/p/api/.env")), expected, "{line}");
        }
    }
}
