//! Who the tenants are, and the one way to open them.

use std::collections::BTreeMap;
use std::fmt;

use anyhow::ensure;
use kernel::prelude::*;
use kernel::{Keyed, Lease};
use secrecy::{ExposeSecret, SecretString};
use subtle::ConstantTimeEq;
use tokio::sync::broadcast;

use crate::config::Config;
use crate::store::Store;

/// A name that is safe in a file's name, also where the file system ignores case.
#[kernel::key]
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash, serde::Deserialize, serde::Serialize)]
#[serde(try_from = "String")]
pub struct Tenant(String);

impl TryFrom<String> for Tenant {
    type Error = &'static str;

    fn try_from(name: String) -> Result<Self, Self::Error> {
        let is_safe = |byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-' | b'_');
        if (1..=64).contains(&name.len()) && name.bytes().all(is_safe) {
            Ok(Self(name))
        } else {
            Err("a tenant's name has 1 to 64 of a-z, 0-9, `-` and `_`")
        }
    }
}

impl fmt::Display for Tenant {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

pub struct Directory {
    keys: Keyed<Tenant>,
    tokens: Reloadable<BTreeMap<Tenant, SecretString>>,
    writes: broadcast::Sender<Tenant>,
}

#[subsystem]
impl Directory {
    fn new(keys: Keyed<Tenant>, config: &Config) -> Self {
        Self { keys, tokens: config.tokens.clone(), writes: broadcast::Sender::new(1024) }
    }

    pub fn admits(&self, tenant: &Tenant, token: &str) -> bool {
        let is_it = |own: &SecretString| own.expose_secret().as_bytes().ct_eq(token.as_bytes());
        self.tokens.get().get(tenant).is_some_and(|own| is_it(own).into())
    }

    pub async fn open(&self, tenant: &Tenant) -> kernel::Result<Lease<Tenant>> {
        ensure!(self.tokens.get().contains_key(tenant), "`{tenant}` is not in `tokens`");
        Ok(self.keys.open(tenant.clone()).await?)
    }

    /// Stores a note, and wakes the forwarders.
    pub async fn write(&self, tenant: &Tenant, text: &str) -> kernel::Result<i64> {
        let id = self.open(tenant).await?.get::<Store>().add(text).await?;
        let _unless_no_webhooks = self.writes.send(tenant.clone());
        Ok(id)
    }

    /// The tenant of each write from now on.
    pub fn writes(&self) -> broadcast::Receiver<Tenant> {
        self.writes.subscribe()
    }
}
