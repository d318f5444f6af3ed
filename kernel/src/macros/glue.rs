//! The functions that generated code calls, so that they are compiled once instead of per node.

use std::any::{Any, TypeId};
use std::fmt;
use std::marker::PhantomData;
use std::time::Duration;

use kernel_core::{Declared, Descriptor, Kind, Node, NodeRef, Phase, Site};
use serde::de::DeserializeOwned;

use crate::boot::{Lifecycle, SubsystemHooks};
use crate::config::{ConfigHooks, Validator};

/// `Descriptor::context` of `N`.
pub fn context_id<N: Declared>() -> TypeId {
    TypeId::of::<N::Context>()
}

/// The descriptor of a long-form subsystem. Its attribute's other keys are laid over it.
pub const fn long_form<S: Declared>(
    name: &'static str,
    module: &'static str,
    phase: Phase,
    site: u128,
    depends_on: &'static [NodeRef],
    hooks: fn() -> &'static (dyn Any + Send + Sync),
) -> Descriptor {
    let (site, context) = (Site::unpack(site), context_id::<S>);
    Descriptor { name, module, phase, site, depends_on, hooks, context, ..Descriptor::BLANK }
}

/// `Lifecycle`, under a message that spares the user a list of every other subsystem.
#[diagnostic::on_unimplemented(
    message = "subsystem `{Self}` does not implement `Lifecycle`",
    label = "this subsystem has no `initialize`",
    note = "add `impl Lifecycle for {Self}` with \
            `async fn initialize(cx: &Init<Self>) -> kernel::Result<Self>`"
)]
pub trait HasLifecycle: Lifecycle {}

#[diagnostic::do_not_recommend]
impl<S: Lifecycle> HasLifecycle for S {}

/// Gives `Descriptor::hooks` of a subsystem whose provided fields have the types in `Provided`.
#[derive(Debug)]
pub struct Hooks<Provided>(PhantomData<Provided>);

impl<Provided: Send> Hooks<Provided> {
    /// The hooks of `S`.
    pub fn of<S: HasLifecycle + Send + 'static>() -> &'static (dyn Any + Send + Sync) {
        const { &SubsystemHooks::of::<S>() }
    }
}

/// What `Hooks::of` resolves to when a provided field is not `Send`. The derive reports that field,
/// and the subsystem need not be reported for holding it.
pub trait AlreadyReported {
    /// Never runs, as the program does not compile.
    fn of<S>() -> &'static (dyn Any + Send + Sync) {
        unreachable!("only chosen beside a compile error")
    }
}

impl<Provided> AlreadyReported for Hooks<Provided> {}

/// `DeserializeOwned`, under a message that spares the user serde's list of implementors.
#[diagnostic::on_unimplemented(
    message = "config `{Self}` does not implement `Deserialize`",
    label = "cannot be read from the config sources",
    note = "add `#[derive(serde::Deserialize)]` to `{Self}`; a value that `main` supplies is a \
            `#[kernel::input]` instead"
)]
pub trait Deserializable: DeserializeOwned {}

#[diagnostic::do_not_recommend]
impl<C: DeserializeOwned> Deserializable for C {}

/// What `Descriptor::hooks` of the config `C` points to.
pub const fn config_hooks<C: Deserializable + Send + Sync + 'static>(
    section: Option<&'static str>,
    validate: Option<Validator>,
) -> ConfigHooks {
    ConfigHooks::of::<C>(section, validate)
}

/// Calls the `validate` function of the config `C`.
pub fn validate<C: 'static>(
    function: fn(&C) -> crate::Result<()>,
    config: &dyn Any,
) -> crate::Result<()> {
    function(config.downcast_ref().expect("a config is validated by its own hooks"))
}

/// A config, under a message about `when`.
#[diagnostic::on_unimplemented(
    message = "`when` tests `{Self}`, which is not a config",
    label = "needs a `fn(&SomeConfig) -> bool`",
    note = "a plan is made from the configs alone, before any subsystem exists"
)]
pub trait Testable: 'static {
    /// The config.
    const NODE: NodeRef;
}

#[diagnostic::do_not_recommend]
impl<C: Node<Context = C> + DeserializeOwned + 'static> Testable for C {
    const NODE: NodeRef = C::DESCRIPTOR;
}

/// The function that a `when` key names.
#[derive(Debug)]
pub struct Condition<C>(NodeRef, fn(&C) -> bool);

/// Infers the config from `test`.
pub const fn condition<C: Testable>(test: fn(&C) -> bool) -> Condition<C> {
    Condition(C::NODE, test)
}

impl<C: 'static> Condition<C> {
    /// `When::config`.
    #[track_caller]
    pub const fn config(self) -> NodeRef {
        let config = self.0.get();
        // A declaration that has an error of its own has no name.
        let is_config = matches!(config.kind, Kind::Config) || config.name.is_empty();
        assert!(is_config, "`when` tests a type that is not a config\nhelp: mark it `#[config]`");
        self.0
    }

    /// `When::holds`.
    pub fn holds(self, config: &dyn Any) -> bool {
        self.1(config.downcast_ref().expect("a condition is given its own config"))
    }
}

/// A deadline that an attribute sets.
pub const fn deadline(seconds: u64, nanos: u32) -> Option<Duration> {
    Some(Duration::new(seconds, nanos))
}

/// `Debug` for a generated context, whose fields need not be `Debug` and may be secret.
pub fn opaque(f: &mut fmt::Formatter<'_>, name: &str) -> fmt::Result {
    f.debug_struct(name).finish_non_exhaustive()
}
