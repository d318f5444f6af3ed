//! The size of the two wirings. `cargo fmt --check` keeps both files as rustfmt leaves them.

const OURS: &str = include_str!("../../src/bin/with-kernel.rs");
const BY_HAND: &str = include_str!("../../src/bin/by-hand.rs");

#[test]
fn ours_has_at_most_two_fifths_of_the_lines_and_the_comparison_gives_both_counts() {
    let page = include_str!("../../../../docs/comparison.md");
    let is_code = |line: &&str| !line.trim().is_empty() && !line.trim().starts_with("//");
    let all = |source: &str| source.lines().count();
    let code = |source: &str| source.lines().filter(is_code).count();
    for (label, [ours, by_hand]) in
        [("Lines", [OURS, BY_HAND].map(all)), ("Lines of code", [OURS, BY_HAND].map(code))]
    {
        assert!(ours * 5 <= by_hand * 2, "{label}: {ours} against {by_hand}");
        let percent = (100.0 * ours as f64 / by_hand as f64).round();
        let row = format!("| {label} | {ours} | {by_hand} | {percent}% |");
        assert!(page.contains(&row), "docs/comparison.md should say: {row}");
    }
}

#[test]
fn the_snippets_of_the_guide_are_the_tested_program() {
    let page = include_str!("../../../../docs/adopting.md");
    let blocks = page.split("```rust\n").skip(1).map(|rest| rest.split("```").next().unwrap());
    let mut shown: Vec<_> = blocks.flat_map(|block| block.trim_end().split("\n\n")).collect();
    // All but the imports.
    let mut items: Vec<_> = OURS.trim_end().split("\n\n").skip(1).collect();
    shown.sort_unstable();
    items.sort_unstable();
    assert_eq!(shown, items);
}
