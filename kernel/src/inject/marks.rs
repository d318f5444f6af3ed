//! What the marks on a subsystem's methods expand to: thin calls to the task builder.

use std::marker::PhantomData;
use std::sync::Arc;
use std::time::Duration;

use anyhow::ensure;
use kernel_core::{Group, SharedSubsystem};

use super::error::IntoError;
use crate::Result;
use crate::boot::{BoxFuture, Restart, Start, StopFn};
use crate::scope::Stopping;

/// What a marked method may return.
#[diagnostic::on_unimplemented(
    message = "a marked function returns `()` or a `Result` of it, not `{Self}`",
    label = "nothing would receive this",
    note = "return nothing, `kernel::Result<()>`, or a `Result` whose error is \
            `std::error::Error + Send + Sync + 'static`"
)]
pub trait Finished<How> {
    /// How the method ended.
    ///
    /// # Errors
    /// The method's.
    fn finished(self) -> Result<()>;
}

#[diagnostic::do_not_recommend]
impl Finished<()> for () {
    fn finished(self) -> Result<()> {
        Ok(())
    }
}

#[diagnostic::do_not_recommend]
impl<How, E: IntoError<How>> Finished<(How,)> for Result<(), E> {
    fn finished(self) -> Result<()> {
        self.map_err(E::into_error)
    }
}

/// The one parameter that a `#[task]` or an `#[every]` may have besides `self`.
#[diagnostic::on_unimplemented(
    message = "a marked method takes a `kernel::Stopping`, not `{Self}`",
    label = "nothing would pass this",
    note = "take a dependency in `new`, and keep it in a field"
)]
pub trait TakesStopping {
    /// `stopping` itself, under the message above.
    fn from(stopping: Stopping) -> Self;
}

#[diagnostic::do_not_recommend]
impl TakesStopping for Stopping {
    fn from(stopping: Stopping) -> Self {
        stopping
    }
}

/// Calls `function`. Passed as a value, it has its bounds reported where it is named.
pub fn apply<T, R>(value: T, function: fn(T) -> R) -> R {
    function(value)
}

/// Boxes the future of a `#[stop]`.
pub fn stopping(
    stop: impl Future<Output = Result<()>> + Send + 'static,
) -> BoxFuture<'static, Result<()>> {
    Box::pin(stop)
}

/// The `#[stop]` that `cfg` has left, if any.
#[track_caller]
pub const fn only_stop<S, const N: usize>(stops: [StopFn<S>; N]) -> StopFn<S> {
    assert!(N <= 1, "a subsystem has one `#[stop]`\nhelp: make their `cfg`s exclude each other");
    match stops.as_slice() {
        [StopFn::Shared(stop)] => StopFn::Shared(*stop),
        [StopFn::Owned(stop)] => StopFn::Owned(*stop),
        _ => StopFn::None,
    }
}

/// A subsystem whose value exists, and whose marks are being carried out.
#[derive(Debug)]
pub struct Attach<'a, S, Owner>(pub &'a Arc<S>, pub &'a Start<Owner>);

/// What each run of a mark is given: a method's subsystem, or the source of a function's parameters.
// Not a plain `Send + Sync`, which would repeat the error for a field that is neither.
pub trait Receiver: Send + Sync + 'static {}

impl<S: SharedSubsystem> Receiver for S {}

impl<S: 'static> Receiver for Start<S> {}

