//! A dependency that may be absent or down.

use std::any::type_name;
use std::fmt;
use std::sync::Arc;

use kernel_core::{AnyValue, Descriptor};

use crate::boot::LiveSlot;

/// A live handle to a subsystem that may be absent, or down for a while.
///
/// `T` is what a function provides, a constructor-form subsystem, the context of a long-form one, or
/// an interface. If it is in the plan, it starts before the constructor that takes the handle. The
/// handle keeps nothing alive, so call [`get`](Self::get) for each use rather than storing what it
/// gives.
///
/// ```
/// use std::sync::Arc;
/// use kernel::prelude::*;
/// use kernel::Wanted;
///
/// struct Cache;
///
/// #[subsystem(optional)]
/// impl Cache {
///     fn new() -> Self {
///         Self
///     }
/// }
///
/// #[subsystem]
/// struct Search {
///     #[inject]
///     cache: Wanted<Cache>,
/// }
///
/// // A test builds the value without a kernel.
/// assert!(Search { cache: Wanted::absent() }.cache.get().is_none());
/// assert!(Search { cache: Arc::new(Cache).into() }.cache.get().is_some());
/// ```
pub struct Wanted<T: ?Sized>(Source<T>);

enum Source<T: ?Sized> {
    Fixed(Option<Arc<T>>),
    Live {
        slot: LiveSlot,
        provider: &'static Descriptor,
        share: fn(&AnyValue, &Descriptor) -> Arc<T>,
    },
}

impl<T: ?Sized> Wanted<T> {
    /// A handle to nothing, for a test.
    // Not `Default`: a field that lacks its `#[inject]` would then compile, and never connect.
    pub const fn absent() -> Self {
        Self(Source::Fixed(None))
    }

    pub(crate) fn live(
        slot: LiveSlot,
        provider: &'static Descriptor,
        share: fn(&AnyValue, &Descriptor) -> Arc<T>,
    ) -> Self {
        Self(Source::Live { slot, provider, share })
    }

    /// The value that runs now, or `None` while the subsystem is absent or down.
    pub fn get(&self) -> Option<Arc<T>> {
        match &self.0 {
            Source::Fixed(value) => value.clone(),
            Source::Live { slot, provider, share } => Some(share(&slot.get()?, provider)),
        }
    }
}

/// A handle that always gives this value.
impl<T: ?Sized> From<Arc<T>> for Wanted<T> {
    fn from(value: Arc<T>) -> Self {
        Self(Source::Fixed(Some(value)))
    }
}

impl<T: ?Sized> Clone for Wanted<T> {
    fn clone(&self) -> Self {
        Self(match &self.0 {
            Source::Fixed(value) => Source::Fixed(value.clone()),
            Source::Live { slot, provider, share } => {
                Source::Live { slot: slot.clone(), provider, share: *share }
            }
        })
    }
}

impl<T: ?Sized> fmt::Debug for Wanted<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Wanted<{}>", type_name::<T>())
    }
}
