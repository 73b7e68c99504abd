//! Searching the lines of listed files, in process on ripgrep's libraries.

use std::fs::File;
use std::io::{self, Cursor, Read};
use std::ops::Range;
use std::path::Path;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::thread;

use grep_matcher::Matcher;
use grep_regex::RegexMatcher;
use grep_searcher::{BinaryDetection, Searcher, SearcherBuilder, Sink, SinkContext, SinkMatch};
use lanyard_host::open::Folder;
use lanyard_host::secrets::may_hold_keys;
use lanyard_host::{Redactor, Secrets};
use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

use super::Skip;
use super::listing::Listed;
use super::pattern::Pattern;

const FILES_PER_BATCH: usize = 64;
/// A longer file is searched as a stream.
const HEAD_BYTES: usize = 64 << 10;
const LONGEST_LINE: usize = 256 << 20;
/// Of a longer line, the part around the match is shown.
const SHOWN_BYTES: usize = 400;
const SHOWN_BEFORE_MATCH: usize = 150;

#[derive(Clone, Copy, PartialEq)]
pub enum Wanted {
    Lines { before: usize, after: usize },
    Names,
    Counts,
}

pub struct Request<'a> {
    pub pattern: &'a Pattern,
    pub wanted: Wanted,
    /// Looks for the lines that do not match.
    pub invert: bool,
    /// The search may stop once it has more matches than this, or for names and counts more files.
    pub limit: usize,
    /// As in ripgrep, a file that was named is searched even if it looks binary.
    pub is_one_file: bool,
    pub cancel: &'a CancellationToken,
}

#[derive(Default)]
pub struct Findings {
    /// In the order of the listing.
    pub files: Vec<Hits>,
    pub skipped: Vec<(Skip, usize)>,
    /// These are matches of the pattern's alternative.
    pub is_alternative: bool,
    /// The files in which only the alternative matches.
    near_misses: Vec<usize>,
    /// What [`Request::limit`] is about.
    total: usize,
}

pub struct Hits {
    /// Its place in the listing.
    pub file: usize,
    pub count: usize,
    pub lines: Vec<Line>,
}

pub struct Line {
    pub number: u64,
    pub text: String,
    pub role: Role,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    Match,
    /// A further line of a match that spans several.
    Continuation,
    Context,
}

pub fn search(request: &Request, files: &[Listed]) -> Findings {
    let all: Vec<usize> = (0..files.len()).collect();
    let found = search_some(request, files, &all);
    match &request.pattern.alternative {
        Some(alternative) if found.files.is_empty() && !found.near_misses.is_empty() => {
            let pattern = Pattern { matcher: alternative.clone(), alternative: None, ..request.pattern.clone() };
            let second = search_some(&Request { pattern: &pattern, ..*request }, files, &found.near_misses);
            Findings { is_alternative: !second.files.is_empty(), files: second.files, ..found }
        }
        _ => found,
    }
}

/// Batches are handed out in order and always finished, so the first hits are the same on every run.
fn search_some(request: &Request, files: &[Listed], chosen: &[usize]) -> Findings {
    let (next, all) = (AtomicUsize::new(0), Mutex::new(Findings::default()));
    let work = || {
        let mut reader = Reader::new(request);
        while all.lock().total <= request.limit && !request.cancel.is_cancelled() {
            let Some(batch) = chosen.chunks(FILES_PER_BATCH).nth(next.fetch_add(1, Relaxed)) else { break };
            let mut found = Findings::default();
            for &index in batch {
                if found.total <= request.limit && reader.search(&files[index], index, &mut found).is_err() {
                    found.skipped.push((Skip::Unreadable, index));
                }
            }
            let mut all = all.lock();
            all.total += found.total;
            all.files.append(&mut found.files);
            all.skipped.append(&mut found.skipped);
            all.near_misses.append(&mut found.near_misses);
            // The alternative matters only as long as nothing has been found.
            reader.alternative.take_if(|_| all.total > 0);
        }
    };
    thread::scope(|scope| {
        for _ in 1..lanyard_host::threads_for(chosen.len() / FILES_PER_BATCH) {
            scope.spawn(work);
        }
        work();
    });
    let mut found = all.into_inner();
    found.files.sort_unstable_by_key(|hits| hits.file);
    found.near_misses.sort_unstable();
    found
}

