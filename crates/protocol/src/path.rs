//! Quick comparisons of absolute paths.
//!
//! The standard library parses both paths anew for each comparison. The sandbox makes dozens of comparisons for each
//! file that a command opens, while the command waits. So these look at the bytes.

use std::cmp::Ordering;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

pub trait PathExt {
    /// As [`Path::starts_with`].
    fn is_in(&self, folder: impl AsRef<Path>) -> bool;

    /// As [`Path::strip_prefix`].
    fn below(&self, folder: &Path) -> Option<&Path>;

    /// As [`Path::ancestors`], for a path that [`is_spelt_plainly`].
    fn upward(&self) -> impl Iterator<Item = &Path>;

    /// The names between the slashes.
    fn names(&self) -> impl Iterator<Item = &OsStr>;

    fn has_name(&self, wanted: &str) -> bool {
        self.names().any(|name| name == wanted)
    }
}

impl PathExt for Path {
    fn is_in(&self, folder: impl AsRef<Path>) -> bool {
        self.below(folder.as_ref()).is_some()
    }

    fn below(&self, folder: &Path) -> Option<&Path> {
        let (own, other) = (bytes_of(self), bytes_of(folder));
        let shared = shared_length(own, other);
        let is_in_a_name = |rest: &[u8]| !matches!(rest, [] | [b'/', ..] | [b'.'] | [b'.', b'/', ..]);
        match (&own[shared..], &other[shared..]) {
            ([b'/', rest @ ..], []) if is_in_a_name(rest) && !matches!(rest, [.., b'/'] | [.., b'/', b'.']) => {
                Some(path_of(rest))
            }
            (ours, theirs) if is_in_a_name(ours) && is_in_a_name(theirs) => None,
            // The two part at the edge of a name, where a doubled slash or a `.` could mislead.
            _ => self.strip_prefix(folder).ok(),
        }
    }

    fn upward(&self) -> impl Iterator<Item = &Path> {
        std::iter::successors(Some(bytes_of(self)), |path| folder_before(path, path.len())).map(path_of)
    }

    fn names(&self) -> impl Iterator<Item = &OsStr> {
        bytes_of(self).split(|byte| *byte == b'/').filter(|name| !matches!(*name, b"" | b".")).map(OsStr::from_bytes)
    }
}

/// Whether a path has no `.`, `..`, doubled slash or slash at the end.
pub fn is_spelt_plainly(path: &Path) -> bool {
    let bytes = path.as_os_str().as_bytes();
    let mut names = bytes.strip_prefix(b"/").unwrap_or(bytes).split(|byte| *byte == b'/');
    matches!(bytes, b"" | b"/") || names.all(|name| !matches!(name, b"" | b"." | b".."))
}

/// A map from absolute paths, in which a folder comes just before all that is in it. Debug builds check that each
/// path that is looked up [`is_spelt_plainly`].
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct PathMap<T>(Vec<(PathBuf, T)>);

impl<T> Default for PathMap<T> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<T> PathMap<T> {
    pub fn len(&self) -> usize {
        self.0.len()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn get(&self, path: &Path) -> Option<&T> {
        self.search(bytes_of(path)).ok().map(|place| &self.0[place].1)
    }

    pub fn contains_key(&self, path: &Path) -> bool {
        self.get(path).is_some()
    }

    /// The entry for `path`, or else for the nearest folder above it.
    pub fn deepest(&self, path: &Path) -> Option<(&Path, &T)> {
        let mut wanted = bytes_of(path);
        loop {
            let place = self.search(wanted).map_or_else(|next| next.checked_sub(1), Some)?;
            let (before, value) = &self.0[place];
            if path.is_in(before) {
                return Some((before, value));
            }
            // An entry for any folder below the one that the two share would have been sorted between them.
            wanted = folder_before(wanted, shared_length(wanted, bytes_of(before)))?;
        }
    }

    /// The entries strictly below `folder`.
    pub fn below<'a>(&'a self, folder: &'a Path) -> impl Iterator<Item = (&'a PathBuf, &'a T)> {
        let first = self.search(bytes_of(folder)).map_or_else(|next| next, |own| own + 1);
        self.iter().skip(first).take_while(move |(path, _)| path.is_in(folder))
    }

    pub fn iter(&self) -> impl DoubleEndedIterator<Item = (&PathBuf, &T)> {
        self.0.iter().map(|(path, value)| (path, value))
    }

    pub fn iter_mut(&mut self) -> impl Iterator<Item = (&PathBuf, &mut T)> {
        self.0.iter_mut().map(|(path, value)| (&*path, value))
    }

    pub fn keys(&self) -> impl Iterator<Item = &PathBuf> {
        self.0.iter().map(|(path, _)| path)
    }

    pub fn values(&self) -> impl Iterator<Item = &T> {
        self.0.iter().map(|(_, value)| value)
    }

    /// A key that is not spelt plainly is respelt, since no path would be found in it.
    pub fn insert(&mut self, path: PathBuf, value: T) {
        let path = if is_spelt_plainly(&path) { path } else { path.components().collect() };
        match self.search(bytes_of(&path)) {
            Ok(place) => self.0[place].1 = value,
            Err(place) => self.0.insert(place, (path, value)),
        }
    }

