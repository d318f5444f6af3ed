//! What the rest of the module works with: keys, values with their origins, and problems.

pub(super) mod entry;
pub(super) mod error;
pub(super) mod key;
pub(super) mod user_code;
