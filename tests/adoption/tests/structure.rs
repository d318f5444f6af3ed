//! The shape of the source and of the manual.

use std::collections::BTreeSet;
use std::fs::read_to_string;

use kernel_adoption_tests::{files, root};

/// Lowest first. A module may name only those before it, which also rules out a cycle.
const MODULES: &[&str] = &[
    "unwind", "context", "scope", "policy", "error", "event", "config", "health", "report", "boot",
    "glue", "cli", "http", "metrics", "systemd", "testing", "watch",
];

/// What `crate::Name` stands for, where the root re-exports it from a module.
fn home(name: &str) -> &str {
    match name {
        "App" | "Builder" | "Handle" | "Init" | "Kernel" | "Lifecycle" | "Restart" | "Spawner"
        | "Start" | "Stop" => "boot",
        "Cause" | "ErrorKind" | "Failure" | "KernelError" | "Stage" => "error",
        "FailurePolicy" | "Schedule" => "policy",
        module => module,
    }
}

/// The first segment of each path that starts with `crate::`, outside comments.
fn crate_paths(source: &str) -> BTreeSet<String> {
    let code: String = source.lines().filter(|line| !line.trim_start().starts_with("//")).collect();
    let word = |text: &str| -> String {
        text.trim_start().chars().take_while(|&c| c.is_alphanumeric() || c == '_').collect()
    };
    let paths = code.split("crate::").skip(1).flat_map(|rest| match rest.strip_prefix('{') {
        Some(list) => list.split(';').next().unwrap_or(list).split(',').map(word).collect(),
        None => vec![word(rest)],
    });
    paths.collect()
}

#[test]
fn no_module_imports_a_higher_one() {
    let source = root().join("kernel/src");
    let mut upward = Vec::new();
    for file in files(&source, "rs") {
        let top = file.strip_prefix(&source).unwrap().iter().next().unwrap().to_str().unwrap();
        let module = top.trim_end_matches(".rs");
        if ["lib", "prelude", "private"].contains(&module) {
            continue;
        }
        let rank = MODULES.iter().position(|known| *known == module);
        let rank = rank.unwrap_or_else(|| panic!("give `{module}` a place in MODULES"));
        for name in crate_paths(&read_to_string(&file).unwrap()) {
            if MODULES[rank + 1..].contains(&home(&name)) {
                upward.push(format!("{} uses crate::{name}", file.display()));
            }
        }
    }
    assert!(upward.is_empty(), "{upward:#?}");
}

#[test]
fn every_page_with_rust_in_it_is_a_doctest() {
    let doctests = read_to_string(root().join("tests/api/src/manual.rs")).unwrap();
    for page in files(&root().join("docs"), "md") {
        let text = read_to_string(&page).unwrap();
        let name = page.file_name().unwrap().to_str().unwrap();
        assert!(!text.contains("```rust,ignore"), "{name} has a snippet that is not compiled");
        // The tutorial's snippets are one program, which `outside.sh` builds and tests.
        if text.contains("```rust") && name != "tutorial.md" {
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
fn the_readme_shows_a_real_compile_error() {
    let readme = read_to_string(root().join("README.md")).unwrap();
    let shown = readme.split("```text\n").nth(1).unwrap().split("```").next().unwrap();
    let snapshot = read_to_string(root().join("ui-tests/tests/cases/of_with_no.stderr")).unwrap();
    assert!(shown.starts_with("error") && snapshot.starts_with(shown), "{snapshot}");
}
