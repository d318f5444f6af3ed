//! Which subsystems of a set may go next. The plan's rounds and the engine's both come from here.

use super::PlanNode;

/// Walks a set of a plan's nodes in the order of their edges.
#[derive(Debug)]
pub struct Frontier<'a> {
    /// Plan indices, sorted. The fields below hold and go by places in this.
    members: &'a [usize],
    waiting_for: Vec<usize>,
    /// `(first, then)`, sorted.
    edges: Vec<(usize, usize)>,
    ready: Vec<usize>,
}

impl<'a> Frontier<'a> {
    /// Each of `members`, which are in plan order, waits for its dependencies among them.
    pub fn starting(nodes: &[PlanNode], members: &'a [usize]) -> Self {
        Self::new(members, edges(nodes, members).collect())
    }

    /// Each of `members`, which are in plan order, waits for its dependents among them.
    pub fn stopping(nodes: &[PlanNode], members: &'a [usize]) -> Self {
        Self::new(members, edges(nodes, members).map(|(first, then)| (then, first)).collect())
    }

    fn new(members: &'a [usize], mut edges: Vec<(usize, usize)>) -> Self {
        edges.sort_unstable();
        let mut waiting_for = vec![0; members.len()];
        edges.iter().for_each(|&(_, then)| waiting_for[then] += 1);
        let ready = (0..members.len()).filter(|&place| waiting_for[place] == 0).collect();
        Self { members, waiting_for, edges, ready }
    }

    /// What has become ready and `may_run`, in plan order. Nothing waits for the others.
    pub fn take_ready(&mut self, may_run: impl Fn(usize) -> bool) -> Vec<usize> {
        let mut runnable = Vec::new();
        while let Some(place) = self.ready.pop() {
            let member = self.members[place];
            if may_run(member) { runnable.push(member) } else { self.settle(member) }
        }
        runnable.sort_unstable();
        runnable
    }

    /// Takes what is ready, and settles it for the next round.
    pub fn next_round(&mut self, may_run: impl Fn(usize) -> bool) -> Option<Vec<usize>> {
        let round = self.take_ready(may_run);
        round.iter().for_each(|&member| self.settle(member));
        (!round.is_empty()).then_some(round)
    }

    /// Nothing needs to wait for `member` any more.
    pub fn settle(&mut self, member: usize) {
        let Ok(place) = self.members.binary_search(&member) else { return };
        let own = &self.edges[self.edges.partition_point(|&(first, _)| first < place)..];
        for &(_, then) in own.iter().take_while(|&&(first, _)| first == place) {
            self.waiting_for[then] -= 1;
            if self.waiting_for[then] == 0 {
                self.ready.push(then);
            }
        }
    }
}

/// The places of the dependency and the dependent, for each edge among `members`.
fn edges(nodes: &[PlanNode], members: &[usize]) -> impl Iterator<Item = (usize, usize)> {
    members.iter().enumerate().flat_map(move |(dependent, &index)| {
        let dependencies =
            nodes[index].after().filter_map(|next| members.binary_search(&next).ok());
        dependencies.map(move |dependency| (dependency, dependent))
    })
}
