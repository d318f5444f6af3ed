//! What each input does to states and goals. Nothing here starts or stops a subsystem: that is left
//! to the scheduler.
//!
//! A subsystem leaves service in one of three ways. `take_down` is for one that comes back, and takes
//! its followers along; `cut_off` adds to that when its value is dead. `remove` is for one that the
//! kernel goes on without. A shutdown needs neither, since it stops everything in order.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use super::part::{Goal, Rules, Step, Turn};
use super::shape::reach;
use super::{
    Budget, CANCEL_GRACE, DownReason, Edge, EdgeKind, Effect, Event, Failure, Hook, Input, Machine,
    Outcome, Progress, Reason, SLOW_NOTICE_PERIOD, Spec, State, StopReason, Tasks, after,
};

impl<F: Failure> Machine<F> {
    pub(super) fn apply(&mut self, input: Input<F>) {
        match input {
            Input::Timer => {
                let due = self.timers.iter().take_while(|&&(at, _)| at <= self.now);
                for index in due.map(|&(_, index)| index).collect::<Vec<_>>() {
                    self.timer_fired(index);
                }
            }
            Input::Rules { index, retry, restart } => {
                let rules = Rules { retry, restarts: restart.map(Budget::new) };
                self.parts[index].rules.get_or_insert_with(|| Box::new(rules));
            }
            Input::HookEnded { index, epoch, outcome, at, longest_poll, has_value } => {
                let part = &self.parts[index];
                if part.epoch == epoch && part.state.is_in_hook() {
                    let outcome = self.judge_by_deadline(index, outcome, at, longest_poll);
                    self.hook_ended(index, outcome, has_value);
                } else if let Outcome::Failed(failure) = outcome {
                    self.emit(Event::Late(failure));
                }
            }
            Input::TaskFailed { index, epoch, failure } if self.parts[index].epoch == epoch => {
                self.task_failed(index, failure);
            }
            Input::TaskFailed { failure, .. } => self.emit(Event::Recoverable(failure)),
            Input::StopFailed { index, failure } => self.stop_failed(index, failure),
            Input::Stopped { index, stuck } => {
                self.set_state(index, State::Stopped { stuck });
                self.end_turn_to_stop(index);
            }
            Input::Request(request) => self.accept(request),
            Input::CutOff(tasks) => {
                let present =
                    self.shape.subsystems().filter(|&it| self.parts[it].state.is_present());
                self.effects.extend(present.map(|index| Effect::Withdraw { index, tasks }));
            }
            Input::Shutdown { cutoff } => self.shut_down(cutoff),
            Input::StopAll => self.progress = self.progress.max(Progress::Drained),
        }
    }

    fn step_mut(&mut self, index: usize) -> &mut Step<F> {
        self.part_mut(index).step.as_mut().expect("a hook runs within a step")
    }

    fn timer_fired(&mut self, index: usize) {
        let now = self.now;
        if let State::Stopping { reason, turn_end: Some(end) } = self.parts[index].state
            && end <= now
        {
            self.set_state(index, State::Stopping { reason, turn_end: None });
            self.end_turn_to_stop(index);
        }
        if self.part_mut(index).step.is_some() {
            self.check_step(index);
        }
        if matches!(self.parts[index].goal, Goal::BackOff(until) if until <= now) {
            self.set_goal(index, Goal::Up);
        }
    }

    fn check_step(&mut self, index: usize) {
        let (now, retrying) = (self.now, self.parts[index].is_retrying());
        let step = self.step_mut(index);
        if step.give_up_at.is_some_and(|at| at <= now) {
            // A hook that could not even be dropped has been inside one poll all that time.
            step.longest_poll = step.longest_poll.max(CANCEL_GRACE);
            step.limit = step.limit.min(now - step.began);
            step.timed_out = true;
            let timeout = self.timeout(index);
            self.hook_ended(index, Outcome::Failed(timeout), false);
        } else if step.give_up_at.is_none() && step.deadline() <= now {
            step.timed_out = true;
            match step.last_failure.take_if(|_| retrying) {
                Some(failure) => self.start_failed(index, failure),
                None => self.interrupt(index),
            }
        } else if step.next_notice <= now {
            step.next_notice = now + SLOW_NOTICE_PERIOD;
            let (hook, elapsed) = (step.hook, now - step.began);
            self.emit(Event::HookSlow { index, hook, elapsed });
        }
    }

    fn timeout(&mut self, index: usize) -> F {
        let (name, step) = (self.shape.specs[index].name, self.step_mut(index));
        F::timeout(name, step.hook, step.limit)
    }

