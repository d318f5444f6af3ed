//! The service's own settings.

use std::collections::{BTreeMap, HashMap};
use std::time::Duration;

use kernel::config::{ConfigPath, invalid};
use kernel::prelude::*;
use secrecy::{ExposeSecret, SecretString};

use crate::tenant::Tenant;

#[config(validate = Self::check)]
#[derive(serde::Deserialize)]
pub struct Config {
    /// The folder of the tenants' files.
    pub data: ConfigPath,
    /// How long a note is kept.
    pub retention: Option<Duration>,
    /// The known tenants, each with its bearer token.
    #[serde(default)]
    pub tokens: Reloadable<BTreeMap<Tenant, SecretString>>,
}

impl Config {
    fn check(&self) -> kernel::Result<()> {
        let tokens = self.tokens.get();
        let mut owners = HashMap::new();
        for (tenant, token) in tokens.iter() {
            let (key, token) = (format!("tokens.{tenant}"), token.expose_secret());
            if token.len() < 16 || !token.bytes().all(|byte| byte.is_ascii_graphic()) {
                return Err(invalid(&key, "must be 16 or more ASCII characters, with no spaces"));
            }
            if let Some(other) = owners.insert(token, tenant) {
                return Err(invalid(&key, format!("must differ from `tokens.{other}`")));
            }
        }
        Ok(())
    }
}
