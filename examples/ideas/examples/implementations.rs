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
impl Console {
    fn new() -> Self {
        Self
    }
}

impl Mailer for Console {
    fn send(&self, text: &str) {
        println!("mail: {text}");
    }
}

struct Discard;

#[subsystem(implements = [dyn Mailer], when = |mail: &MailConfig| mail.discard)]
impl Discard {
    fn new() -> Self {
        Self
    }
}

impl Mailer for Discard {
    fn send(&self, _: &str) {}
}

/// It names neither implementation.
#[subsystem]
struct Signup(#[inject] Arc<dyn Mailer>);

#[tokio::main]
async fn main() -> Result<(), kernel::KernelError> {
    let greet = async {
        Signup::current().0.send("welcome");
        Ok(())
    };
    Kernel::builder().env_prefix("APP").run(greet).await
}
