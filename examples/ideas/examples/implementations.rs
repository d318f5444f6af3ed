//! One interface, with the implementation that the config names. The other is never built.
//! Try it with `APP_MAIL__TRANSPORT=discard`.

use std::sync::Arc;

use kernel::prelude::*;

trait Mailer: Send + Sync {
    fn send(&self, text: &str);
}

struct Console;

impl Mailer for Console {
    fn send(&self, text: &str) {
        println!("mail: {text}");
    }
}

struct Discard;

impl Mailer for Discard {
    fn send(&self, _: &str) {}
}

#[derive(Default, serde::Deserialize)]
#[serde(rename_all = "lowercase")]
enum Transport {
    #[default]
    Console,
    Discard,
}

#[config(section = "mail")]
#[derive(serde::Deserialize)]
struct MailConfig {
    #[serde(default)]
    transport: Transport,
}

#[subsystem(phase = Services, depends_on = [MailConfig])]
#[derive(Providers)]
struct Mail {
    #[provide]
    mailer: Arc<dyn Mailer>,
}

impl Lifecycle for Mail {
    async fn initialize(cx: &Init<Self>) -> kernel::Result<Self> {
        let mailer: Arc<dyn Mailer> = match cx.of::<MailConfig>().transport {
            Transport::Console => Arc::new(Console),
            Transport::Discard => Arc::new(Discard),
        };
        Ok(Self { mailer })
    }
}

#[tokio::main]
async fn main() -> Result<(), kernel::KernelError> {
    let greet = async {
        MailContext::current().mailer.send("welcome");
        Ok(())
    };
    Kernel::builder().env_prefix("APP").run(greet).await
}
