//! The accept loop, and the settings of a server.

use std::any::Any;
use std::sync::Arc;
use std::time::Duration;

use axum::body::Body;
use axum::extract::ConnectInfo;
use axum::{BoxError, Router};
use http::{Extensions, Request, Response};
use kernel_scope::internal::problem;
use tokio::time::Instant;
use tower_service::Service;

use super::capacity::{Capacity, Permit};
use super::connection::{Connection, Limits};
use super::tasks::{Host, TASK, Tasks};
use super::{Listener, connection, listener};
use crate::{Context, Start};

/// Longer than the minute for which load balancers commonly keep a connection for reuse.
pub(super) const IDLE_TIMEOUT: Duration = Duration::from_secs(75);

/// Far above real use, since a call past the limit waits at its client with no sign of why.
pub(super) const MAX_CONCURRENT_STREAMS: u32 = 10_000;

/// How often a server that stays at its cap says so.
const CAP_WARNING_PERIOD: Duration = Duration::from_secs(60);

/// Linux's default for the longest backlog. Clients that keep coming must not keep a port open.
const MOST_WAITING: usize = 4096;

/// Serves HTTP/1 and HTTP/2 on `listener` until the subsystem stops, with the default [`Server`].
///
/// Every connection and HTTP/2 stream is a task of the subsystem: it sees the subsystem's contexts
/// and has ended before `stop` runs. One that fails or panics is logged and takes nothing with it.
/// One that blocks its thread for 50 ms causes a `TaskBlocked` event for the task `http`.
///
/// # When a client leaves
/// The handler of a safe method, such as `GET`, or of a gRPC call is dropped. Any other runs to its
/// end, unless its route has [`cancel_on_disconnect`](super::cancel_on_disconnect). A gRPC call
/// is also dropped at its `grpc-timeout`, and gets `DEADLINE_EXCEEDED`.
///
/// # Shutdown
/// The server takes the connections in the backlog, whatever its cap, and closes the listener.
///
/// | Connection | Result |
/// |---|---|
/// | Request in flight, or sent and not yet read | It gets its whole answer, however slowly the client reads. |
/// | Upload that is silent for 2 s | Its body fails. |
/// | Idle | Closed after 100 ms, or 250 ms if it has had no request yet; over HTTP/2, after a `GOAWAY`. |
/// | Half-sent header | Closed about half a second later. |
/// | Anything left at `stop_timeout`, an endless stream too | Cancelled, and reported as a failure to drain that lists the connections. |
///
/// # Closing a connection
/// Input to a closed socket causes a reset, which would overtake the answer. So a socket stays open
/// until its peer has acknowledged the answer, which only Linux tells, and only for TCP. A peer
/// that may still send (HTTP/2, a WebSocket, an upload that nobody read) then has until it closes
/// or is silent for 2 s, and 30 s at most. In a shutdown, such an upload has 2 s in all.
///
/// A response of unknown length that is cut over HTTP/1.0 ends with a TCP reset. A Unix socket has
/// none, so have a proxy speak HTTP/1.1 there.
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
    limits: Limits,
    drain_timeout: Option<Duration>,
    max_connections: Option<usize>,
    connect_info: bool,
    leave_backlog: bool,
}

