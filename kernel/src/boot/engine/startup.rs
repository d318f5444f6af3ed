//! Initializes every subsystem in plan order, then starts them phase by phase.
//!
//! A fatal failure requests the shutdown, and that request is what interrupts the hooks in flight.
//! So a failure, a signal and a call to the handle all end a boot in the same way.

use std::sync::Arc;

use kernel_core::Phase;
use tokio::sync::mpsc;

use super::frontier::Frontier;
use super::hook::{Hook, pass_if_empty};
use super::step::Ending;
use super::teardown;
use crate::Result;
use crate::boot::lock;
use crate::boot::state::graph::{Graph, State};
use crate::error::{Failure, Stage};
use crate::event::EventKind;
use crate::policy::Schedule;
use crate::scope::{self, Flow, Policy};

/// A subsystem that the boot goes on without.
struct Casualty {
    index: usize,
    /// `None` if it switched itself off.
    failure: Option<Failure>,
}

/// Returns when everything has started or a shutdown has been requested. No hook is in flight then.
pub(crate) async fn boot(graph: &Arc<Graph>) {
    for index in graph.subsystems() {
        if may_run(graph, index) {
            let ending = Hook::launch(graph, index, Stage::Initialize, None).finish().await;
            remove(graph, judge(graph, index, ending)).await;
        }
    }
    for &phase in Phase::ALL {
        let members = graph.members(phase);
        if !members.iter().any(|&index| may_run(graph, index)) {
            continue;
        }
        graph.handle.emit(EventKind::PhaseBegan { phase });
        let schedule = graph.settings.schedule;
        match if phase == Phase::Foundation { Schedule::Sequential } else { schedule } {
            Schedule::Sequential => {
                start_rounds(graph, phase, members.into_iter().map(|index| vec![index])).await;
            }
            Schedule::Rounds => start_rounds(graph, phase, ready_sets(graph, &members)).await,
            Schedule::Eager => start_eagerly(graph, &members).await,
        }
        graph.handle.emit(EventKind::PhaseEnded { phase });
    }
}

fn may_run(graph: &Graph, index: usize) -> bool {
    !graph.handle.is_shutting_down() && graph.unit(index).state() == State::Pending
}

/// Each set is computed when the round before has ended, so nothing waits for what was removed.
fn ready_sets(graph: &Graph, members: &[usize]) -> impl Iterator<Item = Vec<usize>> {
    let mut frontier = Frontier::starting(&graph.plan, members);
    std::iter::from_fn(move || {
        let (mut round, mut ready) = (Vec::new(), frontier.take_ready());
        while let Some(index) = ready.pop() {
            if may_run(graph, index) {
                round.push(index);
            } else {
                frontier.settle(index);
                ready.append(&mut frontier.take_ready());
            }
        }
        round.sort_unstable();
        round.iter().for_each(|&index| frontier.settle(index));
        (!round.is_empty()).then_some(round)
    })
}

async fn start_rounds(graph: &Arc<Graph>, phase: Phase, rounds: impl Iterator<Item = Vec<usize>>) {
    let mut round = 0;
    for mut members in rounds {
        members.retain(|&index| may_run(graph, index));
        if members.is_empty() {
            continue;
        }
        round += 1;
        let subsystems = members.iter().map(|&index| graph.unit(index).descriptor.name).collect();
        graph.handle.emit(EventKind::RoundBegan { phase, round, subsystems });
        let casualties = start_together(graph, members).await;
        graph.handle.emit(EventKind::RoundEnded { phase, round });
        remove(graph, casualties).await;
    }
}

async fn start_together(graph: &Arc<Graph>, mut members: Vec<usize>) -> Vec<Casualty> {
    members.retain(|&index| !started_in_place(graph, index));
    if members.is_empty() {
        return Vec::new();
    }
    if let [only] = members[..] {
        // Nothing runs beside it, so there is nothing to fork.
        let ending = Hook::launch(graph, only, Stage::Start, None).finish().await;
        return judge_start(graph, only, ending).into_iter().collect();
    }
    // All are launched before any is judged, so that failures of one moment are all reported.
    let launch = |&index: &usize| Hook::launch(graph, index, Stage::Start, None);
    let hooks: Vec<_> = members.iter().map(launch).collect();
    let policy = Round { graph: graph.clone(), members, casualties: Vec::new() };
    let round = scope::with_policy(policy, async move |scope| {
        for hook in hooks {
            scope.fork(async move { Ok(hook.finish().await) });
        }
        Ok(())
    });
    round.await.unwrap_or_else(|_runtime_is_gone| {
        graph.handle.request_shutdown();
        Vec::new()
    })
}

