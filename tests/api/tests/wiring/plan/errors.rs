use kernel_core::{Descriptor, Kind, NodeRef, Phase, Plan, Selection, Target};

use crate::plan::graph::{Graph, ROUTES, names, optional, selection, service, value};

#[track_caller]
fn refused(plan: Result<Plan, kernel_core::PlanError>, beginning: &str) {
    let message = plan.unwrap_err().to_string();
    assert!(message.starts_with(beginning), "{message}");
    assert!(message.contains("\n  help: "), "{message}");
}

#[test]
fn an_empty_plan_says_why_it_is_empty() {
    let mut graph = Graph::default();
    refused(graph.plan(&[], &[]), "nothing to boot: no subsystem is registered");
    graph.add(Descriptor { on_demand: true, ..optional("Cache") }, &[], &[]);
    refused(graph.plan(&[], &[]), "nothing to boot: every subsystem is `on_demand`");
    refused(
        graph.plan(&["Cache"], &["Cache"]),
        "nothing to boot: every selected subsystem is left",
    );
}

#[test]
fn an_unknown_name_suggests_the_nearest_or_lists_them_all() {
    let mut graph = Graph::default();
    graph.add(optional("Cache"), &[], &[]).add(service("Db"), &[], &[]);
    refused(
        graph.plan(&[], &["cahce"]),
        "unknown subsystem `cahce`\n  help: did you mean `Cache`?",
    );
    refused(
        graph.plan(&["web\x1b[2J"], &[]),
        "unknown subsystem `web\\u{1b}[2J`\n  help: the subsystems are `Cache`, `Db`",
    );
}

#[test]
fn an_unknown_name_with_nothing_registered_points_to_linking() {
    refused(
        Graph::default().plan(&["Db"], &[]),
        "unknown subsystem `Db`\n  help: a crate named only",
    );
}

#[test]
fn a_mandatory_subsystem_cannot_be_left_out() {
    let mut graph = Graph::default();
    graph.add(service("Db"), &[], &[]);
    refused(graph.plan(&[], &["db"]), "`Db` cannot be left out: it is mandatory");
}

#[test]
fn an_expected_subsystem_must_be_linked_but_need_not_be_selected() {
    let mut graph = Graph::default();
    graph.add(service("Db"), &[], &[]).add(service("Api"), &[], &[]);
    let expecting =
        |name: &str| Selection { expected: vec![name.into()], ..selection(&["Db"], &[]) };
    assert_eq!(names(&Plan::build(&graph.catalogue, &expecting("api")).unwrap()), ["Db"]);
    refused(
        Plan::build(&graph.catalogue, &expecting("Plugin")),
        "the subsystem `Plugin` is expected, but it is not registered\n  help: a crate named only",
    );
}

#[test]
fn configs_may_share_a_path_and_subsystems_may_not() {
    let mut graph = Graph::default();
    graph.add(value(Kind::Config, "Db"), &[], &[]).add(value(Kind::Config, "Db"), &[], &[]);
    graph.add(service("Db"), &[], &[]);
    assert!(graph.plan(&[], &[]).unwrap().configs().eq(["Db", "Db"]));
    graph.add(service("Db"), &[], &[]);
    refused(graph.plan(&[], &[]), "two subsystems in `app` are named `Db`");
}

#[test]
fn a_missing_input_names_who_needs_it() {
    let mut graph = Graph::default();
    graph.add(value(Kind::Input, "Socket"), &[], &[]).add(service("Db"), &[], &[]);
    graph.add(service("Web"), &["Socket"], &[]).add(service("Admin"), &["Socket"], &[]);
    refused(
        graph.plan(&[], &[]),
        "the input `Socket` was not supplied, and is needed by `Admin`, `Web`",
    );
    let alone =
        Selection { roots: vec![Target::Node(graph.get("Socket"))], ..Selection::default() };
    refused(
        Plan::build(&graph.catalogue, &alone),
        "the input `Socket` is selected, but it was not supplied",
    );
    assert_eq!(graph.plan(&["Db"], &[]).unwrap().inputs().count(), 0);
}

#[test]
fn a_group_has_one_collector() {
    let mut graph = Graph::default();
    graph.add(Descriptor { collects: ROUTES, ..service("Web") }, &[], &[]);
    graph.add(Descriptor { collects: ROUTES, ..service("Admin") }, &[], &[]);
    refused(graph.plan(&[], &[]), "`Admin` and `Web` both collect `Route`");
    assert_eq!(names(&graph.plan(&["Web"], &[]).unwrap()), ["Web"]);
}

#[test]
fn a_contributor_cannot_be_in_a_later_phase() {
    let mut graph = Graph::default();
    graph.add(Descriptor { collects: ROUTES, ..service("Web") }, &[], &[]);
    graph.add(
        Descriptor { contributes: ROUTES, phase: Phase::Runtime, ..service("Shop") },
        &[],
        &[],
    );
    refused(
        graph.plan(&[], &[]),
        "`Web` (Services) collects `Route` from `Shop`, which starts later (Runtime)\n  \
         help: move `Shop` to Services or earlier, or `Web` to Runtime",
    );
}

#[test]
fn a_cycle_through_a_group_gives_its_path_and_no_bystander() {
    let mut graph = Graph::default();
    graph.add(Descriptor { collects: ROUTES, ..service("Web") }, &[], &[]);
    graph.add(service("Aardvark"), &["Web"], &[]).add(service("Abacus"), &[], &[]);
    graph.add(service("Auth"), &["Abacus", "Web"], &[]);
    graph.add(Descriptor { contributes: ROUTES, ..service("Shop") }, &[], &["Auth"]);
    refused(
        graph.plan(&[], &[]),
        "dependency cycle: Auth -> Web -> Shop -> Auth\n  note: `Web` collects `Route` from `Shop`\n  \
         help: a contributor starts before its collector",
    );
}

#[test]
fn a_cycle_of_plain_edges_does_not_speak_of_groups() {
    static AUTH: Descriptor =
        Descriptor { name: "Auth", depends_on: &[NodeRef::new(&WEB)], ..Descriptor::BLANK };
    static WEB: Descriptor =
        Descriptor { name: "Web", depends_on: &[NodeRef::new(&AUTH)], ..Descriptor::BLANK };
    refused(
        Plan::build(&[&AUTH, &WEB], &Selection::default()),
        "dependency cycle: Auth -> Web -> Auth\n  help: remove one of these edges",
    );
}
