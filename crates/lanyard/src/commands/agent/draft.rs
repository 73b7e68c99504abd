//! Having a model draft an agent's name, description and prompt.

use std::sync::Arc;

use lanyard_config::Config;
use lanyard_model::{Models, Progress, Request};
use lanyard_protocol::{Error, ErrorKind, Message, ModelRef, Part, Result, Role, Rule, SessionId};
use serde::Deserialize;

use crate::print;

const INSTRUCTIONS: &str = "You write the definition of a coding agent from a short statement of its purpose. \
Answer with one JSON object and nothing else. It has three strings:
- \"name\": two or three lowercase words joined by hyphens.
- \"description\": one sentence that tells another agent when to hand work to this one.
- \"prompt\": the agent's system prompt, in the second person and under 250 words. Say what its job is, how to go \
about it, how to check its result, and what to report. Tell it to do nothing that its permission rules forbid.";

#[derive(Deserialize)]
pub struct Draft {
    pub name: String,
    pub description: String,
    pub prompt: String,
}

pub async fn ask_model(config: &Config, model: Option<ModelRef>, purpose: &str, rules: &[Rule]) -> Result<Draft> {
    let rules: String =
        rules.iter().map(|rule| format!("\n{} {:?}: {}", rule.action, rule.pattern, rule.effect)).collect();
    let rules = if rules.is_empty() { " none" } else { &rules };
    let question = format!("Purpose: {purpose}\n\nPermission rules, of which the last match wins:{rules}");
    let models = lanyard_engine::models_for(config);
    let answer = complete(&models, model.or_else(|| config.model.clone()), question).await;
    models.shutdown().await;
    let failed = |error: Error| {
        Error::new(error.kind, format!("{error}\nNo agent was written. With --name and --prompt no model is needed."))
    };
    answer.and_then(|answer| parse(&answer)).map_err(failed)
}

async fn complete(models: &Models, chosen: Option<ModelRef>, question: String) -> Result<String> {
    let chosen = match chosen {
        Some(chosen) => chosen,
        None => models.discover_default().await?,
    };
    let model = models.resolve(&chosen, &|notice| print::note(&notice)).await?;
    print::note(&format!("Drafting with {chosen}..."));
    let session = SessionId::generate();
    let message = Message::new(session.clone(), Role::User, "draft", chosen, vec![Part::text(question)]);
    let request = Request {
        session: session.as_str(),
        system: INSTRUCTIONS,
        messages: &[Arc::new(message.clone())],
        ..Request::default()
    };
    let mut progress = |progress: Progress<'_>| {
        if let Progress::Retry { attempt, of, reason, .. } = progress {
            print::note(&format!("Retry {attempt} of {of}: {reason}"));
        }
    };
    let completion = model.complete(request, &mut progress).await.map_err(|failure| failure.error)?;
    Ok(Message { parts: completion.parts, ..message }.text().to_string())
}

/// Models often put words or a code fence around the object.
fn parse(answer: &str) -> Result<Draft> {
    let from = |(start, _)| serde_json::Deserializer::from_str(&answer[start..]).into_iter::<Draft>().next()?.ok();
    let draft = answer.match_indices('{').take(20).find_map(from).filter(|draft| !draft.prompt.trim().is_empty());
    draft.ok_or_else(|| {
        Error::new(ErrorKind::Provider, "The model's answer was not a draft. Try again, or another --model.")
    })
}
