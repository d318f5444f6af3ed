//! What the compile-time cycle check needs to know about a node, besides its edges.
//!
//! Constant evaluation cannot compare addresses, so subsystems are numbered here. It is also a
//! thousand times slower than native code, so the search is first made here, by name, and rustc
//! repeats it only where that found a cycle or a name turns out to be an alias.
//!
//! That takes state which outlives one expansion. rustc loads a macro once per crate and expands in
//! a fixed order, but an editor may keep the state for ever or drop it at any time. So it is only a
//! hint about where to search: the tests below show that it cannot cause a false error, and the plan,
//! which never reads it, checks for cycles again.

use std::collections::HashMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::{LazyLock, Mutex, PoisonError};

use kernel_core::{Site, shortest_cycle};
use proc_macro2::TokenStream;
use quote::quote;
use syn::{GenericArgument, Type, TypeParamBound};

use crate::tokens;

/// The subsystems that this crate has declared so far.
#[derive(Default)]
struct Seen {
    krate: Option<u32>,
    count: usize,
    indices: HashMap<u32, usize>,
    /// Types of one name share their edges, which can only add cycles.
    edges: Vec<Vec<usize>>,
}

impl Seen {
    fn declare(&mut self, name: &str, targets: &[String]) -> Site {
        let name = hash_name(name);
        self.count += 1;
        let krate = *self.krate.get_or_insert_with(|| {
            let keys =
                ["CARGO_PKG_NAME", "CARGO_PKG_VERSION", "CARGO_CRATE_NAME", "CARGO_BIN_NAME"];
            // The first subsystem's name tells crates apart where cargo's variables do not.
            hash((name, keys.map(std::env::var_os)))
        });
        let targets: Vec<_> = targets.iter().map(|target| hash_name(target)).collect();
        let cleared = match self.closes_cycle(name, &targets) {
            true => u64::MAX,
            false => targets.into_iter().map(u64::from).sum(),
        };
        Site { krate, number: self.count, name, cleared }
    }

    fn index(&mut self, name: u32) -> usize {
        *self.indices.entry(name).or_insert_with(|| {
            self.edges.push(Vec::new());
            self.edges.len() - 1
        })
    }

    /// Adds edges from `name`, and returns whether it is then in a cycle.
    fn closes_cycle(&mut self, name: u32, targets: &[u32]) -> bool {
        let is_listed = self.indices.contains_key(&name) || targets.contains(&name);
        let start = self.index(name);
        let targets: Vec<_> = targets.iter().map(|&target| self.index(target)).collect();
        self.edges[start].extend(&targets);
        // An editor expands one item many times.
        self.edges[start].sort_unstable();
        self.edges[start].dedup();
        let leads_on = self.edges[start].iter().any(|&target| !self.edges[target].is_empty());
        is_listed && leads_on && !shortest_cycle(&self.edges, start).is_empty()
    }
}

fn hash(value: impl Hash) -> u32 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish() as u32
}

/// A constructor names the long-form `Foo` as `FooContext`, so the two count as one name.
fn hash_name(name: &str) -> u32 {
    hash(name.trim_start_matches("r#").trim_end_matches("Context"))
}

/// The name of the node that an edge of this type leads to, going by its spelling. A wrong guess
/// costs time and nothing else.
pub(crate) fn target_name(ty: &Type) -> Option<String> {
    match tokens::bare(ty) {
        Type::Reference(reference) => target_name(&reference.elem),
        Type::TraitObject(object) => object.bounds.iter().find_map(|bound| match bound {
            TypeParamBound::Trait(bound) => Some(bound.path.segments.last()?.ident.to_string()),
            _ => None,
        }),
        ty => {
            let (name, arguments) = tokens::last_segment(ty)?;
            let name = name.to_string();
            match (name.as_str(), &arguments[..]) {
                ("Arc" | "Wanted" | "NoProviders", [GenericArgument::Type(ty)]) => target_name(ty),
                ("Start" | "Collected" | "Keyed", [_]) | ("Handle" | "Spawner" | "KeyName", []) => {
                    None
                }
                _ => Some(name),
            }
        }
    }
}

/// The `Site` of a config, an input or an interface.
pub(crate) fn of_value(name: &str) -> TokenStream {
    let name = hash_name(name);
    quote!(__k::Site { name: #name, ..__k::Site::UNCHECKED })
}

/// The packed `Site` of the next subsystem.
pub(crate) fn of_subsystem<'a>(name: &str, edges: impl Iterator<Item = &'a Type>) -> u128 {
    static SEEN: LazyLock<Mutex<Seen>> = LazyLock::new(Mutex::default);
    let targets: Vec<_> = edges.filter_map(target_name).collect();
    SEEN.lock().unwrap_or_else(PoisonError::into_inner).declare(name, &targets).pack()
}

#[cfg(test)]
mod tests;
