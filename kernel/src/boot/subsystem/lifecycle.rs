//! The hooks that a subsystem implements, and their type-erased form.

use std::any::{Any, type_name};
use std::mem::needs_drop;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use kernel_core::Subsystem;

use super::hook_context::{HookEnv, Init, Start, Stop};
use crate::Result;
use crate::boot::BoxFuture;
use crate::error::Stage;

/// The life of a subsystem: `initialize`, then `start`, then exactly one of `stop` and `discard`.
///
/// Implement the methods as `async fn`. Each hook runs as a task of its own, inside the
/// subsystem's span and contexts, and has a deadline. An error, a panic and a missed deadline are
/// all failures.
// `#[subsystem]` requires `Send + 'static`. As supertraits they would repeat each of its errors.
pub trait Lifecycle: Subsystem {
    /// Builds the value. Every `initialize` runs, one at a time, before any `start`.
    ///
    /// Provided fields are cloned into the context when this returns. So bind a port here, and
    /// provide a value that comes later as a `watch` channel or a `OnceLock`.
    ///
    /// # Cancel safety
    /// Dropped at any await if a shutdown is requested or the deadline passes.
    fn initialize(cx: &Init<Self>) -> impl Future<Output = Result<Self>> + Send;

    /// Begins the work: runs migrations, spawns tasks. Its dependencies have started.
    ///
    /// # Cancel safety
    /// Dropped at any await if a shutdown is requested, another subsystem's failure ends the boot
    /// or the deadline passes. The value survives, for [`discard`](Self::discard).
    fn start(&mut self, cx: &Start<Self>) -> impl Future<Output = Result<()>> + Send {
        let _ = cx;
        Nothing
    }

    /// Cleans up after a `start` that succeeded. Its tasks have ended and its dependents have
    /// stopped; its dependencies still run.
    ///
    /// # Cancel safety
    /// Dropped at any await if the deadline passes.
    fn stop(self, cx: &Stop<Self>) -> impl Future<Output = Result<()>> + Send {
        let _ = cx;
        Nothing
    }

    /// Cleans up a value whose `start` never ran, failed or was cancelled.
    ///
    /// # Cancel safety
    /// Dropped at any await if the deadline passes.
    fn discard(self, cx: &Stop<Self>) -> impl Future<Output = Result<()>> + Send {
        let _ = cx;
        Nothing
    }
}

/// The future of a hook that was left at its default.
struct Nothing;

impl Future for Nothing {
    type Output = Result<()>;

    fn poll(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<Result<()>> {
        Poll::Ready(Ok(()))
    }
}

/// Compares names, since a hook's future is not `'static` and so has no `TypeId`.
fn is_default<S, C, F>(_hook: impl FnOnce(S, C) -> F) -> bool {
    size_of::<F>() == 0 && type_name::<F>() == type_name::<Nothing>()
}

/// An initialized subsystem of any type.
pub(crate) trait Instance: Send {
    fn context(&self) -> Arc<dyn Any + Send + Sync>;
    /// Whether `stage` would run none of the user's code, not even a destructor.
    fn is_empty(&self, stage: Stage) -> bool;
    fn start(&mut self, env: HookEnv) -> BoxFuture<'_, Result<()>>;
    fn stop(self: Box<Self>, env: HookEnv) -> BoxFuture<'static, Result<()>>;
    fn discard(self: Box<Self>, env: HookEnv) -> BoxFuture<'static, Result<()>>;
}

impl<S: Lifecycle + Send + 'static> Instance for S {
    fn context(&self) -> Arc<dyn Any + Send + Sync> {
        Arc::new(self.provide())
    }

    fn is_empty(&self, stage: Stage) -> bool {
        match stage {
            Stage::Start => is_default(<S as Lifecycle>::start),
            Stage::Stop => !needs_drop::<S>() && is_default(<S as Lifecycle>::stop),
            _ => false,
        }
    }

    fn start(&mut self, env: HookEnv) -> BoxFuture<'_, Result<()>> {
        Box::pin(async move { Lifecycle::start(self, &Start::new(env)).await })
    }

    fn stop(self: Box<Self>, env: HookEnv) -> BoxFuture<'static, Result<()>> {
        Box::pin(async move { Lifecycle::stop(*self, &Stop::new(env)).await })
    }

    fn discard(self: Box<Self>, env: HookEnv) -> BoxFuture<'static, Result<()>> {
        Box::pin(async move { Lifecycle::discard(*self, &Stop::new(env)).await })
    }
}

/// What a subsystem's descriptor points to.
#[derive(Debug)]
pub struct SubsystemHooks {
    pub(crate) initialize: fn(HookEnv) -> Initializing,
}

type Initializing = BoxFuture<'static, Result<Box<dyn Instance>>>;

impl SubsystemHooks {
    /// The hooks of `S`.
    pub const fn of<S: Lifecycle + Send + 'static>() -> Self {
        Self {
            initialize: |env| {
                Box::pin(async move {
                    let instance = S::initialize(&Init::new(env)).await?;
                    Ok(Box::new(instance) as Box<dyn Instance>)
                })
            },
        }
    }
}
