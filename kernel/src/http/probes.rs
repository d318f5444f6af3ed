//! A listener for probes that belongs to the kernel itself, and so outlasts every subsystem.
//!
//! It has a thread and a runtime of its own, so that it answers while the application's are stuck.

use std::io;
use std::net::{SocketAddr, TcpListener};
use std::sync::PoisonError;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use anyhow::Context as _;
use axum::Router;
use kernel_scope::internal::problem;
use tokio::sync::{oneshot, watch};

use super::routes::Subject;
use super::stall::Progress;
use super::tasks::Host;
use super::{Listener, Server, capacity};
use crate::Builder;

const COMPANION: &str = "probes";
const STALL_TIMEOUT: Duration = Duration::from_secs(10);
const ACCEPT_PAUSE: Duration = Duration::from_millis(50);
/// Only a logger that blocks can keep the thread this long.
const JOIN_TIMEOUT: Duration = Duration::from_secs(1);

/// Where [`Builder::probes`] listens, and what it shows.
///
/// ```no_run
/// use std::time::Duration;
/// use kernel::http::Probes;
///
/// let probes = Probes::bind("127.0.0.1:9090").details().stall_timeout(Duration::from_secs(30));
/// kernel::Kernel::builder().probes(probes).main();
/// ```
#[derive(Debug)]
#[must_use = "pass it to `Builder::probes`"]
pub struct Probes {
    socket: Socket,
    details: bool,
    stall_timeout: Duration,
}

#[derive(Debug)]
enum Socket {
    Address(String),
    Bound(TcpListener),
}

impl Probes {
    /// Listens on `address`, a `host:port`, once the boot begins.
    pub fn bind(address: impl ToString) -> Self {
        Self::on(Socket::Address(address.to_string()))
    }

    /// Uses a socket that is already bound: one on port 0, or one inherited from systemd.
    pub fn from_listener(listener: TcpListener) -> Self {
        Self::on(Socket::Bound(listener))
    }

    fn on(socket: Socket) -> Self {
        Self { socket, details: false, stall_timeout: STALL_TIMEOUT }
    }

    /// Also serves the routes of [`details`](super::details), which are not for the public.
    pub fn details(mut self) -> Self {
        self.details = true;
        self
    }

    /// Answers "not live" and "not ready" while the application's runtime has left a task that is
    /// ready unrun for this long, in real time. The default is 10 s.
    ///
    /// # Panics
    /// If `timeout` is zero.
    #[track_caller]
    pub fn stall_timeout(mut self, timeout: Duration) -> Self {
        assert!(!timeout.is_zero(), "the stall timeout of probes must be longer than zero");
        self.stall_timeout = timeout;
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
    fn listen(self) -> crate::Result<TcpListener> {
        let listener = match self {
            Socket::Address(address) => TcpListener::bind(&address)
                .with_context(|| format!("cannot listen for probes on {address:?}"))?,
            Socket::Bound(listener) => listener,
        };
        listener.set_nonblocking(true)?;
        Ok(listener)
    }
}

impl Builder {
    /// Answers `/livez` and `/readyz` on a listener of their own, from before the first
    /// `initialize` until the end of the shutdown. It runs on a thread of its own, so it answers
    /// while every worker is blocked; see [`Probes::stall_timeout`]. Needs the `http` feature.
    ///
    /// If the address cannot be bound or the thread cannot be started, the boot fails with
    /// [`ErrorKind::Platform`](crate::ErrorKind::Platform) before any subsystem is initialized.
    pub fn probes(self, probes: impl Into<Probes>) -> Self {
        let Probes { socket, details, stall_timeout } = probes.into();
        let configured = self.probes_address.clone();
        self.companion(COMPANION, move |handle| {
            let configured = configured.lock().unwrap_or_else(PoisonError::into_inner).take();
            let listener = configured.map_or(socket, Socket::Address).listen()?;
            if let Ok(address) = listener.local_addr() {
                handle.log_with(move || tracing::info!(%address, "listening for probes"));
            }
            let subject = Subject { handle, progress: Progress::default() };
            let progress = subject.progress.clone();
            let mut router = subject.clone().probes();
            if details {
                router = router.merge(subject.details());
            }
            #[cfg(feature = "prometheus")]
            let router = router.merge(crate::metrics::prometheus::routes());
            let (errors, accept_errors) = watch::channel(String::new());
            let watched = progress.clone();
            let thread = ProbeThread::start(move || {
                let listener = tokio::net::TcpListener::from_std(listener)?;
                Ok(serve(Unlogged { listener, errors }, router, watched, stall_timeout))
            });
            let thread = thread.context("cannot start the thread for probes")?;
            Ok(Box::pin(async move {
                let _until_cancelled = thread;
                tokio::join!(progress.answer(), log(accept_errors));
            }))
        })
    }

