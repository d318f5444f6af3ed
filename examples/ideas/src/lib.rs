//! Small examples of kernel, one idea each.
