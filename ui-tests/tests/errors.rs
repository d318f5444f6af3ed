//! Compiles each wiring mistake in `cases/`. `TRYBUILD=overwrite` renews the snapshots.
//!
//! This binary holds one test, because that test sets an environment variable.

use std::path::Path;
use std::process::Command;
use std::{env, fs};

/// The compiler that made the snapshots. Others word and lay out their errors differently.
const TOOLCHAIN: &str = "rustc 1.95.0 ";

#[test]
fn every_mistake_fails_to_compile() {
    let rustc = env::var_os("RUSTC").unwrap_or_else(|| "rustc".into());
    let version = Command::new(rustc).arg("--version").output().expect("rustc runs").stdout;
    if version.starts_with(TOOLCHAIN.as_bytes()) {
        trybuild::TestCases::new().compile_fail("tests/cases/*.rs");
        return;
    }

    // When it overwrites, trybuild accepts any errors but still rejects a case that compiles.
    let copies = Path::new(env!("CARGO_TARGET_TMPDIR")).join("cases");
    fs::create_dir_all(&copies).unwrap();
    // SAFETY: no other test runs in this process, so no other thread reads the environment.
    unsafe { env::set_var("TRYBUILD", "overwrite") };
    let cases = trybuild::TestCases::new();
    for case in ui_tests::cases() {
        let copy = copies.join(case.file_name().unwrap());
        fs::copy(&case, &copy).unwrap();
        cases.compile_fail(copy);
    }
}
