//! The builder's methods that name the sources of configuration.

use std::ffi::OsString;
use std::path::PathBuf;

use kernel_core::{Kind, Node};

use super::Builder;
use crate::config::FileKind;

impl Builder {
    /// Reads a file, over the files named before it, and in place of the one that `Kernel::service`
    /// names. It is an error if it is missing.
    ///
    /// The extension gives the [format](mod@crate::config#files): `.yaml` or `.yml` (feature `yaml`),
    /// `.json` (feature `json`), and otherwise TOML.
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
        self.sources.add_file(path.into(), FileKind::Required);
        self
    }

    /// Reads a file over the files named before it, if it is there. One that exists and cannot be
    /// read is an error, and so is one that was read before and is gone at a reload.
    pub fn optional_config_file(mut self, path: impl Into<PathBuf>) -> Self {
        self.sources.add_file(path.into(), FileKind::Optional);
        self
    }

    /// Forgets the config files named so far, such as the one that `Kernel::service` names.
    pub fn without_config_files(mut self) -> Self {
        self.sources.clear_files();
        self
    }

    /// Reads `app.NAME.toml`, if it exists, directly over each `app.toml`, and likewise for any other
    /// extension. A profile that has no file at all is an error.
    ///
    /// The variable of [`profile_env`](Self::profile_env) wins over this name, and `--profile` over
    /// both.
    pub fn profile(mut self, name: impl Into<String>) -> Self {
        self.sources.profile = Some(name.into());
        self
    }

    /// Takes the name of the [profile](Self::profile) from this variable, unless it is unset or empty.
    pub fn profile_env(mut self, variable: impl Into<String>) -> Self {
        self.sources.profile_variable = Some(variable.into());
        self
    }

    /// Looks for the [profile](Self::profile)'s file at `pattern`, in which `{profile}` stands for its
    /// name, and no longer beside each file. It is read over the files named before it, and always
    /// over the first.
    ///
    /// ```no_run
    /// # use kernel::prelude::*;
    /// Kernel::builder()
    ///     .config_file("config/base.yaml")
    ///     .profile_file("config/{profile}.yaml")
    ///     .profile_env("APP_ENVIRONMENT")
    ///     .profile("local") // while the variable is unset
    ///     .main();
    /// ```
    pub fn profile_file(mut self, pattern: impl Into<PathBuf>) -> Self {
        self.sources.add_file(pattern.into(), FileKind::Profile);
        self
    }

    /// Reads environment variables over the files. With `"APP"`, `APP_DB__URL` sets `db.url`, and
    /// `APP_DB__URL_FILE` names a file that holds it. Without a prefix, only
    /// [aliases](Self::env_alias) are read. See the [rules](mod@crate::config#variables-and-overrides).
    pub fn env_prefix(mut self, prefix: impl Into<String>) -> Self {
        let mut prefix = prefix.into();
        if !prefix.is_empty() && !prefix.ends_with('_') {
            prefix.push('_');
        }
        self.sources.prefix = Some(prefix);
        self
    }

    /// Lets a variable of any name set `key`, which is spelt as for [`set`](Self::set). With `_FILE`
    /// after its name, it names a file that holds the value.
    ///
    /// It wins over the files and over earlier aliases. The key's variable with the
    /// [prefix](Self::env_prefix) wins over it.
    ///
    /// ```standalone_crate
    /// # use kernel::prelude::*;
    /// # #[config(section = "database")]
    /// # #[derive(serde::Deserialize)]
    /// # struct Database { url: String }
    /// let builder = Kernel::builder().env_alias("DATABASE_URL", "database.url");
    /// let origins = builder.env_vars([("DATABASE_URL", "postgres://db/shop")]).check()?;
    /// assert_eq!(origins.get("database.url"), Some("DATABASE_URL"));
    /// # kernel::Result::<()>::Ok(())
    /// ```
    pub fn env_alias(mut self, variable: impl Into<String>, key: impl AsRef<str>) -> Self {
        self.sources.add_alias(variable.into(), key.as_ref());
        self
    }

    /// Reads variables from a `.env` file, if it is there. Every real variable wins over them, and so
    /// does a later file. Needs the feature `dotenv`, which `service` includes.
    ///
    /// The process's environment is never changed, so these variables reach only the configs, the
    /// [profile](Self::profile_env) and the `RUST_LOG` of `Kernel::service`.
    ///
    /// A line is `NAME=value`, with or without `export`. Single quotes keep a value as written, and
    /// double quotes take the escapes `\n`, `\r`, `\t`, `\\`, `\"` and `\$`. Either may span lines. A
    /// `#` after a space begins a comment. Nothing is expanded.
    ///
    /// Other readers disagree about the following, so each is an error if a config reads the variable:
    /// `$NAME` or `${NAME}` outside single quotes, `value #more` without quotes, and a name that is
    /// given two values.
    #[cfg(feature = "dotenv")]
    pub fn env_file(mut self, path: impl Into<PathBuf>) -> Self {
        self.sources.env_files.push(path.into());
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
    /// variable's is. The last call for a key counts, and an unknown key is an error. A part of the
    /// key may be quoted as in TOML: `hosts."eu.example.org".port`.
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

    /// Reads the config `C` from `section`, in place of the one that its attribute names. The name may
    /// be dotted, or empty for the top level. Variables, overrides and the reference follow it.
    /// For a config with `each`, it names the table of entries.
    ///
    /// ```standalone_crate
    /// # use kernel::prelude::*;
    /// #[config(section = "db")]
    /// #[derive(serde::Deserialize)]
    /// struct DbConfig {
    ///     pool: u32,
    /// }
    ///
    /// let builder = Kernel::builder().section::<DbConfig>("storage.postgres");
    /// assert!(builder.set("storage.postgres.pool", 8).check().is_ok());
    /// ```
    pub fn section<C: Node>(mut self, section: impl Into<String>) -> Self {
        let node = C::DESCRIPTOR.get();
        // The table of an `each` config is the one dependency of its set of keys.
        let set = node.per.filter(|_| node.kind == Kind::Input);
        let table = set.and_then(|set| set.get().depends_on.first());
        self.sources.sections.push((table.map_or(node, |table| table.get()), section.into()));
        self
    }

    /// Makes every [unknown key](mod@crate::config#unknown-keys) an error, not only the likely typos. A
    /// variable that only shares the prefix is still a warning.
    ///
    /// ```standalone_crate
    /// # use kernel::prelude::*;
    /// # #[config(section = "db")]
    /// # #[derive(serde::Deserialize)]
    /// # struct DbConfig { pool: u32 }
    /// let variables = [("SHOP_DB__POOL", "8"), ("SHOP_DB__COLOUR", "red")];
    /// let builder = Kernel::builder().env_prefix("SHOP").env_vars(variables);
    /// assert!(builder.check().is_ok());
    /// assert!(builder.strict_config().check().is_err());
    /// ```
    pub fn strict_config(mut self) -> Self {
        self.sources.strict = true;
        self
    }
}
