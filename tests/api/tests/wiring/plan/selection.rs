use kernel_core::{Descriptor, Kind, Plan, Selection, Target};

use crate::plan::graph::{Graph, ROUTES, names, optional, selection, service, value};

fn shop() -> Graph {
    let mut graph = Graph::default();
    graph
        .add(value(Kind::Config, "DbConfig"), &[], &[])
        .add(service("Db"), &["DbConfig"], &[])
        .add(Descriptor { on_demand: true, ..service("Redis") }, &[], &[])
        .add(Descriptor { on_demand: true, ..service("Unused") }, &[], &[])
        .add(optional("Cache"), &["Redis"], &[])
        .add(optional("Warmer"), &["Cache"], &[])
        .add(service("Api"), &["Db"], &["Cache"])
        .add(service("Worker"), &["Db"], &[]);
    graph
}

#[test]
fn by_default_everything_is_planned_but_what_is_on_demand_and_not_needed() {
    let plan = shop().plan(&[], &[]).unwrap();
    assert_eq!(names(&plan), ["Db", "Redis", "Cache", "Api", "Warmer", "Worker"]);
}

#[test]
fn a_root_brings_what_it_depends_on_and_wants() {
    assert_eq!(names(&shop().plan(&["aPI"], &[]).unwrap()), ["Db", "Redis", "Cache", "Api"]);
}

#[test]
fn a_root_needs_no_catalogue() {
    let roots = vec![Target::Node(shop().get("Worker"))];
    let plan = Plan::build(&[], &Selection { roots, ..Selection::default() }).unwrap();
    assert_eq!(names(&plan), ["Db", "Worker"]);
    assert!(plan.configs().eq(["DbConfig"]));
}

#[test]
fn without_takes_dependents_along_and_spares_those_that_only_want() {
    let plan = shop().plan(&[], &["cache"]).unwrap();
    assert_eq!(
        plan.to_string(),
        "\
Configs: DbConfig
Services
  round 1   Db      depends on DbConfig
  round 2   Api     depends on Db
  round 2   Worker  depends on Db
Left out
  Cache: left out on request
  Warmer: depends on `Cache`, which was left out
"
    );
    let left_out: Vec<_> = plan.left_out().iter().map(|s| (s.name(), s.because_of())).collect();
    assert_eq!(left_out, [("Cache", None), ("Warmer", Some("Cache"))]);
}

#[test]
fn a_dependent_that_is_itself_listed_is_left_out_on_request() {
    let plan = shop().plan(&[], &["Cache", "Warmer"]).unwrap();
    let left_out: Vec<_> = plan.left_out().iter().map(|s| (s.name(), s.because_of())).collect();
    assert_eq!(left_out, [("Cache", None), ("Warmer", None)]);
}

#[test]
fn leaving_out_what_is_not_selected_changes_nothing() {
    let plan = shop().plan(&["Worker"], &["Cache"]).unwrap();
    assert_eq!(names(&plan), ["Db", "Worker"]);
    assert!(plan.left_out().is_empty());
}

#[test]
fn what_only_a_replaced_subsystem_needed_is_known_but_not_planned() {
    let shop = shop();
    let choice = Selection { replaced: vec![shop.get("Db")], ..selection(&["Worker"], &[]) };
    let plan = Plan::build(&shop.catalogue, &choice).unwrap();
    assert_eq!(plan.to_string(), "Services\n  replaced  Db\n  round 1   Worker  depends on Db\n");
    assert!(plan.subsystems().map(|subsystem| subsystem.is_replaced()).eq([true, false]));
    assert_eq!(plan.known_configs()[0].name, "DbConfig");
}

#[test]
fn a_collector_brings_the_contributors_that_are_not_on_demand() {
    let mut graph = Graph::default();
    graph.add(Descriptor { collects: ROUTES, ..service("Api") }, &[], &[]);
    graph.add(Descriptor { contributes: ROUTES, ..service("Users") }, &[], &[]);
    graph.add(Descriptor { contributes: ROUTES, on_demand: true, ..service("Debug") }, &[], &[]);
    assert_eq!(names(&graph.plan(&["Api"], &[]).unwrap()), ["Users", "Api"]);
    assert_eq!(names(&graph.plan(&["Api", "Debug"], &[]).unwrap()), ["Debug", "Users", "Api"]);
    assert_eq!(names(&graph.plan(&["Users"], &[]).unwrap()), ["Users"]);
}

#[test]
fn the_exact_letter_case_or_the_module_tells_namesakes_apart() {
    let mut graph = Graph::default();
    graph.add(service("DB"), &[], &[]).add(
        Descriptor { module: "other", ..service("Db") },
        &[],
        &[],
    );
    assert_eq!(names(&graph.plan(&["Db"], &[]).unwrap()), ["Db"]);
    assert_eq!(names(&graph.plan(&["app::db"], &[]).unwrap()), ["DB"]);
    assert_eq!(
        graph.plan(&["db"], &[]).unwrap_err().to_string(),
        "more than one subsystem is named `db`\n  help: write one of `app::DB`, `other::Db`"
    );
}
