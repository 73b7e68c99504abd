//! The tools that act on the session itself.

mod question;
mod task;
mod todo;

pub use question::AskUser;
pub use task::Task;
pub use todo::{TodoWrite, todo_list};
