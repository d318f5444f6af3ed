//! Structured concurrency: tasks that run in parallel and never outlive the code that forked them.
//!
//! When [`scope`] returns, every descendant has finished and been dropped. The first error cancels
//! the rest and is returned. Children inherit the bound contexts and the tracing span. None of this
//! needs a booted kernel.
//!
//! ```
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> kernel::Result<()> {
//! let sum = kernel::scope(async |s| {
//!     let (a, b) = (s.fork(async { Ok(1) }), s.fork(async { Ok(2) }));
//!     Ok(a.await + b.await)
//! })
//! .await?;
//! assert_eq!(sum, 3);
//! # Ok(()) }
//! ```
//!
//! | To | Use |
//! |---|---|
//! | keep your own error type | [`typed`] |
//! | race or join an iterator | [`race`], [`join_all`] |
//! | decide when a scope ends | [`with_policy`], [`Policy`] |
//! | set a name, a deadline or a grace period | [`Builder`] |
//! | bound how many run at once | [`Limit`] |
//! | see what is running | [`tree()`], [`TaskTree`] |
//!
//! # Limits
//! - A dropped outermost scope is cancelled, but nothing is left to wait for its children.
//! - Code that never yields cannot be cancelled.
//! - Tasks from `tokio::spawn` are not tracked.
//! - A cancelled owner's locals may be dropped before its children end.
//! - Scopes nested in one task share its stack, which has room for about a thousand.
//!
//! <!--
//! Rooms, lowest first: `tree`, `task`, `fork`, `policy`, `builder`.
//! -->

#![forbid(unsafe_code)]

mod builder;
mod fork;
mod policy;
mod task;
mod tree;

pub use builder::{Builder, join_all, race, scope, typed, with_policy};
pub use fork::handle::Scope;
pub use fork::limit::{Admitted, Limit};
pub use fork::value::{Completions, Fork};
pub use policy::built_in::{AllFailed, AllSucceed, AwaitAll, FirstSuccess, Outcome, Until};
pub use policy::hooks::{Flow, Policy, PolicyScope};
pub(crate) use task::owner::{Owner, TaskSpec};
pub(crate) use task::run::TaskEnd;
pub use tree::current::{deadline, time_left, tree};
pub use tree::snapshot::{TaskKind, TaskNode, TaskState, TaskTree};
pub use tree::stopping::Stopping;
pub use tree::verdict::Interrupted;
