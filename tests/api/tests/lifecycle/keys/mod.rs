//! A graph for each key. A key's `store` plays the script under the key's own name.
//!
//! ```text
//! Pool (restart) <- store <- Cache        for each Tenant
//! Front holds Keyed<Tenant>
//! ```

mod edges;
mod entries;
mod failures;
mod limits;
mod opening;
mod order;
mod shards;

use std::fmt;
use std::sync::Arc;

use kernel::health::KeysHealth;
use kernel::prelude::*;
use kernel::{App, Builder, Handle, Keyed, Spawner, Stage};

use crate::built::Pool;
use crate::script::Script;

#[kernel::key]
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
struct Tenant(&'static str);

impl fmt::Display for Tenant {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.0)
    }
}

struct Store {
    tenant: Tenant,
    script: Arc<Script>,
    handle: Handle,
}

impl Store {
    async fn close(&self) -> kernel::Result<()> {
        self.script.play((self.tenant.0, Stage::Stop), self.handle.clone(), || None).await
    }
}

#[subsystem(per = Tenant, stop = Store::close)]
async fn store(
    tenant: &Tenant,
    script: Arc<Script>,
    _: &Pool,
    handle: Handle,
    spawner: Spawner,
) -> kernel::Result<Store> {
    script.play((tenant.0, Stage::Start), handle.clone(), || Some(spawner)).await?;
    Ok(Store { tenant: *tenant, script, handle })
}

struct Cache(Arc<Store>);

#[subsystem(per = Tenant)]
impl Cache {
    fn new(store: Arc<Store>) -> Self {
        Self(store)
    }

    #[stop]
    fn flush(&self) {
        self.0.script.note(format!("flush {}", self.0.tenant));
    }
}

struct Front(Keyed<Tenant>, Arc<Script>);

#[subsystem(on_demand)]
impl Front {
    fn new(tenants: Keyed<Tenant>, script: Arc<Script>) -> Self {
        Self(tenants, script)
    }

    #[stop]
    fn close(&self) {
        self.1.note("stop Front");
    }
}

fn kernel(script: &Script) -> Builder {
    Kernel::service("keys").input(script.clone()).select::<Front>()
}

async fn boot(kernel: Builder) -> (App, Keyed<Tenant>) {
    let app = kernel.boot().await.unwrap();
    let tenants = app.get::<Front>().0.clone();
    (app, tenants)
}

fn open_now(tenants: &Keyed<Tenant>) -> Vec<&'static str> {
    let mut names: Vec<_> = tenants.keys().into_iter().map(|tenant| tenant.0).collect();
    names.sort_unstable();
    names
}

fn health(app: &App, set: &str) -> KeysHealth {
    app.handle().health().subsystem(set).unwrap().keys().unwrap().clone()
}
