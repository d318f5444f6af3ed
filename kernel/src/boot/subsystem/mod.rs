//! What users implement, and what their hooks are handed.

pub(crate) mod checks;
pub(crate) mod hook_context;
pub(crate) mod lifecycle;
pub(crate) mod polling;
pub(crate) mod spawner;
pub(crate) mod wiring;