    /// Has the hook in flight dropped, and bounds the wait for that.
    fn interrupt(&mut self, index: usize) {
        let (now, reserve) = (self.now, self.reserve());
        let stop_timeout = self.shape.specs[index].stop_timeout;
        let step = self.step_mut(index);
        let mut until = after(now, stop_timeout).min(step.deadline()).max(now + CANCEL_GRACE);
        until = reserve.map_or(until, |reserve| until.min(reserve.step_end()));
        let earlier = step.give_up_at.replace(step.give_up_at.map_or(until, |at| at.min(until)));
        if earlier.is_none() {
            self.effects.push_back(Effect::Interrupt { index });
        }
    }

    /// A hook that ends after its deadline has timed out, whatever it returns.
    fn judge_by_deadline(
        &mut self,
        index: usize,
        outcome: Outcome<F>,
        at: Instant,
        longest_poll: Duration,
    ) -> Outcome<F> {
        let step = self.step_mut(index);
        step.longest_poll = step.longest_poll.max(longest_poll);
        let late = (at - step.began).max(longest_poll) > step.limit;
        step.timed_out |= late && matches!(outcome, Outcome::Succeeded);
        if !step.timed_out {
            return outcome;
        }
        if let Outcome::Failed(failure) = outcome {
            self.emit(Event::Late(failure));
        }
        Outcome::Failed(self.timeout(index))
    }

    fn hook_ended(&mut self, index: usize, outcome: Outcome<F>, has_value: bool) {
        let rules = self.parts[index].rules.as_ref();
        let (repeatable, retries) = (rules.is_some(), rules.is_some_and(|it| it.retry.is_some()));
        let step = self.step_mut(index);
        let (hook, task_failure) = (step.hook, step.task_failure.take());
        step.give_up_at = None;
        let taken_down = step.taken_down;
        // A contributor may have been giving way to it.
        let edges = self.shape.specs[index].edges.iter();
        self.dirty
            .extend(edges.filter(|edge| edge.kind == EdgeKind::Collects).map(|edge| edge.index));
        if let Some(reason) = taken_down {
            // It is built again anyway, and whatever failed may have failed for that same reason.
            let started = matches!(outcome, Outcome::Succeeded) && hook == Hook::Start;
            let own =
                if let Outcome::Failed(failure) = &outcome { Some(failure.clone()) } else { None };
            self.end_step(index, outcome);
            task_failure.into_iter().chain(own).for_each(|it| self.emit(Event::Recoverable(it)));
            if started {
                self.emit(Event::Down { index, reason });
            }
            return self.withdraw(index, started);
        }
        match (outcome, task_failure) {
            (Outcome::Succeeded, _) if hook == Hook::Initialize => {
                self.end_step(index, Outcome::Succeeded);
                self.set_state(index, State::Initialized);
            }
            (Outcome::Succeeded, Some(failure)) if retries => {
                self.attempt_failed(index, failure, false)
            }
            (Outcome::Succeeded, task_failure) => {
                self.end_step(index, Outcome::Succeeded);
                self.started(index);
                match task_failure {
                    Some(failure) if repeatable => self.task_failed(index, failure),
                    Some(failure) => self.degrade(index, failure),
                    None => {}
                }
            }
            (Outcome::Failed(failure), task_failure) => {
                let unreported = task_failure.filter(|_| repeatable);
                unreported.into_iter().for_each(|it| self.emit(Event::Recoverable(it)));
                self.attempt_failed(index, failure, has_value);
            }
            (Outcome::Cancelled, Some(failure)) if repeatable => {
                self.attempt_failed(index, failure, has_value);
            }
            (Outcome::Cancelled, Some(failure)) => {
                self.end_step(index, Outcome::Cancelled);
                self.remove(index, Reason::Failed(failure));
            }
            (Outcome::Cancelled, None) => {
                self.end_step(index, Outcome::Cancelled);
                self.withdraw(index, false);
                // Usually that is why it was cancelled; if not, the runtime is going away.
                self.shut_down(after(self.now, self.shape.shutdown_timeout));
            }
            (Outcome::Disabled, _) => {
                self.end_step(index, Outcome::Disabled);
                self.remove(index, Reason::Disabled);
            }
        }
    }

    fn end_step(&mut self, index: usize, outcome: Outcome<F>) {
        let part = self.part_mut(index);
        let step = part.step.take().expect("a step ends once");
        let (generation, attempts) = (part.generation, part.attempts.max(1));
        let (hook, elapsed, longest_poll) = (step.hook, self.now - step.began, step.longest_poll);
        let event =
            Event::HookEnded { index, hook, outcome, elapsed, longest_poll, generation, attempts };
        self.emit(event);
    }

