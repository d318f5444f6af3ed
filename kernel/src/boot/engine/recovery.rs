//! Keeps the `restart` subsystems as they are meant to be, one command at a time.
//!
//! Every command is the same two moves: bring a set down, then bring up whatever can run. Each
//! looks only at what follows one subsystem, so its cost does not grow with the graph.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use tokio::time::{Instant, sleep_until};

use super::pass::Pass;
use super::startup::bring_up;
use super::stop::Occasion;
use super::teardown::bring_down;
use crate::boot::lock;
use crate::boot::state::graph::Graph;
use crate::boot::state::inbox::{Action, Command, Request};
use crate::boot::state::life::State;
use crate::boot::state::unit::Standing;
use crate::error::{Failure, RecoveryError};
use crate::event::{DownReason, EventKind};

pub(crate) struct Reconciler {
    graph: Arc<Graph>,
    /// When each subsystem's backoff ends.
    timers: BTreeMap<usize, Instant>,
}

impl Reconciler {
    pub(crate) fn new(graph: &Arc<Graph>) -> Self {
        Self { graph: graph.clone(), timers: BTreeMap::new() }
    }

    /// Returns once no mandatory subsystem waits to be rebuilt, or a shutdown has been requested.
    pub(crate) async fn settle(&mut self) {
        let graph = self.graph.clone();
        let unsettled = |index| {
            let unit = graph.unit(index);
            // What has failed may be optional, if this one collects from it.
            let follows =
                || unit.state() == State::Gone && graph.failed_dependency(index).is_some();
            !unit.optional && (matches!(unit.standing(), Standing::BackingOff(_)) || follows())
        };
        while graph.subsystems().any(unsettled) && self.serve_one().await {}
        if !graph.handle.is_shutting_down() {
            // The boot does not wait for one that is held.
            graph
                .subsystems()
                .for_each(|index| lock(&graph.unit(index).recovery).awaited_by_boot = false);
        }
    }

    /// Returns once a shutdown has been requested. No hook of a start is in flight then.
    pub(crate) async fn serve(mut self) {
        while self.serve_one().await {}
    }

    async fn serve_one(&mut self) -> bool {
        let Some(command) = self.next().await else { return false };
        let graph = self.graph.clone();
        match command {
            Command::Failed(index) => {
                if let Standing::BackingOff(until) = graph.unit(index).standing() {
                    self.timers.insert(index, until);
                    self.take_down(index, DownReason::Failed).await;
                    // A collector goes on without an optional contributor.
                    self.bring_back(index, false).await;
                }
            }
            Command::Due(index) => {
                let unit = graph.unit(index);
                let over =
                    matches!(unit.standing(), Standing::BackingOff(at) if at <= Instant::now());
                // If it runs, it has failed anew, and that command is still to come.
                if over && unit.state() == State::Gone {
                    lock(&unit.recovery).standing = Standing::Wanted;
                    self.bring_back(index, false).await;
                }
            }
            Command::Request(Request { index, action, caller, claim, answer }) => {
                // A task that was cancelled has had no chance to withdraw its request.
                if caller.is_some_and(|life| !life.upgrade().is_some_and(|it| it.is_present())) {
                    let _ = answer.send(Err(RecoveryError::CallerStopping));
                } else if claim.take() {
                    let result = self.obey(index, action).await;
                    let cut_short = graph.handle.is_shutting_down() && result.is_ok();
                    let _ = answer.send(if cut_short {
                        Err(RecoveryError::ShuttingDown)
                    } else {
                        result
                    });
                }
            }
        }
        true
    }

    async fn next(&mut self) -> Option<Command> {
        let handle = &self.graph.handle;
        loop {
            // Through the inbox, so that neither timers nor requests can starve the other.
            let now = Instant::now();
            for (index, _) in self.timers.extract_if(.., |_, at| *at <= now) {
                handle.shared.inbox.push(Command::Due(index));
            }
            let earliest = self.timers.values().min().copied();
            tokio::select! {
                biased;
                _ = handle.shutdown_requested() => return None,
                command = handle.shared.inbox.next() => return Some(command),
                () = sleep_until(earliest.unwrap_or(now)), if earliest.is_some() => {}
            }
        }
    }

