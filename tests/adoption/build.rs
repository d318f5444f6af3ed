//! Lets the tests that hold for one compiler alone count as ignored on the others.

use std::process::Command;

/// rustdoc's JSON is unstable, so the listings hold only for the toolchain that made them.
const TOOLCHAIN: &str = "rustc 1.95.";

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    println!("cargo::rustc-check-cfg=cfg(other_toolchain)");
    let rustc = Command::new(std::env::var_os("RUSTC").unwrap()).arg("--version").output();
    if !rustc.unwrap().stdout.starts_with(TOOLCHAIN.as_bytes()) {
        println!("cargo::rustc-cfg=other_toolchain");
    }
}
