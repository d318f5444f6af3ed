//! Functions as subsystems: their descriptors, and reading their values by name.

use std::any::{Any, TypeId};
use std::sync::Arc;

use kernel_core::{ChooseWithFrom, Descriptor, Node, Phase, Site};
use kernel_scope::internal::current_under;

use super::constructor::Building;
use super::parameter::arguments;
use crate::Result;
use crate::boot::{Constructed, Start, SubsystemHooks};
use crate::context::ContextError;

/// A [`#[subsystem]`](macro@crate::subsystem) function that provides a value, named as a type. The
/// prelude imports its methods.
///
/// ```standalone_crate
/// use kernel::prelude::*;
///
/// #[subsystem]
/// fn started() -> std::time::Instant {
///     std::time::Instant::now()
/// }
///
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() -> kernel::Result<()> {
/// let uptime = Kernel::builder().run(async { Ok(started::current().elapsed()) }).await?;
/// assert!(started::try_current().is_err());
/// # Ok(()) }
/// ```
pub trait Function: Node + Sized {
    /// Returns what the function provided, wherever a subsystem's [context](crate::context) can be
    /// read.
    ///
    /// # Panics
    /// If it cannot be read here, with the [`Reason`](crate::context::Reason).
    #[track_caller]
    fn current() -> Arc<Self::Context> {
        match Self::try_current() {
            Ok(value) => value,
            Err(error) => panic!("{error}"),
        }
    }

    /// Returns what the function provided.
    ///
    /// # Errors
    /// If it cannot be read here. The error names the function and the reason.
    fn try_current() -> Result<Arc<Self::Context>, ContextError> {
        current_under::<Self, _>(Self::key())
    }
}

#[doc(hidden)]
#[diagnostic::do_not_recommend]
impl<F: Node<Context: ChooseWithFrom<F>>> Function for F {}

/// `Send + Sync`, under a message about functions.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be provided: it is not `Send + Sync`",
    label = "its dependents share it, on any thread",
    note = "return it in a `Mutex` if it is not `Sync`, and use `Arc` for `Rc`"
)]
pub trait Shareable: Sized + 'static {
    /// The hooks of the function `F`, which provides this type.
    fn hooks<F: Constructed<Self> + 'static>() -> &'static (dyn Any + Send + Sync);
}

#[diagnostic::do_not_recommend]
impl<V: Send + Sync + 'static> Shareable for V {
    fn hooks<F: Constructed<V> + 'static>() -> &'static (dyn Any + Send + Sync) {
        const { &SubsystemHooks::building::<F, V>() }
    }
}

/// The descriptor of a function. Its attribute's other keys are laid over it.
pub const fn function<F: Constructed<V> + 'static, V: Shareable>(
    name: &'static str,
    module: &'static str,
    phase: Phase,
    site: u128,
    provides: &'static str,
) -> Descriptor {
    Descriptor {
        name,
        module,
        phase,
        site: Site::unpack(site),
        parameters: F::CONSTRUCTOR.parameters,
        provides: Some(provides),
        constructed: true,
        context: TypeId::of::<F>,
        hooks: V::hooks::<F>,
        ..Descriptor::BLANK
    }
}

/// The constructor of a marked function: it carries out the mark, and builds nothing.
pub fn marked<F: Node>(
    cx: &Start<F>,
    attach: fn(&Arc<Start<F>>, &Start<F>) -> Result<()>,
) -> Building<'_, ()> {
    Box::pin(std::future::ready(attach(&arguments(cx), cx)))
}
