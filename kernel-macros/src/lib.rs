//! Attribute and derive macros for the kernel framework.
