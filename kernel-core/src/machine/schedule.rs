//! The one scheduler. It starts what should be up and stops what should be down, each as soon as its
//! conditions hold, so parts of the graph with no edge between them never wait for each other.

use super::part::{Goal, Step, Turn};
use super::shape::reach;
use super::{
    Edge, EdgeKind, Effect, Event, Failure, Hook, Initialize, Machine, Progress, Reason,
    SLOW_NOTICE_PERIOD, State, StopReason,
};

impl<F: Failure> Machine<F> {
    /// Looks only at the subsystems that have changed and their neighbours, so its cost does not grow
    /// with the graph.
    pub(super) fn schedule(&mut self) {
        loop {
            while !self.dirty.is_empty() {
                self.move_dirty();
            }
            self.advance_boot();
            self.advance_shutdown();
            if self.dirty.is_empty() {
                self.serve_requests();
            }
            if self.dirty.is_empty() {
                return;
            }
        }
    }

    fn move_dirty(&mut self) {
        let mut dirty = std::mem::take(&mut self.dirty);
        dirty.sort_unstable();
        dirty.dedup();
        for &index in dirty.iter().rev() {
            if self.may_stop(index) {
                self.stop(index);
            }
        }
        for &index in &dirty {
            if self.may_start(index) {
                self.start(index);
            }
            if !self.parts[index].state.is_in_hook() && self.parts[index].state.is_present() {
                self.under_way.remove(&index);
            }
            self.check_turn_to_start(index);
            self.set_timer(index);
        }
        self.changed.extend_from_slice(&dirty);
        if self.dirty.is_empty() {
            dirty.clear();
            self.dirty = dirty;
        }
    }

    fn set_timer(&mut self, index: usize) {
        let part = &mut self.parts[index];
        let next = part.next_timer();
        let last = std::mem::replace(&mut part.timer, next);
        if last != next {
            if let Some(at) = last {
                self.timers.remove(&(at, index));
            }
            self.timers.extend(next.map(|at| (at, index)));
        }
    }

    fn may_start(&self, index: usize) -> bool {
        let part = &self.parts[index];
        let idle =
            matches!(part.state, State::Pending | State::Initialized | State::Stopped { .. });
        if !idle || part.goal != Goal::Up || self.is_shutting_down() {
            return false;
        }
        match part.turn {
            Turn::Later => false,
            Turn::Initialize => part.state == State::Pending,
            Turn::Now | Turn::Past => {
                self.blockers(index).next().is_none() && !(part.down && self.gives_way(index))
            }
        }
    }

    /// Whether a rebuild is better put off for a moment.
    fn gives_way(&self, index: usize) -> bool {
        let specs = &self.shape.specs;
        // The service is not ready without that one anyway, so it goes first, as in the boot.
        let is_first = |edge: &Edge| !specs[edge.index].optional && self.is_coming(edge.index);
        // Its start would make that one begin again, and an optional one must not starve it.
        let is_collecting = |edge: Edge| self.parts[edge.index].state == State::Starting;
        specs[index].edges.iter().any(is_first)
            || specs[index].optional && self.shape.followers(index).any(is_collecting)
    }

    /// What keeps a subsystem from being built: a dependency that is not running, or a mandatory
    /// contributor that will be back without a request.
    pub(super) fn blockers(&self, index: usize) -> impl Iterator<Item = usize> {
        let blocks = |edge: &&Edge| {
            !self.parts[edge.index].is_running()
                && match edge.kind {
                    EdgeKind::Needs => true,
                    EdgeKind::Collects => {
                        !self.shape.specs[edge.index].optional && !self.is_kept_down(edge.index)
                    }
                    EdgeKind::Wants => false,
                }
        };
        self.shape.specs[index].edges.iter().filter(blocks).map(|edge| edge.index)
    }

    /// Whether only a request can bring it back, or nothing can.
    pub(super) fn is_kept_down(&self, index: usize) -> bool {
        let missing = |index: usize| {
            let needs =
                self.shape.specs[index].edges.iter().filter(|it| it.kind == EdgeKind::Needs);
            needs.map(|edge| edge.index).filter(|&other| !self.parts[other].is_running())
        };
        let stays = |&other: &usize| matches!(self.parts[other].goal, Goal::Held | Goal::Removed);
        reach(index, missing).iter().any(stays)
    }

    /// Whether it is not running, and will be built without a backoff or a request.
    pub(super) fn is_coming(&self, index: usize) -> bool {
        let may_go = |&other: &usize| {
            let part = &self.parts[other];
            part.goal == Goal::Up || part.is_retrying()
        };
        !self.parts[index].is_running()
            && reach(index, |other| self.blockers(other)).iter().all(may_go)
    }

