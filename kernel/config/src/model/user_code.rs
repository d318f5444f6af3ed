//! Calls users' `Deserialize`, validation and `Drop`, any of which may panic.

use std::any::Any;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

/// `None` if `run` panics.
pub(crate) fn contain<T>(run: impl FnOnce() -> T) -> Option<T> {
    let payload = match catch_unwind(AssertUnwindSafe(run)) {
        Ok(output) => return Some(output),
        Err(payload) => payload,
    };
    // The payload's own destructor is users' code too.
    std::mem::forget(catch_unwind(AssertUnwindSafe(|| drop(payload))));
    None
}

/// A config with its type erased.
pub(crate) type Erased = Arc<dyn Any + Send + Sync>;

/// Holds users' values where an error path may drop them, and survives a destructor that panics.
#[derive(Clone)]
pub(crate) struct Guarded<T>(Option<T>);

impl<T> Guarded<T> {
    pub(crate) fn new(value: T) -> Self {
        Self(Some(value))
    }

    pub(crate) fn into_inner(mut self) -> T {
        self.0.take().expect("only this and `drop` take the value")
    }
}

impl<T> std::ops::Deref for Guarded<T> {
    type Target = T;

    fn deref(&self) -> &T {
        self.0.as_ref().expect("only `into_inner` and `drop` take the value")
    }
}

impl<T> Drop for Guarded<T> {
    fn drop(&mut self) {
        contain(|| drop(self.0.take()));
    }
}
