//! The types that a constructor may take.

use std::any::type_name;
use std::marker::PhantomData;
use std::sync::Arc;

use kernel_core::{
    AnyValue, Dependency, Descriptor, Edge, Group, Node, NodeRef, Own, Shared, Taken,
};

use super::{Collected, Wanted};
use crate::boot::{Handle, HookEnv, Spawner, Start};

const RUNNING: &str = "a dependency starts before its dependents and stops after them";

/// The `Calls` of a subsystem whose constructor runs once.
#[derive(Debug)]
pub enum BuiltOnce {}

/// The `Calls` of a subsystem with `retry` or `restart`, and of a marked function.
#[derive(Debug)]
pub enum Rebuilt {}

/// A parameter of the function or constructor of `S`, or one of its `#[inject]` fields. rustc infers
/// `How`: see [`Dependency`].
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be injected into `{S}`",
    label = "nothing provides this",
    note = "return the type from a `#[subsystem] fn`; if that is in another crate, `use` the crate",
    note = "take a config, an input, a subsystem or a long-form `FooContext` as `&T` or `Arc<T>`, and \
            a `#[kernel::interface]` as `Arc<dyn Trait>`",
    note = "the others are `Wanted<T>`, `Handle`, `Spawner`, `&Start<Self>`, `Keyed<K>`, `&KeyName` (with \
            `per` a config) and `Collected<T>` (of a `Clone` type, if `{S}` may be built again)"
)]
pub trait Inject<'a, S, Calls = BuiltOnce, How = Own>: Sized {
    /// What it means for the plan.
    const EDGE: Edge;

    /// Reads it.
    fn inject(cx: &'a Start<S>) -> Self
    where
        Self: Taken<How>;
}

/// [`Inject`] for a parameter with `#[from(F)]`.
#[diagnostic::on_unimplemented(
    message = "`{F}` does not provide `{Self}`",
    label = "not what `{F}` returns",
    note = "`#[from(..)]` names a `#[subsystem] fn`; take what that returns as `&T`, `Arc<T>`, \
            `Wanted<T>` or `T`"
)]
pub trait InjectFrom<'a, S, F, Form>: Sized {
    /// What it means for the plan.
    const EDGE: Edge;

    /// Reads it.
    fn inject(cx: &'a Start<S>) -> Self
    where
        Self: Taken<(Form, F)>;
}

#[diagnostic::do_not_recommend]
impl<'a, S, F, Form, T: Inject<'a, S, BuiltOnce, (Form, F)>> InjectFrom<'a, S, F, Form> for T {
    const EDGE: Edge = <T as Inject<'a, S, _, _>>::EDGE;

    fn inject(cx: &'a Start<S>) -> Self
    where
        Self: Taken<(Form, F)>,
    {
        <T as Inject<'a, S, _, _>>::inject(cx)
    }
}

fn dependency(env: &HookEnv, node: NodeRef) -> (&AnyValue, &'static Descriptor) {
    let (index, provider) = env.find(node.get()).expect(RUNNING);
    (env.pinned_at(index).expect(RUNNING), provider)
}

#[diagnostic::do_not_recommend]
impl<'a, S, L, T, Form, By> Inject<'a, S, L, (Form, By)> for T
where
    T: Dependency<(Form, By), Given<'a> = T>,
{
    const EDGE: Edge = Edge::DependsOn(T::NODE);

    fn inject(cx: &'a Start<S>) -> Self
    where
        Self: Taken<(Form, By)>,
    {
        let (value, provider) = dependency(&cx.env, T::NODE);
        T::read(value, provider)
    }
}

/// The form of a `Wanted<T>`, given that of the `Arc<T>` which it yields.
#[derive(Debug)]
pub struct Weakly<Form>(PhantomData<Form>);

#[diagnostic::do_not_recommend]
impl<S, L, T: ?Sized, Form, By> Inject<'_, S, L, (Shared<Weakly<Form>>, By)> for Wanted<T>
where
    Arc<T>: for<'a> Dependency<(Form, By), Given<'a> = Arc<T>> + Taken<(Form, By)>,
{
    const EDGE: Edge = Edge::Wants(Arc::<T>::NODE);

    fn inject(cx: &Start<S>) -> Self {
        let live =
            |(index, provider)| Wanted::live(cx.env.live_at(index), provider, Arc::<T>::read);
        cx.env.find(Arc::<T>::NODE.get()).map_or_else(Wanted::absent, live)
    }
}

#[diagnostic::do_not_recommend]
impl<S, T: Send + 'static> Inject<'_, S> for Collected<T> {
    const EDGE: Edge = Edge::Collects(|| Group::of::<T>(type_name::<T>()));

    fn inject(cx: &Start<S>) -> Self {
        cx.env.collect().into()
    }
}

/// Leaves the values with their contributors, for the next call of the constructor.
#[diagnostic::do_not_recommend]
impl<S, T: Clone + Send + 'static> Inject<'_, S, Rebuilt> for Collected<T> {
    const EDGE: Edge = <Self as Inject<'_, S, BuiltOnce, Own>>::EDGE;

    fn inject(cx: &Start<S>) -> Self {
        cx.env.collect_clones().into()
    }
}

#[diagnostic::do_not_recommend]
impl<'a, S, L> Inject<'a, S, L> for &'a Start<S> {
    const EDGE: Edge = Edge::None;

    fn inject(cx: &'a Start<S>) -> Self {
        cx
    }
}

#[diagnostic::do_not_recommend]
impl<S, L> Inject<'_, S, L> for Handle {
    const EDGE: Edge = Edge::None;

    fn inject(cx: &Start<S>) -> Self {
        cx.handle()
    }
}

#[diagnostic::do_not_recommend]
impl<S, L> Inject<'_, S, L> for Spawner {
    const EDGE: Edge = Edge::None;

    fn inject(cx: &Start<S>) -> Self {
        cx.spawner()
    }
}

/// What each run of a marked function reads its parameters from. It holds the dependencies from
/// now on, because one that fails is withdrawn before the tasks that use it have ended.
pub(super) fn arguments<S: Node>(cx: &Start<S>) -> Arc<Start<S>> {
    let own = Start::new(cx.env.clone());
    for node in S::DESCRIPTOR.get().dependencies() {
        dependency(&own.env, NodeRef::new(node));
    }
    Arc::new(own)
}
