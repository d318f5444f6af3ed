use std::marker::PhantomData;
use std::sync::Arc;

use kernel::prelude::*;

use crate::{lifecycle, planned};

trait Role: Send + Sync + 'static {}
struct Primary;
struct Replica;
impl Role for Primary {}
impl Role for Replica {}

#[config(instances = [
    DbConfig<Primary> { section = "db.primary" },
    DbConfig<Replica> { section = "db.replica" },
])]
#[derive(serde::Deserialize)]
struct DbConfig<R: Role> {
    url: String,
    #[serde(skip)]
    role: PhantomData<R>,
}

#[subsystem(
    phase = Foundation,
    depends_on = [DbConfig<R>],
    instances = [Pool<Primary>, Pool<Replica> { name = "replica" }],
)]
#[derive(Providers)]
struct Pool<R: Role> {
    #[provide]
    url: String,
    role: PhantomData<R>,
}

impl<R: Role> Lifecycle for Pool<R> {
    async fn initialize(cx: &Init<Self>) -> kernel::Result<Self> {
        Ok(Self { url: cx.of::<DbConfig<R>>().url.clone(), role: PhantomData })
    }
}

#[subsystem(phase = Services, depends_on = [Pool<Primary>, Pool<Replica>])]
#[derive(Providers)]
struct Reports {
    #[provide]
    urls: [String; 2],
}
lifecycle!(Reports, |cx| Self {
    urls: [cx.of::<Pool<Primary>>().url.clone(), cx.of::<Pool<Replica>>().url.clone()]
});

async fn urls() -> kernel::Result<[String; 2]> {
    Ok(ReportsContext::current().urls.clone())
}

#[tokio::test]
async fn each_instance_has_its_own_name_section_and_context() {
    let builder = Kernel::builder().select::<Reports>();
    assert_eq!(planned(&builder), ["Pool<Primary>", "replica", "Reports"]);
    let builder = builder.set("db.primary.url", "rw").set("db.replica.url", "ro");
    assert_eq!(builder.run(urls()).await.unwrap(), ["rw", "ro"]);
}

#[tokio::test]
async fn one_instance_can_be_replaced() {
    let builder = Kernel::builder().select::<Reports>().set("db.primary.url", "rw");
    let builder = builder.replace(PoolContext::<Replica>::new("fake".into()));
    assert_eq!(builder.run(urls()).await.unwrap(), ["rw", "fake"]);
}

#[subsystem(phase = Services, instances = [Shard<0>, Shard<1>])]
#[derive(Providers)]
struct Shard<const N: usize>(#[provide] usize);

impl<const N: usize> Lifecycle for Shard<N> {
    async fn initialize(_: &Init<Self>) -> kernel::Result<Self> {
        Ok(Self(N))
    }
}

#[tokio::test]
async fn instances_may_differ_in_a_constant() {
    let builder = Kernel::builder().select_named("Shard<0>").select::<Shard<1>>();
    let read = async { Ok([ShardContext::<0>::current().0, ShardContext::<1>::current().0]) };
    assert_eq!(builder.run(read).await.unwrap(), [0, 1]);
}

trait Backend: Send + Sync + 'static {
    type Conn: Send + Sync;
}

#[kernel::input]
struct Socket(&'static str);

impl Backend for Primary {
    type Conn = Socket;
}

impl Backend for Replica {
    type Conn = DbConfig<Replica>;
}

struct Repository<B: Backend>(Arc<B::Conn>);

#[subsystem(instances = [Repository<Primary>, Repository<Replica>])]
impl<B: Backend> Repository<B> {
    fn new(conn: Arc<B::Conn>, _: &B::Conn) -> Self {
        Self(conn)
    }

    #[contribute]
    fn conn(&self) -> Arc<B::Conn> {
        self.0.clone()
    }
}

#[subsystem(instances = [Audit<Primary>], depends_on = [B::Conn])]
struct Audit<B: Backend>(#[inject] Arc<B::Conn>);

#[tokio::test]
async fn an_instance_may_depend_on_an_associated_type() {
    let builder = Kernel::builder().select::<Repository<Replica>>().select::<Audit<Primary>>();
    let builder = builder.input(Socket("socket")).set("db.replica.url", "ro");
    let read = async {
        Ok((Audit::<Primary>::current().0.0, Repository::<Replica>::current().0.url.clone()))
    };
    assert_eq!(builder.run(read).await.unwrap(), ("socket", "ro".into()));
}
