//! What a constructor may return, and the calls around it.

use std::any::Any;

use kernel_core::SharedSubsystem;

use crate::boot::{BoxFuture, Constructed, SubsystemHooks};
use crate::context::Context;
use crate::{Error, Result};

#[doc(hidden)]
#[diagnostic::do_not_recommend]
impl<S: Constructed + SharedSubsystem> Context for S {}

/// What the constructor of `S` may return.
#[diagnostic::on_unimplemented(
    message = "the constructor of `{S}` returns `{Self}`",
    label = "neither `Self` nor a `Result` of it",
    note = "return `Self`, `kernel::Result<Self>`, or a `Result` whose error is \
            `std::error::Error + Send + Sync + 'static`"
)]
pub trait Built<S> {
    /// The value, or why there is none.
    ///
    /// # Errors
    /// The constructor's.
    fn built(self) -> Result<S>;
}

#[diagnostic::do_not_recommend]
impl<S> Built<S> for S {
    fn built(self) -> Result<S> {
        Ok(self)
    }
}

#[diagnostic::do_not_recommend]
impl<S, E: Into<Error>> Built<S> for Result<S, E> {
    fn built(self) -> Result<S> {
        self.map_err(Into::into)
    }
}

/// What `Constructed::construct` returns.
pub type Building<'a, S> = BoxFuture<'a, Result<S>>;

/// Wraps the future of an `async fn new`.
pub fn build<'a, S: 'a, R: 'a>(
    constructor: impl Future<Output = R> + Send + 'a,
    built: fn(R) -> Result<S>,
) -> Building<'a, S> {
    Box::pin(async move { built(constructor.await) })
}

/// Wraps what a plain `fn new` returned.
pub fn ready<'a, S: SharedSubsystem, R>(value: R, built: fn(R) -> Result<S>) -> Building<'a, S> {
    Box::pin(std::future::ready(built(value)))
}

/// `Descriptor::hooks` of `S`.
pub fn constructed<S: Constructed + SharedSubsystem>() -> &'static (dyn Any + Send + Sync) {
    const { &SubsystemHooks::constructed::<S>() }
}

/// A field that the struct form fills without a constructor.
#[diagnostic::on_unimplemented(
    message = "a field without `#[inject]` starts as its `Default`, and `{Self}` has none",
    label = "no value to start with",
    note = "mark a dependency `#[inject]`; to compute a field, move `#[subsystem]` to an `impl` \
            with `fn new`"
)]
pub trait Unmarked {
    /// `Default::default`, under the message above.
    fn initial() -> Self;
}

#[diagnostic::do_not_recommend]
impl<T: Default> Unmarked for T {
    fn initial() -> T {
        T::default()
    }
}
