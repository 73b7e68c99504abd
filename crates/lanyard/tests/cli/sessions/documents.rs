use lanyard_testkit::model::{bash, say};
use lanyard_testkit::{assert_has, assert_lacks, world};
use serde_json::json;

use super::{session_ids, succeed};

#[test]
fn exports_of_both_opencodes_import_and_continue() {
    for name in ["opencode1", "opencode2"] {
        let w = world!();
        let export =
            std::fs::read(format!("{}/../transcript/tests/exports/{name}.json", env!("CARGO_MANIFEST_DIR"))).unwrap();
        w.write("export.json", [b"\xef\xbb\xbf", &export[..]].concat());
        let id = succeed(&w, "import export.json").out;
        let run = w.run_with(&["-s", id.trim()], [bash("echo onwards")]);
        assert_eq!((run.code, run.turns[0].results().len(), w.model.violations().len()), (0, 6, 0), "{}", run.err);
        assert_has(&run.turns[0].body.to_string(), "Second answer.");
        assert_has(&run.results()[0], "onwards");
    }
}

#[test]
fn an_export_continues_elsewhere_with_what_is_there() {
    let (w, elsewhere) = (world!(), world!());
    w.user_config(json!({"agent": {"special": {"prompt": "Be brief."}}}));
    w.run_with(&["--agent", "special"], [bash("echo remembered")]);
    elsewhere.write("export.json", succeed(&w, "session export").out.replace("\"scripted\"", "\"absent\""));
    let warnings = succeed(&elsewhere, "import export.json").err;
    assert!(warnings.contains("`special`") && warnings.contains("absent/m"), "{warnings}");
    assert_eq!(session_ids(&elsewhere), session_ids(&w));
    assert_has(elsewhere.run_with(&["-c"], []).turns[0].results()[0], "remembered");

    assert_has(&succeed(&elsewhere, "import export.json").err, "new id");
    assert_eq!(session_ids(&elsewhere).len(), 2);
}

#[test]
fn documents_show_diffs_decisions_and_subagents() {
    let w = world!();
    w.user_config(json!({"permission": {"bash": {"rm *": "deny"}}}));
    let child = w.delegate("general", [w.create("new.txt", "<b>PRIVATE</b>\n")]);
    w.run([bash("rm PRIVATE"), child, say("PRIVATE answer")]);
    succeed(&w, "export -o page.html");
    let (page, markdown) = (w.read("page.html"), succeed(&w, "export --format md").out);
    for wanted in [">denied</span>", "opencode.json", "<ins>+&lt;b&gt;PRIVATE", "see its work"] {
        assert_has(&page, wanted);
    }
    for wanted in ["Permission: denied.", "+<b>PRIVATE</b>\n```", "PRIVATE answer"] {
        assert_has(&markdown, wanted);
    }
    for format in ["json", "markdown", "html"] {
        let sanitized = succeed(&w, &format!("export --sanitize --format {format}")).out;
        for unwanted in ["PRIVATE", "new.txt", w.root.to_str().unwrap()] {
            assert_lacks(&sanitized, unwanted);
        }
    }
    assert_has(&w.lanyard(&["export", "-o", "absent/page.html"]).err, "Cannot write the export");
}
