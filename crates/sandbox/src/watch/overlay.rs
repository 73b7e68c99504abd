//! Changes that the rules let through to a throw-away overlay, but that the kernel refuses there.

use std::os::unix::fs::MetadataExt;
use std::path::Path;

use lanyard_fence::{Action, Attempt, Caller, Mode};
use lanyard_protocol::Action as RuleAction;
use lanyard_protocol::path::PathExt;
use rustix::fs::Access;
use rustix::process::{getegid, geteuid};

use super::CommandJudge;
use super::stops::Weight;

impl CommandJudge {
    pub(super) fn mention_overlay_limits(&self, attempt: &Attempt<'_>) {
        let changes_file = |path: &Path| self.mention_other_owner(path, path, attempt.caller);
        let changes_folder_of =
            |path: &Path| self.mention_other_owner(path.parent().unwrap_or(path), path, attempt.caller);
        match attempt.action {
            Action::Write { path, .. } | Action::SetAttributes(path) | Action::SetTimes(path) => changes_file(path),
            Action::Create { path, .. } | Action::Remove(path) => changes_folder_of(path),
            Action::Rename { from, to, .. } | Action::HardLink { from, to } => {
                changes_file(from);
                changes_folder_of(to);
            }
            _ => {}
        }
        if let Action::Rename { from, .. } = attempt.action
            && matches!(self.plan.bounds.mode(from), Mode::Overlay(_))
            && from.is_dir()
        {
            let shown = self.asker.show(from);
            let text =
                || format!("The command ran over a throw-away overlay, in which the folder {shown} cannot be renamed.");
            self.asker.mention(Weight::Hint, "overlay", &shown, text);
        }
    }

    /// To change something, an overlay first copies it and the folders above it. In an ordinary user's namespace it
    /// cannot give a copy any other owner or group, and fails with "Value too large". `wanted` is the path in the call.
    fn mention_other_owner(&self, changed: &Path, wanted: &Path, caller: &dyn Caller) {
        let Some((top, Mode::Overlay(_))) = self.plan.bounds.entry(changed) else { return };
        let user = geteuid();
        if user.is_root() {
            return;
        }
        let own = (user.as_raw(), getegid().as_raw());
        let is_foreign = |above: &&Path| above.symlink_metadata().is_ok_and(|found| (found.uid(), found.gid()) != own);
        let Some(foreign) = changed.upward().take_while(|above| *above != top).find(is_foreign) else { return };
        if rustix::fs::access(changed, Access::WRITE_OK).is_err() {
            // It would fail in the user's shell too.
            return;
        }
        let shown = self.asker.show(foreign);
        let text = || {
            format!(
                "The sandbox stopped a change to {}. The command ran over a throw-away overlay, which cannot take it \
                 because {shown} belongs to another user or group.",
                self.asker.show(wanted)
            )
        };
        if self.is_tried_in_passing(wanted, caller) {
            self.asker.mention(Weight::Hint, "owner, in passing", &shown, text);
        } else {
            self.asker.refuse(RuleAction::Edit, "owner", &shown, text);
        }
    }
}
