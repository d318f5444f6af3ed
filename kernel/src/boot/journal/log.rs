//! The event stream as log lines, under the target `kernel`.

use tracing::subscriber::NoSubscriber;
use tracing::{Dispatch, Level, Span, debug, enabled, error, info, info_span, warn};

use crate::error::{Stage, human};
use crate::event::{BLOCKING_POLL, Event, EventKind, HookOutcome, Removal};
use crate::unwind::shielded;

pub(super) fn is_absent(dispatch: &Dispatch) -> bool {
    dispatch.is::<NoSubscriber>()
}

/// Whether a line is worth handing to the logger's thread.
pub(super) fn is_wanted(level: Level) -> bool {
    if tracing::dispatcher::get_default(is_absent) {
        // tracing may have been built to forward to the `log` crate.
        return log::max_level() != log::LevelFilter::Off;
    }
    let wanted = shielded(|| match level {
        Level::ERROR => enabled!(target: "kernel", Level::ERROR),
        Level::WARN => enabled!(target: "kernel", Level::WARN),
        Level::INFO => enabled!(target: "kernel", Level::INFO),
        _ => enabled!(target: "kernel", Level::DEBUG),
    });
    wanted == Some(true)
}

pub(crate) fn subsystem_span(name: &'static str) -> Span {
    // With no subscriber, tracing may write a new span to the `log` crate, and on this thread.
    if tracing::dispatcher::get_default(is_absent) {
        return Span::none();
    }
    info_span!(target: "kernel", "subsystem", name = %name)
}

/// A level that none of the event's lines is above. Only the frequent events need a tight one.
pub(super) fn level(kind: &EventKind) -> Level {
    match kind {
        EventKind::HookBegan { .. }
        | EventKind::RoundEnded { .. }
        | EventKind::CheckAdded { .. } => Level::DEBUG,
        EventKind::HookEnded { longest_poll, .. } if *longest_poll >= BLOCKING_POLL => Level::WARN,
        EventKind::HookEnded { .. } | EventKind::RoundBegan { .. } => Level::INFO,
        _ => Level::ERROR,
    }
}

pub(super) fn line(level: Level, line: &str) {
    match level {
        Level::ERROR => error!(target: "kernel", "{line}"),
        _ => warn!(target: "kernel", "{line}"),
    }
}

pub(super) fn write(event: &Event) {
    match &event.kind {
        EventKind::Planned { schedule, policy, .. } => {
            info!(target: "kernel", ?schedule, ?policy, "booting");
        }
        EventKind::ConfigWarning { message } => warn!(target: "kernel", "{message}"),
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
            warn!(target: "kernel", "waiting for `{subsystem}` to {stage}, for {}", human(*elapsed));
        }
        EventKind::HookEnded { subsystem, stage, outcome, elapsed, longest_poll, .. } => {
            if *longest_poll >= BLOCKING_POLL {
                let held = human(*longest_poll);
                warn!(target: "kernel", subsystem, "{stage} blocked its thread for {held}");
            }
            match (outcome, stage) {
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
            }
        }
        EventKind::Failed { failure, fatal: true } => error!(target: "kernel", "{failure}"),
        EventKind::Failed { failure, fatal: false } => warn!(target: "kernel", "{failure}"),
        EventKind::Removed { subsystem, reason } => match reason {
            Removal::Failed(_) => {
                warn!(target: "kernel", "going on without {subsystem}");
            }
            _ => info!(target: "kernel", "going on without {subsystem}: {reason}"),
        },
        EventKind::Degraded { failure } => {
            warn!(target: "kernel", "{} is degraded", failure.subsystem);
        }
        EventKind::TaskRestarting { subsystem, task, restarts, delay, message, .. } => {
            let delay = human(*delay);
            warn!(target: "kernel", subsystem, restarts, "restarting task `{task}` in {delay}: {message}");
        }
        // The failure has had its own line.
        EventKind::TaskChanged { problem: Some(_), .. } => {}
        EventKind::TaskChanged { subsystem, task, problem: None } => {
            info!(target: "kernel", subsystem, "task `{task}` is at work again");
        }
        EventKind::Retrying { attempt, delay, failure, .. } => {
            warn!(target: "kernel", attempt, "{failure}; trying again in {}", human(*delay));
        }
        EventKind::Restarting { subsystem, delay, .. } => {
            warn!(target: "kernel", "restarting {subsystem} in {}", human(*delay));
        }
        EventKind::Down { subsystem, reason } => {
            info!(target: "kernel", "{subsystem} is down: {reason}");
        }
        EventKind::Rebuilding { subsystem, generation } => {
            info!(target: "kernel", generation, "rebuilding {subsystem}");
        }
        EventKind::Leaked { subsystem, clones } => {
            warn!(target: "kernel", clones, "`{subsystem}` has stopped, but its `Arc` is still held elsewhere");
        }
        EventKind::TaskBlocked { subsystem, task, longest_poll } => {
            let held = human(*longest_poll);
            warn!(target: "kernel", subsystem, "task `{task}` blocked its thread for {held}");
        }
        EventKind::CheckAdded { subsystem, check } => {
            debug!(target: "kernel", subsystem, "check `{check}` added");
        }
        EventKind::CheckChanged { subsystem, check, problem } => match problem {
            Some(problem) => warn!(target: "kernel", subsystem, "check `{check}` fails: {problem}"),
            None => info!(target: "kernel", subsystem, "check `{check}` passes"),
        },
        EventKind::Ready => info!(target: "kernel", elapsed = ?event.at, "ready"),
        EventKind::Reloaded { changed, refused } => {
            info!(target: "kernel", ?changed, "config reloaded");
            for key in refused {
                warn!(target: "kernel", "`{key}` changed, but takes effect only after a restart");
            }
        }
        EventKind::ReloadFailed { message } => {
            error!(target: "kernel", "config not reloaded: {message}");
        }
        EventKind::ShutdownBegan { reason } => info!(target: "kernel", %reason, "shutting down"),
        EventKind::Finished { error } => {
            info!(target: "kernel", clean = error.is_none(), "shutdown complete");
        }
    }
}
