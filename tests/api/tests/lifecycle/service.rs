//! A small service as a user writes it, with stand-ins for its database.

#![expect(
    dead_code,
    reason = "`main` is only compiled: it would boot this binary's whole registry"
)]

use self::stand_ins::*;

use kernel::prelude::*;

#[config(section = "db")] // without `section`: the whole file
#[derive(serde::Deserialize)]
pub struct Config {
    pub url: String,
}

#[subsystem(phase = Foundation, depends_on = [Config])]
#[derive(Providers)] // generates `PersistenceContext { pub pool, pub orders }`
pub struct Persistence {
    #[provide]
    pool: Pool,
    #[provide]
    orders: Arc<dyn OrderStore>,
    migrator: Migrator, // private state need not be `Sync`
}

impl Lifecycle for Persistence {
    async fn initialize(cx: &Init<Self>) -> kernel::Result<Self> {
        let pool = Pool::lazy(&cx.of::<Config>().url)?;
        Ok(Self { orders: sql_orders(&pool), pool, migrator: Migrator::new() })
    }
    async fn start(&mut self, _: &Start<Self>) -> kernel::Result<()> {
        Ok(self.migrator.run(&self.pool).await?)
    }
    async fn stop(self, _: &Stop<Self>) -> kernel::Result<()> {
        self.pool.close().await;
        Ok(())
    }
}

#[subsystem(phase = Runtime, depends_on = [Persistence], wants = [Cache], start_timeout = "5s")]
pub struct Flow {
    orders: Arc<dyn OrderStore>,
}

impl Lifecycle for Flow {
    async fn initialize(cx: &Init<Self>) -> kernel::Result<Self> {
        Ok(Self { orders: cx.get() }) // by type; a compile error unless one of `depends_on` provides it
    }
    async fn start(&mut self, cx: &Start<Self>) -> kernel::Result<()> {
        let cache: Option<CacheContext> = cx.maybe::<Cache>().cloned();
        cx.spawn("fulfil", fulfil(self.orders.clone(), cache)); // a future of `kernel::Result<()>`
        Ok(())
    }
}

async fn anywhere_below_the_kernel() -> kernel::Result<(User, Stock)> {
    let url = Config::current().url.clone(); // also `try_current()` and `with(|c| ..)`
    let orders = PersistenceContext::current().orders.clone();
    kernel::scope(async |s| {
        let (user, stock) = (s.fork(fetch_user(url)), s.fork(fetch_stock(orders)));
        Ok((user.await, stock.await)) // a child's `Err` cancels the rest and is what `scope` returns
    })
    .await
}

fn main() -> ExitCode {
    Kernel::builder()
        .policy(FailurePolicy::Degrade)
        .config_file("app.toml")
        .env_prefix("APP")
        .main()
}

#[tokio::test]
async fn it_boots_and_its_contexts_reach_the_code_below() {
    let kernel = Kernel::builder().select::<Flow>().set("db.url", "memory:");
    let (user, stock) = kernel.run(anywhere_below_the_kernel()).await.unwrap();
    assert_eq!((user.0.as_str(), stock.0), ("user at memory:", 3));
}

#[tokio::test]
async fn an_error_of_its_own_type_is_the_cause_of_a_failed_boot() {
    let error = Kernel::builder().select::<Flow>().set("db.url", "").boot().await.unwrap_err();
    assert_eq!(error.to_string(), "`Persistence` failed to initialize: the url is empty");
}

mod stand_ins {
    use std::io;
    pub use std::sync::Arc;

    use kernel::prelude::*;

    #[derive(Clone)]
    pub struct Pool;

    impl Pool {
        pub fn lazy(url: &str) -> io::Result<Self> {
            if url.is_empty() { Err(io::Error::other("the url is empty")) } else { Ok(Self) }
        }

        pub async fn close(&self) {}
    }

    pub trait OrderStore: Send + Sync {
        fn count(&self) -> u32;
    }

    impl OrderStore for Pool {
        fn count(&self) -> u32 {
            3
        }
    }

    pub fn sql_orders(pool: &Pool) -> Arc<dyn OrderStore> {
        Arc::new(pool.clone())
    }

    /// Not `Sync`, as private state need not be.
    pub struct Migrator(std::cell::Cell<u32>);

    impl Migrator {
        pub fn new() -> Self {
            Self(0.into())
        }

        pub async fn run(&mut self, _: &Pool) -> io::Result<()> {
            self.0.set(1);
            Ok(())
        }
    }

    #[subsystem(phase = Services, optional)]
    #[derive(Providers)]
    pub struct Cache {
        #[provide]
        capacity: usize,
    }

    impl Lifecycle for Cache {
        async fn initialize(_: &Init<Self>) -> kernel::Result<Self> {
            Ok(Self { capacity: 8 })
        }
    }

    pub struct User(pub String);
    pub struct Stock(pub u32);

    pub async fn fulfil(_: Arc<dyn OrderStore>, _: Option<CacheContext>) -> kernel::Result<()> {
        std::future::pending().await
    }

    pub async fn fetch_user(url: String) -> kernel::Result<User> {
        Ok(User(format!("user at {url}")))
    }

    pub async fn fetch_stock(orders: Arc<dyn OrderStore>) -> kernel::Result<Stock> {
        Ok(Stock(orders.count()))
    }
}
