//! A failure stays in its key.

use std::sync::Arc;
use std::time::Duration;

use kernel::Stage::{Start, Stop};
use kernel::health::SubsystemState;
use kernel::{KeyError, Restart};
use tokio::sync::Notify;
use tokio::task::yield_now;
use tokio::time::sleep;

use super::{Tenant, boot, health, kernel, open_now};
use crate::built::state;
use crate::hostile::Turnstile;
use crate::script::{Break, Script, secs};

#[tokio::test(start_paused = true)]
async fn a_half_built_key_is_not_kept_and_an_open_after_its_backoff_tries_again() {
    let script = Script::new().fails_on("a", |call| call == 1);
    let (app, tenants) = boot(kernel(&script)).await;
    let cause = "`store` of key `a` failed to start: refused call 1";
    for _ in 0..2 {
        let Err(KeyError::Failed(failure)) = tenants.open(Tenant("a")).await else { panic!() };
        assert_eq!((failure.to_string().as_str(), failure.key()), (cause, Some("a")));
    }
    drop(tenants.open(Tenant("b")).await.unwrap());
    let keys = health(&app, "Tenant");
    assert_eq!((keys.open(), keys.failed(), keys.causes()), (1, 1, &[cause.to_owned()][..]));
    assert!(
        app.handle().health().is_ready()
            && state(&app.handle(), "Tenant") == SubsystemState::Degraded
    );

    sleep(secs(30)).await;
    assert_eq!(script.count("start a"), 1);
    drop(tenants.open(Tenant("a")).await.unwrap());
    assert_eq!(
        (health(&app, "Tenant").failed(), state(&app.handle(), "Tenant")),
        (0, SubsystemState::Running)
    );
    app.shutdown().await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn a_task_that_fails_closes_its_key_whole_and_a_declared_one_comes_back() {
    let script = Script::new()
        .spawns("a", |_| Break::Error.after(60))
        .spawns("b", |_| Break::Panic.after(60));
    let (app, tenants) = boot(kernel(&script)).await;
    tenants.reconcile([Tenant("a"), Tenant("c")]).unwrap();
    drop(tenants.open(Tenant("b")).await.unwrap());
    sleep(secs(61)).await;
    assert_eq!(open_now(&tenants), ["a", "c"]);
    assert_eq!(
        ["start a", "flush a", "stop b", "start c"].map(|line| script.count(line)),
        [2, 1, 1, 1]
    );
    app.shutdown().await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn a_task_that_backs_off_shows_in_health_while_its_key_stays_open() {
    let script = Script::new().on("a", Start, |hook| async move {
        hook.spawner().spawn_supervised("pull", Restart::forever(), || Break::Error.now());
        Ok(())
    });
    let (app, tenants) = boot(kernel(&script)).await;
    drop(tenants.open(Tenant("a")).await.unwrap());
    sleep(secs(5)).await;
    assert_eq!(
        health(&app, "Tenant").causes(),
        ["task `pull` in `store` of key `a` fails: broken"]
    );
    tenants.close(&Tenant("a")).await.unwrap();
    assert_eq!(health(&app, "Tenant").failed(), 0);
}

#[tokio::test(start_paused = true)]
async fn a_key_that_hangs_delays_no_other_and_the_shutdown_keeps_time_for_storage() {
    let script =
        Script::new().breaks("starting", Start, Break::Hang).breaks("stopping", Stop, Break::Hang);
    let script = script.on("Pool", Stop, |_| async {
        sleep(Duration::from_millis(300)).await;
        Ok(())
    });
    let (app, tenants) = boot(kernel(&script).stop_timeout(secs(60))).await;
    tenants.reconcile(["starting", "stopping"].map(Tenant)).unwrap();
    let _kept = tenants.open(Tenant("leased")).await.unwrap();
    drop(tenants.open(Tenant("sound")).await.unwrap());

    let error = app.shutdown().await.unwrap_err().to_string();
    assert!(error.starts_with("`Tenant` failed to stop: 2 keys did not close cleanly"), "{error}");
    assert_eq!(script.time_of("stop sound ok"), Duration::ZERO);
    script.assert_order(&["stop leased ok", "stop Pool ok"]);
    assert!(script.elapsed() <= secs(25) && app.handle().tasks().is_empty());
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_key_whose_code_is_stuck_does_not_open_again_until_that_has_ended() {
    let (key, turnstile) = Turnstile::locked();
    let script = Script::new().on("a", Start, move |hook| {
        let (turnstile, (entered, running)) = (turnstile.clone(), tokio::sync::oneshot::channel());
        hook.spawner().spawn_blocking("deaf", move |_| {
            let _ = entered.send(());
            turnstile.pass();
            Ok(())
        });
        async { Ok(running.await?) }
    });
    let (app, tenants) = boot(kernel(&script).stop_timeout(Duration::from_millis(50))).await;
    tenants.reconcile([Tenant("a")]).unwrap();
    drop(tenants.open(Tenant("a")).await.unwrap());
    tenants.close(&Tenant("a")).await.unwrap_err();
    let error = tenants.open(Tenant("a")).await.unwrap_err().to_string();
    assert!(error.contains("has not ended") && error.contains("deaf"), "{error}");
    assert_eq!(script.count("start a"), 1);

    drop(key);
    let is_back =
        |it: &kernel::health::Health| it.subsystem("Tenant").unwrap().keys().unwrap().open() == 1;
    app.handle().health_changes().wait_for(is_back).await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn a_key_that_fails_to_open_just_as_it_is_closed_fails_neither_that_nor_the_shutdown() {
    for (turns, by_shutdown) in (0..8).flat_map(|turns| [(turns, false), (turns, true)]) {
        let gate = Arc::new(Notify::new());
        let opens = gate.clone();
        let script = Script::new().on("a", Start, move |_| {
            let opens = opens.clone();
            async move {
                opens.notified().await;
                Break::Error.now().await
            }
        });
        let (app, tenants) = boot(kernel(&script)).await;
        tenants.reconcile([Tenant("a")]).unwrap();
        sleep(secs(1)).await;
        let fail = async {
            for _ in 0..turns {
                yield_now().await;
            }
            gate.notify_one();
        };
        if by_shutdown {
            tokio::join!(biased; fail, app.shutdown()).1.unwrap();
        } else {
            tokio::join!(biased; fail, tenants.close(&Tenant("a"))).1.unwrap();
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_declared_key_that_keeps_failing_is_left_closed_in_the_drain() {
    let script = Script::new().breaks("a", Start, Break::Error);
    let (app, tenants) = boot(kernel(&script).drain_delay(secs(10))).await;
    tenants.reconcile([Tenant("a")]).unwrap();
    tenants.open(Tenant("a")).await.unwrap_err();
    app.shutdown().await.unwrap();
    assert_eq!(script.count("start a"), 1);
}
