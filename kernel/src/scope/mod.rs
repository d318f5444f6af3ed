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

mod builder;
mod current;
mod drive;
mod fault;
mod fork;
mod forker;
mod handle;
mod label;
mod limit;
#[cfg(all(test, kernel_loom))]
mod loom_models;
mod node;
mod owner;
mod policies;
mod policy;
mod stopping;
mod sync;
mod task;
mod tree;

pub use builder::{Builder, join_all, race, scope, typed, with_policy};
pub use current::{deadline, time_left, tree};
pub use fault::Interrupted;
pub use fork::{Completions, Fork};
pub use handle::Scope;
pub use limit::{Admitted, Limit};
pub(crate) use owner::{Owner, TaskSpec};
pub use policies::{AllFailed, AllSucceed, AwaitAll, FirstSuccess, Outcome, Until};
pub use policy::{Flow, Policy, PolicyScope};
pub use stopping::Stopping;
pub(crate) use task::TaskEnd;
pub use tree::{TaskKind, TaskNode, TaskState, TaskTree};
