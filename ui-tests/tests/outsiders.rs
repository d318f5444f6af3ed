//! Builds the crates in `fixtures/` as a user's would be: in their own workspace, on a fresh lock.

use std::path::{Path, PathBuf};
use std::process::{Command, Output};
use std::sync::{Mutex, MutexGuard, Once, PoisonError};

const PLAN: &str = "Storage []\nPages [\"Storage\"]\nServer [\"Pages\"]\n";

/// The builds share one directory, and so one `app` binary and one copy of the dependencies.
fn workspace() -> MutexGuard<'static, ()> {
    static TURN: Mutex<()> = Mutex::new(());
    static LOCKED: Once = Once::new();
    let turn = TURN.lock().unwrap_or_else(PoisonError::into_inner);
    LOCKED.call_once(|| {
        if !cargo(&["generate-lockfile"]).status.success() {
            succeed(cargo(&["generate-lockfile", "--offline"]));
        }
    });
    turn
}

fn target() -> PathBuf {
    Path::new(env!("CARGO_TARGET_TMPDIR")).join("fixtures")
}

fn cargo(arguments: &[&str]) -> Output {
    Command::new(env!("CARGO"))
        .args(arguments)
        .current_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("fixtures"))
        .env("CARGO_TARGET_DIR", target())
        // Lets the link-time optimizer use the same dependencies as the other builds.
        .env("CARGO_ENCODED_RUSTFLAGS", "-Cembed-bitcode=yes")
        .output()
        .expect("cargo runs")
}

#[track_caller]
fn succeed(output: Output) -> String {
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

fn app(build: &[&str], arguments: &[&str]) -> Output {
    succeed(cargo(&[&["rustc", "--package", "app"], build].concat()));
    Command::new(target().join("debug/app")).args(arguments).output().expect("the app runs")
}

#[test]
fn generated_code_passes_the_strictest_lints() {
    let _turn = workspace();
    let tool = if cargo(&["clippy", "--version"]).status.success() { "clippy" } else { "check" };
    succeed(cargo(&[tool, "--workspace"]));
    succeed(cargo(&[tool, "--workspace", "--all-features"]));
}

#[test]
fn private_subsystems_of_another_crate_give_one_plan_however_the_program_is_optimized() {
    let _turn = workspace();
    // The release profile's settings, for the crates that declare subsystems. The profile itself
    // would build tokio twice more.
    let release = ["app", "plugin", "unnamed"].map(|name| {
        ["opt-level=3", "debug-assertions=false", "overflow-checks=false"]
            .map(|setting| format!("--config=profile.dev.package.{name}.{setting}"))
    });
    let release: Vec<_> = release.as_flattened().iter().map(String::as_str).collect();
    let fat_lto = [&release[..], &["--", "-Clto=fat", "-Ccodegen-units=1"]].concat();
    for build in [&[], &release[..], &fat_lto[..]] {
        assert_eq!(succeed(app(build, &[])), PLAN, "built with {build:?}");
    }
}

#[test]
fn a_crate_named_only_in_the_manifest_is_caught_by_expecting_its_subsystem() {
    let _turn = workspace();
    assert_eq!(succeed(app(&[], &["Pages"])), PLAN);
    let output = app(&[], &["Forgotten"]);
    let error = String::from_utf8_lossy(&output.stderr);
    assert!(!output.status.success());
    assert!(error.contains("`Forgotten`") && error.contains("as _;"), "{error}");
}

#[test]
fn an_edge_behind_a_feature_exists_only_when_it_is_on() {
    let _turn = workspace();
    assert_eq!(succeed(app(&[], &[])), PLAN);
    let with_cache = succeed(app(&["--features", "cache"], &[]));
    assert!(with_cache.contains("Pages [\"Storage\", \"Cache\"]"), "{with_cache}");
}
