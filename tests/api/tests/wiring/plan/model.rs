//! Random graphs, valid or not, against a slow and plain statement of the rules.

use std::collections::BTreeSet;

use kernel_core::{Descriptor, Kind, Phase, Plan, Selection, Target};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::Index;
use proptest::strategy::ValueTree;
use proptest::test_runner::{RngSeed, TestRunner};

use crate::plan::graph::{GROUPS, Graph, names, selection};

#[derive(Clone, Debug)]
struct Node {
    name: String,
    kind: Kind,
    phase: Phase,
    optional: bool,
    on_demand: bool,
    depends_on: Vec<usize>,
    wants: Vec<usize>,
    contributes: Option<usize>,
    collects: Option<usize>,
    root: bool,
    without: bool,
    replaced: bool,
}

fn nodes() -> impl Strategy<Value = Vec<Node>> {
    use proptest::bool::weighted;
    let kind =
        prop_oneof![16 => Just(Kind::Subsystem), 3 => Just(Kind::Config), 1 => Just(Kind::Input)];
    let group = |chance| proptest::option::weighted(chance, 0..GROUPS.len());
    let edges = (vec(any::<Index>(), 0..3), vec(any::<Index>(), 0..2), group(0.25), group(0.08));
    let flags = [0.5, 0.2, 0.12, 0.12, 0.1, 0.02].map(weighted);
    vec(("[a-d]{2}", kind, 0..3usize, edges, flags), 0..14).prop_map(|raw| {
        let mut nodes: Vec<Node> = Vec::new();
        for (name, kind, phase, (depends_on, wants, contributes, collects), flags) in raw {
            let [optional, on_demand, root, without, replaced, lawless] = flags;
            let runs = kind == Kind::Subsystem;
            let phase = Phase::ALL[if runs { phase } else { 0 }];
            let optional = optional && phase != Phase::Foundation;
            // Mostly what the compiler accepts, or nearly every case would be an error.
            let pick = |picks: Vec<Index>, hard: bool| -> Vec<usize> {
                let lawful = |to: &Node| to.phase <= phase && (!hard || optional || !to.optional);
                let picks = picks.iter().filter(|_| runs && !nodes.is_empty());
                picks
                    .map(|i| i.index(nodes.len()))
                    .filter(|&i| lawless || lawful(&nodes[i]))
                    .collect()
            };
            nodes.push(Node {
                name: format!("{name}{}", nodes.len()),
                depends_on: pick(depends_on, true),
                wants: pick(wants, false),
                contributes: contributes.filter(|_| runs),
                collects: collects.filter(|_| runs),
                without: without && (optional || lawless),
                kind,
                phase,
                optional,
                on_demand,
                root,
                replaced,
            });
        }
        nodes
    })
}

fn declare(nodes: &[Node]) -> (Vec<&'static Descriptor>, Selection) {
    let mut graph = Graph::default();
    for node in nodes {
        let group = |group: Option<usize>| group.map_or(&[][..], |index| &GROUPS[index..=index]);
        let names = |edges: &[usize]| edges.iter().map(|&i| &*nodes[i].name).collect::<Vec<_>>();
        let descriptor = Descriptor {
            name: node.name.clone().leak(),
            kind: node.kind,
            phase: node.phase,
            optional: node.optional,
            on_demand: node.on_demand,
            contributes: group(node.contributes),
            collects: group(node.collects),
            ..Descriptor::BLANK
        };
        graph.add(descriptor, &names(&node.depends_on), &names(&node.wants));
    }
    let those =
        |flag: fn(&Node) -> bool| nodes.iter().filter(move |n| flag(n)).map(|n| graph.get(&n.name));
    let selection = Selection {
        roots: those(|node| node.root).map(Target::Node).collect(),
        without: those(|node| node.without).map(Target::Node).collect(),
        replaced: those(|node| node.replaced).collect(),
        ..Selection::default()
    };
    (graph.catalogue, selection)
}

/// Adds whatever `joins` until nothing does.
fn grow(size: usize, joins: impl Fn(usize, &BTreeSet<usize>) -> bool) -> BTreeSet<usize> {
    let mut set = BTreeSet::new();
    while let Some(next) = (0..size).find(|i| !set.contains(i) && joins(*i, &set)) {
        set.insert(next);
    }
    set
}

