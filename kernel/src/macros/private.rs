//! What the macros expand to. Not a stable API.

pub use crate::boot::{
    Constructed, Constructor, JobParameter, JobValues, StopFn, SubsystemHooks, key_set,
};
pub use kernel_config::internal::{ConfigHooks, Entries, Lacking, Traits};
pub use kernel_core::*;

// Generated code names nothing but this module, so no name that a user shadows can reach it.
pub use std::any::TypeId;
pub use std::clone::Clone;
pub use std::convert::From;
pub use std::default::Default;
pub use std::marker::{Send, Sync};
pub use std::option::Option::{self, None, Some};
pub use std::result::Result::Ok;
pub use std::sync::Arc;
pub use std::time::Duration;
pub use std::{fmt, module_path, unreachable};

pub use super::glue::{
    AlreadyReported, Hooks, condition, config_hooks, context_id, deadline, long_form, opaque,
    validate,
};
pub use super::hooks as marks;
pub use crate::Result;
pub use crate::boot::{KeyName, Restart, Start};
pub use crate::context::Context;
pub use crate::inject::constructor::{Built, Unmarked, build, constructed, ready};
#[cfg(feature = "cron")]
pub use crate::inject::cron::cron_schedule;
pub use crate::inject::function::{function, marked};
pub use crate::inject::marks::{
    Attach, Contribution, Finished, HasHooks, Marks, PlainContribution, TakesHooks, TakesStopping,
    apply, only_stop, stopping,
};
pub use crate::inject::parameter::{BuiltOnce, Inject, InjectFrom, Rebuilt};
pub use crate::inject::stop::named_stop;
