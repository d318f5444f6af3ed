//! Opening a key, leases on it, and closing it.

use kernel::Stage::{Start, Stop};
use kernel::event::EventKind;
use kernel::prelude::*;
use kernel::{KeyError, Schedule};
use tokio::time::{sleep, timeout};

use super::{Cache, Front, Store, Tenant, boot, kernel, open_now, store};
use crate::script::{Break, Script, secs};

struct Caller;
impl Context for Caller {}

#[tokio::test(start_paused = true)]
async fn each_key_has_its_own_values_and_get_opens_nothing() {
    let (app, tenants) = boot(kernel(&Script::new())).await;
    assert!(tenants.get(&Tenant("a")).is_none() && tenants.keys().is_empty());
    for name in ["a", "b", "a"] {
        let lease = tenants.open(Tenant(name)).await.unwrap();
        assert_eq!([lease.get::<store>().tenant, lease.get::<Cache>().0.tenant], [Tenant(name); 2]);
    }
    assert_eq!(open_now(&tenants), ["a", "b"]);
    assert_eq!(tenants.get(&Tenant("b")).unwrap().get::<store>().tenant, Tenant("b"));
    app.shutdown().await.unwrap();
    assert!(app.handle().tasks().is_empty(), "{}", app.handle().tasks());
}

#[tokio::test(start_paused = true)]
async fn callers_share_one_attempt_which_outlives_them_and_sees_none_of_their_contexts() {
    let script = Script::new().on("a", Start, |hook| async move {
        hook.script.note(format!("caller: {}", Caller::try_current().is_ok()));
        sleep(secs(5)).await;
        Ok(())
    });
    let (_app, tenants) = boot(kernel(&script)).await;
    timeout(secs(1), Caller.bind(tenants.open(Tenant("a")))).await.unwrap_err();
    sleep(secs(1)).await;
    let (first, second) = tokio::join!(tenants.open(Tenant("a")), tenants.open(Tenant("a")));
    assert!(std::ptr::eq(first.unwrap().get::<store>(), second.unwrap().get::<store>()));
    assert_eq!((script.time_of("start a ok"), script.has("caller: false")), (secs(5), true));
}

#[tokio::test(start_paused = true)]
async fn tasks_and_leases_see_their_own_key_and_what_is_global() {
    let script = Script::new().spawns("a", |script| async move {
        sleep(secs(1)).await;
        script.note(format!(
            "{} {} {}",
            Tenant::current(),
            store::current().tenant,
            Script::try_current().is_ok()
        ));
        Ok(())
    });
    let (app, tenants) = boot(kernel(&script)).await;
    let (a, b) =
        (tenants.open(Tenant("a")).await.unwrap(), tenants.open(Tenant("b")).await.unwrap());
    let read = || {
        (
            Tenant::current().0,
            Cache::current().0.tenant.0,
            Front::try_current().is_ok(),
            Caller::try_current().is_ok(),
        )
    };
    let nested = async { a.enter(async { (read(), b.enter(async { read() }).await) }).await };
    let seen = app.enter(Caller.bind(nested)).await;
    assert_eq!(seen, (("a", "a", true, true), ("b", "b", true, true)));
    assert!(app.enter(async { Tenant::try_current().is_err() }).await);
    sleep(secs(2)).await;
    assert!(script.has("a a true"), "{:?}", script.lines());
}

#[tokio::test(start_paused = true)]
async fn a_key_is_not_closed_while_it_is_in_use() {
    let script = Script::new();
    let (_app, tenants) = boot(kernel(&script)).await;
    let lease = tenants.open(Tenant("a")).await.unwrap();
    let user = async {
        lease.closing().await;
        assert!(tenants.get(&Tenant("a")).is_none());
        sleep(secs(3)).await;
        script.note("done");
        drop(lease);
    };
    tokio::join!(user, tenants.close(&Tenant("a"))).1.unwrap();
    script.assert_order(&["done", "flush a", "stop a ok"]);
}

#[tokio::test(start_paused = true)]
async fn a_lease_that_outlasts_the_stop_timeout_is_reported_by_its_place() {
    let script = Script::new();
    let (_app, tenants) = boot(kernel(&script)).await;
    drop(tenants.open(Tenant("a")).await.unwrap());
    let (_kept, line) = (tenants.get(&Tenant("a")).unwrap(), line!());
    let error = tenants.close(&Tenant("a")).await.unwrap_err().to_string();
    assert!(
        error.starts_with(
            "`Tenant` of key `a` failed to stop: leases were still held after 10s: 1 from"
        ),
        "{error}"
    );
    assert!(error.contains(&format!("opening.rs:{line}:")) && !error.contains(','), "{error}");
    assert!(script.time_of("stop a ok") < secs(11));
}

#[tokio::test(start_paused = true)]
async fn a_close_does_not_wait_for_an_open_that_hangs() {
    let script = Script::new().breaks("a", Start, Break::Hang);
    let (_app, tenants) = boot(kernel(&script)).await;
    let close = async {
        sleep(secs(1)).await;
        tenants.close(&Tenant("a")).await
    };
    let (opened, closed) = tokio::join!(tenants.open(Tenant("a")), close);
    assert!(matches!((opened, closed), (Err(KeyError::Closed), Ok(()))));
    assert_eq!(script.elapsed(), secs(1));
}

