//! The builder's methods that name the sources of configuration.

use std::ffi::OsString;
use std::path::PathBuf;

use super::Builder;

impl Builder {
    /// Reads a TOML file, over the files named before it. It is an error if it is missing.
    ///
    /// ```no_run
    /// # use kernel::prelude::*;
    /// Kernel::builder()
    ///     .config_file("/etc/shop/shop.toml")
    ///     .optional_config_file("local.toml")
    ///     .profile("staging")
    ///     .main();
    /// ```
    pub fn config_file(mut self, path: impl Into<PathBuf>) -> Self {
        self.sources.files.push((path.into(), true));
        self
    }

    /// Like [`config_file`](Self::config_file), but the file may be missing. One that exists and
    /// cannot be read is still an error.
    pub fn optional_config_file(mut self, path: impl Into<PathBuf>) -> Self {
        self.sources.files.push((path.into(), false));
        self
    }

    /// Forgets the files named so far, such as the one that `Kernel::service` names.
    pub fn without_config_files(mut self) -> Self {
        self.sources.files.clear();
        self
    }

    /// Reads `app.NAME.toml`, if it exists, directly over each `app.toml`. A profile that has no
    /// file at all is a warning.
    pub fn profile(mut self, name: impl Into<String>) -> Self {
        self.sources.profile = Some(name.into());
        self
    }

    /// Reads environment variables over the files. With `"APP"`, `APP_DB__URL` sets `db.url`, and
    /// `APP_DB__URL_FILE` names a file that holds it. Without a prefix, no variable is read.
    pub fn env_prefix(mut self, prefix: impl Into<String>) -> Self {
        let mut prefix = prefix.into();
        if !prefix.is_empty() && !prefix.ends_with('_') {
            prefix.push('_');
        }
        self.sources.prefix = Some(prefix);
        self
    }

    /// Reads these variables in place of the process's, so that tests can run in parallel. The
    /// names include the [prefix](Self::env_prefix). Calls add up.
    ///
    /// ```standalone_crate
    /// # use kernel::prelude::*;
    /// # #[config(section = "db")]
    /// # #[derive(serde::Deserialize)]
    /// # struct DbConfig { pool: u32 }
    /// let builder = Kernel::builder().env_prefix("SHOP").env_vars([("SHOP_DB__POOL", "8")]);
    /// assert!(builder.check().is_ok());
    /// ```
    pub fn env_vars(
        mut self,
        variables: impl IntoIterator<Item = (impl Into<OsString>, impl Into<OsString>)>,
    ) -> Self {
        let variables = variables.into_iter().map(|(name, value)| (name.into(), value.into()));
        self.sources.variables.get_or_insert_default().extend(variables);
        self
    }

    /// Sets a key such as `db.url` over every other source. The value is text, converted as a
    /// variable's is. The last call for a key counts. A part of the key may be quoted as in TOML:
    /// `hosts."eu.example.org".port`.
    ///
    /// ```standalone_crate
    /// # use kernel::prelude::*;
    /// # #[config(section = "db")]
    /// # #[derive(serde::Deserialize)]
    /// # struct DbConfig { pool: u32 }
    /// # #[tokio::main]
    /// # async fn main() -> kernel::Result<()> {
    /// let pool = Kernel::builder().set("db.pool", 8).run(async { Ok(DbConfig::current().pool) });
    /// assert_eq!(pool.await?, 8);
    /// # Ok(())
    /// # }
    /// ```
    pub fn set(mut self, key: impl Into<String>, value: impl ToString) -> Self {
        self.sources.overrides.push((key.into(), value.to_string()));
        self
    }

    /// Makes an unknown key an error instead of a warning. A variable that only shares the prefix
    /// is still no error.
    ///
    /// ```standalone_crate
    /// # use kernel::prelude::*;
    /// # #[config(section = "db")]
    /// # #[derive(serde::Deserialize)]
    /// # struct DbConfig { pool: u32 }
    /// let builder = Kernel::builder().set("db.pool", 8).set("db.poll", 1);
    /// assert!(builder.check().is_ok());
    /// assert!(builder.strict_config().check().is_err());
    /// ```
    pub fn strict_config(mut self) -> Self {
        self.sources.strict = true;
        self
    }
}
