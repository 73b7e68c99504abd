//! From the places where config lives to a [`Config`].

use std::path::{Path, PathBuf};
use std::sync::Arc;

use indexmap::IndexMap;
use lanyard_policy::{Disk, Layout, lint, wildcard};
use lanyard_protocol::provider::Providers;
use lanyard_protocol::{Effect, Origin, Result};
use serde::Deserialize;

use crate::agents::Agents;
use crate::extensions::{McpServer, Plugin, PluginSource, WebSearch};
use crate::files::RealDisk;
use crate::instructions::Instructions;
use crate::layers::{Layer, Loader, Merged};
use crate::places::{Environment, Paths, Place};
use crate::rulebook::{self, Policies, RuleBook};
use crate::rules::Blocks;
use crate::settings::{Settings, Switch};
use crate::skills::Skills;
use crate::sources::{self, Folder, Scope};
use crate::substitute::Filler;
use crate::syntax::{Data, Node, error_at};
use crate::trust::{Content, Trust};
use crate::{Config, LoadOptions, commands, loosening, schema, skills};

/// The keys of the common shape that are read apart from [`Settings`].
const READ_APART: [&str; 7] =
    ["permissions", "policies", "mcp", "plugin", "provider", "enabled_providers", "disabled_providers"];

pub(crate) fn load(environment: &Environment, directory: &Path, options: LoadOptions) -> Result<Config> {
    let paths = Paths::new(environment)?;
    let place = Place::find(&paths, directory)?;
    let folders = sources::config_folders(environment, &paths, &place);
    let mut layout = layout(environment, &paths, &place, &folders);
    let mut trust = Trust::new(&place, layout.clone(), options.trust);
    let mut warnings = Vec::new();

    let filler = Filler { environment, home: &paths.home, directory: &place.directory };
    let pure = options.pure || environment.is_on("OPENCODE_PURE");
    let mut loader = Loader { filler, trust: &mut trust, pure, warnings: &mut warnings };
    let layers = loader.layers(&sources::sources(environment, &paths, &place, &folders))?;
    let key_files = key_files(&layers, &filler);
    let blocks = Blocks::read(&layers)?;
    let project_rules = project_rules(&layers)?;
    let merged = Merged::new(layers);

    let settings: Settings = merged.settings.read()?;
    warnings.extend(unknown_keys(&settings, &merged.settings));
    let references =
        ["reference", "references"].into_iter().filter_map(|key| merged.settings.get(key)?.entries().next());
    warnings.extend(references.map(|(_, entry)| {
        entry
            .error("`references` are not supported. Allow the folder under `external_directory`, or ask `scout`.")
            .message
    }));
    let agents = Agents::new(&merged.agents);
    warnings.extend(agents.broken.values().map(|fault| fault.message.clone()));
    let commands = commands::commands(&merged.commands, &mut warnings);

    let skill_folders = skills::skill_folders(environment, &paths, &place, &folders, &settings.skills.paths);
    let skills = Skills::find(&skill_folders, &settings.skills.urls, &paths, blocks.clone(), &mut trust, &mut warnings);
    open_skill_folders(&mut layout, &skills, &paths);
    let instructions = Instructions::new(environment, &paths, &place, settings.instructions);
    instructions.check(&mut trust, &mut warnings);

    let book = RuleBook::new(&merged.settings, &agents, blocks.tool_limit())?;
    let (policies, held) = policies(Arc::new(layout), book, project_rules, &mut trust, &place, options)?;

    let searches = ["EXA", "PARALLEL"].into_iter().find(|name| environment.is_on(&format!("OPENCODE_ENABLE_{name}")));
    let by_variable = searches.map(|name| WebSearch { provider: Some(name.to_lowercase()), ..WebSearch::default() });
    let mut compaction = settings.compaction;
    compaction.auto &= !environment.is_on("OPENCODE_DISABLE_AUTOCOMPACT");
    let title_model = agents.usable.iter().find(|agent| agent.name == "title").and_then(|title| title.model.clone());
    let servers = merged.settings.get("mcp").into_iter().flat_map(Node::entries);
    let servers = servers.filter(|(name, _)| blocks.allows("mcp.use", name));
    let mcp = servers.filter_map(|(name, entry)| McpServer::read(name, entry, settings.mcp_timeout).transpose());

    let mut config = Config {
        model: settings.model.map(|name| name.0),
        small_model: title_model.or(settings.small_model.map(|name| name.0)),
        fallback: settings.fallback.map(|name| name.0),
        default_agent: policies.book.default_agent.clone(),
        subagent_depth: settings.subagent_depth.unwrap_or(1),
        shell: settings.shell,
        agents: agents.usable,
        commands,
        providers: providers(&merged.settings, &blocks)?,
        mcp: mcp.collect::<Result<_>>()?,
        lsp: settings.lsp.and_then(Switch::on),
        formatters: settings.formatter.and_then(Switch::on),
        plugins: plugins(&merged.settings, &filler, &blocks)?,
        custom_tools: merged.custom_tools.clone(),
        config_folders: folders.into_iter().map(|folder| folder.path).collect(),
        websearch: settings.websearch.map_or(by_variable, Switch::on),
        snapshot: settings.snapshot.unwrap_or(true),
        watcher_ignore: settings.watcher.ignore,
        fence: policies.book.fence,
        guards: policies.book.guards,
        compaction,
        tool_output: settings.tool_output,
        continue_loop_on_deny: settings.experimental.continue_loop_on_deny,
        trusted: trust.is_whole() && held.is_empty(),
        untrusted: trust.lines(false).cloned().chain(held).collect(),
        warnings,
        broken_agents: agents.broken,
        skills,
        instructions,
        policies,
        trust,
        key_files,
        merged: whole(merged),
        environment: environment.clone(),
        options,
        paths,
        place,
    };
    let warnings = rule_warnings(&config);
    config.warnings.extend(warnings);
    Ok(config)
}