/// One thread's means of searching. In a tree of small files the time goes to system calls, so a file
/// is opened through its folder and read in one piece.
struct Reader<'a> {
    request: &'a Request<'a>,
    searcher: Searcher,
    /// Each thread has its own matchers, as sharing one makes them wait for its scratch space.
    matcher: RegexMatcher,
    alternative: Option<RegexMatcher>,
    secrets: Secrets,
    /// The folder of the last file, and the one above that.
    folder: Option<(&'a Path, Folder)>,
    above: Option<(&'a Path, Folder)>,
    head: Vec<u8>,
}

impl<'a> Reader<'a> {
    fn new(request: &'a Request<'a>) -> Self {
        let mut builder = SearcherBuilder::new();
        builder.binary_detection(if request.is_one_file {
            BinaryDetection::convert(0)
        } else {
            BinaryDetection::quit(0)
        });
        builder.heap_limit(Some(LONGEST_LINE)).multi_line(request.pattern.spans_lines).invert_match(request.invert);
        if let Wanted::Lines { before, after } = request.wanted {
            builder.before_context(before).after_context(after);
        }
        Self {
            request,
            searcher: builder.build(),
            matcher: request.pattern.matcher.clone(),
            alternative: request.pattern.alternative.clone().filter(|_| !request.invert),
            secrets: Secrets::known(),
            folder: None,
            above: None,
            head: vec![0; HEAD_BYTES],
        }
    }

    fn search(&mut self, listed: &'a Listed, index: usize, found: &mut Findings) -> io::Result<()> {
        let mut file = self.open(listed.real_path())?;
        if may_hold_keys(listed.real_path()) {
            Secrets::register_keys_in(listed.real_path());
            self.secrets = Secrets::known();
        }
        let mut length = file.read(&mut self.head)?;
        // Where the index confirms the size, the read that finds the end can be saved.
        let mut is_whole = listed.size == Some(length as u64);
        while !is_whole && length < HEAD_BYTES {
            let more = file.read(&mut self.head[length..])?;
            (length, is_whole) = (length + more, more == 0);
        }
        let (head, is_whole) = (&self.head[..length], is_whole && length < HEAD_BYTES);
        let is_utf16 = head.starts_with(b"\xff\xfe") || head.starts_with(b"\xfe\xff");
        let is_binary = !is_utf16 && memchr::memchr(0, head).is_some();
        let has_secret = self.secrets.are_in(head);
        let is_plain = is_whole && !is_utf16 && !is_binary && !has_secret;
        if is_whole && is_binary && !has_secret && !self.request.is_one_file {
            found.skipped.extend((self.matcher.is_match(head) == Ok(true)).then_some((Skip::BinaryMatch, index)));
            return Ok(());
        }

        let hits = Hits { file: index, count: 0, lines: Vec::new() };
        let mut sink = Collector { request: self.request, matcher: &self.matcher, hits, met_binary: false };
        if is_plain {
            self.searcher.search_slice(&self.matcher, head, &mut sink)?;
        } else {
            let clean =
                Redacted { source: head.chain(file), redactor: self.secrets.redactor(), ready: Cursor::default() };
            self.searcher.search_reader(&self.matcher, clean, &mut sink)?;
        }
        let Collector { hits, met_binary, .. } = sink;
        if met_binary && !self.request.is_one_file {
            found.skipped.push((if hits.count > 0 { Skip::BinaryMatch } else { Skip::LargeBinary }, index));
        } else if hits.count > 0 {
            found.total += if matches!(self.request.wanted, Wanted::Lines { .. }) { hits.count } else { 1 };
            found.files.push(hits);
        } else {
            let may_differ = !self.request.pattern.is_plain_ascii || !head.is_ascii();
            // A file that is not at hand as text has to be read again.
            let is_near =
                |alternative: &RegexMatcher| !is_plain || (may_differ && alternative.is_match(head) == Ok(true));
            if self.alternative.as_ref().is_some_and(is_near) {
                found.near_misses.push(index);
            }
            if !self.request.pattern.is_ascii
                && !is_utf16
                && str::from_utf8(head).is_err_and(|error| error.error_len().is_some())
            {
                found.skipped.push((Skip::NotUtf8, index));
            }
        }
        Ok(())
    }

    /// No link is followed: the listing has resolved and judged those that it met.
    fn open(&mut self, path: &'a Path) -> io::Result<File> {
        let (parent, name) = path.parent().zip(path.file_name()).ok_or(io::ErrorKind::NotFound)?;
        let above = &mut self.above;
        let open = || match parent.parent().zip(parent.file_name()) {
            Some((outer, name)) => reuse(above, outer, || Folder::open(outer))?.folder(name),
            None => Folder::open(parent),
        };
        reuse(&mut self.folder, parent, open)?.entry(name)
    }
}

/// The folder at `path`, which is opened only if `held` is another.
fn reuse<'a, 'held>(
    held: &'held mut Option<(&'a Path, Folder)>,
    path: &'a Path,
    open: impl FnOnce() -> io::Result<Folder>,
) -> io::Result<&'held Folder> {
    let folder = match held.take().filter(|(known, _)| known.as_os_str() == path.as_os_str()) {
        Some(same) => same,
        None => (path, open()?),
    };
    Ok(&held.insert(folder).1)
}

