//! Deserializes a config from the layers.
//!
//! serde tells a deserializer little in advance: not which names are aliases, not the types under
//! `flatten`, and not what else is wrong after the first error. So the layers become a tree of
//! nodes, and when a read of it fails, parts of it are read again, changed, until it is known how
//! it has to be read or everything that is wrong with it. A config that is right as it stands is
//! read once.

// Rooms, lowest first: `error`, `merge`, `scalar`, `guess`, `node`, `pass`, `reader`, `trial`, `repair`, `leaves`.

pub(super) mod error;
mod guess;
pub(super) mod leaves;
pub(super) mod merge;
pub(super) mod node;
pub(super) mod pass;
pub(super) mod reader;
pub(super) mod repair;
mod scalar;
pub(super) mod trial;
