//! Deserializes a config from the layers.

pub(super) mod error;
pub(super) mod merge;
pub(super) mod pass;
pub(super) mod reader;
pub(super) mod scalar;
