//! Every setting. The doc comments become the output of `jobs config reference`.

use std::num::{NonZeroU16, NonZeroUsize};
use std::time::Duration;

use anyhow::ensure;
use kernel::config::invalid;
use kernel::prelude::*;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use sqlx::postgres::PgConnectOptions;

#[config(validate = Roles::validate)]
#[derive(Deserialize, JsonSchema)]
#[serde(default)]
pub struct Roles {
    /// What this process does.
    roles: Vec<Role>,
}

#[derive(Deserialize, Serialize, JsonSchema, PartialEq)]
#[serde(rename_all = "lowercase")]
enum Role {
    Api,
    Worker,
}

impl Default for Roles {
    fn default() -> Self {
        Self { roles: vec![Role::Api, Role::Worker] }
    }
}

impl Roles {
    pub fn api(&self) -> bool {
        self.roles.contains(&Role::Api)
    }

    pub fn worker(&self) -> bool {
        self.roles.contains(&Role::Worker)
    }

    fn validate(&self) -> kernel::Result<()> {
        ensure!(!self.roles.is_empty(), invalid("roles", "must have at least one role"));
        Ok(())
    }
}

#[config(section = "db", validate = DbConfig::validate)]
#[derive(Deserialize, JsonSchema)]
pub struct DbConfig {
    /// A `postgres://` URL.
    pub url: String,
    /// The most connections in the pool. A worker has one more, for the leader's lock.
    #[serde(default = "ten")]
    pub connections: NonZeroU16,
    /// The time for one statement. Migrations have no limit.
    #[serde(default = "five_seconds")]
    pub timeout: Duration,
}

fn five_seconds() -> Duration {
    Duration::from_secs(5)
}

fn ten() -> NonZeroU16 {
    NonZeroU16::new(10).unwrap()
}

impl DbConfig {
    fn validate(&self) -> kernel::Result<()> {
        let allowed = Duration::from_millis(1)..=Duration::from_hours(24);
        ensure!(allowed.contains(&self.timeout), invalid("timeout", "must be from 1ms to 24h"));
        self.url.parse::<PgConnectOptions>().map(drop).map_err(|error| invalid("url", error))
    }
}

#[config(section = "api", validate = ApiConfig::validate)]
#[derive(Deserialize, JsonSchema)]
pub struct ApiConfig {
    /// The bearer token of gRPC clients. Only the role `api` needs it.
    pub token: String,
}

impl ApiConfig {
    fn validate(&self) -> kernel::Result<()> {
        ensure!(!self.token.is_empty(), invalid("token", "must not be empty"));
        Ok(())
    }
}

#[config(section = "worker", validate = WorkerConfig::validate)]
#[derive(Clone, Deserialize, JsonSchema)]
#[serde(default)]
pub struct WorkerConfig {
    /// How many jobs this process works on at once, and how many threads hash.
    pub slots: NonZeroUsize,
    /// How often an idle worker looks for work.
    pub poll: Duration,
    /// The time for one attempt. After it, any worker may take the job back.
    pub lease: Duration,
    /// A job has failed after this many attempts.
    pub attempts: NonZeroU16,
    /// The wait before the second attempt. It doubles with each further one, up to an hour.
    pub backoff: Duration,
    /// How long a finished job is kept, and with it its key.
    pub keep: Duration,
    /// How often the leader deletes the jobs that are no longer kept.
    pub prune_every: Duration,
}

impl Default for WorkerConfig {
    fn default() -> Self {
        Self {
            slots: NonZeroUsize::new(4).unwrap(),
            poll: Duration::from_millis(500),
            lease: Duration::from_secs(30),
            attempts: NonZeroU16::new(5).unwrap(),
            backoff: Duration::from_secs(1),
            keep: Duration::from_hours(7 * 24),
            prune_every: Duration::from_mins(10),
        }
    }
}

impl WorkerConfig {
    fn validate(&self) -> kernel::Result<()> {
        for (key, time) in
            [("poll", self.poll), ("lease", self.lease), ("prune_every", self.prune_every)]
        {
            ensure!(!time.is_zero(), invalid(key, "must be longer than zero"));
        }
        Ok(())
    }
}

#[config(section = "notify", validate = NotifyConfig::validate)]
#[derive(Deserialize, JsonSchema)]
pub struct NotifyConfig {
    /// An `http://` URL to which each finished job is posted. Without one, it is logged.
    pub webhook: Option<String>,
}

impl NotifyConfig {
    pub fn posts(&self) -> bool {
        self.webhook.is_some()
    }

    pub fn logs(&self) -> bool {
        !self.posts()
    }

    fn validate(&self) -> kernel::Result<()> {
        let usable = |url: &str| reqwest::Url::parse(url).is_ok_and(|url| url.scheme() == "http");
        ensure!(
            self.webhook.as_deref().is_none_or(usable),
            invalid("webhook", "must be an HTTP URL")
        );
        Ok(())
    }
}