    fn started(&mut self, index: usize) {
        self.set_state(index, State::Running);
        let part = self.part_mut(index);
        (part.has_started, part.down) = (true, false);
        part.cause.take_if(|cause| !cause.is_final());
        if self.is_shutting_down() {
            // Nothing starts any more, and it may have been cut off.
            return;
        }
        self.effects.push_back(Effect::Offer { index });
        let shape = self.shape.clone();
        self.dirty.extend(shape.dependents[index].iter().map(|edge| edge.index));
        // A collector that went on without it has to be built again to collect.
        for collector in shape.followers(index).map(|edge| edge.index) {
            if self.parts[collector].is_in_service() {
                self.take_down(collector, DownReason::Following(shape.specs[index].name));
            }
        }
    }

    /// Calls a constructor again if its `retry` allows.
    fn attempt_failed(&mut self, index: usize, failure: F, has_value: bool) {
        let (now, random, attempt) = (self.now, self.random.f64(), self.parts[index].attempts);
        let retry = self.parts[index].rules.as_ref().and_then(|rules| rules.retry);
        let Some(retry) = retry.filter(|_| !has_value) else {
            return self.start_failed(index, failure);
        };
        let (shutting_down, step) = (self.is_shutting_down(), self.step_mut(index));
        if step.timed_out {
            // What made the attempts fail says more than that the last was cut short.
            let failure = step.last_failure.take().unwrap_or(failure);
            return self.start_failed(index, failure);
        }
        if shutting_down {
            self.emit(Event::Recoverable(failure));
            self.end_step(index, Outcome::Cancelled);
            return self.withdraw(index, false);
        }
        let Some(delay) = step.retries.get_or_insert(Budget::new(retry)).spend(now, random) else {
            return self.start_failed(index, failure);
        };
        step.last_failure = Some(failure.clone());
        let (next, deadline) = (after(now, delay), step.deadline());
        self.withdraw(index, false);
        let part = self.part_mut(index);
        part.goal = Goal::BackOff(next);
        part.explain(Reason::Recovering(failure.clone()));
        if next < deadline {
            self.emit(Event::Retrying { index, attempt, delay, failure });
        }
    }

    /// Ends the wait between two attempts, with no further one.
    fn stop_retrying(&mut self, index: usize) {
        let goal = std::mem::replace(&mut self.part_mut(index).goal, Goal::Up);
        let step = self.step_mut(index);
        // No `Retrying` event has told of this failure.
        if matches!(goal, Goal::BackOff(next) if next >= step.deadline())
            && let Some(failure) = step.last_failure.take()
        {
            self.emit(Event::Recoverable(failure));
        }
        self.end_step(index, Outcome::Cancelled);
    }

    /// An `initialize` has failed, or the last attempt of a `start`.
    fn start_failed(&mut self, index: usize, failure: F) {
        self.end_step(index, Outcome::Failed(failure.clone()));
        self.tell_requests(index, &failure, false);
        self.withdraw(index, false);
        let (spec, booting) = (&self.shape.specs[index], self.progress == Progress::Booting);
        let (optional, tolerated) = (spec.optional, spec.tolerated);
        let part = self.part_mut(index);
        part.goal = Goal::Up;
        // A service that has never worked should say so and exit. `retry` is how to wait.
        let after_boot = part.down && !booting;
        if (optional || part.has_started || after_boot) && part.restarts().is_some() {
            if self.is_shutting_down() {
                return self.emit(Event::Recoverable(failure));
            }
            if self.back_off(index, &failure) {
                return;
            }
        }
        self.report(index, failure.clone(), !tolerated);
        if tolerated {
            self.remove(index, Reason::Failed(failure));
        }
    }

    fn task_failed(&mut self, index: usize, failure: F) {
        let (tolerated, ending) = (self.shape.specs[index].tolerated, self.is_shutting_down());
        let part = self.part_mut(index);
        let (state, in_service) = (part.state, part.is_in_service());
        let runs_again = part.rules.is_some() || part.down;
        if part.restarts().is_some() && (ending || !in_service) {
            // It was on its way down in good order, and now its value is dead.
            self.cut_off(index);
        }
        match state {
            // Nothing is left to degrade, and lost work must reach the exit code.
            _ if ending => self.report(index, failure, true),
            State::Starting if in_service => self.failed_while_starting(index, failure),
            State::Running => self.failed_while_running(index, failure),
            State::Stopping { .. } if runs_again => {
                self.tell_requests(index, &failure, true);
                self.emit(Event::Recoverable(failure));
            }
            _ if runs_again => self.emit(Event::Recoverable(failure)),
            _ => self.report(index, failure, !tolerated),
        }
    }

