//! A short way to write down a graph.

use std::collections::HashMap;

use kernel_core::{Descriptor, Group, Kind, NodeRef, Phase, Plan, PlanError, Selection, Target};

pub const GROUPS: &[Group] = &[Group::of::<u8>("Route"), Group::of::<u16>("Job")];
pub const ROUTES: &[Group] = GROUPS.split_at(1).0;

/// Nodes are added after those that they refer to.
#[derive(Default)]
pub struct Graph {
    pub catalogue: Vec<&'static Descriptor>,
    by_name: HashMap<&'static str, &'static Descriptor>,
}

pub fn service(name: &'static str) -> Descriptor {
    Descriptor { name, module: "app", phase: Phase::Services, ..Descriptor::BLANK }
}

pub fn optional(name: &'static str) -> Descriptor {
    Descriptor { optional: true, ..service(name) }
}

pub fn value(kind: Kind, name: &'static str) -> Descriptor {
    Descriptor { name, kind, ..Descriptor::BLANK }
}

impl Graph {
    pub fn add(&mut self, node: Descriptor, depends_on: &[&str], wants: &[&str]) -> &mut Self {
        let refer = |names: &[&str]| {
            &*names.iter().map(|name| NodeRef::new(self.get(name))).collect::<Vec<_>>().leak()
        };
        let node = Descriptor { depends_on: refer(depends_on), wants: refer(wants), ..node };
        let node = &*Box::leak(Box::new(node));
        self.catalogue.push(node);
        self.by_name.insert(node.name, node);
        self
    }

    /// Lets edges name a node that is not in the catalogue.
    pub fn know(&mut self, node: &'static Descriptor) -> &mut Self {
        self.by_name.insert(node.name, node);
        self
    }

    pub fn get(&self, name: &str) -> &'static Descriptor {
        self.by_name[name]
    }

    pub fn plan(&self, only: &[&str], without: &[&str]) -> Result<Plan, PlanError> {
        Plan::build(&self.catalogue, &selection(only, without))
    }
}

pub fn selection(only: &[&str], without: &[&str]) -> Selection {
    let named = |names: &[&str]| names.iter().map(|&name| Target::Named(name.into())).collect();
    Selection { roots: named(only), without: named(without), ..Selection::default() }
}

pub fn names(plan: &Plan) -> Vec<&'static str> {
    plan.subsystems().map(|subsystem| subsystem.name()).collect()
}
