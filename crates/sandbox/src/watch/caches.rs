//! Changes to caches, where more is allowed than elsewhere outside the project, and in one case less.

use std::path::Path;

use lanyard_fence::{Action, Attempt, Created, Mode};
use lanyard_policy::PlaceKind;
use lanyard_protocol::Action as RuleAction;
use lanyard_protocol::path::PathExt;

use super::changes::{Allowed, Decision};
use super::{CommandJudge, REFUSED};

impl CommandJudge {
    /// What is special about caches: a tool may start its own, and a read-only agent may not empty one.
    pub(super) fn in_the_caches(&mut self, path: &Path, is_new: bool, attempt: &Attempt<'_>) -> Option<Decision> {
        let layout = self.asker.rights.policy.layout();
        let is_removal = matches!(attempt.action, Action::Remove(_))
            || matches!(attempt.action, Action::Rename { from, .. } if from == path);
        match layout.place_kind(path) {
            PlaceKind::DownloadCache | PlaceKind::Temporary if self.is_on_path(path) => {
                let shown = self.asker.show(path);
                let text = || {
                    format!(
                        "The sandbox stopped this: {} wants to change {shown}, in a folder on the user's PATH. \
                         To ask for it, run again with it in reach.paths.",
                        attempt.caller.program()
                    )
                };
                self.asker.refuse(RuleAction::Edit, "PATH", &shown, text);
                Some(Err(REFUSED))
            }
            // There is no overlay here. Builds need to add to their caches, but need not delete what was there.
            PlaceKind::DownloadCache if self.is_read_only && is_removal => {
                let was_there =
                    path.symlink_metadata().and_then(|found| found.created()).is_ok_and(|made| made < self.started);
                was_there.then(|| {
                    let shown = self.asker.show(path);
                    let text = || {
                        format!(
                            "The sandbox stopped this: {} wants to remove {shown}, and the agent is denied edits.",
                            attempt.caller.program()
                        )
                    };
                    self.asker.refuse(RuleAction::Edit, "cache", &shown, text);
                    Err(REFUSED)
                })
            }
            // What is already in `~/.cache` may be code that the user runs. Nobody runs a folder that is new.
            PlaceKind::OtherCache if is_new => {
                let folder = if path.parent()?.read_dir().ok()?.next().is_none() { path.parent()? } else { path };
                let above = folder.parent()?;
                let is_top = layout.place_kind(above.parent()?) != PlaceKind::OtherCache
                    && layout.place_kind(above) == PlaceKind::OtherCache;
                let holds_environments = above.ends_with("pypoetry") || above.ends_with("pypoetry/virtualenvs");
                let is_folder =
                    folder != path || matches!(attempt.action, Action::Create { kind: Created::Folder, .. });
                (is_folder && (is_top || holds_environments)).then(|| {
                    self.new_caches.push(folder.to_owned());
                    self.shell.memory.lock().new_caches.insert(folder.to_owned());
                    Ok(Allowed::BeyondThePlan)
                })
            }
            // pnpm keeps its store in the project unless it can link a file to a folder beside the usual place.
            _ if self.is_beside_a_cache(path) => Some(Ok(Allowed::BeyondThePlan)),
            _ => None,
        }
    }

    /// Whether `path` is in a folder of programs that the plan has kept read-only.
    pub(super) fn is_on_path(&self, path: &Path) -> bool {
        *self.plan.bounds.mode(path) == Mode::Read
            && self.facts.machine.programs.iter().any(|folder| path.is_in(folder))
    }

    fn is_beside_a_cache(&self, path: &Path) -> bool {
        let is_probe =
            |above: &&Path| above.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"_tmp_"));
        let mut stores = path.upward().take(2).filter(is_probe).map(|probe| probe.with_file_name("store"));
        stores.any(|store| self.layout().place_kind(&store) == PlaceKind::DownloadCache)
    }
}
