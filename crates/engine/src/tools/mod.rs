//! The tools that act on the session itself.

mod question;
mod task;
mod todo;

pub use question::AskUser;
pub use task::{Task, task_note};
pub use todo::{TodoWrite, todo_list};
