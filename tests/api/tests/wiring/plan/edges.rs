//! The rules that rustc applies to edges, run natively so that thousands of graphs can be tried.
//! `ui-tests` shows that the compiler reports the same texts.

use std::collections::BTreeSet;
use std::panic::{AssertUnwindSafe, catch_unwind};

use kernel_core::{Descriptor, Edges, NodeRef, Phase, Site};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use crate::plan::graph::service;

#[derive(Clone, Debug)]
struct Node {
    name: &'static str,
    phase: Phase,
    optional: bool,
    depends_on: Vec<usize>,
    wants: Vec<usize>,
    site: Site,
    /// Whether the macro left it to rustc to search from here.
    suspect: bool,
}

impl Node {
    fn new(index: usize, depends_on: &[usize], wants: &[usize]) -> Self {
        Self {
            name: format!("N{index}").leak(),
            phase: Phase::Services,
            optional: false,
            depends_on: depends_on.to_vec(),
            wants: wants.to_vec(),
            site: Site { krate: 1, number: index + 1, name: 100 + index as u32, cleared: 0 },
            suspect: false,
        }
    }

    fn targets(&self) -> impl Iterator<Item = usize> {
        self.depends_on.iter().chain(&self.wants).copied()
    }
}

/// The checks know a node by its site and never by its address. So a graph with cycles can be
/// unrolled into layers of copies, deeper than any search goes.
fn declare(nodes: &[Node]) -> Vec<&'static Descriptor> {
    (0..nodes.len() + 3).fold(Vec::new(), |below: Vec<&'static Descriptor>, _| {
        let refer = |targets: &[usize]| {
            let found = targets.iter().filter_map(|&target| below.get(target).copied());
            &*found.map(NodeRef::new).collect::<Vec<_>>().leak()
        };
        let copy = |node: &Node| {
            let names = node.targets().map(|target| u64::from(nodes[target].site.name)).sum();
            &*Box::leak(Box::new(Descriptor {
                phase: node.phase,
                optional: node.optional,
                depends_on: refer(&node.depends_on),
                wants: refer(&node.wants),
                site: Site { cleared: if node.suspect { u64::MAX } else { names }, ..node.site },
                ..service(node.name)
            }))
        };
        nodes.iter().map(copy).collect()
    })
}

#[derive(Debug, PartialEq)]
struct Refusal {
    from: usize,
    to: usize,
    text: String,
}

fn refusals(nodes: &[Node]) -> Vec<Refusal> {
    let mut found = Vec::new();
    for (from, descriptor) in declare(nodes).into_iter().enumerate() {
        let mut edges = Edges::of(descriptor);
        for to in nodes[from].targets() {
            if let Err(panic) = catch_unwind(AssertUnwindSafe(|| edges.check())) {
                found.push(Refusal { from, to, text: *panic.downcast().unwrap() });
            }
        }
        // The macro also asks for edges that `cfg` has removed.
        edges.check();
    }
    found
}

fn texts(nodes: &[Node]) -> Vec<String> {
    refusals(nodes).into_iter().map(|refusal| refusal.text).collect()
}

/// The fewest edges, at least one, that lead from `from` to `to` through the first `known` nodes.
fn distance(nodes: &[Node], from: usize, to: usize, known: usize) -> Option<usize> {
    let mut reached = BTreeSet::from([from]);
    (1..=nodes.len()).find(|_| {
        let targets = reached.iter().flat_map(|&index| nodes[index].targets());
        reached = targets.filter(|&target| target < known).collect();
        reached.contains(&to)
    })
}

