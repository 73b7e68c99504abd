//! What the tests of the real binary share: a scripted model, a throw-away world and a terminal.

pub mod model;
