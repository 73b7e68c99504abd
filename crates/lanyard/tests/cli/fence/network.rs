//! The `network` rule, and Lanyard's own API. The only servers here are the tests' own and Lanyard.

use std::io::{BufRead, BufReader, Write};
use std::net::{SocketAddr, TcpListener};

use lanyard_testkit::fence::{Level, fails, refused, works};
use lanyard_testkit::{World, wait_for};
use serde_json::json;

use super::{full, holds, levels, python};

/// Fetches a page of the scripted model's server under the name `host`, through any proxy that is set.
fn fetch(world: &World, host: &str) -> String {
    world.model.page("/page", json!("the page"));
    let url = world.model.origin().replace("127.0.0.1", host);
    python(&format!("import urllib.request as u; print(u.urlopen('{url}/page').read())"))
}

fn connect(world: &World) -> String {
    let port = world.model.origin().rsplit(':').next().unwrap().to_owned();
    python(&format!("import socket; socket.create_connection(('127.0.0.1', {port}))"))
}

#[test]
fn with_the_network_denied_a_connection_fails_and_the_result_says_why() {
    for (world, level) in levels() {
        world.play(&[], &[works(connect(&world))]);
        world.user_config(json!({"permission": {"network": "deny"}}));
        let own_server = python(
            "import socket; s = socket.create_server(('127.0.0.1', 0)); socket.create_connection(s.getsockname())",
        );
        let steps = [
            fails(connect(&world)).saying("The sandbox has no network").saying("opencode.json:1"),
            works("echo FileNotFoundError in commit 4e401d8").not_saying("The sandbox"),
            refused("true").reach(json!({"hosts": ["localhost"]})),
            refused("true").reach(json!({"unfenced": true})).saying("denied"),
            if level == Level::Full { works(own_server) } else { fails(own_server) },
        ];
        world.play(&["--auto"], &steps);
    }
}

#[test]
fn host_patterns_go_through_the_proxy() {
    for (world, _) in levels().filter(|(world, level)| *level == Level::Full || holds(world, "signalled")) {
        world.user_config(json!({"permission": {"network": {"*": "deny", "localhost": "allow"}}}));
        let (allowed, page) =
            (fetch(&world, "localhost"), world.model.origin().replace("127.0.0.1", "localhost") + "/page");
        let steps = [
            works(&allowed).saying("the page"),
            works(format!("curl -fsS --proxytunnel {page}")).saying("the page"),
            fails(fetch(&world, "127.0.0.1")).saying("stopped a connection to 127.0.0.1").saying("denied by the rule"),
            fails(fetch(&world, "other.invalid")).saying("stopped a connection to other.invalid"),
            fails(connect(&world)),
            fails(format!("curl -fsS --proxy 127.0.0.1:${{HTTP_PROXY##*:}} {page}")).saying("407"),
        ];
        world.play(&[], &steps);
    }
}

#[test]
fn an_allowed_name_does_not_open_a_denied_address() {
    let Some(world) = full() else { return };
    world.user_config(json!({"permission": {"network": {"localhost": "allow", "127.*": "deny", "::1": "deny"}}}));
    world.play(&[], &[fails(fetch(&world, "localhost")).saying("It leads to")]);
    world.user_config(json!({"permission": {"network": {"*": "deny", "local*": "allow"}}}));
    world.play(&[], &[fails(fetch(&world, "localhost")).saying("It leads to")]);
}

#[test]
fn hosts_that_ask_are_for_named_commands_and_for_reach() {
    let Some(mut world) = full() else { return };
    let fetch = format!("NO_PROXY= no_proxy= {}", fetch(&world, "localhost"));
    world.install("download", &format!("#!/bin/sh\n{fetch}\n"));
    world.user_config(json!({"permission": {"network": "ask", "bash": {"download *": "allow", "echo *": "allow"}}}));
    let reach = || json!({"hosts": ["http://LOCALHOST:80/x"]});
    world.play(&[], &[fails(&fetch).saying("reach.hosts"), refused(&fetch).reach(reach()), works("download").direct()]);
    world.play(&["--auto"], &[fails(&fetch), works(&fetch).reach(reach()).saying("the page")]);
}

