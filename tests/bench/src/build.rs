//! Clean debug builds: the default features, and the tutorial's service against its twin by hand.

use std::path::Path;
use std::process::Command;
use std::time::Instant;
use std::{env, fs};

use anyhow::{Context as _, Result, ensure};

use crate::measure::Samples;
use crate::table;

/// One round, as each build takes up to a minute.
pub fn run() -> Result<()> {
    let by_hand = build("visits-by-hand")?;
    for (work, package) in [
        ("Clean build of the default features", "kernel"),
        ("Clean build of the tutorial: `service` and `http`", "visits"),
    ] {
        table::ratio((work, ""), &build(package)?, ("the tutorial by hand", &by_hand), &[]);
    }
    Ok(())
}

fn build(package: &str) -> Result<Samples> {
    let repository = Path::new(env!("CARGO_MANIFEST_DIR")).join("../..");
    let target = format!("target/build-bench-{}", std::process::id());
    let began = Instant::now();
    let output = Command::new(env::var_os("CARGO").unwrap_or("cargo".into()))
        .args(["build", "--locked", "--target-dir", &target, "--package", package])
        // A compiler cache would make it no clean build.
        .env("RUSTC_WRAPPER", "")
        // As for a user, since cargo compiles no dependency from git or a registry incrementally.
        .env("CARGO_INCREMENTAL", "0")
        .current_dir(&repository)
        .output()
        .context("cannot run cargo")?;
    let elapsed = began.elapsed().as_secs_f64();
    let log = String::from_utf8_lossy(&output.stderr);
    ensure!(output.status.success(), "`{package}` does not compile:\n{log}");
    fs::remove_dir_all(repository.join(target))?;
    Ok(Samples(vec![elapsed]))
}
