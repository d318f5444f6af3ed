//! Gives each subsystem its first turn to start. Phases and the three schedules are no more than
//! rules for when that turn comes.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use super::part::{Goal, Turn};
use super::{DownReason, Event, Failure, Initialize, Machine, Progress, Reason, Shape, State};
use crate::{Phase, Schedule};

pub(super) struct Boot {
    /// Where to look for the next early `initialize`.
    next_early: usize,
    /// For each subsystem, how many of its edges lead to one whose turn is not over.
    unmet: Box<[usize]>,
    /// Those with none, whose own turn has not come. The lowest index is on top.
    ready: BinaryHeap<Reverse<usize>>,
    /// How many subsystems are having their turn.
    in_turn: usize,
    /// The phase and the round that have been announced, and have not ended.
    phase: Option<Phase>,
    round: Option<usize>,
    rounds: usize,
}

impl Boot {
    pub(super) fn new(shape: &Shape) -> Self {
        let unmet: Box<[_]> = shape.specs.iter().map(|spec| spec.edges.len()).collect();
        let ready = shape.subsystems().filter(|&index| unmet[index] == 0).map(Reverse).collect();
        Self { next_early: 0, unmet, ready, in_turn: 0, phase: None, round: None, rounds: 0 }
    }

    fn end_turn(&mut self, shape: &Shape, index: usize) {
        for edge in &shape.dependents[index] {
            self.unmet[edge.index] -= 1;
            if self.unmet[edge.index] == 0 {
                self.ready.push(Reverse(edge.index));
            }
        }
    }

    fn next_phase(&self, shape: &Shape) -> Option<Phase> {
        self.ready.peek().map(|&Reverse(index)| shape.specs[index].phase)
    }
}

impl<F: Failure> Machine<F> {
    pub(super) fn is_in_round(&self) -> bool {
        self.boot.as_ref().is_some_and(|boot| boot.round.is_some())
    }

    /// A turn is over when the subsystem has started, or the boot can go on without it.
    pub(super) fn check_turn_to_start(&mut self, index: usize) {
        let ending = self.is_shutting_down();
        let (Some(boot), part) = (&mut self.boot, &mut self.parts[index]) else { return };
        let lost = part.goal == Goal::Removed || part.down && self.shape.specs[index].optional;
        let over = part.step.is_none() && (lost || ending || part.has_started);
        match part.turn {
            Turn::Initialize if over || part.state == State::Initialized => part.turn = Turn::Later,
            Turn::Now if over => {
                part.turn = Turn::Past;
                boot.end_turn(&self.shape, index);
            }
            _ => return,
        }
        boot.in_turn -= 1;
    }

    pub(super) fn advance_boot(&mut self) {
        if let Some(mut boot) = self.boot.take() {
            if !self.give_turns(&mut boot) {
                self.boot = Some(boot);
                return;
            }
            self.end_phase(&mut boot);
            self.emit(Event::BootEnded);
            if self.is_shutting_down() {
                self.emit(Event::ShutdownBegan);
            }
        }
        let is_awaited = |index: usize| {
            let down = !self.shape.specs[index].optional && self.parts[index].down;
            down && !self.is_kept_down(index)
        };
        if self.progress == Progress::Booting && !self.shape.subsystems().any(is_awaited) {
            self.progress = Progress::Ready;
            self.emit(Event::Ready);
        }
    }

    /// Returns whether every turn is over.
    fn give_turns(&mut self, boot: &mut Boot) -> bool {
        let shape = self.shape.clone();
        loop {
            if boot.in_turn > 0 && !boot.phase.is_some_and(|phase| shape.is_eager(phase)) {
                return false;
            }
            if let (Some(phase), Some(round)) = (boot.phase, boot.round.take()) {
                self.emit(Event::RoundEnded { phase, round });
                self.dirty.extend(self.stop_order.last());
            }
            if self.is_shutting_down() {
                return boot.in_turn == 0;
            }
            // Whatever wants a subsystem that was removed must find it gone.
            if !self.stop_order.is_empty() {
                return false;
            }
            if let Some(index) = self.next_to_initialize(boot) {
                self.part_mut(index).turn = Turn::Initialize;
                boot.in_turn += 1;
                return false;
            }
            let next = boot.next_phase(&shape);
            let Some(phase) = next.filter(|_| boot.in_turn == 0 || next == boot.phase) else {
                return boot.in_turn == 0;
            };
            self.begin_round(boot, phase);
        }
    }

    fn next_to_initialize(&self, boot: &mut Boot) -> Option<usize> {
        let is_due = |&index: &usize| {
            self.shape.specs[index].initialize == Initialize::Early
                && self.parts[index].state == State::Pending
        };
        let next = (boot.next_early..self.parts.len()).find(is_due);
        boot.next_early = next.map_or(self.parts.len(), |index| index + 1);
        next
    }

    fn begin_round(&mut self, boot: &mut Boot, phase: Phase) {
        let shape = self.shape.clone();
        let alone = phase == Phase::Foundation || shape.schedule == Schedule::Sequential;
        let mut members = Vec::new();
        while boot.next_phase(&shape) == Some(phase) && (!alone || members.is_empty()) {
            let Some(Reverse(index)) = boot.ready.pop() else { break };
            if self.can_take_turn(index) {
                self.part_mut(index).turn = Turn::Now;
                members.push(index);
            } else {
                self.part_mut(index).turn = Turn::Past;
                boot.end_turn(&shape, index);
            }
        }
        if members.is_empty() {
            return;
        }
        boot.in_turn += members.len();
        if boot.phase != Some(phase) {
            self.end_phase(boot);
            (boot.phase, boot.rounds) = (Some(phase), 0);
            self.emit(Event::PhaseBegan(phase));
        }
        if !shape.is_eager(phase) {
            boot.rounds += 1;
            boot.round = Some(boot.rounds);
            self.emit(Event::RoundBegan { phase, round: boot.rounds, members });
        }
    }

    /// The boot does not wait for an optional one whose dependency is down. It is built when that one is.
    fn can_take_turn(&mut self, index: usize) -> bool {
        let part = &self.parts[index];
        if part.goal == Goal::Removed || part.down {
            return false;
        }
        let blocker = self.blockers(index).next().filter(|_| self.shape.specs[index].optional);
        let Some(blocker) = blocker else { return true };
        let reason = match self.parts[blocker].cause {
            Some(Reason::Down(reason @ DownReason::Following(_))) => reason,
            _ => DownReason::Following(self.shape.specs[blocker].name),
        };
        self.go_down(index, reason);
        false
    }

    fn end_phase(&mut self, boot: &mut Boot) {
        if let Some(phase) = boot.phase.take() {
            self.emit(Event::PhaseEnded(phase));
        }
    }
}
