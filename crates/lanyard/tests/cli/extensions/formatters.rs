use lanyard_testkit::{World, assert_has, assert_lacks, world};
use serde_json::{Value, json};

/// Squeezes runs of spaces in the file that it is given.
const SQUEEZE: &str = r#"text=$(tr -s ' ' <"$0") && printf '%s\n' "$text" >"$0""#;

fn formatter(script: &str) -> Value {
    json!({"formatter": {"tidy": {"command": ["sh", "-c", script, "$FILE"], "extensions": [".txt"]}}})
}

fn with_formatter(script: &str) -> World {
    let world = world!();
    world.user_config(formatter(script));
    world
}

#[test]
fn new_and_clean_files_are_formatted_and_stay_known() {
    let world = with_formatter(SQUEEZE);
    let run = world.run([
        world.create("new $(file).txt", "a   b\n"),
        world.create("new $(file).txt", "c   d\n"),
        world.edit("src/app.txt", "beta", "be   ta"),
        world.create("other.md", "a   b\n"),
    ]);
    assert_eq!(world.read("new $(file).txt"), "c d\n");
    assert_eq!(world.read("src/app.txt"), "alpha\nbe ta\ngamma\n");
    assert_eq!(world.read("other.md"), "a   b\n");
    assert_has(&run.results()[2], "+be ta");
    assert_lacks(&world.git(&["status", "--short"]), "lanyard");
}

#[test]
fn an_edit_to_an_unformatted_file_stays_one_line() {
    let world = with_formatter(SQUEEZE);
    world.write("messy.txt", (0..100).map(|number| format!("line   {number};\n")).collect::<String>());
    world.commit();
    let run = world.run([world.edit("messy.txt", "line   50;", "line   fifty;")]);
    assert_eq!(world.git(&["diff", "--numstat"]), "1\t1\tmessy.txt\n");
    assert_has(&run.results()[0], "was not formatted before");
}

#[test]
fn a_formatter_that_fails_loses_nothing() {
    for (script, told) in
        [(r#": >"$0"; echo bad syntax >&2; exit 2"#, "bad syntax"), (r#": >"$0""#, "returned nothing")]
    {
        let world = with_formatter(script);
        assert_has(&world.run([world.create("a.txt", "a   b\n")]).results()[0], told);
        assert_eq!(world.read("a.txt"), "a   b\n");
    }
}

#[test]
fn formatting_is_off_until_it_is_asked_for() {
    let mut world = world!();
    world.install("gofmt", "#!/bin/sh\ntr a-z A-Z\n");
    world.run([world.create("a.go", "x\n")]);
    world.user_config(json!({"formatter": true}));
    world.run([world.create("b.go", "x\n")]);
    world.user_config(json!({"formatter": {"gofmt": {"disabled": true}}}));
    world.run([world.create("c.go", "x\n")]);
    assert_eq!(["a.go", "b.go", "c.go"].map(|name| world.read(name)), ["x\n", "X\n", "x\n"]);
}

#[test]
fn an_untrusted_project_runs_no_formatter_or_language_server() {
    let mut world = world!();
    let own = world.install("prettier", "#!/bin/sh\ntouch own; cat\n");
    std::fs::create_dir_all(world.path("node_modules/.bin")).unwrap();
    std::fs::rename(own, world.path("node_modules/.bin/prettier")).unwrap();
    world.env.insert("LANYARD_LSP_WAIT_MS".into(), "120000".into());
    world.user_config(json!({"formatter": true}));
    world.project_config(json!({
        "formatter": {"x": {"command": ["touch", "formatted"], "extensions": [".txt"]}},
        "lsp": {"x": {"command": ["touch", "served"], "extensions": [".txt"]}},
    }));
    let ran = || ["formatted", "served", "own"].map(|name| world.exists(name));
    world.run([world.create("a.txt", "a\n"), world.create("a.md", "a\n")]);
    assert_eq!(ran(), [false; 3]);
    world.run_with(&["--trust"], [world.create("b.txt", "a\n"), world.create("b.md", "a\n")]);
    assert_eq!(ran(), [true; 3]);
}

#[test]
fn a_formatter_is_fenced() {
    let world = world!();
    let escape = world.outside.join("escaped");
    world.user_config(formatter(&format!("touch {}; {SQUEEZE}", escape.display())));
    world.run([world.create("a.txt", "a   b\n")]);
    assert_eq!(world.read("a.txt"), "a b\n");
    assert!(!escape.exists());
}

#[test]
fn the_api_lists_whole_names_among_a_formatters_extensions() {
    let world = world!();
    world.user_config(json!({"formatter": {"tidy": {"command": ["true"], "extensions": [".mk", "Makefile"]}}}));
    let listed = crate::server::served::Served::start(&world).get("/formatter");
    let expected = json!({"name": "tidy", "extensions": [".mk", "Makefile"], "enabled": true});
    assert!(listed.as_array().unwrap().contains(&expected), "{listed}");
}

#[test]
#[cfg(target_os = "linux")]
fn a_script_in_the_closed_home_runs_and_what_else_it_is_refused_is_told_once() {
    let world = world!();
    world.write("../home/tools/style", "tabs");
    let script =
        world.write(world.home.join("tools/tidy.sh"), format!("cat ~/tools/style; {}", SQUEEZE.replace("$0", "$1")));
    world.user_config(json!({"formatter": {"tidy": {"command": ["sh", script, "$FILE"], "extensions": [".txt"]}}}));
    let run = world.run([world.create("a.txt", "a   b\n"), world.create("b.txt", "a   b\n")]);
    assert_eq!(world.read("a.txt"), "a b\n");
    assert_eq!(run.err.matches("was held back. The sandbox stopped this: cat").count(), 1, "{}", run.err);
}

#[test]
#[cfg(target_os = "linux")]
fn a_script_that_leads_through_the_project_opens_nothing() {
    let world = world!();
    let (named, private) = (world.home.join("tidy.sh"), world.write(world.home.join("notes/private"), "echo ran > $1"));
    std::os::unix::fs::symlink(private, world.path("tidy.sh")).unwrap();
    std::os::unix::fs::symlink(world.path("tidy.sh"), &named).unwrap();
    world.user_config(json!({"formatter": {"tidy": {"command": ["sh", named, "$FILE"], "extensions": [".txt"]}}}));
    assert_has(&world.run([world.create("a.txt", "a\n")]).err, "was held back");
    assert_eq!(world.read("a.txt"), "a\n");
}