    fn start(&mut self, index: usize) {
        let (now, spec, part) = (self.now, &self.shape.specs[index], &mut self.parts[index]);
        let (hook, limit, state) = match (spec.initialize, part.state) {
            (Initialize::Early | Initialize::Deferred, State::Pending) => {
                (Hook::Initialize, spec.init_timeout, State::Initializing)
            }
            _ => (Hook::Start, spec.start_timeout, State::Starting),
        };
        let renewed = matches!(part.state, State::Stopped { .. });
        part.touched = true;
        part.epoch += u64::from(renewed);
        if part.step.is_some() {
            part.attempts = part.attempts.saturating_add(1);
        } else {
            part.attempts = u32::from(hook == Hook::Start);
            part.step = Some(Box::new(Step {
                hook,
                began: now,
                limit,
                next_notice: now + SLOW_NOTICE_PERIOD,
                longest_poll: Default::default(),
                retries: None,
                last_failure: None,
                give_up_at: None,
                timed_out: false,
                task_failure: None,
                taken_down: None,
            }));
            if renewed {
                part.generation += 1;
                part.cause.take_if(|cause| cause.is_final());
                let generation = part.generation;
                self.emit(Event::Rebuilding { index, generation });
            }
            self.emit(Event::HookBegan { index, hook });
        }
        self.set_state(index, state);
        self.effects.push_back(Effect::Run { index, epoch: self.parts[index].epoch, hook });
    }

    fn may_stop(&self, index: usize) -> bool {
        let (part, dependents) = (&self.parts[index], &self.shape.dependents[index]);
        let is_last = || self.stop_order.last() == Some(&index);
        match (self.progress, part.state) {
            (_, State::Stopping { .. }) => false,
            (Progress::Stopping, _) => {
                let Some(&last) = self.stop_order.last() else { return false };
                let phase = self.shape.specs[index].phase;
                index == last
                    || self.shape.is_eager(phase)
                        && self.shape.specs[last].phase == phase
                        && self.stop_order.contains(&index)
                        && !dependents.iter().any(|edge| self.stop_order.contains(&edge.index))
            }
            (Progress::Booting | Progress::Ready, State::Withdrawn { started }) => {
                let goes_first = |edge: &Edge| {
                    self.parts[edge.index].is_leaving() && !self.stop_order.contains(&edge.index)
                };
                if self.stop_order.contains(&index) {
                    is_last() && !self.is_in_round()
                } else {
                    !started || !dependents.iter().any(goes_first)
                }
            }
            _ => false,
        }
    }

    fn stop(&mut self, index: usize) {
        let part = &self.parts[index];
        let started = matches!(part.state, State::Running | State::Withdrawn { started: true });
        let reason = match part.cause {
            _ if self.is_shutting_down() => StopReason::Shutdown,
            _ if part.step.is_some() => StopReason::Retry,
            _ if started => StopReason::Restart,
            Some(Reason::Disabled | Reason::DependencyDisabled(_)) => StopReason::Disabled,
            _ => StopReason::Failed,
        };
        let held = part.down && part.held;
        self.set_state(index, State::Stopping { reason, turn_end: None });
        // Only now, so that the reserve no longer counts it among those that wait.
        let turn_end = self.reserve().and_then(|reserve| reserve.turn_end());
        self.parts[index].state = State::Stopping { reason, turn_end };
        self.answer_caller(index);
        self.effects.push_back(Effect::Stop { index, reason, started, held });
    }

    /// Nothing waits for the stop of `index` any longer: it is over, or has outlasted its turn.
    pub(super) fn end_turn_to_stop(&mut self, index: usize) {
        let specs = &self.shape.specs;
        self.under_way.remove(&index);
        self.dirty.extend(specs[index].edges.iter().map(|edge| edge.index));
        if self.stop_order.remove(&index)
            && let Some(&last) = self.stop_order.last()
        {
            self.dirty.push(last);
            if specs[last].phase < specs[index].phase {
                self.wake_last_phase();
            }
        }
    }

    fn wake_last_phase(&mut self) {
        let Some(&last) = self.stop_order.last() else { return };
        let (specs, phase) = (&self.shape.specs, self.shape.specs[last].phase);
        let members = self.stop_order.iter().rev().take_while(|&&it| specs[it].phase == phase);
        self.dirty.extend(members.take(if self.shape.is_eager(phase) { usize::MAX } else { 1 }));
    }

    fn advance_shutdown(&mut self) {
        if self.progress == Progress::Drained && self.under_way.is_empty() {
            self.progress = Progress::Stopping;
            // What was stuck when it was removed may have ended since, and left a value to discard.
            let needs_stop = |&index: &usize| {
                let state = self.parts[index].state;
                state.is_present() || state == State::Stopped { stuck: true }
            };
            self.stop_order = self.shape.subsystems().filter(needs_stop).collect();
            self.wake_last_phase();
        }
        if self.progress == Progress::Stopping && self.stop_order.is_empty() && self.stopping == 0 {
            self.progress = Progress::Finished;
        }
    }
}
