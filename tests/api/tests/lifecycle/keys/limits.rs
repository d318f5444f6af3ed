//! How many keys are open, and for how long.

use std::time::Duration;

use kernel::KeyError;
use kernel::Stage::{Start, Stop};
use tokio::time::sleep;

use super::{Tenant, boot, health, kernel, open_now};
use crate::script::{Break, Script, secs};

fn names(count: usize) -> Vec<&'static str> {
    (0..count).map(|number| &*number.to_string().leak()).collect()
}

#[tokio::test(start_paused = true)]
async fn at_the_limit_the_key_that_has_been_idle_longest_gives_way() {
    let script = Script::new();
    let (_app, tenants) = boot(kernel(&script).set("kernel.keys.tenant.max_open", 3)).await;
    for name in ["a", "b", "c", "a", "d"] {
        drop(tenants.open(Tenant(name)).await.unwrap());
        sleep(secs(1)).await;
    }
    assert_eq!(open_now(&tenants), ["a", "c", "d"]);
    script.assert_order(&["stop b ok", "start d"]);

    tenants.reconcile([Tenant("a")]).unwrap();
    let leases = ["c", "d"].map(|name| tenants.get(&Tenant(name)).unwrap());
    assert!(matches!(tenants.open(Tenant("e")).await, Err(KeyError::Full)));
    assert!(matches!(tenants.reconcile(names(4).into_iter().map(Tenant)), Err(KeyError::Full)));
    drop(leases);
    drop(tenants.open(Tenant("e")).await.unwrap());
}

#[tokio::test(start_paused = true)]
async fn a_key_that_is_slow_to_give_way_holds_a_newcomer_up_for_a_second() {
    let script = Script::new().breaks("a", Stop, Break::Hang);
    let (_app, tenants) = boot(kernel(&script).set("kernel.keys.Tenant.max_open", 1)).await;
    for name in ["a", "b"] {
        drop(tenants.open(Tenant(name)).await.unwrap());
    }
    assert_eq!(script.elapsed(), secs(1));
}

#[tokio::test(start_paused = true)]
async fn only_a_key_that_is_neither_leased_nor_declared_is_closed_for_being_idle() {
    let script = Script::new();
    let (_app, tenants) = boot(kernel(&script).set("kernel.keys.Tenant.idle_timeout", "1m")).await;
    tenants.reconcile([Tenant("declared")]).unwrap();
    drop(tenants.open(Tenant("idle")).await.unwrap());
    let lease = tenants.open(Tenant("leased")).await.unwrap();
    sleep(secs(150)).await;
    drop(lease);
    sleep(secs(3600)).await;
    assert_eq!(
        ["stop idle", "stop leased"].map(|line| script.time_of(line)),
        [secs(60), secs(210)]
    );
    assert_eq!(open_now(&tenants), ["declared"]);
}

#[tokio::test(start_paused = true)]
async fn keys_open_together_up_to_a_limit_that_slow_ones_do_not_use_up() {
    let names = names(100);
    let script =
        names.iter().fold(Script::new(), |script, name| script.breaks(name, Start, Break::Hang));
    let (_app, tenants) = boot(kernel(&script)).await;
    tenants.reconcile(names.into_iter().map(Tenant)).unwrap();
    sleep(Duration::from_millis(500)).await;
    assert_eq!(script.ran(Start).len(), 1 + 64);
    drop(tenants.open(Tenant("sound")).await.unwrap());
    assert_eq!((script.elapsed(), script.ran(Start).len()), (secs(1), 1 + 101));
}

#[tokio::test(start_paused = true)]
async fn failed_keys_are_remembered_in_bounded_number_and_for_a_bounded_time() {
    let names = names(1100);
    let script =
        names.iter().fold(Script::new(), |script, name| script.breaks(name, Start, Break::Error));
    let (app, tenants) = boot(kernel(&script)).await;
    for name in names {
        tenants.open(Tenant(name)).await.unwrap_err();
    }
    sleep(secs(1)).await;
    let keys = health(&app, "Tenant");
    assert_eq!((keys.failed(), keys.causes().len()), (1024, 3));
    assert!(
        app.handle().events().len() < 1100
            && app.handle().boot_report().unwrap().time_to_ready().is_some()
    );
    sleep(secs(60)).await;
    assert_eq!(health(&app, "Tenant").failed(), 0);
}

#[test]
fn a_limit_that_makes_no_sense_is_a_config_error() {
    for (key, value) in
        [("Tenant.max_open", "0"), ("Tenant.idle_timeout", "0s"), ("Tennant.max_open", "5")]
    {
        let error =
            kernel(&Script::new()).set(format!("kernel.keys.{key}"), value).check().unwrap_err();
        assert!(error.to_string().contains("kernel.keys.Ten"), "{error}");
    }
}
