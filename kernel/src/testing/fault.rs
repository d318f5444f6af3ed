//! Faults, and how one gets into a hook.

use std::fmt;
use std::future::{pending, poll_fn};
use std::iter::once;
use std::panic::resume_unwind;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::Poll;
use std::time::Duration;

use anyhow::{anyhow, bail, ensure};
use kernel_core::{Node, Subsystem};

use crate::boot::{Interceptor, Running};
use crate::{Builder, Cause, Handle, Stage};

/// The deadline of a hook that a rehearsal makes hang. No user code runs in it, so it can be short.
const HANG_DEADLINE: Duration = Duration::from_millis(10);

const INJECTED_PANIC: &str = "injected panic";

#[derive(Debug, thiserror::Error)]
#[error("injected error")]
struct InjectedError;

/// What happens as a hook or a constructor begins, before the subsystem's own code.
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
    /// When an `initialize`, `start` or constructor waits for the nth time, from 1, a shutdown is
    /// requested, and it is dropped at that very point. One that waits less often runs to its end.
    Cancel(u32),
}

impl Fault {
    /// Whether the hook fails, rather than going on to the subsystem's code.
    pub(super) fn fails(self) -> bool {
        matches!(self, Fault::Error | Fault::Panic | Fault::Hang)
    }

    /// Whether `cause` is what this fault makes a hook or a task fail with.
    pub(super) fn explains(self, cause: &Cause) -> bool {
        match (self, cause) {
            (Fault::Error, Cause::Error(error)) => error.is::<InjectedError>(),
            (Fault::Panic, Cause::Panic(message)) => &**message == INJECTED_PANIC,
            (Fault::Hang, Cause::Timeout(_)) => true,
            _ => false,
        }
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
            Fault::Cancel(wait) => return f.pad(&format!("cancel@{wait}")),
        })
    }
}

impl Builder {
    /// Puts `fault` into a hook of `S`. Faults in the same hook follow the order of the calls.
    ///
    /// A constructor's stage is `Start`. The fault is triggered in each attempt and generation,
    /// and for each key.
    ///
    /// The boot fails before any user code runs if `S` is not in the plan or is replaced, so a
    /// test cannot pass because its fault was never triggered. So it does if `S` is in the
    /// constructor form and `stage` is `Initialize` or `Discard`.
    ///
    /// ```
    /// use kernel::Stage;
    /// use kernel::prelude::*;
    /// use kernel::testing::Fault;
    ///
    /// struct Queue;
    ///
    /// #[subsystem]
    /// impl Queue {
    ///     fn new() -> Self {
    ///         Self
    ///     }
    /// }
    ///
    /// # #[tokio::main(flavor = "current_thread")]
    /// # async fn main() {
    /// let kernel = Kernel::builder().select::<Queue>().inject::<Queue>(Stage::Start, Fault::Error);
    /// let error = kernel.boot().await.unwrap_err();
    /// assert_eq!(error.to_string(), "`Queue` failed to start: injected error");
    /// # }
    /// ```
    ///
    /// # Panics
    /// If `stage` is not a hook: `Initialize`, `Start`, `Stop` or `Discard`; or if
    /// [`Fault::Cancel`] is put into one of the last two, which nothing cancels.
    #[track_caller]
    pub fn inject<S: Subsystem + Node>(self, stage: Stage, fault: Fault) -> Self {
        self.inject_named(S::DESCRIPTOR.get().name, stage, fault)
    }

    /// [`inject`](Self::inject) for a subsystem whose type is out of reach. Names ignore case.
    ///
    /// # Panics
    /// As `inject`.
    #[track_caller]
    pub fn inject_named(self, name: impl Into<String>, stage: Stage, fault: Fault) -> Self {
        assert!(
            matches!(stage, Stage::Initialize | Stage::Start | Stage::Stop | Stage::Discard),
            "cannot inject a fault at `{stage}`: use Initialize, Start, Stop or Discard"
        );
        assert!(
            stage <= Stage::Start || !matches!(fault, Fault::Cancel(_)),
            "cannot cancel `{stage}`: use Initialize or Start"
        );
        let (subsystem, handle) = (name.into(), self.handle());
        let injection = Injection {
            subsystem: subsystem.clone(),
            stage,
            fault,
            rehearsed: false,
            spent: None,
            handle,
        };
        self.interceptor(Arc::new(injection)).companion("fault injection", move |handle| {
            require_hook(&handle, &subsystem, stage)?;
            Ok(Box::pin(pending()))
        })
    }
}

