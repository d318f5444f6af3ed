//! Methods of `Start` that `Init` seems to have. None can be called: each turns "no method named
//! `spawn`" into an error that gives the reason and the cure.

use super::hook_context::Init;
use super::spawner::Spawner;
use super::task_builder::TaskBuilder;
use crate::Restart;
use crate::scope::Stopping;

/// Has no implementors.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot spawn a task in `initialize`",
    label = "nothing runs until `start`",
    note = "spawn it in `async fn start(&mut self, cx: &Start<Self>)`, or use the constructor \
            form, whose `new` may take a `&Start<Self>`"
)]
pub trait SpawnsInStart {}

#[doc(hidden)]
impl<S> Init<S> {
    pub fn spawn<N>(&self, _: N, _: impl Future<Output = crate::Result<()>>)
    where
        S: SpawnsInStart,
    {
    }

    pub fn spawn_graceful<N, F>(&self, _: N, _: impl FnOnce(Stopping) -> F)
    where
        S: SpawnsInStart,
        F: Future<Output = crate::Result<()>>,
    {
    }

    pub fn spawn_blocking<N>(&self, _: N, _: impl FnOnce(Stopping) -> crate::Result<()>)
    where
        S: SpawnsInStart,
    {
    }

    pub fn spawn_supervised<N, F>(&self, _: N, _: Restart, _: impl FnMut() -> F)
    where
        S: SpawnsInStart,
        F: Future<Output = crate::Result<()>>,
    {
    }

    pub fn task<N>(&self, _: N) -> TaskBuilder
    where
        S: SpawnsInStart,
    {
        unreachable!("no type meets the bound")
    }

    pub fn spawner(&self) -> Spawner
    where
        S: SpawnsInStart,
    {
        unreachable!("no type meets the bound")
    }
}
