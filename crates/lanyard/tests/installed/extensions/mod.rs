//! Real MCP servers, language servers, formatters and plugin runtimes, from scripts/install-extensions.sh.

mod languages;
mod mcp;
mod plugins;
mod published_plugins;

use std::path::PathBuf;

use lanyard_testkit::{World, installed_tools};

fn installed(path: &str) -> PathBuf {
    installed_tools().join("extensions").join(path)
}

/// A world whose PATH has these programs and the system's own, so that the machine's choices do not leak in.
fn world_with(programs: &[PathBuf]) -> World {
    let mut world = lanyard_testkit::world!();
    let folder = world.root.join("bin");
    std::fs::create_dir(&folder).unwrap();
    for program in programs {
        assert!(program.exists(), "{} is missing; run scripts/install-extensions.sh", program.display());
        std::os::unix::fs::symlink(program, folder.join(program.file_name().unwrap())).unwrap();
    }
    world.env.insert("PATH".into(), format!("{}:/usr/local/bin:/usr/bin:/bin", folder.display()));
    // The links lead into the real home folder, where only what is known as a toolchain is open.
    world.env.insert("CONDA_PREFIX".into(), installed("").display().to_string());
    world
}

fn node() -> PathBuf {
    installed("conda/bin/node")
}
