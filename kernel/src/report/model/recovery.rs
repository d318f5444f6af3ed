//! What retries and restarts add to a timeline.

use std::collections::HashMap;
use std::fmt;
use std::time::Duration;

use super::short::Short;
use crate::error::{Failure, Stage};
use crate::event::{DownReason, Event, EventKind, HookOutcome};

/// A call of a constructor that failed, and the wait before the next.
#[derive(Clone, Debug)]
pub struct Retry {
    pub(crate) attempt: u32,
    pub(crate) failed_at: Duration,
    pub(crate) delay: Duration,
    pub(crate) failure: Failure,
}

impl Retry {
    /// The number of the call that failed, from 1.
    pub fn attempt(&self) -> u32 {
        self.attempt
    }

    /// When it failed, counted from the beginning of its timeline.
    pub fn failed_at(&self) -> Duration {
        self.failed_at
    }

    /// The wait before the next call.
    pub fn delay(&self) -> Duration {
        self.delay
    }

    /// How it failed.
    pub fn failure(&self) -> &Failure {
        &self.failure
    }
}

/// A time in which a `restart` subsystem was out of service.
#[derive(Clone, Debug)]
pub struct Outage {
    subsystem: &'static str,
    reason: DownReason,
    since_boot: Duration,
    elapsed: Duration,
    back_as: Option<u64>,
}

impl Outage {
    /// The subsystem's name.
    pub fn subsystem(&self) -> &'static str {
        self.subsystem
    }

    /// Why it went down.
    pub fn reason(&self) -> DownReason {
        self.reason
    }

    /// When it went down, counted from the beginning of the boot in either report.
    pub fn since_boot(&self) -> Duration {
        self.since_boot
    }

    /// How long it was down, or had been when the boot ended or the shutdown began.
    pub fn elapsed(&self) -> Duration {
        self.elapsed
    }

    /// The generation that came back into service, if one did.
    pub fn back_as(&self) -> Option<u64> {
        self.back_as
    }

    /// The outages that begin among `events`. One that they do not end lasts until `end`.
    pub(super) fn find(events: &[Event], end: Duration) -> Vec<Self> {
        let (mut outages, mut open) = (Vec::<Self>::new(), HashMap::<_, usize>::new());
        for Event { at, kind, .. } in events {
            let (subsystem, reason) = match *kind {
                // Before `Down`, which waits for the command in progress.
                EventKind::Restarting { subsystem, .. } => (subsystem, DownReason::Failed),
                EventKind::Down { subsystem, reason } => (subsystem, reason),
                EventKind::HookEnded {
                    subsystem,
                    stage: Stage::Start,
                    outcome: HookOutcome::Succeeded,
                    generation,
                    ..
                } => {
                    if let Some(outage) = open.remove(subsystem).map(|index| &mut outages[index]) {
                        outage.elapsed = at.saturating_sub(outage.since_boot);
                        outage.back_as = Some(generation);
                    }
                    continue;
                }
                _ => continue,
            };
            open.entry(subsystem).or_insert_with(|| {
                let elapsed = end.saturating_sub(*at);
                outages.push(Self { subsystem, reason, since_boot: *at, elapsed, back_as: None });
                outages.len() - 1
            });
        }
        outages
    }
}

impl fmt::Display for Outage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { subsystem, reason, .. } = self;
        write!(f, "`{subsystem}` went down at {} ({reason}), and ", Short(self.since_boot))?;
        match self.back_as {
            Some(generation) => {
                write!(f, "was back {} later as generation {generation}", Short(self.elapsed))
            }
            None => f.write_str("did not come back"),
        }
    }
}

/// A subsystem whose value was still held elsewhere when the kernel let go of it.
#[derive(Clone, Debug)]
pub struct Leak {
    subsystem: &'static str,
    clones: usize,
}

impl Leak {
    /// The subsystem's name.
    pub fn subsystem(&self) -> &'static str {
        self.subsystem
    }

    /// How many clones of its `Arc` there were.
    pub fn clones(&self) -> usize {
        self.clones
    }

    pub(crate) fn find(events: &[Event]) -> Vec<Self> {
        let leaks = events.iter().filter_map(|event| match event.kind {
            EventKind::Leaked { subsystem, clones } => Some(Self { subsystem, clones }),
            _ => None,
        });
        leaks.collect()
    }
}

impl fmt::Display for Leak {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { subsystem, clones } = self;
        let plural = if *clones == 1 { "" } else { "s" };
        write!(f, "{clones} clone{plural} of the `Arc` of `{subsystem}` outlived its stop")
    }
}
