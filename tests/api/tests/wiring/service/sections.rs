//! `[kernel]` and `[log]`.

use std::time::Duration;

use kernel::prelude::*;
use kernel::{Builder, Cause, ErrorKind};
use tokio::time::Instant;

use super::service;

struct SlowCache;

#[subsystem(start_timeout = "7s")]
impl SlowCache {
    async fn new() -> Self {
        std::future::pending().await
    }
}

#[subsystem(phase = Services, on_demand)]
struct SlowInit;

impl Lifecycle for SlowInit {
    async fn initialize(_: &Init<Self>) -> kernel::Result<Self> {
        std::future::pending().await
    }
}

struct SlowStop;

#[subsystem(on_demand)]
impl SlowStop {
    fn new() -> Self {
        Self
    }

    #[stop]
    async fn hang(&self) {
        std::future::pending().await
    }
}

fn shop(variables: &[(&str, &str)]) -> Builder {
    registry!(service(variables); SlowCache, SlowInit, SlowStop)
}

async fn missed_deadline(builder: Builder) -> u64 {
    let error = builder.run(async { Ok(()) }).await.unwrap_err();
    let Cause::Timeout(limit) = error.failures()[0].cause() else { panic!("{error}") };
    limit.as_secs()
}

#[tokio::test(start_paused = true)]
async fn the_most_specific_deadline_wins() {
    let all = ("MY_SHOP_KERNEL__START_TIMEOUT", "3s");
    let one = ("MY_SHOP_KERNEL__SUBSYSTEMS__SLOW_CACHE__START_TIMEOUT", "2m");
    let another = ("MY_SHOP_KERNEL__SUBSYSTEMS__SLOWSTOP__START_TIMEOUT", "1s");
    assert_eq!(missed_deadline(shop(&[another])).await, 7);
    assert_eq!(missed_deadline(shop(&[all, another])).await, 7);
    assert_eq!(missed_deadline(shop(&[all, one])).await, 120);
    // However each of them spells the name.
    let flagged = shop(&[one]).set("kernel.subsystems.SlowCache.start_timeout", "5s");
    assert_eq!(missed_deadline(flagged).await, 5);
}

#[tokio::test(start_paused = true)]
async fn every_deadline_can_be_set() {
    let code =
        || shop(&[]).init_timeout(Duration::from_secs(9)).stop_timeout(Duration::from_secs(9));
    for key in ["kernel.init_timeout", "kernel.subsystems.SlowInit.init_timeout"] {
        assert_eq!(missed_deadline(code().select::<SlowInit>().set(key, "2s")).await, 2);
    }
    for key in ["kernel.stop_timeout", "kernel.subsystems.SlowStop.stop_timeout"] {
        assert_eq!(missed_deadline(code().select::<SlowStop>().set(key, "2s")).await, 2);
    }
    let builder = code().select::<SlowStop>().set("kernel.shutdown_timeout", "4s");
    assert!(missed_deadline(builder).await <= 4);
}

struct Flusher;

#[subsystem(on_demand, stop_timeout = "15s")]
impl Flusher {
    fn new() -> Self {
        Self
    }

