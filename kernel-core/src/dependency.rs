//! The ways in which a parameter takes a node's value.
//!
//! A parameter's type names no node: `&PgPool` is whichever function returns one. So the traits here
//! have a parameter `How`, a pair of a form and a provider, and rustc infers the only pair that fits.

use std::any::Any;
use std::fmt;
use std::marker::PhantomData;
use std::ops::Deref;
use std::sync::Arc;

use crate::{AnyValue, Builds, ChooseWithFrom, Descriptor, Injectable, Marker, NodeRef};

const OWN_TYPE: &str = "a node holds a value of its own type";

/// A type that gives access to the value of one node.
pub trait Dependency<How> {
    /// That node.
    const NODE: NodeRef;

    /// `Self`, with the lifetime of the value if it borrows.
    type Given<'a>;

    /// Reads `value`, which the kernel holds for `provider`: the node, or its implementer.
    fn read<'a>(value: &'a AnyValue, provider: &Descriptor) -> Self::Given<'a>
    where
        Self: Taken<How>;
}

/// `Clone`, for the form that needs it. It is checked once `How` is known, so that the lack of it is
/// not reported as the lack of a provider.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not `Clone`, so it cannot be taken by value",
    label = "each dependent would get a clone",
    note = "take `&{Self}`, or `Arc<{Self}>` to keep it"
)]
pub trait Taken<How>: Sized {
    /// `Clone::clone`.
    fn copy(&self) -> Self {
        unreachable!("only the form `Cloned` copies")
    }
}

#[diagnostic::do_not_recommend]
impl<T> Taken<Own> for T {}

#[diagnostic::do_not_recommend]
impl<T, Form, By> Taken<(Shared<Form>, By)> for T {}

// Two decoys. Left with one candidate or none, rustc would judge by this trait before it has
// looked for the provider.
#[diagnostic::do_not_recommend]
impl<T> Taken<(Cloned, Own)> for T {}

#[diagnostic::do_not_recommend]
impl<T> Taken<(Cloned, Cloned)> for T {}

#[diagnostic::do_not_recommend]
impl<T: Clone, F: Marker> Taken<(Cloned, F)> for T {
    fn copy(&self) -> T {
        self.clone()
    }
}

/// In place of a provider: the type itself says where it comes from.
#[derive(Debug)]
pub enum Own {}

/// The form of a parameter that takes a clone of a function's value.
#[derive(Debug)]
pub enum Cloned {}

/// The forms that leave the value where it is.
#[derive(Debug)]
pub struct Shared<Form>(PhantomData<Form>);

/// A config, an input, a context or a constructor-form subsystem.
#[derive(Debug)]
pub enum Declaration {}

/// What a function returned.
#[derive(Debug)]
pub enum Returned {}

/// What is inside the `Arc` that a function returned.
#[derive(Debug)]
pub enum Pointee {}

#[diagnostic::do_not_recommend]
impl<T: Injectable> Dependency<(Shared<Declaration>, Own)> for &T {
    const NODE: NodeRef = T::NODE;

    type Given<'a> = &'a T;

    fn read<'a>(value: &'a AnyValue, _: &Descriptor) -> &'a T {
        value.downcast_ref().expect(OWN_TYPE)
    }
}

#[diagnostic::do_not_recommend]
impl<T: Injectable + ?Sized> Dependency<(Shared<Declaration>, Own)> for Arc<T> {
    const NODE: NodeRef = T::NODE;

    type Given<'a> = Self;

    fn read(value: &AnyValue, provider: &Descriptor) -> Self {
        T::share(value.clone(), provider)
    }
}

#[diagnostic::do_not_recommend]
impl<T: ChooseWithFrom<F> + Any, F: Marker> Dependency<(Shared<Returned>, F)> for &T {
    const NODE: NodeRef = F::NODE;

    type Given<'a> = &'a T;

    fn read<'a>(value: &'a AnyValue, _: &Descriptor) -> &'a T {
        value.downcast_ref().expect(OWN_TYPE)
    }
}

#[diagnostic::do_not_recommend]
impl<T, F: Marker> Dependency<(Shared<Returned>, F)> for Arc<T>
where
    T: ChooseWithFrom<F> + Any + Send + Sync,
{
    const NODE: NodeRef = F::NODE;

    type Given<'a> = Self;

    fn read(value: &AnyValue, _: &Descriptor) -> Self {
        value.clone().downcast().expect(OWN_TYPE)
    }
}

#[diagnostic::do_not_recommend]
impl<T: ?Sized + 'static, F: Marker> Dependency<(Shared<Pointee>, F)> for &T
where
    Arc<T>: ChooseWithFrom<F>,
{
    const NODE: NodeRef = F::NODE;

    type Given<'a> = &'a T;

    fn read<'a>(value: &'a AnyValue, _: &Descriptor) -> &'a T {
        value.downcast_ref::<Arc<T>>().expect(OWN_TYPE)
    }
}

#[diagnostic::do_not_recommend]
impl<T: ChooseWithFrom<F> + Any, F: Marker> Dependency<(Cloned, F)> for T {
    const NODE: NodeRef = F::NODE;

    type Given<'a> = Self;

    fn read(value: &AnyValue, _: &Descriptor) -> Self
    where
        Self: Taken<(Cloned, F)>,
    {
        value.downcast_ref::<T>().expect(OWN_TYPE).copy()
    }
}

/// The value of the `#[subsystem]` function `F`, to which it derefs.
///
/// Where two functions provide one type, a job's closure takes this to say which it means. A
/// function or a constructor can write `#[from(F)]` on the parameter instead.
pub struct Of<F: Builds>(Arc<F::Value>);

impl<F: Builds> Deref for Of<F> {
    type Target = F::Value;

    fn deref(&self) -> &F::Value {
        &self.0
    }
}

impl<F: Builds> Clone for Of<F> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

/// For a test that calls the dependent itself.
impl<F: Builds> From<Arc<F::Value>> for Of<F> {
    fn from(value: Arc<F::Value>) -> Self {
        Self(value)
    }
}

impl<F: Builds> fmt::Debug for Of<F> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Of<{}>", std::any::type_name::<F>())
    }
}

#[doc(hidden)]
#[diagnostic::do_not_recommend]
impl<F: Builds + Marker> Dependency<(Shared<Returned>, F)> for Of<F> {
    const NODE: NodeRef = F::NODE;

    type Given<'a> = Self;

    fn read(value: &AnyValue, _: &Descriptor) -> Self {
        Self(value.clone().downcast().expect(OWN_TYPE))
    }
}
