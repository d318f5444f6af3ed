//! Two functions provide one type, and each dependent says which it means.

use kernel::Of;
use kernel::prelude::*;

#[config(section = "db")]
#[derive(serde::Deserialize)]
struct DbConfig {
    primary: String,
    replica: String,
}

/// Stands for the pool of a database crate.
struct Pool {
    url: String,
}

#[subsystem]
fn primary(config: &DbConfig) -> Pool {
    Pool { url: config.primary.clone() }
}

#[subsystem]
fn replica(config: &DbConfig) -> Pool {
    Pool { url: config.replica.clone() }
}

struct Report(String);

#[subsystem]
fn report(#[from(replica)] db: &Pool) -> Report {
    Report(format!("a report from {}", db.url))
}

fn main() -> ExitCode {
    // A closure's parameters take no `#[from]`, so a job writes `Of`.
    let job = async |report: &Report, db: Of<primary>| {
        println!("{} is saved to {}", report.0, db.url);
        Ok(())
    };
    Kernel::builder()
        .set("db.primary", "postgres://writer")
        .set("db.replica", "postgres://reader")
        .main_job(job)
}
