//! Carries out an action, whether a key, a slash command, the palette or the API asked for it.

use lanyard_protocol::Level;
use tokio::time::Instant;

use super::dialogs::Layer;
use super::{App, Effect};
use crate::conversation::Goal;
use crate::editor::Editor;
use crate::keys::{Action, Command, commands};
use crate::layers::{Item, Picker, Signal};
use crate::theme::{Mode, Theme};

impl App {
    /// False if the action has nothing to act on, so that its key may mean something else.
    pub(super) fn act(&mut self, action: Action) -> bool {
        match action {
            Action::Edit(edit) => self.draft.edit(edit),
            Action::Submit => self.submit(),
            Action::ClearDraft if self.draft.is_empty() => return false,
            Action::ClearDraft => self.draft.set(""),
            Action::PasteClipboard => self.paste_clipboard(),
            Action::ExternalEditor => self.effects.push(Effect::EditDraft(self.draft.text())),
            Action::Recall(step) => self.recall(step),
            Action::Interrupt => self.interrupt(),
            Action::FocusRequest => self.toggle_focus(),
            Action::NewSession => self.new_session(),
            Action::Sessions => self.pick_session(),
            Action::RecentSession(index) => self.open_recent(index),
            Action::Rename => {
                let title = self.conversation().session().map(|session| session.title.clone()).unwrap_or_default();
                self.require_session().into_iter().for_each(|session| self.rename(session, &title));
            }
            Action::Fork => self.fork(None, ""),
            Action::Timeline => self.pick_turn(),
            Action::Compact => self.compact(),
            Action::Undo => self.undo(None),
            Action::Redo => self.redo(),
            Action::Diff => self.review_changes(),
            Action::Context => self.show_context(),
            Action::Todos => self.shows_all_todos = !self.shows_all_todos,
            Action::Export => self.export(""),
            Action::CopyAnswer => self.copy(self.conversation().last_answer().unwrap_or_default()),
            Action::Copy => self.pick_copy(),
            Action::Search => self.start_search(""),
            Action::Scrollback => self.print_conversation(),
            Action::Child => self.enter_child(),
            Action::Sibling(step) => return self.view_sibling(step),
            Action::Parent => return self.view_parent(),
            Action::Agents => self.pick_agent(),
            Action::CycleAgent(step) => self.cycle_agent(step),
            Action::Permissions => self.show_permissions(0),
            Action::Dial => self.pick_rung(None),
            Action::Trust => self.review_trust(),
            Action::Models => self.pick_model(None),
            Action::CycleModel(step) => self.cycle_model(step),
            Action::Variants => self.pick_variant(),
            Action::CycleVariant => self.cycle_variant(),
            Action::Connect => self.pick_provider(""),
            Action::Mcps => self.pick_mcp(),
            Action::Skills => self.pick_skill(),
            Action::Page(halves) => {
                let form_page =
                    self.requests.front().map(|form| form.scroll()).filter(|scroll| !scroll.hidden().is_empty());
                let page = form_page.map_or(self.page.saturating_sub(2).max(2) as isize, |scroll| scroll.page());
                self.scroll(halves * page / 2);
            }
            Action::ScrollLine(rows) => self.scroll(rows),
            Action::Top => self.conversation_mut().viewport.goal = Some(Goal::Top),
            Action::Bottom => self.conversation_mut().viewport.follow(),
            Action::Details => self.look.details = !self.look.details,
            Action::Thinking => {
                self.look.thinking = !self.look.thinking;
                self.memory.prefer(|preferences| preferences.thinking = self.look.thinking);
            }
            Action::Timestamps => {
                self.look.timestamps = !self.look.timestamps;
                self.memory.prefer(|preferences| preferences.timestamps = self.look.timestamps);
            }
            Action::Themes => self.pick_theme(),
            Action::SwitchMode => {
                self.canvas.mode = Some(if self.canvas.mode() == Some(Mode::Light) { Mode::Dark } else { Mode::Light });
                self.apply_theme();
            }
            Action::Status => self.show_status(),
            Action::Help => self.show_help(),
            Action::Palette => self.show_palette(),
            Action::Redraw => self.effects.push(Effect::Repaint),
            Action::Suspend => self.effects.push(Effect::Suspend),
            Action::Exit => self.effects.push(Effect::Exit(None)),
        }
        true
    }

