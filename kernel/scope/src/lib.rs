//! The `scope` and `context` modules of the `kernel` crate. Use them through that crate.

#![cfg_attr(docsrs, feature(doc_cfg))]
#![warn(missing_docs, missing_debug_implementations, unreachable_pub)]

pub mod context;
mod problem;
pub mod scope;

use anyhow::{Error, Result};

/// What the `kernel` crate builds on. Not a stable API.
#[doc(hidden)]
pub mod internal {
    pub use crate::__problem as problem;
    pub use crate::context::bindings::current_under;
    pub use crate::context::gate::Closed;
    pub use crate::context::pins::{Pins, Value};
    pub use crate::context::slots::{LiveSlot, SlotSpec, Slots};
    pub use crate::context::view::Viewer;
    pub use crate::problem::{
        fall_back_to, has_log_logger, has_subscriber, is_heard_without_subscriber,
        write_without_subscriber,
    };
    pub use crate::scope::task::owner::{Member, Owner, TaskSpec};
    pub use crate::scope::task::run::TaskEnd;
    pub use crate::scope::tree::panic::panic_message;
}
