//! The tools that read, search and change files.

mod change;
mod document;
mod edit;
mod glob;
mod grep;
mod matching;
mod patch;
pub mod patch_syntax;
mod read;

use std::sync::Arc;

use crate::{Context, Output, Tool};

pub use read::attachment;

pub fn tools() -> Vec<Arc<dyn Tool>> {
    vec![
        Arc::new(read::Read::new()),
        Arc::new(glob::Glob::new()),
        Arc::new(grep::Grep::new()),
        Arc::new(edit::Edit::new()),
        Arc::new(edit::Write::new()),
        Arc::new(patch::ApplyPatch::new()),
    ]
}

/// Runs file work off the runtime's thread, which also draws the screen.
async fn blocking(context: &Context, work: impl FnOnce(&Context) -> Result<Output, String> + Send + 'static) -> Output {
    let context = context.clone();
    let done = tokio::task::spawn_blocking(move || work(&context)).await;
    done.unwrap_or_else(|fault| Err(format!("The tool failed: {fault}"))).into()
}

/// Where a path led when it was judged. Tools open this, never the path as it was spelt.
fn target(permit: &lanyard_policy::Permit, spelt: &std::path::Path) -> Result<std::path::PathBuf, String> {
    permit.target(spelt).map(Into::into).ok_or_else(|| format!("{} was not cleared.", spelt.display()))
}
