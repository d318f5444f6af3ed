//! The event stream as log lines, under the target `kernel`.

use std::sync::Mutex;

use kernel_scope::internal::{has_log_logger, has_subscriber, is_heard_without_subscriber};
use tracing::{Level, Span, debug, enabled, error_span, info, info_span};

use super::repeats::{Repeats, Verdict};
use crate::boot::lock;
use crate::error::{Stage, human};
use crate::event::{BLOCKING_POLL, Event, EventKind, HookOutcome, Removal};
use crate::unwind::shielded;

/// Whether a line is worth handing to the logger's thread.
pub(super) fn is_wanted(level: Level) -> bool {
    if !has_subscriber() {
        return is_heard_without_subscriber(level);
    }
    let wanted = shielded(|| match level {
        Level::ERROR => enabled!(target: "kernel", Level::ERROR),
        Level::WARN => enabled!(target: "kernel", Level::WARN),
        Level::INFO => enabled!(target: "kernel", Level::INFO),
        _ => enabled!(target: "kernel", Level::DEBUG),
    });
    wanted == Some(true)
}

/// The root of a new trace, for one hook, task, run or request. Its level is the highest, so that
/// any line that passes the filter names its subsystem.
pub(crate) fn subsystem_span(name: &'static str, key: Option<&str>) -> Span {
    // With no subscriber, tracing may write a new span to the `log` crate, and on this thread.
    if !has_subscriber() {
        return Span::none();
    }
    let span = || error_span!(target: "kernel", parent: None, "subsystem", name = %name, key);
    shielded(span).unwrap_or_else(Span::none)
}

#[cfg(feature = "service")]
pub(crate) fn is_subsystem_span(metadata: &tracing::Metadata<'_>) -> bool {
    metadata.is_span() && metadata.name() == "subsystem" && metadata.target() == "kernel"
}

/// Around the lines about a key. It passes a filter as a subsystem's span does.
fn key_span(key: &str) -> Span {
    if !has_subscriber() {
        return Span::none();
    }
    error_span!(target: "kernel", parent: None, "subsystem", key)
}

/// A child of the current span, for one piece of work that has a name.
pub(crate) fn task_span(name: &str) -> Span {
    if !has_subscriber() {
        return Span::none();
    }
    let span = || info_span!(target: "kernel", "task", name = %name).or_current();
    shielded(span).unwrap_or_else(Span::none)
}

/// A level that none of the event's lines is above. Only the frequent events need a tight one.
pub(super) fn level(kind: &EventKind, of_key: bool) -> Level {
    match kind {
        EventKind::HookBegan { .. }
        | EventKind::RoundEnded { .. }
        | EventKind::CheckAdded { .. } => Level::DEBUG,
        EventKind::HookEnded { longest_poll, .. } if *longest_poll >= BLOCKING_POLL => Level::WARN,
        EventKind::HookEnded { .. } if of_key => Level::DEBUG,
        EventKind::HookEnded { .. } | EventKind::RoundBegan { .. } => Level::INFO,
        EventKind::KeyOpened { .. } | EventKind::KeyClosed { .. } => Level::INFO,
        _ => Level::ERROR,
    }
}

/// Under the target `kernel`. `repeats` is an `Option`.
macro_rules! problem {
    ($level:ident, repeats = $repeats:expr, $($line:tt)*) => {
        match $repeats {
            Some(count) => kernel_scope::internal::problem!(target: "kernel", $level, repeats = count, $($line)*),
            None => problem!($level, $($line)*),
        }
    };
    ($($line:tt)*) => { kernel_scope::internal::problem!(target: "kernel", $($line)*) };
}

pub(super) fn line(level: Level, line: &str) {
    match level {
        Level::ERROR => problem!(ERROR, "{line}"),
        Level::INFO => info!(target: "kernel", "{line}"),
        _ => problem!(WARN, "{line}"),
    }
}

/// Writes the events of one kernel, which it must be given in order.
#[derive(Default)]
pub(super) struct Log(Mutex<Repeats>);

impl Log {
    pub(super) fn write(&self, event: &Event) {
        let _names_the_key = event.key().map(|key| key_span(key).entered());
        if let EventKind::HookEnded { subsystem, stage, longest_poll, .. } = event.kind
            && longest_poll >= BLOCKING_POLL
        {
            let held = human(longest_poll);
            problem!(WARN, subsystem = subsystem, "{stage} blocked its thread for {held}");
        }
        if let (EventKind::HookEnded { subsystem, stage, elapsed, .. }, Some(_)) =
            (&event.kind, &event.key)
        {
            return debug!(target: "kernel", subsystem, ?elapsed, "{stage} ended");
        }
        let verdict = lock(&self.0).judge(event);
        match verdict {
            Verdict::Write { repeats } => write(event, (repeats > 0).then_some(repeats)),
            Verdict::Demote => write_repeat(&event.kind),
        }
    }
}

fn write_repeat(kind: &EventKind) {
    match kind {
        EventKind::Failed { failure, .. } | EventKind::Retrying { failure, .. } => {
            debug!(target: "kernel", "again: {failure}");
        }
        EventKind::TaskRestarting { subsystem, task, message, .. } => {
            debug!(target: "kernel", subsystem, "again: task `{task}` failed: {message}");
        }
        _ => {}
    }
}

