//! Edges that only the plan can see: through interfaces, and through groups to a `restart` node.

use kernel_core::{Descriptor, Implements, Kind, NodeRef, Phase, Plan, PlanError, Selection, When};

use crate::plan::graph::{Graph, ROUTES, names, optional, selection, service, value};

static MAILER: Descriptor =
    Descriptor { name: "dyn Mailer", kind: Kind::Input, interface: true, ..Descriptor::BLANK };
static CLOCK: Descriptor =
    Descriptor { name: "dyn Clock", kind: Kind::Input, interface: true, ..Descriptor::BLANK };

fn implementing(interface: &'static Descriptor, node: Descriptor) -> Descriptor {
    let implements = vec![Implements { interface: NodeRef::new(interface), cast: |_, _| {} }];
    Descriptor { implements: implements.leak(), constructed: true, ..node }
}

fn mailer(name: &'static str) -> Descriptor {
    implementing(&MAILER, service(name))
}

fn on_demand(node: Descriptor) -> Descriptor {
    Descriptor { on_demand: true, ..node }
}

fn graph() -> Graph {
    let mut graph = Graph::default();
    graph.know(&MAILER).know(&CLOCK);
    graph
}

/// `Signup` needs a mailer.
fn signup_with(mailers: impl IntoIterator<Item = Descriptor>) -> Graph {
    let mut graph = graph();
    graph.add(Descriptor { constructed: true, ..service("Signup") }, &["dyn Mailer"], &[]);
    for mailer in mailers {
        graph.add(mailer, &[], &[]);
    }
    graph
}

fn error(plan: Result<Plan, PlanError>) -> String {
    plan.unwrap_err().to_string()
}

#[test]
fn the_implementer_starts_first_and_comes_with_a_selected_dependent() {
    for smtp in [mailer("Smtp"), on_demand(mailer("Smtp"))] {
        let plan = signup_with([smtp]).plan(&["Signup"], &[]).unwrap();
        assert_eq!(names(&plan), ["Smtp", "Signup"]);
        assert!(plan.subsystem("Signup").unwrap().depends_on().eq(["Smtp"]));
        assert_eq!(plan.inputs().count(), 0);
    }
}

#[test]
fn an_implementer_may_need_an_interface_itself() {
    let mut graph = signup_with([on_demand(implementing(&CLOCK, service("Wall")))]);
    graph.add(on_demand(mailer("Smtp")), &["dyn Clock"], &[]);
    assert_eq!(names(&graph.plan(&[], &[]).unwrap()), ["Wall", "Smtp", "Signup"]);
}

#[test]
fn no_implementer_is_an_error_that_names_who_needs_one() {
    let error = error(signup_with([]).plan(&[], &[]));
    assert!(error.starts_with("nothing implements `dyn Mailer`, which is needed by `Signup`\n"));
    assert!(error.contains("`implements = [dyn Mailer]`"), "{error}");
}

#[test]
fn two_implementers_are_an_error_that_names_both() {
    let both = "`dyn Mailer` has more than one implementer: `Log`, `Smtp`\n";
    let graph = signup_with([mailer("Smtp"), mailer("Log")]);
    for only in [&[][..], &["Signup"], &["Signup", "Smtp", "Log"]] {
        assert!(error(graph.plan(only, &[])).starts_with(both), "{only:?}");
    }

    // The second comes in only through the first.
    let mut graph = signup_with([on_demand(mailer("Log"))]);
    graph.add(mailer("Smtp"), &["Log"], &[]);
    assert!(error(graph.plan(&["Signup"], &[])).starts_with(both));
}

#[test]
fn implementers_of_an_interface_that_nobody_takes_do_not_clash() {
    let graph = signup_with([mailer("Smtp"), mailer("Log")]);
    assert_eq!(names(&graph.plan(&["Smtp", "Log"], &[]).unwrap()), ["Log", "Smtp"]);
}

#[test]
fn a_selected_implementer_wins_and_then_one_that_is_not_on_demand() {
    let graph = signup_with([mailer("Smtp"), on_demand(mailer("Log"))]);
    assert_eq!(names(&graph.plan(&["Signup", "Log"], &[]).unwrap()), ["Log", "Signup"]);
    assert_eq!(names(&graph.plan(&["Signup"], &[]).unwrap()), ["Smtp", "Signup"]);
}

#[test]
fn roles_choose_among_implementers() {
    let mut graph = signup_with([]);
    graph.add(value(Kind::Config, "Mail"), &[], &[]);
    let config = NodeRef::new(graph.get("Mail"));
    let when = |holds| Some(When { config, holds });
    graph.add(Descriptor { when: when(|mode| mode.is::<u8>()), ..mailer("Smtp") }, &[], &[]);
    graph.add(Descriptor { when: when(|mode| mode.is::<i8>()), ..mailer("Log") }, &[], &[]);
    let plan = |mode: &dyn std::any::Any| {
        let only = selection(&["Signup"], &[]);
        Plan::build_with_roles(&graph.catalogue, &only, &mut |when| (when.holds)(mode))
    };
    assert_eq!(names(&plan(&0u8).unwrap()), ["Smtp", "Signup"]);
    assert_eq!(names(&plan(&0i8).unwrap()), ["Log", "Signup"]);
    assert!(error(plan(&())).contains("note: `Smtp` would, but `Mail` switches it off"));
}

