//! Holds the public API equal to `kernel/public-api.txt`, so that every change to it is deliberate.
//!
//! After a deliberate change, run this test with `UPDATE_PUBLIC_API=1` and review the diff.

use std::collections::BTreeSet;
use std::fs::read_to_string;
use std::path::Path;
use std::process::Command;
use std::sync::LazyLock;

use kernel_adoption_tests::root;

fn items(package: &str) -> Vec<String> {
    // A folder of its own: `RUSTC_BOOTSTRAP` makes several dependencies build again.
    let target = Path::new(env!("CARGO_TARGET_TMPDIR")).join("public-api");
    let built = Command::new(env!("CARGO"))
        .args(["rustdoc", "--quiet", "--locked", "--lib", "--all-features", "--package", package])
        .arg("--target-dir")
        .arg(&target)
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

static API: LazyLock<Vec<String>> = LazyLock::new(|| {
    let mut api = items("kernel");
    // rustdoc lists a re-export from another crate, but not that item's members.
    let reexported: BTreeSet<String> = api
        .iter()
        .filter_map(|line| Some(line.strip_prefix("pub use kernel::")?.to_owned()))
        .collect();
    api.extend(items("kernel-core").into_iter().filter(|line| {
        let subject = line.rsplit(" for ").next().unwrap_or(line).split("kernel_core::").nth(1);
        let name = subject.and_then(|rest| rest.split(|c: char| !c.is_alphanumeric()).next());
        name.is_some_and(|name| reexported.contains(name))
    }));
    // All that these do not hide is there to be re-exported.
    api.extend(["kernel-config", "kernel-scope"].into_iter().flat_map(items));
    api
});

#[test]
#[cfg_attr(other_toolchain, ignore = "the listing was made with another compiler: see build.rs")]
fn the_public_api_is_the_listed_one() {
    let listing = root().join("kernel/public-api.txt");
    if std::env::var_os("UPDATE_PUBLIC_API").is_some() {
        std::fs::write(&listing, API.join("\n") + "\n").unwrap();
    }
    let listed = read_to_string(&listing).unwrap();
    let listed: BTreeSet<_> = listed.lines().collect();
    let actual: BTreeSet<_> = API.iter().map(String::as_str).collect();
    let gone: Vec<_> = listed.difference(&actual).collect();
    let new: Vec<_> = actual.difference(&listed).collect();
    assert!(gone.is_empty() && new.is_empty(), "gone: {gone:#?}\nnew: {new:#?}");
}
