//! The accept loop, and the settings of a server.

use std::any::Any;
use std::sync::Arc;
use std::time::Duration;

use axum::body::Body;
use axum::{BoxError, Router};
use http::{Request, Response};
use tower_service::Service;

use super::capacity::Capacity;
use super::tasks::{Host, Tasks};
use super::{Listener, connection, listener};
use crate::event::EventKind;
use crate::{Context, Start};

const TASK: &str = "http";

/// Longer than the minute for which load balancers commonly keep a connection for reuse.
pub(super) const IDLE_TIMEOUT: Duration = Duration::from_secs(75);

/// Linux's default for the longest backlog. Clients that keep coming must not keep a port open.
const MOST_WAITING: usize = 4096;

/// Serves HTTP/1 and HTTP/2 on `listener` until the subsystem stops, with the default [`Server`].
///
/// Every connection and HTTP/2 stream is a task of the subsystem: it sees the subsystem's contexts
/// and has ended before `stop` runs. One that fails or panics is logged and takes nothing with it.
///
/// At shutdown the listener closes, requests that have arrived get their answers, and connections
/// with no request are closed. Whatever outlasts the subsystem's `stop_timeout` is cancelled and
/// reported as a failure to drain.
///
/// ```no_run
/// use axum::{Router, routing::get};
/// use kernel::prelude::*;
///
/// #[subsystem(phase = Runtime)]
/// struct Api;
///
/// impl Lifecycle for Api {
///     async fn initialize(_: &Init<Self>) -> kernel::Result<Self> {
///         Ok(Self)
///     }
///
///     async fn start(&mut self, cx: &Start<Self>) -> kernel::Result<()> {
///         let listener = tokio::net::TcpListener::bind("127.0.0.1:8080").await?;
///         kernel::http::serve(cx, listener, Router::new().route("/", get(async || "hello")));
///         Ok(())
///     }
/// }
/// ```
#[track_caller]
pub fn serve<S>(cx: &Start<S>, listener: impl Listener, service: impl HttpService) {
    Server::new().serve(cx, listener, service);
}

/// The settings of a server, for when those of [`serve`] do not fit.
///
/// ```
/// # use std::time::Duration;
/// # fn start<S>(cx: &kernel::Start<S>, listener: tokio::net::TcpListener, router: axum::Router) {
/// kernel::http::Server::new()
///     .max_connections(10_000)
///     .drain_timeout(Duration::from_secs(5))
///     .serve(cx, listener, router);
/// # }
/// ```
#[derive(Clone, Debug)]
#[must_use = "nothing is served until `serve` is called"]
pub struct Server {
    idle_timeout: Duration,
    drain_timeout: Option<Duration>,
    max_connections: Option<usize>,
    connect_info: bool,
    with_claims: bool,
    leave_backlog: bool,
}

impl Default for Server {
    fn default() -> Self {
        Self {
            idle_timeout: IDLE_TIMEOUT,
            drain_timeout: None,
            max_connections: None,
            connect_info: false,
            with_claims: false,
            leave_backlog: false,
        }
    }
}

impl Server {
    /// The default settings.
    pub fn new() -> Self {
        Self::default()
    }

    /// Closes a connection that has had no request in flight for this long, or at most a quarter
    /// more. A header that is still arriving does not count as a request. The default is 75 s.
    ///
    /// # Panics
    /// If `timeout` is zero.
    #[track_caller]
    pub fn idle_timeout(mut self, timeout: Duration) -> Self {
        assert!(!timeout.is_zero(), "the idle timeout of a server must be longer than zero");
        self.idle_timeout = timeout;
        self
    }

    /// Cancels what is still in flight this long after the subsystem began to stop, with a warning
    /// instead of a failure. It has an effect only if shorter than the subsystem's `stop_timeout`.
    pub fn drain_timeout(mut self, timeout: Duration) -> Self {
        self.drain_timeout = Some(timeout);
        self
    }

    /// Serves at most this many connections. At the cap, an idle one is closed to make room for a
    /// new one; if none is idle, the new one waits.
    ///
    /// By default, the servers of a process that set no cap share three quarters of its limit on
    /// open files, so that probes and databases keep their descriptors.
    ///
    /// # Panics
    /// If `cap` is zero.
    #[track_caller]
    pub fn max_connections(mut self, cap: usize) -> Self {
        assert!(cap > 0, "a server must allow at least one connection");
        self.max_connections = Some(cap);
        self
    }

    /// Puts the peer's address in each request, as axum's `ConnectInfo<Listener::Addr>`.
    pub fn connect_info(mut self) -> Self {
        self.connect_info = true;
        self
    }

