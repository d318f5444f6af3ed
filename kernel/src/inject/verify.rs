//! Checks interfaces at compile time.

/// Makes it a compile error if an [interface](macro@crate::interface) has no implementer.
///
/// An edge to an interface is otherwise checked only when the plan is made, since no single crate
/// sees both of its ends. List the binary's subsystems: the check follows their dependencies, and
/// each interface that one of them needs must be implemented by one of them. Interfaces that `main`
/// supplies with [`implement`](crate::Builder::implement) go after a `;`.
///
/// ```
/// use std::sync::Arc;
/// use kernel::prelude::*;
///
/// #[kernel::interface]
/// trait Mailer: Send + Sync {}
///
/// #[kernel::interface]
/// trait Clock: Send + Sync {}
///
/// #[subsystem]
/// struct Signup {
///     #[inject]
///     mailer: Arc<dyn Mailer>,
///     #[inject]
///     clock: Arc<dyn Clock>,
/// }
///
/// struct Smtp;
///
/// impl Mailer for Smtp {}
///
/// #[subsystem(implements = [dyn Mailer])]
/// impl Smtp {
///     fn new() -> Self {
///         Self
///     }
/// }
///
/// kernel::verify!(Signup, Smtp; dyn Clock);
/// ```
#[macro_export]
macro_rules! verify {
    ($($subsystem:ty),+ $(,)? $(; $($supplied:ty),+ $(,)?)?) => {
        #[allow(long_running_const_eval)]
        const _: () = $crate::__private::verify(
            &[$(<$subsystem as $crate::Node>::DESCRIPTOR),+],
            &[$($(<$supplied as $crate::Interface>::DESCRIPTOR),+)?],
        );
    };
}