    pub fn retain(&mut self, mut keep: impl FnMut(&Path, &T) -> bool) {
        self.0.retain(|(path, value)| keep(path, value));
    }

    fn search(&self, wanted: &[u8]) -> Result<usize, usize> {
        debug_assert!(is_spelt_plainly(path_of(wanted)), "{:?} is not resolved", path_of(wanted));
        self.0.binary_search_by(|(path, _)| compare(bytes_of(path), wanted))
    }
}

impl<T> Extend<(PathBuf, T)> for PathMap<T> {
    fn extend<I: IntoIterator<Item = (PathBuf, T)>>(&mut self, entries: I) {
        entries.into_iter().for_each(|(path, value)| self.insert(path, value));
    }
}

impl<T> FromIterator<(PathBuf, T)> for PathMap<T> {
    fn from_iter<I: IntoIterator<Item = (PathBuf, T)>>(entries: I) -> Self {
        let mut map = Self::default();
        map.extend(entries);
        map
    }
}

impl<T, const N: usize> From<[(PathBuf, T); N]> for PathMap<T> {
    fn from(entries: [(PathBuf, T); N]) -> Self {
        Self::from_iter(entries)
    }
}

/// The order of [`Path`]. A slash comes before every other byte, so that `a/b` comes before `a-b`.
fn compare(a: &[u8], b: &[u8]) -> Ordering {
    let shared = shared_length(a, b);
    let next = |path: &[u8]| path.get(shared).map(|byte| (*byte != b'/', *byte));
    next(a).cmp(&next(b))
}

fn shared_length(a: &[u8], b: &[u8]) -> usize {
    let mut shared = 0;
    while let (Some(ours), Some(theirs)) = (a[shared..].first_chunk(), b[shared..].first_chunk()) {
        match u64::from_le_bytes(*ours) ^ u64::from_le_bytes(*theirs) {
            0 => shared += 8,
            difference => return shared + difference.trailing_zeros() as usize / 8,
        }
    }
    while a.get(shared).is_some_and(|byte| Some(byte) == b.get(shared)) {
        shared += 1;
    }
    shared
}

/// The deepest folder above `path` whose own path has at most `length` bytes.
fn folder_before(path: &[u8], length: usize) -> Option<&[u8]> {
    let slash = path.get(..=length).unwrap_or(path).iter().rposition(|byte| *byte == b'/')?;
    (path.len() > 1).then(|| &path[..slash.max(1)])
}

fn bytes_of(path: &Path) -> &[u8] {
    path.as_os_str().as_bytes()
}

fn path_of(bytes: &[u8]) -> &Path {
    Path::new(OsStr::from_bytes(bytes))
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use super::*;

    /// The names start alike, and have bytes on both sides of the slash.
    fn any_path(random: &mut fastrand::Rng) -> PathBuf {
        const NAMES: [&str; 6] = ["a", "a-b", "a.b", "ab", ".a", "a-long-name"];
        let depth = random.usize(..5);
        ["/"].into_iter().chain((0..depth).map(|_| NAMES[random.usize(..NAMES.len())])).collect()
    }

    #[test]
    fn every_answer_is_that_of_the_standard_library() {
        let mut random = fastrand::Rng::with_seed(1);
        for size in 0..200 {
            let entries = Vec::from_iter((0..size % 40).map(|value| (any_path(&mut random), value)));
            let (map, model) = (PathMap::from_iter(entries.clone()), BTreeMap::from_iter(entries));
            assert!(map.iter().eq(&model));
            for _ in 0..50 {
                let (path, other) = (any_path(&mut random), any_path(&mut random));
                assert_eq!(path.below(&other), path.strip_prefix(&other).ok());
                assert!(path.upward().eq(path.ancestors()) && path.names().eq(path.iter().skip(1)), "{path:?}");
                let deepest = path.ancestors().find_map(|above| Some((above, model.get(above)?)));
                assert_eq!(map.deepest(&path), deepest, "{path:?} in {model:?}");
                let below = model.iter().filter(|(inner, _)| inner.starts_with(&path) && **inner != path);
                assert!(map.below(&path).eq(below), "{path:?} in {model:?}");
            }
        }
    }

    #[test]
    fn a_path_is_found_in_its_folder_however_the_two_are_spelt() {
        let mut random = fastrand::Rng::with_seed(1);
        let mut any = || {
            (0..random.usize(..7)).fold("/".to_owned(), |path, _| path + ["/", "/", ".", "a", "b"][random.usize(..5)])
        };
        for _ in 0..50_000 {
            let (path, folder) = (PathBuf::from(any()), PathBuf::from(any()));
            let expected = path.strip_prefix(&folder).ok().map(Path::as_os_str);
            assert_eq!(path.below(&folder).map(Path::as_os_str), expected, "{path:?} in {folder:?}");
        }
    }

    #[test]
    fn a_key_is_found_however_it_was_spelt() {
        for spelt in ["/a/b/", "/a//b", "/a/./b"] {
            assert!(!is_spelt_plainly(Path::new(spelt)));
            assert!(PathMap::from_iter([(spelt.into(), ())]).contains_key(Path::new("/a/b")));
        }
    }
}
