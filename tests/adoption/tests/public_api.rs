//! Holds the public API equal to `public-api.txt`, so that every change to it is deliberate.
//!
//! After such a change, run this test with `UPDATE_PUBLIC_API=1` and review the diff.

use std::collections::BTreeSet;
use std::path::Path;
use std::process::Command;

use kernel_adoption_tests::root;

/// rustdoc's JSON is unstable, so the listing holds only for the toolchain that made it.
const TOOLCHAIN: &str = "cargo 1.95.";

fn items(package: &str, target: &Path) -> Vec<String> {
    let built = Command::new(env!("CARGO"))
        .args(["rustdoc", "--quiet", "--locked", "--lib", "--all-features", "--package", package])
        .arg("--target-dir")
        .arg(target)
        .args(["--", "-Zunstable-options", "--output-format=json"])
        .env("RUSTC_BOOTSTRAP", package.replace('-', "_"))
        .current_dir(root())
        .status();
    assert!(built.unwrap().success(), "rustdoc failed for {package}");
    let json = target.join("doc").join(package.replace('-', "_")).with_extension("json");
    let api = public_api::Builder::from_rustdoc_json(json).omit_blanket_impls(true).build();
    let lines = api.unwrap().items().map(ToString::to_string).collect::<Vec<_>>();
    // Of the auto traits, users rely on `Send` and `Sync`.
    let noise = ["Freeze for", "UnwindSafe for", "Unpin for", "StructuralPartialEq for"];
    lines.into_iter().filter(|line| !noise.iter().any(|text| line.contains(text))).collect()
}

#[test]
fn the_public_api_is_the_listed_one() {
    let version = Command::new(env!("CARGO")).arg("--version").output().unwrap().stdout;
    if !version.starts_with(TOOLCHAIN.as_bytes()) {
        return eprintln!("not compared: the listing was made with {TOOLCHAIN}x");
    }
    let target = Path::new(env!("CARGO_TARGET_TMPDIR")).join("public-api");
    let mut actual = items("kernel", &target);

    // rustdoc lists a re-export from another crate, but not that item's members.
    let reexported: BTreeSet<String> = actual
        .iter()
        .filter_map(|line| Some(line.strip_prefix("pub use kernel::")?.to_owned()))
        .collect();
    actual.extend(items("kernel-core", &target).into_iter().filter(|line| {
        let subject = line.rsplit(" for ").next().unwrap_or(line).split("kernel_core::").nth(1);
        let name = subject.and_then(|rest| rest.split(|c: char| !c.is_alphanumeric()).next());
        name.is_some_and(|name| reexported.contains(name))
    }));

    let listing = root().join("kernel/public-api.txt");
    if std::env::var_os("UPDATE_PUBLIC_API").is_some() {
        std::fs::write(&listing, actual.join("\n") + "\n").unwrap();
    }
    let listed = std::fs::read_to_string(&listing).unwrap();
    let listed: BTreeSet<_> = listed.lines().collect();
    let actual: BTreeSet<_> = actual.iter().map(String::as_str).collect();
    let gone: Vec<_> = listed.difference(&actual).collect();
    let new: Vec<_> = actual.difference(&listed).collect();
    assert!(gone.is_empty() && new.is_empty(), "gone: {gone:#?}\nnew: {new:#?}");
}