impl Default for Server {
    fn default() -> Self {
        Self {
            limits: Limits {
                idle_timeout: IDLE_TIMEOUT,
                max_concurrent_streams: MAX_CONCURRENT_STREAMS,
            },
            drain_timeout: None,
            max_connections: None,
            connect_info: false,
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
    /// It also bounds silence in an upload, other than a gRPC stream: the body fails, and a
    /// handler's 400 becomes 408. Once the server stops, that bound is 2 s.
    ///
    /// # Panics
    /// If `timeout` is zero.
    #[track_caller]
    pub fn idle_timeout(mut self, timeout: Duration) -> Self {
        assert!(!timeout.is_zero(), "the idle timeout of a server must be longer than zero");
        self.limits.idle_timeout = timeout;
        self
    }

    /// Cancels what is still in flight this long after the subsystem began to stop, with a warning
    /// instead of a failure. It has an effect only if shorter than the subsystem's `stop_timeout`.
    pub fn drain_timeout(mut self, timeout: Duration) -> Self {
        self.drain_timeout = Some(timeout);
        self
    }

    /// Serves at most this many connections. A handler that runs on after its client has left
    /// keeps that connection's place.
    ///
    /// At the cap, a warning is logged, once a minute at most, and a new connection waits for the
    /// first of these to close:
    ///
    /// - one that has been idle for 100 ms, or for 1 s in a TLS handshake, or for 2 s over HTTP/2;
    /// - the next to answer a request, unless it is an HTTP/2 connection with a stream open;
    /// - one whose peer has read nothing from its socket for the idle timeout.
    ///
    /// By default, the servers of a process that set no cap share three quarters of its limit on
    /// open files, so that probes and databases keep their descriptors. A server that has no
    /// connection always takes one.
    ///
    /// # Panics
    /// If `cap` is zero.
    #[track_caller]
    pub fn max_connections(mut self, cap: usize) -> Self {
        assert!(cap > 0, "a server must allow at least one connection");
        self.max_connections = Some(cap);
        self
    }

    /// Lets one HTTP/2 connection, such as a gRPC channel, have this many requests in flight. Its
    /// client holds back any more. The default is 10,000.
    ///
    /// A connection with this many handlers whose requests it has cancelled gets 429 for each
    /// further request that changes things.
    ///
    /// # Panics
    /// If `limit` is zero.
    #[track_caller]
    pub fn max_concurrent_streams(mut self, limit: u32) -> Self {
        assert!(limit > 0, "a connection must allow at least one stream");
        self.limits.max_concurrent_streams = limit;
        self
    }

    /// Puts the peer's address in each request, as axum's `ConnectInfo<Listener::Addr>`.
    pub fn connect_info(mut self) -> Self {
        self.connect_info = true;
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
        let service = super::trace::OwnTrace { subsystem: cx.name(), service: prepared(service) };
        let env = cx.env.clone();
        cx.spawn_graceful(TASK, move |stopping| {
            self.run(listener, service, Host::new(Some((env, stopping))))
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
        problem!(WARN, after = debug(&limit), "cancelling the requests that are still in flight");
        Ok(())
    }

    async fn accept<L: Listener, S: HttpService>(self, mut listener: L, service: S, tasks: Tasks) {
        let capacity = self.max_connections.map_or_else(Capacity::shared, Capacity::of);
        let (host, mut warned) = (tasks.host.clone(), None::<Instant>);
        let serve = move |(io, peer): (L::Io, L::Addr), permit: Permit| {
            let name = format!("connection {peer:?}");
            let mut extensions = Extensions::new();
            if self.connect_info {
                extensions.insert(ConnectInfo(peer));
            }
            let connection = Connection {
                permit: Arc::new(permit),
                tasks: tasks.clone(),
                limits: self.limits,
                extensions,
                abandoned: Arc::default(),
            };
            tasks.spawn(name, None, connection::serve::<L>(io, connection, service.clone()));
        };

        let mut waiting = Vec::new();
        loop {
            let accepted = tokio::select! {
                biased;
                () = host.stop_requested() => break,
                accepted = listener::next(&mut listener) => accepted,
            };
            if let Some(permit) = capacity.try_admit() {
                serve(accepted, permit);
                continue;
            }
            if host.may_log() && warned.is_none_or(|at| at.elapsed() >= CAP_WARNING_PERIOD) {
                warned = Some(Instant::now());
                let max_connections = capacity.cap();
                problem!(
                    WARN,
                    max_connections = max_connections,
                    "at the cap on connections, so new ones wait"
                );
            }
            tokio::select! {
                biased;
                () = host.stop_requested() => waiting.push(accepted),
                permit = capacity.admit() => serve(accepted, permit),
            }
        }

        // The port closes before anyone is answered, so a client that comes back is refused at
        // once. Those who waited have their descriptors now, so the cap has nothing to protect.
        if !self.leave_backlog {
            waiting.extend(std::iter::from_fn(|| listener.accept_waiting()).take(MOST_WAITING));
        }
        drop(listener);
        waiting.into_iter().for_each(|accepted| serve(accepted, capacity.admit_over_cap()));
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
