//! What a `#[subsystem]` function may return, and how dependents find it by that type.
//!
//! The function's subsystem is an empty struct of the same name, its marker.

use crate::{Builds, Node, NodeRef};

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
