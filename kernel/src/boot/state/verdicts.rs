//! What a failure means for the kernel.

use tokio::time::Instant;

use super::graph::Graph;
use super::inbox::Command;
use super::life::{Life, State};
use super::restart::Budget;
use super::settings::after;
use super::unit::Standing;
use crate::boot::lock;
use crate::error::Failure;
use crate::event::EventKind;
use crate::policy::FailurePolicy;

impl Graph {
    /// Whether the kernel can go on without this subsystem.
    pub(crate) fn tolerates(&self, index: usize) -> bool {
        self.settings.policy == FailurePolicy::Degrade && self.unit(index).optional
    }

    /// Tells of a failure that something will be run again for, so that it stays out of the
    /// kernel's final error.
    pub(crate) fn mention(&self, failure: Failure) {
        self.handle.emit(EventKind::Failed { failure, fatal: false });
    }

    /// Arranges for a `restart` subsystem to be rebuilt. `false` if it is not one, is past its
    /// limit, or the kernel is shutting down.
    pub(crate) fn recover(&self, index: usize, failure: &Failure) -> bool {
        let rule = self.unit(index).rules().restart;
        let Some(rule) = rule.filter(|_| !self.handle.is_shutting_down()) else { return false };
        // Held across the events, so that health hears of the failure before it hears of the cure.
        let mut recovery = lock(&self.unit(index).recovery);
        match recovery.standing {
            Standing::Wanted => {}
            Standing::GaveUp => return false,
            // It is on its way down already.
            Standing::BackingOff(_) | Standing::Held => {
                self.mention(failure.clone());
                return true;
            }
        }
        let now = Instant::now();
        let budget = recovery.budget.get_or_insert_with(|| Budget::new(rule));
        let Some(delay) = budget.spend(now) else {
            recovery.standing = Standing::GaveUp;
            return false;
        };
        recovery.standing = Standing::BackingOff(after(now, delay));
        self.mention(failure.clone());
        let (subsystem, failure) = (self.name(index), failure.clone());
        self.handle.emit(EventKind::Restarting { subsystem, delay, failure });
        self.handle.shared.inbox.push(Command::Failed(index));
        true
    }

    pub(crate) fn task_failed(&self, index: usize, life: &Life, failure: Failure) {
        if self.unit(index).is_repeatable() && !self.handle.is_shutting_down() {
            let mut progress = lock(&life.progress);
            let constructing = progress.state == State::Pending && !progress.abandoned;
            if constructing && progress.early_failure.is_none() {
                // It is judged with the constructor, which may be waiting for this very task.
                progress.early_failure = Some(failure);
                drop(progress);
                return life.interrupt_hook();
            }
            let started = progress.state == State::Started;
            if progress.state == State::Leaving {
                progress.late_failure.get_or_insert_with(|| failure.clone());
            }
            drop(progress);
            if !started {
                return self.mention(failure);
            }
            if self.recover(index, &failure) {
                return;
            }
        }

        // In a shutdown there is nothing left to degrade, and lost work must reach the exit code.
        let fatal = !self.tolerates(index) || self.handle.is_shutting_down();
        self.handle.report(failure.clone(), fatal);
        if fatal {
            return;
        }
        let mut progress = lock(&life.progress);
        match progress.state {
            State::Pending => {
                progress.early_failure.get_or_insert(failure);
                drop(progress);
                life.interrupt_hook();
            }
            State::Started => {
                drop(progress);
                self.handle.emit(EventKind::Degraded { failure });
            }
            State::Leaving | State::Gone => {}
        }
    }
}
