//! How the time of a shutdown is shared, so that subsystems that hang cannot use up the time of
//! those that stop after them.

use std::time::{Duration, Instant};

const FULL_SHARE: Duration = Duration::from_millis(500);

/// A shutdown at one moment.
#[derive(Clone, Copy, Debug)]
pub struct Reserve {
    pub now: Instant,
    /// When it must be over.
    pub cutoff: Instant,
    /// The `shutdown_timeout`.
    pub total: Duration,
    /// The subsystems whose turn has not come.
    pub waiting: usize,
}

impl Reserve {
    /// What is kept back for each subsystem that waits, and the least that any step is given.
    pub fn share(total: Duration) -> Duration {
        FULL_SHARE.min(total / 5)
    }

    /// The time left less what is kept back, of which there is at most `fifths` fifths of the cap.
    fn spare(self, fifths: u32) -> Duration {
        let share = Self::share(self.total);
        let cap = (self.total / 5).clamp(share * 5 / 2, share * 10);
        let owed = share.saturating_mul(self.waiting.try_into().unwrap_or(u32::MAX));
        (self.cutoff - self.now).saturating_sub(owed.min(cap * fifths / 5))
    }

    /// Time for what ends with its deadline to be dropped.
    pub fn margin(self) -> Duration {
        Self::share(self.total) / 10
    }

    /// When a wait that could be left out must end.
    pub fn pause_end(self) -> Instant {
        self.now + self.spare(5)
    }

    /// When a step that begins now must end.
    pub fn step_end(self) -> Instant {
        self.cutoff.min(self.now + self.spare(5).max(Self::share(self.total)))
    }

    /// The same for the wait for a subsystem's tasks, after which its `stop` is still to come.
    pub fn drain_end(self) -> Instant {
        let left = self.cutoff - self.now;
        let latest = self.now + left.saturating_sub(Self::share(self.total)).max(left / 2);
        Self { waiting: self.waiting + 1, ..self }.step_end().min(latest)
    }

    /// When the next subsystem begins to stop, even if this one has not finished. Order is given up
    /// only when so many hang that their shares no longer fit one after another.
    pub fn turn_end(self) -> Option<Instant> {
        if self.waiting == 0 || self.now >= self.cutoff {
            return None;
        }
        let whole =
            Some(self.spare(3)).filter(|spare| !spare.is_zero()).map(|spare| spare + self.margin());
        let divided = self.spare(2) / (self.waiting + 1).try_into().unwrap_or(u32::MAX);
        Some(self.now + divided.max(whole.unwrap_or_default()))
    }
}
