//! Keys at the edges of their own lives and of the kernel's.

use std::sync::mpsc;
use std::thread;
use std::time::{Duration, Instant};

use kernel::KeyError;
use tokio::time::{sleep, timeout};

use super::{Tenant, boot, health, kernel, open_now};
use crate::script::{Script, secs};

#[tokio::test(start_paused = true)]
async fn a_key_does_not_open_again_while_a_lease_keeps_its_last_values_in_use() {
    let script = Script::new();
    let (app, tenants) = boot(kernel(&script)).await;
    tenants.reconcile([Tenant("a")]).unwrap();
    let (kept, line) = (tenants.open(Tenant("a")).await.unwrap(), line!());
    tenants.close(&Tenant("a")).await.unwrap_err();
    sleep(secs(60)).await;
    let error = tenants.open(Tenant("a")).await.unwrap_err().to_string();
    assert!(error.contains(&format!("edges.rs:{line}:")), "{error}");
    assert_eq!((script.count("start a"), health(&app, "Tenant").failed()), (1, 1));

    drop(kept);
    sleep(secs(1)).await;
    assert_eq!((open_now(&tenants), health(&app, "Tenant").failed()), (vec!["a"], 0));
    app.shutdown().await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn a_key_that_begins_to_close_late_in_the_shutdown_still_stops_before_what_it_needs() {
    let script = Script::new();
    let (app, tenants) = boot(kernel(&script).drain_delay(secs(18))).await;
    let _kept = tenants.open(Tenant("a")).await.unwrap();
    app.handle().request_shutdown();
    sleep(secs(17)).await;
    let (closed, _) = tokio::join!(tenants.close(&Tenant("a")), app.wait());
    script.assert_order(&["stop a ok", "stop Pool"]);
    assert!(closed.is_err() && script.elapsed() <= secs(25));
}

#[test]
fn an_open_is_answered_after_the_runtime_has_gone_from_under_the_kernel() {
    let runtime = || {
        let mut builder = tokio::runtime::Builder::new_current_thread();
        builder.enable_time().start_paused(true).build().unwrap()
    };
    let (_app, tenants) = runtime().block_on(async { boot(kernel(&Script::new())).await });
    let opened = runtime().block_on(async { timeout(secs(60), tenants.open(Tenant("a"))).await });
    assert!(matches!(opened, Ok(Err(KeyError::ShuttingDown))), "{opened:?}");
}

#[tokio::test]
async fn one_who_is_looking_at_health_can_look_at_the_keys() {
    let (app, tenants) = boot(kernel(&Script::new())).await;
    let (changes, (sender, looked)) = (app.handle().health_changes(), mpsc::channel());
    thread::scope(|threads| {
        let _health = changes.borrow();
        threads.spawn(|| tenants.reconcile([Tenant("a")]));
        threads.spawn(|| {
            let began = Instant::now();
            while began.elapsed() < Duration::from_millis(100) {
                tenants.keys();
                thread::yield_now();
            }
            sender.send(())
        });
        looked.recv_timeout(secs(10)).expect("it waits for the one who waits for it");
    });
}
