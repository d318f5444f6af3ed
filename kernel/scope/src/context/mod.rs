//! Immutable values that are bound for the extent of a future and read by type.

pub(crate) mod bindings;
mod bound;
mod current;
mod error;
mod frame;
#[doc(hidden)]
pub(crate) mod gate;
mod hasher;
#[doc(hidden)]
pub(crate) mod pins;
#[doc(hidden)]
pub(crate) mod slots;
#[doc(hidden)]
pub(crate) mod view;

use std::sync::Arc;

pub use bindings::Bindings;
pub use bound::Bound;
pub use error::{ContextError, Reason};

/// A value that code can read by type, without being passed it.
///
/// `#[config]` and `#[derive(Providers)]` implement this trait; for any other type an empty `impl`
/// is enough.
///
/// ```
/// use kernel::Context;
///
/// struct Tenant(&'static str);
/// impl Context for Tenant {}
///
/// Tenant("acme").bind_sync(|| assert_eq!(Tenant::current().0, "acme"));
/// assert!(Tenant::try_current().is_err());
/// ```
pub trait Context: Sized + Send + Sync + 'static {
    /// Returns the innermost bound value of this type.
    ///
    /// # Panics
    /// If there is none, with the type's name and the [`Reason`].
    #[track_caller]
    fn current() -> Arc<Self> {
        match Self::try_current() {
            Ok(value) => value,
            Err(error) => error.raise(),
        }
    }

    /// Returns the innermost bound value of this type.
    ///
    /// # Errors
    /// If there is none. The error names the type and the [`Reason`].
    fn try_current() -> Result<Arc<Self>, ContextError> {
        current::with_frame(bindings::shared)
    }

    /// Lends the innermost bound value to `read`. Unlike [`current`](Self::current), this touches
    /// no reference count, so it suits hot paths. The exception is a subsystem in the constructor
    /// form, which the kernel must get back: keep the injected `Arc` of that.
    ///
    /// # Panics
    /// If there is none, with the type's name and the [`Reason`].
    #[inline]
    #[track_caller]
    fn with<R>(read: impl FnOnce(&Self) -> R) -> R {
        match current::with_value(read) {
            Ok(result) => result,
            Err(reason) => ContextError::new::<Self>(reason).raise(),
        }
    }

    /// Lends the innermost bound value to `read`.
    ///
    /// # Errors
    /// If there is none. The error names the type and the [`Reason`].
    #[inline]
    fn try_with<R>(read: impl FnOnce(&Self) -> R) -> Result<R, ContextError> {
        current::with_value(read).map_err(ContextError::new::<Self>)
    }

    /// Binds this value while `future` is polled and while it is dropped.
    ///
    /// The value is added to whatever is bound where the future is first polled, and hides an
    /// outer value of the same type.
    fn bind<F: IntoFuture>(self, future: F) -> Bound<F::IntoFuture> {
        Bound::adding(frame::Entry::new(Arc::new(self)), future.into_future())
    }

    /// Binds this value while `run` runs. The outer bindings are back afterwards, even if it
    /// panics.
    fn bind_sync<R>(self, run: impl FnOnce() -> R) -> R {
        Bindings::capture().with(self).enter_sync(run)
    }
}

impl<S: 'static> Context for kernel_core::NoProviders<S> {}
