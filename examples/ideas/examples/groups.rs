//! Subsystems contribute migrations and one collects them, with no central list.

use kernel::prelude::*;

struct Migration(&'static str);

#[subsystem(phase = Services, contributes = [Migration])]
struct Users;

impl Lifecycle for Users {
    async fn initialize(cx: &Init<Self>) -> kernel::Result<Self> {
        cx.contribute(Migration("create table users"));
        Ok(Self)
    }
}

#[subsystem(phase = Services, depends_on = [Users], contributes = [Migration])]
struct Orders;

impl Lifecycle for Orders {
    async fn initialize(cx: &Init<Self>) -> kernel::Result<Self> {
        cx.contribute(Migration("create table orders"));
        Ok(Self)
    }
}

#[subsystem(phase = Services, collects = [Migration])]
struct Migrator;

impl Lifecycle for Migrator {
    async fn initialize(_: &Init<Self>) -> kernel::Result<Self> {
        Ok(Self)
    }

    async fn start(&mut self, cx: &Start<Self>) -> kernel::Result<()> {
        // In plan order, so `users` comes before the table that refers to it.
        for Migration(statement) in cx.collect::<Migration>() {
            println!("{statement}");
        }
        Ok(())
    }
}

#[tokio::main]
async fn main() -> Result<(), kernel::KernelError> {
    Kernel::builder().select::<Migrator>().run(async { Ok(()) }).await
}
