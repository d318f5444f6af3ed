//! What opening or closing a key can go wrong with.

use crate::error::Failure;

/// Why a key is not open, or did not close cleanly.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum KeyError {
    /// One of its subsystems failed, just now or before a backoff that is not over.
    #[error(transparent)]
    Failed(Failure),
    /// `max_open` keys are open, and none of them is idle.
    #[error("too many keys are open, and none is idle")]
    Full,
    /// It was closed before it had opened.
    #[error("the key was closed while it was opening")]
    Closed,
    /// The keys are those of a config table, which has no entry of this name.
    #[error("the config has no entry of this name")]
    Unknown,
    /// The kernel has closed its keys for good.
    #[error("the kernel is shutting down")]
    ShuttingDown,
}
