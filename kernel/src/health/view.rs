//! Keeps a health snapshot equal to the state machine's state, with what checks and tasks add to it.
//! Each function says whether anything changed.

use std::sync::Arc;

use kernel_core::machine::{Hook, Progress, Reason, State, Status};
use kernel_core::{Kind, Plan};

use super::{
    CheckHealth, CheckState, Health, KernelState, KeysHealth, SubsystemHealth, SubsystemState,
};
use crate::error::Failure;
use crate::event::{EventKind, Removal};

impl Health {
    pub(crate) fn adopt(&mut self, plan: &Plan) -> bool {
        let nodes = plan.nodes().iter().filter(|node| node.descriptor.kind == Kind::Subsystem);
        self.subsystems = nodes
            .map(|node| {
                let state =
                    if node.replaced { SubsystemState::Replaced } else { SubsystemState::Pending };
                SubsystemHealth::new(node.descriptor.name, node.optional, state)
            })
            .collect();
        self.first_subsystem = plan.nodes().len() - self.subsystems.len();
        let names = self.subsystems.iter().enumerate().map(|(index, s)| (s.name, index));
        self.by_name = Arc::new(names.collect());
        for root in
            plan.selected().iter().filter_map(|index| index.checked_sub(self.first_subsystem))
        {
            self.subsystems[root].selected = true;
        }
        let roots = self.subsystems.iter().filter(|s| s.selected).count();
        self.roots_left = (roots > 0).then_some(roots);
        true
    }

    /// `draining` if no failure caused the shutdown. Such a kernel stays live, so that nobody kills
    /// it before the others have stopped.
    pub(crate) fn show_progress(&mut self, progress: Progress, draining: bool) -> bool {
        let state = match progress {
            Progress::Booting => KernelState::Booting,
            Progress::Ready => KernelState::Running,
            _ if draining => KernelState::Draining,
            _ => KernelState::Failed,
        };
        std::mem::replace(&mut self.state, state) != state
    }

    /// The first fatal failure is why a kernel that is not draining has failed.
    pub(crate) fn show_fatal(&mut self, failure: &Failure) -> bool {
        let is_first = self.state == KernelState::Failed && self.cause.is_none();
        if is_first {
            self.cause = Some(failure.to_string().into());
        }
        is_first
    }

    pub(crate) fn finish(&mut self, error: Option<&str>) -> bool {
        use SubsystemState::{Degraded, Down, Running, Stopped};
        self.state = if error.is_some() { KernelState::Failed } else { KernelState::Stopped };
        self.cause = error.map(Arc::from);
        for place in 0..self.subsystems.len() {
            // One is still running only if the runtime went away beneath it.
            if matches!(self.subsystems[place].state, Running | Degraded | Down) {
                self.update(place, |subsystem| {
                    subsystem.state = Stopped;
                    subsystem.hear_from(None);
                });
            }
        }
        true
    }

    /// Shows the subsystem at a plan index.
    pub(crate) fn show<F>(
        &mut self,
        index: usize,
        status: &Status<'_, F>,
        failure: fn(&F) -> &Failure,
    ) -> bool {
        let state = state_of(status);
        let cause = status.cause.map(|cause| match cause {
            Reason::Failed(it) | Reason::Recovering(it) => failure(it).to_string(),
            Reason::Disabled => String::new(),
            Reason::DependencyFailed(name) => Removal::DependencyFailed(name).to_string(),
            Reason::DependencyDisabled(name) => Removal::DependencyDisabled(name).to_string(),
            Reason::Down(reason) => reason.to_string(),
        });
        let at_work = matches!(status.state, State::Starting | State::Running) && !state.is_final();
        self.update(index - self.first_subsystem, |subsystem| {
            subsystem.state = state;
            subsystem.cause = cause.filter(|cause| !cause.is_empty()).map(Arc::from);
            subsystem.down = status.down;
            (subsystem.generation, subsystem.attempts) = (status.generation, status.attempts);
            subsystem.hear_from(at_work.then_some(status.epoch));
        })
    }

    /// Shows the keys of the set at a plan index.
    pub(crate) fn show_keys(&mut self, index: usize, keys: KeysHealth) -> bool {
        let shown = &mut self.subsystems[index - self.first_subsystem].keys;
        let changed = shown.as_deref() != Some(&keys);
        if changed {
            *shown = Some(Arc::new(keys));
        }
        changed
    }

    /// Takes in what a check or a task says, if it belongs to the epoch that is at work.
    pub(crate) fn note(&mut self, index: usize, epoch: u64, event: &EventKind) -> bool {
        self.update(index - self.first_subsystem, |subsystem| match event {
            EventKind::TaskRestarting { task, message, .. } => {
                subsystem.restarts += 1;
                subsystem.last_restart = Some(format!("`{task}`: {message}").into());
            }
            _ if subsystem.epoch != Some(epoch) => {}
            EventKind::TaskChanged { task, problem, .. } => {
                subsystem.failing_tasks.retain(|(name, _)| name != task);
                let entry =
                    |problem| (task.clone(), format!("task `{task}` fails: {problem}").into());
                subsystem.failing_tasks.extend(problem.as_ref().map(entry));
            }
            EventKind::CheckAdded { check, .. } => {
                let name = check.clone();
                subsystem.checks.push(CheckHealth {
                    name,
                    state: CheckState::Pending,
                    problem: None,
                });
            }
            EventKind::CheckChanged { check, problem, .. } => {
                for known in subsystem.checks.iter_mut().filter(|known| known.name == *check) {
                    known.state =
                        if problem.is_some() { CheckState::Failing } else { CheckState::Passing };
                    known.problem = problem.as_deref().map(Arc::from);
                }
            }
            _ => {}
        })
    }

    fn update(&mut self, place: usize, change: impl FnOnce(&mut SubsystemHealth)) -> bool {
        let subsystem = &mut self.subsystems[place];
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
    /// Checks end with their epoch, and an old answer must not linger.
    fn hear_from(&mut self, epoch: Option<u64>) {
        if std::mem::replace(&mut self.epoch, epoch) != epoch {
            self.checks.clear();
            self.failing_tasks.clear();
        }
    }
}

fn state_of<F>(status: &Status<'_, F>) -> SubsystemState {
    match (status.cause, status.hook, status.state) {
        (Some(Reason::Failed(_)), ..) => SubsystemState::Failed,
        (Some(Reason::Disabled), ..) => SubsystemState::Disabled,
        (Some(Reason::DependencyFailed(_) | Reason::DependencyDisabled(_)), ..) => {
            SubsystemState::Skipped
        }
        (_, Some(Hook::Initialize), _) => SubsystemState::Initializing,
        (_, Some(Hook::Start), _) => SubsystemState::Starting,
        (Some(_), _, State::Running) => SubsystemState::Degraded,
        (_, _, State::Running) => SubsystemState::Running,
        (_, _, State::Initialized) => SubsystemState::Initialized,
        (_, _, State::Stopping { .. }) if status.touched => SubsystemState::Stopping,
        _ if status.down => SubsystemState::Down,
        _ if !status.touched => SubsystemState::Pending,
        (_, _, State::Stopped { .. }) => SubsystemState::Stopped,
        _ => SubsystemState::Stopping,
    }
}
