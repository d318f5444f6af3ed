//! The `[http]` section.

use std::net::{Ipv6Addr, SocketAddr};
use std::time::Duration;

use crate::config::{Ranked, invalid};
use crate::http::TlsConfig;
use crate::http::server::{IDLE_TIMEOUT, MAX_CONCURRENT_STREAMS, Server};

/// The HTTP server.
#[crate::config(crate = crate, unregistered, section = "http", validate = WebConfig::validate)]
#[derive(Clone, Debug, serde::Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(default)]
pub struct WebConfig {
    /// The host and port to listen on, unless systemd has passed a socket.
    #[cfg_attr(feature = "schema", schemars(with = "String"))]
    addr: Ranked<String>,
    /// Replaces the host in `addr`, unless a source that wins over this one sets `addr`.
    #[cfg_attr(feature = "schema", schemars(with = "Option<String>"))]
    host: Option<Ranked<String>>,
    /// Replaces the port in `addr`, unless a source that wins over this one sets `addr`.
    #[cfg_attr(feature = "schema", schemars(with = "Option<u16>"))]
    port: Option<Ranked<u16>>,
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
    /// If set, only TLS is served. It needs the feature `tls`.
    pub(super) tls: Option<TlsConfig>,
}

impl Default for WebConfig {
    fn default() -> Self {
        Self {
            addr: Ranked { rank: 0, value: "127.0.0.1:8080".to_owned() },
            host: None,
            port: None,
            idle_timeout: IDLE_TIMEOUT,
            max_connections: None,
            max_concurrent_streams: MAX_CONCURRENT_STREAMS,
            drain_timeout: None,
            stream_timeout: Duration::from_secs(1),
            restart_wait: Duration::from_secs(5),
            tls: None,
        }
    }
}

impl WebConfig {
    fn validate(&self) -> crate::Result<()> {
        if !is_host_and_port(&self.addr.value) {
            let expected = r#"expected a host and a port, such as "0.0.0.0:8080" or "[::1]:8080""#;
            Err(invalid("addr", expected))
        } else if !is_host_and_port(&self.address()) {
            Err(invalid("host", r#"expected a name or an IP address alone, such as "0.0.0.0""#))
        } else if self.idle_timeout.is_zero() {
            Err(invalid("idle_timeout", "must be longer than zero"))
        } else if self.max_connections == Some(0) {
            Err(invalid("max_connections", "must be at least 1"))
        } else if self.max_concurrent_streams == 0 {
            Err(invalid("max_concurrent_streams", "must be at least 1"))
        } else {
            self.tls.as_ref().map_or(Ok(()), |tls| tls.validate("tls"))
        }
    }

    /// `addr`, with `host` and `port` in it.
    pub(super) fn address(&self) -> String {
        let Ranked { rank, value } = &self.addr;
        let (host, port) = value.rsplit_once(':').unwrap_or_default();
        let own_host = self.host.as_ref().filter(|own| own.rank >= *rank);
        let own_port = self.port.as_ref().filter(|own| own.rank >= *rank);
        let host = own_host.map_or(host, |own| own.value.trim());
        let port = own_port.map_or(port.to_owned(), |own| own.value.to_string());
        match host.parse::<Ipv6Addr>() {
            Ok(_) => format!("[{host}]:{port}"),
            Err(_) => format!("{host}:{port}"),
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
