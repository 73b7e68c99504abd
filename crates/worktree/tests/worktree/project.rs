use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;

use lanyard_protocol::{MessageId, OnConflict, Result, Session, SessionId, UndoReport};
use lanyard_worktree::{Changes, Direction, Extent, Journal, Options, Request, Turn, Witness, Worktree};
use tempfile::TempDir;

/// A small project is scanned for changes and a large one is watched, and both must behave alike.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Size {
    Small,
    Large,
}

pub const SIZES: [Size; 2] = [Size::Small, Size::Large];

/// Each path's mode and content, or a link's target.
pub type Picture = BTreeMap<PathBuf, (u32, String)>;

pub struct Project {
    pub root: PathBuf,
    pub data: PathBuf,
    pub worktree: Arc<Worktree>,
    pub session: SessionId,
    pub turns: Vec<Turn>,
    /// How many turns are not undone.
    pub done: usize,
    size: Size,
    _folder: Option<TempDir>,
}

impl Project {
    pub fn new(size: Size, setup: &str) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let [root, data] = ["project", "data"].map(|name| folder.path().canonicalize().unwrap().join(name));
        fs::create_dir(&root).unwrap();
        if size == Size::Large {
            // Enough folders for a second thread to list them.
            (0..20).for_each(|n| fs::create_dir_all(root.join(format!("padding/f{n}"))).unwrap());
            (0..140).for_each(|n| fs::write(root.join(format!("padding/f{}/{n}", n % 20)), "").unwrap());
        }
        let (worktree, session) = (Worktree::new(Options::default()), SessionId::generate());
        let mut project =
            Self { root, data, worktree, session, turns: Vec::new(), done: 0, size, _folder: Some(folder) };
        project.shell(setup);
        project.restart();
        project.session = project.new_session();
        project
    }

    /// The project that another process has made in `folder`.
    pub fn at(folder: &Path) -> Self {
        let [root, data] = ["project", "data"].map(|name| folder.join(name));
        let (worktree, session) = (Worktree::new(Options::default()), SessionId::generate());
        let mut project =
            Self { root, data, worktree, session, turns: Vec::new(), done: 0, size: Size::Small, _folder: None };
        project.restart();
        project
    }

    pub fn new_session(&self) -> SessionId {
        let session = Session::new(self.root.clone(), "build");
        self.worktree.store().save_session(&session).unwrap();
        session.id
    }

    pub fn options(&self) -> Options {
        Options {
            root: self.root.clone(),
            data: self.data.clone(),
            indexed: true,
            scans_only: self.size == Size::Small,
            snapshots: true,
            ignore: Vec::new(),
        }
    }

    /// As a new process would find things.
    pub fn restart(&mut self) {
        self.worktree = Worktree::new(self.options());
    }

    /// Runs a line as the user, and returns its output.
    pub fn shell(&self, line: &str) -> String {
        let commit = "commit() { git add -A && git -c user.name=t -c user.email=t@example.com commit -qm c \"$@\"; }";
        let mut command = Command::new("sh");
        command
            .args(["-ec", &format!("{commit}\n{line}")])
            .current_dir(&self.root)
            .env("GIT_CONFIG_GLOBAL", "/dev/null");
        let output = command.output().unwrap();
        assert!(output.status.success(), "{line}: {}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8_lossy(&output.stdout).into_owned()
    }

    pub fn new_turn(&mut self) -> Journal {
        self.turns.truncate(self.done);
        self.turns.push(vec![MessageId::generate()]);
        self.done += 1;
        self.journal()
    }

    pub fn journal(&self) -> Journal {
        self.worktree.journal(&self.session, &self.turns[self.done - 1][0])
    }

    /// Runs a line as the agent, in the current turn.
    pub fn command(&self, line: &str) -> Changes {
        let watch = self.journal().watch();
        self.shell(line);
        let changes = watch.finish();
        // As saving the step would.
        self.worktree.store().flush().unwrap();
        changes
    }

    /// A witness that has heard of changes to these paths.
    pub fn witness(&self, paths: &str) -> Witness {
        let witness = Witness::default();
        paths.split_whitespace().for_each(|path| witness.will_change(&self.root.join(path)));
        witness
    }

    pub fn turn(&mut self, line: &str) -> Changes {
        self.new_turn();
        self.command(line)
    }

    pub fn request(&self, point: usize, on_conflict: OnConflict) -> Request {
        Request {
            session: self.session.clone(),
            turns: self.turns[point.min(self.done)..point.max(self.done)].to_vec(),
            has_edits: false,
            direction: if point < self.done { Direction::Undo } else { Direction::Redo },
            extent: Extent::Files,
            preview: false,
            on_conflict,
            undone_from: self.turns.get(point).map(|turn| turn[0].clone()),
            todos: None,
        }
    }

    pub fn try_to_go_to(&mut self, point: usize, on_conflict: OnConflict) -> Result<UndoReport> {
        let report = self.worktree.reverse(&self.request(point, on_conflict))?.report;
        if report.applied {
            self.done = point;
        }
        Ok(report)
    }

    pub fn go_to(&mut self, point: usize, on_conflict: OnConflict) -> UndoReport {
        self.try_to_go_to(point, on_conflict).unwrap()
    }

    pub fn undo_git(&mut self, on_conflict: OnConflict) -> UndoReport {
        let (turns, direction, extent) = (self.turns[self.done..].to_vec(), Direction::Undo, Extent::Git);
        self.worktree
            .reverse(&Request { turns, direction, extent, ..self.request(self.done, on_conflict) })
            .unwrap()
            .report
    }

    pub fn undo(&mut self) -> UndoReport {
        self.go_to(self.done - 1, OnConflict::Stop)
    }

    pub fn redo(&mut self) -> UndoReport {
        self.go_to(self.done + 1, OnConflict::Stop)
    }

    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.root.join(name)).unwrap()
    }

    pub fn picture(&self) -> Picture {
        picture(&self.root)
    }

    pub fn stored_bytes(&self) -> u64 {
        let blobs = fs::read_dir(self.data.join("snapshots/contents")).into_iter().flatten();
        blobs.map(|blob| blob.unwrap().metadata().unwrap().len()).sum()
    }

    /// The files that there is a copy of in the baseline, apart from git's own.
    pub fn copied_files(&self) -> Vec<PathBuf> {
        let baseline = self.worktree.store().baseline().unwrap().into_iter();
        let copied =
            baseline.filter(|(path, entry)| entry.version.blob().is_some() && !path.iter().any(|it| it == ".git"));
        copied.map(|(path, _)| path).collect()
    }

    /// Each set-aside file's lines, after its name.
    pub fn set_aside(&self) -> String {
        self.shell("cd ../data/set-aside && grep -r '' . | cut -d/ -f3- | sort")
    }
}

