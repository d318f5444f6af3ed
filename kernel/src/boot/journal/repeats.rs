//! Decides which lines of a failure that keeps coming back are worth writing.
//!
//! The first failure is logged with all that follows from it. The same failure is then logged once
//! a minute, with a count. Good news is logged if the last line about that subject was bad news.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use crate::event::{DownReason, Event, EventKind, HookOutcome};
use crate::{Failure, Stage};

const INTERVAL: Duration = Duration::from_secs(60);
/// Texts may hold request ids, so they are forgotten when there are this many.
const REMEMBERED: usize = 1024;

/// A subsystem, and one of its tasks or none.
type Subject = (&'static str, Option<String>);

/// What makes two failures the same: the subject, the key if there is one, and the text.
type Symptom = (Subject, Option<Arc<str>>, String);

pub(super) enum Verdict {
    /// With the number of times that the same failure went unlogged since its last line.
    Write { repeats: u64 },
    /// It belongs to a repeat, and is only for the `debug` level.
    Demote,
}

#[derive(Default)]
pub(super) struct Repeats {
    /// When each failure was last logged, and how often it has come since.
    failures: HashMap<Symptom, (Duration, u64)>,
    /// The subsystems whose latest failure was a repeat, and those that follow them.
    quiet: HashSet<&'static str>,
    /// What the log has last said is not working.
    shown_down: HashSet<Subject>,
}

impl Repeats {
    pub(super) fn judge(&mut self, event: &Event) -> Verdict {
        let write = match event.kind() {
            EventKind::Failed { failure, fatal: false } => {
                let verdict = self.failed(event, subject(failure), &failure.message);
                self.set_quiet(failure.subsystem, matches!(verdict, Verdict::Demote));
                return verdict;
            }
            EventKind::Retrying { failure, .. } => {
                return self.failed(event, subject(failure), &failure.message);
            }
            EventKind::TaskRestarting { subsystem, task, message, .. } => {
                return self.failed(event, (subsystem, Some(task.to_string())), message);
            }
            EventKind::TaskOverdue { subsystem, task, .. } => {
                return self.failed(event, (subsystem, Some(task.to_string())), "overdue");
            }
            EventKind::TaskChanged { subsystem, task, problem: None } => {
                self.shown_down.remove(&(*subsystem, Some(task.to_string())))
            }
            EventKind::Down { subsystem, reason } => {
                match reason {
                    DownReason::Failed => {}
                    DownReason::Following(leader) => {
                        self.set_quiet(subsystem, self.quiet.contains(leader));
                    }
                    _ => self.set_quiet(subsystem, false),
                }
                self.went_down(subsystem)
            }
            EventKind::Restarting { subsystem, .. } => self.went_down(subsystem),
            EventKind::HookEnded {
                subsystem,
                stage: Stage::Start,
                outcome: HookOutcome::Succeeded,
                ..
            } => self.shown_down.remove(&(*subsystem, None)) || !self.quiet.contains(subsystem),
            EventKind::HookEnded { subsystem, .. } | EventKind::Rebuilding { subsystem, .. } => {
                !self.quiet.contains(subsystem)
            }
            EventKind::ShutdownBegan { .. } => {
                *self = Self::default();
                true
            }
            _ => true,
        };
        if write { Verdict::Write { repeats: 0 } } else { Verdict::Demote }
    }

    fn failed(&mut self, event: &Event, subject: Subject, text: &str) -> Verdict {
        let key = (subject.clone(), event.key.clone(), text.to_owned());
        let repeats = match self.failures.get_mut(&key) {
            Some((logged_at, repeats)) if event.at().saturating_sub(*logged_at) < INTERVAL => {
                *repeats += 1;
                return Verdict::Demote;
            }
            known => known.map_or(0, |(_, repeats)| *repeats),
        };
        if self.failures.len() >= REMEMBERED {
            self.failures.clear();
        }
        self.failures.insert(key, (event.at(), 0));
        self.shown_down.insert(subject);
        Verdict::Write { repeats }
    }

    fn went_down(&mut self, subsystem: &'static str) -> bool {
        let write = !self.quiet.contains(subsystem);
        if write {
            self.shown_down.insert((subsystem, None));
        }
        write
    }

    fn set_quiet(&mut self, subsystem: &'static str, quiet: bool) {
        if quiet {
            self.quiet.insert(subsystem);
        } else {
            self.quiet.remove(subsystem);
        }
    }
}

fn subject(failure: &Failure) -> Subject {
    (failure.subsystem, failure.task.as_deref().map(str::to_owned))
}
