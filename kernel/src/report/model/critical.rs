//! The critical path: the part of a boot or a shutdown that no schedule can shorten.

use std::cmp::Reverse;
use std::ops::Range;
use std::time::Duration;

use kernel_core::{Phase, Plan};

#[derive(Clone, Debug, Default)]
pub(crate) struct CriticalPath {
    pub(crate) names: Vec<&'static str>,
    pub(crate) time: Duration,
    /// How much longer than their longest chains the phases after Foundation took.
    pub(crate) slack: Duration,
}

impl CriticalPath {
    /// `busy` has the time in which each node of `plan` worked, if it did. The names come in
    /// starting order.
    pub(crate) fn find(plan: &Plan, busy: &[Option<Range<Duration>>]) -> Self {
        let nodes = plan.nodes();
        let mut path = Self::default();
        // For each node, the longest chain that ends with it: its time and the node before.
        let mut chains = vec![(Duration::ZERO, None::<usize>); nodes.len()];
        for &phase in Phase::ALL {
            let in_phase = |&i: &usize| nodes[i].runs() && nodes[i].descriptor.phase == phase;
            let members: Vec<usize> = (0..nodes.len()).filter(in_phase).collect();
            for (position, &index) in members.iter().enumerate() {
                let before = if phase == Phase::Foundation {
                    position.checked_sub(1).map(|previous| members[previous])
                } else {
                    let earlier = nodes[index].after().filter(in_phase);
                    earlier.max_by_key(|&other| (chains[other].0, Reverse(other)))
                };
                let own = busy[index].as_ref().map_or(Duration::ZERO, length);
                chains[index] = (own + before.map_or(Duration::ZERO, |i| chains[i].0), before);
            }

            let worked = members.iter().copied().filter(|&index| busy[index].is_some());
            let Some(last) = worked.max_by_key(|&index| chains[index].0) else { continue };
            let chain = std::iter::successors(Some(last), |&index| chains[index].1);
            let chain: Vec<usize> = chain.filter(|&index| busy[index].is_some()).collect();
            path.names.extend(chain.iter().rev().map(|&index| nodes[index].descriptor.name));
            path.time += chains[last].0;
            if phase != Phase::Foundation {
                let taken = cover(members.iter().filter_map(|&index| busy[index].clone()));
                path.slack += length(&taken.unwrap_or_default()).saturating_sub(chains[last].0);
            }
        }
        path
    }
}

/// From the earliest beginning to the latest end.
pub(crate) fn cover(spans: impl Iterator<Item = Range<Duration>>) -> Option<Range<Duration>> {
    spans.reduce(|a, b| a.start.min(b.start)..a.end.max(b.end))
}

pub(crate) fn length(span: &Range<Duration>) -> Duration {
    span.end.saturating_sub(span.start)
}