impl<S: Receiver, Owner> Attach<'_, S, Owner> {
    /// `#[task]`.
    #[track_caller]
    pub fn task<F>(&self, name: &'static str, restart: Option<Restart>, run: fn(Arc<S>) -> F)
    where
        F: Future<Output = Result<()>> + Send + 'static,
    {
        let (this, task) = (self.0.clone(), self.1.task(name));
        match restart {
            Some(restart) => task.restart(restart).spawn(move || run(this.clone())),
            None => task.spawn(run(this)),
        }
    }

    /// `#[task]` with a `Stopping` parameter.
    #[track_caller]
    pub fn graceful_task<F>(
        &self,
        name: &'static str,
        restart: Option<Restart>,
        run: fn(Arc<S>, Stopping) -> F,
    ) where
        F: Future<Output = Result<()>> + Send + 'static,
    {
        let (this, task) = (self.0.clone(), self.1.task(name));
        match restart {
            Some(restart) => {
                task.restart(restart).spawn_graceful(move |stopping| run(this.clone(), stopping));
            }
            None => task.spawn_graceful(move |stopping| run(this, stopping)),
        }
    }

    /// `#[every]`.
    ///
    /// # Errors
    /// If `period` is zero, as one that comes from a config may be.
    #[track_caller]
    pub fn every<F>(
        &self,
        name: &'static str,
        period: Duration,
        run: fn(Arc<S>, Stopping) -> F,
    ) -> Result<()>
    where
        F: Future<Output = Result<()>> + Send + 'static,
    {
        ensure!(!period.is_zero(), "the period of `{name}` must be longer than zero");
        let this = self.0.clone();
        self.1.task(name).every(period).spawn_graceful(move |stopping| run(this.clone(), stopping));
        Ok(())
    }

    /// `#[check]`.
    ///
    /// # Errors
    /// If `period` or `timeout` is zero.
    #[track_caller]
    pub fn check<F>(
        &self,
        name: &'static str,
        period: Duration,
        timeout: Option<Duration>,
        run: fn(Arc<S>) -> F,
    ) -> Result<()>
    where
        F: Future<Output = Result<()>> + Send + 'static,
    {
        let (this, timeout) = (self.0.clone(), timeout.unwrap_or(period));
        ensure!(!period.is_zero(), "the period of check `{name}` must be longer than zero");
        ensure!(!timeout.is_zero(), "the timeout of check `{name}` must be longer than zero");
        self.1.health_check(name, period, timeout, move || run(this.clone()));
        Ok(())
    }
}

/// `#[contribute]` on a method that returns `T`. For a `Result`, the inherent items shadow those of
/// [`PlainContribution`], so an alias of one is recognised too.
#[derive(Debug)]
pub struct Contribution<T>(PhantomData<T>);

impl<T: Send + 'static, E> Contribution<Result<T, E>> {
    /// Its group, without a name.
    pub const GROUP: Group = Group::of::<T>("");

    /// Adds the value to its group.
    ///
    /// # Errors
    /// The method's.
    pub fn give<S, How>(cx: &Start<S>, value: Result<T, E>) -> Result<()>
    where
        E: IntoError<How>,
    {
        value.map(|value| cx.env.contribute(value)).map_err(E::into_error)
    }
}

/// A [`Contribution`] that cannot fail.
pub trait PlainContribution<T: 'static> {
    /// Its group, without a name.
    const GROUP: Group = Group::of::<T>("");

    /// Adds the value to its group.
    ///
    /// # Errors
    /// Never.
    fn give<S>(cx: &Start<S>, value: T) -> Result<()>
    where
        T: Send,
    {
        cx.env.contribute(value);
        Ok(())
    }
}

impl<T: 'static> PlainContribution<T> for Contribution<T> {}

/// The marks of a `#[kernel::hooks] impl`.
#[allow(missing_debug_implementations, reason = "holds only function pointers")]
pub struct Marks<S: 'static> {
    /// `Constructed::attach`.
    pub attach: fn(&Arc<S>, &Start<S>) -> Result<()>,
    /// `Constructed::STOP`.
    pub stop: StopFn<S>,
    /// `Descriptor::contributed_by_marks`.
    pub groups: &'static [Group],
}

/// The struct form. The inherent constant that `#[kernel::hooks]` defines shadows this one.
pub trait HasHooks: Sized + 'static {
    /// The marks when nothing shadows them.
    const __HOOKS: Marks<Self> = Marks { attach: |_, _| Ok(()), stop: StopFn::None, groups: &[] };
}

/// [`HasHooks`], under a message that spares the user a list of its implementors.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a `#[subsystem]` struct with an `#[inject]` field",
    label = "nothing would run these hooks",
    note = "beside a `#[subsystem] impl`, move the marked methods into it; in the long form, use \
            `cx.task` and `Lifecycle::stop`"
)]
pub trait TakesHooks {
    /// Named only to require the trait.
    const CHECK: () = ();
}

#[diagnostic::do_not_recommend]
impl<S: HasHooks> TakesHooks for S {}