    #[stop]
    async fn flush(&self) {
        tokio::time::sleep(Duration::from_secs(14)).await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_stop_timeout_for_all_does_not_cut_short_one_that_asks_for_more() {
    let builder = shop(&[]).select::<Flusher>().set("kernel.stop_timeout", "500ms");
    builder.run(async { Ok(()) }).await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn a_stop_timeout_that_the_shutdown_cannot_honour_is_warned_of() {
    let flusher = || shop(&[]).select::<Flusher>();
    let warnings = |builder: Builder| builder.check().unwrap().warnings().to_vec();
    let cut = "the `stop_timeout` of `Flusher` is 15s, but `shutdown_timeout` leaves only 5s for stopping";
    assert_eq!(warnings(flusher()), [""; 0]);
    assert_eq!(warnings(flusher().set("kernel.shutdown_timeout", "5s")), [cut]);
    assert_eq!(warnings(flusher().set("kernel.drain_delay", "20s")), [cut]);
    let plain = Kernel::builder().select::<Flusher>().shutdown_timeout(Duration::from_secs(5));
    assert_eq!(warnings(plain), [cut]);
    assert!(
        warnings(flusher().set("kernel.stop_timeout", "1m"))[0].contains("`stop_timeout` is 1m")
    );

    let app = flusher().set("kernel.shutdown_timeout", "5s").boot().await.unwrap();
    assert!(app.handle().events().iter().any(|event| {
        matches!(event.kind(), kernel::event::EventKind::ConfigWarning { message, .. } if message == cut)
    }));
}

#[tokio::test(start_paused = true)]
async fn the_drain_delay_can_be_set() {
    let builder = shop(&[("MY_SHOP_KERNEL__DRAIN_DELAY", "6s")]).select::<super::Till>();
    let app =
        builder.set("till.number", 1).drain_delay(Duration::from_secs(1)).boot().await.unwrap();
    let began = Instant::now();
    app.shutdown().await.unwrap();
    assert_eq!(began.elapsed().as_secs(), 6);
}

#[test]
fn a_bad_value_is_a_config_error_with_its_place_and_the_nearest_name() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("shop.toml");
    for (line, problem) in [
        ("log.level = 'inof'", "`log.level`: unknown level; did you mean `info`?"),
        ("log.level = 'Warnings'", "`log.level`: unknown level; did you mean `warn`?"),
        ("log.level = 'info,sqlx=debg'", "`log.level`: unknown level; did you mean `debug`?"),
        ("log.level = 'sqlx='", "`log.level`: unknown level; expected one of `off`, `error`"),
        ("log.level = '=info'", "`log.level`: expected a target and a level"),
        ("log.format = 'jsno'", "`log.format`: unknown format; did you mean `json`?"),
        ("log.format = 'logfmt'", "`log.format`: unknown format; expected `text` or `json`"),
        ("kernel.probes = ':9090'", "`kernel.probes`: expected a host and a port"),
        ("kernel.probes = 'http://a:1'", "`kernel.probes`: expected a host and a port"),
        ("kernel.probes = 'a:70000'", "`kernel.probes`: expected a host and a port"),
        ("kernel.stop_timeout = 'soon'", "`kernel.stop_timeout`: "),
        ("kernel.shutdown_timeout = '0s'", "`kernel.shutdown_timeout`: must be longer than zero"),
        ("kernel.drain_delay = '25s'", "`kernel.drain_delay`: must be shorter than"),
        ("kernel.subsystems.SlowCache.stop_timeout = '0s'", "must be longer than zero"),
        (
            "kernel.subsystems.SlowCahce.start_timeout = '1s'",
            "`kernel.subsystems.SlowCahce`: unknown subsystem; did you mean `SlowCache`?",
        ),
    ] {
        std::fs::write(&file, format!("\n{line}")).unwrap();
        let error = shop(&[]).config_file(&file).check().unwrap_err();
        let text = error.to_string();
        assert_eq!(error.kind(), ErrorKind::Config);
        assert!(text.contains("shop.toml:2:") && text.contains(problem), "{line}: {text}");
    }

    let variable = "MY_SHOP_KERNEL__SUBSYSTEMS__SLOWCAHCE__STOP_TIMEOUT";
    let text = shop(&[(variable, "1s")]).check().unwrap_err().to_string();
    assert!(text.contains(variable) && text.contains("did you mean `SlowCache`?"), "{text}");
}

#[test]
fn a_misspelled_key_is_treated_as_in_any_other_section() {
    for (key, meant) in [
        ("log.levle", "level"),
        ("kernel.drain_dealy", "drain_delay"),
        ("kernel.subsystems.SlowCache.stop_timout", "stop_timeout"),
    ] {
        let error = shop(&[]).set(key, "1s").check().unwrap_err().to_string();
        assert!(error.ends_with(&format!("did you mean `{meant}`?")), "{error}");
        assert!(shop(&[]).set(key, "1s").set("kernel.allow_unknown_keys", true).check().is_ok());
    }
}

#[test]
fn a_plain_builder_does_not_read_them() {
    let builder = registry!(Kernel::builder(); SlowCache).set("log.level", "inof");
    assert!(builder.check().unwrap_err().to_string().ends_with("`log`: unknown key"));
}

#[test]
fn the_settings_of_a_subsystem_that_a_later_version_added_do_not_stop_a_rollback() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("shop.toml");
    let with = |text: &str| {
        std::fs::write(&file, text).unwrap();
        shop(&[]).config_file(&file)
    };
    let later = "kernel.subsystems.Newcomer.stop_timeout = '1s'\nkernel.keys.Newcomer.max_open = 1";
    with(later).check().unwrap();
    with(later).strict_config().check().unwrap_err();
    with("").set("kernel.subsystems.Newcomer.stop_timeout", "1s").check().unwrap_err();
    let typo = "kernel.subsystems.SlowCahce.stop_timeout = '1s'";
    with(typo).set("kernel.allow_unknown_keys", true).check().unwrap();
}
