//! Tells the tests about the compiler, so that what cannot be compared counts as ignored.

use std::env;
use std::process::Command;

/// The compiler that made the snapshots. Others word and lay out their errors differently.
const TOOLCHAIN: &str = "rustc 1.95.0 ";

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    println!("cargo::rustc-env=TARGET={}", env::var("TARGET").unwrap());
    println!("cargo::rustc-check-cfg=cfg(other_toolchain)");
    let rustc = Command::new(env::var_os("RUSTC").unwrap()).arg("--version").output();
    if !rustc.unwrap().stdout.starts_with(TOOLCHAIN.as_bytes()) {
        println!("cargo::rustc-cfg=other_toolchain");
    }
}
