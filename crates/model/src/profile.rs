//! What a model takes and costs, worked out from its entry with defaults for all that is not stated.

use lanyard_protocol::provider::{ModelCost, ProviderModel};
use lanyard_protocol::{Error, ErrorKind, ModelInfo, ModelRef, Price, Result, Usage};
use serde_json::{Map, Value};

use crate::access::Route;

use crate::codec::{Protocol, Quirks, Replay};
use crate::provider::Provider;

const DEFAULT_CONTEXT: u64 = 128_000;
const DEFAULT_OUTPUT: u64 = 16_000;
const EFFORTS: [&str; 7] = ["none", "minimal", "low", "medium", "high", "xhigh", "max"];

/// All that the codecs know about a model.
#[derive(Debug, Default)]
pub struct Profile {
    pub id: ModelRef,
    pub wire_name: String,
    pub protocol: Protocol,
    pub on_vertex: bool,
    pub quirks: Quirks,
    pub tools: bool,
    pub sampling: bool,
    pub reasoning: bool,
    pub thinking: Thinking,
    pub images: bool,
    pub pdfs: bool,
    /// What requests ask for. Unset if the model's limit is unknown.
    pub max_output: Option<u64>,
    pub options: Map<String, Value>,
    /// The chosen variant's options, which go over the agent's.
    pub variant: Map<String, Value>,
    /// JSON from config to merge into each request, in order.
    pub bodies: Vec<Map<String, Value>>,
}

/// How a model is told how hard to think.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Thinking {
    Effort,
    Budget,
    /// It has no more than a switch, or nothing is known.
    #[default]
    Unknown,
}

impl Profile {
    pub fn new(id: &ModelRef, provider: &Provider, model: &ProviderModel, route: &Route) -> Result<Self> {
        let mut variant = variant(id, model)?;
        let of_variant = variant.get("body").and_then(Value::as_object);
        let bodies = [&provider.entry.body, &model.body].into_iter().chain(of_variant).cloned().collect();
        variant.retain(|name, _| !["body", "headers", "disabled"].contains(&name.as_str()));
        let mut quirks = route.quirks;
        quirks.cache_key = provider.entry.options.set_cache_key.unwrap_or(quirks.cache_key);
        quirks.replay = replay(model, quirks.replay);
        let offers = |kind: &str| model.reasoning_options.iter().any(|option| option.kind == kind);
        Ok(Self {
            id: id.clone(),
            wire_name: route.wire_name.clone(),
            protocol: route.protocol,
            on_vertex: route.on_vertex(),
            quirks,
            tools: model.tool_call != Some(false),
            sampling: model.temperature != Some(false),
            reasoning: model.reasoning == Some(true),
            // A model that takes both is an older Claude, for which a budget always works.
            thinking: match (offers("budget_tokens"), offers("effort")) {
                (true, _) => Thinking::Budget,
                (false, true) => Thinking::Effort,
                (false, false) => Thinking::Unknown,
            },
            images: takes(model, "image"),
            pdfs: takes(model, "pdf"),
            max_output: model.limit.output.filter(|output| *output > 0).map(|_| output_reserve(model)),
            options: model.options.clone(),
            variant,
            bodies,
        })
    }

    pub fn is_claude(&self) -> bool {
        self.wire_name.contains("claude") || self.id.model.contains("claude")
    }
}

pub fn info(id: &ModelRef, model: &ProviderModel) -> ModelInfo {
    ModelInfo {
        id: id.clone(),
        name: model.name.clone().unwrap_or_else(|| id.model.clone()),
        context: context(model),
        output: model.limit.output.unwrap_or_else(|| output_reserve(model)),
        reasoning: model.reasoning == Some(true),
        images: takes(model, "image"),
        variants: variants(model),
        price: model.cost.as_ref().map(price).unwrap_or_default(),
    }
}

/// How many tokens a prompt may take and still leave room for the reply.
pub fn input_limit(model: &ProviderModel) -> u64 {
    let room = context(model) - output_reserve(model);
    model.limit.input.filter(|input| *input > 0).map_or(room, |input| input.min(room))
}

/// In US dollars. A long prompt may put the whole request in a dearer tier.
pub fn cost(cost: &ModelCost, usage: &Usage) -> f64 {
    let tiers = cost.tiers.iter().filter_map(|tier| Some((tier.tier?.size, tier)));
    let tiers =
        tiers.chain(cost.context_over_200k.as_deref().filter(|_| cost.tiers.is_empty()).map(|tier| (200_000, tier)));
    let tier = tiers.filter(|(size, _)| usage.prompt() > *size).max_by_key(|(size, _)| *size);
    let price = price(tier.map_or(cost, |(_, tier)| tier));
    let charges = [
        (usage.input, price.input),
        (usage.output + usage.reasoning, price.output),
        (usage.cache_read, price.cache_read),
        (usage.cache_write, price.cache_write),
    ];
    charges.iter().map(|(tokens, price)| *tokens as f64 * price).sum::<f64>() / 1e6
}

/// A provider with a way of its own to take reasoning back keeps it, whichever model it hosts.
fn replay(model: &ProviderModel, usual: Replay) -> Replay {
    let Some(stated) = &model.interleaved else { return usual };
    match (stated.get("field").unwrap_or(stated).as_str(), usual) {
        _ if stated == false => Replay::Never,
        (Some("reasoning_content"), Replay::Field("reasoning_content")) => Replay::Required,
        (Some("reasoning_details"), Replay::Field("reasoning_content")) => Replay::Details,
        (Some("reasoning"), _) => Replay::Field("reasoning"),
        _ => usual,
    }
}

