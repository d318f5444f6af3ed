//! When a task, a constructor or a subsystem that failed runs again.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

/// Doubling any delay this often reaches the longest one, so older restarts change nothing.
const REMEMBERED_WITHOUT_LIMIT: usize = 32;

/// How often, and after what wait, something that failed runs again: a supervised task, a
/// constructor with `retry`, or a subsystem with `restart`.
///
/// By default it waits 100 ms, doubling up to 30 s, and may restart 5 times in any minute.
///
/// # `retry`
/// A constructor that returns an error or panics is called again, after the tasks that it spawned have
/// been cancelled and have ended. A task that fails before the constructor returns fails the attempt.
/// All attempts share one `start_timeout`, and the last error is then the failure.
///
/// # `restart`
/// When a task fails for good, the value is withdrawn. Its own and its dependents' tasks are signalled
/// if they take a `Stopping` or are periodic, and dropped if not; a dependent's constructor is dropped
/// too. With `cancel_dependents`, all its dependents' tasks are dropped. All stop in reverse, and after
/// the backoff are built again, with the current value of each `Reloadable` setting.
///
/// A rebuild waits for what it needs, and for the mandatory subsystems that it wants or collects from.
/// A collector is rebuilt when a contributor goes or comes, and goes on without one that is optional,
/// held or disabled. `Web` is not rebuilt: it exchanges that contributor's routes and keeps its socket.
///
/// The boot waits for a mandatory subsystem that has started once and is being rebuilt, and leaves an
/// optional one to rejoin later, under either failure policy. Past its limit, an optional subsystem
/// under `Degrade` runs on as degraded, unless it has `cancel_dependents`: then it is removed.
///
/// # Example
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
pub struct Restart {
    first_delay: Duration,
    longest_delay: Duration,
    limit: Option<u32>,
    period: Duration,
}

impl Restart {
    /// The defaults.
    pub const fn new() -> Self {
        Self {
            first_delay: Duration::from_millis(100),
            longest_delay: Duration::from_secs(30),
            limit: Some(5),
            period: Duration::from_secs(60),
        }
    }

    /// Never gives up. It waits 100 ms, doubling up to 10 s. A bare `restart` or `retry` means this.
    pub const fn forever() -> Self {
        Self { longest_delay: Duration::from_secs(10), limit: None, ..Self::new() }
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
        self.limit = Some(restarts);
        self.period = period;
        self
    }
}

impl Default for Restart {
    fn default() -> Self {
        Self::new()
    }
}

/// The restarts that still count against a limit.
#[derive(Debug)]
pub struct Budget {
    rule: Restart,
    recent: VecDeque<Instant>,
}

impl Budget {
    pub fn new(rule: Restart) -> Self {
        Self { rule, recent: VecDeque::new() }
    }

    /// Forgets every restart so far.
    pub fn reset(&mut self) {
        self.recent.clear();
    }

    /// The wait before the next restart, or `None` past the limit. `random` is from 0 to 1.
    pub fn spend(&mut self, now: Instant, random: f64) -> Option<Duration> {
        let period = match self.rule.limit {
            Some(_) => self.rule.period,
            // Long enough to hold the restarts that lead up to the longest delay.
            None => self.rule.period.max(self.rule.longest_delay.saturating_mul(8)),
        };
        while self.recent.front().is_some_and(|&at| now - at >= period) {
            self.recent.pop_front();
        }
        let spent = u32::try_from(self.recent.len()).ok()?;
        match self.rule.limit {
            Some(limit) if spent >= limit => return None,
            None if self.recent.len() == REMEMBERED_WITHOUT_LIMIT => drop(self.recent.pop_front()),
            _ => {}
        }
        self.recent.push_back(now);
        let delay = self.rule.first_delay.saturating_mul(2u32.saturating_pow(spent));
        let delay = delay.min(self.rule.longest_delay);
        Some(delay - (delay / 2).mul_f64(random))
    }
}
