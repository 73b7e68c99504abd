//! Depends on every library of the workspace, so that each crate builds against one set of features.
