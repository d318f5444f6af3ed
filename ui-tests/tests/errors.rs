//! Compiles each wiring mistake in `cases/`. `TRYBUILD=overwrite` renews the snapshots.
//!
//! Only one test of this binary runs, because the second sets an environment variable.

#[test]
#[cfg_attr(other_toolchain, ignore = "the snapshots were made with another compiler: see build.rs")]
fn every_mistake_gives_its_snapshot() {
    trybuild::TestCases::new().compile_fail("tests/cases/*.rs");
}

#[cfg(other_toolchain)]
#[test]
fn every_mistake_fails_to_compile() {
    use std::path::Path;
    use std::{env, fs};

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
