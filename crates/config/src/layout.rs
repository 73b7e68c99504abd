//! The places on this machine that rules treat specially.

use std::path::PathBuf;
use std::sync::Arc;

use lanyard_policy::{Disk, Layout};
use lanyard_protocol::Origin;

use crate::extensions::{Plugin, PluginSource};
use crate::files::RealDisk;
use crate::layers::Layer;
use crate::places::{Environment, Paths, Place};
use crate::skills::Skills;
use crate::sources::{self, Folder};
use crate::substitute::Placeholders;
use crate::syntax::Node;

/// What is known before any file is read.
pub(crate) fn new(environment: &Environment, paths: &Paths, place: &Place, folders: &[Folder]) -> Layout {
    let resolve = |path: &PathBuf| RealDisk.resolve(path);
    let mut layout = Layout::new(place.root.clone(), place.directory.clone(), paths.home.clone(), Arc::new(RealDisk));
    let [data, opencode_data, scout_cache] = [&paths.data, &paths.opencode_data, &paths.scout_cache()].map(resolve);
    let variables = environment.clone();
    layout.variables = Arc::new(move |name| variables.get(name).map(String::from));
    layout.original = place.original();
    layout.not_external.extend([place.temp.clone(), scout_cache]);
    layout.own_temporary = Some(place.temp.clone());
    layout.temporary.extend(place.temp.parent().map(Into::into));

    // The user's config folders are protected even if they do not exist yet, or a command could create one.
    let extra = environment.get("OPENCODE_CONFIG_DIR").map(|path| place.directory.join(path));
    let user = [&paths.config, &paths.own_config].into_iter().chain(&extra);
    let absent = user.filter(|path| folders.iter().all(|folder| folder.path != **path));
    layout.config_folders.extend(folders.iter().map(|folder| &folder.path).chain(absent).map(resolve));
    layout.governing.extend([data.clone(), sources::MANAGED.into()]);
    layout.secrets.push(data);
    layout.secrets.extend(["auth.json", "mcp-auth.json", "opencode.db"].map(|name| opencode_data.join(name)));
    layout
}

/// A file that was loaded governs agents wherever it lies: a link may lead to any name, in any folder.
pub(crate) fn add_loaded(
    layout: &mut Layout,
    read: Vec<PathBuf>,
    plugins: &[Plugin],
    keys: &[PathBuf],
    skills: &Skills,
) {
    let modules = plugins.iter().filter_map(|plugin| match &plugin.source {
        PluginSource::File(path) => Some(RealDisk.resolve(path)).filter(|path| !layout.root.starts_with(path)),
        PluginSource::Package(_) => None,
    });
    let elsewhere: Vec<PathBuf> = read.into_iter().chain(modules).filter(|path| !layout.governs(path)).collect();
    layout.governing.extend(elsewhere);
    layout.secrets.extend(keys.iter().map(|path| RealDisk.resolve(path)));

    // Only a folder with a SKILL.md is the skill's own, so that its other files may be read unasked.
    let folders =
        skills.all().iter().filter(|skill| skill.path.ends_with("SKILL.md")).filter_map(|skill| skill.path.parent());
    let outside = folders.filter(|folder| !folder.starts_with(&layout.root) && !layout.home.starts_with(folder));
    layout.not_external.extend(outside.map(PathBuf::from));
    layout.not_external.extend(skills.sources.iter().map(|source| RealDisk.resolve(&source.folder)));
}

pub(crate) fn key_files(layers: &[Layer], placeholders: &Placeholders) -> Vec<PathBuf> {
    let providers = layers.iter().filter_map(|layer| layer.settings.get("provider")).flat_map(Node::entries);
    let mut files = Vec::new();
    for (_, provider) in providers {
        files.extend(provider.get("options").map(|options| placeholders.files_in(options)).unwrap_or_default());
        // A short key is only a stand-in, for a server that needs none.
        let is_written_out = |key: &&Node| key.written.is_none() && key.text().is_some_and(|key| key.len() >= 12);
        if let Some(Origin::File { path, .. }) =
            provider.get("options.apiKey").filter(is_written_out).map(|key| &key.origin)
        {
            files.push(path.to_path_buf());
        }
    }
    files.sort();
    files.dedup();
    files
}
