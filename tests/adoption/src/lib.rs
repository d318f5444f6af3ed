//! Where the checks find the repository.

use std::path::{Path, PathBuf};

/// The root of the workspace.
pub fn root() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).ancestors().nth(2).expect("two folders down").into()
}

/// Every file with this extension at or below `path`, sorted.
pub fn files(path: &Path, extension: &str) -> Vec<PathBuf> {
    let Ok(entries) = path.read_dir() else {
        let matches = path.extension().is_some_and(|found| found == extension);
        return matches.then(|| path.to_owned()).into_iter().collect();
    };
    let below =
        |entry: std::io::Result<std::fs::DirEntry>| files(&entry.unwrap().path(), extension);
    let mut found: Vec<_> = entries.flat_map(below).collect();
    found.sort();
    found
}