/// Graphs whose only possible mistake is a cycle, with the suspects that the macro would name.
fn graphs() -> impl Strategy<Value = Vec<Node>> {
    let graph = |size: usize| {
        let targets = prop::collection::btree_set(0..size, 0..3);
        prop::collection::vec((targets, 0..3usize, prop::bool::weighted(0.2)), size)
    };
    (1..9usize).prop_flat_map(graph).prop_map(|drawn| {
        let mut nodes = Vec::new();
        for (index, (targets, required, _)) in drawn.iter().enumerate() {
            let targets = Vec::from_iter(targets.iter().copied());
            let (depends_on, wants) = targets.split_at(targets.len().min(*required));
            nodes.push(Node::new(index, depends_on, wants));
        }
        for (index, &(.., uses_alias)) in drawn.iter().enumerate() {
            let closes_cycle = distance(&nodes, index, index, index + 1).is_some();
            nodes[index].suspect = closes_cycle || uses_alias;
        }
        nodes
    })
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 400,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn cycles_that_overlap_are_reported_once_as_a_shortest_one(nodes in graphs()) {
        let far = |from, to| distance(&nodes, from, to, nodes.len());
        let first_suspect = |&index: &usize| {
            let on_a_cycle_with = |other: usize| far(index, other).and(far(other, index)).is_some();
            (0..nodes.len()).find(|&other| nodes[other].suspect && on_a_cycle_with(other)) == Some(index)
        };
        let found = refusals(&nodes);
        prop_assert_eq!(
            Vec::from_iter(found.iter().map(|refusal| refusal.from)),
            Vec::from_iter((0..nodes.len()).filter(first_suspect))
        );

        for Refusal { from, to, text } in found {
            let (cycle, help) = text.split_once("\nhelp: ").unwrap();
            let names = cycle.strip_prefix("dependency cycle: N").unwrap().split(" -> N");
            let path: Vec<usize> = names.map(|index| index.parse().unwrap()).collect();
            prop_assert_eq!(Some(path.len() - 1), far(from, from));
            prop_assert_eq!(path.first(), path.last());
            prop_assert_eq!(path.first(), path.iter().min());
            prop_assert!(path.windows(2).all(|step| nodes[step[0]].targets().any(|t| t == step[1])));
            prop_assert!(path.windows(2).any(|step| step == [from, to]));
            prop_assert_eq!(help.contains("after itself"), from == to);
        }
    }
}

#[test]
fn an_edge_may_not_lead_to_a_later_phase() {
    for (&early, &late) in Phase::ALL.iter().flat_map(|a| Phase::ALL.iter().map(move |b| (a, b))) {
        let or_earlier = if early == Phase::Foundation { "" } else { " or earlier" };
        for (verb, user) in
            [("depends on", Node::new(0, &[1], &[])), ("wants", Node::new(0, &[], &[1]))]
        {
            let nodes =
                [Node { phase: early, ..user }, Node { phase: late, ..Node::new(1, &[], &[]) }];
            let text = format!(
                "`N0` ({early}) {verb} `N1`, which starts later ({late})\n\
                 help: move `N1` to {early}{or_earlier}, or `N0` to {late}"
            );
            assert_eq!(texts(&nodes), Vec::from_iter((late > early).then_some(text)));
        }
    }
}

#[test]
fn only_an_optional_subsystem_may_depend_on_an_optional_one() {
    let refused = |user: Node| texts(&[user, Node { optional: true, ..Node::new(1, &[], &[]) }]);
    let [text] = &refused(Node::new(0, &[1], &[]))[..] else { panic!() };
    assert!(text.starts_with("`N0` is mandatory but depends on `N1`"), "{text}");
    assert!(refused(Node::new(0, &[], &[1])).is_empty());
    assert!(refused(Node { optional: true, ..Node::new(0, &[1], &[]) }).is_empty());
}

#[test]
fn a_target_in_both_lists_is_refused_but_a_namesake_is_not() {
    let leaf = |index| Node::new(index, &[], &[]);
    let [text] = &texts(&[Node::new(0, &[1, 2], &[2]), leaf(1), leaf(2)])[..] else { panic!() };
    assert!(text.starts_with("`N0` lists `N2` in both"), "{text}");

    let site = leaf(1).site;
    for namesake in [
        Node { name: "N1", ..leaf(2) },
        Node { site, ..leaf(2) },
        Node { site: Site { krate: 2, ..site }, ..leaf(1) },
    ] {
        assert!(texts(&[Node::new(0, &[1], &[2]), leaf(1), namesake]).is_empty());
    }
}

#[test]
fn the_search_stays_within_a_crate_a_phase_and_the_limit() {
    let cycles = |change: fn(&mut Node)| {
        let mut nodes =
            [Node { suspect: true, ..Node::new(0, &[1], &[]) }, Node::new(1, &[0], &[])];
        change(&mut nodes[1]);
        texts(&nodes).iter().filter(|text| text.starts_with("dependency cycle")).count()
    };
    assert_eq!(cycles(|node| node.site.number = 8191), 1);
    assert_eq!(cycles(|node| (node.site.number, node.suspect) = (8192, true)), 0);
    assert_eq!(cycles(|node| node.site.number = 0), 0);
    assert_eq!(cycles(|node| node.site.krate = 2), 0);
    assert_eq!(cycles(|node| node.phase = Phase::Foundation), 0);
}

#[test]
fn a_message_too_long_for_its_buffer_is_cut_between_names() {
    let said = |length: usize| {
        let name = "x".repeat(length).leak();
        texts(&[Node { name, suspect: true, ..Node::new(0, &[0], &[]) }]).remove(0)
    };
    let fills_it = 16 * 1024 - "dependency cycle: ".len();
    assert!(said(fills_it).ends_with("x ..."));
    assert_eq!(said(fills_it + 1), "dependency cycle:  ...");
}
