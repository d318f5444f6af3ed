//! SIGUSR1 holds the worker down, and SIGUSR2 brings it back.

use kernel::prelude::*;
use tokio::signal::unix::{SignalKind, signal};

use crate::worker::Worker;

struct Hold;

// In every role, since either signal ends a process that does not listen for it.
#[subsystem]
impl Hold {
    fn new(cx: &Start<Self>) -> std::io::Result<Self> {
        let mut hold = signal(SignalKind::user_defined1())?;
        let mut resume = signal(SignalKind::user_defined2())?;
        let handle = cx.handle();
        cx.spawn("signals", async move {
            loop {
                let result = tokio::select! {
                    _ = hold.recv() => handle.stop::<Worker>().await,
                    _ = resume.recv() => handle.start::<Worker>().await,
                };
                if let Err(error) = result {
                    tracing::warn!("{error}");
                }
            }
        });
        Ok(Self)
    }
}
