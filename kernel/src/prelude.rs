//! The names that nearly every service uses: `use kernel::prelude::*;`.
