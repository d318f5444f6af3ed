//! Tests of kernel through its public API.
