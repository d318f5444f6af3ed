//! What a constructor may return, and the calls around it.

use std::any::TypeId;

use kernel_core::{Descriptor, Phase, SharedSubsystem, Site};

use super::error::IntoError;
use crate::Result;
use crate::boot::{BoxFuture, Constructed, SubsystemHooks};

/// What the constructor of `S` may return.
#[diagnostic::on_unimplemented(
    message = "the constructor of `{S}` returns `{Self}`",
    label = "neither `Self` nor a `Result` of it",
    note = "return `Self`, `kernel::Result<Self>`, or a `Result` whose error is \
            `std::error::Error + Send + Sync + 'static`"
)]
pub trait Built<S, How> {
    /// The value, or why there is none.
    ///
    /// # Errors
    /// The constructor's.
    fn built(self) -> Result<S>;
}

#[diagnostic::do_not_recommend]
impl<S> Built<S, ()> for S {
    fn built(self) -> Result<S> {
        Ok(self)
    }
}

#[diagnostic::do_not_recommend]
impl<S, How, E: IntoError<How>> Built<S, (How,)> for Result<S, E> {
    fn built(self) -> Result<S> {
        self.map_err(E::into_error)
    }
}

/// What `Constructor::call` returns.
pub(super) type Building<'a, S> = BoxFuture<'a, Result<S>>;

/// Wraps the future of an `async fn new`.
pub fn build<'a, S: 'a, R: 'a>(
    constructor: impl Future<Output = R> + Send + 'a,
    built: fn(R) -> Result<S>,
) -> Building<'a, S> {
    Box::pin(async move { built(constructor.await) })
}

/// Wraps what a constructor or a function that is not `async` returned.
pub fn ready<'a, S: Send + 'a, R>(value: R, built: fn(R) -> Result<S>) -> Building<'a, S> {
    Box::pin(std::future::ready(built(value)))
}

/// The descriptor of a constructor-form subsystem. Its attribute's other keys are laid over it.
pub const fn constructed<S: Constructed + SharedSubsystem>(
    name: &'static str,
    module: &'static str,
    phase: Phase,
    site: u128,
) -> Descriptor {
    Descriptor {
        name,
        module,
        phase,
        site: Site::unpack(site),
        parameters: S::CONSTRUCTOR.parameters,
        constructed: true,
        context: TypeId::of::<S>,
        hooks: || const { &SubsystemHooks::constructed::<S>() },
        ..Descriptor::BLANK
    }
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
