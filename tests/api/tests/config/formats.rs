//! YAML and JSON files, as people write them.

use std::collections::BTreeMap;
use std::time::Duration;

use kernel::Builder;
use kernel::prelude::*;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::support::*;

#[config(section = "site", on_demand)]
#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
#[serde(default)]
struct Site {
    name: String,
    port: u16,
    ratio: f64,
    open: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    note: Option<String>,
    tags: Vec<String>,
    limits: BTreeMap<String, i64>,
    #[serde(skip_serializing)]
    wait: Duration,
    mode: Mode,
}

#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
enum Mode {
    #[default]
    Off,
    Tcp {
        port: u16,
    },
}

#[config(section = "flat_site", on_demand)]
#[derive(Deserialize)]
struct Flat {
    #[serde(flatten)]
    site: Site,
}

#[config(section = "maybe_site", on_demand)]
#[derive(Deserialize)]
struct Maybe {
    #[serde(flatten)]
    site: Option<Site>,
}

#[config(section = "free", on_demand)]
#[derive(Deserialize)]
struct Free(Value);

fn file<C: kernel::Node>(dir: &Dir, name: &str, text: impl AsRef<[u8]>) -> Builder {
    only::<C>(&[]).config_file(dir.write(name, text)).strict_config()
}

/// Asserts the config where serde knows the types, and where it buffers the values.
#[track_caller]
fn reads(name: &str, text: &str, expected: &Site) {
    let dir = Dir::new();
    assert_eq!(*load_now::<Site>(file::<Site>(&dir, name, text)), *expected, "{text}");
    let flat = file::<Flat>(&dir, name, text).section::<Flat>("site");
    assert_eq!(load_now::<Flat>(flat).site, *expected, "flattened: {text}");
    let maybe = file::<Maybe>(&dir, name, text).section::<Maybe>("site");
    assert_eq!(load_now::<Maybe>(maybe).site.as_ref(), Some(expected), "in an option: {text}");
}

#[test]
fn a_plain_scalar_is_read_by_its_fields_type() {
    for word in
        ["no", "007", "1.10", "1e3", "true", "0x1F", "2024-01-02", "1_000", "a, b", "12:30", ".inf"]
    {
        let text =
            format!("site:\n  name: {word}\n  note: {word}\n  tags:\n  - {word}\n  port: 80");
        let (name, tags) = (word.to_owned(), vec![word.to_owned()]);
        reads(
            "a.yaml",
            &text,
            &Site { note: Some(name.clone()), name, tags, port: 80, ..Site::default() },
        );
    }
    let expected =
        Site { open: true, port: 31, ratio: 1.1, wait: Duration::from_secs(90), ..Site::default() };
    reads(
        "a.YML",
        "site: {open: yes, port: 0x1F, ratio: 1.10, wait: 1m 30s, mode: off}",
        &expected,
    );
    let expected = Site { mode: Mode::Tcp { port: 1 }, name: "null".into(), ..Site::default() };
    reads("a.yaml", "site:\n  mode: !Tcp {port: 1}\n  name: !!str null", &expected);

    let dir = Dir::new();
    let free = load_now::<Free>(file::<Free>(
        &dir,
        "a.yaml",
        "free: [1, 1.5, true, no, 007, '1', ~, nan]",
    ));
    assert_eq!(free.0, json!([1, 1.5, true, "no", "007", "1", null, "nan"]));
    for wrong in ["port: 0755", "port: 80.5", "open: maybe", "tags: a, b"] {
        let keys = wrong_keys(file::<Site>(&dir, "a.yaml", format!("site:\n  {wrong}")));
        assert_eq!(keys, [format!("site.{}", &wrong[..4])]);
    }
}

#[test]
fn anchors_merge_keys_and_block_strings_work_however_the_file_was_saved() {
    let text = "%YAML 1.2\n--- # the shop\nx-first: &first {port: 1, open: true}\nx-second: &second\n  \
                port: 2\n  ratio: 3\n  name: other\nsite:\n  name: &name |\n    é\n    b\n  \
                <<: [*first, *second]\n  note: >-\n    c\n    d\n  tags: [*name]\n...\n";
    let (name, note) = ("é\nb\n".to_owned(), Some("c d".to_owned()));
    let expected = Site {
        tags: vec![name.clone()],
        name,
        note,
        port: 1,
        ratio: 3.0,
        open: true,
        ..Site::default()
    };
    for form in [text.to_owned(), format!("\u{feff}{}", text.replace('\n', "\r\n"))] {
        reads("a.yaml", &form, &expected);
    }
}

