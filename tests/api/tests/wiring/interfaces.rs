//! An `Arc<dyn Trait>` reaches its dependents from a subsystem or from outside.

use std::sync::Arc;

use kernel::Wanted;
use kernel::prelude::*;

use crate::{Log, planned};

#[kernel::interface]
trait Mailer: Send + Sync {
    fn via(&self) -> &'static str;
}

#[kernel::interface]
trait Pager: Send + Sync {}

#[subsystem(implements = [dyn Mailer, dyn Pager])]
struct Smtp(#[inject] Arc<Log>);

impl Mailer for Smtp {
    fn via(&self) -> &'static str {
        "smtp"
    }
}

impl Pager for Smtp {}

#[kernel::hooks]
impl Smtp {
    #[stop]
    fn quit(self) {
        self.0.push("quit");
    }
}

#[subsystem]
struct Signup {
    #[inject]
    mailer: Arc<dyn Mailer>,
}

#[subsystem]
struct Alerts {
    #[inject]
    pager: Wanted<dyn Pager>,
}

kernel::verify!(Signup, Alerts, Smtp);
kernel::verify!(Signup; dyn Mailer);

async fn via() -> kernel::Result<&'static str> {
    Ok(Signup::current().mailer.via())
}

#[tokio::test]
async fn the_implementer_is_shared_and_still_gets_its_value_back() {
    let (builder, log) = Log::select::<Signup>();
    let builder = builder.select::<Alerts>();
    assert_eq!(planned(&builder), ["Smtp", "Alerts", "Signup"]);
    let read = async {
        let pager = Alerts::current().pager.get().unwrap();
        assert!(std::ptr::addr_eq(Arc::as_ptr(&pager), Arc::as_ptr(&Smtp::current())));
        via().await
    };
    assert_eq!(builder.run(read).await.unwrap(), "smtp");
    assert_eq!(log.take(), ["quit"]);
}

struct Fake(&'static str);

impl Mailer for Fake {
    fn via(&self) -> &'static str {
        self.0
    }
}

#[tokio::test]
async fn the_last_implementation_from_outside_wins_over_any_subsystem() {
    let builder = Kernel::builder().select::<Signup>();
    let builder = builder.implement::<dyn Mailer>(Arc::new(Fake("first")));
    let builder = builder.implement::<dyn Mailer>(Arc::new(Fake("last")));
    assert_eq!(planned(&builder), ["Signup"]);
    assert_eq!(builder.run(via()).await.unwrap(), "last");
}

#[tokio::test]
async fn a_replaced_implementer_still_implements() {
    let builder = Kernel::builder().select::<Signup>().replace(Smtp(Arc::default()));
    assert_eq!(builder.run(via()).await.unwrap(), "smtp");
}
