//! Configs and helpers that several modules share.

use std::path::PathBuf;
use std::sync::Arc;

use kernel::config::{ConfigError, Problem};
use kernel::prelude::*;
use kernel::{App, Builder, KernelError, Node};
use serde::Deserialize;

#[config(section = "db", on_demand)]
#[derive(Debug, Deserialize, PartialEq)]
pub struct Db {
    pub url: String,
    #[serde(default)]
    pub pool: Pool,
}

#[derive(Debug, Default, Deserialize, PartialEq)]
#[serde(default)]
pub struct Pool {
    pub size: u32,
    pub idle: u32,
}

#[config(section = "server", on_demand)]
#[derive(Debug, Deserialize)]
pub struct Server {
    pub port: u16,
}

/// A scratch directory.
pub struct Dir(tempfile::TempDir);

impl Dir {
    pub fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) -> PathBuf {
        std::fs::write(self.path(name), content).unwrap();
        self.path(name)
    }

    /// A kernel of `C` alone, with `content` as `app.toml`.
    pub fn kernel<C: Node>(&self, content: impl AsRef<[u8]>) -> Builder {
        only::<C>(&[]).config_file(self.write("app.toml", content))
    }

    /// `text` without this directory's path.
    pub fn relative(&self, text: impl ToString) -> String {
        text.to_string().replace(self.path("").to_str().unwrap(), "")
    }

    /// Why `builder` is refused, one line for each problem.
    pub fn problems(&self, builder: Builder) -> Vec<String> {
        error(builder).problems().iter().map(|problem| self.relative(problem)).collect()
    }

    pub fn warnings(&self, builder: Builder) -> Vec<String> {
        builder.check().unwrap().warnings().iter().map(|line| self.relative(line)).collect()
    }
}

/// A kernel of `C` alone, with `variables` for an environment.
pub fn only<C: Node>(variables: &[(&str, &str)]) -> Builder {
    Kernel::builder().select::<C>().env_prefix("APP").env_vars(variables.iter().copied())
}

pub async fn load<C: Context>(builder: Builder) -> Arc<C> {
    builder.run(async { Ok(C::current()) }).await.unwrap()
}

/// For a test that is not async.
pub fn load_now<C: Context>(builder: Builder) -> Arc<C> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    runtime.block_on(load(builder))
}

/// The keys that `builder` is refused for.
pub fn wrong_keys(builder: Builder) -> Vec<String> {
    error(builder).problems().iter().map(|p| p.key().unwrap_or_default().to_owned()).collect()
}

pub async fn boot<C: Context>(builder: Builder) -> (App, Arc<C>) {
    let app = builder.boot().await.unwrap();
    let config = app.enter(async { C::current() }).await;
    (app, config)
}

pub fn error(builder: Builder) -> ConfigError {
    cause(&builder.check().unwrap_err()).clone()
}

pub fn cause(error: &KernelError) -> &ConfigError {
    error.reason().and_then(|reason| reason.downcast_ref()).unwrap_or_else(|| panic!("{error}"))
}

pub fn problem(builder: Builder) -> Problem {
    let error = error(builder);
    assert_eq!(error.problems().len(), 1, "{error}");
    error.problems()[0].clone()
}
