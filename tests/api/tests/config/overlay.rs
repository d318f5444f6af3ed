//! Properties of the environment overlay.

use std::collections::BTreeMap;
use std::time::Duration;

use kernel::prelude::*;
use proptest::collection::vec;
use proptest::option;
use proptest::prelude::*;
use proptest::sample::select;
use serde::Deserialize;

use crate::support::*;

#[config(section = "p", on_demand)]
#[derive(Debug, Default, Deserialize, PartialEq)]
#[serde(default)]
struct Shape {
    text: String,
    number: i64,
    real: f64,
    flag: Option<bool>,
    wait: Duration,
    list: Vec<Shape>,
    map: BTreeMap<String, Shape>,
    choice: Option<Choice>,
    any: serde_json::Value,
}

#[derive(Debug, Deserialize, PartialEq)]
enum Choice {
    Unit,
    Text(String),
    Pair(u8, u8),
}

const PARTS: &[&str] = &[
    "TEXT",
    "NUMBER",
    "REAL",
    "FLAG",
    "WAIT",
    "LIST",
    "MAP",
    "CHOICE",
    "ANY",
    "UNIT",
    "PAIR",
    "0",
    "1",
    "",
    "_",
    "É",
    "text",
    "18446744073709551616",
];
const VALUES: &[&str] = &[
    "",
    "1",
    "-0",
    "1e999",
    "nan",
    "TRUE",
    "1s",
    "99999999999999999999y",
    "[",
    "[]",
    "[{}]",
    "{",
    "{}",
    "{text='a'}",
    "{list=[{any=1}]}",
    "1,2",
    ",",
    "unit",
    "tcp://10.0.0.1:80",
];

fn variable() -> impl Strategy<Value = (String, String)> {
    let part = prop_oneof![9 => select(PARTS).prop_map(String::from), 1 => "[^F]{0,4}"];
    let name = vec(part, 0..4).prop_map(|parts| format!("APP_P__{}", parts.join("__")));
    (name, prop_oneof![3 => select(VALUES).prop_map(String::from), 1 => any::<String>()])
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: proptest::test_runner::RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn any_environment_gives_a_config_or_an_error_with_its_key(variables in vec(variable(), 0..5)) {
        let Err(error) = only::<Shape>(&[]).env_vars(variables).strict_config().check() else {
            return Ok(());
        };
        for problem in cause(&error).problems() {
            prop_assert!(!problem.message().contains("panicked"), "{problem}");
            prop_assert!(problem.key().is_some_and(|key| key.starts_with('p')), "{problem}");
            prop_assert!(problem.origin().is_some_and(|at| at.starts_with("APP_P")), "{problem}");
        }
    }

    #[test]
    fn the_highest_source_that_sets_a_key_gives_its_exact_value(
        numbers in [option::of(any::<i64>()), option::of(any::<i64>()), option::of(any::<i64>())],
        text in any::<String>().prop_filter("would erase", |text| !text.trim().is_empty()),
        real in proptest::num::f64::NORMAL,
    ) {
        let dir = Dir::new();
        let [in_file, in_variable, in_override] = numbers;
        let file = in_file.map(|n| format!("p.map.Key.number = {n}")).unwrap_or_default();
        let mut builder = dir
            .kernel::<Shape>(format!("p.map.Key.text = 'file'\n{file}"))
            .env_vars(in_variable.map(|n| ("APP_P__MAP__KEY__NUMBER", n.to_string())))
            .env_vars([("APP_P__MAP__KEY__TEXT", text.clone()), ("APP_P__REAL", format!("{real:?}"))]);
        if let Some(number) = in_override {
            builder = builder.set("p.map.Key.number", number);
        }
        let number = in_override.or(in_variable).or(in_file).unwrap_or(0);
        let map = [("Key".to_owned(), Shape { text, number, ..Shape::default() })].into();
        prop_assert_eq!(&*load_now::<Shape>(builder), &Shape { real, map, ..Shape::default() });
    }

    #[test]
    fn a_variable_outside_every_section_changes_nothing(name in "[A-Z0-9]{2,8}_{0,3}[A-Z]{0,3}X", value: String) {
        let builder = only::<Shape>(&[(&format!("APP_{name}"), &value)]).strict_config();
        prop_assert_eq!(&*load_now::<Shape>(builder), &Shape::default());
    }
}
