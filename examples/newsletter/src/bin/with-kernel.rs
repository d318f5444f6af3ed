use axum::{Router, middleware::from_fn_with_state};
use kernel::http::{Layers, Web, WebConfig};
use kernel::{Stopping, prelude::*};
use newsletter::{api, db, issues, mail, outbox, subscribers};
use sqlx::SqlitePool;
use tower_http::trace::TraceLayer;

#[config]
#[derive(serde::Deserialize)]
struct Settings {
    api: api::ApiSettings,
    database: db::DatabaseSettings,
    mail: mail::MailSettings,
    purge: subscribers::PurgeSettings,
}

#[subsystem(stop = SqlitePool::close)]
async fn pool(settings: &Settings) -> kernel::Result<SqlitePool> {
    let db = db::connect(&settings.database).await?;
    sqlx::migrate!().run(&db).await?;
    Ok(db)
}

#[kernel::check("5s")]
async fn readiness(db: &SqlitePool) -> sqlx::Result<()> {
    db::ping(db).await
}

#[subsystem]
fn mailer(settings: &Settings) -> kernel::Result<mail::Mailer> {
    mail::Mailer::new(&settings.mail)
}

#[kernel::contribute]
fn routes(db: SqlitePool) -> Router {
    subscribers::router(db.clone()).merge(issues::router(db))
}

#[kernel::contribute]
fn layers(settings: &Settings) -> kernel::Result<Layers> {
    Ok(Layers::new()
        .layer(from_fn_with_state(settings.api.clone(), api::require_token))
        .layer(api::cors(&settings.api)?)
        .layer(TraceLayer::new_for_http()))
}

#[kernel::task(restart)]
async fn deliver(db: &SqlitePool, mailer: &mail::Mailer, stop: Stopping) -> sqlx::Result<()> {
    while !stop.is_requested() {
        outbox::deliver_next(db, mailer).await?;
    }
    Ok(())
}

#[kernel::cron(settings.purge.schedule)]
async fn purge(db: &SqlitePool, settings: &Settings) -> sqlx::Result<()> {
    subscribers::purge(db, &settings.purge).await
}

fn main() -> ExitCode {
    Kernel::service("newsletter")
        .config_file("config/base.yaml")
        .profile_file("config/{profile}.yaml")
        .profile_env("APP_ENVIRONMENT")
        .profile("local")
        .env_prefix("APP")
        .env_alias("DATABASE_URL", "database.url")
        .section::<WebConfig>("application")
        .with::<Web>()
        .probes_on_web()
        .prometheus()
        .main()
}
