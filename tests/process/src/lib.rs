//! Tests of kernel programs as real processes.