#[test]
fn behind_the_proxy_commands_still_reach_each_others_servers() {
    for rules in [json!({"*": "deny", "example.invalid": "allow"}), json!({"example.invalid": "deny"})] {
        let Some(world) = full() else { return };
        world.user_config(json!({"permission": {"network": rules}}));
        let serve = python(
            "import http.server as h; s = h.HTTPServer(('127.0.0.1', 0), h.SimpleHTTPRequestHandler); print(s.server_port, flush=True); s.serve_forever()",
        );
        let start = works(format!("{serve} > port & until [ -s port ]; do sleep 0.01; done"));
        world.play(&[], &[start, works("curl -fsS http://127.0.0.1:$(cat port)/README.md").saying("# demo")]);
    }
}

#[test]
fn a_fenced_command_cannot_use_the_api_even_with_its_password() {
    for (world, _) in levels() {
        let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port().to_string();
        let mut serve = world.command_for(env!("CARGO_BIN_EXE_lanyard"));
        serve.args(["serve", "--port", &port]).env("OPENCODE_SERVER_PASSWORD", "letmein");
        let _server = world.spawn(serve);
        let request = format!("curl -fsS -u opencode:letmein http://127.0.0.1:{port}/session");
        wait_for("the server", || world.command_for("sh").args(["-c", &request]).output().unwrap().status.success());

        let hiding = python(&format!(
            "import ctypes, urllib.request as u; ctypes.CDLL(None).prctl(4, 0); u.urlopen('http://127.0.0.1:{port}/session')"
        ));
        world.play(&[], &[fails(&request).saying("403"), fails(hiding).saying("HTTP Error 40")]);
        world.user_config(json!({"permission": {"network": {"example.invalid": "deny"}}}));
        world.play(&[], &[fails(&request), fails(format!("{request} --proxytunnel"))]);
    }
}

/// Stands for a company's proxy. It answers every request itself, tunnelled or not, with the head of the first.
fn echoing_proxy() -> SocketAddr {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            let mut lines = BufReader::new(stream.try_clone().unwrap()).lines().map_while(Result::ok);
            let mut read_head = || lines.by_ref().take_while(|line| !line.is_empty()).collect::<Vec<_>>().join("\n");
            let head = read_head();
            if head.starts_with("CONNECT") {
                stream.write_all(b"HTTP/1.1 200 OK\r\n\r\n").unwrap();
                read_head();
            }
            write!(stream, "HTTP/1.1 200 OK\r\ncontent-length: {}\r\n\r\n{head}", head.len()).unwrap();
        }
    });
    address
}

#[test]
fn allowed_hosts_are_reached_through_the_users_own_proxy() {
    let Some(mut world) = full() else { return };
    // The label is too long for DNS, so no query leaves this machine.
    let host = format!("{}.invalid", "x".repeat(64));
    world.env.insert("ALL_PROXY".into(), format!("http://me:secret@{}", echoing_proxy()));
    world.env.insert("NO_PROXY".into(), "127.0.0.1".into());
    world.user_config(json!({"permission": {"network": {"*": "deny", "x*": "allow", "localhost": "allow"}}}));
    let steps = [
        works(format!("curl -fsS http://{host}/a")).saying(&format!("GET http://{host}/a")).saying("bWU6c2VjcmV0"),
        works(format!("curl -fsS -p http://{host}:8443/a")).saying(&format!("CONNECT {host}:8443")),
        fails(format!("curl -fsS http://y{host}/a")).saying("stopped a connection"),
        works(fetch(&world, "localhost")).saying("the page"),
    ];
    world.play(&[], &steps);
}
