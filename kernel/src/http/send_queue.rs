//! What the operating system has taken from a TCP connection and not yet delivered.
//!
//! Only Linux tells. Elsewhere, and for other transports, the queue always reads as empty.

use tokio::net::TcpStream;

/// Can be read while hyper or a session has the socket.
#[derive(Default)]
pub(super) struct SendQueue {
    #[cfg(target_os = "linux")]
    descriptor: std::sync::Mutex<Option<std::os::fd::RawFd>>,
}

/// In bytes.
#[derive(Clone, Copy, Default, PartialEq)]
pub(super) struct Queued {
    pub(super) unacknowledged: usize,
    /// The part of it that has not even been sent.
    pub(super) unsent: usize,
}

impl Queued {
    /// The end of the stream counts as one byte.
    pub(super) fn is_empty(self) -> bool {
        self.unacknowledged <= 1
    }

    /// The peer has acknowledged all that was sent, so it is alive, and has no room for the rest.
    pub(super) fn waits_for_reader(self) -> bool {
        !self.is_empty() && self.unsent == self.unacknowledged
    }
}

#[cfg(target_os = "linux")]
impl SendQueue {
    /// The socket's owner calls this with `None` before it closes the socket.
    pub(super) fn watch(&self, socket: Option<&TcpStream>) {
        *super::lock(&self.descriptor) = socket.map(std::os::fd::AsRawFd::as_raw_fd);
    }

    pub(super) fn read(&self) -> Queued {
        let locked = super::lock(&self.descriptor);
        let Some(descriptor) = *locked else { return Queued::default() };
        let ask = |request| {
            let mut bytes: libc::c_int = 0;
            // SAFETY: both requests only write one `int`, and the pointer is to a live one. The
            // lock keeps the socket open. After an error, `bytes` is still zero.
            unsafe { libc::ioctl(descriptor, request, &raw mut bytes) };
            usize::try_from(bytes).unwrap_or(0)
        };
        Queued { unacknowledged: ask(libc::TIOCOUTQ), unsent: ask(libc::SIOCOUTQNSD as _) }
    }
}

#[cfg(not(target_os = "linux"))]
impl SendQueue {
    pub(super) fn watch(&self, _: Option<&TcpStream>) {}

    pub(super) fn read(&self) -> Queued {
        Queued::default()
    }
}
