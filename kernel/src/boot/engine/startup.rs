//! Brings a set of subsystems up, phase by phase.
//!
//! A fatal failure requests the shutdown, and that request is what interrupts the hooks in flight.
//! So a failure, a signal and a call to the handle all end a boot in the same way.

use std::sync::Arc;

use kernel_core::{Frontier, Phase};
use tokio::sync::mpsc;
use tracing::Level;

use super::hook::Hook;
use super::pass::{Casualty, Pass};
use super::step::{Ending, Step};
use crate::Result;
use crate::boot::lock;
use crate::boot::state::graph::Graph;
use crate::error::Stage;
use crate::event::EventKind;
use crate::policy::Schedule;
use crate::scope::{self, Flow, Policy};

/// Returns when everything has started or a shutdown has been requested. No hook is in flight then.
pub(crate) async fn boot(graph: &Arc<Graph>) {
    let (pass, all) = (Pass::boot(graph), graph.subsystems().collect::<Vec<_>>());
    for &index in &all {
        let node = &graph.plan.nodes()[index];
        if !node.descriptor.constructed && !node.deferred && pass.may_run(index) {
            let mut step = Step::begin(graph, index, Stage::Initialize);
            let hook = Hook::launch(&step, &graph.unit(index).life(), None);
            let ending = hook.finish(&mut step).await;
            step.end(&ending);
            if !matches!(ending, Ending::Succeeded) {
                pass.remove(pass.judge(index, ending)).await;
            }
        }
    }
    bring_up(&pass, &all).await;
    for &index in &all {
        pass.remove(pass.put_off(index)).await;
    }
    if !graph.handle.is_shutting_down() {
        all.into_iter().for_each(|index| warn_of_uncollected(graph, index));
    }
}

fn warn_of_uncollected(graph: &Graph, index: usize) {
    let life = graph.unit(index).life();
    let mut groups: Vec<_> = (lock(&life.contributions).iter())
        .filter(|contribution| !contribution.collected)
        .map(|contribution| contribution.type_name)
        .collect();
    groups.dedup();
    for group in groups {
        let line =
            format!("`{}` contributes a `{group}`, which nothing collects", graph.name(index));
        graph.handle.log(Level::WARN, line);
    }
}

/// Starts those of `members`, which are in plan order, that can run when their turn comes.
pub(super) async fn bring_up(pass: &Pass, members: &[usize]) {
    let graph = &pass.graph;
    for members in graph.by_phase(members) {
        if !members.iter().any(|&index| pass.may_run(index)) {
            continue;
        }
        let phase = graph.unit(members[0]).descriptor.phase;
        pass.announce(|| EventKind::PhaseBegan { phase });
        let schedule = graph.settings.schedule;
        match if phase == Phase::Foundation { Schedule::Sequential } else { schedule } {
            Schedule::Sequential => {
                start_rounds(pass, phase, members.iter().map(|&index| vec![index])).await;
            }
            Schedule::Rounds => {
                let mut frontier = Frontier::starting(graph.plan.nodes(), members);
                // Each is computed when the one before has ended, so nothing waits for what was
                // removed.
                let rounds = std::iter::from_fn(|| frontier.next_round(|i| pass.may_run(i)));
                start_rounds(pass, phase, rounds).await;
            }
            Schedule::Eager => start_eagerly(pass, members).await,
        }
        pass.announce(|| EventKind::PhaseEnded { phase });
    }
}

async fn start_rounds(pass: &Pass, phase: Phase, rounds: impl Iterator<Item = Vec<usize>>) {
    let mut round = 0;
    for mut members in rounds {
        members.retain(|&index| pass.may_run(index));
        if members.is_empty() {
            continue;
        }
        round += 1;
        pass.announce(|| {
            let subsystems = members.iter().map(|&index| pass.graph.name(index)).collect();
            EventKind::RoundBegan { phase, round, subsystems }
        });
        let casualties = start_together(pass, members).await;
        pass.announce(|| EventKind::RoundEnded { phase, round });
        pass.remove(casualties).await;
    }
}

async fn start_together(pass: &Pass, members: Vec<usize>) -> Vec<Casualty> {
    if let [only] = members[..] {
        // Nothing runs beside it, so there is nothing to fork.
        let ending = pass.launch(only).finish().await;
        return pass.judge(only, ending).into_iter().collect();
    }
    // All are launched before any is judged, so that failures of one moment are all reported.
    let starts: Vec<_> = members.iter().map(|&index| pass.launch(index)).collect();
    let policy = Round { pass: pass.clone(), members, casualties: Vec::new() };
    let round = scope::with_policy(policy, async move |scope| {
        for start in starts {
            scope.fork(async move { Ok(start.finish().await) });
        }
        Ok(())
    });
    round.await.unwrap_or_else(|_runtime_is_gone| {
        pass.graph.handle.request_shutdown();
        Vec::new()
    })
}

/// The policy of a round: judges each `start` as it ends, and collects whom to remove.
struct Round {
    pass: Pass,
    members: Vec<usize>,
    casualties: Vec<Casualty>,
}

impl Policy<Ending> for Round {
    type Output = Vec<Casualty>;

    fn on_complete(&mut self, fork: usize, ending: Result<Ending>) -> Flow {
        let ending = ending.unwrap_or(Ending::Cancelled);
        self.casualties.extend(self.pass.judge(self.members[fork], ending));
        // Interrupted hooks still have to say how they ended.
        Flow::Continue
    }

    fn finish(mut self) -> Result<Vec<Casualty>> {
        // Reverse plan order, whichever failed first.
        self.casualties.sort_by_key(|casualty| std::cmp::Reverse(casualty.index));
        Ok(self.casualties)
    }
}

async fn start_eagerly(pass: &Pass, members: &[usize]) {
    let mut frontier = Frontier::starting(pass.graph.plan.nodes(), members);
    let (ended, mut ends) = mpsc::unbounded_channel();
    let phase = crate::scope(async move |scope| {
        let mut running = 0;
        loop {
            let ready = frontier.take_ready(|index| pass.may_run(index));
            let launch = |index| (index, pass.launch(index));
            for (index, start) in ready.into_iter().map(launch).collect::<Vec<_>>() {
                running += 1;
                let (pass, ended) = (pass.clone(), ended.clone());
                scope.fork(async move {
                    let _ = ended.send((index, pass.judge(index, start.finish().await)));
                    Ok(())
                });
            }
            if running == 0 {
                return Ok(());
            }
            let Some((index, casualty)) = ends.recv().await else { return Ok(()) };
            running -= 1;
            // Before its successors go, since one that `wants` it must find it gone.
            pass.remove(casualty).await;
            frontier.settle(index);
        }
    });
    if phase.await.is_err() {
        pass.graph.handle.request_shutdown();
    }
}
