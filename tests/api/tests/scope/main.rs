//! Scopes, and the contexts that their children inherit.

#[macro_use]
mod both_runtimes;
mod context;
mod outcomes;
mod rules;
