use std::sync::Arc;

use kernel::prelude::*;

#[kernel::interface]
trait Mailer: Send + Sync {
    async fn send(&self);
}

#[subsystem]
struct Signup {
    #[inject]
    mailer: Arc<dyn Mailer>,
}

fn main() {}
