//! Reading exported sessions.
