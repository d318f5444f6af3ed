//! A job queue on PostgreSQL. Run it as any number of processes against one database.

mod api;
mod config;
mod cpu;
mod db;
mod hold;
mod leader;
mod notify;
mod queue;
mod worker;

use kernel::prelude::*;

fn main() -> ExitCode {
    let service = Kernel::service("jobs");
    if std::env::args_os().nth(1).is_some_and(|word| word == "migrate") {
        return service.main_job(async |db: &db::Db| db.migrate().await);
    }
    service.with::<kernel::http::Web>().main()
}
