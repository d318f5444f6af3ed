//! `Web`: one server for the routers of all subsystems.
//!
//! `Web` is never rebuilt. When a contributor restarts, only that contributor's routers are taken
//! down and replaced, so the socket, the connections and all other routes go on as they were.

mod config;
mod endpoint;
mod exchange;
mod grpc;
mod handling;
mod layers;
#[cfg(feature = "prometheus")]
mod metrics;
mod mount;
mod outline;
mod plan;
mod probes;
mod route;
mod routing;
#[cfg(feature = "websocket")]
mod sessions;
mod sockets;
mod table;

use std::any::type_name;
use std::marker::PhantomData;
use std::net::SocketAddr;

use axum::Router;
use kernel_core::{Edge, Group};

pub use self::config::WebConfig;
pub use self::layers::Layers;
pub(crate) use self::plan::check_layers;
use self::probes::ProbeRoutes;
pub use self::route::Route;
use self::routing::{Routed, Routing};
#[cfg(feature = "websocket")]
pub(super) use self::sessions::Sessions;
use crate::inject::parameter::Inject;
use crate::{Result, Start};

/// Serves every contributed `axum::Router` on one port, over HTTP/1 and HTTP/2, and drains at
/// shutdown. It is in a plan only if [`with`](crate::Builder::with) or a selection asks for it.
///
/// ```no_run
/// use axum::{Router, routing::get};
/// use kernel::prelude::*;
///
/// struct Greeter;
///
/// #[subsystem]
/// impl Greeter {
///     fn new() -> Self {
///         Self
///     }
///
///     #[contribute]
///     fn routes(&self) -> Router {
///         Router::new().route("/", get(async || "hello"))
///     }
/// }
///
/// fn main() -> ExitCode {
///     Kernel::builder().with::<kernel::http::Web>().main()
/// }
/// ```
///
/// A handler sees its contributor's contexts, and has ended, with all that it forked, before that
/// contributor's tasks are stopped. axum's `ConnectInfo<SocketAddr>` works on TCP. When `when` or
/// `without` leave every router out, no port is opened. A plan that has a router and no `Web` is an
/// error, except for a job or a selection.
///
/// # Routing
/// Requests are matched as if the routers had been merged, and no answer depends on their order. A
/// layer on a router covers that router alone; [`Layers`] cover all. With several routers:
///
/// | Request | Goes to |
/// |---|---|
/// | A path that no router has | The one fallback. With none, it gets 404 and meets no router's layers. |
/// | A method that its path lacks | The router that has the path. If several have it, it gets 405 and meets no router's layers. |
/// | A CORS preflight | The path's handler for `OPTIONS`, or else the router that has the method it asks about. |
///
/// Two routers clash if they have the same method on one path, paths that axum cannot tell apart, or a
/// fallback each. That fails the boot, or the restart that brought the clash. axum reports a clash
/// only by a panic, which is caught: under `boot` and `run` the panic hook prints it as well, and with
/// `panic = "abort"` it ends the process.
///
/// tonic gives its router a fallback. So among several fallbacks, that of a router which has nothing
/// but gRPC services is dropped, unless `fallback_service` set it. An unknown gRPC call gets
/// `UNIMPLEMENTED` either way, and a plain request that reaches tonic's fallback gets 404.
///
/// # Restarts
/// While a contributor restarts, requests for its routes wait and all others are served. An optional
/// contributor that has never started has no routes yet.
///
/// # Settings
/// | `[http]` key | Default | Does |
/// |---|---|---|
/// | `addr` | `"127.0.0.1:8080"` | Where to listen, unless systemd has passed a socket |
/// | `host`, `port` | none | Replace that part of `addr`, unless a higher source sets `addr` |
/// | `idle_timeout` | `"75s"` | See [`Server::idle_timeout`](super::Server::idle_timeout) |
/// | `max_connections` | by the limit on open files | See [`Server::max_connections`](super::Server::max_connections). It counts for each socket. |
/// | `max_concurrent_streams` | `10000` | See [`Server::max_concurrent_streams`](super::Server::max_concurrent_streams) |
/// | `drain_timeout` | none | In a stop or a restart, cancels requests after this long |
/// | `stream_timeout` | `"1s"` | In a stop or a restart, ends a [stream](#streams) that has been silent for this long |
/// | `restart_wait` | `"5s"` | For this long after a contributor went down, its requests wait. Then they get 503. |
/// | `tls` | none | A table with the keys of [`TlsConfig`](super::TlsConfig). Every socket then serves only TLS. |
///
/// Connections, and handlers whose client leaves, are treated as under [`serve`](super::serve).
///
/// # Streams
/// A gRPC stream in either direction, a response of type `text/event-stream` and a WebSocket session
/// need never end. So a shutdown, or a restart of their contributor, ends them without a failure:
///
/// - after `stream_timeout` in which nothing was sent, or the client read nothing;
/// - a second before `stop_timeout`, or a fifth of it if that is less;
/// - in a restart, after half of `restart_wait`.
///
/// A gRPC client then gets `UNAVAILABLE`, and an event stream breaks off. A session is first asked to
/// stop, and then dropped. Any other request gets until `drain_timeout`, or else `stop_timeout`.
///
/// A body that is cut never passes for whole. An HTTP/1.1 connection closes with no last chunk, an
/// HTTP/2 stream is reset, and a task that was handed an upload reads an error.
///
/// # Sockets from systemd
/// On Linux, `Web` serves the passed sockets that are named `http`. If there is none, it serves those
/// that have no `FileDescriptorName=`, and if there is none of those either, it binds `addr`. It
/// leaves the backlog of a passed socket to the next process. No child process inherits one.
#[derive(Debug)]
pub struct Web {
    local_addr: Option<SocketAddr>,
}

