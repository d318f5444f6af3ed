//! How rustc finds, by its type, a value that one of a subsystem's dependencies provides.
//!
//! A subsystem has one [`Has`] impl per dependency `D`, and a context one [`Provides`] impl per
//! field `F`. Inference settles on the only [`Via<D, F>`] that leads to the type.

use std::any::{Any, TypeId};
use std::marker::PhantomData;

use crate::Declared;

/// The subsystem lists `D` in `depends_on`.
#[diagnostic::on_unimplemented(
    message = "`{Self}` does not list `{D}` in `depends_on`",
    label = "not a dependency",
    note = "add `{D}` to `depends_on = [..]` on `{Self}`; what is in `wants` is read with \
            `cx.maybe` in `start`"
)]
pub trait DependsOn<D> {}

// Derived from `Has`, so that an edge costs the user's build one impl instead of two.
#[diagnostic::do_not_recommend]
impl<S: Has<Listed, Via<D, Listed>>, D> DependsOn<D> for S {}

/// A dependency of the subsystem provides a `T`, along the route `V`.
#[diagnostic::on_unimplemented(
    message = "nothing that `{Self}` depends on provides `{T}`",
    label = "not provided",
    note = "add a subsystem with a `#[provide]` field of this type to `depends_on = [..]` on \
            `{Self}`; a config or an input is read with `cx.of`"
)]
pub trait Has<T, V>: Follows<T, V> {}

/// [`Route`] as a supertrait of [`Has`], so that `cx.get()` has one bound, and so one error.
pub trait Follows<T, V> {
    /// Clones the value out of its context.
    fn follow(lookup: Lookup<'_>) -> T;
}

impl<S, T, V: Route<T>> Follows<T, V> for S {
    fn follow(lookup: Lookup<'_>) -> T {
        V::follow(lookup)
    }
}

/// Two impls that always apply. Given a single candidate, rustc would infer `T` from it and report
/// mismatched types instead of the message above.
#[derive(Debug)]
pub struct Decoy<const N: u8>;

#[diagnostic::do_not_recommend]
impl<S> Has<Decoy<0>, Decoy<0>> for S {}
#[diagnostic::do_not_recommend]
impl<S> Has<Decoy<1>, Decoy<1>> for S {}

/// The route through the field `F` of the context of the dependency `D`.
#[derive(Debug)]
pub struct Via<D, F>(PhantomData<(D, F)>);

/// The `N`th field of a context.
#[derive(Debug)]
pub struct Field<const N: usize>;

/// The "field" that every entry of `depends_on` has, whatever it provides.
#[derive(Debug)]
pub enum Listed {}

/// The route of a declaration that already has a compile error. It leads to every type, so that no
/// second error follows.
#[derive(Debug)]
pub enum Anything {}

/// Finds the context of a dependency by its type.
pub type Lookup<'a> = &'a dyn Fn(TypeId) -> &'a (dyn Any + Send + Sync);

/// A way from a subsystem's dependencies to a `T`.
pub trait Route<T> {
    /// Clones the value out of its context.
    fn follow(lookup: Lookup<'_>) -> T;
}

impl<D: Declared, T, const N: usize> Route<T> for Via<D, Field<N>>
where
    D::Context: Provides<T, Field<N>>,
{
    fn follow(lookup: Lookup<'_>) -> T {
        let context = lookup(D::key()).downcast_ref::<D::Context>();
        context.expect("a context is looked up by its type").provided()
    }
}

impl<D> Route<Listed> for Via<D, Listed> {
    fn follow(_: Lookup<'_>) -> Listed {
        unreachable!("users cannot ask for a `Listed`")
    }
}

impl<const N: u8> Route<Self> for Decoy<N> {
    fn follow(_: Lookup<'_>) -> Self {
        Self
    }
}

impl<T> Route<T> for Anything {
    fn follow(_: Lookup<'_>) -> T {
        unreachable!("only emitted beside a compile error")
    }
}

/// The context holds a `T` in its field `F`.
pub trait Provides<T, F> {
    /// A clone of the field.
    fn provided(&self) -> T;
}

/// What `#[derive(Providers)]` implements.
#[diagnostic::on_unimplemented(
    message = "`{Self}` has `#[provide]` fields but no context",
    note = "derive `Providers`, and make each provided type `Clone + Send + Sync + 'static`"
)]
pub trait Providers {
    /// The generated context.
    type Context;

    /// Clones the provided fields.
    fn context(&self) -> Self::Context;
}

/// A type that may be provided.
///
/// # Safety
/// The type is `Send` and `Sync`: the derive's `unsafe impl`s rest on that. As supertraits, their
/// errors would take the place of the message below.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be provided: it is not `Clone + Send + Sync + 'static`",
    label = "every dependent gets a clone, on any thread",
    note = "derive `Clone`, or provide an `Arc<..>` of it, with a `Mutex` inside if it is not `Sync`"
)]
pub unsafe trait Providable: Sized {
    /// `Clone::clone`, under the message above.
    fn share(&self) -> Self;
}

// SAFETY: the bounds say so.
#[diagnostic::do_not_recommend]
unsafe impl<T: Clone + Send + Sync + 'static> Providable for T {
    fn share(&self) -> T {
        self.clone()
    }
}

/// Tells `#[subsystem]` whether a `#[derive(Providers)]` stands above it, out of its sight: the
/// derive's inherent constant of this name shadows this one.
pub trait NoDerive {
    /// The answer when nothing shadows it.
    const __DERIVES_PROVIDERS: bool = false;
}

impl<T> NoDerive for T {}

/// The context of a subsystem, given the answer of [`NoDerive`].
pub trait ContextIf<const DERIVED: bool> {
    /// The generated context, or a stand-in beside a compile error.
    type Context;

    /// Clones the provided fields.
    fn context(&self) -> Self::Context {
        unreachable!("only emitted beside a compile error")
    }
}

impl<S: Providers> ContextIf<true> for S {
    type Context = S::Context;

    fn context(&self) -> S::Context {
        Providers::context(self)
    }
}
