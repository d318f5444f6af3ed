//! Our settings, with their defaults. `ORDERS_DB__PATH` sets `db.path`, and so on.

use std::net::{Ipv4Addr, SocketAddr};
use std::num::NonZeroU32;
use std::path::PathBuf;
use std::time::Duration;

use kernel::config::invalid;
use kernel::prelude::*;
use schemars::JsonSchema;
use serde::Deserialize;

#[config(validate = Config::validate)]
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Config {
    pub db: Db,
    pub events: Events,
    pub graph: Graph,
    pub http: Http,
    pub memory: Memory,
}

impl Config {
    fn validate(&self) -> kernel::Result<()> {
        if self.memory.budget_bytes < self.memory.max_body_bytes {
            return Err(invalid("memory.budget_bytes", "must be at least `memory.max_body_bytes`"));
        }
        if self.db.path.to_str().is_some_and(is_temporary) {
            return Err(invalid("db.path", "must be a path on disk"));
        }
        for (key, duration) in [
            ("events.poll_interval", self.events.poll_interval),
            ("graph.refresh_interval", self.graph.refresh_interval),
            ("memory.body_timeout", self.memory.body_timeout),
        ] {
            if duration.is_zero() {
                return Err(invalid(key, "must be more than zero"));
            }
        }
        Ok(())
    }
}

/// Whether SQLite takes this name, or `file:` URI, for a database that is gone when it is closed.
fn is_temporary(name: &str) -> bool {
    let Some(uri) = name.strip_prefix("file:") else { return matches!(name, "" | ":memory:") };
    let mut parts = uri.split(['?', '&', '#']);
    matches!(parts.next(), Some("" | ":memory:"))
        || parts.any(|option| matches!(option, "mode=memory" | "vfs=memdb"))
}

#[derive(Deserialize, JsonSchema)]
#[serde(default)]
pub struct Db {
    /// The SQLite database. It is created if it is missing.
    pub path: PathBuf,
}

impl Default for Db {
    fn default() -> Self {
        Self { path: "orders.db".into() }
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(default)]
pub struct Events {
    /// How often to look for events that another process stored.
    pub poll_interval: Duration,
}

impl Default for Events {
    fn default() -> Self {
        Self { poll_interval: Duration::from_millis(200) }
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(default)]
pub struct Graph {
    /// Whether to keep the "bought together" index.
    pub enabled: bool,
    /// Where the index is kept between runs. By default `db.path` with `.graph` added.
    pub index_path: Option<PathBuf>,
    /// How often the index takes in new orders.
    pub refresh_interval: Duration,
}

impl Default for Graph {
    fn default() -> Self {
        Self { enabled: true, index_path: None, refresh_interval: Duration::from_secs(1) }
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(default)]
pub struct Http {
    /// The address that the API listens on.
    pub addr: SocketAddr,
}

impl Default for Http {
    fn default() -> Self {
        Self { addr: (Ipv4Addr::LOCALHOST, 8080).into() }
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(default)]
pub struct Memory {
    /// The memory for all request bodies in flight together.
    pub budget_bytes: NonZeroU32,
    /// The largest request body.
    pub max_body_bytes: NonZeroU32,
    /// How long a client may hold its share of the budget while it sends a body.
    pub body_timeout: Duration,
}

impl Default for Memory {
    fn default() -> Self {
        Self {
            budget_bytes: const { NonZeroU32::new(16 << 20).unwrap() },
            max_body_bytes: const { NonZeroU32::new(64 << 10).unwrap() },
            body_timeout: Duration::from_secs(5),
        }
    }
}
