//! A second runtime, so that hashing never delays a request, a check or a signal.

use kernel::prelude::*;
use tokio::runtime::{Builder, Runtime};

use crate::config::WorkerConfig;

pub struct Cpu {
    pub runtime: Runtime,
}

#[subsystem(on_demand)]
impl Cpu {
    fn new(config: &WorkerConfig) -> std::io::Result<Self> {
        let mut builder = Builder::new_multi_thread();
        Ok(Self { runtime: builder.worker_threads(config.slots.get()).thread_name("cpu").build()? })
    }

    /// A plain drop would panic in async code. The dependents' tasks have ended by now.
    #[stop]
    fn stop(self) {
        self.runtime.shutdown_background();
    }
}
