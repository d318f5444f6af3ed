//! The types that a constructor may take.

use std::any::type_name;
use std::sync::Arc;

use kernel_core::{Descriptor, Edge, Group, Injectable, NodeRef, Replacement};

use super::{Collected, Wanted};
use crate::boot::{HookEnv, Start};

const RUNNING: &str = "a dependency starts before its dependents and stops after them";

/// The `Life` of a subsystem whose constructor runs once.
#[derive(Debug)]
pub enum BuiltOnce {}

/// The `Life` of a subsystem with `retry` or `restart`.
#[derive(Debug)]
pub enum Rebuilt {}

/// A parameter of the constructor of `S`, or one of its `#[inject]` fields.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be injected into `{S}`",
    label = "the kernel has no such value to give",
    note = "take `&T` or `Arc<T>` of a config, an input or a constructor-form subsystem",
    note = "take `&FooContext` for a long-form subsystem `Foo`, and `Arc<dyn Trait>` for a \
            `#[kernel::interface]`",
    note = "the others are `Wanted<T>`, `&Start<Self>` and `Collected<T>`, whose `T` must be `Clone` \
            under `retry` or `restart`"
)]
pub trait Inject<'a, S, Life = BuiltOnce>: Sized {
    /// What it means for the plan.
    const EDGE: Edge;

    /// Reads it.
    fn inject(cx: &'a Start<S>) -> Self;
}

/// The plan index and descriptor of what stands for `node`: itself, or its implementer.
fn provider(env: &HookEnv, node: NodeRef) -> Option<(usize, &'static Descriptor)> {
    let plan = &env.graph.plan;
    plan.index_of(node.get()).map(|index| (index, plan.nodes()[index].descriptor))
}

#[diagnostic::do_not_recommend]
impl<'a, S, L, T: Replacement> Inject<'a, S, L> for &'a T {
    const EDGE: Edge = Edge::DependsOn(T::REPLACES);

    fn inject(cx: &'a Start<S>) -> Self {
        let value = provider(&cx.env, T::REPLACES).and_then(|(index, _)| cx.env.context_at(index));
        value.and_then(|value| value.downcast_ref()).expect(RUNNING)
    }
}

#[diagnostic::do_not_recommend]
impl<S, L, T: Injectable + ?Sized> Inject<'_, S, L> for Arc<T> {
    const EDGE: Edge = Edge::DependsOn(T::NODE);

    fn inject(cx: &Start<S>) -> Self {
        let share = |(index, provider)| Some(T::share(cx.env.shared_at(index)?, provider));
        provider(&cx.env, T::NODE).and_then(share).expect(RUNNING)
    }
}

#[diagnostic::do_not_recommend]
impl<S, L, T: Injectable + ?Sized> Inject<'_, S, L> for Wanted<T> {
    const EDGE: Edge = Edge::Wants(T::NODE);

    fn inject(cx: &Start<S>) -> Self {
        let live = |(index, provider)| Wanted::live(cx.env.live_at(index), provider);
        provider(&cx.env, T::NODE).map_or_else(Wanted::absent, live)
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
    const EDGE: Edge = <Self as Inject<'_, S>>::EDGE;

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
