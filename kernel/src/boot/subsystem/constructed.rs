//! What `#[subsystem]` implements for the constructor form.

use std::any::type_name;
use std::mem::needs_drop;
use std::sync::Arc;

use anyhow::{anyhow, ensure};
use kernel_core::SharedSubsystem;

use super::env::HookEnv;
use super::hook_context::Start;
use super::hooks::{ConstructedHooks, Form, StopTakes, SubsystemHooks};
use crate::Result;
use crate::boot::state::restart::Restart;
use crate::boot::state::unit::Rules;
use crate::boot::{BoxFuture, Running};
use crate::context::Value;

/// A subsystem's `#[stop]`.
#[derive(Debug)]
pub enum StopFn<S> {
    /// It has none.
    None,
    /// It takes `&self` or `self: Arc<Self>`.
    Shared(fn(Arc<S>) -> BoxFuture<'static, Result<()>>),
    /// It takes `self`.
    Owned(fn(S) -> BoxFuture<'static, Result<()>>),
}

/// A subsystem in the constructor form.
// As a supertrait, `SharedSubsystem` would repeat the error for a field that is not `Sync`.
pub trait Constructed: Sized {
    /// Its `#[stop]`.
    const STOP: StopFn<Self> = StopFn::None;

    /// Reads the parameters and calls `new`.
    fn construct(cx: &Start<Self>) -> BoxFuture<'_, Result<Self>>;

    /// Carries out the marks.
    ///
    /// # Errors
    /// If a contribution fails, or a period is zero.
    fn attach(_this: &Arc<Self>, _cx: &Start<Self>) -> Result<()> {
        Ok(())
    }

    /// Its `retry`.
    fn retry() -> Option<Restart> {
        None
    }

    /// Its `restart`.
    fn restart() -> Option<Restart> {
        None
    }
}

impl SubsystemHooks {
    /// The hooks of `S`.
    pub const fn constructed<S: Constructed + SharedSubsystem>() -> Self {
        Self(Form::Constructed(ConstructedHooks {
            construct: construct::<S>,
            stop: stop::<S>,
            stop_takes: match S::STOP {
                StopFn::None => StopTakes::Nothing,
                StopFn::Shared(_) => StopTakes::Clone,
                StopFn::Owned(_) => StopTakes::Ownership,
            },
            needs_drop: needs_drop::<S>(),
            rules: || Rules { retry: S::retry(), restart: S::restart() },
        }))
    }
}

fn construct<S: Constructed + SharedSubsystem>(env: HookEnv) -> Running {
    Box::pin(async move {
        let cx = Start::new(env);
        let value = Arc::new(S::construct(&cx).await?);
        ensure!(
            cx.env.install(value.clone()),
            "the constructor returned, and its value is dropped"
        );
        S::attach(&value, &cx)
    })
}

fn stop<S: Constructed + SharedSubsystem>(value: Value) -> Running {
    let value = value.downcast::<S>().expect("a slot holds a value of its own type");
    let ended = match S::STOP {
        StopFn::None => Ok(()),
        StopFn::Shared(stop) => return stop(value),
        StopFn::Owned(stop) => match Arc::try_unwrap(value) {
            Ok(value) => return stop(value),
            Err(_) => Err(leaked(type_name::<S>())),
        },
    };
    Box::pin(std::future::ready(ended))
}

fn leaked(type_name: &str) -> crate::Error {
    anyhow!(
        "its `#[stop]` takes `self`, but a clone of `Arc<{type_name}>` has leaked: look for one in \
         a `tokio::spawn` task, a thread or a static"
    )
}
