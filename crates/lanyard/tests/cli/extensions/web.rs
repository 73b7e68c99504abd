use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::sync::{Arc, Mutex};

use lanyard_testkit::model::{Reply, call};
use lanyard_testkit::{World, assert_has, assert_lacks, world};
use serde_json::json;

struct Site {
    origin: String,
    /// Each request, whole.
    visits: Arc<Mutex<Vec<String>>>,
}

impl Site {
    fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let site = Self { origin: format!("http://{}", listener.local_addr().unwrap()), visits: Arc::default() };
        let visits = site.visits.clone();
        std::thread::spawn(move || {
            let mut stalled = Vec::new();
            for mut stream in listener.incoming().flatten() {
                let (mut reader, mut request) = (BufReader::new(&stream), String::new());
                while reader.read_line(&mut request).is_ok_and(|count| count > 2) {}
                let length = request.lines().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
                reader.take(length.unwrap_or(0)).read_to_string(&mut request).unwrap();
                let response = respond(request.split([' ', '?']).nth(1).unwrap_or_default());
                visits.lock().unwrap().push(request);
                match response {
                    Some((head, body)) => drop(write!(stream, "HTTP/1.1 {head}\r\nConnection: close\r\n\r\n{body}")),
                    None => stalled.push(stream),
                }
            }
        });
        site
    }

    fn fetch(&self, path: &str) -> Reply {
        call("webfetch", json!({"url": format!("{}{path}", self.origin)}))
    }

    fn visits(&self) -> String {
        self.visits.lock().unwrap().concat()
    }

    /// A world whose rules name this site, apart from `/secret`.
    fn allowed(&self) -> World {
        let world = world!();
        let rules = json!({format!("{}/*", self.origin): "allow", "*/secret": "deny"});
        world.user_config(json!({"permission": {"webfetch": rules}}));
        world
    }
}

fn respond(path: &str) -> Option<(String, String)> {
    let ok = |kind: &str, body: &str| (format!("200 OK\r\nContent-Type: {kind}"), body.into());
    let moved = |to: &str| (format!("302 Found\r\nLocation: {to}"), String::new());
    Some(match path {
        "/page" => ok("text/html", "<h1>Feeds</h1><script>hidden()</script><ul><li>one</li></ul>"),
        "/huge" => ok("text/plain", &"x".repeat(6 << 20)),
        "/moved" => moved("page"),
        "/sly" => moved("/secret"),
        "/loop" => moved("/loop"),
        "/stall" => return None,
        "/mcp" => {
            ok("text/event-stream", "event: message\ndata: {\"result\":{\"content\":[{\"text\":\"A hit\"}]}}\n\n")
        }
        "/search" => ok("application/json", r#"{"results":[{"title":"A hit","url":"https://example.com"}]}"#),
        "/brave" => ok("application/json", r#"{"web":{"results":[{"title":"A hit"}]}}"#),
        _ => ("404 Not Found".into(), "No such page".into()),
    })
}

#[test]
fn pages_become_markdown_within_bounds() {
    let site = Site::start();
    let stall = call("webfetch", json!({"url": format!("{}/stall", site.origin), "timeout": 0.2}));
    let fetches = ["/page", "/moved", "/huge", "/loop", "/none"].map(|path| site.fetch(path));
    let results = site.allowed().run(fetches.into_iter().chain([stall])).results();
    assert_eq!(results[0], "# Feeds\n\n*   one");
    let expected = ["/page\n\n# Feeds", "limit of 5 MiB", "10 redirects", "404 Not Found.\nNo such page", "Timed out"];
    for (result, wanted) in results[1..].iter().zip(expected) {
        assert_has(result, wanted);
    }
}

#[test]
fn a_redirect_is_judged_again() {
    let site = Site::start();
    assert_has(&site.allowed().run([site.fetch("/sly")]).results()[0], "*/secret");
    assert_has(&site.visits(), "/sly");
    assert_lacks(&site.visits(), "/secret");
}

#[test]
fn a_private_address_needs_more_than_a_wildcard_or_auto() {
    let (site, world) = (Site::start(), world!());
    world.user_config(json!({"permission": {"webfetch": "allow"}}));
    let by_name = call("webfetch", json!({"url": site.origin.replace("127.0.0.1", "localhost")}));
    let run = world.run_with(&["--auto"], [site.fetch("/page"), by_name]);
    assert!(run.results().iter().all(|result| result.contains("private address")), "{:?}", run.results());
    assert_eq!(site.visits(), "");
}

#[test]
fn websearch_is_offered_only_with_a_service() {
    let (site, world) = (Site::start(), world!());
    assert!(!world.run([]).turns[0].tools.contains(&"websearch".into()));
    for (provider, path, sent) in [
        ("exa", "/mcp", "exaApiKey=k3y"),
        ("parallel", "/mcp", "\"search_queries\":[\"a&b\"]"),
        ("firecrawl", "/mcp", "firecrawl_search"),
        ("tavily", "/search", "authorization: Bearer k3y"),
        ("brave", "/brave", "x-subscription-token: k3y"),
        ("searxng", "/search", "q=a%26b&format=json"),
    ] {
        world.user_config(
            json!({"websearch": {"provider": provider, "url": format!("{}{path}", site.origin), "apiKey": "k3y"}}),
        );
        assert_has(&world.run([call("websearch", json!({"query": "a&b"}))]).results()[0], "A hit");
        assert_has(site.visits.lock().unwrap().last().unwrap(), sent);
    }
}
