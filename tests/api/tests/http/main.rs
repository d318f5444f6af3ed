//! Health and HTTP, over real sockets on the loopback interface.

mod abandoned;
mod alone;
mod capacity;
mod checks;
mod client;
mod closing;
mod context;
mod drain;
mod fixture;
mod frames;
mod health;
mod probes;
mod serving;
mod slow_peers;
mod traces;
#[cfg(target_os = "linux")]
mod transport;
mod web;
mod websocket;
