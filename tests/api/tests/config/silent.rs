//! Buffered values whose type hides a wrong guess: a flattened `Option`, a map that takes the rest.

use std::collections::BTreeMap;
use std::time::Duration;

use kernel::prelude::*;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::support::*;

#[config(section = "relay", on_demand)]
#[derive(Debug, Deserialize)]
struct Relay {
    #[serde(flatten)]
    upstream: Option<Upstream>,
}

#[derive(Debug, Default, Deserialize, PartialEq)]
#[serde(default, rename_all = "kebab-case")]
struct Upstream {
    port: u16,
    timeout: Duration,
    since: String,
    until: Option<toml::value::Date>,
    ports: Vec<u16>,
    tags: Vec<String>,
    limit: Option<Limit>,
    user_id: String,
    max_idle: u8,
    login: Option<String>,
}

#[derive(Debug, Deserialize, PartialEq)]
#[serde(untagged)]
enum Limit {
    Count(u32),
    Named(String),
}

#[config(section = "direct", on_demand)]
#[derive(Debug, Deserialize)]
struct Direct {
    #[serde(flatten)]
    upstream: Upstream,
}

/// Asserts the value under a flattened `Option` and under plain `flatten`.
#[track_caller]
fn reads(file: &str, variables: &[(&str, &str)], expected: Upstream) {
    let dir = Dir::new();
    let variables = |section: &'static str| {
        variables.iter().map(move |(name, value)| (format!("APP_{section}__{name}"), *value))
    };
    let builder = dir.kernel::<Direct>(format!("[direct]\n{file}")).env_vars(variables("DIRECT"));
    assert_eq!(load_now::<Direct>(builder).upstream, expected);
    let builder = dir.kernel::<Relay>(format!("[relay]\n{file}")).env_vars(variables("RELAY"));
    assert_eq!(load_now::<Relay>(builder).upstream, Some(expected));
}

#[test]
fn a_date_is_a_string_or_a_date_as_its_field_asks() {
    let until = Some(toml::value::Date { year: 2025, month: 1, day: 2 });
    let expected = Upstream { since: "2024-01-02".into(), until, ..Upstream::default() };
    reads("since = 2024-01-02\nuntil = 2025-01-02", &[], expected);
}

#[test]
fn a_quoted_value_is_converted_unless_some_type_takes_the_text() {
    let (timeout, limit) = (Duration::from_secs(30), Some(Limit::Named("5".into())));
    let expected = Upstream { port: 80, timeout, limit, ..Upstream::default() };
    reads("limit = '5'\nport = '80'\ntimeout = '30s'", &[], expected);
}

#[test]
fn a_list_may_have_one_item_and_its_items_may_look_like_any_number() {
    let tags = |tags: &[&str]| tags.iter().map(ToString::to_string).collect();
    let expected = Upstream { ports: vec![80], tags: tags(&["1"]), ..Upstream::default() };
    reads("", &[("PORTS", "80"), ("TAGS", "1")], expected);
    let expected = Upstream { port: 80, tags: tags(&["80", "8", "8"]), ..Upstream::default() };
    reads("port = 80", &[("TAGS", "80,8,8")], expected);
}

#[test]
fn a_variable_finds_its_key_in_any_style_and_keeps_its_leading_zeros() {
    let limit = Some(Limit::Named("0042".into()));
    let expected = Upstream { limit, max_idle: 2, user_id: "7".into(), ..Upstream::default() };
    reads("", &[("LIMIT", "0042"), ("MAX_IDLE", "2"), ("USER_ID", "7")], expected);
    let expected = Upstream { limit: Some(Limit::Count(5)), port: 1, ..Upstream::default() };
    reads("", &[("LIMIT", "5"), ("PORT", "01")], expected);
}

#[test]
fn an_empty_variable_means_what_it_does_without_flatten() {
    let expected = Upstream { port: 80, ..Upstream::default() };
    reads("port = 80\nsince = ''", &[("PORT", ""), ("SINCE", ""), ("LOGIN", "")], expected);
}

#[config(section = "plugin", on_demand)]
#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
struct Plugin {
    #[serde(default)]
    own_name: String,
    #[serde(flatten)]
    upstream: Upstream,
    #[serde(flatten)]
    rest: BTreeMap<String, Value>,
}

#[tokio::test]
async fn a_flattened_json_value_gets_a_date_and_an_empty_variable_as_text() {
    let dir = Dir::new();
    let file = "[plugin]\nuntil = 2025-01-02\nday = 2024-01-02\ndeep.times = [07:32:00]";
    let plugin = load::<Plugin>(dir.kernel::<Plugin>(file).set("plugin.note", "")).await;
    let rest = json!({ "day": "2024-01-02", "deep": { "times": ["07:32:00"] }, "note": "" });
    assert_eq!(json!(plugin.rest), rest);
    assert!(plugin.upstream.until.is_some());

    let file: String = (0..1000).map(|n| format!("plugin.k{n} = 2024-01-02\n")).collect();
    let plugin = load::<Plugin>(dir.kernel::<Plugin>(file)).await;
    assert!(plugin.rest.values().all(|day| day == "2024-01-02"));
}

#[tokio::test]
async fn a_flattened_map_does_not_take_a_variable_that_names_a_field() {
    let variables = ["OWN_NAME", "MAX_IDLE", "NO_FIELD"].map(|n| (format!("APP_PLUGIN__{n}"), "2"));
    let plugin = load::<Plugin>(only::<Plugin>(&[]).env_vars(variables)).await;
    assert_eq!((plugin.own_name.as_str(), plugin.upstream.max_idle), ("2", 2));
    assert_eq!(json!(plugin.rest), json!({ "no_field": 2 }));
}
