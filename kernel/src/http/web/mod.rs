//! `Web`: one server for the routers of all subsystems.
//!
//! `Web` is never rebuilt. When a contributor restarts, only that contributor's routers are taken
//! down and replaced, so the socket, the connections and all other routes go on as they were.

// Rooms, lowest first: `config`, `sockets`, `grpc`, `outline`, `exchange`, `sessions`, `mount`, `table`, `routing`.

mod config;
mod exchange;
mod grpc;
mod mount;
mod outline;
mod routing;
#[cfg(feature = "websocket")]
mod sessions;
mod sockets;
mod table;

use std::any::{TypeId, type_name};
use std::net::SocketAddr;

use axum::Router;
use kernel_core::{Descriptor, Edge, Group, Plan};

use self::config::WebConfig;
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
/// A handler sees its contributor's contexts, and has ended before that contributor's tasks are
/// stopped. While a contributor restarts, requests for its routes wait and all others are served.
/// Two routers that clash fail the boot.
///
/// | `[http]` key | Default | Does |
/// |---|---|---|
/// | `addr` | `"127.0.0.1:8080"` | Where to listen, unless systemd has passed a socket |
/// | `idle_timeout` | `"75s"` | See [`Server::idle_timeout`](super::Server::idle_timeout) |
/// | `max_connections` | by the limit on open files | See [`Server::max_connections`](super::Server::max_connections) |
/// | `drain_timeout` | none | In a stop or a restart, cancels requests after this long |
/// | `stream_timeout` | `"250ms"` | In a stop or a restart, ends gRPC streams, server-sent events and WebSockets after this long |
/// | `restart_wait` | `"5s"` | For this long after a contributor went down, its requests wait. Then they get 503. |
#[derive(Debug)]
pub struct Web {
    local_addr: Option<SocketAddr>,
}

#[crate::subsystem(crate = crate, unregistered, on_demand, phase = Runtime)]
impl Web {
    async fn new(config: &WebConfig, _: Routers, cx: &Start<Self>) -> Result<Self> {
        if every_contributor_is_left_out(&cx.env.graph.plan) {
            cx.handle().log_with(|| {
                tracing::info!("not listening, since every subsystem with routes is left out")
            });
            return Ok(Self { local_addr: None });
        }
        let sockets = sockets::open(&config.addr).await?;
        let routing = Routing::new(config.clone(), cx.stopping());
        cx.env.collect_live(&routing)?;
        let mut local_addr = None;
        for socket in sockets {
            local_addr =
                local_addr.or(socket.serve(cx, config.server(), Routed(routing.clone()))?);
        }
        cx.spawn("end streams", routing.end_streams());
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

/// The parameter that makes `Web` the collector of routers, and lets it outlive their contributors.
struct Routers;

impl Inject<'_, Web> for Routers {
    const EDGE: Edge =
        Edge::CollectsLive(|| Group::of::<Router>(type_name::<Router>()));

    fn inject(_: &Start<Web>) -> Self {
        Self
    }
}

/// A process whose roles have no routes needs no port.
fn every_contributor_is_left_out(plan: &Plan) -> bool {
    let has_routes =
        |node: &Descriptor| node.contributed().any(|group| (group.id)() == TypeId::of::<Router>());
    let is_left_out = |node: &Descriptor| plan.left_out().iter().any(|out| out.name() == node.name);
    !plan.nodes().iter().any(|node| has_routes(node.descriptor))
        && plan.known_subsystems().iter().any(|node| has_routes(node) && is_left_out(node))
}
