//! When a supervised task runs again.

use std::collections::VecDeque;
use std::time::Duration;

use tokio::time::Instant;

/// How a supervised task is restarted.
///
/// By default it waits 100 ms, doubling up to 30 s, and may restart 5 times in any minute.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
pub struct Restart {
    first_delay: Duration,
    longest_delay: Duration,
    limit: u32,
    period: Duration,
}

impl Restart {
    /// The defaults.
    pub const fn new() -> Self {
        Self {
            first_delay: Duration::from_millis(100),
            longest_delay: Duration::from_secs(30),
            limit: 5,
            period: Duration::from_secs(60),
        }
    }

    /// The first delay, and the longest that doubling reaches. Each wait is a random 50% to 100% of
    /// its delay, so that replicas do not retry in step. The delay falls again as restarts age out
    /// of the period.
    pub const fn backoff(mut self, first: Duration, longest: Duration) -> Self {
        self.first_delay = first;
        self.longest_delay = longest;
        self
    }

    /// Allows this many restarts in any `period`. The next failure is the subsystem's.
    pub const fn limit(mut self, restarts: u32, period: Duration) -> Self {
        self.limit = restarts;
        self.period = period;
        self
    }
}

impl Default for Restart {
    fn default() -> Self {
        Self::new()
    }
}

/// The restarts of one task that still count against its limit.
pub(crate) struct Budget {
    rule: Restart,
    recent: VecDeque<Instant>,
}

impl Budget {
    pub(crate) fn new(rule: Restart) -> Self {
        Self { rule, recent: VecDeque::new() }
    }

    /// The wait before the next restart, or `None` past the limit.
    pub(crate) fn spend(&mut self, now: Instant) -> Option<Duration> {
        while self.recent.front().is_some_and(|&at| now - at >= self.rule.period) {
            self.recent.pop_front();
        }
        let spent = u32::try_from(self.recent.len()).ok().filter(|&n| n < self.rule.limit)?;
        self.recent.push_back(now);
        let delay = self.rule.first_delay.saturating_mul(2u32.saturating_pow(spent));
        let delay = delay.min(self.rule.longest_delay);
        Some(delay - (delay / 2).mul_f64(fastrand::f64()))
    }
}