    /// The failure is judged with the hook, which may be waiting for this very task.
    fn failed_while_starting(&mut self, index: usize, failure: F) {
        if self.parts[index].rules.is_none() {
            let fatal = !self.shape.specs[index].tolerated;
            self.report(index, failure.clone(), fatal);
            if fatal {
                return;
            }
        } else if self.step_mut(index).task_failure.is_some() {
            return self.emit(Event::Recoverable(failure));
        }
        self.step_mut(index).task_failure.get_or_insert(failure);
        self.interrupt(index);
    }

    fn failed_while_running(&mut self, index: usize, failure: F) {
        if self.back_off(index, &failure) {
            return;
        }
        let Spec { tolerated, cancel_dependents, .. } = self.shape.specs[index];
        self.report(index, failure.clone(), !tolerated);
        if !tolerated {
            if self.parts[index].restarts().is_some() {
                self.cut_off(index);
            }
        } else if cancel_dependents {
            // A lease that is lost cannot run on.
            self.take_down(index, DownReason::Failed);
            self.cut_off(index);
            self.remove(index, Reason::Failed(failure));
        } else {
            self.degrade(index, failure);
        }
    }

    fn stop_failed(&mut self, index: usize, failure: F) {
        let State::Stopping { reason, .. } = self.parts[index].state else {
            return self.emit(Event::Late(failure));
        };
        if reason == StopReason::Retry {
            return self.emit(Event::Recoverable(failure));
        }
        self.tell_requests(index, &failure, true);
        if !self.parts[index].down {
            self.part_mut(index).explain(Reason::Failed(failure.clone()));
        }
        let had_run = matches!(reason, StopReason::Shutdown | StopReason::Restart);
        self.report(index, failure, had_run && self.is_shutting_down());
    }

    /// A fatal failure is a request to shut down.
    fn report(&mut self, index: usize, failure: F, fatal: bool) {
        self.emit(Event::Failed { failure: failure.clone(), fatal });
        if fatal {
            self.part_mut(index).explain(Reason::Failed(failure));
            self.shut_down(after(self.now, self.shape.shutdown_timeout));
        }
    }

    /// Others hold its context, so it runs on.
    fn degrade(&mut self, index: usize, failure: F) {
        self.part_mut(index).explain(Reason::Recovering(failure.clone()));
        self.emit(Event::Degraded(failure));
    }

    /// Takes a `restart` subsystem down, to be rebuilt. `false` if it is none, or past its limit.
    fn back_off(&mut self, index: usize, failure: &F) -> bool {
        let (now, random) = (self.now, self.random.f64());
        let delay = self.parts[index].restarts().and_then(|budget| budget.spend(now, random));
        let Some(delay) = delay else { return false };
        self.emit(Event::Recoverable(failure.clone()));
        self.emit(Event::Restarting { index, delay, failure: failure.clone() });
        self.take_down(index, DownReason::Failed);
        self.cut_off(index);
        self.set_goal(index, Goal::BackOff(after(now, delay)));
        self.part_mut(index).explain(Reason::Recovering(failure.clone()));
        true
    }

    /// Takes `origin` out of service, with all that holds a value of it.
    pub(super) fn take_down(&mut self, origin: usize, reason: DownReason) {
        let shape = self.shape.clone();
        // Each with whether it is held: a collector goes on without a contributor that is.
        let mut pending = BTreeMap::from([(origin, reason == DownReason::Held)]);
        while let Some((index, held)) = pending.pop_first() {
            // Nobody holds a value of one that is not running.
            let is_holder =
                |it: &Edge| self.parts[index].is_running() && self.parts[it.index].is_in_service();
            for edge in shape.followers(index).filter(is_holder) {
                *pending.entry(edge.index).or_default() |= held && edge.kind == EdgeKind::Needs;
            }
            let following = DownReason::Following(shape.specs[origin].name);
            self.go_down(index, if index == origin { reason } else { following });
            self.parts[index].held = held;
        }
    }

    pub(super) fn go_down(&mut self, index: usize, reason: DownReason) {
        if self.parts[index].state.is_in_hook() {
            self.step_mut(index).taken_down = Some(reason);
            self.interrupt(index);
        } else if self.parts[index].is_retrying() {
            self.stop_retrying(index);
        } else if let State::Pending | State::Running = self.parts[index].state {
            self.withdraw(index, self.parts[index].is_running());
        }
        let part = self.part_mut(index);
        part.down = true;
        part.explain(Reason::Down(reason));
        self.emit(Event::Down { index, reason });
        self.wake_waiters(index);
    }

