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

/// The folder in which trybuild compiles `cases/`, so that the macros are built once for both.
fn target() -> PathBuf {
    Path::new(env!("CARGO_TARGET_TMPDIR")).with_file_name("tests").join("trybuild")
}

fn built(file: &str) -> PathBuf {
    target().join(env!("TARGET")).join("debug").join(file)
}

fn fixtures() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("fixtures")
}

fn cargo(arguments: &[&str]) -> Output {
    Command::new(env!("CARGO"))
        .args(arguments)
        .current_dir(fixtures())
        .env("CARGO_TARGET_DIR", target())
        // With a target named, the flags below do not reach the macros and build scripts.
        .env("CARGO_BUILD_TARGET", env!("TARGET"))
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
    Command::new(built("app")).args(arguments).output().expect("the app runs")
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
fn both_forms_and_an_interface_depend_on_each_other_across_crates() {
    let _turn = workspace();
    assert_eq!(succeed(app(&[], &["--greet"])), "hello in en\n");
}

#[test]
fn an_edge_behind_a_feature_exists_only_when_it_is_on() {
    let _turn = workspace();
    assert_eq!(succeed(app(&[], &[])), PLAN);
    let with_cache = succeed(app(&["--features", "cache"], &[]));
    assert!(with_cache.contains("Pages [\"Storage\", \"Cache\"]"), "{with_cache}");
}

#[cfg(target_os = "linux")]
#[test]
fn the_advice_for_a_subsystem_missing_from_a_static_library_works() {
    let _turn = workspace();
    // Unoptimized crates share instances of generics, which links them to each other by accident.
    let build = |rustc: &[&str]| {
        let optimized = ["embedded", "plugin"]
            .map(|name| format!("--config=profile.dev.package.{name}.opt-level=3"));
        let command = ["rustc", "--package", "embedded", &optimized[0], &optimized[1], "--"];
        succeed(cargo(&[&command, rustc].concat()));
    };
    let run = |linker: &[&str]| {
        let mut cc = Command::new("cc");
        cc.arg(fixtures().join("embedded/main.c")).args(linker).arg(built("libembedded.a"));
        cc.args(["-Wl,--no-whole-archive", "-lm", "-ldl", "-lpthread", "-o"])
            .arg(built("embedded"));
        succeed(cc.output().expect("cc runs"));
        succeed(Command::new(built("embedded")).output().expect("the program runs"))
    };
    let plan = "[\"Storage\", \"Pages\", \"Server\"]\n";

    build(&[]);
    let advice = run(&[]);
    assert!(advice.contains("`-Wl,--whole-archive`") && advice.contains("lto"), "{advice}");
    assert_eq!(run(&["-Wl,--whole-archive"]), plan);
    build(&["-Clto=fat"]);
    assert_eq!(run(&[]), plan);
}