    /// Puts an `Arc<Claim>` in each request.
    pub(super) fn with_claims(mut self) -> Self {
        self.with_claims = true;
        self
    }

    /// For a socket that outlives this process: at shutdown, those who wait are the next one's.
    #[cfg(target_os = "linux")]
    pub(super) fn leave_backlog(mut self) -> Self {
        self.leave_backlog = true;
        self
    }

    /// Like [`serve`], with these settings.
    #[track_caller]
    pub fn serve<S>(self, cx: &Start<S>, listener: impl Listener, service: impl HttpService) {
        let (env, subsystem) = (cx.env.clone(), cx.name());
        let on_blocked = move |longest_poll| {
            env.emit(EventKind::TaskBlocked { subsystem, task: TASK.into(), longest_poll });
        };
        let service = super::trace::OwnTrace { subsystem, service: prepared(service) };
        cx.spawn_graceful(TASK, move |stopping| {
            self.run(listener, service, Host::new(Some(stopping), on_blocked))
        });
    }

    pub(super) async fn run(
        self,
        listener: impl Listener,
        service: impl HttpService,
        host: Arc<Host>,
    ) -> crate::Result<()> {
        let (drain_timeout, tasks_host) = (self.drain_timeout, host.clone());
        let serving = crate::scope(async move |scope| {
            let tasks = Tasks { scope, host: tasks_host };
            tasks.clone().bind(self.accept(listener, prepared(service), tasks)).await;
            Ok(())
        });
        let Some(limit) = drain_timeout else { return serving.await };
        let out_of_time = async {
            host.stop_requested().await;
            tokio::time::sleep(limit).await;
        };
        tokio::select! {
            biased;
            drained = serving => return drained,
            // Dropping the scope cancels its forks, and the subsystem waits until they have gone.
            () = out_of_time => {}
        }
        tracing::warn!(after = ?limit, "cancelling the requests that are still in flight");
        Ok(())
    }

    /// Drops the listener on return, so that a late client is refused instead of left queued.
    async fn accept<L: Listener, S: HttpService>(self, mut listener: L, service: S, tasks: Tasks) {
        let capacity = self.max_connections.map_or_else(Capacity::shared, Capacity::of);
        let mut waiting = 0..if self.leave_backlog { 0 } else { MOST_WAITING };
        loop {
            let accepted = tokio::select! {
                biased;
                () = tasks.host.stop_requested() => {
                    waiting.next().and_then(|_| listener.accept_waiting())
                }
                accepted = listener::next(&mut listener) => Some(accepted),
            };
            let Some((io, peer)) = accepted else { return };
            let permit = capacity.admit().await;
            let name = format!("connection {peer:?}");
            let peer = self.connect_info.then_some(peer);
            let (service, idle) = (service.clone(), self.idle_timeout);
            let serving = connection::serve::<L, S>(
                io,
                permit,
                peer,
                self.with_claims,
                service,
                idle,
                tasks.clone(),
            );
            tasks.spawn(name, None, serving);
        }
    }
}

/// As `axum::serve` does, has a router build each route once instead of for every request.
fn prepared<S: 'static>(mut service: S) -> S {
    if let Some(router) = (&mut service as &mut dyn Any).downcast_mut::<Router>() {
        *router = std::mem::take(router).with_state(());
    }
    service
}

/// Any tower service from an HTTP request to an HTTP response, an axum `Router` among them.
///
/// It is implemented for every `Service<Request<axum::body::Body>, Response = Response<B>>` that is
/// `Clone` and can cross threads, where `B` is any `http_body::Body`. An error from the service
/// ends the connection, or the HTTP/2 stream.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a tower service from an HTTP request to an HTTP response",
    note = "an axum `Router<S>` becomes one once `.with_state(..)` has supplied its state"
)]
pub trait HttpService: sealed::Tower {}

impl<S: sealed::Tower> HttpService for S {}

mod sealed {
    use super::{Body, BoxError, Request, Response, Service};

    pub trait Tower:
        Service<
            Request<Body>,
            Response = Response<Self::Body>,
            Error: Into<BoxError> + Send,
            Future: Send,
        > + Clone
        + Send
        + 'static
    {
        type Body: http_body::Body<Data: Send, Error: Into<BoxError>> + Send + 'static;
    }

    impl<S, B> Tower for S
    where
        S: Service<Request<Body>, Response = Response<B>> + Clone + Send + 'static,
        S::Error: Into<BoxError> + Send,
        S::Future: Send,
        B: http_body::Body<Data: Send, Error: Into<BoxError>> + Send + 'static,
    {
        type Body = B;
    }
}
