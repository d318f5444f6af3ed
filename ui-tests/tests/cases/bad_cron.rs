use kernel::prelude::*;

struct Sessions;

#[subsystem]
impl Sessions {
    fn new() -> Self {
        Self
    }

    #[cron("0 3 * *", zone = "Europe/Berlin")]
    async fn purge(&self) {}
}

fn main() {}
