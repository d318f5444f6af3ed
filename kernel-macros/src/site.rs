//! Numbers the subsystems of a crate, because constant evaluation cannot compare addresses.
//!
//! rustc loads a macro once per crate and expands in a fixed order, so the numbers are reproducible.
//! Nothing but the compile-time checks reads them, and the plan repeats those checks.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering};

use proc_macro2::TokenStream;
use quote::quote;

/// The `Site` of the next subsystem.
pub(crate) fn next(name: &str) -> TokenStream {
    static NUMBER: AtomicUsize = AtomicUsize::new(1);
    static KRATE: OnceLock<u32> = OnceLock::new();

    let number = NUMBER.fetch_add(1, Ordering::Relaxed);
    let krate = KRATE.get_or_init(|| {
        let mut hasher = DefaultHasher::new();
        // The first subsystem's name tells crates apart where cargo's variables do not.
        name.hash(&mut hasher);
        for key in ["CARGO_PKG_NAME", "CARGO_PKG_VERSION", "CARGO_CRATE_NAME", "CARGO_BIN_NAME"] {
            std::env::var_os(key).hash(&mut hasher);
        }
        hasher.finish() as u32
    });
    quote!(__k::Site { krate: #krate, number: #number })
}
