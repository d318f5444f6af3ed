//! Which subsystems of a phase may go next.

use std::collections::HashMap;

use kernel_core::Plan;

pub(crate) struct Frontier {
    waiting_for: HashMap<usize, usize>,
    unblocks: HashMap<usize, Vec<usize>>,
    ready: Vec<usize>,
}

impl Frontier {
    /// Each of `members` waits for its dependencies among them.
    pub(crate) fn starting(plan: &Plan, members: &[usize]) -> Self {
        Self::new(members.iter().copied(), edges(plan, members))
    }

    /// Each of `members` waits for its dependents among them.
    pub(crate) fn stopping(plan: &Plan, members: &[usize]) -> Self {
        let reversed = edges(plan, members).map(|(dependency, dependent)| (dependent, dependency));
        Self::new(members.iter().rev().copied(), reversed)
    }

    fn new(
        members: impl Iterator<Item = usize> + Clone,
        edges: impl Iterator<Item = (usize, usize)>,
    ) -> Self {
        let mut waiting_for = HashMap::new();
        let mut unblocks = HashMap::<_, Vec<_>>::new();
        for (first, then) in edges {
            *waiting_for.entry(then).or_default() += 1;
            unblocks.entry(first).or_default().push(then);
        }
        let ready = members.filter(|member| !waiting_for.contains_key(member)).collect();
        Self { waiting_for, unblocks, ready }
    }

    /// What has become ready since the last call.
    pub(crate) fn take_ready(&mut self) -> Vec<usize> {
        std::mem::take(&mut self.ready)
    }

    /// What has become ready and `may_run`, in plan order. Nothing waits for the others.
    pub(crate) fn take_runnable(&mut self, may_run: impl Fn(usize) -> bool) -> Vec<usize> {
        let mut runnable = Vec::new();
        while let Some(member) = self.ready.pop() {
            if may_run(member) { runnable.push(member) } else { self.settle(member) }
        }
        runnable.sort_unstable();
        runnable
    }

    /// Takes what is runnable, and settles it for the next round.
    pub(crate) fn next_round(&mut self, may_run: impl Fn(usize) -> bool) -> Option<Vec<usize>> {
        let round = self.take_runnable(may_run);
        round.iter().for_each(|&member| self.settle(member));
        (!round.is_empty()).then_some(round)
    }

    /// Nothing needs to wait for `member` any more.
    pub(crate) fn settle(&mut self, member: usize) {
        for next in self.unblocks.remove(&member).unwrap_or_default() {
            let waiting = self.waiting_for.entry(next).and_modify(|count| *count -= 1);
            if *waiting.or_default() == 0 {
                self.ready.push(next);
            }
        }
    }
}

/// `(dependency, dependent)` for each edge among `members`, which are in plan order.
fn edges(plan: &Plan, members: &[usize]) -> impl Iterator<Item = (usize, usize)> {
    members.iter().flat_map(move |&dependent| {
        plan.nodes()[dependent]
            .after()
            .filter(|dependency| members.binary_search(dependency).is_ok())
            .map(move |dependency| (dependency, dependent))
    })
}
