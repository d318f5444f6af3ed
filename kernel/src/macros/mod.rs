//! The macros as users see them, and what they expand to.

pub(crate) mod attributes;
mod glue;
pub mod hooks;
pub mod private;
