//! The event stream as log lines, under the target `kernel`.

use std::panic::{AssertUnwindSafe, catch_unwind};

use tracing::{debug, error, info, warn};

use crate::error::{Failure, Stage, human};
use crate::event::{BLOCKING_POLL, Event, EventKind, HookOutcome};

pub(crate) fn event(event: &Event) {
    shielded(|| write(event));
}

/// A failure that came after its hook had been given up on.
pub(crate) fn late_failure(failure: &Failure) {
    shielded(|| error!(target: "kernel", "after its deadline, {failure}"));
}

/// tracing-subscriber panics when stdout and stderr are both closed. The shutdown must go on.
fn shielded(log: impl FnOnce()) {
    let _ = catch_unwind(AssertUnwindSafe(log));
}

fn write(event: &Event) {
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
        EventKind::HookEnded { subsystem, stage, outcome, elapsed, longest_poll } => {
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
            crate::event::Removal::Failed(_) => {
                warn!(target: "kernel", "going on without {subsystem}");
            }
            _ => info!(target: "kernel", "going on without {subsystem}: {reason}"),
        },
        EventKind::Degraded { failure } => {
            warn!(target: "kernel", "{} is degraded", failure.subsystem);
        }
        EventKind::TaskRestarting { subsystem, task, restarts, delay, cause } => {
            let delay = human(*delay);
            warn!(target: "kernel", subsystem, restarts, "restarting task `{task}` in {delay}: {cause}");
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
