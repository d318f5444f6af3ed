//! Health checks, and what each answer does to readiness.

use std::sync::{Arc, Mutex, mpsc};
use std::time::Duration;

use kernel::event::EventKind;
use kernel::health::{CheckState, Health, SubsystemState};
use kernel::prelude::*;
use kernel::{App, Handle};
use tokio::time::{Instant, sleep};

use crate::fixture::{Api, Log, api, health_when, log};

const PERIOD: Duration = Duration::from_secs(5);
const TIMEOUT: Duration = Duration::from_secs(2);

#[derive(Clone, Copy)]
enum Answer {
    Pass,
    Fail,
    Panic,
    Hang,
}

async fn boot_with_check(first: Answer) -> (App, Handle, impl Fn(Answer)) {
    let answer = Arc::new(Mutex::new(first));
    let next = answer.clone();
    let builder = api(&Log::default(), move |cx| {
        cx.health_check("db", PERIOD, TIMEOUT, move || {
            let answer = *answer.lock().unwrap();
            async move {
                match answer {
                    Answer::Pass => Ok(()),
                    Answer::Fail => anyhow::bail!("no route\nto host"),
                    Answer::Panic => panic!("a bug in a check"),
                    Answer::Hang => std::future::pending().await,
                }
            }
        });
    });
    let app = builder.boot().await.unwrap();
    let handle = app.handle();
    (app, handle, move |answer| *next.lock().unwrap() = answer)
}

#[tokio::test(start_paused = true)]
async fn an_error_a_panic_or_a_hang_makes_it_not_ready_but_live_until_the_check_passes() {
    let (app, handle, answer) = boot_with_check(Answer::Pass).await;
    for (fault, cause) in [
        (Answer::Fail, "no route\nto host"),
        (Answer::Panic, "panicked: a bug in a check"),
        (Answer::Hang, "timed out after 2s"),
    ] {
        health_when(&handle, Health::is_ready).await;
        answer(fault);
        let health = health_when(&handle, |health| !health.is_ready()).await;
        assert!(health.is_live());
        let api = health.subsystem("Api").unwrap();
        assert_eq!((api.state(), api.cause()), (SubsystemState::Unhealthy, Some(cause)));
        assert_eq!(health.to_string().lines().count(), 3, "{health}");
        answer(Answer::Pass);
    }
    let health = health_when(&handle, Health::is_ready).await;
    assert_eq!(health.subsystem("Api").unwrap().state(), SubsystemState::Running);
    app.shutdown().await.unwrap();
    assert!(handle.health().subsystem("Api").unwrap().checks().is_empty());
}

#[tokio::test(start_paused = true)]
async fn it_is_not_ready_before_the_first_answer_and_a_hung_check_does_not_delay_shutdown() {
    let (app, handle, _) = boot_with_check(Answer::Hang).await;
    let health = handle.health();
    assert!(!health.is_ready());
    assert_eq!(health.subsystem("Api").unwrap().checks()[0].state(), CheckState::Pending);
    let asked = Instant::now();
    app.shutdown().await.unwrap();
    assert_eq!(asked.elapsed(), Duration::ZERO);
}

#[tokio::test(start_paused = true)]
async fn a_check_runs_each_period_in_context_and_only_a_new_answer_is_an_event() {
    let runs = Log::default();
    let builder = api(&runs, |cx| {
        cx.health_check("db", PERIOD, TIMEOUT, || async {
            log().push("ran");
            Ok(())
        });
    });
    let app = builder.boot().await.unwrap();
    sleep(PERIOD * 3 + Duration::from_secs(1)).await;
    assert_eq!(runs.entries(), ["ran"; 4]);
    let events = app.handle().events();
    let answers = events.iter().filter(|e| matches!(e.kind(), EventKind::CheckChanged { .. }));
    assert_eq!(answers.count(), 1);
}

#[tokio::test(start_paused = true)]
async fn one_passing_check_does_not_hide_another_that_fails() {
    let builder = api(&Log::default(), |cx| {
        cx.health_check("disk", PERIOD, TIMEOUT, || async { anyhow::bail!("full") });
        cx.health_check("db", PERIOD, TIMEOUT, || async {
            sleep(TIMEOUT / 2).await;
            Ok(())
        });
    });
    let app = builder.boot().await.unwrap();
    sleep(TIMEOUT).await;
    assert_eq!(
        app.handle().health().to_string(),
        "running, not ready\n  Storage: running\n  \
         Api: unhealthy; check `disk` fails: full; check `db` passes"
    );
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_check_that_blocks_its_thread_is_unhealthy_while_it_is_still_blocked() {
    let (release, blocked) = mpsc::channel::<()>();
    let blocked = Mutex::new(blocked);
    let builder = api(&Log::default(), |cx| {
        cx.health_check("db", PERIOD, Duration::from_millis(50), move || {
            let _ = blocked.lock().unwrap().recv_timeout(Duration::from_secs(90));
            async { Ok(()) }
        });
    });
    let app = builder.boot().await.unwrap();
    // Other work, as in any service: tokio leaves its timers alone while every other worker sleeps.
    let (handle, api) = (app.handle(), |health: &Health| health.subsystem("Api").cloned().unwrap());
    let patience = std::time::Instant::now() + Duration::from_secs(30);
    while api(&handle.health()).cause().is_none() && std::time::Instant::now() < patience {
        tokio::spawn(async {});
        std::thread::sleep(Duration::from_millis(10));
    }
    assert_eq!(api(&handle.health()).cause(), Some("timed out after 50ms"));
    drop(release);
    app.shutdown().await.unwrap();
}

#[tokio::test]
async fn a_check_that_blocks_past_its_timeout_and_then_passes_has_timed_out() {
    let builder = api(&Log::default(), |cx| {
        cx.health_check("db", PERIOD, Duration::from_millis(10), || async {
            std::thread::sleep(Duration::from_millis(30));
            Ok(())
        });
    });
    let app = builder.boot().await.unwrap();
    let state = |health: &Health| health.subsystem("Api").unwrap().checks()[0].state();
    let health = health_when(&app.handle(), |health| state(health) != CheckState::Pending).await;
    assert_eq!(state(&health), CheckState::Failing);
}

#[tokio::test]
async fn a_zero_duration_or_a_repeated_name_fails_the_start() {
    fn check(cx: &Start<Api>, period: Duration, timeout: Duration) {
        cx.health_check("db", period, timeout, || async { Ok(()) });
    }
    type Mistake = fn(&Start<Api>);
    let mistakes: [(Mistake, _); 3] = [
        (|cx| check(cx, Duration::ZERO, TIMEOUT), "the period of check `db` must be longer"),
        (|cx| check(cx, PERIOD, Duration::ZERO), "the timeout of check `db` must be longer"),
        (|cx| (0..2).for_each(|_| check(cx, PERIOD, TIMEOUT)), "already has a check named `db`"),
    ];
    for (mistake, message) in mistakes {
        let error = api(&Log::default(), mistake).boot().await.unwrap_err();
        assert!(error.to_string().contains(message), "{error}");
    }
}
