//! Puts the machine's events and refusals into the form that users see.

use kernel_core::machine::{Event, Outcome, Reason, Refusal};
use tracing::Level;

use crate::boot::lock;
use crate::boot::state::graph::Graph;
use crate::boot::state::inbox::SharedFailure;
use crate::error::RecoveryError;
use crate::event::{EventKind, HookOutcome, Removal};

pub(super) fn emit(graph: &Graph, event: Event<SharedFailure>) {
    let (name, own) = (|index| graph.name(index), |failure: SharedFailure| failure.get().clone());
    graph.emit(match event {
        // These would read as the kernel's own.
        Event::PhaseBegan(_)
        | Event::PhaseEnded(_)
        | Event::RoundBegan { .. }
        | Event::RoundEnded { .. }
        | Event::BootEnded
        | Event::Ready
        | Event::ShutdownBegan
            if graph.key.is_some() =>
        {
            return;
        }
        Event::PhaseBegan(phase) => EventKind::PhaseBegan { phase },
        Event::PhaseEnded(phase) => EventKind::PhaseEnded { phase },
        Event::RoundBegan { phase, round, members } => EventKind::RoundBegan {
            phase,
            round,
            subsystems: members.into_iter().map(name).collect(),
        },
        Event::RoundEnded { phase, round } => EventKind::RoundEnded { phase, round },
        Event::HookBegan { index, hook } => {
            EventKind::HookBegan { subsystem: name(index), stage: hook.into() }
        }
        Event::HookSlow { index, hook, elapsed } => {
            EventKind::HookSlow { subsystem: name(index), stage: hook.into(), elapsed }
        }
        Event::HookEnded { index, hook, outcome, elapsed, longest_poll, generation, attempts } => {
            let outcome = match outcome {
                Outcome::Succeeded => HookOutcome::Succeeded,
                Outcome::Failed(failure) => HookOutcome::Failed(failure.get().cause.clone()),
                Outcome::Cancelled => HookOutcome::Cancelled,
                Outcome::Disabled => HookOutcome::Disabled,
            };
            let (subsystem, stage) = (name(index), hook.into());
            EventKind::HookEnded {
                subsystem,
                stage,
                outcome,
                elapsed,
                longest_poll,
                generation,
                attempts,
            }
        }
        Event::Failed { failure, fatal } => return graph.report(own(failure), fatal),
        Event::Recoverable(failure) => EventKind::Failed { failure: own(failure), fatal: false },
        Event::Late(failure) => return graph.log_late(&failure),
        Event::Degraded(failure) => EventKind::Degraded { failure: own(failure) },
        Event::Removed { index, cause } => {
            let reason = match cause {
                Reason::Failed(failure) | Reason::Recovering(failure) => {
                    Removal::Failed(own(failure))
                }
                Reason::DependencyFailed(other) => Removal::DependencyFailed(other),
                Reason::DependencyDisabled(other) => Removal::DependencyDisabled(other),
                Reason::Disabled | Reason::Down(_) => Removal::Disabled,
            };
            EventKind::Removed { subsystem: name(index), reason }
        }
        Event::Retrying { index, attempt, delay, failure } => {
            EventKind::Retrying { subsystem: name(index), attempt, delay, failure: own(failure) }
        }
        Event::Restarting { index, delay, failure } => {
            EventKind::Restarting { subsystem: name(index), delay, failure: own(failure) }
        }
        Event::Down { index, reason } => EventKind::Down { subsystem: name(index), reason },
        Event::Rebuilding { index, generation } => {
            EventKind::Rebuilding { subsystem: name(index), generation }
        }
        Event::BootEnded => return boot_ended(graph),
        Event::Ready => EventKind::Ready,
        Event::ShutdownBegan => EventKind::ShutdownBegan { reason: graph.handle.shutdown_reason() },
    });
}

fn boot_ended(graph: &Graph) {
    graph.handle.shared.journal.boot_ended();
    for index in graph.shape.subsystems().filter(|_| !graph.handle.is_shutting_down()) {
        let epoch = graph.unit(index).epoch();
        let mut groups: Vec<_> = (lock(&epoch.held).contributions.iter())
            .filter(|contribution| !contribution.collected)
            .map(|contribution| contribution.type_name)
            .collect();
        groups.dedup();
        for group in groups {
            let line =
                format!("`{}` contributes a `{group}`, which nothing collects", graph.name(index));
            graph.handle.log(Level::WARN, line);
        }
    }
}

pub(super) fn refusal(graph: &Graph, refusal: Refusal<SharedFailure>) -> RecoveryError {
    match refusal {
        Refusal::Held(index) => RecoveryError::Held { subsystem: graph.name(index) },
        Refusal::DependencyDown { index, dependency } => RecoveryError::DependencyDown {
            subsystem: graph.name(index),
            dependency: graph.name(dependency),
        },
        Refusal::Failed(failure) => RecoveryError::Failed(failure.get().clone()),
        Refusal::CallerStopping => RecoveryError::CallerStopping,
        Refusal::ShuttingDown => RecoveryError::ShuttingDown,
    }
}
