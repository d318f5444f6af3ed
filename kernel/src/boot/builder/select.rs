//! The builder's methods that choose what is in the plan.

use std::sync::Arc;

use kernel_core::{AnyValue, Descriptor, Input, Node, Optional, Replacement, Subsystem, Target};

use super::Builder;

impl Builder {
    /// Adds an `on_demand` subsystem to the default plan, as if it were not `on_demand`. Under
    /// [`select`](Self::select) it is planned only if a root needs it.
    ///
    /// ```standalone_crate
    /// # use kernel::prelude::*;
    /// struct Profiler;
    ///
    /// #[subsystem(on_demand)]
    /// impl Profiler {
    ///     fn new() -> Self {
    ///         Self
    ///     }
    /// }
    ///
    /// let plan = Kernel::builder().with::<Profiler>().plan()?;
    /// assert!(plan.subsystem("Profiler").is_some());
    /// # kernel::Result::<()>::Ok(())
    /// ```
    pub fn with<S: Subsystem + Node>(mut self) -> Self {
        self.selection.added.push(S::DESCRIPTOR.get());
        self
    }

    /// Boots only the selected roots and what they depend on, want or collect from. Call it once
    /// for each root.
    ///
    /// ```standalone_crate
    /// # use kernel::prelude::*;
    /// # struct Api;
    /// # #[subsystem]
    /// # impl Api { fn new() -> Self { Self } }
    /// # struct Worker;
    /// # #[subsystem]
    /// # impl Worker { fn new() -> Self { Self } }
    /// let plan = Kernel::builder().select::<Worker>().plan()?;
    /// assert!(plan.subsystem("Worker").is_some() && plan.subsystem("Api").is_none());
    /// # kernel::Result::<()>::Ok(())
    /// ```
    pub fn select<S: Node>(mut self) -> Self {
        self.selection.roots.push(Target::Node(S::DESCRIPTOR.get()));
        self
    }

    /// [`select`](Self::select) by name, in any letter case. An unknown one is an error of the
    /// plan. Under `Kernel::service` the root is mandatory, even if it is `optional`.
    ///
    /// ```standalone_crate
    /// # use kernel::prelude::*;
    /// # struct Worker;
    /// # #[subsystem]
    /// # impl Worker { fn new() -> Self { Self } }
    /// assert!(Kernel::builder().select_named("worker").plan().is_ok());
    /// assert!(Kernel::builder().select_named("wroker").plan().is_err());
    /// ```
    pub fn select_named(mut self, name: impl Into<String>) -> Self {
        self.selection.roots.push(Target::Named(name.into()));
        self
    }

    /// Leaves out an optional subsystem and everything that `depends_on` it.
    ///
    /// ```standalone_crate
    /// # use kernel::prelude::*;
    /// # struct Api;
    /// # #[subsystem]
    /// # impl Api { fn new() -> Self { Self } }
    /// # struct Cache;
    /// # #[subsystem(optional)]
    /// # impl Cache { fn new() -> Self { Self } }
    /// let plan = Kernel::builder().without::<Cache>().plan()?;
    /// assert_eq!(plan.left_out()[0].name(), "Cache");
    /// # kernel::Result::<()>::Ok(())
    /// ```
    pub fn without<S: Optional + Node>(mut self) -> Self {
        self.selection.without.push(Target::Node(S::DESCRIPTOR.get()));
        self
    }

    /// [`without`](Self::without) by name, in any letter case. An unknown or mandatory one is an
    /// error of the plan.
    pub fn without_named(mut self, name: impl Into<String>) -> Self {
        self.selection.without.push(Target::Named(name.into()));
        self
    }

    /// Makes it an error of the plan if no subsystem of this name was linked in.
    ///
    /// A crate that is named only in `Cargo.toml` registers nothing, and nothing else would say so.
    ///
    /// ```standalone_crate
    /// # use kernel::prelude::*;
    /// # struct Api;
    /// # #[subsystem]
    /// # impl Api { fn new() -> Self { Self } }
    /// assert!(Kernel::builder().expect_subsystem("Billing").plan().is_err());
    /// ```
    pub fn expect_subsystem(mut self, name: impl Into<String>) -> Self {
        self.selection.expected.push(name.into());
        self
    }

    /// Supplies a config or a subsystem's context, so that the real one never runs. Under
    /// [`select`](Self::select), neither does what only it needed. The last value of a type counts.
    ///
    /// ```standalone_crate
    /// # use kernel::prelude::*;
    /// struct Db {
    ///     url: &'static str,
    /// }
    ///
    /// #[subsystem]
    /// impl Db {
    ///     fn new() -> Self {
    ///         Self { url: "postgres://production" }
    ///     }
    /// }
    ///
    /// # #[tokio::main]
    /// # async fn main() -> kernel::Result<()> {
    /// let builder = Kernel::builder().replace(Db { url: "postgres://test" });
    /// assert_eq!(builder.run(async { Ok(Db::current().url) }).await?, "postgres://test");
    /// # Ok(())
    /// # }
    /// ```
    pub fn replace<C: Replacement>(self, value: C) -> Self {
        self.supply(C::REPLACES.get(), Arc::new(value))
    }

    /// Supplies the value of the `#[subsystem]` function `F`, as [`replace`](Self::replace) does a
    /// struct's. Neither the function nor its `stop` runs. Give `()` to skip a step or a marked
    /// function.
    ///
    /// ```standalone_crate
    /// # use kernel::prelude::*;
    /// #[subsystem]
    /// fn hostname() -> std::io::Result<String> {
    ///     std::fs::read_to_string("/etc/hostname")
    /// }
    ///
    /// # #[tokio::main]
    /// # async fn main() -> kernel::Result<()> {
    /// let app = Kernel::builder().replace_with::<hostname>("test".into()).boot().await?;
    /// assert_eq!(*app.get::<hostname>(), "test");
    /// # Ok(())
    /// # }
    /// ```
    pub fn replace_with<F: Node>(self, value: F::Context) -> Self {
        self.supply(F::DESCRIPTOR.get(), Arc::new(value))
    }

    pub(super) fn supply(mut self, node: &'static Descriptor, value: AnyValue) -> Self {
        self.selection.replaced.push(node);
        self.supplied.retain(|(earlier, _)| !std::ptr::eq(*earlier, node));
        self.supplied.push((node, value));
        self
    }

    /// Supplies the value of an [`#[input]`](macro@crate::input).
    ///
    /// ```no_run
    /// # use kernel::prelude::*;
    /// #[kernel::input]
    /// struct Version(&'static str);
    ///
    /// Kernel::builder().input(Version(env!("CARGO_PKG_VERSION"))).main();
    /// ```
    pub fn input<I: Input>(self, value: I) -> Self {
        self.replace(value)
    }
}
