//! The shape of the manual.

use std::fs::read_to_string;

use kernel_adoption_tests::{files, root};

#[test]
fn every_page_with_rust_in_it_is_a_doctest() {
    let doctests = read_to_string(root().join("tests/api/src/manual.rs")).unwrap();
    for page in files(&root().join("docs"), "md") {
        let text = read_to_string(&page).unwrap();
        let name = page.file_name().unwrap().to_str().unwrap();
        assert!(!text.contains("```rust,ignore"), "{name} has a snippet that is not compiled");
        // The snippets of each of these are one program, and a test compares them with it.
        if text.contains("```rust") && !["adopting.md", "tutorial.md"].contains(&name) {
            assert!(doctests.contains(name), "add {name} to tests/api/src/manual.rs");
        }
    }
}

#[test]
fn every_relative_link_leads_somewhere() {
    for page in files(&root().join("docs"), "md").into_iter().chain([root().join("README.md")]) {
        let text = read_to_string(&page).unwrap();
        let prose: String = text.split("```").step_by(2).collect();
        for link in prose.split("](").skip(1).filter_map(|rest| rest.split([')', '#']).next()) {
            let leads = link.contains("://") || page.parent().unwrap().join(link).exists();
            assert!(leads, "{} links to {link}", page.display());
        }
    }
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
