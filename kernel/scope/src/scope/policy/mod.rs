//! Scopes that a policy ends.

pub(super) mod built_in;
pub(super) mod hooks;