/// Adds the fault of one case of a rehearsal. With `first_only`, only the first call of the hook meets it.
pub(super) fn rehearse(
    builder: Builder,
    subsystem: &str,
    stage: Stage,
    fault: Fault,
    first_only: bool,
) -> Builder {
    let spent = first_only.then(AtomicBool::default);
    let (subsystem, handle) = (subsystem.to_owned(), builder.handle());
    builder.interceptor(Arc::new(Injection {
        subsystem,
        stage,
        fault,
        rehearsed: true,
        spent,
        handle,
    }))
}

fn require_hook(handle: &Handle, name: &str, stage: Stage) -> crate::Result<()> {
    let plan = handle.plan().ok_or_else(|| anyhow!("there is no plan"))?;
    let running = || {
        plan.subsystems()
            .flat_map(|it| once(it).chain(it.per_key()))
            .filter(|planned| !planned.is_replaced())
    };
    let Some(planned) = running().find(|planned| planned.name().eq_ignore_ascii_case(name)) else {
        let names: Vec<_> = running().map(|planned| planned.name()).collect();
        bail!("`{name}` does not run in this plan, which runs: {}", names.join(", "));
    };
    ensure!(
        !planned.is_constructed() || matches!(stage, Stage::Start | Stage::Stop),
        "`{name}` has no `{stage}`: its constructor is `Stage::Start`"
    );
    Ok(())
}

struct Injection {
    subsystem: String,
    stage: Stage,
    fault: Fault,
    /// A rehearsal does not wait for real deadlines: a hang is cut short, and a constructor with
    /// `retry` fails only once.
    rehearsed: bool,
    /// Present if only the first call meets the fault.
    spent: Option<AtomicBool>,
    handle: Handle,
}

impl Injection {
    fn applies_to(&self, subsystem: &str, stage: Stage) -> bool {
        stage == self.stage && subsystem.eq_ignore_ascii_case(&self.subsystem)
    }

    fn is_retry(&self, subsystem: &str) -> bool {
        self.stage == Stage::Start
            && self.handle.health().subsystem(subsystem).is_some_and(|s| s.attempts() > 1)
    }
}

impl Interceptor for Injection {
    fn before(&self, subsystem: &'static str, stage: Stage) -> Option<Running> {
        if !self.applies_to(subsystem, stage) || (self.rehearsed && self.is_retry(subsystem)) {
            return None;
        }
        if self.spent.as_ref().is_some_and(|spent| spent.swap(true, Ordering::Relaxed)) {
            return None;
        }
        Some(Box::pin(trigger(self.fault, self.handle.clone())))
    }

    fn around_hook(&self, subsystem: &'static str, stage: Stage, hook: Running) -> Running {
        match self.fault {
            Fault::Cancel(wait) if self.applies_to(subsystem, stage) => {
                Box::pin(cancel_at(wait, hook, self.handle.clone()))
            }
            _ => hook,
        }
    }

    fn deadline(&self, subsystem: &'static str, stage: Stage) -> Option<Duration> {
        let hangs = self.fault == Fault::Hang && self.applies_to(subsystem, stage);
        (self.rehearsed && hangs).then_some(HANG_DEADLINE)
    }
}

pub(super) async fn trigger(fault: Fault, handle: Handle) -> crate::Result<()> {
    match fault {
        Fault::Error => return Err(InjectedError.into()),
        // Unlike `panic!`, this skips the panic hook, which would bury a real panic in noise.
        Fault::Panic => resume_unwind(Box::new(INJECTED_PANIC)),
        Fault::Hang => pending().await,
        Fault::Delay(delay) => tokio::time::sleep(delay).await,
        Fault::Shutdown => handle.request_shutdown(),
        Fault::Cancel(_) => {}
    }
    Ok(())
}

async fn cancel_at(mut waits_left: u32, mut hook: Running, handle: Handle) -> crate::Result<()> {
    let ended = poll_fn(|cx| match hook.as_mut().poll(cx) {
        Poll::Ready(result) => Poll::Ready(Some(result)),
        Poll::Pending if waits_left <= 1 => Poll::Ready(None),
        Poll::Pending => {
            waits_left -= 1;
            Poll::Pending
        }
    });
    if let Some(result) = ended.await {
        return result;
    }
    // The hook stays as it is until the kernel drops it, as in any shutdown.
    handle.request_shutdown();
    pending().await
}
