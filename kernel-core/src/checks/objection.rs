//! Refuses a type for a trait that it has, which no bound can do.
//!
//! A probe has an inherent `OBJECTION` for the types that it refuses. That shadows the empty one of
//! [`NoObjection`].

use std::marker::PhantomData;
use std::sync::Arc;

use crate::Injectable;

/// Tells whether a function may provide a `T`.
#[derive(Debug)]
pub struct Provision<T>(PhantomData<T>);

impl<T, E> Provision<Result<T, E>> {
    /// Why it may not.
    pub const OBJECTION: &'static str = "this function would provide a `Result`, and its error would fail nothing\n\
         help: write the return type under a name that ends in `Result`, with the value as its first argument";
}

impl<T: Injectable> Provision<T> {
    /// Why it may not.
    pub const OBJECTION: &'static str = DECLARED;
}

impl<T: Injectable + ?Sized> Provision<Arc<T>> {
    /// Why it may not.
    pub const OBJECTION: &'static str = DECLARED;
}

const DECLARED: &str = "this type is already a subsystem, a config, an input, a key or an interface\n\
     help: remove the attribute from the type, or return another; for an interface, return the \
     implementer and add `implements = [dyn Trait]`";

/// Tells whether a field of type `T` may lack `#[inject]`.
#[derive(Debug)]
pub struct Uninjected<T>(PhantomData<T>);

impl<T: Injectable + Default> Uninjected<Arc<T>> {
    /// Why it may not.
    pub const OBJECTION: &'static str = "without `#[inject]`, this field would hold a `Default` value and not the kernel's\n\
         help: mark it `#[inject]`; for a value of its own, write a constructor";
}

/// A probe whose type is allowed.
pub trait NoObjection {
    /// Empty.
    const OBJECTION: &'static str = "";
}

impl<T> NoObjection for Provision<T> {}

impl<T> NoObjection for Uninjected<T> {}

/// Fails the build with `objection`, unless it is empty.
///
/// # Panics
/// If it is not.
#[track_caller]
pub const fn refuse(objection: &str) {
    assert!(objection.is_empty(), "{}", objection);
}
