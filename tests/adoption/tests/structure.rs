//! The shape of the manual.

use std::fs::read_to_string;
use std::path::{Path, PathBuf};

use kernel_adoption_tests::{files, root};

fn pages() -> impl Iterator<Item = PathBuf> {
    files(&root().join("docs"), "md").into_iter().chain([root().join("README.md")])
}

fn prose(page: &Path) -> String {
    read_to_string(page).unwrap().split("```").step_by(2).collect()
}

fn has_heading(page: &Path, anchor: &str) -> bool {
    prose(page).lines().filter(|line| line.starts_with('#')).any(|heading| {
        let words = heading.trim_start_matches(['#', ' ']).to_lowercase().replace(' ', "-");
        words.replace(|c: char| !c.is_alphanumeric() && !"-_".contains(c), "") == anchor
    })
}

#[test]
fn every_page_with_rust_in_it_is_a_doctest() {
    let doctests = read_to_string(root().join("tests/api/src/manual.rs")).unwrap();
    for page in files(&root().join("docs"), "md") {
        let text = read_to_string(&page).unwrap();
        let name = page.file_name().unwrap().to_str().unwrap();
        // The snippets of each of these are one program, and a test compares them with it.
        if text.contains("```rust") && !["adopting.md", "tutorial.md"].contains(&name) {
            assert!(doctests.contains(name), "add {name} to tests/api/src/manual.rs");
        }
    }
}

/// For a snippet that needs a crate which this workspace does not build. `// ..` marks a gap.
#[test]
fn a_snippet_that_is_no_doctest_is_an_excerpt_of_an_example() {
    for page in pages() {
        let text = read_to_string(&page).unwrap();
        for (at, fence) in text.match_indices("```rust,ignore\n") {
            let above = text[..at].lines().last().unwrap();
            let source = above.strip_prefix("<!-- From ").and_then(|it| it.strip_suffix(" -->"));
            let source = source.unwrap_or_else(|| panic!("{page:?} has an unchecked snippet"));
            let example = read_to_string(root().join(source)).unwrap();
            let snippet = text[at + fence.len()..].split("```").next().unwrap();
            for part in snippet.split("    // ..\n") {
                assert!(example.contains(part), "{source} lacks:\n{part}");
            }
        }
    }
}

#[test]
fn every_relative_link_leads_somewhere() {
    let mut broken = Vec::new();
    for page in pages() {
        let text = prose(&page);
        let links = text.split("](").skip(1).filter_map(|rest| rest.split(')').next());
        for link in links.filter(|link| !link.contains("://")) {
            let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() { page.clone() } else { page.with_file_name(file) };
            if !target.exists() || !(anchor.is_empty() || has_heading(&target, anchor)) {
                broken.push(format!("{} links to {link}", page.display()));
            }
        }
    }
    assert!(broken.is_empty(), "{broken:#?}");
}

#[test]
fn the_readme_opens_with_the_service_of_the_tutorial() {
    let readme = read_to_string(root().join("README.md")).unwrap();
    let shown = readme.split("```rust,no_run\n").nth(1).unwrap().split("```").next().unwrap();
    assert_eq!(shown, read_to_string(root().join("examples/visits/src/main.rs")).unwrap());
}

#[test]
fn the_readme_shows_a_real_compile_error() {
    let readme = read_to_string(root().join("README.md")).unwrap();
    let shown = readme.split("```text\n").nth(1).unwrap().split("```").next().unwrap();
    let snapshot =
        read_to_string(root().join("ui-tests/tests/cases/restart_not_followed.stderr")).unwrap();
    assert!(shown.starts_with("error") && snapshot.starts_with(shown), "{snapshot}");
}
