//! Serves every route group over HTTP. Selecting it alone gives the API role.

use std::io::Write;
use std::net::SocketAddr;

use anyhow::Context as _;
use axum::Router;
use axum::extract::DefaultBodyLimit;
use axum::http::StatusCode;
use axum::middleware::from_fn_with_state;
use kernel::prelude::*;
use tokio::net::TcpListener;

use crate::config::Config;
use crate::memory::{self, Budget, Memory};
use crate::problem::Problem;

/// Collecting the routes puts it after them: it is the last up and the first down.
///
/// It is not `kernel::http::Web`, because it binds early.
#[subsystem(phase = Runtime, depends_on = [Config, Memory], collects = [Router])]
#[derive(Providers)]
pub struct Transport {
    /// The address that was bound, which tells the port when the config asked for port 0.
    #[provide]
    addr: SocketAddr,
    listener: Option<TcpListener>,
}

impl Lifecycle for Transport {
    /// Binds here, so that a port in use fails the boot before anything has started.
    async fn initialize(cx: &Init<Self>) -> kernel::Result<Self> {
        let listener = TcpListener::bind(cx.of::<Config>().http.addr).await;
        let listener = listener.context("cannot listen on `http.addr` (ORDERS_HTTP__ADDR)")?;
        Ok(Self { addr: listener.local_addr()?, listener: Some(listener) })
    }

    async fn start(&mut self, cx: &Start<Self>) -> kernel::Result<()> {
        let router = (cx.collect::<Router>().into_iter())
            .fold(Router::new(), Router::merge)
            .fallback(async || Problem::not_found("no such route"))
            .method_not_allowed_fallback(async || {
                Problem::new(StatusCode::METHOD_NOT_ALLOWED, "this route takes another method")
            })
            // `admit` enforces the configured limit in place of axum's fixed one.
            .layer(DefaultBodyLimit::disable())
            .layer(from_fn_with_state(cx.get::<Budget>(), memory::admit))
            .merge(kernel::http::probes(cx.handle()));
        kernel::http::serve(cx, self.listener.take().context("started twice")?, router);

        // On stdout at any log level, for whoever started us. Unlike `println!`, never a panic.
        let _ = writeln!(std::io::stdout(), "listening on http://{}", self.addr);
        Ok(())
    }
}
