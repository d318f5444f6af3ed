//! Plans in which routes would go unserved, or be served without their layers.

use axum::Router;
use kernel::http::{Layers, Web};
use kernel::prelude::*;
use kernel::{Builder, Collected, ErrorKind, Node};

macro_rules! contributors {
    ($($name:ident($($keys:tt)*) -> $value:ty;)*) => {$(
        struct $name;

        #[subsystem(unregistered, $($keys)*)]
        impl $name {
            fn new() -> Self {
                Self
            }

            #[contribute]
            fn give(&self) -> $value {
                Default::default()
            }
        }
    )*};
}

type AppRouter = Router<String>;

#[config(unregistered, section = "guard")]
#[derive(serde::Deserialize)]
struct GuardConfig {
    #[serde(default)]
    on: bool,
}

#[kernel::interface]
trait Policy: Send + Sync {}
impl Policy for Implementer {}

contributors! {
    Pages() -> Router;
    Stateless() -> AppRouter;
    Guard() -> Layers;
    Second() -> Layers;
    Asked(on_demand) -> Layers;
    Optional(optional) -> Layers;
    Role(when = |config: &GuardConfig| config.on) -> Layers;
    MaybeGuard() -> Option<Layers>;
    SharedGuard() -> std::sync::Arc<Layers>;
    ManyPages() -> Vec<Router>;
    Implementer(implements = [dyn Policy]) -> Layers;
}

/// A program that has only these subsystems.
macro_rules! program {
    ($($node:ty),*) => {
        Kernel::builder().__catalogue(vec![$(<$node as Node>::DESCRIPTOR.get()),*])
    };
}

#[track_caller]
fn assert_refused(builder: Builder, parts: &[&str]) {
    let error = builder.plan().unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Plan);
    assert!(parts.iter().all(|part| error.to_string().contains(part)), "{error}");
}

#[tokio::test]
async fn a_router_that_nothing_serves_fails_the_boot_with_the_cure() {
    let error = program!(Pages).boot().await.unwrap_err().to_string();
    assert!(error.contains("`Pages` contributes a `Router`, but nothing serves it"), "{error}");
    assert!(error.contains(".with::<kernel::http::Web>()"), "{error}");
    program!(Pages).with::<Web>().plan().unwrap();
}

#[test]
fn a_router_without_its_state_is_found_behind_an_alias() {
    let parts = ["`Stateless` contributes `AppRouter`", ".with_state(..)"];
    assert_refused(program!(Pages, Stateless).with::<Web>(), &parts);
    assert_refused(program!(Stateless).select::<Stateless>().select::<Web>(), &parts);
    assert_refused(program!(Stateless), &parts);
}

struct OwnServer;

#[subsystem(unregistered)]
impl OwnServer {
    fn new(_: Collected<Router>, _: Collected<AppRouter>) -> Self {
        Self
    }
}

#[tokio::test]
async fn a_selection_without_web_and_a_collector_of_ones_own_still_boot() {
    program!(Pages).select::<Pages>().run(async { Ok(()) }).await.unwrap();
    program!(Pages).with::<Web>().select_named("pages").run(async { Ok(()) }).await.unwrap();
    program!(Pages, Stateless, OwnServer).run(async { Ok(()) }).await.unwrap();
    program!(Pages, OwnServer).replace(OwnServer).run(async { Ok(()) }).await.unwrap();
}

#[test]
fn two_contributors_of_layers_are_both_named() {
    assert_refused(program!(Guard, Second).with::<Web>(), &["`Guard` and `Second`"]);
    assert_refused(program!(Guard).with::<Web>().with::<Asked>(), &["`Asked` and `Guard`"]);
}

#[test]
fn layers_that_could_be_absent_are_refused() {
    let optional = ["`Optional` contributes `Layers` but is `optional`"];
    assert_refused(program!(Optional).with::<Web>(), &optional);
    assert_refused(program!(Optional).with::<Web>().without::<Optional>(), &optional);
    for on in [false, true] {
        assert_refused(program!(Role).with::<Web>().set("guard.on", on), &["`Role`", "has `when`"]);
    }
}

#[test]
fn no_replacement_drops_the_layers_while_web_serves() {
    assert_refused(program!(Guard).with::<Web>().replace(Guard), &["`Guard`", "is replaced"]);
    let superseded =
        program!(Implementer).implement::<dyn Policy>(std::sync::Arc::new(Implementer));
    assert_refused(superseded.with::<Web>(), &["`Implementer`", "is replaced"]);
    program!(Guard, Pages).select::<Pages>().replace(Guard).plan().unwrap();
}

#[test]
fn a_selection_of_web_brings_the_layers_unless_they_are_on_demand() {
    let has = |builder: Builder, name| builder.plan().unwrap().subsystem(name).is_some();
    assert!(has(program!(Guard, Pages).select::<Web>(), "Guard"));
    assert!(!has(program!(Asked, Pages).select::<Web>(), "Asked"));
    assert!(has(program!(Asked, Pages).select::<Web>().with::<Asked>(), "Asked"));
}

#[test]
fn layers_or_routers_in_a_wrapper_are_refused_since_web_would_never_see_them() {
    let parts = ["`MaybeGuard` contributes `Option<Layers>`", "`Layers::new()`"];
    assert_refused(program!(MaybeGuard, Pages).with::<Web>(), &parts);
    assert_refused(program!(MaybeGuard, Pages).select::<Web>(), &parts);
    assert_refused(program!(SharedGuard, Pages).with::<Web>(), &["`SharedGuard`"]);
    let parts = ["`ManyPages` contributes `Vec<Router>`", "`Router::new()`"];
    assert_refused(program!(ManyPages).with::<Web>(), &parts);
    program!(MaybeGuard, Pages).select::<Pages>().plan().unwrap();
}

#[subsystem(unregistered)]
fn provided_pages() -> Router {
    Router::new()
}

#[subsystem(unregistered)]
fn provided_guard() -> kernel::Result<Layers> {
    Ok(Layers::new())
}

impl Policy for Router<u8> {}

#[subsystem(unregistered, implements = [dyn Policy])]
fn provided_policy() -> Router<u8> {
    Router::new()
}

#[kernel::contribute(unregistered)]
fn nested_pages(pages: Router) -> Router {
    Router::new().nest("/pages", pages)
}

#[test]
fn layers_or_a_router_that_are_provided_instead_of_contributed_are_refused() {
    let cure = "`#[kernel::contribute]`";
    assert_refused(program!(provided_pages).with::<Web>(), &["`provided_pages`", cure]);
    assert_refused(program!(provided_guard, Pages).with::<Web>(), &["`provided_guard`", cure]);
    assert_refused(program!(provided_guard, Pages).select::<Web>(), &["`provided_guard`", cure]);
    program!(provided_pages, nested_pages).with::<Web>().plan().unwrap();
    program!(provided_pages).select::<Web>().select::<provided_pages>().plan().unwrap();
    program!(provided_policy).with::<Web>().plan().unwrap();
    // With no server of ours, the program may serve it by hand.
    program!(provided_pages).plan().unwrap();
}

#[test]
fn a_server_of_ones_own_does_not_serve_the_routers_without_their_layers() {
    assert_refused(program!(Guard, Pages, OwnServer), &["`Guard`", "only `Web` applies"]);
}

#[test]
fn a_job_that_uses_a_contributor_needs_no_web() {
    if crate::alone::in_own_process(&[]) {
        let job = async |_: std::sync::Arc<Pages>| kernel::Result::<()>::Ok(());
        assert_eq!(program!(Pages).main_job(job), ExitCode::SUCCESS);
    }
}
