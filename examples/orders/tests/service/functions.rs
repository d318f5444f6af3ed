//! sqlx's pool as a dependency, with no wrapper around it.

use kernel::prelude::*;
use sqlx::sqlite::SqlitePoolOptions;
use sqlx::{Pool, Sqlite, SqlitePool};

type Db = SqlitePool;

// `on_demand` keeps these out of the service, which other tests of this binary boot.
#[subsystem(on_demand, stop = SqlitePool::close)]
async fn pool() -> sqlx::Result<SqlitePool> {
    SqlitePoolOptions::new().max_connections(1).connect("sqlite::memory:").await
}

#[subsystem(on_demand)]
async fn migrate(db: &Pool<Sqlite>) -> sqlx::Result<()> {
    sqlx::query("create table tea as select 'sencha' as name").execute(db).await.map(drop)
}

#[subsystem(on_demand, depends_on = [migrate])]
async fn teas(db: Db) -> sqlx::Result<Vec<String>> {
    sqlx::query_scalar("select name from tea").fetch_all(&db).await
}

#[tokio::test]
async fn the_pool_is_migrated_queried_and_closed() {
    let app = Kernel::builder().select::<teas>().boot().await.unwrap();
    assert_eq!(*app.get::<teas>(), ["sencha"]);
    let db = Db::clone(&app.get::<pool>());
    assert!(!db.is_closed());
    app.shutdown().await.unwrap();
    assert!(db.is_closed());
}
