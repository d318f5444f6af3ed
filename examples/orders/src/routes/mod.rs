//! Route groups. Each is one file with a function that contributes an `axum::Router`, and names its
//! own dependencies. `Transport` knows none of them.

mod orders;
mod recommendations;
