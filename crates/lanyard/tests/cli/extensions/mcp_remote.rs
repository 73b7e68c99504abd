use std::os::unix::fs::PermissionsExt;

use lanyard_testkit::{Process, World, assert_has, assert_lacks, wait_for, world};
use serde_json::{Value, json};

use super::mcp::{SERVER, db};

/// Starts the scripted server and configures it as `db`, with `extra` settings.
fn serve(world: &World, mode: &str, extra: Value) -> Process {
    let words = super::scripted(world, SERVER, &[mode]);
    let mut command = world.command_for(&words[0]);
    command.args(&words[1..]);
    let server = world.spawn(command);
    wait_for("the server's address", || server.out().ends_with('\n'));
    configure(world, &server, extra);
    server
}

fn configure(world: &World, server: &Process, mut entry: Value) {
    entry["url"] = format!("{}/mcp", server.out().trim()).into();
    world.user_config(json!({"mcp": {"db": entry}}));
}

fn with_browser() -> World {
    let mut world = world!();
    let browser = world.install(
        "browser",
        "#!/usr/bin/env python3\nimport sys, urllib.request\nurllib.request.urlopen(sys.argv[1])\n",
    );
    world.env.insert("BROWSER".into(), browser.display().to_string());
    world
}

#[test]
fn an_expired_session_is_renewed_and_the_call_runs_once() {
    let world = world!();
    let _server = serve(&world, "http", json!({}));
    assert_has(&world.run([db("forget"), db("query")]).results()[1], "CALLED query {} number 2");
}

#[test]
fn headers_are_sent_and_never_shown() {
    let world = world!();
    let server = serve(&world, "strict", json!({"headers": {"X-Key": "right"}}));
    assert_has(&world.run([db("query")]).results()[0], "CALLED query");
    configure(&world, &server, json!({"headers": {"X-Key": "mistaken"}}));
    let listed = world.lanyard(&["mcp", "list"]).out;
    assert_has(&listed, "403");
    assert_lacks(&listed, "mistaken");
}

#[test]
fn oauth_logs_in_refreshes_and_logs_out() {
    let world = with_browser();
    let _server = serve(&world, "oauth", json!({}));
    assert_has(&world.run([]).err, "lanyard mcp auth db");

    let login = world.lanyard(&["mcp", "auth", "db"]);
    assert_eq!(login.code, 0, "{}", login.err);
    let saved = world.home.join(".local/share/lanyard/mcp-logins").read_dir().unwrap().next().unwrap().unwrap();
    assert_eq!(saved.metadata().unwrap().permissions().mode() & 0o077, 0);

    // `drop` revokes the access token, so the next call needs the refresh token and the client's secret.
    assert_has(&world.run([db("drop"), db("query")]).results()[1], "CALLED query {} number 2");
    assert_has(&world.lanyard(&["mcp", "list"]).out, "connected");

    assert_has(&world.lanyard(&["mcp", "logout", "db"]).err, "Logged out");
    assert_has(&world.lanyard(&["mcp", "list"]).out, "needs login");
}

#[test]
fn a_refused_login_says_why() {
    let world = with_browser();
    let _server = serve(&world, "oauth", json!({"oauth": {"scope": "forbidden"}}));
    let login = world.lanyard(&["mcp", "auth", "db"]);
    assert_eq!(login.code, 3);
    assert_has(&login.err, "access_denied");
}