/// The policy of a boot round: judges each `start` as it ends, and collects whom to remove.
struct Round {
    graph: Arc<Graph>,
    members: Vec<usize>,
    casualties: Vec<Casualty>,
}

impl Policy<Ending> for Round {
    type Output = Vec<Casualty>;

    fn on_complete(&mut self, fork: usize, ending: Result<Ending>) -> Flow {
        let ending = ending.unwrap_or(Ending::Cancelled);
        self.casualties.extend(judge_start(&self.graph, self.members[fork], ending));
        // Interrupted hooks still have to say how they ended.
        Flow::Continue
    }

    fn finish(mut self) -> Result<Vec<Casualty>> {
        // Reverse plan order, whichever failed first.
        self.casualties.sort_by_key(|casualty| std::cmp::Reverse(casualty.index));
        Ok(self.casualties)
    }
}

async fn start_eagerly(graph: &Arc<Graph>, members: &[usize]) {
    let mut frontier = Frontier::starting(&graph.plan, members);
    let (ended, mut ends) = mpsc::unbounded_channel();
    let phase = crate::scope(async move |scope| {
        for _ in members {
            let mut ready = frontier.take_ready();
            ready.sort_unstable();
            let (runs, skipped): (Vec<_>, _) = ready
                .into_iter()
                .partition(|&index| may_run(graph, index) && !started_in_place(graph, index));
            for index in skipped {
                let _ = ended.send((index, None));
            }
            let launch = |index| (index, Hook::launch(graph, index, Stage::Start, None));
            for (index, hook) in runs.into_iter().map(launch).collect::<Vec<_>>() {
                let (graph, ended) = (graph.clone(), ended.clone());
                scope.fork(async move {
                    let casualty = judge_start(&graph, index, hook.finish().await);
                    let _ = ended.send((index, casualty));
                    Ok(())
                });
            }
            let Some((index, casualty)) = ends.recv().await else { break };
            // Before its successors go, since one that `wants` it must find it gone.
            remove(graph, casualty).await;
            frontier.settle(index);
        }
        Ok(())
    });
    if phase.await.is_err() {
        graph.handle.request_shutdown();
    }
}

fn started_in_place(graph: &Arc<Graph>, index: usize) -> bool {
    let passed = pass_if_empty(graph, index, Stage::Start);
    if passed {
        lock(&graph.unit(index).progress).state = State::Started;
    }
    passed
}

fn judge_start(graph: &Graph, index: usize, ending: Ending) -> Option<Casualty> {
    let mut progress = lock(&graph.unit(index).progress);
    let task_failure = progress.early_failure.take();
    if matches!(ending, Ending::Succeeded) {
        progress.state = State::Started;
    }
    drop(progress);
    match (ending, task_failure) {
        (Ending::Succeeded, Some(failure)) => {
            graph.handle.emit(EventKind::Degraded { failure });
            None
        }
        (Ending::Cancelled, failure @ Some(_)) => Some(Casualty { index, failure }),
        (ending, _) => judge(graph, index, ending),
    }
}

fn judge(graph: &Graph, index: usize, ending: Ending) -> Option<Casualty> {
    match ending {
        Ending::Succeeded => None,
        Ending::Cancelled => {
            // Usually the request came first; if not, the runtime is going away.
            graph.handle.request_shutdown();
            None
        }
        Ending::Disabled => Some(Casualty { index, failure: None }),
        Ending::Failed(failure) => {
            let tolerated = graph.tolerates(graph.unit(index));
            graph.handle.report(failure.clone(), !tolerated);
            tolerated.then_some(Casualty { index, failure: Some(failure) })
        }
    }
}

async fn remove(graph: &Arc<Graph>, casualties: impl IntoIterator<Item = Casualty>) {
    for Casualty { index, failure } in casualties {
        teardown::remove(graph, index, failure).await;
    }
}
