//! The signals that `main` answers, on each platform.

use std::io;

const SIGTERM: &str = "SIGTERM";

#[cfg_attr(not(unix), expect(dead_code, reason = "only Unix has SIGHUP and SIGQUIT"))]
pub(super) enum Signal {
    Stop(&'static str),
    Reload,
    Dump,
}

/// Ends the process as the signal of this name would have, so that a shell stops the loop or the
/// script around it. Where that is impossible, as in process 1, gives the status that a shell
/// would have reported.
pub(super) fn die_by(name: &str) -> u8 {
    let number = if name == SIGTERM { 15 } else { 2 };
    #[cfg(unix)]
    super::handlers::raise_unhandled(number.into());
    128 + number
}

#[cfg(unix)]
pub(super) struct Signals(super::handlers::Listener);

#[cfg(unix)]
impl Signals {
    pub(super) fn listen() -> io::Result<Self> {
        super::handlers::Listener::new().map(Self)
    }

    pub(super) async fn next(&mut self) -> Signal {
        match self.0.next().await {
            libc::SIGTERM => Signal::Stop(SIGTERM),
            libc::SIGINT => Signal::Stop("SIGINT"),
            libc::SIGHUP => Signal::Reload,
            _ => Signal::Dump,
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
