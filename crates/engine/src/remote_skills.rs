//! Fetching the skills that `skills.urls` offers into the cache, where config finds them.

use std::path::{Component, Path};
use std::time::Duration;

use futures::future::{join_all, try_join_all};
use lanyard_config::{Config, SkillSource, write_private};
use lanyard_tools::web::fetch_bytes;
use serde::{Deserialize, Serialize};

/// For all of one source, since the first request waits for it.
const TIMEOUT: Duration = Duration::from_secs(10);
const FILE_LIMIT: usize = 200;
/// Holds the index's entry for a skill, and is written last, when all its files are there.
const STAMP: &str = ".fetched";

#[derive(Deserialize)]
struct Index {
    skills: Vec<Entry>,
}

#[derive(Serialize, Deserialize)]
struct Entry {
    name: String,
    files: Vec<String>,
    version: Option<serde_json::Value>,
}

/// Returns warnings. Where a source cannot be reached, what was fetched earlier stays in use.
pub async fn fetch(config: &Config) -> Vec<String> {
    if config.skill_sources().is_empty() {
        return Vec::new();
    }
    let attempt = async |source: &SkillSource| {
        let outcome = tokio::time::timeout(TIMEOUT, update(source)).await;
        let faults = outcome.unwrap_or_else(|_| Err("It took too long.".into())).unwrap_or_else(|fault| vec![fault]);
        let warn = |fault| format!("The skills at {} were not all fetched. {fault}", source.url);
        faults.into_iter().map(warn).collect::<Vec<_>>()
    };
    let attempts: Vec<_> = config.skill_sources().iter().map(attempt).collect();
    [join_all(attempts).await.concat(), config.add_fetched_skills()].concat()
}

/// Returns what went wrong with single skills.
async fn update(source: &SkillSource) -> Result<Vec<String>, String> {
    let base = source.url.trim_end_matches('/');
    let index = fetch_bytes(&format!("{base}/index.json"), TIMEOUT).await?;
    let index: Index =
        serde_json::from_slice(&index).map_err(|fault| format!("Its index.json is not valid: {fault}."))?;
    for cached in std::fs::read_dir(&source.folder).into_iter().flatten().flatten() {
        if index.skills.iter().all(|entry| *entry.name != cached.file_name()) {
            // If this fails, a withdrawn skill stays until the next start.
            let _ = std::fs::remove_dir_all(cached.path());
        }
    }
    let mut faults = Vec::new();
    for entry in &index.skills {
        faults.extend(
            update_skill(base, &source.folder, entry).await.err().map(|fault| format!("`{}`: {fault}", entry.name)),
        );
    }
    Ok(faults)
}

async fn update_skill(base: &str, cache: &Path, entry: &Entry) -> Result<(), String> {
    let stays_inside = |name: &String| {
        !name.is_empty() && Path::new(name).components().all(|part| matches!(part, Component::Normal(_)))
    };
    if !entry.files.iter().chain([&entry.name]).all(stays_inside) || entry.name.contains('/') {
        return Err("It names a file outside its own folder.".into());
    }
    if entry.files.len() > FILE_LIMIT {
        return Err(format!("It has more than {FILE_LIMIT} files."));
    }
    let folder = cache.join(&entry.name);
    let stamp = serde_json::to_vec(entry).map_err(|fault| fault.to_string())?;
    if std::fs::read(folder.join(STAMP)).is_ok_and(|earlier| earlier == stamp) {
        return Ok(());
    }
    let urls: Vec<String> = entry.files.iter().map(|file| format!("{base}/{}/{file}", entry.name)).collect();
    let fetches: Vec<_> = urls.iter().map(|url| fetch_bytes(url, TIMEOUT)).collect();
    let contents = try_join_all(fetches).await?;
    let _ = std::fs::remove_dir_all(&folder);
    let mut files = entry.files.iter().map(String::as_str).zip(&contents).chain([(STAMP, &stamp)]);
    files
        .try_for_each(|(name, bytes)| write_private(&folder.join(name), bytes))
        .map_err(|fault| format!("Cannot save it: {fault}."))
}
