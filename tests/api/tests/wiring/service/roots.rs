//! Subsystems that are added with `with`, and roots that are selected and then lost.

use std::sync::Arc;

use kernel::FailurePolicy;
use kernel::prelude::*;

use super::service;
use crate::planned;

struct Broken;

#[subsystem(optional)]
impl Broken {
    fn new() -> kernel::Result<Self> {
        anyhow::bail!("no database")
    }
}

#[subsystem(optional)]
struct Mailroom {
    #[inject]
    _broken: Arc<Broken>,
}

struct Sound;

#[subsystem(optional, restart)]
impl Sound {
    fn new() -> Self {
        Self
    }
}

struct Profiler;

#[subsystem(on_demand)]
impl Profiler {
    fn new() -> Self {
        Self
    }
}

#[test]
fn with_adds_to_the_default_plan_and_not_to_a_selection() {
    let builder = || registry!(Kernel::builder(); Sound, Profiler);
    assert_eq!(planned(&builder()), ["Sound"]);
    assert_eq!(planned(&builder().with::<Profiler>().with::<Profiler>()), ["Profiler", "Sound"]);
    assert_eq!(planned(&builder().with::<Profiler>().select::<Sound>()), ["Sound"]);
}

#[tokio::test]
async fn in_a_service_a_root_that_is_selected_by_name_is_mandatory() {
    let builder = || registry!(service(&[]); Mailroom, Sound);
    assert!(builder().boot().await.unwrap().handle().health().is_ready());
    let error = builder().select_named("mailroom").select_named("sound").boot().await.unwrap_err();
    assert_eq!(error.failures()[0].subsystem(), "Broken");
}

#[tokio::test]
async fn a_kernel_that_has_lost_every_selected_root_is_not_ready() {
    let builder = || registry!(Kernel::builder(); Mailroom, Sound).policy(FailurePolicy::Degrade);
    let app = builder().select_named("Mailroom").boot().await.unwrap();
    let health = app.handle().health();
    assert!(health.is_live() && !health.is_ready(), "{health}");

    let app = builder().select_named("Mailroom").select::<Sound>().boot().await.unwrap();
    let handle = app.handle();
    assert!(handle.health().is_ready());
    handle.stop::<Sound>().await.unwrap();
    assert!(!handle.health().is_ready());
    handle.start::<Sound>().await.unwrap();
    assert!(handle.health().is_ready());
}
