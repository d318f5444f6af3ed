//! What users implement, and what their hooks are handed.

pub(crate) mod checks;
pub(crate) mod constructed;
#[cfg(feature = "cron")]
pub(crate) mod cron;
pub(crate) mod env;
pub(crate) mod hook_context;
pub(crate) mod hooks;
pub(crate) mod lifecycle;
pub(crate) mod live_collector;
pub(crate) mod polling;
mod repeat;
pub(crate) mod spawner;
pub(crate) mod task;
pub(crate) mod task_builder;
mod task_env;
mod timetable;
mod too_early;
pub(crate) mod wiring;
