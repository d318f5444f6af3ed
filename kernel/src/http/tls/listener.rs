//! A listener that wraps each connection in TLS, with the certificate of the moment.

use std::sync::{Arc, Mutex};
use std::time::Duration;
use std::{fmt, io};

use anyhow::Context as _;
use http::Extensions;
use kernel_scope::internal::problem;
use tokio::net::TcpStream;
use tokio_rustls::TlsAcceptor;

use super::files::{BadFile, Files};
use super::{TlsConfig, TlsStream};
use crate::Start;
use crate::http::{Listener, lock};

/// Tools that renew a certificate seldom tell the service, and an expired one is an outage.
const READ_PERIOD: Duration = Duration::from_secs(60);

/// Serves TLS 1.2 and 1.3 over another [`Listener`], and offers HTTP/2 by ALPN. Needs the `tls`
/// feature. [`Web`](crate::http::Web) uses it if `[http.tls]` is set.
///
/// ```no_run
/// use axum::{Router, routing::get};
/// use kernel::http::{TlsConfig, TlsListener};
/// use kernel::prelude::*;
///
/// #[config(section = "admin", validate = |admin: &AdminConfig| admin.tls.validate("tls"))]
/// #[derive(serde::Deserialize)]
/// struct AdminConfig {
///     tls: TlsConfig,
/// }
///
/// struct Admin;
///
/// #[subsystem(phase = Runtime)]
/// impl Admin {
///     async fn new(config: &AdminConfig, cx: &Start<Self>) -> kernel::Result<Self> {
///         let tcp = tokio::net::TcpListener::bind("0.0.0.0:8443").await?;
///         let listener = TlsListener::new(cx, tcp, &config.tls)?;
///         kernel::http::serve(cx, listener, Router::new().route("/", get(async || "hello")));
///         Ok(Self)
///     }
/// }
/// ```
///
/// The files are read again by each reload that succeeds, before it returns, and once a minute. New
/// connections get what they hold, and open ones are left alone. If they are bad, a warning is
/// logged and the old certificate stays.
///
/// A [handshake](Listener::handshake) runs in its connection's task, for 10 s at most. At the cap on
/// connections, one makes room after 1 s. A failed one is logged at the level `debug`.
///
/// The cryptography is ring's, which has no post-quantum key exchange. For another provider, such as
/// aws-lc-rs, call rustls' `CryptoProvider::install_default` before the boot.
pub struct TlsListener<L> {
    inner: L,
    certificate: Arc<Certificate>,
}

struct Certificate {
    config: TlsConfig,
    /// Locked while they are read, so that an older read cannot replace a newer one.
    files: Mutex<Files>,
    acceptor: Mutex<TlsAcceptor>,
}

impl<L: Listener> TlsListener<L> {
    /// Reads the files, and starts the task of `cx`'s subsystem that reads them again.
    ///
    /// # Errors
    /// Those of [`TlsConfig::validate`].
    #[track_caller]
    pub fn new<S>(cx: &Start<S>, inner: L, config: &TlsConfig) -> crate::Result<Self> {
        let certificate = Arc::new(Certificate::load(config).context("cannot set up TLS")?);
        cx.handle().shared.after_reload.add(&certificate, Certificate::renew);
        let renewed = certificate.clone();
        cx.spawn("renew the certificate", async move {
            loop {
                tokio::time::sleep(READ_PERIOD).await;
                let certificate = renewed.clone();
                crate::scope(async |scope| {
                    scope.fork_blocking(move |_| {
                        certificate.renew();
                        Ok(())
                    });
                    Ok(())
                })
                .await?;
            }
        });
        Ok(Self { inner, certificate })
    }

    fn wrap(&self, (io, peer): (L::Io, L::Addr)) -> (TlsStream<L::Io>, L::Addr) {
        let acceptor = lock(&self.certificate.acceptor).clone();
        (TlsStream::new(acceptor.accept(io)), peer)
    }
}

impl Certificate {
    fn load(config: &TlsConfig) -> Result<Self, BadFile> {
        let files = Files::read(config)?;
        let acceptor = Mutex::new(Arc::new(files.server_config()?).into());
        Ok(Self { config: config.clone(), files: Mutex::new(files), acceptor })
    }

    fn renew(&self) {
        match self.try_renew() {
            Ok(true) => tracing::info!("the TLS files have changed, and new connections use them"),
            Ok(false) => {}
            Err(error) => {
                problem!(WARN, error = display(&error), "keeping the old TLS certificate")
            }
        }
    }

    /// Files that are unchanged keep their acceptor, and with it the sessions that clients resume.
    fn try_renew(&self) -> Result<bool, BadFile> {
        let mut in_use = lock(&self.files);
        let files = Files::read(&self.config)?;
        if files == *in_use {
            return Ok(false);
        }
        let acceptor = Arc::new(files.server_config()?).into();
        (*lock(&self.acceptor), *in_use) = (acceptor, files);
        Ok(true)
    }
}

impl<L: Listener> Listener for TlsListener<L> {
    type Io = TlsStream<L::Io>;
    type Addr = L::Addr;

    async fn accept(&mut self) -> io::Result<(Self::Io, L::Addr)> {
        let accepted = self.inner.accept().await?;
        Ok(self.wrap(accepted))
    }

    fn accept_waiting(&mut self) -> Option<(Self::Io, L::Addr)> {
        self.inner.accept_waiting().map(|accepted| self.wrap(accepted))
    }

    async fn handshake(io: &mut Self::Io) -> io::Result<Extensions> {
        let mut extensions =
            L::handshake(io.inner_mut().ok_or(io::ErrorKind::NotConnected)?).await?;
        if let Some(certificate) = io.handshake().await? {
            extensions.insert(certificate);
        }
        Ok(extensions)
    }

    fn tcp_stream(io: &Self::Io) -> Option<&TcpStream> {
        L::tcp_stream(io.inner()?)
    }
}

impl<L: fmt::Debug> fmt::Debug for TlsListener<L> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("TlsListener").field("inner", &self.inner).finish_non_exhaustive()
    }
}
