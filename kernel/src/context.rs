//! Immutable values that are bound for the extent of a future and read by type.
//!
//! A binding reaches everything the future awaits, the children it forks and its destructors. It
//! does not reach `tokio::spawn` or another thread unless [`Bindings`] carries it there.
//!
//! Reads are checked at run time. In a hook, prefer `cx.of` and `cx.get`, which the compiler
//! checks.

#[doc(inline)]
pub use kernel_scope::context::{Bindings, Bound, Context, ContextError, Reason};
pub(crate) use kernel_scope::internal::{Closed, LiveSlot, Pins, SlotSpec, Slots, Value, Viewer};
