//! Real toolchains inside the fence: they work unasked in `build`, and can run their tests in `plan`.
#![cfg(target_os = "linux")]

use std::path::PathBuf;

use lanyard_testkit::fence::{Level, works};
use lanyard_testkit::{World, installed_tools, world};

/// `setup` is run in `build` only. `test` must print `passed` for both agents.
fn check(files: &[(&str, &str)], setup: &str, test: &str, passed: &str) {
    for level in [Level::Full, Level::Basic] {
        let Some(mut world) = world!().at(level) else { continue };
        add_toolchains(&mut world);
        for (name, content) in files {
            world.write(name, content);
        }
        world.write(".gitignore", "target\nnode_modules\n.venv\n__pycache__\n.pytest_cache\nbuild\n");
        world.write(".env", "TOKEN=hush-4821-abcdef\n");
        world.git(&["add", "--", ":!.env"]);

        let unhindered = |line: &str| works(line).not_saying("The sandbox");
        world.play(&[], &[unhindered(setup), unhindered(test).saying(passed)]);

        // A change, so that there is something to build again.
        let (name, content) = files[0];
        world.write(name, format!("{content}\n"));
        let listing = || world.command_for("find").args([".", "-printf", "%p %s %T@\\n"]).output().unwrap().stdout;
        let before = listing();
        // Without an overlay a build has to be sent elsewhere, which only `make` cannot be without being told.
        let test = if level == Level::Basic { test.replace("make", "make OUT=$TMPDIR/build") } else { test.into() };
        world.play(&["--agent", "plan"], &[works(test).saying(passed)]);
        assert_eq!(String::from_utf8_lossy(&listing()), String::from_utf8_lossy(&before), "{level:?}");
    }
}

/// The home folder is new, so every cache starts out missing.
fn add_toolchains(world: &mut World) {
    let tools = installed_tools();
    assert!(tools.join("go/bin/go").exists(), "run scripts/install-fence.sh");
    let sysroot = std::process::Command::new("rustc").args(["--print", "sysroot"]).output().unwrap().stdout;
    let rust = PathBuf::from(String::from_utf8(sysroot).unwrap().trim());
    let folders =
        [tools.join("go/bin"), tools.join("pytest/bin"), rust.join("bin")].map(|folder| folder.display().to_string());
    let variables = [
        ("PATH", format!("{}:{}", folders.join(":"), world.env["PATH"])),
        ("TMPDIR", world.outside.display().to_string()),
        ("CGO_ENABLED", "0".into()),
        ("GOTOOLCHAIN", "local".into()),
        ("npm_config_offline", "true".into()),
        ("npm_config_update_notifier", "false".into()),
    ];
    world.env.extend(variables.map(|(name, value)| (name.into(), value)));
}

#[test]
fn cargo() {
    let files = [
        ("src/lib.rs", "#[test]\nfn adds() { assert_eq!(helper::two(), 2); }\n"),
        ("build.rs", "fn main() {}\n"),
        ("Cargo.toml", "[package]\nname = \"demo\"\nedition = \"2021\"\n"),
    ];
    // A git dependency goes through cargo's download cache.
    let setup = "cd ../outside && cargo new -q --lib helper && cd helper && echo 'pub fn two() -> u8 { 2 }' > src/lib.rs \
                 && git add -A && git commit -qm helper && cd ../../project && cargo add -q helper --git file://$OLDPWD";
    check(&files, setup, "cargo test --lib", "1 passed");
}

#[test]
fn go() {
    let files = [
        ("demo_test.go", "package demo\n\nimport \"testing\"\n\nfunc TestWrites(t *testing.T) { t.TempDir() }\n"),
        ("cmd/main.go", "package main\n\nfunc main() {}\n"),
    ];
    check(
        &files,
        "go mod init demo && go mod tidy && go build -o build/demo ./cmd && build/demo",
        "go test -vet=off -count=1 .",
        "ok  \tdemo",
    );
}

#[test]
fn npm() {
    let files = [
        ("demo.test.js", "require('node:assert').equal(require('helper'), 2); console.log('all passed');\n"),
        ("package.json", r#"{"name": "demo", "version": "1.0.0", "scripts": {"test": "node demo.test.js"}}"#),
        ("helper/package.json", r#"{"name": "helper", "version": "1.0.0"}"#),
        ("helper/index.js", "module.exports = 2;\n"),
    ];
    check(
        &files,
        "npm pack ./helper && npm install --no-audit ./helper-1.0.0.tgz && npm ci --no-audit",
        "npm test",
        "all passed",
    );
}

#[test]
fn pytest() {
    let files = [("test_demo.py", "def test_writes(tmp_path):\n    (tmp_path / 'a').write_text('a')\n")];
    check(&files, "python3 -m venv --without-pip .venv && .venv/bin/python -V", "pytest -q", "1 passed");
}

#[test]
fn make() {
    let files = [
        ("main.c", "#include <stdio.h>\nint main(void) { puts(\"all passed\"); }\n"),
        ("Makefile", "OUT = build\ntest: $(OUT)/demo\n\t$<\n$(OUT)/demo: main.c\n\tmkdir -p $(OUT) && cc -o $@ $<\n"),
    ];
    check(&files, "make -j2 build/demo", "make test", "all passed");
}
