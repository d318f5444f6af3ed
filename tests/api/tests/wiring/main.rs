//! What the attributes declare reaches the plan and the hooks.

mod constructors;
mod declarations;
mod functions;
mod groups;
mod inputs;
mod instances;
mod interfaces;
mod marks;
mod mixed;
mod names;
mod per;
mod plan;
mod roles;
mod service;
mod shop;
mod switches;

use std::sync::{Arc, Mutex};

use kernel::Builder;

/// Implements `Lifecycle` with the given `initialize` and, if there is one, `start`.
macro_rules! lifecycle {
    ($name:ty, |$init:pat_param| $value:expr $(, |$start:pat_param| $body:expr)?) => {
        impl kernel::Lifecycle for $name {
            async fn initialize($init: &kernel::Init<Self>) -> kernel::Result<Self> {
                Ok($value)
            }

            $(async fn start(&mut self, $start: &kernel::Start<Self>) -> kernel::Result<()> {
                $body
            })?
        }
    };
}
use lifecycle;

/// What the subsystems of one test did, in order.
#[kernel::input]
#[derive(Clone, Default)]
struct Log(Arc<Mutex<Vec<String>>>);

impl Log {
    /// A builder with `S` selected and a new log.
    fn select<S: kernel::Node>() -> (Builder, Self) {
        let log = Self::default();
        (kernel::Kernel::builder().select::<S>().input(log.clone()), log)
    }

    fn push(&self, line: impl Into<String>) {
        self.0.lock().unwrap().push(line.into());
    }

    fn take(&self) -> Vec<String> {
        std::mem::take(&mut self.0.lock().unwrap())
    }
}

fn planned(builder: &Builder) -> Vec<&'static str> {
    builder.plan().unwrap().subsystems().map(|subsystem| subsystem.name()).collect()
}
