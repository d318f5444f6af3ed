//! Restarts, holds and starts that were asked for. A request sets a goal, and is answered when its
//! subsystem and all that follows it have come to rest. It waits only for earlier requests about the
//! same subsystem, and for every subsystem's first turn to start.

use super::part::Goal;
use super::shape::reach;
use super::{Action, DownReason, Effect, Event, Failure, Machine, Refusal, Request, State};

pub(super) struct Accepted<F> {
    request: Request,
    /// Its caller has been answered early.
    answered: bool,
    /// `None` until it is taken up. Then its subsystem and the followers that have yet to come to
    /// rest, in reverse plan order.
    awaited: Option<Vec<usize>>,
    refusal: Option<Refusal<F>>,
}

impl<F: Failure> Machine<F> {
    pub(super) fn accept(&mut self, request: Request) {
        let has_left = |(index, epoch): (usize, u64)| {
            self.parts[index].epoch != epoch || !self.parts[index].state.is_present()
        };
        let refusal = if self.is_shutting_down() {
            Refusal::ShuttingDown
        } else if request.caller.is_some_and(has_left) {
            Refusal::CallerStopping
        } else {
            return self.requests.push(Accepted {
                request,
                answered: false,
                awaited: None,
                refusal: None,
            });
        };
        self.effects.push_back(Effect::Answer { id: request.id, result: Err(refusal) });
    }

    /// Returns early once it has changed a goal, so that the scheduler acts on that first.
    pub(super) fn serve_requests(&mut self) {
        let mut place = 0;
        while self.boot.is_none() && self.dirty.is_empty() && place < self.requests.len() {
            let Request { index, action, .. } = self.requests[place].request;
            let is_over = match self.requests[place].awaited.take() {
                Some(awaited) => self.check_request(place, awaited),
                None if self.requests[..place].iter().any(|it| it.request.index == index) => false,
                None => {
                    let accepted = self.take_up(index, action);
                    let followers = |index| self.shape.followers(index).map(|edge| edge.index);
                    let mut awaited =
                        if let Ok(true) = accepted { reach(index, followers) } else { Vec::new() };
                    awaited.reverse();
                    let request = &mut self.requests[place];
                    (request.awaited, request.refusal) = (Some(awaited), accepted.err());
                    continue;
                }
            };
            if is_over {
                let Accepted { request, answered, refusal, .. } = self.requests.remove(place);
                let result = refusal.map_or(Ok(()), Err);
                self.effects
                    .extend((!answered).then_some(Effect::Answer { id: request.id, result }));
            } else {
                place += 1;
            }
        }
    }

    /// Returns whether there is anything to wait for.
    fn take_up(&mut self, index: usize, action: Action) -> Result<bool, Refusal<F>> {
        let part = &mut self.parts[index];
        let degraded = part.is_running() && part.cause.is_some();
        match action {
            Action::Stop if part.goal == Goal::Held => return Ok(false),
            Action::Restart if part.goal == Goal::Held => return Err(Refusal::Held(index)),
            Action::Start if part.is_running() && !degraded => return Ok(false),
            Action::Start if part.is_in_service() && !degraded => return Ok(true),
            _ => {}
        }
        if degraded || part.goal == Goal::Removed {
            // It had given up, and gets a fresh limit.
            part.restarts().into_iter().for_each(|budget| budget.reset());
        }
        if action == Action::Stop {
            self.take_down(index, DownReason::Held);
            self.set_goal(index, Goal::Held);
            return Ok(true);
        }
        if part.is_in_service() {
            self.take_down(index, DownReason::Restarted);
        } else {
            part.down = true;
        }
        self.set_goal(index, Goal::Up);
        Ok(true)
    }

    /// Returns whether the request at `place` is over.
    fn check_request(&mut self, place: usize, mut awaited: Vec<usize>) -> bool {
        let Request { index: subject, action, .. } = self.requests[place].request;
        while let Some(index) =
            awaited.pop_if(|&mut index| !self.parts[index].is_leaving() && !self.is_coming(index))
        {
            let part = &self.parts[index];
            let is_down = matches!(part.state, State::Stopped { .. }) && part.goal == Goal::Up;
            if index == subject && action != Action::Stop && is_down {
                let Some(blocker) = self.blockers(index).next() else { continue };
                let reason = DownReason::Following(self.shape.specs[blocker].name);
                self.part_mut(index).explain(super::Reason::Down(reason));
                self.emit(Event::Down { index, reason });
                self.requests[place]
                    .refusal
                    .get_or_insert(Refusal::DependencyDown { index, dependency: blocker });
            }
        }
        let is_over = awaited.is_empty();
        self.requests[place].awaited = Some(awaited);
        is_over
    }

    /// The first failure on the way down answers a hold, and the first on the way up any other.
    pub(super) fn tell_requests(&mut self, index: usize, failure: &F, on_the_way_down: bool) {
        for Accepted { request, awaited, refusal, .. } in &mut self.requests {
            let awaits = awaited.as_ref().is_some_and(|awaited| awaited.contains(&index));
            if awaits && on_the_way_down == (request.action == Action::Stop) {
                refusal.get_or_insert_with(|| Refusal::Failed(failure.clone()));
            }
        }
    }

    /// The kernel is about to wait for the tasks of `index`, so they must not wait for the kernel.
    pub(super) fn answer_caller(&mut self, index: usize) {
        let effects = &mut self.effects;
        self.requests.retain_mut(|Accepted { request, answered, awaited, .. }| {
            if *answered || request.caller.is_none_or(|(caller, _)| caller != index) {
                return true;
            }
            *answered = true;
            let stops_it = awaited.as_ref().is_some_and(|awaited| awaited.contains(&index));
            let result = if stops_it { Ok(()) } else { Err(Refusal::CallerStopping) };
            effects.push_back(Effect::Answer { id: request.id, result });
            awaited.is_some()
        });
    }

    pub(super) fn refuse_requests(&mut self) {
        for Accepted { request, .. } in self.requests.drain(..).filter(|it| !it.answered) {
            let result = Err(Refusal::ShuttingDown);
            self.effects.push_back(Effect::Answer { id: request.id, result });
        }
    }
}
