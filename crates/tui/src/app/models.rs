//! Choosing a model and its variant, and connecting a provider.

use lanyard_protocol::command::{ListProviders, RecentModels, Secret, SessionChanges, SetKey};
use lanyard_protocol::{Level, ModelInfo, ModelRef, ProviderInfo};

use super::App;
use super::dialogs::DialogId;
use crate::editor::Editor;
use crate::keys::cycle;
use crate::layers::{Item, Picker, Signal};
use crate::text::{Line, words};
use crate::theme::Ink;

const WELCOME: &str = "Lanyard needs a model. Choose a provider and give its key, or start Ollama, LM Studio or \
    llama-server and try again. `lanyard tour` needs neither.";

fn without_variant(model: &ModelRef) -> ModelRef {
    ModelRef { variant: None, ..model.clone() }
}

impl App {
    /// The model of the session that is shown.
    pub(super) fn model(&self) -> Option<&ModelRef> {
        let of_child =
            self.conversation().session().filter(|_| self.viewed.is_some()).and_then(|session| session.model.as_ref());
        let of_agent = || self.agents().iter().find(|agent| agent.name == self.agent())?.model.as_ref();
        let default = || Some(&self.project.as_ref()?.default_model.as_ref()?.id);
        of_child.or(self.choice.model.as_ref()).or_else(of_agent).or_else(default)
    }

    pub(super) fn model_info(&self) -> Option<&ModelInfo> {
        self.models.get(&without_variant(self.model()?))?.as_ref()
    }

    pub(super) fn learn_model(&mut self, info: &ModelInfo) {
        self.models.insert(without_variant(&info.id), Some(info.clone()));
    }

    /// Calls `then` once what can be known of the model is known. It asks the engine only once.
    pub(super) fn with_model_info(&mut self, then: impl FnOnce(&mut Self) + 'static) {
        let Some(id) = self.model().map(without_variant).filter(|id| !self.models.contains_key(id)) else {
            return then(self);
        };
        self.models.insert(id.clone(), None);
        self.try_fetch(ListProviders {}, move |app, providers| {
            let mut models = providers.iter().flatten().flat_map(|provider| &provider.models);
            models.find(|info| info.id == id).into_iter().for_each(|info| app.learn_model(info));
            then(app);
        });
    }

    fn choose_model(&mut self, model: ModelRef) {
        self.choice.model = Some(model.clone());
        self.change_session(SessionChanges { model: Some(model), ..SessionChanges::default() });
    }

    /// For when no model is known. A local server that is running needs no set-up.
    pub(super) fn set_up(&mut self) {
        let dialog = self.open_providers(WELCOME);
        self.fetch(ListProviders {}, move |app, providers| {
            let is_ready = providers.iter().any(|provider| provider.connected.is_some() && !provider.models.is_empty());
            if is_ready && app.top_dialog() == Some(dialog) {
                app.close_dialog();
                app.pick_model(None);
            } else {
                app.fill(dialog, providers.iter().map(provider_item).collect());
            }
        });
    }

    pub(super) fn pick_provider(&mut self, intro: &str) {
        let dialog = self.open_providers(intro);
        self.list_providers(dialog);
    }

    fn list_providers(&mut self, dialog: DialogId) {
        self.fetch(ListProviders {}, move |app, providers| {
            app.fill(dialog, providers.iter().map(provider_item).collect())
        });
    }

    fn open_providers(&mut self, intro: &str) -> DialogId {
        let mut picker = Picker::new("Connect a provider");
        (picker.intro, picker.enter, picker.keys) = (intro.into(), "sets a key", vec![("ctrl+d", "forgets it")]);
        self.open_picker(picker, |app, signal| match (signal, app.top_dialog()) {
            (Signal::Picked(provider), _) => app.ask_for_key(provider),
            (Signal::Key(_, Some(provider)), Some(dialog)) => {
                app.send(SetKey { provider: provider.id, key: None }, move |app, ()| {
                    app.toast(Level::Info, format!("Lanyard holds no key for {} now.", provider.label));
                    app.list_providers(dialog);
                })
            }
            _ => {}
        })
    }

    fn ask_for_key(&mut self, provider: Item) {
        let mut editor = Editor::default();
        editor.masked = true;
        let intro = format!(
            "Paste the API key. It is saved in Lanyard's data folder, readable only by you. {}",
            provider.detail
        );
        self.ask_for_text(&format!("Key for {}", provider.label), &intro, editor, |app, key| {
            app.send(SetKey { provider: provider.id.clone(), key: Some(Secret(key)) }, |app, ()| {
                app.pick_model(Some(provider.id))
            });
        });
    }