    /// A built-in slash command.
    pub(super) fn act_with(&mut self, action: Action, argument: &str) {
        match action {
            Action::Export => self.export(argument),
            Action::Search => self.start_search(argument),
            Action::Rename if !argument.is_empty() => {
                self.require_session().into_iter().for_each(|id| self.set_title(id, argument.into()))
            }
            _ => {
                self.act(action);
                if !argument.is_empty()
                    && matches!(self.dialogs.last().map(|dialog| &dialog.layer), Some(Layer::Picker(..)))
                {
                    self.dialog_paste(argument);
                }
            }
        }
    }

    fn toggle_focus(&mut self) {
        let guard = &mut self.requests.guard;
        if guard.is_focused {
            guard.typed(Instant::now());
        } else {
            self.requests.guard.is_focused = !self.requests.is_empty();
        }
    }

    fn start_search(&mut self, text: &str) {
        self.search = Some(Editor::with_text(text));
        self.conversation_mut().viewport.search(text);
    }

    fn show_palette(&mut self) {
        let listed = || commands().filter(is_worth_listing);
        let item = |(index, command): (usize, Command)| {
            let slash = command.slash().map(|name| format!("/{name}")).unwrap_or_default();
            Item::new(index, command.title)
                .note(slash)
                .aside(self.settings.keymap.label(command.action))
                .group(command.group)
        };
        let items: Vec<Item> = listed().enumerate().map(item).collect();
        let dialog = self.pick(Picker::new("Commands").with(items.clone()), move |app, item| {
            match item.id.parse().ok().and_then(|index| listed().nth(index)) {
                Some(command) => _ = app.act(command.action),
                None => app.draft.set(&item.id),
            }
        });
        self.fetch_commands(move |app| {
            let own = app.commands.iter().flatten().map(|command| {
                Item::new(format!("/{} ", command.name), format!("/{}", command.name))
                    .note(&command.description)
                    .group("Your commands and skills")
            });
            app.fill(dialog, items.into_iter().chain(own).collect());
        });
    }

    fn pick_skill(&mut self) {
        let mut picker = Picker::new("Skills");
        picker.empty = "No skills were found. A skill is a SKILL.md in a folder under .opencode/skills/.";
        let dialog = self.pick(picker, |app, item| app.draft.set(&format!("/{} ", item.id)));
        self.fetch_commands(move |app| {
            let skills = app.commands.iter().flatten().filter(|command| command.source == "skill");
            app.fill(
                dialog,
                skills.map(|skill| Item::new(&skill.name, &skill.name).note(&skill.description)).collect(),
            );
        });
    }

    /// The selected theme shows at once, and Esc brings the old one back.
    fn pick_theme(&mut self) {
        let before = self.theme_name.clone();
        let item = |name: &str| Item { is_current: name == before, ..Item::new(name, name) };
        let items = Theme::names(&self.themes).into_iter().map(item).collect();
        self.open_picker(Picker::new("Themes").with(items), move |app, signal| {
            app.theme_name = match signal {
                Signal::Selected(item) => item.id,
                Signal::Picked(item) => {
                    app.memory
                        .prefer(|preferences| preferences.theme = Some((item.id.clone(), app.settings.theme.clone())));
                    app.toast(Level::Info, format!("The theme is now {}.", item.id));
                    item.id
                }
                _ => before.clone(),
            };
            app.apply_theme();
        });
    }
}

/// Moving the caret and the view is for keys, and would crowd the palette.
fn is_worth_listing(command: &Command) -> bool {
    use Action::*;
    !matches!(
        command.action,
        Edit(_)
            | Submit
            | Recall(_)
            | RecentSession(_)
            | Page(_)
            | ScrollLine(_)
            | Sibling(_)
            | Parent
            | FocusRequest
            | Palette
    )
}
