//! A listener for probes that belongs to the kernel itself, and so outlasts every subsystem.

use std::net::{SocketAddr, TcpListener};

use anyhow::Context as _;

use super::tasks::Host;
use super::{Server, routes};
use crate::Builder;

/// Where [`Builder::probes`] listens, and what it shows.
#[derive(Debug)]
#[must_use = "pass it to `Builder::probes`"]
pub struct Probes {
    socket: Socket,
    details: bool,
}

#[derive(Debug)]
enum Socket {
    Address(String),
    Bound(TcpListener),
}

impl Probes {
    /// Listens on `address`, a `host:port`, once the boot begins.
    pub fn bind(address: impl ToString) -> Self {
        Self { socket: Socket::Address(address.to_string()), details: false }
    }

    /// Uses a socket that is already bound: one on port 0, or one inherited from systemd.
    pub fn from_listener(listener: TcpListener) -> Self {
        Self { socket: Socket::Bound(listener), details: false }
    }

    /// Also serves the routes of [`details`](super::details), which are not for the public.
    pub fn details(mut self) -> Self {
        self.details = true;
        self
    }
}

impl From<SocketAddr> for Probes {
    fn from(address: SocketAddr) -> Self {
        Self::bind(address)
    }
}

impl From<&str> for Probes {
    fn from(address: &str) -> Self {
        Self::bind(address)
    }
}

impl From<String> for Probes {
    fn from(address: String) -> Self {
        Self::bind(address)
    }
}

impl Socket {
    fn listen(self) -> crate::Result<tokio::net::TcpListener> {
        let listener = match self {
            Socket::Address(address) => TcpListener::bind(&address)
                .with_context(|| format!("cannot listen for probes on {address:?}"))?,
            Socket::Bound(listener) => listener,
        };
        listener.set_nonblocking(true)?;
        Ok(tokio::net::TcpListener::from_std(listener)?)
    }
}

impl Builder {
    /// Answers `/livez` and `/readyz` on a listener of their own, from before the first
    /// `initialize` until the end of the shutdown.
    ///
    /// If the address cannot be bound, the boot fails with
    /// [`ErrorKind::Platform`](crate::ErrorKind::Platform) before any subsystem is initialized.
    pub fn probes(self, probes: impl Into<Probes>) -> Self {
        let Probes { socket, details } = probes.into();
        self.companion("probes", move |handle| {
            let listener = socket.listen()?;
            if let Ok(address) = listener.local_addr() {
                tracing::info!(%address, "listening for probes");
            }
            let mut router = routes::probes(handle.clone());
            if details {
                router = router.merge(routes::details(handle));
            }
            Ok(Box::pin(async move {
                if let Err(error) = Server::new().run(listener, router, Host::new(None, drop)).await
                {
                    tracing::error!(%error, "the listener for probes has ended");
                }
            }))
        })
    }
}
