//! Health and HTTP, over real sockets on the loopback interface.

mod checks;
mod client;
mod context;
mod drain;
mod fixture;
mod health;
mod probes;
mod serving;
mod websocket;
