use std::sync::{Arc, OnceLock};

use kernel::Builder;
use kernel::prelude::*;

use crate::lifecycle;

struct Route(&'static str);

#[subsystem(phase = Services, contributes = [Route])]
struct Users;
lifecycle!(
    Users,
    |cx| {
        cx.contribute(Route("/users"));
        Self
    },
    |cx| {
        cx.contribute(Route("/users/me"));
        Ok(())
    }
);

#[subsystem(phase = Runtime, optional, contributes = [Route])]
struct Admin;
lifecycle!(Admin, |cx| {
    cx.contribute(Route("/admin"));
    Self
});

#[subsystem(phase = Runtime, optional, on_demand, contributes = [Route])]
struct Broken;
lifecycle!(Broken, |_| Self, |cx| {
    cx.contribute(Route("/broken"));
    anyhow::bail!("no templates")
});

#[subsystem(phase = Runtime, collects = [Route], name = "A router")]
#[derive(Providers)]
struct Router {
    #[provide]
    paths: Arc<OnceLock<Vec<&'static str>>>,
}
lifecycle!(Router, |_| Self { paths: Arc::default() }, |cx| {
    let paths = cx.collect::<Route>().into_iter().map(|route| route.0).collect();
    RouterContext::current().paths.set(paths).map_err(|_| anyhow::anyhow!("started twice"))
});

async fn paths(builder: Builder) -> Vec<&'static str> {
    let read = async { Ok(RouterContext::current().paths.get().unwrap().clone()) };
    builder.select::<Router>().run(read).await.unwrap()
}

#[tokio::test]
async fn selecting_the_collector_gathers_every_contribution_in_plan_order() {
    assert_eq!(paths(Kernel::builder()).await, ["/users", "/users/me", "/admin"]);
}

#[tokio::test]
async fn a_contributor_that_is_left_out_contributes_nothing() {
    assert_eq!(paths(Kernel::builder().without::<Admin>()).await, ["/users", "/users/me"]);
}

#[tokio::test]
async fn a_contributor_that_fails_contributes_nothing() {
    let builder = Kernel::builder().policy(FailurePolicy::Degrade).select::<Broken>();
    assert!(builder.plan().unwrap().subsystem("Broken").is_some());
    assert_eq!(paths(builder).await, ["/users", "/users/me", "/admin"]);
}

struct Job;

#[subsystem(phase = Services, collects = [Job])]
struct Scheduler;
lifecycle!(Scheduler, |_| Self);

#[subsystem(phase = Services, on_demand, depends_on = [Scheduler], contributes = [Job])]
struct Circular;
lifecycle!(Circular, |_| Self);

#[subsystem(phase = Runtime, on_demand, contributes = [Job])]
struct Late;
lifecycle!(Late, |_| Self);

#[test]
fn a_cycle_through_a_group_is_a_plan_error_with_its_path() {
    let error = Kernel::builder().select::<Circular>().plan().unwrap_err().to_string();
    assert!(error.contains("Circular -> Scheduler -> Circular"), "{error}");
}

#[test]
fn a_contributor_in_a_later_phase_is_a_plan_error_naming_both() {
    let builder = Kernel::builder().select::<Scheduler>().select::<Late>();
    let error = builder.plan().unwrap_err().to_string();
    for part in ["Scheduler", "Services", "Late", "Runtime", "Job"] {
        assert!(error.contains(part), "{error}");
    }
}
