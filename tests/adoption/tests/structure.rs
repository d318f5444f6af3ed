//! The shape of the source and of the manual.

use std::collections::BTreeSet;
use std::fs::{create_dir_all, read_to_string};

use kernel_adoption_tests::imports::{Source, sources};
use kernel_adoption_tests::{files, root};

/// Lowest first. A module may name only those before it, which also rules out a cycle.
const MODULES: &[&str] = &[
    "unwind", "context", "scope", "policy", "error", "event", "config", "health", "report", "boot",
    "inject", "hooks", "glue", "cli", "http", "metrics", "service", "systemd", "testing", "watch",
];

/// Modules that may name any of their siblings: lists of re-exports, and tests.
const ON_TOP: &[&str] = &["attributes", "prelude", "private", "loom_models", "tests"];

/// The names in the line "Rooms, lowest first: `a`, `b`." of a module, if it has one.
fn rooms(module: &Source) -> Option<Vec<&str>> {
    let list = module.text.split_once(" Rooms, lowest first:")?.1.split('.').next()?;
    Some(list.split('`').skip(1).step_by(2).collect())
}

/// What is wrong with `parts`, lowest first, as the order of the modules directly below `parent`.
fn order_problems(sources: &[Source], parent: &[String], parts: &[&str]) -> Vec<String> {
    let part = |path: &[String]| path.strip_prefix(parent)?.first().cloned();
    let rank = |name: &str| parts.iter().position(|part| *part == name);
    let mut problems = BTreeSet::new();
    let mut unseen: BTreeSet<_> = parts.iter().copied().collect();
    for source in sources {
        let Some(own) = part(&source.module) else { continue };
        unseen.remove(own.as_str());
        let Some(own_rank) = rank(&own) else {
            if !ON_TOP.contains(&own.as_str()) {
                problems.insert(format!("`{own}` has no place among {parts:?}"));
            }
            continue;
        };
        for name in &source.names {
            if part(name).and_then(|other| rank(&other)) > Some(own_rank) {
                problems.insert(format!("{} uses {}", source.file.display(), name.join("::")));
            }
        }
    }
    problems.extend(unseen.iter().map(|name| format!("`{name}` is listed, but is no module")));
    problems.into_iter().collect()
}

fn room_problems(sources: &[Source]) -> Vec<String> {
    let with_rooms = sources.iter().filter_map(|parent| Some((parent, rooms(parent)?)));
    with_rooms.flat_map(|(parent, rooms)| order_problems(sources, &parent.module, &rooms)).collect()
}

#[test]
fn no_module_imports_a_higher_one() {
    let problems = order_problems(&sources(&root().join("kernel/src")), &[], MODULES);
    assert!(problems.is_empty(), "{problems:#?}");
}

#[test]
fn no_room_imports_a_higher_one() {
    let crates = ["kernel", "kernel-core", "kernel-macros"];
    let crates = crates.map(|name| sources(&root().join(name).join("src")));
    for name in ["boot", "report"] {
        let module = crates[0].iter().find(|source| source.module == [name]).unwrap();
        assert!(rooms(module).is_some(), "`{name}` does not list its rooms");
    }
    let problems: Vec<_> = crates.iter().flat_map(|sources| room_problems(sources)).collect();
    assert!(problems.is_empty(), "{problems:#?}");
}

#[test]
fn an_import_from_a_higher_room_is_found_however_it_is_written() {
    let folder = tempfile::tempdir().unwrap();
    let write = |name: &str, text: &str| {
        let file = folder.path().join(name);
        create_dir_all(file.parent().unwrap()).unwrap();
        std::fs::write(file, text).unwrap();
    };
    let problems_of = |code| {
        write("house/cellar/shelf.rs", code);
        room_problems(&sources(folder.path()))
    };
    write("lib.rs", "pub use house::{Lamp as Light, Wine};");
    let house = "//! Rooms, lowest first: `cellar`, `attic`.\npub use {attic::Lamp, cellar::Wine};";
    write("house/mod.rs", house);
    write("house/attic.rs", "use crate::house::cellar::Wine;");

    for code in [
        "use crate::house::attic::Lamp;",
        "use crate::house::{cellar::Wine, attic::{self}};",
        "use crate::house::attic::*;",
        "use super::super::attic::Lamp;",
        "use crate::house::Lamp;",
        "fn f() { select! { _ = crate::Light::on() => {} } }",
        "mod tests { use super::super::super::Lamp; }",
    ] {
        let problems = problems_of(code);
        assert!(problems.len() == 1 && problems[0].contains("uses house::attic"), "{code}");
    }
    let harmless = "/// [`crate::Light`]\npub(in crate::house) fn f(_: crate::Wine) {}";
    assert_eq!(problems_of(harmless), [""; 0]);

    write("house/shed.rs", "");
    assert!(problems_of("")[0].starts_with("`shed` has no place"));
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
