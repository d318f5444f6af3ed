//! Tells systemd how the kernel is doing, by the protocol of `sd_notify(3)`.

#[cfg(unix)]
mod notifier;
#[cfg(unix)]
mod status;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

#[cfg(unix)]
use kernel_scope::internal::problem;

use crate::Builder;

impl Builder {
    /// Reports to systemd, for a unit of `Type=notify` or `Type=notify-reload`.
    ///
    /// | Message | When |
    /// |---|---|
    /// | `READY=1` | The boot is complete. A boot that fails or is interrupted never sends it. |
    /// | `RELOADING=1`, then `READY=1` | A reload has ended, whether or not it was accepted. |
    /// | `STOPPING=1` | The shutdown or the rollback begins. |
    /// | `STATUS=` | The phase, a slow hook, what is down or unhealthy, or what failed, on one line. |
    /// | `EXTEND_TIMEOUT_USEC=` | Twice a second during the boot and the shutdown, for 30 s each, so that the kernel's deadlines count and not the unit's. |
    /// | `WATCHDOG=1` | Twice in each `WatchdogSec=`, from a task: a frozen runtime sends none. |
    ///
    /// Does nothing where `NOTIFY_SOCKET` is not set, so one binary serves every platform. The
    /// socket may be a path or an abstract name, but not `vsock:`. Sending
    /// never blocks, and a socket that cannot be reached is logged and does not stop the kernel.
    /// Calling it again changes nothing. Needs the `systemd` feature.
    ///
    /// ```no_run
    /// kernel::Kernel::builder().systemd().main();
    /// ```
    pub fn systemd(mut self) -> Self {
        if let Some(enabled) = &self.systemd {
            enabled.store(true, Ordering::Relaxed);
            return self;
        }
        self.systemd = Some(Arc::new(AtomicBool::new(true)));
        #[cfg(unix)]
        if let Some(socket) = std::env::var_os("NOTIFY_SOCKET").filter(|name| !name.is_empty()) {
            return report(self, socket);
        }
        self
    }

    /// Takes back [`systemd`](Self::systemd), which `Kernel::service` calls: for a second kernel in
    /// the process, or a program that reports for itself. Needs the `systemd` feature.
    pub fn without_systemd(self) -> Self {
        self.systemd.iter().for_each(|enabled| enabled.store(false, Ordering::Relaxed));
        self
    }
}

#[cfg(unix)]
fn report(mut builder: Builder, socket: std::ffi::OsString) -> Builder {
    use std::sync::{Mutex, PoisonError};

    use crate::health::KernelState;

    let enabled = builder.systemd.clone().unwrap_or_default();
    let notifier = notifier::Notifier::new(&socket).map(Arc::new);
    if let Ok(notifier) = &notifier {
        let (notifier, enabled) = (notifier.clone(), enabled.clone());
        let status = Mutex::new(status::Status::new(builder.handle()));
        // Sent from the listener and not from a task, which the end of the process could overtake.
        builder = builder.on_event(move |event| {
            if enabled.load(Ordering::Relaxed) {
                let mut status = status.lock().unwrap_or_else(PoisonError::into_inner);
                status.observe(event.kind()).into_iter().for_each(|message| notifier.send(message));
            }
        });
    }
    builder.companion("systemd", move |handle| {
        let notifier = enabled.load(Ordering::Relaxed).then_some(notifier).transpose();
        // Only now, when there is a logger to hear it.
        let notifier = notifier.unwrap_or_else(|error| {
            handle.log_with(move || {
                problem!(
                    WARN,
                    error = display(&error),
                    socket = debug(&socket),
                    "cannot use NOTIFY_SOCKET"
                )
            });
            None
        });
        Ok(Box::pin(async move {
            let Some(notifier) = notifier else { return };
            let has_deadlines =
                || handle.is_shutting_down() || handle.health().state() == KernelState::Booting;
            tokio::join!(
                notifier.resend(),
                notifier.feed_watchdog(),
                notifier.extend_timeouts(has_deadlines)
            );
        }))
    })
}
