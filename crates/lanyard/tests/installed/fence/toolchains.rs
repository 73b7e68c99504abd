//! The programs that the cases run, and the settings that keep them offline and their output the same each time.

use std::path::PathBuf;
use std::process::Command;

use lanyard_testkit::{World, installed_tools};

/// The home folder is new, so every cache but Go's starts out missing.
pub fn add_to(world: &mut World) {
    let tools = installed_tools().join("fence");
    assert!(tools.join("installed").exists(), "run scripts/install-fence.sh");
    let sysroot = Command::new("rustc").args(["--print", "sysroot"]).output().unwrap().stdout;
    let rust = PathBuf::from(String::from_utf8(sysroot).unwrap().trim());
    let in_home = [".local/bin", ".cargo/bin"].map(|folder| world.home.join(folder));
    let installed = ["python/bin", "node/node_modules/.bin", "conda/bin"].map(|folder| tools.join(folder));
    let folders = in_home.into_iter().chain(installed).chain([rust.join("bin")]);
    let path = std::env::join_paths(folders.chain(std::env::split_paths(&world.env["PATH"]))).unwrap();

    let temporary = world.root.join("temporary");
    std::fs::create_dir(&temporary).unwrap();
    let text = |path: PathBuf| path.display().to_string();
    let variables = [
        ("PATH", path.into_string().unwrap()),
        // Compiling Go's standard library for each case would take minutes.
        ("GOCACHE", text(tools.join("go-cache"))),
        ("TOOLS", text(tools)),
        ("RUST", text(rust)),
        // At the basic level, commands are given a folder inside `TMPDIR` under that name.
        ("SOCKETS", text(temporary.clone())),
        ("TMPDIR", text(temporary)),
    ];
    world.env.extend(variables.map(|(name, value)| (name.into(), value)));
    let fixed = [
        ("TERM", "dumb"),
        ("GIT_EDITOR", "true"),
        ("GIT_AUTHOR_DATE", "2026-01-01T00:00:00Z"),
        ("GIT_COMMITTER_DATE", "2026-01-01T00:00:00Z"),
        ("CGO_ENABLED", "0"),
        ("GOTOOLCHAIN", "local"),
        ("UV_OFFLINE", "1"),
        ("MISE_OFFLINE", "1"),
        ("CARGO_NET_OFFLINE", "true"),
        ("npm_config_offline", "true"),
        ("npm_config_audit", "false"),
        ("npm_config_update_notifier", "false"),
    ];
    world.env.extend(fixed.map(|(name, value)| (name.into(), value.into())));
}