fn layout(environment: &Environment, paths: &Paths, place: &Place, folders: &[Folder]) -> Layout {
    let resolve = |path: &PathBuf| RealDisk.resolve(path);
    let mut layout = Layout::new(place.root.clone(), place.directory.clone(), paths.home.clone(), Arc::new(RealDisk));
    let [data, opencode_data] = [&paths.data, &paths.opencode_data].map(resolve);
    layout.not_external.extend([place.temp.clone(), resolve(&paths.scout_cache())]);
    layout.temporary.extend(place.temp.parent().map(Into::into));
    let absent = [&paths.config, &paths.own_config]
        .into_iter()
        .filter(|path| folders.iter().all(|folder| folder.path != **path));
    layout.config_folders.extend(folders.iter().map(|folder| &folder.path).chain(absent).map(resolve));
    layout.governing.extend([data.clone(), sources::MANAGED.into()]);
    layout.governing.extend(environment.get("OPENCODE_CONFIG").map(|path| resolve(&place.directory.join(path))));
    let logins = ["auth.json", "mcp-auth.json", "opencode.db"];
    layout.secrets.extend([data, opencode_data].iter().flat_map(|folder| logins.map(|name| folder.join(name))));
    layout
}

/// A skill's other files can be read without asking, unless the skill lies loose in the home folder.
fn open_skill_folders(layout: &mut Layout, skills: &Skills, paths: &Paths) {
    let folders = skills.all().iter().filter_map(|skill| skill.path.parent());
    let outside = folders.filter(|folder| !folder.starts_with(&layout.root) && !paths.home.starts_with(folder));
    layout.not_external.extend(outside.map(PathBuf::from));
    layout.not_external.extend(skills.sources.iter().map(|source| RealDisk.resolve(&source.folder)));
}

/// What the project's files say about rules, and the book of the user's files alone. Nothing if they say nothing.
fn project_rules(layers: &[Layer]) -> Result<Option<(Content, RuleBook)>> {
    let mut content = Content::new("rules");
    let mut has_any = false;
    for layer in layers.iter().filter(|layer| layer.scope == Scope::Project) {
        let top = ["permissions", "policies", "default_agent", "experimental.primary_tools"]
            .map(|key| layer.settings.get(key));
        has_any |= top.iter().any(Option::is_some) || !layer.agents.is_empty();
        let agents = layer.agents.iter().map(|(name, entry)| {
            let keys = ["permissions", "disable", "mode", "hidden"];
            (name.as_str(), keys.map(|key| entry.as_ref().ok().and_then(|entry| entry.get(key))))
        });
        for (name, values) in [("", top)].into_iter().chain(agents) {
            if !name.is_empty() || values.iter().any(Option::is_some) {
                content
                    .add(name)
                    .add(serde_json::Value::from_iter(values.map(|value| value.map(Node::to_json))).to_string());
            }
        }
    }
    if !has_any {
        return Ok(None);
    }
    let own: Vec<Layer> = layers.iter().filter(|layer| layer.scope == Scope::User).cloned().collect();
    let blocks = Blocks::read(&own)?.tool_limit();
    let merged = Merged::new(own);
    Ok(Some((content, RuleBook::new(&merged.settings, &Agents::new(&merged.agents), blocks)?)))
}