fn price(cost: &ModelCost) -> Price {
    let ModelCost { input, output, cache_read, cache_write, .. } = *cost;
    Price { input, output, cache_read: cache_read.unwrap_or(input), cache_write: cache_write.unwrap_or(input) }
}

fn context(model: &ProviderModel) -> u64 {
    model.limit.context.filter(|context| *context > 0).unwrap_or(DEFAULT_CONTEXT)
}

/// Servers count the limit on output against the window, and some models allow all of it.
fn output_reserve(model: &ProviderModel) -> u64 {
    let context = context(model);
    let plenty = if context >= 400_000 { 64_000 } else { 32_000 };
    model.limit.output.filter(|output| *output > 0).unwrap_or(DEFAULT_OUTPUT).min(plenty).min(context / 4)
}

/// Images are tried on a model that nothing is known about: if they are refused, a note replaces them.
fn takes(model: &ProviderModel, modality: &str) -> bool {
    match &model.modalities {
        Some(modalities) => modalities.input.iter().any(|input| input == modality),
        None => modality == "image" && model.attachment != Some(false),
    }
}

fn variants(model: &ProviderModel) -> Vec<String> {
    let option = |kind: &str| model.reasoning_options.iter().find(|option| option.kind == kind);
    let mut names: Vec<&str> = match (option("effort"), option("budget_tokens"), option("toggle")) {
        (Some(effort), ..) => effort.values.iter().flatten().map(String::as_str).collect(),
        (None, Some(_), _) => vec!["low", "medium", "high", "max"],
        (None, None, Some(_)) => vec!["high"],
        (None, None, None) if model.reasoning == Some(true) && model.interleaved.is_none() => {
            vec!["low", "medium", "high"]
        }
        (None, None, None) => Vec::new(),
    };
    if option("toggle").is_some() && !names.contains(&"none") {
        names.insert(0, "none");
    }
    let own: Vec<&str> = model.variants.keys().map(String::as_str).filter(|name| !names.contains(name)).collect();
    let disabled =
        |name: &str| model.variants.get(name).is_some_and(|options| options.get("disabled") == Some(&true.into()));
    names.into_iter().chain(own).filter(|name| !disabled(name)).map(Into::into).collect()
}

fn variant(id: &ModelRef, model: &ProviderModel) -> Result<Map<String, Value>> {
    let Some(name) = id.variant.as_deref().filter(|name| !["", "default"].contains(name)) else {
        return Ok(Map::new());
    };
    let offered = variants(model);
    // Where nothing is known about the model, any usual effort is worth a try.
    let plausible = model.reasoning_options.is_empty() && !model.variants.contains_key(name) && EFFORTS.contains(&name);
    if !plausible && !offered.iter().any(|offered| offered == name) {
        let choices = if offered.is_empty() { "It has none".into() } else { format!("It has: {}", offered.join(", ")) };
        return Err(Error::new(
            ErrorKind::Invalid,
            format!("{}/{} has no variant `{name}`. {choices}.", id.provider, id.model),
        ));
    }
    let by_effort = || Map::from_iter([("reasoningEffort".into(), name.into())]);
    Ok(model.variants.get(name).cloned().unwrap_or_else(by_effort))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn model(entry: Value) -> ProviderModel {
        serde_json::from_value(entry).unwrap()
    }

    #[test]
    fn cost_counts_each_kind_of_token_in_the_prompts_tier() {
        let tier = json!({"input": 20, "output": 40, "tier": {"size": 1000}});
        let prices = model(json!({"cost": {"input": 2, "output": 10, "cache_read": 1, "tiers": [tier]}})).cost.unwrap();
        let micro_dollars = |usage| (cost(&prices, &usage) * 1e6).round();
        let usage = Usage { input: 100, output: 10, reasoning: 20, cache_read: 800, cache_write: 100 };
        assert_eq!(micro_dollars(usage), 200.0 + 300.0 + 800.0 + 200.0);
        assert_eq!(micro_dollars(Usage { input: 1001, output: 1, ..Usage::default() }), 20_060.0);
    }

    #[test]
    fn the_prompt_leaves_room_for_the_reply() {
        for (limit, expected) in [
            (json!({}), 112_000),
            (json!({"context": 0, "output": 0}), 112_000),
            (json!({"context": 8192, "output": 8192}), 6144),
            (json!({"context": 200_000, "output": 64_000}), 168_000),
            (json!({"context": 400_000, "input": 272_000, "output": 128_000}), 272_000),
        ] {
            assert_eq!(input_limit(&model(json!({"limit": limit}))), expected, "{limit}");
        }
    }

    #[test]
    fn variants_come_from_the_catalog_and_from_config() {
        let options = json!([{"type": "toggle"}, {"type": "effort", "values": ["low", null, "high"]}]);
        let own = json!({"low": {"disabled": true}, "terse": {"textVerbosity": "low"}});
        let model = model(json!({"reasoning_options": options, "variants": own}));
        assert_eq!(variants(&model), ["none", "high", "terse"]);
        let error = variant(&"a/b#low".parse().unwrap(), &model).unwrap_err();
        assert_eq!(error.message, "a/b has no variant `low`. It has: none, high, terse.");
    }
}
