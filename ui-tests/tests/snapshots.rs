//! Holds the snapshots to the standard of a good error, and the manual to the snapshots.

use std::collections::BTreeSet;
use std::fs;

const MANUAL: &str = include_str!("../../docs/errors.md");

fn snapshots() -> impl Iterator<Item = (String, String)> {
    ui_tests::cases().into_iter().map(|case| {
        let snapshot = fs::read_to_string(case.with_extension("stderr")).unwrap();
        (case.file_name().unwrap().to_str().unwrap().to_owned(), snapshot)
    })
}

#[test]
fn each_mistake_is_one_short_error_in_the_users_file() {
    for (case, snapshot) in snapshots() {
        let is_headline = |line: &&str| line.starts_with("error") || line.starts_with("warning");
        assert_eq!(snapshot.lines().filter(is_headline).count(), 1, "{snapshot}");
        let place = snapshot.lines().find(|line| line.contains("--> ")).unwrap();
        assert!(place.contains(&case), "{snapshot}");
        assert!(snapshot.lines().count() <= 25, "{snapshot}");
    }
}

#[test]
fn the_manual_shows_only_snapshots() {
    let blocks = MANUAL.split("```text\n").skip(1).map(|rest| rest.split("```").next().unwrap());
    let shown: Vec<_> = blocks.collect();
    let actual: BTreeSet<_> = snapshots().map(|(_, snapshot)| snapshot).collect();
    assert!(!shown.is_empty());
    for block in shown {
        assert!(actual.contains(block), "docs/errors.md shows what no snapshot does:\n{block}");
    }
}
