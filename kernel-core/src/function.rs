//! What a `#[subsystem]` function may return, and how dependents find it by that type.
//!
//! The function's subsystem is an empty struct of the same name, its marker.

use std::marker::PhantomData;
use std::sync::Arc;

use crate::{Builds, Injectable, Node, NodeRef};

/// The marker of a function. Unlike [`Node`] it asks nothing of the value, so one that is not `Sync`
/// is no error in its dependents.
pub trait Marker {
    /// Its descriptor.
    const NODE: NodeRef;
}

#[diagnostic::do_not_recommend]
impl<F: Marker + Builds> Node for F {
    const DESCRIPTOR: NodeRef = F::NODE;
}

/// The function with the marker `F` provides this type.
///
/// When two do, rustc names this trait in an error that cannot be reworded. So its name is the cure.
pub trait ChooseWithFrom<F> {}

/// Lets a marker's impl name its value in a bound. As an associated type it would have to be as
/// public as the marker.
pub trait Same {
    /// `Self`.
    type Type;
}

impl<T> Same for T {
    type Type = T;
}

/// A return type whose name ends in `Result`, and has no argument to tell its value by.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is named like a `Result`, and is not one",
    label = "the function would provide its `Ok` type",
    note = "return `kernel::Result<{Self}>`, or give the type an alias"
)]
pub trait Fallible {
    /// What it holds on success.
    type Ok;
}

#[diagnostic::do_not_recommend]
impl<T, E> Fallible for Result<T, E> {
    type Ok = T;
}

/// Tells whether a function may provide a `T`. The inherent constants shadow [`NoObjection`]'s.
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

const DECLARED: &str = "this type is already a subsystem, a config, an input or an interface\n\
     help: remove the attribute from the type, or return another; for an interface, return the \
     implementer and add `implements = [dyn Trait]`";

/// A [`Provision`] that is allowed.
pub trait NoObjection {
    /// Empty.
    const OBJECTION: &'static str = "";
}

impl<T> NoObjection for Provision<T> {}

/// Fails the build with `objection`, unless it is empty.
///
/// # Panics
/// If it is not.
#[track_caller]
pub const fn refuse(objection: &str) {
    assert!(objection.is_empty(), "{}", objection);
}
