//! The hooks that a subsystem in the long form implements.

use std::future::ready;
use std::sync::Arc;

use kernel_core::Subsystem;

use super::hook_context::{Init, Start, Stop};
use super::hooks::{Form, LongHooks, SubsystemHooks};
use crate::Result;
use crate::boot::state::epoch::Instance;

/// The life of a subsystem: `initialize`, then `start`, then exactly one of `stop` and `discard`.
///
/// Implement the methods as `async fn`, without `#[async_trait]`. Each hook runs as a task of its
/// own, inside the subsystem's span and contexts, and has a deadline. An error, a panic and a missed
/// deadline are all failures, and a hook that blocks its thread and returns `Ok` too late has timed out.
///
/// | Hook | Runs | Deadline |
/// |---|---|---|
/// | `initialize` | One at a time in plan order, before anything starts. If it depends on a constructor, directly or not, just before its own `start`. | `init_timeout`, 90 s |
/// | `start` | When a constructor would. Events and errors call a constructor `start` too. | `start_timeout`, 90 s |
/// | `stop` | In its turn to stop, if `start` succeeded. | `stop_timeout`, 10 s |
/// | `discard` | In place of `stop`, if `start` never ran, failed or was cancelled. | `stop_timeout`, 10 s |
///
/// The boot begins no new `start` while a removed subsystem is being discarded, so that whatever
/// `wants` it finds it gone. The value is dropped inside its last hook.
// `#[subsystem]` requires `Send + 'static`. As supertraits they would repeat each of its errors.
pub trait Lifecycle: Subsystem {
    /// Builds the value. Every `initialize` runs, one at a time, before any `start`.
    ///
    /// Provided fields are cloned into the context when this returns. So bind a port here, and
    /// provide a value that comes later as a `watch` channel or a `OnceLock`.
    ///
    /// # Cancel safety
    /// Dropped at any await if a shutdown is requested or the deadline passes.
    fn initialize(cx: &Init<Self>) -> impl Future<Output = Result<Self>> + Send; // No `#[async_trait]`.

    /// Begins the work: runs migrations, spawns tasks. Its dependencies have started.
    ///
    /// To move a field into a task, keep it in an `Option` and `take` it.
    ///
    /// # Cancel safety
    /// Dropped at any await if a shutdown is requested, another subsystem's failure ends the boot
    /// or the deadline passes. The value survives, for [`discard`](Self::discard).
    fn start(&mut self, cx: &Start<Self>) -> impl Future<Output = Result<()>> + Send {
        let _ = cx;
        ready(Ok(()))
    }

    /// Cleans up after a `start` that succeeded. Its tasks have ended and its dependents have
    /// stopped; its dependencies still run.
    ///
    /// # Cancel safety
    /// Dropped at any await if the deadline passes.
    fn stop(self, cx: &Stop<Self>) -> impl Future<Output = Result<()>> + Send {
        let _ = cx;
        ready(Ok(()))
    }

    /// Cleans up a value whose `start` never ran, failed or was cancelled.
    ///
    /// # Cancel safety
    /// Dropped at any await if the deadline passes.
    fn discard(self, cx: &Stop<Self>) -> impl Future<Output = Result<()>> + Send {
        let _ = cx;
        ready(Ok(()))
    }
}

const OWN_TYPE: &str = "a subsystem's hooks are given its own value";

impl SubsystemHooks {
    /// The hooks of `S`.
    pub const fn of<S: Lifecycle + Send + 'static>() -> Self {
        Self(Form::Long(LongHooks {
            initialize: |env| {
                Box::pin(
                    async move { Ok(Box::new(S::initialize(&Init::new(env)).await?) as Instance) },
                )
            },
            provide: |this| Arc::new(this.downcast_ref::<S>().expect(OWN_TYPE).provide()),
            start: |this, env| {
                let this = this.downcast_mut::<S>().expect(OWN_TYPE);
                Box::pin(async move { this.start(&Start::new(env)).await })
            },
            stop: |this, env| {
                let this = this.downcast::<S>().expect(OWN_TYPE);
                Box::pin(async move { S::stop(*this, &Stop::new(env)).await })
            },
            discard: |this, env| {
                let this = this.downcast::<S>().expect(OWN_TYPE);
                Box::pin(async move { S::discard(*this, &Stop::new(env)).await })
            },
        }))
    }
}
