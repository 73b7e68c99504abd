//! Turns text into styled rows of a given width. Nothing here knows the terminal or the theme.

pub mod diff;
mod highlight;
mod line;
pub mod markdown;
pub mod panel;
mod table;
pub mod words;
mod wrap;

pub use highlight::Highlighter;
pub use line::{Line, Style, width};
pub use wrap::{Break, breaks, paragraphs};