    /// Favourites and recent models first, then those of each provider that is set up, or of `only` one.
    pub(super) fn pick_model(&mut self, only: Option<String>) {
        let mut picker = Picker::new("Models");
        picker.keys = vec![("ctrl+f", "favourite"), ("ctrl+a", "connect")];
        picker.empty = "No provider is set up. Press ctrl+a to connect one.";
        let provider = only.clone();
        let dialog = self.open_picker(picker, move |app, signal| match (signal, app.top_dialog()) {
            (Signal::Picked(item), _) => item.id.parse().into_iter().for_each(|model| app.choose_model(model)),
            (Signal::Key(key, _), _) if key.is_ctrl('a') => {
                app.close_dialog();
                app.pick_provider("");
            }
            (Signal::Key(_, Some(item)), Some(dialog)) => {
                app.memory.prefer(|preferences| {
                    let removed = preferences.favourites.extract_if(.., |model| model.to_string() == item.id).count();
                    preferences.favourites.extend(item.id.parse().ok().filter(|_| removed == 0));
                });
                app.list_models(dialog, provider.clone());
            }
            _ => {}
        });
        self.list_models(dialog, only);
    }

    fn list_models(&mut self, dialog: DialogId, only: Option<String>) {
        self.fetch(RecentModels {}, move |app, recent| {
            app.fetch(ListProviders {}, move |app, mut providers| {
                providers
                    .retain(|provider| only.as_ref().map_or(provider.connected.is_some(), |only| *only == provider.id));
                let (favourites, current) = (&app.memory.preferences.favourites, app.model().map(without_variant));
                let recent: Vec<ModelRef> = current.iter().chain(recent.iter().take(5)).map(without_variant).collect();
                let mut items = Vec::new();
                for (provider, info) in
                    providers.iter().flat_map(|provider| provider.models.iter().map(move |info| (provider, info)))
                {
                    let (rank, group) = match recent.iter().position(|model| *model == info.id) {
                        _ if favourites.contains(&info.id) => ((0, 0), "Favourites"),
                        Some(place) => ((1, place), "Recent"),
                        None => ((2, 0), &*provider.name),
                    };
                    items.push((
                        rank,
                        Item { is_current: current.as_ref() == Some(&info.id), ..model_item(info).group(group) },
                    ));
                }
                items.sort_by_key(|(rank, _)| *rank);
                app.fill(dialog, items.into_iter().map(|(_, item)| item).collect());
            });
        });
    }

    pub(super) fn cycle_model(&mut self, step: isize) {
        self.send(RecentModels {}, move |app, mut recent| {
            // Choosing one makes it the most recent, so the order must not be that of use.
            recent.truncate(5);
            recent.extend(app.model().cloned());
            recent.sort_by_key(|model| without_variant(model).to_string());
            recent.dedup_by_key(|model| without_variant(model));
            match recent.iter().position(|model| Some(without_variant(model)) == app.model().map(without_variant)) {
                Some(place) if recent.len() > 1 => app.choose_model(recent[cycle(place, step, recent.len())].clone()),
                _ => app.toast(Level::Info, "No other model has been used yet. /models lists them."),
            }
        });
    }

    /// Calls `then` with the model in each of its variants, the plain one first, and the current one's place.
    fn with_variants(&mut self, then: impl FnOnce(&mut Self, Vec<ModelRef>, usize) + 'static) {
        self.with_model_info(|app| {
            let Some(info) = app.model_info().filter(|info| !info.variants.is_empty()) else {
                return app.toast(Level::Info, "This model has no variants.");
            };
            let variants = [None].into_iter().chain(info.variants.iter().cloned().map(Some));
            let models: Vec<ModelRef> = variants.map(|variant| ModelRef { variant, ..info.id.clone() }).collect();
            let place = models.iter().position(|model| Some(model) == app.model()).unwrap_or(0);
            then(app, models, place);
        });
    }

    pub(super) fn cycle_variant(&mut self) {
        self.with_variants(|app, models, place| app.choose_model(models[cycle(place, 1, models.len())].clone()));
    }

    pub(super) fn pick_variant(&mut self) {
        self.with_variants(|app, models, place| {
            let item = |(index, model): (usize, &ModelRef)| Item {
                is_current: index == place,
                ..Item::new(model, model.variant.as_deref().unwrap_or("default"))
            };
            let picker = Picker::new("Variants").with(models.iter().enumerate().map(item).collect());
            app.pick(picker, |app, item| item.id.parse().into_iter().for_each(|model| app.choose_model(model)));
        });
    }
}

fn provider_item(provider: &ProviderInfo) -> Item {
    let item = Item::new(&provider.id, &provider.name);
    let detail = provider.env.first().map(|variable| format!("Setting {variable} does the same.")).unwrap_or_default();
    match &provider.connected {
        Some(how) => Item { detail, aside: Line::of(how, Ink::Success), ..item.group("Set up") },
        None => Item { detail, ..item.aside(provider.env.first().map_or("", String::as_str)).group("Providers") },
    }
}

fn model_item(info: &ModelInfo) -> Item {
    let price = (info.price.output > 0.0).then(|| format!(" · ${}/${}", info.price.input, info.price.output));
    Item::new(&info.id, &info.name)
        .note(info.id.to_string())
        .aside(words::tokens(info.context) + &price.unwrap_or_default())
}
