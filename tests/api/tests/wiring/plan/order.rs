use kernel_core::{Descriptor, Phase};

use crate::plan::graph::{Graph, ROUTES, names, service};

#[test]
fn the_smallest_ready_name_goes_next() {
    let mut graph = Graph::default();
    graph.add(service("gamma"), &[], &[]).add(service("beta"), &[], &[]);
    graph.add(service("epsilon"), &["beta"], &[]).add(service("alpha"), &[], &[]);
    graph.add(service("delta"), &["alpha"], &[]);
    let plan = graph.plan(&[], &[]).unwrap();
    assert_eq!(names(&plan), ["alpha", "beta", "delta", "epsilon", "gamma"]);
    let rounds: Vec<_> = plan.subsystems().map(|s| s.round().unwrap()).collect();
    assert_eq!(rounds, [1, 1, 2, 2, 1]);
}

#[test]
fn phase_comes_before_name_and_foundation_goes_one_at_a_time() {
    let mut graph = Graph::default();
    for (name, phase) in [("a", Phase::Runtime), ("z", Phase::Foundation), ("y", Phase::Foundation)]
    {
        graph.add(Descriptor { phase, ..service(name) }, &[], &[]);
    }
    let plan = graph.plan(&[], &[]).unwrap();
    assert_eq!(names(&plan), ["y", "z", "a"]);
    assert!(plan.subsystems().map(|subsystem| subsystem.round()).eq([1, 2, 1].map(Some)));
}

#[test]
fn contributors_start_before_their_collector() {
    let mut graph = Graph::default();
    graph.add(Descriptor { collects: ROUTES, contributes: ROUTES, ..service("Api") }, &[], &[]);
    graph.add(Descriptor { contributes: ROUTES, ..service("Users") }, &[], &[]);
    graph.add(Descriptor { contributes: ROUTES, ..service("Orders") }, &["Users"], &[]);
    let plan = graph.plan(&[], &[]).unwrap();
    assert_eq!(names(&plan), ["Users", "Orders", "Api"]);
    assert!(plan.subsystem("Api").unwrap().collects_from().eq(["Users", "Orders"]));
}

#[test]
fn a_chain_of_ten_thousand_is_planned_on_a_small_stack() {
    let chain: Vec<&str> = (0..10_000).rev().map(|n| &*format!("n{n:05}").leak()).collect();
    let mut graph = Graph::default();
    for (position, &name) in chain.iter().enumerate() {
        graph.add(service(name), &chain[position.saturating_sub(1)..position], &[]);
    }
    let thread = std::thread::Builder::new().stack_size(128 * 1024);
    let plan = thread.spawn(move || graph.plan(&["n00000"], &[])).unwrap().join().unwrap().unwrap();
    assert_eq!(names(&plan), chain);
    assert_eq!(plan.removed_with(0).len(), 9_999);
}
