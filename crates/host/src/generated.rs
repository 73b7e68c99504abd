//! Telling what builds and package managers make, and can make again, from a person's own files.
//! These go by names and marker files, so most are only meant for paths that git ignores.

use std::ffi::OsStr;
use std::path::Path;

const BUILD_FOLDERS: &str = ".angular .build .cache .dart_tool .direnv .gradle .mypy_cache .next .nox .nuxt .output \
    .parcel-cache .pnpm-store .pytest_cache .ruff_cache .stack-work .svelte-kit .terraform .tox .turbo .venv .yarn \
    .zig-cache _build bower_components build coverage Debug deps DerivedData dist dist-newstyle obj out Pods Release \
    target vendor venv zig-out";
/// Those of the build folders that a package manager fills with other people's code.
const PACKAGE_FOLDERS: &str = ".direnv .pnpm-store .terraform .yarn bower_components deps Pods vendor";
/// Files of these kinds are what a build leaves beside the sources.
const BUILD_PRODUCTS: [&str; 10] = ["a", "class", "d", "dll", "dylib", "ko", "o", "pyc", "pyo", "so"];

/// Such a folder is generated even where nothing ignores it, unless git tracks it.
pub fn has_dependency_name(folder: &Path) -> bool {
    folder.file_name().is_some_and(|name| name == "node_modules" || name == "__pycache__")
}

pub fn has_build_name(folder: &Path) -> bool {
    folder.file_name().is_some_and(|name| BUILD_FOLDERS.split(' ').any(|known| name == known))
}

pub fn has_package_name(folder: &Path) -> bool {
    PACKAGE_FOLDERS.split(' ').any(|known| name_of(folder) == known)
}

pub fn has_dependency_marker(folder: &Path) -> bool {
    ["CACHEDIR.TAG", "pyvenv.cfg"].iter().any(|marker| folder.join(marker).exists())
}

/// All of the above, and build folders with names of the user's choosing, such as `docs_build` or one
/// that CMake has set up. A name such as `build_notes` says nothing.
pub fn is_generated_folder(folder: &Path) -> bool {
    let name = name_of(folder);
    has_dependency_name(folder)
        || has_build_name(folder)
        || name.ends_with(".egg-info")
        || matches!(name.rsplit(['-', '_', '.']).next(), Some("build" | "cache"))
        || has_dependency_marker(folder)
        || ["CMakeCache.txt", "build.ninja", "config.status", "conda-meta"]
            .iter()
            .any(|marker| folder.join(marker).exists())
}

/// Whether a folder only saves a tool time, as `.ruff_cache` does, so that nobody cares what becomes of it.
pub fn is_tool_cache(folder: &Path) -> bool {
    let name = name_of(folder);
    name == "__pycache__" || (name.starts_with('.') && name.ends_with("_cache"))
}

pub fn is_build_product(file: &Path) -> bool {
    // Linux's build writes a hidden `.NAME.cmd` beside each object. Other such files are scripts.
    file.extension().is_some_and(|kind| {
        BUILD_PRODUCTS.iter().any(|known| kind == *known) || (kind == "cmd" && name_of(file).starts_with('.'))
    })
}

fn name_of(path: &Path) -> &str {
    path.file_name().and_then(OsStr::to_str).unwrap_or_default()
}
