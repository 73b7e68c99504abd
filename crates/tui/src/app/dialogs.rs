//! The stack of open dialogs. Only the uppermost shows and takes keys, and Esc closes only that one.

use std::rc::Rc;

use tokio::time::Instant;

use super::App;
use crate::editor::Editor;
use crate::keys::{Code, Key};
use crate::layers::{Item, Pager, Picker, Review, Signal};
use crate::text::panel::{Panel, Picture, hints};
use crate::text::{Line, paragraphs};
use crate::theme::Ink;

/// Lets a reply find the dialog that asked for it, or find that it has been closed.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct DialogId(u64);

pub struct Dialog {
    pub id: DialogId,
    pub layer: Layer,
}

type Owner = Rc<dyn Fn(&mut App, Signal)>;
type TakesText = Box<dyn FnOnce(&mut App, String)>;

pub enum Layer {
    Picker(Box<Picker>, Owner),
    Pager(Pager),
    Review(Review),
    Field(Field),
}

/// Asks for one line.
pub struct Field {
    title: String,
    intro: String,
    editor: Editor,
    then: TakesText,
}

impl App {
    pub(super) fn open(&mut self, layer: Layer) -> DialogId {
        self.dialogs_opened += 1;
        let id = DialogId(self.dialogs_opened);
        self.dialogs.push(Dialog { id, layer });
        id
    }

    pub(super) fn open_picker(&mut self, picker: Picker, owner: impl Fn(&mut Self, Signal) + 'static) -> DialogId {
        self.open(Layer::Picker(Box::new(picker), Rc::new(owner)))
    }

    /// For a picker that has only Enter.
    pub(super) fn pick(&mut self, picker: Picker, then: impl Fn(&mut Self, Item) + 'static) -> DialogId {
        self.open_picker(picker, move |app, signal| {
            if let Signal::Picked(item) = signal {
                then(app, item);
            }
        })
    }

    /// `then` gets the text, unless it is empty.
    pub(super) fn ask_for_text(
        &mut self,
        title: &str,
        intro: &str,
        editor: Editor,
        then: impl FnOnce(&mut Self, String) + 'static,
    ) {
        self.open(Layer::Field(Field { title: title.into(), intro: intro.into(), editor, then: Box::new(then) }));
    }

    pub(super) fn layer(&mut self, id: DialogId) -> Option<&mut Layer> {
        self.dialogs.iter_mut().find(|dialog| dialog.id == id).map(|dialog| &mut dialog.layer)
    }

    pub(super) fn picker(&mut self, id: DialogId) -> Option<&mut Picker> {
        match self.layer(id)? {
            Layer::Picker(picker, _) => Some(picker),
            _ => None,
        }
    }

    pub(super) fn top_dialog(&self) -> Option<DialogId> {
        self.dialogs.last().map(|dialog| dialog.id)
    }

    /// Gives a picker its items. Its owner hears of the selection, as it would after a move.
    pub(super) fn fill(&mut self, id: DialogId, items: Vec<Item>) {
        let Some(Layer::Picker(picker, owner)) = self.layer(id) else { return };
        picker.fill(items);
        if let Some(item) = picker.selection().cloned() {
            owner.clone()(self, Signal::Selected(item));
        }
    }

    pub(super) fn fill_pager(&mut self, id: DialogId, content: impl Fn(usize) -> Vec<Line> + 'static) {
        if let Some(Layer::Pager(pager)) = self.layer(id) {
            pager.content = Some(Box::new(content));
        }
    }

    /// A prompt that was beneath it must not take a key that was meant for the dialog.
    pub(super) fn close_dialog(&mut self) -> Option<Layer> {
        self.requests.guard.typed(Instant::now());
        self.dialogs.pop().map(|dialog| dialog.layer)
    }

    pub(super) fn dialog_key(&mut self, key: Key) {
        let key = if key.is_ctrl('c') { Code::Escape.into() } else { key };
        let Some(Dialog { id, layer }) = self.dialogs.last_mut() else { return };
        let stays_open = match layer {
            Layer::Picker(picker, _) => {
                let signal = picker.key(key, &self.settings.keymap);
                return self.signal(signal);
            }
            Layer::Pager(pager) => pager.scroll.pager_key(key),
            Layer::Review(review) if key.character() == Some('d') => {
                review.last_turn = !review.last_turn;
                let id = *id;
                return self.fetch_changes(id);
            }
            Layer::Review(review) => review.key(key),
            Layer::Field(field) => {
                field.editor.field_key(key, &self.settings.keymap);
                !matches!(key.plain(), Some(Code::Enter | Code::Escape))
            }
        };
        if !stays_open && let Some(Layer::Field(field)) = self.close_dialog() {
            let text = field.editor.text().trim().to_owned();
            if key.code == Code::Enter && !text.is_empty() {
                (field.then)(self, text);
            }
        }
    }

    pub(super) fn dialog_paste(&mut self, text: &str) {
        match self.dialogs.last_mut().map(|dialog| &mut dialog.layer) {
            Some(Layer::Field(field)) => field.editor.field_paste(text),
            Some(Layer::Picker(picker, _)) => {
                let signal = picker.edit(|filter| filter.field_paste(text));
                self.signal(signal);
            }
            _ => {}
        }
    }

    pub(super) fn dialog_scroll(&mut self, rows: isize) {
        match self.dialogs.last_mut().map(|dialog| &mut dialog.layer) {
            Some(Layer::Pager(Pager { scroll, .. }) | Layer::Review(Review { scroll, .. })) => _ = scroll.by(rows),
            Some(Layer::Picker(picker, _)) => {
                let signal = picker.move_by(rows);
                self.signal(signal);
            }
            _ => {}
        }
    }

    fn signal(&mut self, signal: Option<Signal>) {
        let (Some(signal), Some(Dialog { layer: Layer::Picker(picker, owner), .. })) = (signal, self.dialogs.last())
        else {
            return;
        };
        let owner = owner.clone();
        if matches!(signal, Signal::Cancelled) || (matches!(signal, Signal::Picked(_)) && !picker.stays) {
            self.close_dialog();
        }
        owner(self, signal);
    }
}

impl Layer {
    pub fn is_loading(&self) -> bool {
        match self {
            Self::Picker(picker, _) => picker.is_loading(),
            Self::Pager(pager) => pager.content.is_none(),
            Self::Review(review) => review.is_loading(),
            Self::Field(_) => false,
        }
    }

    pub fn view(&mut self, width: usize, height: usize) -> Picture {
        match self {
            // A picker leaves some of the conversation in view.
            Self::Picker(picker, _) => picker.view(width, height.min(14.max(height * 3 / 4))),
            Self::Pager(pager) => pager.view(width, height),
            Self::Review(review) => review.view(width, height),
            Self::Field(field) => {
                let inner = width.saturating_sub(Panel::FRAME);
                let mut panel =
                    Panel::new(Ink::Primary, width, Line::of(&field.title, Ink::Text.bold()), Line::default());
                panel.add(paragraphs(&field.intro, Ink::Text, inner));
                panel.add(field.editor.prompted(Line::of("› ", Ink::Primary.bold()), "", inner, 3));
                panel.close(hints(&[("enter", "confirms"), ("esc", "cancels")]), Line::default())
            }
        }
    }
}