    async fn obey(&self, index: usize, action: Action) -> Result<(), RecoveryError> {
        let (graph, unit) = (&self.graph, self.graph.unit(index));
        let subsystem = graph.name(index);
        let was_held = unit.standing() == Standing::Held;
        match action {
            Action::Stop if was_held => return Ok(()),
            Action::Stop => {
                lock(&unit.recovery).request(Standing::Held);
                if unit.state() == State::Gone {
                    graph.handle.emit(EventKind::Down { subsystem, reason: DownReason::Held });
                }
                let failure = self.take_down(index, DownReason::Held).await;
                self.bring_back(index, false).await;
                return failure.map_or(Ok(()), |failure| Err(RecoveryError::Failed(failure)));
            }
            Action::Restart if was_held => return Err(RecoveryError::Held { subsystem }),
            Action::Start if unit.is_serving() && unit.standing() != Standing::GaveUp => {
                return Ok(());
            }
            Action::Restart | Action::Start => {}
        }

        self.take_down(index, DownReason::Restarted).await;
        lock(&unit.recovery).request(Standing::Wanted);
        if let Some(failure) = self.bring_back(index, true).await {
            return Err(RecoveryError::Failed(failure));
        }
        if unit.state() != State::Gone || graph.handle.is_shutting_down() {
            return Ok(());
        }
        // What was in its way may have failed on another thread, and be backing off by now.
        let dependency = graph.name(graph.blocker(index).unwrap_or(index));
        graph.handle.emit(EventKind::Down { subsystem, reason: DownReason::Following(dependency) });
        Err(RecoveryError::DependencyDown { subsystem, dependency })
    }

    /// `origin` and what follows it, directly or not, through subsystems in `state`. In plan order.
    fn following(&self, origin: usize, state: State) -> Vec<usize> {
        let (mut found, mut pending) = (BTreeSet::from([origin]), vec![origin]);
        while let Some(index) = pending.pop() {
            let followers = self.graph.unit(index).followers.iter().copied();
            let followers = followers.filter(|&next| self.graph.unit(next).state() == state);
            pending.extend(followers.filter(|&next| found.insert(next)));
        }
        found.into_iter().collect()
    }

    /// Stops a subsystem, if it runs, after all that holds a value of it.
    async fn take_down(&self, origin: usize, reason: DownReason) -> Option<Failure> {
        self.take_down_all(vec![(origin, reason)]).await
    }

    async fn take_down_all(&self, origins: Vec<(usize, DownReason)>) -> Option<Failure> {
        let graph = &self.graph;
        let mut reasons = BTreeMap::new();
        for (origin, reason) in origins {
            if graph.unit(origin).state() == State::Started && !graph.handle.is_shutting_down() {
                for index in self.following(origin, State::Started) {
                    let following = DownReason::Following(graph.name(origin));
                    reasons.entry(index).or_insert(if index == origin {
                        reason
                    } else {
                        following
                    });
                }
            }
        }
        for (&index, &reason) in &reasons {
            graph.handle.emit(EventKind::Down { subsystem: graph.name(index), reason });
        }
        let members = Vec::from_iter(reasons.keys().copied());
        let failure = bring_down(graph, &members, Occasion::Restart).await;
        // Only now, because a task can fail until its subsystem's turn to stop.
        for (index, reason) in reasons {
            let mut recovery = lock(&graph.unit(index).recovery);
            // It ran on past its limit, and this is not its doing: it comes back with the others.
            if recovery.standing == Standing::GaveUp && matches!(reason, DownReason::Following(_)) {
                recovery.standing = Standing::Wanted;
            }
        }
        failure
    }

    /// Starts what can run of `origin` and of what is down behind it. Returns the first failure.
    async fn bring_back(&self, origin: usize, awaited: bool) -> Option<Failure> {
        let (graph, pass) = (&self.graph, Pass::rebuild(&self.graph, awaited));
        let is_started = |&index: &usize| graph.unit(index).state() == State::Started;
        let mut origins = vec![origin];
        while !origins.is_empty() && !graph.handle.is_shutting_down() {
            let behind = origins.iter().flat_map(|&origin| self.following(origin, State::Gone));
            let members = BTreeSet::from_iter(behind.filter(|index| !is_started(index)));
            bring_up(&pass, &Vec::from_iter(members.iter().copied())).await;

            // A collector that went on without a contributor has to be built again to collect.
            let mut stale = Vec::new();
            for joined in members.iter().copied().filter(is_started) {
                let followers = graph.unit(joined).followers.iter().copied();
                let behind =
                    followers.filter(|index| is_started(index) && !members.contains(index));
                stale
                    .extend(behind.map(|index| (index, DownReason::Following(graph.name(joined)))));
            }
            origins = stale.iter().map(|&(index, _)| index).collect();
            self.take_down_all(stale).await;
        }
        pass.take_failure()
    }
}
