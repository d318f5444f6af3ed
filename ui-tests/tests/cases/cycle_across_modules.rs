use kernel::prelude::*;

#[subsystem(phase = Services, depends_on = [billing::Billing])]
struct Audit;

impl Lifecycle for Audit {
    async fn initialize(_: &Init<Self>) -> kernel::Result<Self> {
        Ok(Self)
    }
}

#[subsystem(phase = Services)]
struct Db;

impl Lifecycle for Db {
    async fn initialize(_: &Init<Self>) -> kernel::Result<Self> {
        Ok(Self)
    }
}

mod billing {
    use kernel::prelude::*;

    use crate::ledger::Ledger;

    #[subsystem(phase = Services, depends_on = [crate::Db, Ledger])]
    pub struct Billing;

    impl Lifecycle for Billing {
        async fn initialize(_: &Init<Self>) -> kernel::Result<Self> {
            Ok(Self)
        }
    }
}

mod ledger {
    use kernel::prelude::*;

    type Prices = crate::Catalog;

    #[subsystem(phase = Services, depends_on = [Prices])]
    pub struct Ledger;

    impl Lifecycle for Ledger {
        async fn initialize(_: &Init<Self>) -> kernel::Result<Self> {
            Ok(Self)
        }
    }
}

#[subsystem(phase = Services, depends_on = [Db, billing::Billing])]
struct Catalog;

impl Lifecycle for Catalog {
    async fn initialize(_: &Init<Self>) -> kernel::Result<Self> {
        Ok(Self)
    }
}

fn main() {}