/// The subsystems in order, or `None` if there is no plan.
fn model(nodes: &[Node]) -> Option<Vec<&str>> {
    let needs = |a: usize, b| !nodes[a].replaced && nodes[a].depends_on.contains(&b);
    let uses = |a: usize, b| needs(a, b) || !nodes[a].replaced && nodes[a].wants.contains(&b);
    let collects = |a: usize| nodes[a].collects.filter(|_| !nodes[a].replaced);
    let gathers = |a: usize, b: usize| {
        a != b && !nodes[b].replaced && collects(a).is_some() && collects(a) == nodes[b].contributes
    };
    let selected = nodes.iter().any(|node| node.root);
    let chosen = |gone: &BTreeSet<usize>| {
        grow(nodes.len(), |i, set| {
            let node = &nodes[i];
            let root =
                if selected { node.root } else { !node.on_demand && node.kind != Kind::Input };
            let pulled = set.iter().any(|&a| uses(a, i) || gathers(a, i) && !node.on_demand);
            !gone.contains(&i) && (root || node.replaced || pulled)
        })
    };
    let all = chosen(&BTreeSet::new());
    let gone = grow(nodes.len(), |i, gone| {
        nodes[i].without || all.contains(&i) && gone.iter().any(|&other| needs(i, other))
    });
    let mut left = chosen(&gone);

    let after = |a, b| uses(a, b) || gathers(a, b);
    let clash = |a: usize, b: usize| {
        after(a, b) && nodes[b].phase > nodes[a].phase
            || a != b && collects(a).is_some() && collects(a) == collects(b)
    };
    if left.is_empty()
        || gone.iter().any(|&i| !nodes[i].optional)
        || left.iter().any(|&i| nodes[i].kind == Kind::Input && !nodes[i].replaced)
        || left.iter().any(|&a| left.iter().any(|&b| clash(a, b)))
    {
        return None;
    }
    left.retain(|&i| nodes[i].kind == Kind::Subsystem);
    let mut order = Vec::new();
    while !left.is_empty() {
        let ready = left.iter().copied().filter(|&a| !left.iter().any(|&b| after(a, b)));
        let next = ready.min_by_key(|&i| (nodes[i].phase, &nodes[i].name))?;
        left.remove(&next);
        order.push(&*nodes[next].name);
    }
    Some(order)
}

#[test]
fn the_generator_gives_plenty_of_real_plans_and_of_errors() {
    let mut runner = TestRunner::deterministic();
    let sizes = (0..200).map(|_| nodes().new_tree(&mut runner).unwrap().current());
    let sizes: Vec<_> = sizes.map(|nodes| model(&nodes).map(|order| order.len())).collect();
    assert!(sizes.iter().filter(|size| **size >= Some(3)).count() >= 50, "{sizes:?}");
    assert!(sizes.iter().filter(|size| size.is_none()).count() >= 20, "{sizes:?}");
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        cases: ProptestConfig::default().cases.max(2_000),
        ..ProptestConfig::default()
    })]

    #[test]
    fn the_plan_agrees_with_the_model(nodes in nodes()) {
        let (catalogue, selection) = declare(&nodes);
        let plan = Plan::build(&catalogue, &selection);
        prop_assert_eq!(plan.as_ref().ok().map(names), model(&nodes), "{:?}", plan);
    }

    #[test]
    fn link_order_changes_neither_a_plan_nor_an_error(nodes in nodes(), seed: u64) {
        let (mut catalogue, mut selection) = declare(&nodes);
        let first = Plan::build(&catalogue, &selection).map(|plan| plan.to_string());
        fastrand::Rng::with_seed(seed).shuffle(&mut catalogue);
        selection.roots.reverse();
        selection.without.reverse();
        prop_assert_eq!(first, Plan::build(&catalogue, &selection).map(|plan| plan.to_string()));
    }

    #[test]
    fn each_subsystem_is_in_the_first_round_that_its_edges_allow(nodes in nodes()) {
        let (catalogue, selection) = declare(&nodes);
        let Ok(plan) = Plan::build(&catalogue, &selection) else { return Ok(()) };
        for phase in [Phase::Services, Phase::Runtime] {
            let all = plan.nodes();
            let in_phase = |&i: &usize| all[i].runs() && all[i].descriptor.phase == phase;
            let mut left: Vec<usize> = (0..all.len()).filter(in_phase).collect();
            let mut round = 0;
            while !left.is_empty() {
                round += 1;
                let free = |&i: &usize| all[i].after().all(|other| !left.contains(&other));
                let due: Vec<usize> = left.iter().copied().filter(free).collect();
                prop_assert!(!due.is_empty());
                for &i in &due {
                    let planned = plan.subsystem(all[i].descriptor.name).unwrap();
                    prop_assert_eq!(planned.round(), Some(round));
                }
                left.retain(|i| !due.contains(i));
            }
        }
    }

    #[test]
    fn a_removal_takes_exactly_the_dependents(nodes in nodes()) {
        let (catalogue, selection) = declare(&nodes);
        let Ok(plan) = Plan::build(&catalogue, &selection) else { return Ok(()) };
        let all = plan.nodes();
        for (failed, node) in all.iter().enumerate() {
            let lost = grow(all.len(), |i, lost| {
                all[i].depends_on.iter().any(|other| *other == failed || lost.contains(other))
            });
            prop_assert_eq!(plan.removed_with(failed), Vec::from_iter(lost));
            prop_assert_eq!(plan.index_of(node.descriptor), Some(failed));
        }
    }

    #[test]
    fn any_text_as_a_name_is_found_or_refused_on_one_line(nodes in nodes(), name in "(?s).{0,12}") {
        let (catalogue, _) = declare(&nodes);
        if !nodes.iter().any(|node| name.to_lowercase().ends_with(&node.name)) {
            let message = Plan::build(&catalogue, &selection(&[&name], &[])).unwrap_err().to_string();
            prop_assert!(message.starts_with("unknown subsystem `"));
            let (fault, _) = message.rsplit_once("\n  help: ").unwrap();
            prop_assert!(!fault.contains(char::is_control));
        }
    }
}
