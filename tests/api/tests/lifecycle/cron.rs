//! Tasks that follow the wall clock.

use std::sync::atomic::{AtomicI64, Ordering};
use std::sync::{Arc, Mutex};
use std::time::{Duration, SystemTime};

use jiff::{SignedDuration, Timestamp};
use kernel::health::SubsystemState::Degraded;
use kernel::prelude::*;
use kernel::{App, Builder, Cron, Stopping};
use tokio::time::{Instant, sleep};

const HOUR: Duration = Duration::from_secs(3600);

/// A wall clock that moves with tokio's and can be set, and the runs that were seen on it.
#[kernel::input]
#[derive(Clone)]
struct Clock {
    start: (Timestamp, Instant),
    jumped: Arc<AtomicI64>,
    runs: Arc<Mutex<Vec<String>>>,
}

impl Clock {
    fn at(time: &str) -> Self {
        let start = (time.parse().unwrap(), Instant::now());
        Self { start, jumped: Arc::default(), runs: Arc::default() }
    }

    fn now(&self) -> Timestamp {
        let jumped = SignedDuration::from_mins(self.jumped.load(Ordering::Relaxed));
        self.start.0 + self.start.1.elapsed() + jumped
    }

    fn jump(&self, minutes: i64) {
        self.jumped.fetch_add(minutes, Ordering::Relaxed);
    }

    fn note_run(&self) {
        self.runs.lock().unwrap().push(self.now().strftime("%d %H:%M").to_string());
    }

    /// The day and the time of each, in UTC.
    fn runs(&self) -> Vec<String> {
        self.runs.lock().unwrap().clone()
    }

    fn kernel(&self) -> Builder {
        let clock = self.clone();
        Kernel::builder()
            .input(self.clone())
            .wall_clock(move || SystemTime::try_from(clock.now()).unwrap())
    }

    async fn boot(&self, schedule: &str, zone: &str) -> App {
        let kernel = self.kernel().set("report.schedule", schedule).set("report.zone", zone);
        kernel.select::<Report>().boot().await.unwrap()
    }
}

#[config(section = "report", on_demand)]
#[derive(serde::Deserialize)]
struct ReportConfig {
    schedule: Cron,
    zone: String,
}

#[subsystem(on_demand)]
struct Report {
    #[inject]
    config: Arc<ReportConfig>,
    #[inject]
    clock: Arc<Clock>,
}

#[kernel::hooks]
impl Report {
    #[cron(self.config.schedule, zone = self.config.zone)]
    async fn send(&self) {
        self.clock.note_run();
    }
}

struct Purge(Arc<Clock>);

#[subsystem(on_demand)]
impl Purge {
    fn new(clock: Arc<Clock>) -> Self {
        Self(clock)
    }

    #[cron("0 3 * * *")]
    async fn purge(&self, _: Stopping) -> kernel::Result<()> {
        self.0.note_run();
        anyhow::bail!("disk full")
    }
}

