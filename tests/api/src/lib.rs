//! Tests of kernel through its public API.

#[cfg(doctest)]
mod manual;

pub mod library;
