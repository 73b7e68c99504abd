//! Starts and owns a process tree, inside a sandbox that is described by plain lists of paths.
//! This crate knows nothing of rules or agents.
//!
//! ```text
//! Lanyard ── holder ──┬── keeper ── command ── …
//!                     └── keeper ── command ── …
//! ```
//!
//! The *holder* is this binary, executed once more and stopped short of `main`. It has one thread and
//! little memory, so it can fork cheaply and safely, and it holds what all commands share, such as the
//! PID namespace. For each command it forks a *keeper*, which builds the sandbox, starts the command and
//! adopts its orphans. A keeper ends its tree when its socket to Lanyard closes, and the kernel closes
//! that however Lanyard dies.
//!
//! A command can also be *watched*: the kernel then stops it at each call that opens, changes or connects to
//! something, and a [`Judge`] in Lanyard may refuse that call, or allow it beyond the bounds.
//!
//! Most commands have the bounds of the one before, and building a sandbox takes longer than running `echo`.
//! So at the full level a keeper whose command left nothing behind stays, and runs the next command too. It
//! does so only if the bounds, the files that they name and the mounts are all still the same.

mod attempt;
mod bounds;
mod child;
mod fence;
mod helper;
mod holder;
#[cfg(target_os = "linux")]
mod linux;
mod peer;
mod program;
mod proxy;
mod scratch;
pub mod seatbelt;
mod wire;

pub use attempt::{Action, Address, Attempt, Caller, Created, Errno, Judge, Ruling, Server};
pub use bounds::{Bounds, Mode, Network};
pub use child::Child;
pub use fence::{Fence, Support, spawn_owned};
pub use helper::run_helper_if_asked;
pub use peer::{Peer, peer, protect_port};
pub use program::Program;
pub use proxy::{HostFilter, Proxy};
pub use scratch::{Scratch, Written};

/// Lets a test binary, whose `main` is the test harness, serve as the helper too.
#[macro_export]
macro_rules! helper_in_tests {
    () => {
        #[used]
        #[cfg_attr(target_os = "macos", unsafe(link_section = "__DATA,__mod_init_func"))]
        #[cfg_attr(not(target_os = "macos"), unsafe(link_section = ".init_array"))]
        static FENCE_HELPER: extern "C" fn() = {
            extern "C" fn before_main() {
                $crate::run_helper_if_asked();
            }
            before_main
        };
    };
}