#[tokio::test(start_paused = true)]
async fn it_runs_in_utc_and_not_at_the_boot_and_a_failed_run_is_followed_by_the_next() {
    let clock = Clock::at("2026-05-01T12:00:00.5Z");
    let app = clock.kernel().select::<Purge>().boot().await.unwrap();
    sleep(48 * HOUR).await;
    assert_eq!(clock.runs(), ["02 03:00", "03 03:00"]);
    assert_eq!(crate::built::state(&app.handle(), "Purge"), Degraded);
    app.shutdown().await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn paused_time_alone_drives_it() {
    let clock = Clock::at("2026-05-01T12:00:00Z");
    let _app = Kernel::builder().input(clock.clone()).select::<Purge>().boot().await.unwrap();
    sleep(72 * HOUR).await;
    assert_eq!(clock.runs().len(), 3);
}

#[tokio::test(start_paused = true)]
async fn a_fixed_time_runs_once_on_both_daylight_saving_nights() {
    for (start, schedule, runs) in [
        // In Berlin, 02:00 becomes 03:00 at 01:00 UTC on the 29th.
        ("2026-03-27T12:00Z", "30 2 * * *", &["28 01:30", "29 01:00", "30 00:30"][..]),
        // And 03:00 becomes 02:00 at 01:00 UTC on the 25th.
        ("2026-10-23T12:00Z", "30 2 * * *", &["24 00:30", "25 00:30", "26 01:30"]),
        ("2026-10-23T12:00Z", "30 2,14 25 * *", &["25 00:30", "25 13:30"]),
        ("2026-10-23T12:00Z", "*/30 2 25 * *", &["25 00:00", "25 00:30", "25 01:00", "25 01:30"]),
        // A restart between the two 02:30s.
        ("2026-10-25T01:10Z", "30 2 25,26 * *", &["26 01:30"]),
    ] {
        let clock = Clock::at(start);
        let app = clock.boot(schedule, "Europe/Berlin").await;
        sleep(72 * HOUR).await;
        app.shutdown().await.unwrap();
        assert_eq!(clock.runs(), runs, "{schedule} from {start}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_jump_forward_over_many_times_makes_one_run() {
    let clock = Clock::at("2026-05-01T12:10Z");
    let _app = clock.boot("0 * * * *", "UTC").await;
    sleep(Duration::from_secs(10)).await;
    clock.jump(5 * 60);
    sleep(2 * HOUR).await;
    assert_eq!(clock.runs(), ["01 17:10", "01 18:00", "01 19:00"]);
}

#[tokio::test(start_paused = true)]
async fn a_jump_back_neither_repeats_the_last_run_nor_stalls() {
    let clock = Clock::at("2026-05-10T12:50Z");
    let _app = clock.boot("0 * * * *", "UTC").await;
    sleep(HOUR / 3).await;
    clock.jump(-20);
    sleep(HOUR + HOUR / 3).await;
    assert_eq!(clock.runs(), ["10 13:00", "10 14:00"]);
    clock.jump(-5 * 24 * 60);
    sleep(HOUR).await;
    assert_eq!(clock.runs()[2..], ["05 15:00"]);
}

#[tokio::test(start_paused = true)]
async fn a_bad_schedule_from_config_is_found_by_the_check_and_a_bad_zone_by_the_boot() {
    let kernel = |schedule: &str, zone: &str| {
        let kernel = Clock::at("2026-05-01T12:00Z").kernel().select::<Report>();
        kernel.set("report.schedule", schedule).set("report.zone", zone)
    };
    for (schedule, problem) in [
        ("0 25 * * *", "not a cron expression"),
        ("0 3 * *", "not a cron expression"),
        ("0 0 30 2 *", "no date matches"),
    ] {
        let error = kernel(schedule, "UTC").check().unwrap_err().to_string();
        assert!(error.contains("`report.schedule`") && error.contains(problem), "{error}");
    }
    for schedule in ["@daily", " 0  3 * * mon-FRI ", "*/5 * * * * *", "0/10 * * * 7"] {
        kernel(schedule, "UTC").check().unwrap();
    }
    let error = kernel("@daily", "Europe/Bonn").boot().await.unwrap_err().to_string();
    assert!(error.ends_with("the schedule of `send`: not the name of a time zone"), "{error}");
}

#[kernel::cron(config.schedule, zone = config.zone, on_demand)]
async fn remind(config: &ReportConfig, clock: &Clock) {
    assert_eq!(config.zone, "Asia/Tokyo");
    clock.note_run();
}

#[tokio::test(start_paused = true)]
async fn a_function_takes_its_schedule_from_its_parameters() {
    let clock = Clock::at("2026-05-01T12:00Z");
    let kernel = clock.kernel().set("report.schedule", "@daily").set("report.zone", "Asia/Tokyo");
    let _app = kernel.select::<remind>().boot().await.unwrap();
    sleep(24 * HOUR).await;
    assert_eq!(clock.runs(), ["01 15:00"]);
}
