//! The ways to open a scope.
//!
//! Where the handle's type is the user's choice, the body is a `FnOnce` and its future and the
//! policy's output are type parameters. With `AsyncFnOnce` or `P::Output` inside the returned
//! future, rustc cannot prove it `Send` once a type has a lifetime in it, as `&'static str` has.

use std::borrow::Cow;
use std::fmt::Debug;
use std::panic::{Location, resume_unwind};
use std::time::Duration;

use tokio::time::Instant;

use crate::Result;
use crate::scope::fork::drive::{Ending, Options, drive};
use crate::scope::fork::handle::Scope;
use crate::scope::policy::built_in::{AllSucceed, FirstSuccess};
use crate::scope::policy::hooks::{Policy, PolicyScope, drive_with_policy};
use crate::scope::tree::current;
use crate::scope::tree::label::Name;
use crate::scope::tree::status::{CancelledUnwind, Interrupted};

const DEFAULT_GRACE: Duration = Duration::from_secs(5);

/// Runs `body`, and returns once it and every descendant have finished and been dropped.
///
/// The body may borrow. The children that it forks run in parallel with it, and a body that
/// returns `Ok` waits for those that remain.
///
/// ```
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() {
/// let failed = kernel::scope(async |s| {
///     let slow = s.fork(std::future::pending::<kernel::Result<u32>>());
///     let port = s.fork(async { Ok("eighty".parse::<u32>()?) });
///     Ok(slow.await + port.await)
/// })
/// .await;
/// // `slow` has been cancelled and dropped.
/// assert!(failed.unwrap_err().is::<std::num::ParseIntError>());
/// # }
/// ```
///
/// # Errors
/// The first `Err` of the body or of a child, which cancels the rest, the body included. Later
/// errors are logged. [`Interrupted`] if the runtime shuts down beneath the scope.
///
/// # Panics
/// A panic of the body or of a child cancels the rest and is resumed here once they are gone. Also
/// panics when polled outside a tokio runtime.
///
/// # Cancel safety
/// Dropping this future cancels the children. An enclosing scope still waits for them.
#[track_caller]
pub fn scope<T>(body: impl AsyncFnOnce(Scope) -> Result<T>) -> impl Future<Output = Result<T>> {
    Builder::new().run(body)
}

/// Like [`scope`], with an error type of your own.
///
/// ```
/// use std::num::ParseIntError;
///
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() {
/// let sum: Result<u32, ParseIntError> = kernel::scope::typed(async |s| {
///     let (a, b) = (s.fork(async { "1".parse::<u32>() }), s.fork(async { "2".parse::<u32>() }));
///     Ok(a.await + b.await)
/// })
/// .await;
/// assert_eq!(sum, Ok(3));
/// # }
/// ```
///
/// # Errors
/// The first `Err` of the body or of a child.
///
/// # Panics
/// As [`scope`]. Also where `scope` returns [`Interrupted`], for which `E` has no value: when this
/// future is still polled after its runtime has shut down or its owner has ended. A task on that
/// runtime is dropped first and never sees this. [`Builder::typed`] returns an error there.
///
/// # Cancel safety
/// As [`scope`].
#[track_caller]
pub fn typed<T, E, F>(body: impl FnOnce(Scope<E>) -> F) -> impl Future<Output = Result<T, E>>
where
    E: Debug + Send + 'static,
    F: Future<Output = Result<T, E>>,
{
    open(Builder::new().options(), body, |interrupted| {
        if current::is_aborted() {
            resume_unwind(Box::new(CancelledUnwind));
        }
        panic!("{interrupted}, and its error type cannot say so; use `scope::Builder::typed`")
    })
}

/// Runs a scope whose children's results go to `policy`, which decides when it ends and what it
/// returns.
///
/// ```
/// use kernel::scope::{AllSucceed, with_policy};
///
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() -> kernel::Result<()> {
/// let lengths = with_policy(AllSucceed::new(), async |s| {
///     for word in ["one", "three"] {
///         s.named(word).fork(async move { Ok(word.len()) });
///     }
///     Ok(())
/// });
/// assert_eq!(lengths.await?, [3, 5]);
/// # Ok(()) }
/// ```
///
/// # Errors
/// The body's `Err`, or else what [`Policy::finish`] returns.
///
/// # Panics
/// As [`scope`]. A panic of the policy is resumed in the same way.
///
/// # Cancel safety
/// As [`scope`].
#[track_caller]
pub fn with_policy<T: 'static, O, F: Future<Output = Result<()>>>(
    policy: impl Policy<T, Output = O>,
    body: impl FnOnce(PolicyScope<T>) -> F,
) -> impl Future<Output = Result<O>> {
    Builder::new().with_policy(policy, body)
}

/// Runs the futures in parallel and returns the first success, once the losers are dropped.
///
/// ```
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() -> kernel::Result<()> {
/// let answers = ["busy", "42"].map(async |reply| Ok(reply.parse::<u32>()?));
/// assert_eq!(kernel::scope::race(answers).await?, 42);
/// # Ok(()) }
/// ```
///
/// # Errors
/// [`AllFailed`](super::AllFailed), with every cause, if none succeeds or there are none.
///
/// # Panics
/// As [`scope`].
///
/// # Cancel safety
/// As [`scope`].
#[track_caller]
pub fn race<T, F, I>(futures: I) -> impl Future<Output = Result<T>> + use<T, F, I>
where
    T: Send + 'static,
    F: Future<Output = Result<T>> + Send + 'static,
    I: IntoIterator<Item = F>,
{
    fork_all(Builder::new().name("race").options(), FirstSuccess::new(), Vec::from_iter(futures))
}

/// Runs the futures in parallel and returns their values in the order given.
///
/// ```
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() -> kernel::Result<()> {
/// let squares = (1..=3).map(async |n| Ok(n * n));
/// assert_eq!(kernel::scope::join_all(squares).await?, [1, 4, 9]);
/// # Ok(()) }
/// ```
///
/// # Errors
/// The first `Err`, once the others are cancelled and dropped.
///
/// # Panics
/// As [`scope`].
///
/// # Cancel safety
/// As [`scope`].
#[track_caller]
pub fn join_all<T, F, I>(futures: I) -> impl Future<Output = Result<Vec<T>>> + use<T, F, I>
where
    T: Send + 'static,
    F: Future<Output = Result<T>> + Send + 'static,
    I: IntoIterator<Item = F>,
{
    fork_all(Builder::new().name("join_all").options(), AllSucceed::new(), Vec::from_iter(futures))
}

/// Takes a `Vec`: an iterator over borrowed items would keep the future from being `Send`.
fn fork_all<T, O, F>(
    options: Options,
    policy: impl Policy<T, Output = O>,
    futures: Vec<F>,
) -> impl Future<Output = Result<O>>
where
    T: 'static,
    F: Future<Output = Result<T>> + Send + 'static,
{
    let location = options.location;
    drive_with_policy(options, policy, move |scope| {
        futures.into_iter().for_each(|future| scope.fork_at(location, future));
        std::future::ready(Ok(()))
    })
}

/// Opens a scope with a name, a deadline or a grace period.
///
/// ```
/// use std::time::Duration;
/// use kernel::scope::{Builder, Interrupted};
///
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() {
/// let slow = Builder::new().name("quotes").timeout(Duration::from_millis(1)).run(async |s| {
///     s.fork(std::future::pending::<kernel::Result<()>>());
///     Ok(())
/// });
/// assert_eq!(slow.await.unwrap_err().downcast_ref(), Some(&Interrupted::Timeout));
/// # }
/// ```
#[derive(Clone, Debug, Default)]
#[must_use = "a builder opens no scope until it is run"]
pub struct Builder {
    name: Option<Name>,
    timeout: Option<Duration>,
    deadline: Option<Instant>,
    grace: Option<Duration>,
}

impl Builder {
    /// A scope without a deadline of its own.
    pub fn new() -> Self {
        Self::default()
    }

    /// Names the scope in the task tree and in logs.
    pub fn name(mut self, name: impl Into<Cow<'static, str>>) -> Self {
        self.name = Some(name.into().into());
        self
    }

    /// Cancels the scope this long after it opens, which is when it is first polled. That
    /// happens even while the body is busy. Only this scope reports the timeout; those inside it
    /// are cancelled.
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.timeout = Some(timeout);
        self
    }

    /// Cancels the scope at this instant. If it has already passed, the body does not run. Of this,
    /// the timeout and the deadlines of enclosing scopes, the earliest counts.
    pub fn deadline(mut self, deadline: impl Into<Instant>) -> Self {
        self.deadline = Some(deadline.into());
        self
    }

    /// How long this scope's graceful children may run on after cancellation. The default is 5 s.
    pub fn grace(mut self, grace: Duration) -> Self {
        self.grace = Some(grace);
        self
    }

    /// As [`scope`], in its panics and cancel safety too.
    ///
    /// # Errors
    /// Also [`Interrupted::Timeout`].
    #[track_caller]
    pub fn run<T>(
        self,
        body: impl AsyncFnOnce(Scope) -> Result<T>,
    ) -> impl Future<Output = Result<T>> {
        self.typed(move |scope| body(scope))
    }

    /// As [`typed`], for an error type that can also tell of a timeout or another interruption.
    /// Its panics and cancel safety are those of [`scope`].
    ///
    /// # Errors
    /// Also an [`Interrupted`], converted.
    #[track_caller]
    pub fn typed<T, E, F>(
        self,
        body: impl FnOnce(Scope<E>) -> F,
    ) -> impl Future<Output = Result<T, E>>
    where
        E: From<Interrupted> + Debug + Send + 'static,
        F: Future<Output = Result<T, E>>,
    {
        open(self.options(), body, E::from)
    }

    /// As [`with_policy`], in its panics and cancel safety too.
    ///
    /// # Errors
    /// Also what [`Policy::on_timeout`] returns.
    #[track_caller]
    pub fn with_policy<T: 'static, O, F: Future<Output = Result<()>>>(
        self,
        policy: impl Policy<T, Output = O>,
        body: impl FnOnce(PolicyScope<T>) -> F,
    ) -> impl Future<Output = Result<O>> {
        drive_with_policy(self.options(), policy, body)
    }

    #[track_caller]
    fn options(self) -> Options {
        Options {
            name: self.name.unwrap_or(Name::Static("scope")),
            location: Location::caller(),
            timeout: self.timeout,
            deadline: self.deadline,
            grace: self.grace.unwrap_or(DEFAULT_GRACE),
        }
    }
}

fn open<T, E: Debug + Send + 'static, F: Future<Output = Result<T, E>>>(
    options: Options,
    body: impl FnOnce(Scope<E>) -> F,
    convert: fn(Interrupted) -> E,
) -> impl Future<Output = Result<T, E>> {
    let start = move |forker| body(Scope::new(forker));
    drive(options, start, move |ending| match ending {
        Ending::Returned(value) => Ok(value),
        Ending::Failed(error) => Err(error),
        Ending::Interrupted(interrupted) => Err(convert(interrupted)),
        Ending::CancelledByPolicy => unreachable!("only a policy ends a scope without a failure"),
    })
}
