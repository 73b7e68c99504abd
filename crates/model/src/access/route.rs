//! Which protocol a model speaks, and at what address.

use lanyard_protocol::provider::ProviderModel;
use lanyard_protocol::{Error, ErrorKind, Result};
use url::Url;

use super::google;
use crate::codec::json::Lenient;
use crate::codec::{Protocol, Quirks};
use crate::known::{self, package_name};
use crate::provider::Provider;
use crate::{Setup, local, variable};

pub struct Route {
    pub protocol: Protocol,
    pub package: String,
    pub base: Url,
    /// The user chose the address, and so knows whether it needs a key.
    pub chosen: bool,
    pub wire_name: String,
    pub quirks: Quirks,
}

impl Route {
    /// `launched` is the address of the server that Lanyard started for the model, if it did.
    pub fn new(
        provider: &Provider,
        name: &str,
        model: &ProviderModel,
        launched: Option<&str>,
        setup: &Setup,
    ) -> Result<Self> {
        let own = model.provider.clone().unwrap_or_default();
        let wire_name = model.id.clone().unwrap_or_else(|| name.into());
        let package = match own.npm.as_deref().map_or(provider.package(), package_name) {
            "google-vertex" if wire_name.contains("claude") => "google-vertex/anthropic",
            package => package,
        };
        let chosen = launched.map(String::from).or_else(|| chosen_address(provider));
        // A model in another package than its provider's does not live at the provider's address.
        let usual =
            provider.known.map(|known| known.api).or(provider.listing.and_then(|listing| listing.api.as_deref()));
        let by_package = known::by_package(package).map(|known| known.api);
        let usual = if package.starts_with("google-vertex") { by_package } else { usual.or(by_package) };
        let address = own.api.as_deref().or(chosen.as_deref()).or(usual).ok_or_else(|| {
            let problem = format!("Lanyard knows no address for the provider {0} (package `{package}`). Set provider.{0}.options.baseURL to one that speaks OpenAI's Chat Completions.", provider.id);
            Error::new(ErrorKind::Config, problem)
        })?;
        let base = parse(&expand(address, provider, setup)?, provider)?;
        let completions = own.shape.as_deref() == Some("completions")
            || provider.entry.options.other.get("useCompletionUrls") == Some(&true.into());
        let known = known::by_address(&base).or(provider.known).or_else(|| known::by_package(package));
        Ok(Self {
            protocol: protocol(package, completions),
            package: package.into(),
            base,
            chosen: chosen.is_some() || provider.entry.models.get(name).is_some_and(|model| model.provider.is_some()),
            wire_name,
            quirks: known.map(|known| known.quirks).unwrap_or_default(),
        })
    }

    pub fn on_vertex(&self) -> bool {
        self.package.starts_with("google-vertex")
    }

    /// Where requests are posted.
    pub fn url(&self, provider: &Provider) -> Url {
        let model = &self.wire_name;
        let path = match self.protocol {
            Protocol::Chat => "chat/completions".into(),
            Protocol::Responses => "responses".into(),
            Protocol::Messages if self.on_vertex() => format!("{model}:streamRawPredict"),
            Protocol::Messages => "messages".into(),
            Protocol::Gemini if model.contains('/') => format!("{model}:streamGenerateContent"),
            Protocol::Gemini => format!("models/{model}:streamGenerateContent"),
            Protocol::Converse => {
                format!(
                    "model/{}/converse-stream",
                    url::form_urlencoded::byte_serialize(model.as_bytes()).collect::<String>()
                )
            }
        };
        let base = self.base.path().trim_end_matches('/');
        // The AI SDK's base URL for Azure stops short of the version.
        let version = if self.package.starts_with("azure") && base.ends_with("/openai") { "/v1" } else { "" };
        let mut url = self.base.clone();
        url.set_path(&format!("{base}{version}/{path}"));
        let options = &provider.entry.options.other;
        let own = options.get("queryParams").and_then(|pairs| pairs.as_object()).into_iter().flatten();
        let pairs = own.map(|(name, value)| (name.as_str(), value.text()));
        let pairs = pairs.chain(options.get("apiVersion").map(|version| ("api-version", version.text())));
        for (name, value) in pairs.chain((self.protocol == Protocol::Gemini).then_some(("alt", "sse"))) {
            url.query_pairs_mut().append_pair(name, value);
        }
        url
    }
}