#[test]
fn null_and_emptiness_set_nothing() {
    for text in [
        "",
        "# a comment\n",
        "---\n",
        "site:\n  # port: 1\n",
        "site:\n  name:\n  port: ~\n  note: null\n  wait:\n  tags:\n  limits:\n  mode:",
    ] {
        let dir = Dir::new();
        assert_eq!(
            *load_now::<Site>(file::<Site>(&dir, "a.yaml", text)),
            Site::default(),
            "{text}"
        );
    }
    let expected = Site { open: true, ..Site::default() };
    reads("a.json", r#"{"$schema": "s", "site": {"open": true, "note": null}}"#, &expected);

    let dir = Dir::new();
    let flat = file::<Flat>(&dir, "a.yaml", "flat_site:\n  open: true\n  name:\n  port:\n  note:");
    assert_eq!(load_now::<Flat>(flat).site, expected);
    let missing = dir.problems(file::<Server>(&dir, "a.yaml", "server:\n  port:"));
    assert_eq!(missing, ["`server.port`: missing; set it in a.yaml or with APP_SERVER__PORT"]);
}

#[test]
fn over_a_value_null_clears_an_option_and_is_otherwise_an_error() {
    let dir = Dir::new();
    let over = |text: &str| {
        dir.write("a.prod.yaml", text);
        file::<Site>(&dir, "a.yaml", "site: {name: n, note: n}").profile("prod")
    };
    assert_eq!(load_now::<Site>(over("site:")).note.as_deref(), Some("n"));
    assert_eq!(load_now::<Site>(over("site: {note: null}")).note, None);
    assert_eq!(
        dir.problems(over("site: {name: null}")),
        ["a.prod.yaml:1:14: `site.name`: expected a string, found null"]
    );
}

#[test]
fn a_mistake_is_named_with_its_line_and_without_its_value() {
    let dir = Dir::new();
    for (name, text, line, cause) in [
        ("a.yaml", "site:\n  name: hunter2\n  name: hunter2", 3, "duplicate key; see a.yaml:2:3"),
        ("a.yaml", "site:\n\tname: hunter2", 2, "a tab is used to indent"),
        ("a.yaml", "site:\n  port: 1\n\tname: hunter2", 3, "a tab is used to indent"),
        ("a.yaml", "site:\n\u{a0}\u{a0}name: hunter2", 2, "non-breaking"),
        ("a.yaml", "site:\n  name:\u{a0}hunter2\n  port: 1", 2, "non-breaking"),
        ("a.yaml", "site: {}\n---\nsite: {name: hunter2}", 2, "a second YAML document"),
        ("a.yaml", "site:\n  name: @hunter2", 2, "put the value in quotes"),
        ("a.yaml", "site:\n  name: *hunter2", 2, "quote text that begins with `*`"),
        ("a.yaml", "site:\n  name: &hunter2", 2, "quote text that begins with `&`"),
        ("a.yaml", "site:\n  name: !hunter2", 2, "found a table"),
        ("a.yaml", "site:\n  name: {{ hunter2 }}", 2, "a key must be text"),
        ("a.yaml", "site:\n  name: \"\\hunter2\"", 2, "single quotes"),
        ("a.yaml", "# é\nsite:\n  port: hunter2", 3, "expected an integer"),
        ("a.yaml", "site: &a\n  name: *a", 2, "inside its own anchor"),
        ("a.yaml", "site:\n  <<: hunter2", 2, "`<<` takes a table"),
        ("a.yaml", "# a\nsite: {name:hunter2}", 2, "with the space"),
        ("a.yaml", "site: {port: 1, name=hunter2}", 1, "with the space"),
        ("a.yaml", "hunter2", 1, "expected keys"),
        ("a.json", "{\"site\": {\"name\": \"hunter2\",\n\"name\": \"\"}}", 2, "duplicate key"),
        ("a.json", "{\"site\": {\"name\": \"hunter2\",\n}}", 2, "remove the comma"),
        ("a.json", "{\n// hunter2\n}", 2, "JSON has no comments"),
        ("a.json", "{\"site\":\n{\"name\": hunter2}}", 2, "invalid JSON"),
        ("a.json", "{\"site\":\n{\"name\": \"\\ud800hunter2\"}}", 2, "invalid JSON"),
        ("a.json", "{\"site\":\n{\"port\": \"hunter2\"}}", 2, "expected an integer"),
        ("a.json", "[\"hunter2\"]", 1, "expected keys"),
        ("a.conf", "site:\n  name: hunter2", 1, "must end in .yaml"),
    ] {
        let error = dir.relative(error(file::<Site>(&dir, name, text)));
        let is_placed = error.contains(&format!("\n  {name}:{line}:"));
        assert!(is_placed && error.contains(cause), "{text:?}: {error}");
        assert!(!error.contains("hunter2") && !error.contains('@'), "{text:?}: {error}");
    }
}

#[test]
fn positions_count_characters_in_the_file_as_it_was_saved() {
    let dir = Dir::new();
    for (name, text, origin) in [
        ("a.yaml", "\u{feff}# é😀\r\nsite: {name: é😀, port: 1}\r\n", "a.yaml:2:24"),
        ("a.json", "\u{feff}{\r\n\"site\": {\"name\": \"é😀\", \"port\": 1}}", "a.json:2:32"),
    ] {
        let origins = file::<Site>(&dir, name, text).check().unwrap();
        assert_eq!(dir.relative(origins.get("site.port").unwrap()), origin);
    }
}

#[test]
fn every_format_has_the_same_limit_on_nesting() {
    let dir = Dir::new();
    let lists = |depth: usize| format!("{{\"free\": {}{}}}", "[".repeat(depth), "]".repeat(depth));
    for name in ["a.yaml", "a.json"] {
        assert!(file::<Free>(&dir, name, lists(64)).check().is_ok());
    }
    let chain: String = (0..1000).map(|n| format!("k{}: &a{} [*a{n}]\n", n + 1, n + 1)).collect();
    let yaml = [format!("free:\n{}1", "- ".repeat(100_000)), format!("k0: &a0 1\n{chain}")];
    let both = [65, 100_000]
        .into_iter()
        .flat_map(|depth| ["a.yaml", "a.json"].map(|name| (name, lists(depth))));
    for (name, text) in both.chain(yaml.map(|text| ("a.yaml", text))) {
        let problem = problem(file::<Free>(&dir, name, text));
        assert_eq!(problem.message(), "nested deeper than the limit of 64 levels", "{name}");
    }
}

/// Expanded, each of these would take terabytes.
#[test]
fn aliases_count_against_the_size_limit() {
    let dir = Dir::new();
    for (first, wrap) in [("lol", ["[", "]"]), ("[]", ["[", "]"]), ("{a: 1}", ["{<<: [", "]}"])] {
        let level =
            |n: usize| format!("k{n}: &a{n} {}\n", wrap.join(&format!("*a{}, ", n - 1).repeat(10)));
        let text =
            format!("k0: &a0 {first}\n{}free: *a12", (1..=12).map(level).collect::<String>());
        assert_eq!(
            problem(file::<Free>(&dir, "a.yaml", text)).message(),
            "with its aliases expanded, the file is larger than the limit of 16 MiB"
        );
    }
}

fn sites() -> impl Strategy<Value = Site> {
    let text = || {
        prop_oneof![
            "[a-z0-9.]{0,4}",
            "(no|on|null|~|0x1|1e3|007|1\\.10|30s)",
            "\\PC{0,8}",
            "[ -~\n\t]{0,8}"
        ]
    };
    let scalars = (text(), any::<u16>(), -1e22..1e22, any::<bool>(), proptest::option::of(text()));
    let limits = proptest::collection::btree_map("[a-z0-9 .:#-]{1,4}", any::<i64>(), 0..3);
    let rest = (proptest::collection::vec(text(), 0..3), limits, any::<Option<u16>>());
    (scalars, rest).prop_map(|((name, port, ratio, open, note), (tags, limits, mode))| {
        let mode = mode.map_or(Mode::Off, |port| Mode::Tcp { port });
        Site { name, port, ratio, open, note, tags, limits, mode, wait: Duration::ZERO }
    })
}

/// In block style, with quotes only where the text is not a plain scalar.
fn yaml(value: &Value, indent: usize) -> String {
    let line =
        |start: String, inner| format!("\n{:indent$}{start} {}", "", yaml(inner, indent + 2));
    let is_plain = |text: &str| {
        !["", "null", "Null", "NULL"].contains(&text)
            && !text.starts_with("..")
            && text.chars().all(|c| c.is_ascii_alphanumeric() || c == '.')
    };
    match value {
        Value::Object(members) if !members.is_empty() => {
            members.iter().map(|(name, inner)| line(yaml(&json!(name), 0) + ":", inner)).collect()
        }
        Value::Array(items) if !items.is_empty() => {
            items.iter().map(|item| line("-".into(), item)).collect()
        }
        Value::String(text) if is_plain(text) => text.clone(),
        other => other.to_string(),
    }
}

proptest! {
    #![proptest_config(Config { cases: 100, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn one_document_gives_the_same_config_in_every_format(site in sites()) {
        let document = BTreeMap::from([("site", &site)]);
        reads("a.toml", &toml::to_string(&document).unwrap(), &site);
        reads("a.json", &serde_json::to_string_pretty(&document).unwrap(), &site);
        reads("a.yaml", &yaml(&json!(document), 0), &site);
    }
}
