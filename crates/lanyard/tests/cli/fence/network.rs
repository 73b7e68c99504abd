//! The `network` rule, and Lanyard's own API. The only servers here are the tests' own and Lanyard.

use std::io::{BufRead, BufReader, Write};
use std::net::{SocketAddr, TcpListener};

use lanyard_testkit::fence::{Level, fails, refused, works};
use lanyard_testkit::{World, wait_for};
use serde_json::json;

use super::{STOPPED, full, levels, python, scoped_levels};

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
            fails(connect(&world), "denied by the rule").saying("opencode.json:1"),
            works("echo FileNotFoundError in commit 4e401d8").not_saying("The sandbox"),
            refused("true", "denied").reach(json!({"hosts": ["localhost"]})),
            refused("true", "denied").reach(json!({"unfenced": true})),
            if level == Level::Full { works(own_server) } else { fails(own_server, "The sandbox has no network") },
        ];
        world.play(&["--auto"], &steps);
    }
}

#[test]
fn host_patterns_go_through_the_proxy() {
    for (world, _) in scoped_levels() {
        world.user_config(json!({"permission": {"network": {"*": "deny", "localhost": "allow"}}}));
        let (allowed, page) =
            (fetch(&world, "localhost"), world.model.origin().replace("127.0.0.1", "localhost") + "/page");
        let steps = [
            works(&allowed).saying("the page"),
            works(format!("curl -fsS --proxytunnel {page}")).saying("the page"),
            fails(fetch(&world, "127.0.0.1"), "wants to connect to 127.0.0.1").saying("denied by the rule"),
            fails(fetch(&world, "other.invalid"), "wants to connect to other.invalid"),
            fails(connect(&world), "The sandbox"),
            fails(format!("curl -fsS --proxy 127.0.0.1:${{HTTP_PROXY##*:}} {page}"), "407"),
        ];
        world.play(&[], &steps);
    }
}

#[test]
fn an_allowed_name_does_not_open_a_denied_address() {
    let Some(world) = full() else { return };
    world.user_config(json!({"permission": {"network": {"localhost": "allow", "127.*": "deny", "::1": "deny"}}}));
    world.play(&[], &[fails(fetch(&world, "localhost"), "It leads to")]);
    world.user_config(json!({"permission": {"network": {"*": "deny", "local*": "allow"}}}));
    world.play(&[], &[fails(fetch(&world, "localhost"), "It leads to")]);
}

#[test]
fn a_host_that_asks_is_asked_about_at_the_moment_of_the_connection() {
    let Some(mut world) = full() else { return };
    let fetch = format!("NO_PROXY= no_proxy= {}", fetch(&world, "localhost"));
    world.install("download", &format!("#!/bin/sh\n{fetch}\n"));
    world.user_config(json!({"permission": {"network": "ask", "bash": {"download *": "allow", "echo *": "allow"}}}));
    let reach = || json!({"hosts": ["http://LOCALHOST:80/x"]});
    world.play(
        &[],
        &[
            fails(&fetch, "Nobody is there"),
            refused(&fetch, "needs approval").reach(reach()),
            works("download").direct(),
        ],
    );
    world.play(&["--auto"], &[works(&fetch).saying("the page"), works(&fetch).reach(reach()).saying("the page")]);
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
        let port = lanyard_testkit::free_port().to_string();
        let mut serve = world.command_for(env!("CARGO_BIN_EXE_lanyard"));
        serve.args(["serve", "--port", &port]).env("OPENCODE_SERVER_PASSWORD", "letmein");
        let _server = world.spawn(serve);
        let request = format!("curl -fsS -u opencode:letmein http://127.0.0.1:{port}/session");
        wait_for("the server", || world.command_for("sh").args(["-c", &request]).output().unwrap().status.success());

        let hiding = python(&format!(
            "import ctypes, urllib.request as u; ctypes.CDLL(None).prctl(4, 0); u.urlopen('http://127.0.0.1:{port}/session')"
        ));
        world.play(&[], &[fails(&request, "403"), fails(hiding, "HTTP Error 40")]);
        world.user_config(json!({"permission": {"network": {"example.invalid": "deny"}}}));
        world.play(&[], &[fails(&request, "curl: ("), fails(format!("{request} --proxytunnel"), "curl: (")]);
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
        fails(format!("curl -fsS http://y{host}/a"), STOPPED),
        works(fetch(&world, "localhost")).saying("the page"),
    ];
    world.play(&[], &steps);
}

