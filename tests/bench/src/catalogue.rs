//! Subsystems that are described at run time, as ten thousand cannot be written out.

use std::any::TypeId;

use kernel::__private::{Declared, Descriptor, NodeRef, Subsystem, SubsystemHooks};
use kernel::{Init, Lifecycle, Phase, Start, Stop};

use crate::generate::Graph;

pub type Catalogue = Vec<&'static Descriptor>;

/// A subsystem with only `initialize`, whose context is a `T`.
#[derive(Default)]
pub struct Empty<T = ()>(std::marker::PhantomData<T>);

impl<T: Send + Sync + 'static> Declared for Empty<T> {
    type Context = T;
}

impl<T: Default + Send + Sync + 'static> Subsystem for Empty<T> {
    fn provide(&self) -> T {
        T::default()
    }
}

impl<T: Default + Send + Sync + 'static> Lifecycle for Empty<T> {
    async fn initialize(_: &Init<Self>) -> kernel::Result<Self> {
        Ok(Self::default())
    }
}

/// A subsystem that writes out all three hooks.
pub struct WithHooks;

impl Declared for WithHooks {
    type Context = ();
}

impl Subsystem for WithHooks {
    fn provide(&self) {}
}

impl Lifecycle for WithHooks {
    async fn initialize(_: &Init<Self>) -> kernel::Result<Self> {
        Ok(Self)
    }

    async fn start(&mut self, _: &Start<Self>) -> kernel::Result<()> {
        Ok(())
    }

    async fn stop(self, _: &Stop<Self>) -> kernel::Result<()> {
        Ok(())
    }
}

fn long_form<S: Lifecycle + Send + 'static>() -> Descriptor {
    Descriptor {
        context: TypeId::of::<S::Context>,
        hooks: || &const { SubsystemHooks::of::<S>() },
        ..Descriptor::BLANK
    }
}

/// Makes `template` a Services subsystem whose name is its index.
fn place(template: Descriptor, index: usize, depends_on: Vec<NodeRef>) -> &'static Descriptor {
    Box::leak(Box::new(Descriptor {
        name: format!("{index:05}").leak(),
        module: module_path!(),
        phase: Phase::Services,
        depends_on: depends_on.leak(),
        ..template
    }))
}

/// An `S` with no dependencies.
pub fn describe<S: Lifecycle + Send + 'static>(index: usize) -> &'static Descriptor {
    place(long_form::<S>(), index, Vec::new())
}

/// One `S` for each node of `graph`.
pub fn of<S: Lifecycle + Send + 'static>(graph: &Graph) -> Catalogue {
    like(graph, long_form::<S>)
}

/// One subsystem like `template` for each node of `graph`.
pub fn like(graph: &Graph, template: fn() -> Descriptor) -> Catalogue {
    let mut catalogue = Catalogue::new();
    for (index, edges) in graph.0.iter().enumerate() {
        let depends_on = edges.iter().map(|&edge| NodeRef::new(catalogue[edge])).collect();
        catalogue.push(place(template(), index, depends_on));
    }
    catalogue
}
