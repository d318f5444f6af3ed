//! Subsystems contribute migrations and one collects them, with no central list.

use kernel::Collected;
use kernel::prelude::*;

struct Migration(&'static str);

#[kernel::contribute]
fn users() -> Vec<Migration> {
    vec![Migration("create table users"), Migration("create index users_by_email")]
}

#[kernel::contribute]
fn products() -> Vec<Migration> {
    vec![Migration("create table products")]
}

/// It runs after every contributor, and gets their values in plan order.
#[subsystem]
fn migrate(migrations: Collected<Vec<Migration>>) {
    for Migration(statement) in migrations.into_iter().flatten() {
        println!("{statement}");
    }
}

#[tokio::main]
async fn main() -> Result<(), kernel::KernelError> {
    Kernel::builder().select::<migrate>().run(async { Ok(()) }).await
}
