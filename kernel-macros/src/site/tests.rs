//! Runs the compile-time checks natively, on sites that come from a fresh, a stale or a lost state.

use std::panic::{AssertUnwindSafe, catch_unwind};

use kernel_core::{Descriptor, Edges, NodeRef, Site, shortest_cycle};
use proptest::prelude::*;

use super::Seen;

type Graph = Vec<Vec<usize>>;

/// The optional nodes. An edge to one from a mandatory node is an error that is no cycle.
const OPTIONAL: usize = 3;

fn graphs() -> impl Strategy<Value = Graph> {
    (1..8usize)
        .prop_flat_map(|size| prop::collection::vec(prop::collection::vec(0..size, 0..3), size))
}

fn name(index: usize) -> String {
    format!("N{index}")
}

/// Expands each node in turn, and loses the state before those in the mask `lost`.
fn expand(seen: &mut Seen, graph: &Graph, lost: u8) -> Vec<Site> {
    let declare = |(index, targets): (usize, &Vec<usize>)| {
        if lost >> index & 1 == 1 {
            *seen = Seen::default();
        }
        let targets: Vec<_> = targets.iter().copied().map(name).collect();
        Site::unpack(seen.declare(&name(index), &targets).pack())
    };
    graph.iter().enumerate().map(declare).collect()
}

/// The nodes that report a cycle, and the other errors.
fn errors(graph: &Graph, sites: &[Site]) -> (Vec<usize>, Vec<String>) {
    // The checks know a node by its site, so copies in layers stand for a graph with cycles.
    let descriptors =
        (0..graph.len() + 3).fold(Vec::new(), |below: Vec<&'static Descriptor>, _| {
            let copy = |(index, targets): (usize, &Vec<usize>)| {
                let targets = targets.iter().filter_map(|&target| below.get(target).copied());
                &*Box::leak(Box::new(Descriptor {
                    name: name(index).leak(),
                    optional: index >= OPTIONAL,
                    depends_on: targets.map(NodeRef::new).collect::<Vec<_>>().leak(),
                    site: sites[index],
                    ..Descriptor::BLANK
                }))
            };
            graph.iter().enumerate().map(copy).collect()
        });
    let (mut cycles, mut others) = (Vec::new(), Vec::new());
    for (index, descriptor) in descriptors.into_iter().enumerate() {
        let mut edges = Edges::of(descriptor);
        for _ in &graph[index] {
            let Err(panic) = catch_unwind(AssertUnwindSafe(|| edges.check())) else { continue };
            match *panic.downcast::<String>().unwrap() {
                text if text.starts_with("dependency cycle") => cycles.push(index),
                text => others.push(text),
            }
        }
    }
    (cycles, others)
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: proptest::test_runner::RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn a_stale_or_lost_state_changes_only_how_often_a_real_cycle_is_reported(
        graph in graphs(),
        earlier in graphs(),
        lost: u8,
    ) {
        let is_on_cycle = |&index: &usize| !shortest_cycle(&graph, index).is_empty();
        let (_, expected) = errors(&graph, &expand(&mut Seen::default(), &graph, 0));
        for (is_stale, lost) in [(false, 0), (true, 0), (true, lost), (false, u8::MAX)] {
            let mut seen = Seen::default();
            if is_stale {
                expand(&mut seen, &earlier, 0);
            }
            let (cycles, others) = errors(&graph, &expand(&mut seen, &graph, lost));
            prop_assert!(cycles.iter().all(is_on_cycle));
            prop_assert_eq!(&others, &expected);
            if lost == 0 && others.is_empty() {
                prop_assert_eq!(cycles.is_empty(), !(0..graph.len()).any(|i| is_on_cycle(&i)));
            }
        }
    }
}
