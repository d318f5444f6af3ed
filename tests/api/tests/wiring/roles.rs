//! `when` reaches the plan from either form.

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
