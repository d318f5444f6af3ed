//! How each event changes a health snapshot. No event but the plan costs more in a larger kernel.

use std::sync::Arc;

use kernel_core::{Kind, Plan};

use super::{CheckHealth, CheckState, Health, KernelState, SubsystemHealth, SubsystemState};
use crate::error::{Failure, Stage};
use crate::event::{DownReason, Event, EventKind, HookOutcome, Removal, ShutdownReason};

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
                self.subsystems.iter_mut().for_each(SubsystemHealth::kernel_ended);
                self.unready = self.subsystems.iter().filter(|s| s.blocks_readiness()).count();
                true
            }
            EventKind::Failed { failure, fatal } => self.failed(failure, *fatal),
            EventKind::HookBegan { subsystem, stage } => self.update(subsystem, |s| match stage {
                Stage::Initialize => s.advance(SubsystemState::Initializing),
                Stage::Start => {
                    s.attempts = 1;
                    s.advance(SubsystemState::Starting);
                }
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
            EventKind::TaskRestarting { subsystem, task, message, .. } => {
                self.update(subsystem, |s| {
                    s.restarts += 1;
                    s.last_restart = Some(format!("`{task}`: {message}").into());
                })
            }
            EventKind::TaskChanged { subsystem, task, problem } => self.update(subsystem, |s| {
                s.failing_tasks.retain(|(name, _)| name != task);
                let entry =
                    |problem| (task.clone(), format!("task `{task}` fails: {problem}").into());
                s.failing_tasks.extend(problem.as_ref().map(entry));
            }),
            EventKind::Retrying { subsystem, attempt, failure, .. } => {
                self.update(subsystem, |s| {
                    s.attempts = attempt.saturating_add(1);
                    s.cause = Some(failure.to_string().into());
                    s.forget_tasks();
                })
            }
            EventKind::Restarting { subsystem, failure, .. } => {
                self.update(subsystem, |s| s.go_down(failure))
            }
            // The failure has said more than this could.
            EventKind::Down { reason: DownReason::Failed, .. } => false,
            EventKind::Down { subsystem, reason } => self.update(subsystem, |s| s.go_down(reason)),
            EventKind::Rebuilding { subsystem, generation } => self.update(subsystem, |s| {
                (s.state, s.generation, s.built) = (SubsystemState::Pending, *generation, false);
                s.forget_tasks();
            }),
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
                SubsystemHealth::new(node.descriptor.name, node.optional, state)
            })
            .collect();
        let names = self.subsystems.iter().enumerate().map(|(index, s)| (s.name, index));
        self.by_name = Arc::new(names.collect());
        let roots = plan.selected().iter().map(|&index| plan.nodes()[index].descriptor);
        for root in roots.filter(|root| root.kind == Kind::Subsystem) {
            self.subsystems[self.by_name[root.name]].selected = true;
        }
        let roots = self.subsystems.iter().filter(|s| s.selected).count();
        self.roots_left = (roots > 0).then_some(roots);
    }

    fn enter(&mut self, state: KernelState) -> bool {
        std::mem::replace(&mut self.state, state) != state
    }

    fn failed(&mut self, failure: &Failure, fatal: bool) -> bool {
        // What the policy makes of a failure that it tolerates comes as an event of its own.
        let teardown = matches!(failure.stage(), Stage::Drain | Stage::Stop | Stage::Discard);
        let mut changed = (fatal || teardown)
            && self.update(failure.subsystem(), |s| {
                if fatal || !s.down {
                    s.advance_because(SubsystemState::Failed, failure);
                }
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
        if let Some(left) = &mut self.roots_left {
            *left += usize::from(before.is_lost_root());
            *left -= usize::from(subsystem.is_lost_root());
        }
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
            self.forget_tasks();
        }
    }

    /// The checks end with the subsystem's tasks, and an old answer must not linger.
    fn forget_tasks(&mut self) {
        self.checks.clear();
        self.failing_tasks.clear();
    }

    fn go_down(&mut self, cause: &dyn ToString) {
        self.down = true;
        self.advance_because(SubsystemState::Down, cause);
    }

    fn torn_down(&mut self) {
        self.advance(if self.down { SubsystemState::Down } else { SubsystemState::Stopped });
    }

    /// A subsystem is still running at the end only if the runtime went away beneath it.
    fn kernel_ended(&mut self) {
        use SubsystemState::{Degraded, Down, Running, Stopped};
        if matches!(self.state, Running | Degraded | Down) {
            self.state = Stopped;
            self.forget_tasks();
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
                self.built = true;
                self.advance(SubsystemState::Initialized);
            }
            (Stage::Start, HookOutcome::Succeeded) if self.state == SubsystemState::Starting => {
                (self.built, self.down, self.cause) = (true, false, None);
                self.advance(SubsystemState::Running);
            }
            // Without a value, no `stop` or `discard` follows.
            (Stage::Initialize | Stage::Start, HookOutcome::Cancelled)
            | (Stage::Drain, HookOutcome::Succeeded)
                if !self.built =>
            {
                self.torn_down();
            }
            (Stage::Stop | Stage::Discard, HookOutcome::Succeeded) => self.torn_down(),
            (Stage::Drain | Stage::Stop, HookOutcome::Failed(_)) if self.down => self.torn_down(),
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
