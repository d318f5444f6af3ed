//! Types of which each value has a graph of its own.

use std::fmt::Display;
use std::hash::Hash;

use crate::NodeRef;

/// A type that subsystems can be `per`. `#[kernel::key]` and `#[config(each = "..")]` implement it.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a key",
    label = "has no `#[kernel::key]` attribute",
    note = "put `#[kernel::key]` on the type, or `#[config(each = \"table\")]` for a key for each entry of a table"
)]
pub trait Key: Send + Sync + Sized + 'static {
    /// What tells one key from another: the type itself, or the `KeyName` of a config entry.
    type Id: Clone + Eq + Hash + Display + Send + Sync + 'static;

    /// The subsystem that stands for all its keys in the kernel.
    #[doc(hidden)]
    const SET: NodeRef;

    /// The node that holds the key in each key's graph.
    #[doc(hidden)]
    const VALUE: NodeRef;

    /// The config whose entries are the keys, if they come from one.
    #[doc(hidden)]
    const ENTRIES: Option<NodeRef> = None;
}

/// A subsystem with `per = K`.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a subsystem of the key `{K}`",
    label = "has no `per = {K}`",
    note = "a lease gives only the subsystems of its own key; take a global one as a parameter"
)]
pub trait PerKey<K> {}
