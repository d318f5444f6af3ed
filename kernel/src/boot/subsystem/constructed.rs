//! What `#[subsystem]` implements for the constructor form.

use std::any::type_name;
use std::mem::needs_drop;
use std::sync::Arc;

use anyhow::{anyhow, ensure};
use kernel_core::{Edge, SharedSubsystem};

use super::env::HookEnv;
use super::hook_context::Start;
use super::hooks::{ConstructedHooks, Form, StopTakes, SubsystemHooks};
use crate::Restart;
use crate::Result;
use crate::boot::{BoxFuture, Running};
use crate::context::Value;

/// A subsystem's `#[stop]`.
#[allow(missing_debug_implementations, reason = "holds only functions")]
pub enum StopFn<S: 'static> {
    /// It has none.
    None,
    /// It takes `&self` or `self: Arc<Self>`.
    Shared(fn(Arc<S>) -> BoxFuture<'static, Result<()>>),
    /// It takes `self`.
    Owned(fn(S) -> BoxFuture<'static, Result<()>>),
    /// It is what the `stop` key of a function names.
    Named(&'static NamedStop<dyn RunStop<S>>),
}

/// The function that a `stop` key names, and how it takes the value.
#[derive(Debug)]
pub struct NamedStop<F: ?Sized> {
    pub(crate) owns: bool,
    pub(crate) function: F,
}

/// A [`NamedStop`] with its function's type erased.
pub trait RunStop<T> {
    /// Calls the function.
    fn run(&self, value: Arc<T>) -> BoxFuture<'static, Result<()>>;
}

/// A constructor and its parameters. They are one constant because rustc reports a wrong parameter
/// once in each body that names it.
#[derive(Debug)]
pub struct Constructor<S, V = S> {
    /// `Descriptor::parameters`.
    pub parameters: &'static [Edge],
    /// Reads the parameters and calls the user's function.
    pub call: for<'a> fn(&'a Start<S>) -> BoxFuture<'a, Result<V>>,
}

/// A subsystem in the constructor form, or the marker of a function that provides a `V`.
// As a supertrait, `SharedSubsystem` would repeat the error for a field that is not `Sync`.
pub trait Constructed<V: 'static = Self>: Sized {
    /// Its `#[stop]`.
    const STOP: StopFn<V> = StopFn::None;

    /// How it is built.
    const CONSTRUCTOR: Constructor<Self, V>;

    /// Carries out the marks.
    ///
    /// # Errors
    /// If a contribution fails, or a period is zero.
    fn attach(_this: &Arc<V>, _cx: &Start<Self>) -> Result<()> {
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
    pub const fn constructed<S: SharedSubsystem + Constructed>() -> Self {
        Self::building::<S, S>()
    }

    /// The hooks of `S`, which builds a `V`.
    pub(crate) const fn building<S: Constructed<V> + 'static, V: Send + Sync + 'static>() -> Self {
        Self(Form::Constructed(ConstructedHooks {
            construct: construct::<S, V>,
            stop: stop::<S, V>,
            stop_takes: match S::STOP {
                StopFn::None => StopTakes::Nothing,
                StopFn::Shared(_) | StopFn::Named(NamedStop { owns: false, .. }) => {
                    StopTakes::Clone
                }
                StopFn::Owned(_) | StopFn::Named(_) => StopTakes::Ownership,
            },
            needs_drop: needs_drop::<V>(),
            type_name: type_name::<V>,
            key_set: None,
            rules: || (S::retry(), S::restart()),
        }))
    }
}

fn construct<S: Constructed<V> + 'static, V: Send + Sync + 'static>(env: HookEnv) -> Running {
    Box::pin(async move {
        let cx = Start::new(env);
        let value = Arc::new((S::CONSTRUCTOR.call)(&cx).await?);
        ensure!(
            cx.env.install(value.clone()),
            "the constructor returned, and its value is dropped"
        );
        S::attach(&value, &cx)
    })
}

fn stop<S: Constructed<V> + 'static, V: Send + Sync + 'static>(value: Value) -> Running {
    let value = value.downcast::<V>().expect("a slot holds a value of its own type");
    let ended = match S::STOP {
        StopFn::None => Ok(()),
        StopFn::Shared(stop) => return stop(value),
        StopFn::Named(stop) => return stop.function.run(value),
        StopFn::Owned(stop) => match take_back(value) {
            Ok(value) => return stop(value),
            Err(error) => Err(error),
        },
    };
    Box::pin(std::future::ready(ended))
}

/// The value, for a stop that takes it whole.
pub(crate) fn take_back<T>(value: Arc<T>) -> Result<T> {
    Arc::try_unwrap(value).map_err(|_| {
        anyhow!(
            "its stop takes the value, but a clone of `Arc<{}>` has leaked: look for one in a \
             `tokio::spawn` task, a thread or a static",
            type_name::<T>()
        )
    })
}
