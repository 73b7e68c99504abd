use lanyard_testkit::model::{bash, call};
use lanyard_testkit::{World, assert_has, assert_lacks, world};
use serde_json::json;

fn with_server(mut world: World, arguments: &[&str], wait: &str) -> World {
    let command = super::scripted(&world, include_str!("language_server.py"), arguments);
    world.user_config(json!({"lsp": {"scripted": {"command": command, "extensions": [".txt"]}}}));
    world.env.insert("LANYARD_LSP_WAIT_MS".into(), wait.into());
    world
}

fn patient() -> World {
    with_server(world!(), &["plain"], "120000")
}

#[test]
fn an_edit_reports_only_the_errors_that_it_brought() {
    let world = patient();
    world.write("a.txt", "top\nBAD old\n");
    let results = world
        .run([
            world.edit("a.txt", "top", "top\nBAD new"),
            world.edit("a.txt", "top", "first\nsecond"),
            bash("echo BAD appended >> a.txt"),
            call("lsp", json!({"operation": "diagnostics", "filePath": "a.txt"})),
        ])
        .results();
    assert_has(&results[0], "a.txt:2:1: found BAD new");
    assert_lacks(&results[0], "found BAD old");
    assert_lacks(&results[1], "found");
    assert_eq!(results[3], "a.txt:3:1: found BAD new\na.txt:4:1: found BAD old\na.txt:5:1: found BAD appended");
}

#[test]
fn errors_that_come_late_arrive_with_a_later_result() {
    let world = with_server(world!(), &["plain"], "0");
    let wait = call("lsp", json!({"operation": "documentSymbol", "filePath": "a.txt"}));
    let results = world.run([world.create("a.txt", "BAD\n"), wait]).results();
    assert_lacks(&results[0], "found");
    assert_has(&results[1], "a.txt:1:1: found BAD");
}

#[test]
fn nothing_is_said_of_files_that_may_not_be_read() {
    let world = patient();
    world.write(".env", "A=b\n");
    let run = world.run([world.create("a.txt", "LEAK\n")]);
    assert_has(&run.results()[0], "1 left out");
    assert_lacks(&world.sent(), "hunter2");
}

#[test]
fn a_link_in_the_place_of_an_open_file_is_not_followed() {
    let world = with_server(world!(), &["record"], "120000");
    let (secret, open) = (world.write(".env", "TOKEN=hush-4821\n"), world.path("a.txt"));
    let replace =
        move || std::fs::remove_file(&open).and_then(|()| std::os::unix::fs::symlink(&secret, &open)).unwrap();
    world.run([world.create("a.txt", "first\n"), world.create("b.txt", "second\n").before(replace)]);
    assert_eq!(world.read("received"), "first\nsecond\n");
}

#[test]
fn a_hung_server_does_not_stall_the_loop() {
    let world = with_server(world!(), &["hang"], "10");
    let run = world.run([world.create("a.txt", &"long line\n".repeat(20_000)), world.create("b.txt", "BAD\n")]);
    assert_eq!((run.code, run.results().len()), (0, 2));
    assert_lacks(&run.err, "unavailable");
}

#[test]
fn a_crashed_server_is_named_and_started_again() {
    let world = patient();
    let run = world.run([world.create("a.txt", "CRASH\n"), world.create("b.txt", "BAD\n")]);
    assert_has(&run.err, "fell over");
    assert_has(&run.results()[1], "found BAD");
}

#[test]
fn a_server_is_fenced() {
    let world = world!();
    let escape = world.outside.join("escaped");
    let world = with_server(world, &["escape", escape.to_str().unwrap()], "120000");
    let run = world.run([world.create("a.txt", "BAD\n")]);
    assert_has(&run.results()[0], "found BAD");
    assert_has(&run.err, "The language server scripted was held back. The sandbox stopped this");
    assert!(!escape.exists());
}

#[test]
fn servers_are_off_by_default() {
    let mut world = world!();
    world.install("gopls", "#!/bin/sh\ntouch ran\n");
    world.env.insert("LANYARD_LSP_WAIT_MS".into(), "120000".into());
    assert!(!world.run([world.create("a.go", "x\n")]).turns[0].tools.contains(&"lsp".into()));
    assert!(!world.exists("ran"));
    world.user_config(json!({"lsp": true}));
    assert!(world.run([world.create("b.go", "x\n")]).turns[0].tools.contains(&"lsp".into()));
    assert!(world.exists("ran"));
}

#[test]
fn diagnostics_are_pulled_again_when_the_server_cancels_or_asks() {
    let world = with_server(world!(), &["pull"], "120000");
    let wait = bash("until [ -e refreshed ]; do sleep 0.05; done");
    let results = world.run([world.create("a.txt", "LATE\nBAD\n"), wait, world.look("README.md")]).results();
    assert_has(&results[0], "a.txt:2:1: found BAD");
    assert_has(&results.concat(), "a.txt:1:1: found late");
}
