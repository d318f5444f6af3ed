//! Structured concurrency: tasks that run in parallel and never outlive the code that forked them.

#![forbid(unsafe_code)]

mod builder;
mod fork;
mod policy;
pub(crate) mod task;
pub(crate) mod tree;

pub use builder::{Builder, join_all, race, scope, typed, with_policy};
pub use fork::handle::Scope;
pub use fork::limit::{Admitted, Limit};
pub use fork::value::{Completions, Fork};
pub use policy::built_in::{AllFailed, AllSucceed, AwaitAll, FirstSuccess, Outcome, Until};
pub use policy::hooks::{Flow, Policy, PolicyScope};
pub use tree::current::{deadline, time_left, tree};
pub use tree::snapshot::{TaskKind, TaskNode, TaskState, TaskTree};
pub use tree::status::Interrupted;
pub use tree::stopping::Stopping;