/// A package that we do not know is taken to speak Chat Completions, as nearly all of them do.
fn protocol(package: &str, completions: bool) -> Protocol {
    let (family, flavour) = package.split_once('/').unwrap_or((package, ""));
    match (family, flavour) {
        (_, "chat") => Protocol::Chat,
        ("anthropic" | "anthropic-compatible", _) | (_, "anthropic") => Protocol::Messages,
        ("openai" | "azure", _) | (_, "mantle") if completions => Protocol::Chat,
        ("openai" | "azure", _) | (_, "responses" | "mantle") => Protocol::Responses,
        ("google" | "google-vertex", _) => Protocol::Gemini,
        ("amazon-bedrock", _) => Protocol::Converse,
        _ => Protocol::Chat,
    }
}

pub fn chosen_address(provider: &Provider) -> Option<String> {
    let endpoint = || provider.entry.options.other.get("endpoint")?.as_str();
    let by_variable = || {
        let (name, version) = provider.known?.api_variable?;
        let address = variable(name)?;
        Some(format!("{}{version}", address.trim_end_matches('/').trim_end_matches(version)))
    };
    provider
        .own_address()
        .or_else(endpoint)
        .map(String::from)
        .or_else(by_variable)
        .or_else(|| local::address(provider.known?))
}

/// The value for `${name}` in an address: an option in config, a variable, or a default.
pub fn setting(name: &str, provider: &Provider, setup: &Setup) -> Option<String> {
    let option = |option: &str| provider.entry.options.other.get(option)?.as_str().map(String::from);
    let any = |names: &[&str]| names.iter().find_map(|name| variable(name));
    match name {
        "AZURE_RESOURCE_NAME" => option("resourceName").or_else(|| variable(name)),
        "AWS_REGION" => option("region")
            .or_else(|| any(&[name, "AWS_DEFAULT_REGION"]))
            .or_else(|| Some(super::aws::profile_region(provider, setup))),
        "GOOGLE_VERTEX_PROJECT" => {
            option("project").or_else(|| any(&[name, "GOOGLE_CLOUD_PROJECT"])).or_else(|| google::project(setup))
        }
        "GOOGLE_VERTEX_LOCATION" => {
            option("location").or_else(|| any(&[name, "GOOGLE_CLOUD_LOCATION"])).or_else(|| Some("global".into()))
        }
        "GOOGLE_VERTEX_ENDPOINT" => Some(match setting("GOOGLE_VERTEX_LOCATION", provider, setup)?.as_str() {
            "global" => "aiplatform.googleapis.com".into(),
            location => format!("{location}-aiplatform.googleapis.com"),
        }),
        _ => variable(name),
    }
}

fn expand(address: &str, provider: &Provider, setup: &Setup) -> Result<String> {
    let mut pieces = address.split("${");
    let mut expanded = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        let (name, rest) = piece.split_once('}').unwrap_or((piece, ""));
        let unset = || {
            Error::new(
                ErrorKind::Config,
                format!("The address of the provider {} needs {name}. Set that variable.", provider.id),
            )
        };
        expanded = expanded + &setting(name, provider, setup).ok_or_else(unset)? + rest;
    }
    Ok(expanded)
}

fn parse(address: &str, provider: &Provider) -> Result<Url> {
    // The address is not quoted, since it may hold a password.
    Url::parse(address.trim()).ok().filter(|url| ["http", "https"].contains(&url.scheme())).ok_or_else(|| {
        let problem = format!("The address of the provider {0} is not a URL. Set provider.{0}.options.baseURL to one such as http://127.0.0.1:8080/v1.", provider.id);
        Error::new(ErrorKind::Config, problem)
    })
}
