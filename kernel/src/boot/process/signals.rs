//! The signals that `main` answers, on each platform.

use std::io;

#[cfg(unix)]
use tokio::signal::unix::{self, SignalKind};

#[cfg(unix)]
use super::dispositions::Installed;

const SIGTERM: &str = "SIGTERM";

#[cfg_attr(not(unix), expect(dead_code, reason = "only Unix has SIGHUP and SIGQUIT"))]
pub(super) enum Signal {
    Stop(&'static str),
    Reload,
    Dump,
}

/// What a shell would report, had the signal of this name killed the process.
pub(super) fn exit_status(name: &str) -> u8 {
    128 + if name == SIGTERM { 15 } else { 2 }
}

#[cfg(unix)]
pub(super) struct Signals {
    terminate: unix::Signal,
    interrupt: unix::Signal,
    hang_up: unix::Signal,
    quit: unix::Signal,
    _installed: Installed,
}

#[cfg(unix)]
impl Signals {
    pub(super) fn listen() -> io::Result<Self> {
        let mut installed = Installed::default();
        let mut listen =
            |kind: SignalKind| installed.add(kind.as_raw_value(), || unix::signal(kind));
        Ok(Self {
            terminate: listen(SignalKind::terminate())?,
            interrupt: listen(SignalKind::interrupt())?,
            hang_up: listen(SignalKind::hangup())?,
            quit: listen(SignalKind::quit())?,
            _installed: installed,
        })
    }

    pub(super) async fn next(&mut self) -> Signal {
        tokio::select! {
            _ = self.terminate.recv() => Signal::Stop(SIGTERM),
            _ = self.interrupt.recv() => Signal::Stop("SIGINT"),
            _ = self.hang_up.recv() => Signal::Reload,
            _ = self.quit.recv() => Signal::Dump,
        }
    }
}

/// tokio leaves Ctrl-C to its default action once nothing waits for it.
#[cfg(not(unix))]
pub(super) struct Signals;

#[cfg(not(unix))]
impl Signals {
    pub(super) fn listen() -> io::Result<Self> {
        Ok(Self)
    }

    pub(super) async fn next(&mut self) -> Signal {
        match tokio::signal::ctrl_c().await {
            Ok(()) => Signal::Stop("Ctrl-C"),
            // With no console there is no Ctrl-C to wait for.
            Err(_) => std::future::pending().await,
        }
    }
}