#[test]
fn a_read_only_agent_reaches_its_own_servers_but_not_the_users() {
    for (mut world, _) in levels() {
        world.env.insert("TMPDIR".into(), world.outside.display().to_string());
        let socket = world.outside.join("database");
        let _database = std::os::unix::net::UnixListener::bind(&socket).unwrap();
        let by_socket = python(&format!("import socket; socket.socket(socket.AF_UNIX).connect({socket:?})"));
        let own = python(
            "import socket, tempfile; s = socket.create_server(('127.0.0.1', 0)); socket.create_connection(s.getsockname()); \
             d = tempfile.TemporaryDirectory(); u = socket.socket(socket.AF_UNIX); u.bind(d.name + '/s'); u.listen(); \
             socket.socket(socket.AF_UNIX).connect(d.name + '/s')",
        );
        let not_its_own = "this server is not its own";
        let steps = [fails(connect(&world), not_its_own), fails(&by_socket, not_its_own), works(own).not_saying("[")];
        world.play(&["--agent", "plan", "--auto"], &steps);

        world.user_config(json!({"permission": {"network": {"localhost": "allow"}}}));
        world.play(super::PLAN, &[works(connect(&world))]);
        world.play(&["--rung", "read"], &[fails(&by_socket, "rung read")]);
    }
}

#[test]
fn the_users_server_does_not_become_a_commands_own_by_its_address() {
    for (mut world, _) in levels() {
        world.write("../temporary/keep", "");
        let temporary = world.root.join("temporary");
        world.env.insert("TMPDIR".into(), temporary.display().to_string());
        let _by_file = std::os::unix::net::UnixListener::bind(temporary.join("database")).unwrap();
        let by_port = TcpListener::bind("127.0.0.1:0").unwrap();
        let port = by_port.local_addr().unwrap().port();
        let cases = [
            format!(
                "os.chdir({temporary:?}); socket(AF_UNIX).bind('own'); os.rename('database', 'own'); \
                 socket(AF_UNIX).connect('own')"
            ),
            // The kernel lists its listeners in no fixed order.
            format!(
                "own = [create_server((f'127.0.0.{{n}}', {port})) for n in range(2, 60)]; \
                 create_connection(('0.0.0.0', {port}))"
            ),
            format!(
                "s = socket(); NEW_USER_AND_NETWORK = 0x50000000; ctypes.CDLL(None).unshare(NEW_USER_AND_NETWORK); \
                 s.connect(('127.0.0.1', {port}))"
            ),
        ];
        let step = |code| fails(python(&format!("import ctypes, os; from socket import *; {code}")), "not its own");
        world.play(&["--agent", "plan", "--auto"], &cases.map(step));
    }
}

#[test]
fn a_connection_that_lanyard_makes_for_a_command_behaves_like_its_own() {
    let code = r#"
import errno, os, select, tempfile, threading
from socket import *
server = create_server(('127.0.0.1', 0))
client = socket(); client.setblocking(False)
assert client.connect_ex(server.getsockname()) == errno.EINPROGRESS and select.select([], [client], [], 5)[1]
assert server.accept()[1] == client.getsockname()
unused = socket(); unused.bind(('127.0.0.1', 0))
assert socket().connect_ex(unused.getsockname()) == errno.ECONNREFUSED
assert socket(type=SOCK_DGRAM).connect_ex(unused.getsockname()) == 0
os.chdir(tempfile.mkdtemp())
assert socket(AF_UNIX).connect_ex('missing') == errno.ENOENT
full = socket(AF_UNIX); full.bind('full'); full.listen(0)
socket(AF_UNIX).connect('full')
waiting = threading.Thread(target=lambda: print(socket(AF_UNIX).connect_ex('full'))); waiting.start()
waiting.join(0.1); open('meanwhile', 'w'); full.accept(); waiting.join()
"#;
    for (world, _) in levels() {
        world.play(super::PLAN, &[works(python(code)).saying("0\n").not_saying("sandbox")]);
    }
}

#[test]
fn a_signal_interrupts_a_read_only_agents_connection_as_in_a_shell() {
    // The server's queue is full and it accepts nothing, so a further connection waits.
    let waiting = "import signal, struct, time; from socket import *; server = create_server(('127.0.0.1', 0), backlog=0); \
        address = server.getsockname(); first = create_connection(address); second = socket(); ";
    let cases = [
        "signal.signal(signal.SIGALRM, lambda *_: exit()); signal.setitimer(0, 0.1); second.connect(address); exit(1)",
        "second.setsockopt(SOL_SOCKET, SO_SNDTIMEO, struct.pack('ll', 0, 200000)); started = time.time(); \
         assert second.connect_ex(address) == 115 and time.time() - started > 0.15",
    ];
    for (world, _) in levels() {
        world.play(
            super::PLAN,
            &cases.map(|case| works(format!("timeout -s KILL 20 {}", python(&[waiting, case].concat())))),
        );
    }
}
