//! Keys between what holds them and what they depend on.

use kernel::KeyError;
use kernel::Stage::Start;
use tokio::time::sleep;

use super::{Tenant, boot, kernel, open_now};
use crate::built::{Pool, generation};
use crate::script::{Break, Script, secs};

#[tokio::test(start_paused = true)]
async fn keys_open_through_the_drain_and_close_after_their_holders_and_before_what_they_need() {
    let script = Script::new();
    let (app, tenants) = boot(kernel(&script).drain_delay(secs(5))).await;
    app.handle().request_shutdown();
    sleep(secs(1)).await;
    drop(tenants.open(Tenant("a")).await.unwrap());
    app.wait().await.unwrap();
    script.assert_order(&["stop Front", "flush a", "stop a ok", "stop Pool"]);
    assert!(matches!(tenants.open(Tenant("a")).await, Err(KeyError::ShuttingDown)));
}

#[tokio::test(start_paused = true)]
async fn keys_follow_a_restart_while_their_holders_keep_running() {
    let script = Script::new();
    let (app, tenants) = boot(kernel(&script)).await;
    tenants.reconcile([Tenant("declared")]).unwrap();
    drop(tenants.open(Tenant("asked")).await.unwrap());
    app.handle().stop::<Pool>().await.unwrap();
    script.assert_order(&["stop asked ok", "stop Pool"]);

    let lift = async {
        sleep(secs(60)).await;
        app.handle().start::<Pool>().await.unwrap();
    };
    drop(tokio::join!(tenants.open(Tenant("waiting")), lift).0.unwrap());
    sleep(secs(1)).await;
    assert_eq!(
        (open_now(&tenants), script.time_of("start waiting")),
        (vec!["declared", "waiting"], secs(60))
    );
    assert_eq!(generation(&app.handle(), "Front"), 1);
}

#[tokio::test(start_paused = true)]
async fn an_open_that_waits_for_a_dependency_is_answered_by_the_shutdown() {
    let (app, tenants) = boot(kernel(&Script::new())).await;
    app.handle().stop::<Pool>().await.unwrap();
    let (opened, stopped) = tokio::join!(biased; tenants.open(Tenant("a")), app.shutdown());
    assert!(matches!((opened, stopped), (Err(KeyError::ShuttingDown), Ok(()))));
}

#[tokio::test(start_paused = true)]
async fn when_what_they_need_fails_the_tasks_of_keys_stop_without_waiting_for_a_lease() {
    let script = Script::new().on("Pool", Start, |hook| async move {
        if hook.script.count("start Pool") == 1 {
            hook.spawner().spawn("work", Break::Error.after(1));
        }
        Ok(())
    });
    let script = script.on("a", Start, |hook| async move {
        hook.spawner().spawn_graceful("work", |stopping| async move {
            stopping.requested().await;
            hook.script.note("signalled");
            Ok(())
        });
        Ok(())
    });
    let (_app, tenants) = boot(kernel(&script)).await;
    let lease = tenants.open(Tenant("a")).await.unwrap();
    sleep(secs(4)).await;
    assert!(script.time_of("signalled") == secs(1) && tenants.get(&Tenant("a")).is_none());
    drop(lease);
    drop(tenants.open(Tenant("a")).await.unwrap());
    assert_eq!(script.count("start Pool"), 2);
}
