//! `Kernel::service` under `boot` and `run`, and the builder's methods that came with it.

/// Gives a builder only these registered nodes, so that a test has a default plan of its own.
macro_rules! registry {
    ($builder:expr; $($node:ty),*) => {
        $builder.__catalogue(vec![$(<$node as kernel::Node>::DESCRIPTOR.get()),*])
    };
}

mod roles;
mod roots;
mod sections;
mod setup;

use kernel::prelude::*;
use kernel::{Builder, FailurePolicy, Schedule};

/// With these variables in place of the process's.
fn service(variables: &[(&str, &str)]) -> Builder {
    Kernel::service("my-shop").without_systemd().env_vars(variables.iter().copied())
}

#[config(section = "till")]
#[derive(serde::Deserialize)]
struct Till {
    number: u32,
}

#[tokio::test]
async fn the_name_gives_the_prefix_and_the_file() {
    let builder = registry!(service(&[("MY_SHOP_TILL__NUMBER", "4")]); Till);
    assert_eq!(builder.run(async { Ok(Till::current().number) }).await.unwrap(), 4);

    let error = |builder: Builder| registry!(builder; Till).check().unwrap_err().to_string();
    assert!(error(service(&[])).ends_with("set it in my-shop.toml or with MY_SHOP_TILL__NUMBER"));
    let overridden = service(&[]).without_config_files().env_prefix("POS");
    assert!(error(overridden).ends_with("set it with POS_TILL__NUMBER"));
}

#[test]
fn a_config_that_only_an_unplanned_subsystem_needs_says_how_to_avoid_it() {
    #[subsystem(on_demand)]
    struct Checkout {
        #[inject]
        _till: std::sync::Arc<Till>,
    }
    let error =
        |builder: Builder| registry!(builder; Till, Checkout).check().unwrap_err().to_string();
    let note = "its user `Checkout` is not in the plan; mark it `#[config(on_demand)]`";
    assert!(error(service(&[])).contains(note), "{}", error(service(&[])));
    assert!(!error(service(&[]).select::<Checkout>()).contains("on_demand"));
}

#[tokio::test]
async fn it_is_eager_and_degrades_unless_told_otherwise() {
    let overridden = service(&[]).schedule(Schedule::Rounds).policy(FailurePolicy::FailFast);
    for (builder, expected) in [
        (service(&[]), (Schedule::Eager, FailurePolicy::Degrade)),
        (overridden, (Schedule::Rounds, FailurePolicy::FailFast)),
    ] {
        let app = registry!(builder; Till).set("till.number", 1).boot().await.unwrap();
        let first = app.handle().events().remove(0);
        let kernel::event::EventKind::Planned { schedule, policy, .. } = *first.kind() else {
            panic!("{first:?}")
        };
        assert_eq!((schedule, policy), expected);
    }
}
