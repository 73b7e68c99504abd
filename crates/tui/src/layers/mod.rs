//! The dialogs that the user opens. They know how to look and move, and nothing of what they are for.

mod pager;
mod picker;
mod review;

pub use pager::Pager;
pub use picker::{Item, Picker, Signal, item_row, ranked};
pub use review::Review;
