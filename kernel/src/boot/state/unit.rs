//! One subsystem of a running kernel, through all its lives.

use std::sync::{Arc, Mutex};

use kernel_core::Descriptor;

use super::life::Life;
use crate::boot::lock;
use crate::scope::Owner;

pub(crate) struct Unit {
    pub(crate) descriptor: &'static Descriptor,
    life: Mutex<Arc<Life>>,
}

impl Unit {
    pub(crate) fn new(descriptor: &'static Descriptor, root: &Owner) -> Self {
        Self { descriptor, life: Mutex::new(Life::new(descriptor.name, 1, root)) }
    }

    /// Its latest life.
    pub(crate) fn life(&self) -> Arc<Life> {
        lock(&self.life).clone()
    }

    pub(crate) fn renew(&self, number: u64, root: &Owner) -> Arc<Life> {
        let life = Life::new(self.descriptor.name, number, root);
        let _dropped_outside_the_lock = std::mem::replace(&mut *lock(&self.life), life.clone());
        life
    }
}
