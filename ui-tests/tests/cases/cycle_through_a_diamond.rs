use kernel::prelude::*;

#[subsystem(phase = Services, depends_on = [Portal])]
struct Db;

impl Lifecycle for Db {
    async fn initialize(_: &Init<Self>) -> kernel::Result<Self> {
        Ok(Self)
    }
}

#[subsystem(phase = Services, depends_on = [Db])]
struct Billing;

impl Lifecycle for Billing {
    async fn initialize(_: &Init<Self>) -> kernel::Result<Self> {
        Ok(Self)
    }
}

#[subsystem(phase = Services, depends_on = [Db, Billing])]
struct Ledger;

impl Lifecycle for Ledger {
    async fn initialize(_: &Init<Self>) -> kernel::Result<Self> {
        Ok(Self)
    }
}

#[subsystem(phase = Services, depends_on = [Db])]
struct Catalog;

impl Lifecycle for Catalog {
    async fn initialize(_: &Init<Self>) -> kernel::Result<Self> {
        Ok(Self)
    }
}

#[subsystem(phase = Services, depends_on = [Billing, Ledger, Catalog])]
struct Portal;

impl Lifecycle for Portal {
    async fn initialize(_: &Init<Self>) -> kernel::Result<Self> {
        Ok(Self)
    }
}

fn main() {}