pub fn picture(root: &Path) -> Picture {
    let (mut picture, mut folders) = (Picture::new(), vec![root.to_owned()]);
    while let Some(folder) = folders.pop() {
        for path in fs::read_dir(folder).into_iter().flatten().map(|entry| entry.unwrap().path()) {
            let metadata = path.symlink_metadata().unwrap();
            let content = match metadata.file_type() {
                _ if path.ends_with(".git") || path.ends_with("padding") => continue,
                kind if kind.is_symlink() => fs::read_link(&path).unwrap().display().to_string(),
                kind if kind.is_file() => fs::read(&path).unwrap().escape_ascii().to_string(),
                _ => {
                    folders.extend(metadata.is_dir().then(|| path.clone()));
                    String::new()
                }
            };
            picture.insert(path.strip_prefix(root).unwrap().to_owned(), (metadata.mode(), content));
        }
    }
    picture
}

/// Undo must give back the tree from before `line`, and redo the one from after it, each in a new process.
#[track_caller]
pub fn check_round_trip(project: &mut Project, line: &str) {
    let before = project.picture();
    assert_eq!(project.turn(line).notes, [""; 0], "{line}");
    let after = project.picture();
    assert_ne!(before, after, "{line}");
    project.restart();
    for _ in 0..2 {
        let report = project.undo();
        assert_eq!(project.picture(), before, "undo of {line}: {report:?}");
        let report = project.redo();
        assert_eq!(project.picture(), after, "redo of {line}: {report:?}");
    }
}