    #[cfg(any(feature = "service", feature = "prometheus"))]
    pub(crate) fn has_probes(&self) -> bool {
        self.has_companion(COMPANION)
    }

    /// Answers probes on `address`, with whatever else the code chose for them.
    #[cfg(feature = "service")]
    pub(crate) fn move_probes(self, address: &str) -> Self {
        if !self.has_probes() {
            return self.probes(address);
        }
        *self.probes_address.lock().unwrap_or_else(PoisonError::into_inner) = Some(address.into());
        self
    }
}

async fn serve(listener: Unlogged, router: Router, progress: Progress, stall_timeout: Duration) {
    // A small part of the descriptors that the application's servers leave.
    let cap = (capacity::open_files_limit() / 16).clamp(2, 1024);
    tokio::select! {
        // With no signal to stop it and no task that can fail it, it never returns.
        _ = Server::new().max_connections(cap).run(listener, router, Host::new(None)) => {}
        () = progress.watch(stall_timeout) => {}
    }
}

/// Leaves the logging of its errors to the application's runtime, since a logger can block.
struct Unlogged {
    listener: tokio::net::TcpListener,
    errors: watch::Sender<String>,
}

impl Listener for Unlogged {
    type Io = tokio::net::TcpStream;
    type Addr = SocketAddr;

    async fn accept(&mut self) -> io::Result<(Self::Io, SocketAddr)> {
        loop {
            match Listener::accept(&mut self.listener).await {
                Ok(accepted) => return Ok(accepted),
                Err(error) => self.errors.send_replace(error.to_string()),
            };
            tokio::time::sleep(ACCEPT_PAUSE).await;
        }
    }
}

async fn log(mut accept_errors: watch::Receiver<String>) {
    while accept_errors.changed().await.is_ok() {
        let error = accept_errors.borrow_and_update().clone();
        problem!(WARN, error = display(&error), "cannot accept a probe");
        tokio::time::sleep(Duration::from_secs(1)).await;
    }
}

/// Dropping it closes the port and ends the thread.
struct ProbeThread {
    stop: Option<oneshot::Sender<()>>,
    /// Gives the outcome of the set-up, and disconnects when the thread's work is over.
    status: mpsc::Receiver<io::Result<()>>,
    thread: Option<JoinHandle<()>>,
}

impl ProbeThread {
    /// Calls `set_up` inside the new runtime, and runs the future that it gives.
    fn start<F: Future>(
        set_up: impl FnOnce() -> io::Result<F> + Send + 'static,
    ) -> io::Result<Self> {
        let (stop, stopped) = oneshot::channel();
        let (report, status) = mpsc::channel();
        let thread = thread::Builder::new().name("kernel-probes".into()).spawn(move || {
            let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
            let served = runtime.and_then(|runtime| {
                runtime.block_on(async {
                    let serving = set_up()?;
                    let _ = report.send(Ok(()));
                    tokio::select! {
                        _ = serving => {}
                        _ = stopped => {}
                    }
                    Ok(())
                })
            });
            if served.is_err() {
                let _ = report.send(served);
            }
        })?;
        let this = Self { stop: Some(stop), status, thread: Some(thread) };
        this.status.recv().map_err(io::Error::other)??;
        Ok(this)
    }
}

impl Drop for ProbeThread {
    // Blocks, for a moment: a timer would expire at once under paused time, and a runtime that is
    // being dropped awaits nothing.
    fn drop(&mut self) {
        drop(self.stop.take());
        if !matches!(self.status.recv_timeout(JOIN_TIMEOUT), Err(RecvTimeoutError::Timeout)) {
            let _ = self.thread.take().map(JoinHandle::join);
        }
    }
}
