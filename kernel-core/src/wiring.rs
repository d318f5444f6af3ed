//! The traits through which rustc checks wiring. The macros implement them.
//!
//! Their `on_unimplemented` texts are the compile errors that users read.

use std::any::TypeId;
use std::fmt;
use std::marker::PhantomData;

use crate::NodeRef;
use crate::provide::Decoy;

/// A type marked `#[subsystem]`, `#[config]` or `#[input]`.
///
/// A generic type has this for all its arguments, so generic code can read its context.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a subsystem, a config or an input",
    label = "not declared to the kernel",
    note = "put `#[subsystem(phase = ..)]`, `#[config]` or `#[kernel::input]` on `{Self}`; \
            for a generated `FooContext`, name `Foo`"
)]
pub trait Declared {
    /// What dependents see: a subsystem's provided values, what a function returned, or
    /// the subsystem, config or input itself.
    type Context: Send + Sync + 'static;

    /// What the context is filed under.
    #[doc(hidden)]
    fn key() -> TypeId {
        TypeId::of::<Self::Context>()
    }
}

/// A type that can be in a plan: a [`Declared`] type, or a listed instance of a generic one.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a subsystem, a config or an input",
    label = "not declared to the kernel",
    note = "put `#[subsystem(phase = ..)]`, `#[config]` or `#[kernel::input]` on it; a generic \
            type lists `{Self}` in `instances = [..]`"
)]
pub trait Node: Declared {
    #[doc(hidden)]
    const DESCRIPTOR: NodeRef;
}

/// A type marked `#[subsystem]`. Only the attribute implements this.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a subsystem",
    label = "has no `#[subsystem]` attribute",
    note = "put `#[subsystem(phase = ..)]` on `{Self}`"
)]
pub trait Subsystem: Declared + Sized {
    #[doc(hidden)]
    fn provide(&self) -> Self::Context;
}

/// A subsystem marked `optional`.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is mandatory, so the kernel cannot go on without it",
    label = "needs an optional subsystem",
    note = "add `optional` to the `#[subsystem(..)]` of `{Self}`"
)]
pub trait Optional {}

/// A type marked `#[input]`.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not an input",
    label = "has no `#[kernel::input]` attribute",
    note = "put `#[kernel::input]` on `{Self}`; a config or a context is supplied with `replace`",
    note = "for a type of another crate, return it from a `#[subsystem] fn`; `.replace_with` supplies \
            that function's value from outside"
)]
pub trait Input: Node<Context = Self> + Replacement {}

/// A value that can stand in for a node: a subsystem's context, a config or an input.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a config, an input or the context of a subsystem",
    label = "replaces nothing",
    note = "a subsystem `Foo` is replaced by a `FooContext`, or by `NoProviders::<Foo>::default()` \
            if it provides nothing",
    note = "the value of a `#[subsystem] fn pool` is supplied with `.replace_with::<pool>(value)`"
)]
pub trait Replacement: Send + Sync + 'static {
    #[doc(hidden)]
    const REPLACES: NodeRef;
}

/// The subsystem lists `D` in `wants`.
#[diagnostic::on_unimplemented(
    message = "`{Self}` does not list `{D}` in `wants`",
    label = "not wanted",
    note = "add `{D}` to `wants = [..]` on `{Self}`; what is in `depends_on` is read with `cx.of`"
)]
pub trait Wants<D: ?Sized> {}

/// Has no implementors: it is the bound that explains why `Init` has no usable `maybe`.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot read `{D}` with `cx.maybe` in `initialize`",
    label = "nobody knows yet whether it will start",
    note = "list `{D}` in `wants` and call `cx.maybe` in `start`"
)]
pub trait WantsInStart<D> {}

/// The subsystem lists `T` in `contributes`.
#[diagnostic::on_unimplemented(
    message = "`{Self}` does not list `{T}` in `contributes`",
    label = "not declared as a contribution",
    note = "add `{T}` to `contributes = [..]` on `{Self}`"
)]
pub trait Contributes<T: ?Sized> {}

/// The subsystem lists `T` in `collects`.
#[diagnostic::on_unimplemented(
    message = "`{Self}` does not list `{T}` in `collects`",
    label = "not declared as collected",
    note = "add `{T}` to `collects = [..]` on `{Self}`"
)]
pub trait Collects<T: ?Sized> {}

/// With fewer than two candidates, rustc settles on a type before it has read the user's, and names
/// the wrong one in the error. The decoys are unsized so that no emitted impl overlaps them.
macro_rules! decoys {
    ($($permission:ident),*) => {$(
        #[diagnostic::do_not_recommend]
        impl<S> $permission<[Decoy<0>]> for S {}
        #[diagnostic::do_not_recommend]
        impl<S> $permission<[Decoy<1>]> for S {}
    )*};
}

decoys!(Wants, Contributes, Collects);

/// The context of a subsystem `S` that provides nothing.
pub struct NoProviders<S>(PhantomData<fn() -> S>);

impl<S> Default for NoProviders<S> {
    fn default() -> Self {
        Self(PhantomData)
    }
}

impl<S> Clone for NoProviders<S> {
    fn clone(&self) -> Self {
        Self::default()
    }
}

impl<S> fmt::Debug for NoProviders<S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "NoProviders<{}>", std::any::type_name::<S>())
    }
}

#[diagnostic::do_not_recommend]
impl<S: Node<Context = Self> + 'static> Replacement for NoProviders<S> {
    const REPLACES: NodeRef = S::DESCRIPTOR;
}

/// [`Node`] under a message that names the subsystem `S` which lists it in `depends_on`.
#[diagnostic::on_unimplemented(
    message = "`{S}` depends on `{Self}`, which is not a subsystem, a config or an input",
    label = "not declared to the kernel",
    note = "put `#[subsystem(phase = ..)]`, `#[config]` or `#[kernel::input]` on it (with \
            `instances` if it is generic), or name the function or subsystem that provides it"
)]
pub trait DependencyOf<S> {
    /// The dependency.
    const NODE: NodeRef;
}

#[diagnostic::do_not_recommend]
impl<S, D: Node> DependencyOf<S> for D {
    const NODE: NodeRef = D::DESCRIPTOR;
}

/// [`Node`] under a message that names the subsystem `S` which lists it in `wants`.
#[diagnostic::on_unimplemented(
    message = "`{S}` wants `{Self}`, which is not a subsystem",
    label = "not a subsystem",
    note = "put `#[subsystem(phase = ..)]` on it; a config or an input belongs in `depends_on`"
)]
pub trait WantedBy<S> {
    /// The wanted subsystem.
    const NODE: NodeRef;
}

#[diagnostic::do_not_recommend]
impl<S, D: Node + Subsystem> WantedBy<S> for D {
    const NODE: NodeRef = D::DESCRIPTOR;
}