/// Secrets go before the search. Otherwise a series of patterns could spell one out, and cutting a long line
/// could leave half of one.
struct Redacted<R> {
    source: R,
    redactor: Redactor,
    ready: Cursor<Vec<u8>>,
}

impl<R: Read> Read for Redacted<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        loop {
            let given = self.ready.read(buffer)?;
            if given > 0 {
                return Ok(given);
            }
            match self.source.read(buffer)? {
                0 => {
                    self.ready = Cursor::new(self.redactor.finish());
                    return self.ready.read(buffer);
                }
                length => self.ready = Cursor::new(self.redactor.push(&buffer[..length])),
            }
        }
    }
}

struct Collector<'a> {
    request: &'a Request<'a>,
    matcher: &'a RegexMatcher,
    hits: Hits,
    met_binary: bool,
}

impl Collector<'_> {
    fn push(&mut self, number: u64, line: &str, role: Role) {
        let is_long = line.len() > SHOWN_BYTES && role != Role::Context;
        let found = is_long.then(|| self.matcher.find(line.as_bytes()).ok().flatten()).flatten();
        let start = found.map_or(0, |found| found.start().saturating_sub(SHOWN_BEFORE_MATCH));
        let text = excerpt(line, line.floor_char_boundary(start)..line.floor_char_boundary(start + SHOWN_BYTES));
        self.hits.lines.push(Line { number, text, role });
    }
}

impl Sink for Collector<'_> {
    type Error = io::Error;

    fn matched(&mut self, _: &Searcher, found: &SinkMatch<'_>) -> io::Result<bool> {
        self.hits.count += 1;
        let Wanted::Lines { .. } = self.request.wanted else { return Ok(self.request.wanted == Wanted::Counts) };
        let first = found.line_number().unwrap_or(1);
        for (number, line) in (first..).zip(String::from_utf8_lossy(found.bytes()).lines()) {
            self.push(number, line, if number == first { Role::Match } else { Role::Continuation });
        }
        Ok(self.hits.count <= self.request.limit)
    }

    fn context(&mut self, _: &Searcher, context: &SinkContext<'_>) -> io::Result<bool> {
        let text = String::from_utf8_lossy(context.bytes());
        self.push(context.line_number().unwrap_or(1), text.lines().next().unwrap_or_default(), Role::Context);
        Ok(true)
    }

    fn binary_data(&mut self, _: &Searcher, _: u64) -> io::Result<bool> {
        self.met_binary = true;
        Ok(true)
    }
}

/// Says where the part starts, in the terms that `read` takes for going on from there.
fn excerpt(line: &str, part: Range<usize>) -> String {
    let start = match line[..part.start].chars().count() {
        0 => String::new(),
        skipped => format!("[from column {}] …", skipped + 1),
    };
    format!("{start}{}{}", &line[part.clone()], if part.end < line.len() { "…" } else { "" })
}