/// `repeats` is how often the same failure has gone unlogged since its last line.
fn write(event: &Event, repeats: Option<u64>) {
    match &event.kind {
        EventKind::Planned { schedule, policy, .. } => {
            info!(target: "kernel", ?schedule, ?policy, "booting");
        }
        EventKind::ConfigWarning { message } => problem!(WARN, "{message}"),
        EventKind::ConfigResolved => debug!(target: "kernel", "config resolved"),
        EventKind::PhaseBegan { phase } => info!(target: "kernel", "phase {phase}"),
        EventKind::PhaseEnded { phase } => debug!(target: "kernel", "phase {phase} ended"),
        EventKind::RoundBegan { phase, round, subsystems } => {
            info!(target: "kernel", "{phase} round {round}: {}", subsystems.join(", "));
        }
        EventKind::RoundEnded { phase, round } => {
            debug!(target: "kernel", "{phase} round {round} ended");
        }
        EventKind::HookBegan { subsystem, stage } => {
            debug!(target: "kernel", subsystem, "{stage} began");
        }
        EventKind::HookSlow { subsystem, stage, elapsed } => {
            problem!(WARN, "waiting for `{subsystem}` to {stage}, for {}", human(*elapsed));
        }
        EventKind::HookEnded { subsystem, stage, outcome, elapsed, .. } => match (outcome, stage) {
            (HookOutcome::Succeeded, Stage::Start) => {
                info!(target: "kernel", ?elapsed, "started {subsystem}");
            }
            (HookOutcome::Succeeded, Stage::Stop) => {
                info!(target: "kernel", ?elapsed, "stopped {subsystem}");
            }
            (HookOutcome::Succeeded, Stage::Discard) => {
                info!(target: "kernel", ?elapsed, "discarded {subsystem}");
            }
            (HookOutcome::Cancelled, _) => {
                info!(target: "kernel", subsystem, "{stage} was cancelled");
            }
            _ => debug!(target: "kernel", subsystem, ?elapsed, "{stage} ended"),
        },
        // On a bare stderr, the final error would say the same again.
        EventKind::Failed { fatal: true, .. } if !has_subscriber() && !has_log_logger() => {}
        EventKind::Failed { failure, fatal: true } => problem!(ERROR, "{failure}"),
        EventKind::Failed { failure, fatal: false } => {
            problem!(WARN, repeats = repeats, "{failure}");
        }
        EventKind::Removed { subsystem, reason } => match reason {
            Removal::Failed(_) => problem!(WARN, "going on without {subsystem}"),
            _ => info!(target: "kernel", "going on without {subsystem}: {reason}"),
        },
        EventKind::Degraded { failure } => problem!(WARN, "{} is degraded", failure.subsystem),
        EventKind::TaskRestarting { subsystem, task, restarts, delay, message, .. } => problem!(
            WARN,
            repeats = repeats,
            subsystem = subsystem,
            restarts = restarts,
            "restarting task `{task}` in {}: {message}",
            human(*delay)
        ),
        EventKind::TaskOverdue { subsystem, task, elapsed, period } => problem!(
            WARN,
            repeats = repeats,
            subsystem = subsystem,
            "a run of task `{task}` has not ended after {}, and its period is {}",
            human(*elapsed),
            human(*period)
        ),
        // The problem has had its own line.
        EventKind::TaskChanged { problem: Some(_), .. } => {}
        EventKind::TaskChanged { subsystem, task, problem: None } => {
            info!(target: "kernel", subsystem, "task `{task}` is at work again");
        }
        EventKind::Retrying { attempt, delay, failure, .. } => problem!(
            WARN,
            repeats = repeats,
            attempt = attempt,
            "{failure}; trying again in {}",
            human(*delay)
        ),
        EventKind::Restarting { subsystem, delay, .. } => {
            problem!(WARN, "restarting {subsystem} in {}", human(*delay));
        }
        EventKind::Down { subsystem, reason } => {
            info!(target: "kernel", "{subsystem} is down: {reason}");
        }
        EventKind::Rebuilding { subsystem, generation } => {
            info!(target: "kernel", generation, "rebuilding {subsystem}");
        }
        EventKind::Leaked { subsystem, clones } => problem!(
            WARN,
            clones = clones,
            "`{subsystem}` has stopped, but its `Arc` is still held elsewhere"
        ),
        EventKind::TaskBlocked { subsystem, task, longest_poll } => {
            let held = human(*longest_poll);
            problem!(WARN, subsystem = subsystem, "task `{task}` blocked its thread for {held}");
        }
        EventKind::CheckAdded { subsystem, check } => {
            debug!(target: "kernel", subsystem, "check `{check}` added");
        }
        EventKind::CheckChanged { subsystem, check, problem: Some(problem) } => {
            problem!(WARN, subsystem = subsystem, "check `{check}` fails: {problem}");
        }
        EventKind::CheckChanged { subsystem, check, problem: None } => {
            info!(target: "kernel", subsystem, "check `{check}` passes");
        }
        EventKind::KeyOpened { subsystem } => {
            info!(target: "kernel", "opened a key of {subsystem}")
        }
        // A failure has had its own line.
        EventKind::KeyClosed { failure: Some(_), .. } => {}
        EventKind::KeyClosed { subsystem, .. } => {
            info!(target: "kernel", "closed a key of {subsystem}")
        }
        EventKind::Ready => info!(target: "kernel", elapsed = ?event.at, "ready"),
        EventKind::Reloaded { changed, refused } => {
            info!(target: "kernel", ?changed, "config reloaded");
            for key in refused {
                problem!(WARN, "`{key}` changed, but takes effect only after a restart");
            }
        }
        EventKind::ReloadFailed { message } => problem!(ERROR, "config not reloaded: {message}"),
        EventKind::ShutdownBegan { reason } => info!(target: "kernel", %reason, "shutting down"),
        EventKind::Finished { error } => {
            info!(target: "kernel", clean = error.is_none(), "shutdown complete");
        }
    }
}
