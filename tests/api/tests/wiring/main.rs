//! What the attributes declare reaches the plan and the hooks.

mod declarations;
mod groups;
mod inputs;
mod instances;
mod switches;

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

fn planned(builder: &Builder) -> Vec<&'static str> {
    builder.plan().unwrap().subsystems().map(|subsystem| subsystem.name()).collect()
}
