//! What makes a graph that of one key.

use std::any::Any;
use std::sync::{Arc, Mutex};

use kernel_core::machine::Tasks;

use super::graph::Graph;
use crate::context::{Bindings, Value};
use crate::error::Failure;

/// The keys of one type, as the engine sees them.
pub(crate) trait KeySet: Any + Send + Sync {
    /// Something that the keys depend on has failed.
    fn cut_off(&self, tasks: Tasks);

    /// The kernel has begun to shut down.
    fn end(&self);

    /// Nothing is left to run the keys, whether or not their set has had its stop.
    fn abandon(&self);

    /// A check or a task of a key has a problem, or no longer has.
    fn set_problem(&self, key: &KeyOf, source: String, problem: Option<&str>);
}

/// The key of a graph, and the kernel that it is a part of.
pub(crate) struct KeyOf {
    pub(crate) kernel: Arc<Graph>,
    /// The plan index of its set there.
    pub(crate) set: usize,
    /// Its number in the set.
    pub(crate) number: usize,
    pub(crate) id: Value,
    /// The id on one line, and of bounded length, since it may come from a stranger.
    pub(crate) text: Arc<str>,
    /// The kernel's contexts that the key's subsystems see.
    pub(crate) outer: Bindings,
    /// The fatal ones, in order. They stay in their key, and out of the kernel's final error.
    pub(crate) failures: Mutex<Vec<Failure>>,
}
