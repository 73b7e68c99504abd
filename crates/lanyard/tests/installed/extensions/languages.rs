//! gopls, which publishes diagnostics; TypeScript's server, which is asked for them; rustfmt, gofmt and Prettier.

use std::path::Path;
use std::process::Command;

use lanyard_testkit::model::call;
use lanyard_testkit::{World, assert_has, assert_lacks};
use serde_json::json;

use super::{installed, node, world_with};

/// `library` defines `add` on line 3. `user` has an old error and calls `add(1, 2)` on line 4.
fn check_server(mut world: World, library: &str, user: &str) {
    world.user_config(json!({"lsp": true}));
    world.env.insert("LANYARD_LSP_WAIT_MS".into(), "150000".into());
    let ask = |operation: &str, file: &str, line: u32| {
        call("lsp", json!({"operation": operation, "filePath": file, "line": line, "query": "add"}))
    };
    let run = world.run([
        world.edit(user, "add(1, 2)", "add(1, missingName)"),
        world.edit(user, "missingName", "2"),
        ask("goToDefinition", user, 4),
        ask("findReferences", library, 3),
        ask("documentSymbol", library, 1),
        ask("workspaceSymbol", library, 1),
        ask("hover", user, 4),
        world.edit(library, "add(", "sum("),
        ask("documentSymbol", library, 1),
    ]);
    let results = run.results();
    assert_has(&results[0], &format!("{user}:4:"));
    assert_has(&results[0], "missingName");
    assert_lacks(&results[0], "oldMistake");
    assert_lacks(&results[1], "New errors");
    assert_has(&results[2], &format!("{library}:3:"));
    assert_has(&results[3], &format!("{user}:4:"));
    assert_has(&results[4], &format!("{library}:3: function add"));
    assert_has(&results[5], &format!("{library}:3: function add"));
    assert_has(&results[6], "Sums two numbers");
    assert_has(&results[7..].concat(), &format!("New errors since your edits:\n{user}:"));
}

#[test]
fn gopls() {
    let mut world = world_with(&[installed("conda/bin/gopls"), installed("conda/bin/go")]);
    world.env.extend([("GOPROXY", "off"), ("CGO_ENABLED", "0")].map(|(name, value)| (name.into(), value.into())));
    world.write("go.mod", "module example.com/demo\n\ngo 1.22\n");
    world.write("add.go", "package demo\n// Sums two numbers.\nfunc add(a, b int) int { return a + b }\n");
    world.write("use it.go", "package demo\n\nvar Old = oldMistake\nvar Sum = add(1, 2)\n");
    check_server(world, "add.go", "use it.go");
}

#[test]
fn typescript() {
    let world = world_with(&[node(), installed("node_modules/.bin/tsc")]);
    world.write("tsconfig.json", "{}");
    world.write("add.ts", "\n/** Sums two numbers. */\nexport function add(a: number, b: number) { return a + b; }\n");
    world.write(
        "use.ts",
        "import { add } from './add';\n\nexport const old = oldMistake;\nexport const sum = add(1, 2);\n",
    );
    check_server(world, "add.ts", "use.ts");
}

#[test]
fn rustfmt_follows_the_edition_and_settings_and_touches_one_file() {
    let sysroot = Command::new("rustc").args(["--print", "sysroot"]).output().unwrap().stdout;
    let sysroot = str::from_utf8(&sysroot).unwrap().trim();
    let mut world = world_with(&[Path::new(sysroot).join("bin/rustfmt")]);
    world.env.insert("RUSTUP_HOME".into(), sysroot.into());
    world.user_config(json!({"formatter": true}));
    world.write("crate/Cargo.toml", "[package]\nedition = \"2024\"\n");
    world.write("crate/rustfmt.toml", "tab_spaces = 2\n");
    world.write("crate/src/messy.rs", "fn  a( ){}\nfn  b( ){}\n");
    let run = world.run([
        world.create("crate/src/lib.rs", "mod messy;\nasync fn f( ){g( ).await}\n"),
        world.edit("crate/src/messy.rs", "b(", "c("),
        world.create("crate/src/broken.rs", "fn (\n"),
    ]);
    assert_eq!(world.read("crate/src/lib.rs"), "mod messy;\nasync fn f() {\n  g().await\n}\n");
    assert_eq!(world.read("crate/src/messy.rs"), "fn  a( ){}\nfn  c( ){}\n");
    assert_eq!(world.read("crate/src/broken.rs"), "fn (\n");
    assert_has(&run.results()[2], "unclosed delimiter");
}

#[test]
fn gofmt_and_prettier() {
    let world = world_with(&[node(), installed("node_modules/.bin/prettier"), installed("conda/bin/gofmt")]);
    world.user_config(json!({"formatter": true}));
    world.write("web/.prettierrc", r#"{"semi": false}"#);
    let script = "let  a=1;\n";
    world.run([
        world.create("a.go", "package a\nvar  A=1\n"),
        world.create("web/a.ts", script),
        world.create("b.ts", script),
    ]);
    assert_eq!(
        ["a.go", "web/a.ts", "b.ts"].map(|name| world.read(name)),
        ["package a\n\nvar A = 1\n", "let a = 1\n", script]
    );

    world.user_config(json!({"formatter": {"prettier": {"command": ["prettier", "--write", "$FILE"]}}}));
    world.run([world.create("web/c.ts", script)]);
    assert_eq!(world.read("web/c.ts"), "let a = 1\n");
}
