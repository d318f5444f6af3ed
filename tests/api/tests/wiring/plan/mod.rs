//! The plan, on graphs that are made at run time.

mod edges;
mod errors;
mod graph;
mod interfaces;
mod model;
mod order;
mod selection;
