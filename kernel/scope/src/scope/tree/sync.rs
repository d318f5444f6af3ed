//! The primitives of the tree, which are loom's in the models.

use std::sync::PoisonError;

#[cfg(all(test, kernel_loom))]
pub(in crate::scope) use loom::sync::{Mutex, MutexGuard, atomic::AtomicU8};
#[cfg(not(all(test, kernel_loom)))]
pub(in crate::scope) use std::sync::{Mutex, MutexGuard, atomic::AtomicU8};

/// No user code runs under these locks, so poison carries no meaning.
#[inline]
pub(in crate::scope) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