#[tokio::test(start_paused = true)]
async fn two_openings_of_a_key_never_overlap() {
    let script = Script::new().takes("a", Stop, 5);
    let (_app, tenants) = boot(kernel(&script)).await;
    drop(tenants.open(Tenant("a")).await.unwrap());
    let before = script.lines().len();
    let (closed, opened) =
        tokio::join!(biased; tenants.close(&Tenant("a")), tenants.open(Tenant("a")));
    assert!(closed.is_ok() && opened.is_ok());
    assert_eq!(
        script.lines()[before..],
        ["flush a", "stop a", "stop a ok", "start a", "start a ok"]
    );
}

#[tokio::test(start_paused = true)]
async fn reconcile_opens_what_is_declared_and_closes_what_no_longer_is() {
    let script = Script::new();
    let (_app, tenants) = boot(kernel(&script)).await;
    drop(tenants.open(Tenant("asked")).await.unwrap());
    for declared in [["a", "b"], ["b", "c"]] {
        tenants.reconcile(declared.map(Tenant)).unwrap();
        sleep(secs(1)).await;
    }
    assert_eq!((open_now(&tenants), script.count("start b")), (vec!["asked", "b", "c"], 1));
    tenants.close(&Tenant("b")).await.unwrap();
    sleep(secs(1)).await;
    assert_eq!(script.count("start b ok"), 2);
}

#[tokio::test(start_paused = true)]
async fn a_test_replaces_a_subsystem_for_all_keys() {
    let script = Script::new();
    let builder = kernel(&script);
    let fake =
        Store { tenant: Tenant("fake"), script: script.clone().into(), handle: builder.handle() };
    let (_app, tenants) = boot(builder.replace_with::<store>(fake)).await;
    for name in ["a", "b"] {
        assert_eq!(
            tenants.open(Tenant(name)).await.unwrap().get::<Cache>().0.tenant,
            Tenant("fake")
        );
    }
    assert!(script.ran(Start).is_empty());
}

#[test]
fn the_plan_has_the_subsystems_of_a_key_once_and_only_if_its_keys_are_taken() {
    let plan = kernel(&Script::new()).plan().unwrap();
    let names: Vec<_> = plan.subsystems().map(|subsystem| subsystem.name()).collect();
    assert_eq!(names, ["Pool", "Tenant", "Front"]);
    let set = plan.subsystem("Tenant").unwrap();
    assert_eq!(set.per_key().map(|it| it.name()).collect::<Vec<_>>(), ["store", "Cache"]);
    assert!(plan.to_string().contains("per key   Cache  depends on store"), "{plan}");
    assert!(
        Script::new()
            .kernel(Schedule::Eager, &["Pool"])
            .plan()
            .unwrap()
            .subsystem("Tenant")
            .is_none()
    );
}

#[tokio::test(start_paused = true)]
async fn events_and_the_task_tree_name_the_key_as_one_line_of_text() {
    const STRANGE: &str = "a\n\u{1b}[2Jb";
    let script = Script::new().spawns(STRANGE, |_| Break::Hang.now());
    let (app, tenants) = boot(kernel(&script)).await;
    let _lease = tenants.open(Tenant(STRANGE)).await.unwrap();
    let (handle, text) = (app.handle(), "a\\n\\u{1b}[2Jb");
    assert!(handle.tasks().nodes().iter().any(|node| node.name() == format!("Tenant {text}")));
    let events = handle.events();
    let mut of_key =
        events.iter().filter(|event| event.key() == Some(text)).map(|event| event.kind());
    assert!(matches!(of_key.next(), Some(EventKind::HookBegan { subsystem: "store", .. })));
    assert!(matches!(of_key.next_back(), Some(EventKind::KeyOpened { subsystem: "Tenant", .. })));
    assert_eq!(events.iter().filter(|event| matches!(event.kind(), EventKind::Ready)).count(), 1);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn under_churn_on_threads_a_lease_is_on_its_own_key_and_every_store_is_stopped_once() {
    const NAMES: [&str; 6] = ["a", "b", "c", "d", "e", "f"];
    let script = Script::new();
    let (app, tenants) = boot(kernel(&script).set("kernel.keys.Tenant.max_open", 4)).await;
    let users = (0..4).map(|seed| {
        let (tenants, handle, mut rng) =
            (tenants.clone(), app.handle(), fastrand::Rng::with_seed(seed));
        tokio::spawn(async move {
            for _ in 0..300 {
                let tenant = Tenant(NAMES[rng.usize(..NAMES.len())]);
                match rng.u8(..40) {
                    0 => handle.restart_named("Pool").await.unwrap(),
                    1..6 => tenants.close(&tenant).await.unwrap(),
                    _ => match tenants.open(tenant).await {
                        Ok(lease) => assert_eq!(lease.get::<Cache>().0.tenant, tenant),
                        Err(error) => {
                            assert!(matches!(error, KeyError::Closed | KeyError::Full), "{error}")
                        }
                    },
                }
            }
        })
    });
    futures_util::future::try_join_all(users).await.unwrap();
    app.shutdown().await.unwrap();
    for name in NAMES {
        let is_own = |line: &String| {
            *line == format!("start {name} ok") || *line == format!("stop {name} ok")
        };
        let lines: Vec<_> = script.lines().into_iter().filter(is_own).collect();
        assert!(
            lines.chunks(2).all(|pair| pair[0].starts_with("start") && pair[1].starts_with("stop")),
            "{lines:?}"
        );
    }
}
