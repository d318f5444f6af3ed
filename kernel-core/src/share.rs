//! Values that are handed out in an `Arc`: constructor-form subsystems, contexts and interfaces.

use std::any::{Any, TypeId};
use std::sync::Arc;

use crate::{Declared, Descriptor, Node, NodeRef, Replacement, Subsystem};

/// What a kernel holds for a node.
pub type AnyValue = Arc<dyn Any + Send + Sync>;

/// A subsystem in the constructor form, which is its own context.
///
/// The other traits follow from this one, so a field that is not `Sync` is one error.
pub trait SharedSubsystem: Send + Sync + Sized + 'static {}

/// A subsystem in the constructor form, or the marker of a function.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a `#[subsystem]` function or constructor",
    label = "builds no value"
)]
pub trait Builds: Sized + 'static {
    /// What the kernel holds for it: itself, or what the function provides.
    type Value: Send + Sync + 'static;
}

#[diagnostic::do_not_recommend]
impl<S: SharedSubsystem> Builds for S {
    type Value = S;
}

#[diagnostic::do_not_recommend]
impl<S: Builds> Declared for S {
    type Context = S::Value;

    // Two functions may provide one type.
    fn key() -> TypeId {
        TypeId::of::<S>()
    }
}

#[diagnostic::do_not_recommend]
impl<S: Builds> Subsystem for S {
    fn provide(&self) -> S::Value {
        unreachable!("a constructed value is shared, never copied")
    }
}

#[diagnostic::do_not_recommend]
impl<S: SharedSubsystem + Node> Replacement for S {
    const REPLACES: NodeRef = S::DESCRIPTOR;
}

/// A type whose `Arc` the kernel can hand out.
pub trait Injectable: Send + Sync + 'static {
    /// `Concrete` or `Dynamic`.
    type Form;

    /// The node that stands for it.
    const NODE: NodeRef;

    /// Gives its type back to `value`, which the kernel holds for `provider`.
    fn share(value: AnyValue, provider: &Descriptor) -> Arc<Self> {
        if provider.interface {
            let supplied = value.downcast_ref::<Implementation>();
            let supplied = supplied.and_then(|supplied| supplied.0.downcast_ref::<Arc<Self>>());
            return supplied.expect("an interface is supplied under its own type").clone();
        }
        let is_ours = |entry: &&Implements| entry.interface == Self::NODE;
        let entry = provider.implements.iter().find(is_ours);
        let mut shared: Option<Arc<Self>> = None;
        (entry.expect("the plan binds an interface to an implementer").cast)(value, &mut shared);
        shared.expect("a cast yields the interface that it is listed under")
    }
}

/// The [`Injectable::Form`] of a context, a config, an input or a key.
#[derive(Debug)]
pub enum Concrete {}

/// The [`Injectable::Form`] of an interface.
#[derive(Debug)]
pub enum Dynamic {}

#[diagnostic::do_not_recommend]
impl<T: Replacement> Injectable for T {
    type Form = Concrete;

    const NODE: NodeRef = T::REPLACES;

    fn share(value: AnyValue, _: &Descriptor) -> Arc<T> {
        downcast(value)
    }
}

/// The [`Injectable::share`] of a [`Concrete`] type.
pub fn downcast<T: Any + Send + Sync>(value: AnyValue) -> Arc<T> {
    value.downcast().unwrap_or_else(|_| unreachable!("a node holds a value of its own type"))
}

/// `dyn Trait`, for a trait marked `#[kernel::interface]`.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not an interface",
    label = "has no `#[kernel::interface]` attribute",
    note = "put `#[kernel::interface]` on the trait, and name it as `dyn Trait`"
)]
pub trait Interface: Send + Sync + 'static {
    #[doc(hidden)]
    const DESCRIPTOR: NodeRef;
}

#[diagnostic::do_not_recommend]
impl<I: Injectable<Form = Dynamic> + ?Sized> Interface for I {
    const DESCRIPTOR: NodeRef = I::NODE;
}

/// An interface that a subsystem implements.
#[derive(Clone, Copy, Debug)]
pub struct Implements {
    /// The interface.
    pub interface: NodeRef,
    /// Stores the subsystem's value in an `Option<Arc<dyn Trait>>`. It is cast anew for each
    /// dependent, since a stored clone would keep the value from its `#[stop]`.
    pub cast: fn(AnyValue, &mut dyn Any),
}

/// The body of an [`Implements::cast`].
pub fn cast<S: Any + Send + Sync, I: ?Sized + 'static>(
    value: AnyValue,
    out: &mut dyn Any,
    coerce: fn(Arc<S>) -> Arc<I>,
) {
    if let (Ok(value), Some(out)) = (value.downcast(), out.downcast_mut::<Option<Arc<I>>>()) {
        *out = Some(coerce(value));
    }
}

/// What the kernel holds for an interface that was supplied from outside.
#[derive(Debug)]
pub struct Implementation(Box<dyn Any + Send + Sync>);

impl Implementation {
    /// Holds `value`.
    pub fn new<I: Interface + ?Sized>(value: Arc<I>) -> Self {
        Self(Box::new(value))
    }
}
