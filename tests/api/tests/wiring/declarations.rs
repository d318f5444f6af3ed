use std::sync::Arc;
use std::time::Duration;

use kernel::prelude::*;
use kernel::{Cause, NoProviders, Phase};

use crate::{lifecycle, planned};

#[subsystem(phase = Foundation, name = "store")]
#[derive(Providers)]
struct Store {
    #[provide]
    url: Arc<str>,
    #[provide]
    low: u8,
    #[provide]
    high: u8,
    _private: std::cell::Cell<u8>,
}
lifecycle!(Store, |_| Self { url: "db://".into(), low: 1, high: 9, _private: 0.into() });

#[derive(Providers)]
#[subsystem(phase = Services, optional)]
struct Cache((), #[provide] u32, #[provide] bool);
lifecycle!(Cache, |_| Self((), 64, true));

#[subsystem(phase = Runtime, optional, depends_on = [Store, #[cfg(any())] Absent, Cache])]
#[derive(Providers)]
struct Reader {
    #[provide]
    seen: String,
}
lifecycle!(Reader, |cx| {
    let (url, size): (Arc<str>, u32) = (cx.get(), cx.get());
    let store = cx.of::<Store>();
    Self { seen: format!("{url} {size} {} {}-{}", cx.get::<bool>(), store.low, store.high) }
});

#[tokio::test]
async fn values_are_found_by_type_and_by_provider() {
    let seen = async { Ok(ReaderContext::current().seen.clone()) };
    let seen = Kernel::builder().select::<Reader>().run(seen).await.unwrap();
    assert_eq!(seen, "db:// 64 true 1-9");
}

#[tokio::test]
async fn a_replaced_context_is_what_dependents_get() {
    let seen = async { Ok(ReaderContext::current().seen.clone()) };
    let builder = Kernel::builder().select::<Reader>().replace(CacheContext(2, false));
    assert_eq!(builder.run(seen).await.unwrap(), "db:// 2 false 1-9");
}

#[test]
fn the_plan_shows_the_declared_names_phases_and_edges() {
    let plan = Kernel::builder().select::<Reader>().plan().unwrap();
    let (store, reader) = (plan.subsystem("store").unwrap(), plan.subsystem("Reader").unwrap());
    assert_eq!((store.phase(), store.is_optional()), (Phase::Foundation, false));
    assert_eq!((reader.phase(), reader.is_optional()), (Phase::Runtime, true));
    assert_eq!(reader.depends_on().collect::<Vec<_>>(), ["store", "Cache"]);
}

#[test]
fn select_works_with_an_empty_registry() {
    let builder = Kernel::builder().__catalogue(Vec::new()).select::<Reader>();
    assert_eq!(planned(&builder), ["store", "Cache", "Reader"]);
}

#[subsystem(phase = Services, start_timeout = "1s 500ms")]
struct Stuck;
lifecycle!(Stuck, |_| Self, |_| std::future::pending().await);

#[tokio::test(start_paused = true)]
async fn a_declared_timeout_is_the_deadline() {
    let error = Kernel::builder().select::<Stuck>().boot().await.unwrap_err();
    let cause = error.failures()[0].cause();
    assert!(matches!(cause, Cause::Timeout(limit) if *limit == Duration::from_millis(1500)));
}

#[tokio::test]
async fn a_subsystem_that_provides_nothing_can_be_replaced() {
    let builder = Kernel::builder().select::<Stuck>().replace(NoProviders::<Stuck>::default());
    assert!(builder.plan().unwrap().subsystem("Stuck").unwrap().is_replaced());
    builder.run(async { Ok(()) }).await.unwrap();
}

#[derive(Providers)]
#[subsystem(phase = Services)]
struct EmptyAbove;
lifecycle!(EmptyAbove, |_| Self);

#[subsystem(phase = Services, depends_on = [EmptyAbove])]
#[derive(Providers)]
struct EmptyBelow;
lifecycle!(EmptyBelow, |_| Self);

#[tokio::test]
async fn an_empty_derive_names_the_bound_context_on_either_side_of_the_attribute() {
    let both = async {
        Ok((EmptyAboveContext::try_current().is_ok(), EmptyBelowContext::try_current().is_ok()))
    };
    assert_eq!(Kernel::builder().select::<EmptyBelow>().run(both).await.unwrap(), (true, true));
}

#[derive(Providers)]
struct Request {
    #[provide]
    token: &'static str,
}

#[tokio::test]
async fn a_plain_struct_gives_a_context_that_prints_no_values() {
    let context = RequestContext::from(&Request { token: "secret" });
    assert_eq!(format!("{context:?}"), "RequestContext { .. }");
    assert_eq!(context.bind(async { RequestContext::current().token }).await, "secret");
}

#[config(section = "limits", validate = Self::check, on_demand)]
#[derive(serde::Deserialize)]
struct Limits {
    workers: u8,
}

impl Limits {
    fn check(&self) -> kernel::Result<()> {
        anyhow::ensure!(self.workers > 0, "needs a worker");
        Ok(())
    }
}

#[test]
fn a_config_is_checked_by_its_validator() {
    let with =
        |workers| Kernel::builder().select::<Limits>().set("limits.workers", workers).check();
    with("1").unwrap();
    assert!(with("0").unwrap_err().to_string().contains("needs a worker"));
}
