//! Times on the wall clock, given by a cron expression.

use std::fmt;
use std::str::FromStr;
use std::time::{Duration, SystemTime};

use jiff::Timestamp;
use jiff::tz::TimeZone;
use kernel_core::calendar::{self, Expression};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};
use tokio::time::{Instant, sleep};

use crate::boot::state::settings::Settings;

/// tokio's timers follow neither a jump of the wall clock nor a suspend, so a wait is cut into
/// pieces of this length.
const LONGEST_SLEEP: Duration = Duration::from_secs(30);

/// A cron expression and its time zone, for [`TaskBuilder::cron`](crate::TaskBuilder::cron) and
/// [`#[cron]`](macro@crate::hooks::cron). Needs the `cron` feature.
///
/// The fields are minute, hour, day of the month, month and day of the week, where 0 and 7 are
/// Sunday. With six, the first is the second. Names such as `MON` and `@daily` work too, as does
/// the rest of [croner's syntax](https://docs.rs/croner).
///
/// | On the night when the clocks | A fixed time, such as `30 2 * * *` | A time with `*` or a step |
/// |---|---|---|
/// | go forward | runs when the missing hour ends | skips the missing hour |
/// | go back | runs once, the first time | runs in both hours |
///
/// As a field of a config it is read from the expression, so `--check` finds a bad one.
///
/// ```
/// let nightly = "0 3 * * *".parse::<kernel::Cron>()?.zone("Europe/Berlin")?;
/// assert!("0 25 * * *".parse::<kernel::Cron>().is_err());
/// # kernel::Result::<()>::Ok(())
/// ```
#[derive(Clone)]
pub struct Cron {
    expression: Box<Expression>,
    zone: TimeZone,
}

/// Why a text is no cron expression, or no time zone.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{0}")]
pub struct CronError(String);

impl Cron {
    /// Reads the times in the zone of this IANA name, and not in UTC. The system's zone database is
    /// used if there is one, and otherwise a copy in the program.
    ///
    /// # Errors
    /// If no zone has that name.
    pub fn zone(self, name: &str) -> Result<Self, CronError> {
        Ok(Self { zone: calendar::zone(name).map_err(CronError)?, ..self })
    }

    fn next_after(&self, time: Timestamp) -> Option<Timestamp> {
        calendar::next_after(&self.expression, &self.zone, time)
    }
}

impl FromStr for Cron {
    type Err = CronError;

    fn from_str(text: &str) -> Result<Self, CronError> {
        let expression = calendar::expression(text).map_err(CronError)?;
        Ok(Self { expression: Box::new(expression), zone: TimeZone::UTC })
    }
}

impl fmt::Debug for Cron {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let zone = self.zone.iana_name().unwrap_or("UTC");
        f.debug_tuple("Cron").field(&self.expression.as_str()).field(&zone).finish()
    }
}

impl<'de> Deserialize<'de> for Cron {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        String::deserialize(deserializer)?.parse().map_err(de::Error::custom)
    }
}

/// The expression, without the zone.
impl Serialize for Cron {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.expression.as_str())
    }
}

#[cfg(feature = "schema")]
impl schemars::JsonSchema for Cron {
    fn inline_schema() -> bool {
        true
    }

    fn schema_name() -> std::borrow::Cow<'static, str> {
        "Cron".into()
    }

    fn json_schema(generator: &mut schemars::SchemaGenerator) -> schemars::Schema {
        String::json_schema(generator)
    }
}

/// The times of one task.
#[derive(Debug)]
pub(super) struct Occurrences {
    cron: Cron,
    /// When the latest run was due.
    last: Option<Timestamp>,
}

impl Occurrences {
    pub(super) fn new(cron: Cron) -> Self {
        Self { cron, last: None }
    }

    /// Waits for the next time. If the clock jumps over any, that makes one run. If it is set
    /// back, the times follow it, except that of the latest run.
    pub(super) async fn tick(&mut self, settings: &Settings) {
        let mut now = wall_time(settings);
        loop {
            let mut due = self.cron.next_after(now);
            if due == self.last {
                due = due.and_then(|last| self.cron.next_after(last));
            }
            let left = due.map_or(Duration::MAX, |due| now.duration_until(due).unsigned_abs());
            sleep(left.min(LONGEST_SLEEP)).await;
            now = wall_time(settings);
            if due.is_some_and(|due| due <= now) {
                self.last = due;
                return;
            }
        }
    }

    /// The time from the latest run to the one after it.
    pub(super) fn period(&self) -> Duration {
        let gap = |last: Timestamp| Some(last.duration_until(self.cron.next_after(last)?));
        self.last.and_then(gap).map_or(Duration::MAX, |gap| gap.unsigned_abs())
    }
}

/// The system's time, moved by as much as tokio's clock is apart from the real one. That is nothing
/// unless a test has paused it.
fn wall_time(settings: &Settings) -> Timestamp {
    let time = match &settings.wall_clock {
        Some(clock) => clock(),
        None => {
            let (tokios, real) = (Instant::now().into_std(), std::time::Instant::now());
            // One of the two differences is zero.
            SystemTime::now() + tokios.duration_since(real) - real.duration_since(tokios)
        }
    };
    Timestamp::try_from(time).unwrap_or(Timestamp::MAX)
}
