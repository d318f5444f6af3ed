//! Tells systemd how the kernel is doing, by the protocol of `sd_notify(3)`.

#[cfg(unix)]
mod notifier;
#[cfg(unix)]
mod status;

use crate::Builder;

impl Builder {
    /// Reports to systemd, for a unit of `Type=notify` or `Type=notify-reload`.
    ///
    /// | Message | When |
    /// |---|---|
    /// | `READY=1` | The boot is complete. A boot that fails or is interrupted never sends it. |
    /// | `RELOADING=1`, then `READY=1` | A reload has ended, whether or not it was accepted. |
    /// | `STOPPING=1` | The shutdown or the rollback begins. |
    /// | `STATUS=` | The phase, a slow hook, what is degraded, or what failed, on one line. |
    /// | `WATCHDOG=1` | Twice in each `WatchdogSec=`, from a task: a frozen runtime sends none. |
    ///
    /// Does nothing where `NOTIFY_SOCKET` is not set, so one binary serves every platform. Sending
    /// never blocks, and a socket that cannot be reached is logged and does not stop the kernel.
    pub fn systemd(self) -> Self {
        #[cfg(unix)]
        if let Some(socket) = std::env::var_os("NOTIFY_SOCKET").filter(|name| !name.is_empty()) {
            match notifier::Notifier::new(&socket) {
                Ok(notifier) => return report(self, notifier),
                Err(error) => tracing::warn!(%error, ?socket, "cannot use NOTIFY_SOCKET"),
            }
        }
        self
    }
}

#[cfg(unix)]
fn report(builder: Builder, notifier: notifier::Notifier) -> Builder {
    use std::sync::{Arc, Mutex, PoisonError};

    let notifier = Arc::new(notifier);
    let status = Mutex::new(status::Status::default());
    let sender = Arc::clone(&notifier);
    // Sent from the listener and not from a task, which the end of the process could overtake.
    let builder = builder.on_event(move |event| {
        let mut status = status.lock().unwrap_or_else(PoisonError::into_inner);
        for message in status.observe(event.kind()) {
            sender.send(message);
        }
    });
    builder.companion("systemd", move |_| {
        Ok(Box::pin(async move {
            tokio::join!(notifier.resend(), notifier.feed_watchdog());
        }))
    })
}
