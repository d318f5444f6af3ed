//! What the compiler says about wiring mistakes.

use std::fs;
use std::path::{Path, PathBuf};

/// The source file of every mistake, by name. Its snapshot is the `.stderr` file beside it.
pub fn cases() -> Vec<PathBuf> {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/cases");
    let files = fs::read_dir(folder).expect("the cases exist").map(|entry| entry.unwrap().path());
    let mut cases: Vec<_> = files.filter(|file| file.extension() == Some("rs".as_ref())).collect();
    cases.sort();
    assert!(!cases.is_empty());
    cases
}
