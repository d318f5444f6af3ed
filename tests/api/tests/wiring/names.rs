//! Subsystems that share a name.

use std::sync::Arc;

use kernel::prelude::*;

use crate::planned;

macro_rules! library {
    ($name:ident) => {
        mod $name {
            pub struct Client(pub &'static str);

            #[kernel::subsystem(restart)]
            impl Client {
                fn new(cx: &kernel::Start<Self>) -> Self {
                    Self(cx.name())
                }
            }
        }
    };
}

library!(mail);
library!(sms);

#[subsystem(restart)]
struct Notifier(#[inject] Arc<mail::Client>, #[inject] Arc<sms::Client>);

const MAIL: &str = "wiring::names::mail::Client";
const SMS: &str = "wiring::names::sms::Client";

#[tokio::test]
async fn namesakes_run_side_by_side_under_their_paths() {
    let builder = Kernel::builder().select::<Notifier>();
    assert_eq!(planned(&builder), [MAIL, SMS, "Notifier"]);
    let app = builder.boot().await.unwrap();
    let notifier = app.enter(async { Notifier::current() }).await;
    assert_eq!((notifier.0.0, notifier.1.0), (MAIL, SMS));
    drop(notifier);

    let handle = app.handle();
    handle.restart::<sms::Client>().await.unwrap();
    handle.restart_named(SMS).await.unwrap();
    assert!(handle.restart_named("Client").await.is_err());
    let generation = |name| handle.health().subsystem(name).unwrap().generation();
    assert_eq!([MAIL, SMS].map(generation), [1, 3]);
    app.shutdown().await.unwrap();
}

#[tokio::test]
async fn one_of_two_namesakes_can_be_replaced() {
    let builder = Kernel::builder().select::<Notifier>().replace(sms::Client("fake"));
    let read = async { Ok((mail::Client::current().0, sms::Client::current().0)) };
    assert_eq!(builder.run(read).await.unwrap(), (MAIL, "fake"));
}

#[test]
fn a_name_that_is_alone_in_its_plan_stays_short() {
    assert_eq!(planned(&Kernel::builder().select_named(SMS)), ["Client"]);
}