#[test]
fn a_supplied_interface_stands_in_for_its_implementers() {
    let graph = signup_with([mailer("Smtp"), mailer("Log")]);
    let supplied = Selection { replaced: vec![&MAILER], ..Selection::default() };
    let plan = Plan::build(&graph.catalogue, &supplied).unwrap();
    assert_eq!(names(&plan), ["Signup"]);
    assert!(plan.inputs().eq(["dyn Mailer"]));
}

#[test]
fn a_job_may_need_an_interface() {
    let job = Selection { needed: vec![&MAILER], for_job: true, ..Selection::default() };
    let plan = Plan::build(&signup_with([mailer("Smtp")]).catalogue, &job).unwrap();
    assert_eq!(plan.nodes()[plan.index_of(&MAILER).unwrap()].descriptor.name, "Smtp");
    assert!(error(Plan::build(&signup_with([]).catalogue, &job)).contains("needed by the job"));
}

#[test]
fn a_wanted_interface_may_have_no_implementer_but_not_two() {
    let mut graph = graph();
    graph.add(service("Audit"), &[], &["dyn Mailer"]);
    assert_eq!(names(&graph.plan(&[], &[]).unwrap()), ["Audit"]);
    graph.add(Descriptor { restart: true, ..implementing(&MAILER, optional("Smtp")) }, &[], &[]);
    assert_eq!(names(&graph.plan(&[], &[]).unwrap()), ["Smtp", "Audit"]);
    assert_eq!(names(&graph.plan(&[], &["Smtp"]).unwrap()), ["Audit"]);
    graph.add(mailer("Log"), &[], &[]);
    assert!(error(graph.plan(&[], &[])).contains("more than one implementer"));
    assert_eq!(names(&graph.plan(&[], &["Smtp"]).unwrap()), ["Log", "Audit"]);
}

#[test]
fn leaving_out_the_implementer_leaves_out_its_dependents() {
    let mut graph = graph();
    graph.add(service("Api"), &[], &[]).add(optional("Digest"), &["dyn Mailer"], &[]);
    graph.add(implementing(&MAILER, optional("Smtp")), &[], &[]);
    let plan = graph.plan(&[], &["Smtp"]).unwrap();
    assert_eq!(names(&plan), ["Api"]);
    assert_eq!(plan.left_out()[0].because_of(), Some("Smtp"));
}

#[test]
fn an_edge_through_an_interface_obeys_the_rules_of_any_other() {
    for (smtp, fault) in [
        (
            Descriptor { phase: Phase::Runtime, ..mailer("Smtp") },
            "`Signup` (Services) takes `dyn Mailer` from `Smtp`, which starts later (Runtime)\n",
        ),
        (
            Descriptor { optional: true, ..mailer("Smtp") },
            "`Signup` is mandatory but takes `dyn Mailer` from `Smtp`, which is optional\n",
        ),
        (
            Descriptor { restart: true, ..mailer("Smtp") },
            "`Signup` takes `dyn Mailer` from `Smtp`, which is `restart`, and would be left with a \
             dead value\n  help: add `restart` to `Signup`, or take a `kernel::Wanted<dyn Mailer>`",
        ),
    ] {
        let error = error(signup_with([smtp]).plan(&[], &[]));
        assert!(error.starts_with(fault), "{error}");
    }
}

#[test]
fn a_cycle_through_an_interface_shows_the_hidden_edge() {
    let mut graph = signup_with([]);
    graph.add(mailer("Smtp"), &["Signup"], &[]);
    let error = error(graph.plan(&[], &[]));
    let cycle = "dependency cycle: Signup -> Smtp -> Signup\n  \
                 note: `Signup` takes `dyn Mailer` from `Smtp`\n  help: remove one";
    assert!(error.starts_with(cycle), "{error}");
}

#[test]
fn only_a_restart_collector_may_collect_from_a_restart_contributor() {
    let plan = |restart| {
        let mut graph = graph();
        graph.add(Descriptor { restart: true, contributes: ROUTES, ..service("Users") }, &[], &[]);
        let server = Descriptor { restart, constructed: true, collects: ROUTES, ..service("Http") };
        graph.add(server, &[], &[]).plan(&[], &[])
    };
    assert_eq!(names(&plan(true).unwrap()), ["Users", "Http"]);
    let error = error(plan(false));
    assert!(
        error.starts_with("`Http` collects `Route` from `Users`, which is `restart`"),
        "{error}"
    );
    assert!(error.contains("add `restart` to `Http`, or contribute from"), "{error}");
}

#[test]
fn only_depending_on_a_constructor_defers_initialize() {
    let mut graph = graph();
    graph.add(Descriptor { constructed: true, contributes: ROUTES, ..service("Db") }, &[], &[]);
    graph.add(service("Direct"), &["Db"], &[]).add(service("Indirect"), &["Direct"], &[]);
    graph.add(service("Wants"), &[], &["Db"]);
    graph.add(Descriptor { collects: ROUTES, ..service("Collects") }, &[], &[]);
    let plan = graph.plan(&[], &[]).unwrap();
    let deferred = plan.subsystems().filter(|subsystem| subsystem.is_deferred());
    assert!(deferred.map(|subsystem| subsystem.name()).eq(["Direct", "Indirect"]));
    assert!(plan.to_string().contains("Direct    initialize deferred; depends on Db\n"), "{plan}");
}
