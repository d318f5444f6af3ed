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

pub(crate) use kernel_scope::internal::{Owner, TaskEnd, TaskSpec};
#[doc(inline)]
pub use kernel_scope::scope::{
    Admitted, AllFailed, AllSucceed, AwaitAll, Builder, Completions, FirstSuccess, Flow, Fork,
    Interrupted, Limit, Outcome, Policy, PolicyScope, Scope, Stopping, TaskKind, TaskNode,
    TaskState, TaskTree, Until, deadline, join_all, race, scope, time_left, tree, typed,
    with_policy,
};
