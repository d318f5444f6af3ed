//! One subsystem of a running kernel, through all its epochs.

use std::sync::{Arc, Mutex};

use kernel_core::Descriptor;

use super::epoch::Epoch;
use crate::boot::lock;
use crate::scope::Owner;

pub(crate) struct Unit {
    pub(crate) descriptor: &'static Descriptor,
    epoch: Mutex<Arc<Epoch>>,
}

impl Unit {
    pub(crate) fn new(descriptor: &'static Descriptor, root: &Owner) -> Self {
        Self { descriptor, epoch: Mutex::new(Epoch::new(descriptor.name, 1, root)) }
    }

    /// Its latest epoch.
    pub(crate) fn epoch(&self) -> Arc<Epoch> {
        lock(&self.epoch).clone()
    }

    pub(crate) fn renew(&self, number: u64, root: &Owner) -> Arc<Epoch> {
        let epoch = Epoch::new(self.descriptor.name, number, root);
        let _dropped_outside_the_lock = std::mem::replace(&mut *lock(&self.epoch), epoch.clone());
        epoch
    }
}
