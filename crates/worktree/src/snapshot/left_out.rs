//! What a command changed that snapshots leave out, such as build folders. Undo cannot restore it, and names it.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use lanyard_host::generated::{is_build_product, is_tool_cache};
use lanyard_protocol::path::{PathExt, PathMap};
use lanyard_store::snapshots::{Cause, Record};

use super::{Running, Snapshots};
use crate::index::Index;
use crate::shown;

/// Each path is stored as a note that starts with this, so that undo can make one sentence of a whole turn's.
const LEAD: &str = "Changed and not restored: ";
/// More build products are named by their kind, as `*.o`.
const MOST_PRODUCTS: usize = 3;

impl Snapshots {
    /// Call when `running` has ended and its changes have been taken in.
    pub(super) fn record_left_out(&mut self, index: &Index, running: &Running) {
        let (mut folders, mut products) = (PathMap::default(), BTreeSet::new());
        let mut look_at = |path: &Path, is_moved: bool| {
            if folders.deepest(path).is_some() || !path.is_in(&self.root) {
                return;
            }
            let Some((nearest, entry)) = path.ancestors().find_map(|above| Some((above, index.entry(above)?))) else {
                return;
            };
            let left_out = match self.data_folders.around(path) {
                Some(top) => self.left_out_of_data(&top, path),
                None if entry.closed => (nearest != path || is_moved).then_some(nearest),
                None => (nearest == path && entry.ignored && is_build_product(path)).then_some(path),
            };
            match left_out {
                Some(file) if is_build_product(file) => _ = products.insert(file.to_owned()),
                Some(folder) => folders.insert(folder.to_owned(), ()),
                None => {}
            }
        };
        let witness = running.witness.get().filter(|witness| witness.is_complete());
        match witness {
            Some(witness) => witness.visit(look_at),
            None => running.seen.keys().for_each(|path| look_at(path, false)),
        }

        // Git's history has notes of its own.
        folders.retain(|folder, ()| {
            !is_tool_cache(folder) && (!folder.ends_with(".git") || index.entry(folder).is_none())
        });
        if products.len() > MOST_PRODUCTS {
            products =
                products.iter().filter_map(|file| Some(Path::new("*").with_extension(file.extension()?))).collect();
        }
        let mut notes: Vec<String> =
            folders.keys().chain(&products).map(|path| format!("{LEAD}{}", shown(&self.root, path))).collect();
        let unseen = self.data_folders.all();
        if witness.is_none() && !unseen.is_empty() {
            let unseen = self.name(&unseen);
            notes.push(format!("The sandbox did not watch a command, so any changes that it made in {unseen} stay."));
        }
        if !notes.is_empty() {
            let record = Record { notes, ..Record::new(&running.watch.step, Cause::Command, Vec::new()) };
            self.record(&running.watch.session, record);
        }
    }

    /// Makes one of the `notes` that name what is left out. Paths that `is_planned` accepts are dealt with elsewhere.
    pub(crate) fn join_left_out(&self, notes: &mut Vec<String>, is_planned: impl Fn(&Path) -> bool) {
        let named = notes.iter().filter_map(|note| Some(self.root.join(note.strip_prefix(LEAD)?)));
        let paths: Vec<PathBuf> = named.filter(|path| !is_planned(path)).collect();
        notes.retain(|note| !note.starts_with(LEAD));
        if !paths.is_empty() {
            let paths = self.name(&paths);
            notes.push(format!("{LEAD}{paths} (snapshots leave out build output and dependencies)."));
        }
    }
}
