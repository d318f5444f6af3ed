//! Faults, and how one gets into a hook.

use std::fmt;
use std::future::pending;
use std::panic::resume_unwind;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{anyhow, ensure};
use kernel_core::{Node, Subsystem};

use crate::boot::{BoxFuture, Interceptor};
use crate::{Builder, Handle, Stage};

/// What happens as a hook begins, before the subsystem's own code.
///
/// After `Error`, `Panic` and `Hang` that code never runs. After the others it does.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Fault {
    /// The hook returns the error `injected error`.
    Error,
    /// The hook panics with `injected panic`. Nothing is printed.
    Panic,
    /// The hook never ends, so it misses its deadline unless it is cancelled first.
    Hang,
    /// The hook waits this long, which counts against its deadline.
    Delay(Duration),
    /// A shutdown is requested. An `initialize` or `start` is then dropped when it first waits.
    Shutdown,
}

impl Fault {
    /// Whether the hook fails, rather than going on to the subsystem's code.
    pub(super) fn fails(self) -> bool {
        matches!(self, Fault::Error | Fault::Panic | Fault::Hang)
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Fault::Error => "error",
            Fault::Panic => "panic",
            Fault::Hang => "hang",
            Fault::Delay(_) => "delay",
            Fault::Shutdown => "shutdown",
        })
    }
}

impl Builder {
    /// Puts `fault` into a hook of `S`. Faults in the same hook strike in the order of the calls.
    ///
    /// The boot fails before any user code runs if `S` is not in the plan or is replaced, so a
    /// test cannot pass because its fault had nowhere to strike.
    ///
    /// # Panics
    /// If `stage` is not a hook: `Initialize`, `Start`, `Stop` or `Discard`.
    #[track_caller]
    pub fn inject<S: Subsystem + Node>(self, stage: Stage, fault: Fault) -> Self {
        self.inject_named(S::DESCRIPTOR.get().name, stage, fault)
    }

    /// [`inject`](Self::inject) for a subsystem whose type is out of reach. Names ignore case.
    ///
    /// # Panics
    /// If `stage` is not a hook: `Initialize`, `Start`, `Stop` or `Discard`.
    #[track_caller]
    pub fn inject_named(self, name: impl Into<String>, stage: Stage, fault: Fault) -> Self {
        assert!(
            matches!(stage, Stage::Initialize | Stage::Start | Stage::Stop | Stage::Discard),
            "cannot inject a fault at `{stage}`: use Initialize, Start, Stop or Discard"
        );
        let name = name.into();
        inject(self, &name, stage, fault, None).companion("fault injection", move |handle| {
            require_planned(&handle, &name)?;
            Ok(Box::pin(pending()))
        })
    }
}

/// Adds the fault, with `deadline` in place of the hook's own.
pub(super) fn inject(
    builder: Builder,
    subsystem: &str,
    stage: Stage,
    fault: Fault,
    deadline: Option<Duration>,
) -> Builder {
    let (subsystem, handle) = (subsystem.to_owned(), builder.handle());
    builder.interceptor(Arc::new(Injection { subsystem, stage, fault, deadline, handle }))
}

fn require_planned(handle: &Handle, name: &str) -> crate::Result<()> {
    let plan = handle.plan().ok_or_else(|| anyhow!("there is no plan"))?;
    let running: Vec<_> =
        (plan.nodes().iter()).filter(|node| node.runs()).map(|node| node.descriptor.name).collect();
    ensure!(
        running.iter().any(|planned| planned.eq_ignore_ascii_case(name)),
        "`{name}` does not run in this plan, which runs: {}",
        running.join(", ")
    );
    Ok(())
}

struct Injection {
    subsystem: String,
    stage: Stage,
    fault: Fault,
    deadline: Option<Duration>,
    handle: Handle,
}

impl Injection {
    fn strikes(&self, subsystem: &str, stage: Stage) -> bool {
        stage == self.stage && subsystem.eq_ignore_ascii_case(&self.subsystem)
    }
}

impl Interceptor for Injection {
    fn before(
        &self,
        subsystem: &'static str,
        stage: Stage,
    ) -> Option<BoxFuture<'static, crate::Result<()>>> {
        if !self.strikes(subsystem, stage) {
            return None;
        }
        Some(Box::pin(strike(self.fault, self.handle.clone())))
    }

    fn deadline(&self, subsystem: &'static str, stage: Stage) -> Option<Duration> {
        self.deadline.filter(|_| self.strikes(subsystem, stage))
    }
}

async fn strike(fault: Fault, handle: Handle) -> crate::Result<()> {
    match fault {
        Fault::Error => return Err(anyhow!("injected error")),
        // Unlike `panic!`, this skips the panic hook, which would bury a real panic in noise.
        Fault::Panic => resume_unwind(Box::new("injected panic")),
        Fault::Hang => pending().await,
        Fault::Delay(delay) => tokio::time::sleep(delay).await,
        Fault::Shutdown => handle.request_shutdown(),
    }
    Ok(())
}
