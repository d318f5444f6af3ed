//! When the runs of a periodic task are due.

use std::time::Duration;

use tokio::time::{Instant, sleep_until};

use crate::boot::state::settings::{Settings, after};

#[derive(Debug)]
pub(super) enum Timetable {
    /// `due` is when the latest run was, and `None` before the first.
    Every { period: Duration, due: Option<Instant> },
    #[cfg(feature = "cron")]
    Cron(super::cron::Occurrences),
}

impl Timetable {
    /// Waits until the next run is due. Times that have passed are skipped.
    #[cfg_attr(not(feature = "cron"), expect(unused_variables))]
    pub(super) async fn tick(&mut self, settings: &Settings) {
        match self {
            Self::Every { due: due @ None, .. } => *due = Some(Instant::now()),
            Self::Every { period, due: Some(due) } => {
                let now = Instant::now();
                let into_period = (now - *due).as_nanos() % period.as_nanos();
                let into_period = Duration::from_nanos(into_period.try_into().unwrap_or(u64::MAX));
                *due = after(now, *period - into_period);
                sleep_until(*due).await;
            }
            #[cfg(feature = "cron")]
            Self::Cron(times) => times.tick(settings).await,
        }
    }

    /// The time from the latest run to the one after it.
    pub(super) fn period(&self) -> Duration {
        match self {
            Self::Every { period, .. } => *period,
            #[cfg(feature = "cron")]
            Self::Cron(times) => times.period(),
        }
    }
}
