//! Benchmarks of kernel against its peers.
