//! Model servers on this machine: finding them, and asking how large their window really is.

mod launch;

use std::time::Duration;

use reqwest::RequestBuilder;
use serde_json::{Value, json};
use url::Url;

pub use launch::{LAUNCHED, Server, is_present};

use crate::access::{Endpoint, Key};
use crate::codec::json::Lenient;
use crate::known::Known;
use crate::{http, variable};

/// A port that nothing listens on refuses at once, so this is only ever spent on a server that hangs.
const PROBE: Duration = Duration::from_secs(5);
const LOAD: Duration = Duration::from_secs(600);

/// Where a kind of local server is looked for. `LANYARD_LOCAL_SERVERS`, if set, is the whole list.
pub fn address(known: &Known) -> Option<String> {
    if !known.local {
        return None;
    }
    if let Ok(servers) = std::env::var("LANYARD_LOCAL_SERVERS") {
        let (_, address) =
            servers.split(',').filter_map(|pair| pair.trim().split_once('=')).find(|(id, _)| *id == known.id)?;
        return Some(address.into());
    }
    Some(
        variable("OLLAMA_HOST")
            .filter(|_| known.id == "ollama")
            .map_or_else(|| known.api.into(), |host| ollama_address(&host)),
    )
}

/// Ollama's variable may leave out the scheme, the host or the port.
fn ollama_address(host: &str) -> String {
    match host.trim_end_matches('/') {
        url if url.contains("://") => format!("{url}/v1"),
        port if port.starts_with(':') => format!("http://127.0.0.1{port}/v1"),
        host if host.contains(':') && !host.ends_with(']') => format!("http://{host}/v1"),
        host => format!("http://{host}:11434/v1"),
    }
}

/// The models that a running server offers for chat, with their windows if it says.
pub async fn models(known: &Known, address: &str, key: Option<Key>) -> Option<Vec<(String, Option<u64>)>> {
    let url = Url::parse(&format!("{}/models", address.trim_end_matches('/'))).ok()?;
    let mut request = http::client_for(&url).ok()?.get(url).timeout(PROBE);
    if let Some(key) = key {
        request = request.bearer_auth(key.value);
    }
    let list = fetch(request).await;
    // These two use ports that any web server might, and name themselves as their models' owner.
    let owner = [("llama.cpp", "llamacpp"), ("vllm", "vllm")].iter().find(|(id, _)| *id == known.id);
    let listed =
        list["data"].as_array()?.iter().filter(|model| owner.is_none_or(|(_, owner)| model["owned_by"] == *owner));
    let listed = listed.filter_map(|model| Some((model["id"].as_str()?.to_owned(), listed_window(model))));
    Some(listed.filter(|(name, _)| !name.contains("embed")).collect())
}

/// The window that the server gives the model, which is often far below what the model could take.
pub async fn window(endpoint: &Endpoint, base: &Url, model: &str, notice: &(dyn Fn(String) + Sync)) -> Option<u64> {
    let root = base.path().trim_end_matches('/').trim_end_matches("/v1");
    let url = |path: &str| {
        let mut url = base.clone();
        url.set_path(&format!("{root}{path}"));
        url
    };
    let get = |path: &str| fetch(endpoint.client.get(url(path)).headers(endpoint.headers.clone()).timeout(PROBE));
    let entry = |list: &Value, field: &str| {
        let latest = format!("{model}:latest");
        list.items().iter().find(|entry| entry[field] == model || entry[field] == latest).cloned().unwrap_or_default()
    };
    let (llama, ollama, studio, listed) =
        tokio::join!(get("/props"), get("/api/ps"), get("/api/v0/models"), get("/v1/models"));
    let loaded_in_ollama = |running: &Value| entry(&running["models"], "name")["context_length"].as_u64();
    let stated = [
        llama["default_generation_settings"]["n_ctx"].as_u64(),
        loaded_in_ollama(&ollama),
        entry(&studio["data"], "id")["loaded_context_length"].as_u64(),
        listed_window(&entry(&listed["data"], "id")),
    ];
    let stated = stated.into_iter().flatten().find(|window| *window > 0);
    if stated.is_some() || ollama.get("models").is_none() {
        return stated;
    }
    // Ollama settles on a window when it loads the model, which the first request would do anyway.
    notice(format!("Loading {model} in Ollama"));
    let load = endpoint.client.post(url("/api/generate")).headers(endpoint.headers.clone());
    fetch(load.json(&json!({"model": model, "stream": false})).timeout(LOAD)).await;
    loaded_in_ollama(&get("/api/ps").await)
}

fn listed_window(model: &Value) -> Option<u64> {
    model["max_model_len"].as_u64().or(model["meta"]["n_ctx"].as_u64())
}

/// Null if there is no such server or page.
async fn fetch(request: RequestBuilder) -> Value {
    let body = async { http::read_bounded(request.send().await?.error_for_status()?, 8 << 20).await };
    body.await.ok().and_then(|body| serde_json::from_slice(&body).ok()).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    #[test]
    fn ollama_host_may_be_partial() {
        for (host, address) in [
            ("0.0.0.0", "http://0.0.0.0:11434/v1"),
            (":9000", "http://127.0.0.1:9000/v1"),
            ("box:9000", "http://box:9000/v1"),
            ("[::1]", "http://[::1]:11434/v1"),
            ("https://box/", "https://box/v1"),
        ] {
            assert_eq!(super::ollama_address(host), address);
        }
    }
}
