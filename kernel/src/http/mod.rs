//! HTTP on hyper, tower and axum: a server whose connections belong to a subsystem, a layer that
//! binds contexts, and routes for probes.

mod activity;
mod capacity;
mod connection;
mod layer;
mod listener;
mod probes;
mod routes;
mod server;
mod socket;
mod stall;
mod tasks;
#[cfg(feature = "websocket")]
mod websocket;

pub use layer::{ContextBody, ContextFuture, ContextLayer, ContextService};
pub use listener::Listener;
pub use probes::Probes;
pub use routes::{details, probes};
pub use server::{HttpService, Server, serve};
#[cfg(feature = "websocket")]
pub use websocket::websocket;