#[crate::subsystem(crate = crate, unregistered, on_demand, phase = Runtime)]
impl Web {
    async fn new(
        config: &WebConfig,
        _: Live<Router>,
        _: Live<Layers>,
        cx: &Start<Self>,
    ) -> Result<Self> {
        let plan = &cx.env.graph.plan;
        let probes =
            cx.env.graph.settings.probes_on_web.then(|| ProbeRoutes::new(cx.handle().clone()));
        if probes.is_none() && plan::every_router_is_left_out(plan) {
            cx.handle().log_with(|| {
                tracing::info!("not listening, since every subsystem with routes is left out")
            });
            return Ok(Self { local_addr: None });
        }
        #[cfg(feature = "prometheus")]
        metrics::describe();
        let sockets = sockets::open(&config.address()).await?;
        let routing = Routing::new(config.clone(), plan::layers_from(plan), probes, cx.stopping());
        cx.env.collect_live(&routing)?;
        let mut local_addr = None;
        for socket in sockets {
            local_addr = local_addr.or(socket.serve(cx, config, Routed(routing.clone()))?);
        }
        cx.spawn("end streams", routing.end_streams(cx.env.clone()));
        Ok(Self { local_addr })
    }
}

impl Web {
    /// The address that it listens on, which is how a test learns the port after asking for port 0.
    ///
    /// `None` if it listens only on Unix sockets from systemd, or on nothing because every
    /// contributor is left out of the plan.
    ///
    /// ```standalone_crate
    /// use kernel::http::Web;
    /// use kernel::prelude::*;
    ///
    /// # #[tokio::main] async fn main() -> kernel::Result<()> {
    /// let app = Kernel::builder().with::<Web>().set("http.addr", "127.0.0.1:0").boot().await?;
    /// let address = app.enter(async { Web::current().local_addr() }).await.unwrap();
    /// assert_ne!(address.port(), 0);
    /// # Ok(app.shutdown().await?) }
    /// ```
    pub fn local_addr(&self) -> Option<SocketAddr> {
        self.local_addr
    }
}

/// The parameter that makes `Web` the collector of `T`, and lets it outlive the contributors.
struct Live<T>(PhantomData<T>);

impl<T: 'static> Inject<'_, Web> for Live<T> {
    const EDGE: Edge = Edge::CollectsLive(|| Group::of::<T>(type_name::<T>()));

    fn inject(_: &Start<Web>) -> Self {
        Self(PhantomData)
    }
}
