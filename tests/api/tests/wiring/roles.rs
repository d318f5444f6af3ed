//! `when` reaches the plan from either form.

use std::sync::Arc;

use kernel::Node;
use kernel::prelude::*;
use kernel_core::{Plan, Selection, Target};

use crate::lifecycle;

#[config(section = "role")]
#[derive(serde::Deserialize)]
struct Role {
    worker: bool,
}

impl Role {
    fn is_worker(&self) -> bool {
        self.worker
    }
}

struct Consumer;

#[subsystem(when = Role::is_worker)]
impl Consumer {
    fn new() -> Self {
        Self
    }
}

#[subsystem(phase = Services, when = |role: &Role| !role.worker)]
struct Frontend;
lifecycle!(Frontend, |_| Self);

#[test]
fn a_path_or_a_closure_decides_who_is_present() {
    let roots = [Consumer::DESCRIPTOR, Frontend::DESCRIPTOR].map(|node| Target::Node(node.get()));
    let selection = Selection { roots: roots.into(), ..Selection::default() };
    for (worker, present) in [(true, "Consumer"), (false, "Frontend")] {
        let plan =
            Plan::build_with_roles(&[], &selection, &mut |when| (when.holds)(&Role { worker }));
        assert!(plan.unwrap().subsystems().map(|subsystem| subsystem.name()).eq([present]));
    }
}

#[kernel::interface]
trait Sink: Send + Sync {}

#[config(section = "disk")]
#[derive(serde::Deserialize)]
struct DiskConfig {
    _path: String,
}

#[config(section = "flush")]
#[derive(serde::Deserialize)]
struct FlushConfig {
    _batch: u32,
}

#[subsystem(implements = [dyn Sink], when = Role::is_worker)]
struct Disk {
    #[inject]
    _config: Arc<DiskConfig>,
}

impl Sink for Disk {}

#[subsystem]
struct Flusher {
    #[inject]
    _sink: Arc<dyn Sink>,
    #[inject]
    _config: Arc<FlushConfig>,
}

fn relay() -> kernel::Builder {
    let configs = [Role::DESCRIPTOR, DiskConfig::DESCRIPTOR, FlushConfig::DESCRIPTOR];
    let nodes = configs.into_iter().chain([Disk::DESCRIPTOR, Flusher::DESCRIPTOR]);
    Kernel::builder().__catalogue(nodes.map(|node| node.get()).collect())
}

#[test]
fn a_fake_spares_the_configs_of_the_implementers_that_it_replaces() {
    struct Fake;
    impl Sink for Fake {}
    let faked = || relay().implement::<dyn Sink>(Arc::new(Fake));
    faked().set("flush._batch", 1).check().unwrap();
    let error = faked().check().unwrap_err().to_string();
    assert!(error.contains("flush._batch") && !error.contains("disk"), "{error}");
}

#[test]
fn a_mistake_in_a_roles_config_hides_no_other() {
    let error = relay().set("role.wroker", true).set("flush._batch", "many").check();
    let error = error.unwrap_err().to_string();
    for part in ["`role.worker`: missing", "did you mean `worker`", "`flush._batch`: expected"] {
        assert!(error.contains(part), "{error}");
    }
    assert!(!error.contains("disk"), "{error}");
}
