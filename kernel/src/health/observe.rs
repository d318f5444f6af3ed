//! How each event changes a health snapshot. No event but the plan costs more in a larger kernel.

use std::sync::Arc;

use kernel_core::{Kind, Plan};

use super::{CheckHealth, CheckState, Health, KernelState, SubsystemHealth, SubsystemState};
use crate::error::{Failure, Stage};
use crate::event::{Event, EventKind, HookOutcome, Removal, ShutdownReason};

impl Health {
    /// Applies the event, and says whether anything changed.
    pub(crate) fn observe(&mut self, event: &Event) -> bool {
        match event.kind() {
            EventKind::Planned { plan, .. } => {
                self.adopt(plan);
                true
            }
            EventKind::Ready if self.state == KernelState::Booting => {
                self.enter(KernelState::Running)
            }
            EventKind::ShutdownBegan { reason: ShutdownReason::Failed } => {
                self.enter(KernelState::Failed)
            }
            EventKind::ShutdownBegan { .. } if self.is_live() => self.enter(KernelState::Draining),
            EventKind::Finished { error } => {
                self.state =
                    if error.is_some() { KernelState::Failed } else { KernelState::Stopped };
                self.cause = error.as_deref().map(Arc::from);
                true
            }
            EventKind::Failed { failure, fatal } => self.failed(failure, *fatal),
            EventKind::HookBegan { subsystem, stage } => self.update(subsystem, |s| match stage {
                Stage::Initialize => s.advance(SubsystemState::Initializing),
                Stage::Start => s.advance(SubsystemState::Starting),
                Stage::Drain | Stage::Stop | Stage::Discard => s.advance(SubsystemState::Stopping),
                Stage::Task => {}
            }),
            EventKind::HookEnded { subsystem, stage, outcome, .. } => {
                self.update(subsystem, |s| s.hook_ended(*stage, outcome))
            }
            EventKind::Removed { subsystem, reason } => self.update(subsystem, |s| {
                let state = match reason {
                    Removal::Failed(_) => SubsystemState::Failed,
                    Removal::Disabled => return s.advance(SubsystemState::Disabled),
                    Removal::DependencyFailed(_) | Removal::DependencyDisabled(_) => {
                        SubsystemState::Skipped
                    }
                };
                s.advance_because(state, reason);
            }),
            EventKind::Degraded { failure } => self.update(failure.subsystem(), |s| {
                if matches!(s.state, SubsystemState::Starting | SubsystemState::Running) {
                    s.advance_because(SubsystemState::Degraded, failure);
                }
            }),
            EventKind::TaskRestarting { subsystem, task, cause, .. } => {
                self.update(subsystem, |s| {
                    s.restarts += 1;
                    s.last_restart = Some(format!("`{task}`: {cause}").into());
                })
            }
            EventKind::CheckAdded { subsystem, check } => self.update(subsystem, |s| {
                let name = check.clone();
                s.checks.push(CheckHealth { name, state: CheckState::Pending, problem: None });
            }),
            EventKind::CheckChanged { subsystem, check, problem } => {
                self.update(subsystem, |s| s.check_answered(check, problem.as_deref()))
            }
            _ => false,
        }
    }

    fn adopt(&mut self, plan: &Plan) {
        let nodes = plan.nodes().iter().filter(|node| node.descriptor.kind == Kind::Subsystem);
        self.subsystems = nodes
            .map(|node| {
                let state =
                    if node.replaced { SubsystemState::Replaced } else { SubsystemState::Pending };
                SubsystemHealth::new(node.descriptor.name, node.descriptor.optional, state)
            })
            .collect();
        let names = self.subsystems.iter().enumerate().map(|(index, s)| (s.name, index));
        self.by_name = Arc::new(names.collect());
    }

    fn enter(&mut self, state: KernelState) -> bool {
        std::mem::replace(&mut self.state, state) != state
    }

    fn failed(&mut self, failure: &Failure, fatal: bool) -> bool {
        // What the policy makes of a failure that it tolerates comes as an event of its own.
        let teardown = matches!(failure.stage(), Stage::Drain | Stage::Stop | Stage::Discard);
        let mut changed = (fatal || teardown)
            && self.update(failure.subsystem(), |s| {
                s.advance_because(SubsystemState::Failed, failure);
            });
        // A draining kernel stays live, so that nobody kills it before the others have stopped.
        if fatal && self.state != KernelState::Draining && self.cause.is_none() {
            self.state = KernelState::Failed;
            self.cause = Some(failure.to_string().into());
            changed = true;
        }
        changed
    }

    fn update(&mut self, name: &str, change: impl FnOnce(&mut SubsystemHealth)) -> bool {
        let Some(&index) = self.by_name.get(name) else { return false };
        let subsystem = &mut self.subsystems[index];
        let before = subsystem.clone();
        change(subsystem);
        self.unready += usize::from(subsystem.blocks_readiness());
        self.unready -= usize::from(before.blocks_readiness());
        *subsystem != before
    }
}

impl SubsystemHealth {
    fn advance(&mut self, state: SubsystemState) {
        if self.state.is_final() {
            return;
        }
        self.state = state;
        if state.is_final() || state == SubsystemState::Stopping {
            // The checks end with the subsystem's tasks, and an old answer must not linger.
            self.checks.clear();
        }
    }

    fn advance_because(&mut self, state: SubsystemState, cause: &dyn ToString) {
        if !self.state.is_final() {
            self.cause = Some(cause.to_string().into());
            self.advance(state);
        }
    }

    fn hook_ended(&mut self, stage: Stage, outcome: &HookOutcome) {
        match (stage, outcome) {
            (Stage::Initialize, HookOutcome::Succeeded) => {
                self.advance(SubsystemState::Initialized);
            }
            (Stage::Start, HookOutcome::Succeeded) if self.state == SubsystemState::Starting => {
                self.advance(SubsystemState::Running);
            }
            // A cancelled `initialize` leaves no value, so no `discard` follows.
            (Stage::Initialize, HookOutcome::Cancelled)
            | (Stage::Stop | Stage::Discard, HookOutcome::Succeeded) => {
                self.advance(SubsystemState::Stopped);
            }
            _ => {}
        }
    }

    fn check_answered(&mut self, name: &str, problem: Option<&str>) {
        if let Some(check) = self.checks.iter_mut().find(|check| *check.name == *name) {
            check.state = if problem.is_some() { CheckState::Failing } else { CheckState::Passing };
            check.problem = problem.map(Arc::from);
        }
    }
}
