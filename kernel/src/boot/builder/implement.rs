//! Supplies an interface from outside.

use std::sync::Arc;

use kernel_core::{Implementation, Interface};

use super::Builder;

impl Builder {
    /// Supplies the implementation of an [interface](macro@crate::interface). The last one counts.
    ///
    /// A subsystem that implements only supplied interfaces is then planned only if it is selected
    /// or something depends on it by name.
    ///
    /// ```standalone_crate
    /// use std::sync::Arc;
    /// use kernel::prelude::*;
    ///
    /// #[kernel::interface]
    /// trait Clock: Send + Sync {
    ///     fn now(&self) -> u64;
    /// }
    ///
    /// #[subsystem]
    /// struct Sessions {
    ///     #[inject]
    ///     clock: Arc<dyn Clock>,
    /// }
    ///
    /// struct Frozen;
    ///
    /// impl Clock for Frozen {
    ///     fn now(&self) -> u64 {
    ///         0
    ///     }
    /// }
    ///
    /// assert!(Kernel::builder().plan().is_err());
    /// assert!(Kernel::builder().implement::<dyn Clock>(Arc::new(Frozen)).plan().is_ok());
    /// ```
    pub fn implement<I: Interface + ?Sized>(self, value: Arc<I>) -> Self {
        self.supply(I::DESCRIPTOR.get(), Arc::new(Implementation::new(value)))
    }
}
