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
//! # Guarantees
//!
//! - Children are `Send + 'static` tasks, parallel with the body. The body may borrow.
//! - When a scope returns, every descendant has finished and been dropped. That includes the children
//!   of nested scopes that were dropped, leaked, or whose owner was cancelled.
//! - A body that returns `Ok` waits for the remaining children. The first `Err` of the body or a child
//!   cancels the rest, the body included.
//! - A panic cancels in the same way and is resumed once the rest is gone. It outranks an error.
//! - An error or panic that is not returned is logged through `tracing`, at `WARN` or `ERROR`.
//! - A fork after cancellation, or after the scope has returned, never runs. The latter is logged.
//! - Memory follows the live children, so an accept loop can fork for ever. A policy holds the results
//!   that it collects.
//! - A child and its destructors see the contexts and the tracing span that were current at its fork.
//! - A runtime that shuts down drops the scopes in its tasks. A scope that is still polled from
//!   elsewhere returns `Interrupted::RuntimeShutDown`.
//! - Dropping a scope or a `Fork` never waits for your code on another thread. A value that nobody
//!   awaits is dropped by the child or with its `Fork`, whichever ends later.
//! - A failure stands if logging or dropping what the scope does not return panics, be it in `Debug`,
//!   `Display`, `Drop` or the tracing subscriber. A destructor that panics within a child, that of a
//!   context included, is that child's panic.
//!
//! # Limits
//!
//! - A dropped outermost scope cancels its children, but nothing is left to wait for them.
//! - Code that never yields cannot be cancelled, and the scope waits for it. That includes a
//!   destructor, a formatter or a policy's hook that blocks.
//! - Scopes nested in one task share its stack. A worker's default 2 MiB holds about 1,000 in a debug
//!   build and 5,000 in a release build, fewer if the bodies have large locals. Beyond that the process
//!   aborts. To recurse deeper, fork: each child starts on an empty stack.
//! - `tokio::spawn` is not tracked and inherits no context. `Bindings::capture()` carries contexts
//!   there.
//! - A cancelled owner's locals may be dropped before its children end. Move what a child needs into
//!   the child.
//! - A scope belongs to the task or scope that first polls it. If it is moved out and that owner ends,
//!   it is cancelled and returns `Interrupted::Cancelled`.
//! - Awaiting a fork that gave no value panics where waiting would never end: after `s.cancel()`, or
//!   outside the scope.
//!
//! # From Java
//!
//! | Java | Here |
//! |---|---|
//! | `StructuredTaskScope.open()`, `join()`, `close()` | `kernel::scope(async \|s\| ..).await` |
//! | `open(joiner)` | `with_policy(policy, body)` |
//! | `withName`, `withTimeout` | `Builder::name`, `Builder::timeout` |
//! | `fork(callable)`, `Subtask.get()` | `s.fork(future)`, `fork.await` |
//! | `Subtask.State` | `Outcome` |
//! | `isCancelled()` | `s.is_cancelled()` |
//! | thread interruption | the future is dropped, or `Stopping` |
//! | `Joiner.awaitAllSuccessfulOrThrow()` | `kernel::scope` |
//! | `Joiner.allSuccessfulOrThrow()` | `AllSucceed`, `join_all` |
//! | `Joiner.anySuccessfulResultOrThrow()` | `FirstSuccess`, `race` |
//! | `Joiner.awaitAll()` | `AwaitAll` |
//! | `Joiner.allUntil(predicate)` | `Until` |
//! | `onFork`, `onComplete`, `onTimeout`, `result` | `on_fork`, `on_complete`, `on_timeout`, `finish` |
//! | `TimeoutException` | `Interrupted::Timeout` |
//! | `ScopedValue<T>` | a type that implements `Context` |
//! | `ScopedValue.where(key, value).call(..)` | `value.bind(future).await` |
//! | `ScopedValue.Carrier` | `Bindings` |
//! | `get()`, `isBound()` | `T::current()`, `T::try_current()` |
//! | `jcmd Thread.dump_to_file` | `TaskTree` |

#[cfg(feature = "http")]
pub(crate) use kernel_scope::internal::Member;
pub(crate) use kernel_scope::internal::{Owner, TaskEnd, TaskSpec};
#[doc(inline)]
pub use kernel_scope::scope::{
    Admitted, AllFailed, AllSucceed, AwaitAll, Builder, Completions, FirstSuccess, Flow, Fork,
    Interrupted, Limit, Outcome, Policy, PolicyScope, Scope, Stopping, TaskKind, TaskNode,
    TaskState, TaskTree, Until, deadline, join_all, race, scope, time_left, tree, typed,
    with_policy,
};
