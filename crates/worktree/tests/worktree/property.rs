//! Random mixes of the agent's edits, its commands and the user's edits. `LANYARD_TEST_SEEDS` runs more.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::PathBuf;

use fastrand::Rng;
use lanyard_protocol::OnConflict;

use crate::project::{Picture, Project, SIZES, picture};

const PATHS: [&str; 9] = ["a", "b", "c", "d", "d/a", "d/e", "d/e/a", "x", "x/local.db"];

#[test]
fn undo_and_redo_are_exact_and_lose_nothing_of_the_users() {
    let seeds = std::env::var("LANYARD_TEST_SEEDS").map_or(30, |seeds| seeds.parse().unwrap());
    // The listed seeds restore a file whose folder the user has removed or replaced.
    for seed in (0..seeds).chain([66, 175, 231, 551, 651, 817]) {
        println!("seed {seed}");
        let files = "mkdir -p d/e; echo '*.db' > .gitignore; for name in a b d/a d/e/a; do echo $name > $name; done";
        let git = if seed % 4 < 2 { "git init -q; commit" } else { "" };
        let project = Project::new(SIZES[seed as usize % 2], &format!("{files}; {git}"));
        let mut play = Play { project, rng: Rng::with_seed(seed), serial: 0, untouched: Vec::new() };
        (0..40).for_each(|_| play.next());
    }
}

struct Play {
    project: Project,
    rng: Rng,
    serial: u32,
    /// The tree before each turn, until the user changes something.
    untouched: Vec<Option<Picture>>,
}

impl Play {
    fn next(&mut self) {
        let roll = if self.project.done == 0 { 0 } else { self.rng.u8(..14) };
        match roll {
            0..3 => self.start_turn(),
            3..9 if self.project.done < self.project.turns.len() => self.start_turn(),
            3..6 => self.edit(),
            6..9 => {
                let watch = self.project.journal().watch();
                (0..self.rng.u8(1..4)).for_each(|_| self.change("command"));
                watch.finish();
            }
            9..11 => {
                self.change("user");
                self.untouched.fill(None);
            }
            11 => self.project.restart(),
            _ => self.rewind(),
        }
    }

    fn start_turn(&mut self) {
        self.untouched.truncate(self.project.done);
        self.untouched.push(Some(self.project.picture()));
        self.project.new_turn();
        println!("turn {}", self.project.done);
    }

    fn edit(&mut self) {
        let (path, text, journal) = (self.path(), self.text("edit"), self.project.journal());
        // Where a folder or a link is in the way, it must fail and change nothing.
        let (old, before) = (fs::read(&path).ok(), self.project.picture());
        let result = match old {
            Some(old) if self.rng.u8(..4) == 0 => journal.remove(&path, &old),
            old => journal.write(&path, old.as_deref(), text.as_bytes()),
        };
        println!("{text}: {:?} {result:?}", path.strip_prefix(&self.project.root));
        assert_eq!(result.is_ok(), self.project.picture() != before, "{result:?}");
    }

    /// Many of these fail, for what is or is not there, which is as good a change as any.
    fn change(&mut self, author: &str) {
        let (path, other, text) = (self.path(), self.path(), self.text(author));
        let kind = self.rng.u8(..10);
        println!(
            "{text}: change {kind} of {:?}, {:?}",
            path.strip_prefix(&self.project.root),
            other.strip_prefix(&self.project.root)
        );
        let _ = match kind {
            0..4 if !path.is_symlink() => fs::write(path, text),
            0..5 => fs::remove_file(&path).or_else(|_| fs::remove_dir_all(&path)),
            5 | 6 => fs::rename(path, other),
            7 => fs::create_dir_all(path),
            8 => symlink("nowhere", path),
            _ => fs::set_permissions(path, fs::Permissions::from_mode([0o700, 0o755, 0o750][self.rng.usize(..3)])),
        };
    }

    fn rewind(&mut self) {
        let (done, point) = (self.project.done, self.rng.usize(..self.project.done));
        let on_conflict = [OnConflict::Stop, OnConflict::Skip, OnConflict::Overwrite][self.rng.usize(..3)];
        let before = self.project.picture();
        let report = self.project.go_to(point, on_conflict);
        println!("undo from {done} to {point}, {on_conflict:?}: {:?}", report.conflicts);
        let after = self.project.picture();
        if let Some(expected) = &self.untouched[point] {
            assert_eq!((&after, &report.conflicts), (expected, &Vec::new()));
        }
        if !report.applied {
            return assert_eq!(after, before);
        }

        let aside = picture(&self.project.data.join("set-aside"));
        for (_, text) in before.values().filter(|(_, text)| text.starts_with("user")) {
            assert!(after.values().chain(aside.values()).any(|(_, kept)| kept == text), "{text} is lost: {report:?}");
        }
        if self.rng.u8(..4) > 0 {
            while self.project.done < done {
                let next = self.rng.usize(self.project.done + 1..=done);
                let report = self.project.go_to(next, OnConflict::Skip);
                println!("redo to {next}: {:?}", report.conflicts);
                assert!(next < done || report.conflicts.is_empty(), "{report:?}");
            }
            assert_eq!(self.project.picture(), before);
        }
    }

    fn path(&mut self) -> PathBuf {
        self.project.root.join(PATHS[self.rng.usize(..PATHS.len())])
    }

    /// Never the same twice, but mostly of the same size.
    fn text(&mut self, author: &str) -> String {
        self.serial += 1;
        format!("{author:8}{:04}", self.serial)
    }
}
