//! One interface, with the implementation that the config names. The other is never built.
//! Try it with `APP_MAIL__DISCARD=true`.

use std::sync::Arc;

use kernel::prelude::*;

#[kernel::interface]
trait Mailer: Send + Sync {
    fn send(&self, text: &str);
}

#[config(section = "mail")]
#[derive(serde::Deserialize)]
struct MailConfig {
    #[serde(default)]
    discard: bool,
}

struct Console;

#[subsystem(implements = [dyn Mailer], when = |mail: &MailConfig| !mail.discard)]
fn console() -> Console {
    Console
}

impl Mailer for Console {
    fn send(&self, text: &str) {
        println!("mail: {text}");
    }
}

struct Discard;

#[subsystem(implements = [dyn Mailer], when = |mail: &MailConfig| mail.discard)]
fn discard() -> Discard {
    Discard
}

impl Mailer for Discard {
    fn send(&self, _: &str) {}
}

/// It names neither implementation.
#[subsystem]
fn welcome(mailer: Arc<dyn Mailer>) {
    mailer.send("welcome");
}

#[tokio::main]
async fn main() -> Result<(), kernel::KernelError> {
    Kernel::builder().env_prefix("APP").run(async { Ok(()) }).await
}
