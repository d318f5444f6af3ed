//! The methods of `Init`, `Start` and `Stop` that a subsystem's attribute must allow.

use std::any::{Any, TypeId};

use kernel_core::{Collects, Contributes, Declared, DependsOn, Has, Optional, Wants, WantsInStart};

use super::env::HookEnv;
use super::hook_context::{Disabled, Init, Start, Stop};

/// Gives a hook's `cx` its [`get`](Get::get) method. The prelude imports it.
///
/// It is a trait so that `cx.get::<T>()` takes one type argument: rustc infers `Via`, the way to
/// the value.
pub trait Get<S, Via>: sealed::Sealed {
    /// Returns a clone of the `T` that a subsystem in `depends_on` provides.
    ///
    /// Compiles only if exactly one field of one of them has that type. Where there are two, name
    /// the one you mean: `cx.of::<Primary>().pool.clone()`.
    fn get<T>(&self) -> T
    where
        S: Has<T, Via>; // Name `T`. If two provide it, write `cx.of::<D>().field.clone()`.
}

mod sealed {
    pub trait Sealed {}
}

impl HookEnv {
    fn dependency(&self, context: TypeId) -> &(dyn Any + Send + Sync) {
        self.follow(|node| &node.depends_on, context)
            .expect("a dependency is initialized before its dependents and stops after them")
    }

    fn of<D: Declared>(&self) -> &D::Context {
        let context = self.dependency(D::key());
        context.downcast_ref().expect("a context is looked up by its type")
    }
}

// `of` is written out three times: from a macro, its errors would carry the macro's backtrace.
macro_rules! impl_get {
    ($($hook:ident),*) => {$(
        impl<S> sealed::Sealed for $hook<S> {}

        impl<S, Via> Get<S, Via> for $hook<S> {
            fn get<T>(&self) -> T
            where
                S: Has<T, Via>,
            {
                S::follow(&|context| self.env.dependency(context))
            }
        }
    )*};
}

impl_get!(Init, Start, Stop);

impl<S> Init<S> {
    /// Returns the context of `D`, which must be in `depends_on`: the values that a subsystem
    /// provides, or a config or an input itself.
    pub fn of<D: Declared>(&self) -> &D::Context
    where
        S: DependsOn<D>,
    {
        self.env.of::<D>()
    }

    /// Adds `value` to the group of its type, which must be in `contributes`.
    ///
    /// The collector gets it only if this subsystem starts.
    pub fn contribute<T: Send + 'static>(&self, value: T)
    where
        S: Contributes<T>,
    {
        self.env.contribute(value);
    }

    /// Switches this optional subsystem off, when returned: `return cx.disable();`.
    ///
    /// That is no failure under either policy. What `depends_on` the subsystem is removed with it,
    /// and what `wants` it finds it absent.
    ///
    /// # Errors
    /// Always: the error is what tells the kernel, so pass it on as it is.
    pub fn disable(&self) -> crate::Result<S>
    where
        S: Optional,
    {
        Err(Disabled.into())
    }

    /// Cannot be called. It turns "no method named `maybe`" into an error that gives the reason.
    #[doc(hidden)]
    pub fn maybe<D: Declared>(&self) -> Option<&D::Context>
    where
        S: WantsInStart<D>,
    {
        None
    }
}

impl<S> Start<S> {
    /// Returns the context of `D`, which must be in `depends_on`: the values that a subsystem
    /// provides, or a config or an input itself.
    pub fn of<D: Declared>(&self) -> &D::Context
    where
        S: DependsOn<D>,
    {
        self.env.of::<D>()
    }

    /// Returns the context of `D`, which must be in `wants`, if it has started or was replaced.
    ///
    /// `None` if it was left out of the plan, switched itself off, or was removed after a failure.
    pub fn maybe<D: Declared>(&self) -> Option<&D::Context>
    where
        S: Wants<D>,
    {
        self.env.follow(|node| &node.wants, D::key())?.downcast_ref()
    }

    /// Adds `value` to the group of its type, which must be in `contributes`.
    ///
    /// The collector gets it only if this `start` succeeds.
    pub fn contribute<T: Send + 'static>(&self, value: T)
    where
        S: Contributes<T>,
    {
        self.env.contribute(value);
    }

    /// Takes the group of `T`, which must be in `collects`: what every contributor that started
    /// gave, in plan order and then in the order given. A second call finds nothing.
    #[must_use]
    pub fn collect<T: Send + 'static>(&self) -> Vec<T>
    where
        S: Collects<T>,
    {
        self.env.collect()
    }
}

impl<S> Stop<S> {
    /// Returns the context of `D`, which must be in `depends_on`: the values that a subsystem
    /// provides, or a config or an input itself.
    pub fn of<D: Declared>(&self) -> &D::Context
    where
        S: DependsOn<D>,
    {
        self.env.of::<D>()
    }
}
