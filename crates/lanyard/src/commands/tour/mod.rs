//! `lanyard tour`: the real interface, rules and fence on a throw-away copy of the sample project.
//! Only the model is replaced, by recorded replies. The user's config and data are not touched.

mod recording;
mod replay;

use std::io;
use std::path::Path;
use std::sync::Arc;

use lanyard_engine::Engine;
use lanyard_protocol::{Error, ErrorKind, Result};
use lanyard_tui::{Options, Start};
use serde_json::json;

use self::recording::Recording;
use crate::exit::Exit;
use crate::print;

macro_rules! sample {
    ($($name:literal),* $(,)?) => {
        [$(($name, include_str!(concat!("../../../../../examples/feeds/", $name)))),*]
    };
}

const SAMPLE: [(&str, &str); 12] = sample![
    ".gitignore",
    "AGENTS.md",
    "README.md",
    "data/blog.xml",
    "data/planet.xml",
    "feeds/__init__.py",
    "feeds/__main__.py",
    "feeds/key.py",
    "feeds/rss.py",
    "feeds/store.py",
    "tests/__init__.py",
    "tests/test_store.py",
];

/// It only tightens the defaults, so it needs no trust.
const RULES: &str = r#"{
  "agent": {
    "build": {
      "permission": { "edit": "ask" }
    }
  }
}
"#;

#[derive(clap::Args)]
pub struct Args {}

pub async fn run(_: Args) -> Result<Exit> {
    lanyard_tui::require_terminal()?;
    let failed = |error: io::Error| Error::new(ErrorKind::Internal, format!("Cannot set up the tour: {error}."));
    let folder = tempfile::Builder::new().prefix("lanyard-tour-").tempdir().map_err(failed)?;
    let (home, project) = (folder.path().join("home"), folder.path().join("feeds"));
    for (name, text) in SAMPLE.into_iter().chain([("opencode.json", RULES)]) {
        write(&project.join(name), text).map_err(failed)?;
    }
    let recording = Arc::new(Recording::new(project.clone()));
    let provider = json!({
        "name": "Tour",
        "npm": "@ai-sdk/openai-compatible",
        "options": {"baseURL": replay::serve(recording.clone()).await.map_err(failed)?, "apiKey": "none"},
        "models": {"recorded": {"tool_call": true, "limit": {"context": 100_000, "output": 4096}}},
    });
    let config = json!({"provider": {"tour": provider}, "enabled_providers": ["tour"], "model": "tour/recorded"});
    write(&home.join(".config/opencode/opencode.json"), &config.to_string()).map_err(failed)?;

    // By this the sandbox finds a Python in the user's real home folder, which is closed.
    let search = lanyard_host::variable("PATH").unwrap_or_default();
    let environment = [("HOME", &*home.to_string_lossy()), ("PATH", &search), ("OPENCODE_DISABLE_MODELS_FETCH", "1")]
        .into_iter()
        .collect();
    let engine = Engine::open(lanyard_engine::Options {
        directory: project,
        environment: Some(environment),
        pure: true,
        ..Default::default()
    })?;
    let start = Start {
        agent: Some("plan".into()),
        guide: Some(Box::new(move |agent| recording.advise(agent))),
        ..Start::default()
    };
    let result = lanyard_tui::run(engine.client(), Options { start, ..Options::default() }).await;
    engine.shutdown().await;
    result?;
    print::note(
        "\nThat was the tour, and its copy of the project is removed. To start for real, run `lanyard` in your own.",
    );
    Ok(Exit::Success)
}

fn write(path: &Path, text: &str) -> io::Result<()> {
    path.parent().map_or(Ok(()), std::fs::create_dir_all)?;
    std::fs::write(path, text)
}
