use std::sync::{Arc, OnceLock};

use kernel::prelude::*;

use crate::lifecycle;

#[config(section = "search")]
#[derive(serde::Deserialize)]
struct SearchConfig {
    enabled: bool,
}

#[subsystem(phase = Services, optional, depends_on = [SearchConfig])]
struct Search;
lifecycle!(Search, |cx| if cx.of::<SearchConfig>().enabled { Self } else { return cx.disable() });

#[subsystem(phase = Services, optional, depends_on = [Search])]
#[derive(Providers)]
struct Indexer;
lifecycle!(Indexer, |_| Self);

#[subsystem(phase = Runtime, wants = [Search])]
#[derive(Providers)]
struct Shop {
    #[provide]
    searches: Arc<OnceLock<bool>>,
}
lifecycle!(Shop, |_| Self { searches: Arc::default() }, |cx| {
    ShopContext::current().searches.get_or_init(|| cx.maybe::<Search>().is_some());
    Ok(())
});

#[tokio::test]
async fn a_switch_removes_dependents_and_is_no_failure_under_either_policy() {
    for policy in [FailurePolicy::FailFast, FailurePolicy::Degrade] {
        for enabled in [true, false] {
            let builder = Kernel::builder().policy(policy).select::<Shop>().select::<Indexer>();
            let builder = builder.replace(SearchConfig { enabled });
            let handle = builder.handle();
            let read = async {
                let searches = ShopContext::current().searches.get().copied();
                Ok((searches, IndexerContext::try_current().is_ok()))
            };
            assert_eq!(builder.run(read).await.unwrap(), (Some(enabled), enabled));
            let report = handle.boot_report().unwrap().to_string();
            assert_eq!(report.contains("disabled"), !enabled, "{report}");
        }
    }
}
