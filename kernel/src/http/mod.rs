//! HTTP on hyper, tower and axum. Needs the `http` feature.
//!
//! [`Web`] serves the routers that subsystems contribute, inside their [`Layers`]. [`serve`] runs a
//! server of a subsystem's own, [`ContextLayer`] binds contexts, and [`Probes`] answers an
//! orchestrator.

mod abandoned;
mod activity;
mod capacity;
mod connection;
mod grpc;
mod layer;
mod listener;
mod probes;
mod request;
mod routes;
mod send_queue;
mod server;
mod socket;
mod stall;
mod tasks;
mod tls;
mod trace;
mod transport;
mod upload;
mod web;
#[cfg(feature = "websocket")]
mod websocket;
mod when_woken;

use crate::boot::lock;

pub use abandoned::cancel_on_disconnect;
pub use layer::{ContextBody, ContextFuture, ContextLayer, ContextService};
pub use listener::Listener;
pub use probes::Probes;
pub use routes::{details, probes};
pub use server::{HttpService, Server, serve};
pub use tls::TlsConfig;
#[cfg(feature = "tls")]
pub use tls::{ClientCertificate, TlsListener, TlsStream};
pub use web::WebConfig;
pub(crate) use web::check_layers;
pub use web::{Layers, Route, Web};
#[cfg(feature = "websocket")]
pub use websocket::websocket;