    /// Ends the use of a dead value at once, ahead of each holder's turn to stop.
    fn cut_off(&mut self, origin: usize) {
        let (shape, parts, ending) = (&self.shape, &self.parts, self.is_shutting_down());
        let holds =
            |&index: &usize| parts[index].is_leaving() || ending && parts[index].is_in_service();
        let holders =
            reach(origin, |index| shape.followers(index).map(|it| it.index).filter(holds));
        // A lease is lost with its own dependency too.
        let mut cancelled = BTreeSet::new();
        for &index in &holders {
            if cancelled.contains(&index) || shape.specs[index].cancel_dependents {
                cancelled.extend(shape.followers(index).map(|edge| edge.index));
            }
        }
        for index in holders.into_iter().rev() {
            let tasks = if cancelled.contains(&index) { Tasks::Cancel } else { Tasks::Signal };
            self.effects.push_back(Effect::Withdraw { index, tasks });
        }
    }

    /// Nobody gets its value from now on, and it stops when its turn comes.
    fn withdraw(&mut self, index: usize, started: bool) {
        let state = self.parts[index].state;
        if state.is_present() && !matches!(state, State::Withdrawn { .. }) {
            self.set_state(index, State::Withdrawn { started });
            self.effects.push_back(Effect::Withdraw { index, tasks: Tasks::Keep });
        }
    }

    /// Goes on without `origin`, and without all that needs it.
    fn remove(&mut self, origin: usize, cause: Reason<F>) {
        let shape = self.shape.clone();
        let (name, revivable) = (shape.specs[origin].name, shape.specs[origin].follows);
        let needing = |index: usize| {
            shape.dependents[index]
                .iter()
                .filter(|it| it.kind == EdgeKind::Needs)
                .map(|it| it.index)
        };
        for index in reach(origin, needing) {
            let cause = match &cause {
                _ if index == origin => cause.clone(),
                Reason::Disabled => Reason::DependencyDisabled(name),
                _ => Reason::DependencyFailed(name),
            };
            // The dependents of one that a request can revive only wait for it.
            if index == origin || !revivable {
                self.set_goal(index, Goal::Removed);
            }
            let state = self.parts[index].state;
            if index != origin && !matches!(state, State::Pending | State::Initialized) {
                continue;
            }
            self.withdraw(index, false);
            if self.boot.is_some() && !shape.specs[index].follows {
                self.stop_order.insert(index);
            }
            let part = self.part_mut(index);
            part.down = revivable;
            part.explain(cause.clone());
            self.emit(Event::Removed { index, cause });
        }
    }

    pub(super) fn set_goal(&mut self, index: usize, goal: Goal) {
        self.part_mut(index).goal = goal;
        self.wake_waiters(index);
    }

    /// Whether others should go on waiting for `origin` has changed, so the scheduler looks at them.
    fn wake_waiters(&mut self, origin: usize) {
        let (shape, parts) = (&self.shape, &self.parts);
        let waits = |&index: &usize| {
            matches!(parts[index].state, State::Stopped { .. }) && parts[index].turn != Turn::Later
                || parts[index].is_leaving()
        };
        let dependents = |index: usize| shape.dependents[index].iter().map(|it| it.index);
        self.dirty.extend(reach(origin, |index| dependents(index).filter(waits)));
    }

    fn shut_down(&mut self, cutoff: Instant) {
        if self.is_shutting_down() {
            return;
        }
        self.cutoff = Some(cutoff);
        self.progress = Progress::Draining;
        self.refuse_requests();
        if self.boot.is_none() {
            self.emit(Event::ShutdownBegan);
        }
        let turn_end = self.reserve().and_then(|reserve| reserve.turn_end());
        for index in self.shape.clone().subsystems() {
            if self.parts[index].is_retrying() {
                self.stop_retrying(index);
            }
            if let Goal::BackOff(_) = self.parts[index].goal {
                self.part_mut(index).goal = Goal::Up;
            }
            match self.parts[index].state {
                State::Initializing | State::Starting => self.interrupt(index),
                State::Stopping { reason, .. } => {
                    self.set_state(index, State::Stopping { reason, turn_end });
                }
                _ if matches!(self.parts[index].turn, Turn::Now | Turn::Initialize) => {
                    self.dirty.push(index);
                    continue;
                }
                _ => continue,
            }
            self.under_way.insert(index);
        }
    }
}
