//! Deserializes a config from the layers.
//!
//! serde tells a deserializer little in advance: not which names are aliases, not the types under
//! `flatten`, and not what else is wrong after the first error. So the layers become a tree of
//! nodes, and when a read of it fails, parts of it are read again, changed, until it is known how
//! it has to be read or everything that is wrong with it. A config that is right as it stands, and of
//! which serde buffers nothing, is read once.

pub(super) mod error;
mod guess;
pub(super) mod ignored;
pub(super) mod leaves;
pub(super) mod merge;
pub(super) mod node;
pub(super) mod pass;
pub(super) mod reader;
pub(super) mod repair;
pub(super) mod scalar;
pub(super) mod trial;
