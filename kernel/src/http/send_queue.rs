//! What the operating system has taken from a TCP connection and not yet delivered.
//!
//! Only Linux tells. Elsewhere, and for other transports, the queue always reads as empty.

use tokio::net::TcpStream;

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
pub(super) fn read(socket: &TcpStream) -> Queued {
    let ask = |request| {
        let (descriptor, mut bytes): (_, libc::c_int) =
            (std::os::fd::AsRawFd::as_raw_fd(socket), 0);
        // SAFETY: the borrow keeps the socket open. On a socket, both requests only write one `int`,
        // and the pointer is to a live one. After an error, `bytes` is still zero.
        unsafe { libc::ioctl(descriptor, request, &raw mut bytes) };
        usize::try_from(bytes).unwrap_or(0)
    };
    Queued { unacknowledged: ask(libc::TIOCOUTQ), unsent: ask(libc::SIOCOUTQNSD as _) }
}

#[cfg(not(target_os = "linux"))]
pub(super) fn read(_: &TcpStream) -> Queued {
    Queued::default()
}
