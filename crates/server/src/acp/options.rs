//! What an editor offers in its pickers: primary agents as modes, models, and their variants.

use agent_client_protocol::v1::schema::{
    SessionConfigOption, SessionConfigOptionCategory as Category, SessionConfigSelectOption as Choice, SessionMode,
    SessionModeState,
};
use lanyard_protocol::command::{Describe, ListProviders, SessionChanges};
use lanyard_protocol::{AgentMode, Client, ModelRef, Result, Session};

use crate::api::invalid;

pub const MODE: &str = "mode";
const MODEL: &str = "model";
const EFFORT: &str = "effort";
const NO_VARIANT: &str = "default";

pub struct Pickers {
    /// The same modes as in `options`, for editors that know only this older form.
    pub modes: SessionModeState,
    pub options: Vec<SessionConfigOption>,
}

pub async fn pickers(client: &Client, session: &Session) -> Result<Pickers> {
    let project = client.call(Describe {}).await?;
    let is_offered = |agent: &&lanyard_protocol::AgentInfo| {
        agent.name == session.agent || (agent.mode != AgentMode::Subagent && !agent.hidden)
    };
    let agents = || project.agents.iter().filter(is_offered);
    let modes =
        agents().map(|agent| SessionMode::new(agent.name.clone(), &agent.name).description(&*agent.description));
    let choices: Vec<Choice> =
        agents().map(|agent| Choice::new(agent.name.clone(), &agent.name).description(&*agent.description)).collect();
    let mut options =
        vec![SessionConfigOption::select(MODE, "Agent", session.agent.clone(), choices).category(Category::Mode)];
    if let Some(current) = current_model(client, session).await? {
        options.extend(model_options(client, current).await?);
    }
    Ok(Pickers { modes: SessionModeState::new(session.agent.clone(), modes.collect()), options })
}

async fn model_options(client: &Client, mut current: ModelRef) -> Result<Vec<SessionConfigOption>> {
    let variant = current.variant.take().unwrap_or_else(|| NO_VARIANT.into());
    let providers = client.call(ListProviders {}).await?;
    let usable = providers.iter().filter(|provider| provider.connected.is_some());
    let models: Vec<_> =
        usable.flat_map(|provider| provider.models.iter().map(move |model| (provider, model))).collect();
    let mut choices: Vec<Choice> = models
        .iter()
        .map(|(provider, model)| Choice::new(model.id.to_string(), format!("{}/{}", provider.name, model.name)))
        .collect();
    let info = models.iter().map(|(_, model)| model).find(|model| model.id == current);
    choices.extend(info.is_none().then(|| Choice::new(current.to_string(), current.to_string())));
    let mut options =
        vec![SessionConfigOption::select(MODEL, "Model", current.to_string(), choices).category(Category::Model)];
    if let Some(info) = info.filter(|info| !info.variants.is_empty()) {
        let names = [NO_VARIANT].into_iter().chain(info.variants.iter().map(String::as_str));
        let choices: Vec<Choice> = names.map(|name| Choice::new(name.to_owned(), name)).collect();
        options.push(SessionConfigOption::select(EFFORT, "Effort", variant, choices).category(Category::ThoughtLevel));
    }
    Ok(options)
}

async fn current_model(client: &Client, session: &Session) -> Result<Option<ModelRef>> {
    if session.model.is_some() {
        return Ok(session.model.clone());
    }
    Ok(client.call(Describe {}).await?.default_model.map(|model| model.id))
}

/// The change that picking `value` stands for.
pub async fn change(client: &Client, session: &Session, option: &str, value: &str) -> Result<SessionChanges> {
    let model = match option {
        MODE => return Ok(SessionChanges { agent: Some(value.into()), ..SessionChanges::default() }),
        MODEL => value.parse()?,
        EFFORT => {
            let model = current_model(client, session).await?.ok_or_else(|| invalid("Choose a model first."))?;
            ModelRef { variant: (value != NO_VARIANT).then(|| value.into()), ..model }
        }
        _ => return Err(invalid(format!("There is no option `{option}`. There are: {MODE}, {MODEL}, {EFFORT}."))),
    };
    Ok(SessionChanges { model: Some(model), ..SessionChanges::default() })
}
