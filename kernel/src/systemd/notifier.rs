//! The socket. `sd_notify::notify` is not used: it blocks, and cannot reach an abstract address.

use std::collections::VecDeque;
use std::ffi::OsStr;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::net::{SocketAddr, UnixDatagram};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use kernel_scope::internal::problem;
use sd_notify::NotifyState;
use tokio::sync::Notify;
use tokio::time::{MissedTickBehavior, interval, sleep};

const RETRY: Duration = Duration::from_millis(20);
const EXTEND_EVERY: Duration = Duration::from_millis(500);
/// Enough for a busy machine, and for what the process does after its kernel has stopped.
const EXTENSION_USEC: u32 = 30_000_000;

/// One datagram.
pub(super) struct Message {
    text: String,
    /// systemd waits for a change of state, so one is never dropped. Anything else is, if there
    /// is no room for it.
    essential: bool,
}

impl Message {
    pub(super) fn new(states: &[NotifyState<'_>]) -> Self {
        use NotifyState::{Ready, Reloading, Stopping};
        Self {
            text: states.iter().map(|state| format!("{state}\n")).collect(),
            essential: states.iter().any(|state| matches!(state, Ready | Reloading | Stopping)),
        }
    }
}

pub(super) struct Notifier {
    socket: UnixDatagram,
    address: SocketAddr,
    backlog: Mutex<VecDeque<Message>>,
    congested: Notify,
    warned: AtomicBool,
}

impl Notifier {
    pub(super) fn new(name: &OsStr) -> io::Result<Self> {
        let address = address(name)?;
        let socket = UnixDatagram::unbound()?;
        socket.set_nonblocking(true)?;
        let (backlog, congested, warned) = Default::default();
        Ok(Self { socket, address, backlog, congested, warned })
    }

    pub(super) fn send(&self, message: Message) {
        self.backlog().push_back(message);
        self.flush();
    }

    /// Sends again what systemd had no room for. Never returns.
    pub(super) async fn resend(&self) {
        loop {
            self.congested.notified().await;
            sleep(RETRY).await;
            self.flush();
        }
    }

    /// Pings at half the timeout, as `sd_watchdog_enabled(3)` recommends.
    pub(super) async fn feed_watchdog(&self) {
        let period = sd_notify::watchdog_enabled().map(|timeout| timeout / 2);
        let Some(period) = period.filter(|period| !period.is_zero()) else { return };
        let mut ticks = interval(period);
        ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        loop {
            ticks.tick().await;
            self.send(Message::new(&[NotifyState::Watchdog]));
        }
    }

    /// Asks for more time while the kernel `has_deadlines` of its own. Never returns.
    ///
    /// The runtime that sends this also enforces those deadlines, so one that freezes is left to
    /// systemd. While the service runs, the message would extend `RuntimeMaxSec=` and the watchdog.
    pub(super) async fn extend_timeouts(&self, has_deadlines: impl Fn() -> bool) {
        loop {
            sleep(EXTEND_EVERY).await;
            if has_deadlines() {
                self.send(Message::new(&[NotifyState::ExtendTimeoutUsec(EXTENSION_USEC)]));
            }
        }
    }

    fn flush(&self) {
        // Outside the lock, since a logger may block.
        if let Some(error) = self.send_backlog()
            && !self.warned.swap(true, Ordering::Relaxed)
        {
            let socket = &self.address;
            problem!(
                WARN,
                error = display(&error),
                socket = debug(socket),
                "cannot notify systemd"
            );
        }
    }

    /// Returns why the first message that was lost could not be sent.
    fn send_backlog(&self) -> Option<io::Error> {
        let (mut backlog, mut lost) = (self.backlog(), None);
        while let Some(message) = backlog.front() {
            match self.socket.send_to_addr(message.text.as_bytes(), &self.address) {
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => {
                    backlog.retain(|message| message.essential);
                    drop(backlog);
                    self.congested.notify_one();
                    break;
                }
                sent => lost = lost.or(sent.err()),
            }
            backlog.pop_front();
        }
        lost
    }

    fn backlog(&self) -> MutexGuard<'_, VecDeque<Message>> {
        self.backlog.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn address(name: &OsStr) -> io::Result<SocketAddr> {
    match name.as_bytes() {
        [b'/', ..] => SocketAddr::from_pathname(name),
        #[cfg(target_os = "linux")]
        [b'@', name @ ..] => {
            <SocketAddr as std::os::linux::net::SocketAddrExt>::from_abstract_name(name)
        }
        _ => Err(io::Error::new(
            io::ErrorKind::Unsupported,
            "expected an absolute path, or `@` and an abstract name",
        )),
    }
}
