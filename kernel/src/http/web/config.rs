//! The `[http]` section.

use std::net::SocketAddr;
use std::time::Duration;

use crate::config::invalid;
use crate::http::server::{IDLE_TIMEOUT, MAX_CONCURRENT_STREAMS, Server};

/// The HTTP server.
#[crate::config(crate = crate, unregistered, section = "http", validate = WebConfig::validate)]
#[derive(Clone, serde::Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(default)]
pub(super) struct WebConfig {
    /// The host and port to listen on, unless systemd has passed a socket.
    pub(super) addr: String,
    /// Closes a connection that has had no request in flight, or a silent upload, for this long.
    idle_timeout: Duration,
    /// The cap on connections. By default, three quarters of the limit on open files.
    max_connections: Option<usize>,
    /// How many requests one HTTP/2 connection may have in flight.
    max_concurrent_streams: u32,
    /// In a shutdown or a restart, cancels the requests that are left after this long.
    pub(super) drain_timeout: Option<Duration>,
    /// In a shutdown or a restart, ends a stream that has been silent for this long.
    pub(super) stream_timeout: Duration,
    /// For this long after a subsystem went down, requests for its routes wait for it.
    pub(super) restart_wait: Duration,
}

impl Default for WebConfig {
    fn default() -> Self {
        Self {
            addr: "127.0.0.1:8080".to_owned(),
            idle_timeout: IDLE_TIMEOUT,
            max_connections: None,
            max_concurrent_streams: MAX_CONCURRENT_STREAMS,
            drain_timeout: None,
            stream_timeout: Duration::from_secs(1),
            restart_wait: Duration::from_secs(5),
        }
    }
}

impl WebConfig {
    fn validate(&self) -> crate::Result<()> {
        if !is_host_and_port(&self.addr) {
            let expected = r#"expected a host and a port, such as "0.0.0.0:8080" or "[::1]:8080""#;
            Err(invalid("addr", expected))
        } else if self.idle_timeout.is_zero() {
            Err(invalid("idle_timeout", "must be longer than zero"))
        } else if self.max_connections == Some(0) {
            Err(invalid("max_connections", "must be at least 1"))
        } else if self.max_concurrent_streams == 0 {
            Err(invalid("max_concurrent_streams", "must be at least 1"))
        } else {
            Ok(())
        }
    }

    pub(super) fn server(&self) -> Server {
        let mut server = Server::new()
            .idle_timeout(self.idle_timeout)
            .max_concurrent_streams(self.max_concurrent_streams)
            .connect_info();
        if let Some(cap) = self.max_connections {
            server = server.max_connections(cap);
        }
        if let Some(timeout) = self.drain_timeout {
            server = server.drain_timeout(timeout);
        }
        server
    }
}

/// Goes by the form alone, so that checking a config needs no resolver.
fn is_host_and_port(addr: &str) -> bool {
    let is_name = |host: &str| {
        host.contains(|c: char| c.is_ascii_alphabetic())
            && host.chars().all(|c| c.is_ascii_alphanumeric() || "-._".contains(c))
    };
    addr.parse::<SocketAddr>().is_ok()
        || addr
            .split_once(':')
            .is_some_and(|(host, port)| is_name(host) && port.parse::<u16>().is_ok())
}
