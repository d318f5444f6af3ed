//! The sockets that `Web` listens on: those that systemd passed, or one that it binds.

use std::net::SocketAddr;

use anyhow::Context as _;
use tokio::net::TcpListener;

use super::config::WebConfig;
use crate::http::{HttpService, Listener, Server, TlsConfig};
use crate::{Result, Start};

pub(super) enum Socket {
    Bound(TcpListener),
    #[cfg(target_os = "linux")]
    PassedTcp(TcpListener),
    #[cfg(target_os = "linux")]
    PassedUnix(tokio::net::UnixListener),
}

pub(super) async fn open(addr: &str) -> Result<Vec<Socket>> {
    #[cfg(target_os = "linux")]
    if let Some(passed) = Some(systemd::passed()?).filter(|passed| !passed.is_empty()) {
        return Ok(passed);
    }
    let bound = TcpListener::bind(addr).await;
    let bound =
        bound.with_context(|| format!("cannot listen on {addr}, the address in `Web`'s config"))?;
    Ok(vec![Socket::Bound(bound)])
}

impl Socket {
    /// Gives the socket's address, if it has a TCP one.
    pub(super) fn serve<S>(
        self,
        cx: &Start<S>,
        config: &WebConfig,
        service: impl HttpService,
    ) -> Result<Option<SocketAddr>> {
        let (server, tls) = (config.server(), config.tls.as_ref());
        // Logged only where it is true.
        let is_tls = tls.map(|_| true);
        match self {
            Socket::Bound(listener) => {
                let address = listener.local_addr()?;
                serve(cx, server, listener, tls, service)?;
                cx.handle().log_with(move || tracing::info!(%address, tls = is_tls, "listening"));
                Ok(Some(address))
            }
            #[cfg(target_os = "linux")]
            Socket::PassedTcp(listener) => {
                let address = listener.local_addr()?;
                serve(cx, server.leave_backlog(), listener, tls, service)?;
                cx.handle().log_with(move || {
                    tracing::info!(%address, tls = is_tls, "listening on a socket from systemd")
                });
                Ok(Some(address))
            }
            #[cfg(target_os = "linux")]
            Socket::PassedUnix(listener) => {
                let address = listener.local_addr()?;
                serve(cx, server.leave_backlog(), listener, tls, service)?;
                cx.handle().log_with(move || {
                    tracing::info!(?address, tls = is_tls, "listening on a socket from systemd")
                });
                Ok(None)
            }
        }
    }
}

fn serve<S>(
    cx: &Start<S>,
    server: Server,
    listener: impl Listener,
    tls: Option<&TlsConfig>,
    service: impl HttpService,
) -> Result<()> {
    match tls {
        None => server.serve(cx, listener, service),
        #[cfg(feature = "tls")]
        Some(tls) => server.serve(cx, crate::http::TlsListener::new(cx, listener, tls)?, service),
        // It fails and names the feature. Only a config that was replaced gets this far.
        #[cfg(not(feature = "tls"))]
        Some(tls) => tls.validate("tls")?,
    }
    Ok(())
}

#[cfg(target_os = "linux")]
mod systemd {
    use std::os::fd::{BorrowedFd, RawFd};

    use anyhow::{Context as _, ensure};
    use socket2::{Domain, Type};
    use tokio::net::{TcpListener, UnixListener};

    use super::Socket;
    use crate::Result;

    /// The `FileDescriptorName=` that picks our sockets from among others.
    const NAME: &str = "http";

    /// Whether systemd gives this name to a socket that has no `FileDescriptorName=`.
    fn is_default(name: &str) -> bool {
        name.ends_with(".socket") || ["", "unknown", "connection"].contains(&name)
    }

    pub(super) fn passed() -> Result<Vec<Socket>> {
        let passed = sd_notify::listen_fds_with_names();
        let mut passed: Vec<_> = passed.context("cannot take the sockets in LISTEN_FDS")?.collect();
        let has_ours = passed.iter().any(|(_, name)| name == NAME);
        passed.retain(|(_, name)| if has_ours { name == NAME } else { is_default(name) });
        let take = |(fd, name)| {
            duplicate(fd).with_context(|| {
                format!(
                    "cannot serve HTTP on descriptor {fd} ({name:?}) from systemd, which needs \
                     `ListenStream=` and `Accept=no`, or `FileDescriptorName={NAME}` on another"
                )
            })
        };
        passed.into_iter().map(take).collect()
    }

    /// The original and the environment are left as they are: changing the environment is unsound
    /// once threads run, and a later kernel in this process can take the socket again.
    fn duplicate(fd: RawFd) -> Result<Socket> {
        // SAFETY: the descriptor was passed to this very process, as LISTEN_PID says, and
        // `listen_fds` has just found it open. It is borrowed for one call, and never closed.
        let owned = unsafe { BorrowedFd::borrow_raw(fd) }.try_clone_to_owned()?;
        let socket = socket2::Socket::from(owned);
        let listens = socket.r#type()? == Type::STREAM && socket.is_listener()?;
        ensure!(listens, "it is not a listening stream socket");
        socket.set_nonblocking(true)?;
        Ok(match socket.domain()? {
            Domain::UNIX => Socket::PassedUnix(UnixListener::from_std(socket.into())?),
            _ => Socket::PassedTcp(TcpListener::from_std(socket.into())?),
        })
    }
}