/// The policies with their limits, and what the limit from a command's change holds back.
fn policies(
    layout: Arc<Layout>,
    book: RuleBook,
    project_rules: Option<(Content, RuleBook)>,
    trust: &mut Trust,
    place: &Place,
    options: LoadOptions,
) -> Result<(Policies, Vec<String>)> {
    let mut limits = Vec::new();
    if let Some((content, user)) = project_rules
        && !trust.admit(&content, || loosening::loosenings(&layout, &user, &book))
    {
        limits.push((rulebook::UNTRUSTED, user));
    }
    let mut lines = Vec::new();
    for held in if options.trust { Vec::new() } else { rulebook::held_books(place)? } {
        for line in loosening::loosenings(&layout, &held, &book) {
            let line = format!("{line} (held since a command changed the config)");
            if !lines.contains(&line) {
                lines.push(line);
            }
        }
        limits.push((rulebook::HELD, held));
    }
    Ok((Policies::new(layout, book, limits), lines))
}

fn unknown_keys<'a>(settings: &'a Settings, node: &'a Node) -> impl Iterator<Item = String> + 'a {
    let is_known =
        |key: &str| READ_APART.contains(&key) || schema::PASSED_OVER.contains(&key) || key.starts_with(['$', '_', '/']);
    node.entries().filter(move |(key, _)| settings.other.contains_key(*key) && !is_known(key)).map(|(key, value)| {
        let advice = crate::suggestion(key, schema::KEYS.iter().map(String::as_str));
        value.error(format!("`{key}` is not a setting, and is ignored.{advice}")).message
    })
}

/// Denies that do less than their author thinks.
fn rule_warnings(config: &Config) -> Vec<String> {
    let book = &config.policies.book;
    let restricts = |rules: &[lanyard_protocol::Rule]| rules.iter().any(|rule| rule.effect != Effect::Allow);
    let concerned = config
        .agents
        .iter()
        .filter(|agent| restricts(&agent.rules) || (agent.name == "build" && restricts(&book.shared)));
    let policies: Vec<_> = concerned.map(|agent| book.policy(&config.policies.layout, &agent.name)).collect();
    if policies.is_empty() { Vec::new() } else { lint::warnings(&policies, &config.lint_tools()) }
}

fn providers(settings: &Node, blocks: &Blocks) -> Result<Providers> {
    let mut providers: Providers = settings.read()?;
    for rule in blocks.of("provider.use").filter(|rule| rule.effect == Effect::Deny) {
        if wildcard::is_literal(&rule.pattern) {
            providers.disabled.extend(Some(rule.pattern.clone()).filter(|id| !blocks.allows("provider.use", id)));
        } else if !wildcard::is_catch_all(&rule.pattern) {
            return Err(error_at(&rule.origin, "A `provider.use` deny takes one provider's id, or `*`."));
        }
    }
    if !blocks.allows("provider.use", "*") {
        let named = blocks.of("provider.use").map(|rule| rule.pattern.clone()).chain(providers.entries.keys().cloned());
        providers.enabled =
            Some(named.filter(|id| blocks.allows("provider.use", id) && providers.allows(id)).collect());
    }
    Ok(providers)
}

/// A plugin that is named twice keeps its first place and takes its last version and options.
fn plugins(settings: &Node, filler: &Filler, blocks: &Blocks) -> Result<Vec<Plugin>> {
    #[derive(Deserialize)]
    struct Entry {
        package: String,
        options: Option<serde_json::Value>,
    }
    let mut plugins = IndexMap::new();
    for node in settings.list("plugin") {
        let Entry { package, options } = node.read_as("plugin")?;
        let source = PluginSource::parse(&package, node.folder().unwrap_or(filler.directory), filler.home);
        if blocks.allows("plugin.use", &source.name()) {
            plugins.insert(source.name(), Plugin { source, options });
        }
    }
    Ok(plugins.into_values().collect())
}

fn key_files(layers: &[Layer], filler: &Filler) -> Vec<PathBuf> {
    let providers = layers.iter().filter_map(|layer| layer.settings.get("provider")).flat_map(Node::entries);
    let mut files = Vec::new();
    for (_, provider) in providers {
        files.extend(provider.get("options").map(|options| filler.files_in(options)).unwrap_or_default());
        // A short one is a stand-in for a server that needs no key.
        let is_written_out = |key: &&Node| key.written.is_none() && key.text().is_some_and(|key| key.len() >= 12);
        if let Some(Origin::File { path, .. }) =
            provider.get("options.apiKey").filter(is_written_out).map(|key| &key.origin)
        {
            files.push(path.to_path_buf());
        }
    }
    files.sort();
    files.dedup();
    files
}

fn whole(merged: Merged) -> Node {
    let mut whole = merged.settings;
    let readable = |entries: &mut dyn Iterator<Item = (String, Result<Node>)>| {
        Data::Map(entries.filter_map(|(name, entry)| Some((name, entry.ok()?))).collect())
    };
    whole.put("agent", Node::new(readable(&mut merged.agents.into_iter()), &whole.origin));
    whole.put("command", Node::new(readable(&mut merged.commands.into_iter()), &whole.origin));
    whole
}
