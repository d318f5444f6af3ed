//! A table that has a default as a whole, of which a source sets a part.

use std::collections::BTreeMap;

use kernel::prelude::*;
use serde::Deserialize;

use crate::support::*;

#[derive(Debug, Default, Deserialize, PartialEq)]
#[serde(default)]
struct Range {
    #[serde(alias = "least")]
    min: u32,
    max: u32,
}

fn big() -> Range {
    Range { min: 5, max: 50 }
}

/// Not `Debug`, so only its attributes tell.
#[config(section = "opaque", on_demand)]
#[derive(Deserialize)]
struct Opaque {
    #[serde(default = "big")]
    pool: Range,
}

#[config(section = "deep", on_demand)]
#[derive(Debug, Default, Deserialize)]
#[serde(default)]
struct Deep {
    db: Inner,
}

#[derive(Debug, Deserialize)]
#[serde(default)]
struct Inner {
    pool: Range,
    plain: Range,
    capped: Range,
    maybe: Option<Range>,
    random: Random,
    limits: BTreeMap<String, u8>,
}

#[derive(Debug, Deserialize)]
#[serde(default)]
struct Random {
    id: u64,
    tries: u8,
}

impl Default for Random {
    fn default() -> Self {
        Self { id: fastrand::u64(..), tries: 0 }
    }
}

impl Default for Inner {
    fn default() -> Self {
        let (plain, random) = Default::default();
        let limits = [("a".to_owned(), 1), ("b".to_owned(), 2)].into();
        Self { pool: big(), plain, capped: Range { min: 0, max: 9 }, maybe: None, random, limits }
    }
}

const DROPS: &str = "setting part of this table drops the default that it has as a whole";

#[test]
fn a_variable_that_would_reset_the_other_keys_is_refused() {
    assert_eq!(
        problem(only::<Opaque>(&[("APP_OPAQUE__POOL__MAX", "80")])).to_string(),
        format!(
            "APP_OPAQUE__POOL__MAX: `opaque.pool`: {DROPS}; set `opaque.pool.least`, `opaque.pool.min` too"
        )
    );
    assert_eq!(
        problem(only::<Deep>(&[]).set("deep.db.pool.max", 80)).message(),
        format!("{DROPS}; set `deep.db.pool.min` too")
    );
}

#[tokio::test]
async fn the_whole_table_or_none_of_it_may_be_set() {
    assert_eq!(load::<Opaque>(only::<Opaque>(&[("APP_OPAQUE__POOL__MAX", "")])).await.pool, big());
    for min in ["min", "least"] {
        let builder =
            only::<Opaque>(&[]).set("opaque.pool.max", 2).set(format!("opaque.pool.{min}"), 1);
        assert_eq!(load::<Opaque>(builder).await.pool, Range { min: 1, max: 2 });
        let builder =
            only::<Deep>(&[]).set("deep.db.pool.max", 2).set(format!("deep.db.pool.{min}"), 1);
        assert_eq!(load::<Deep>(builder).await.db.pool, Range { min: 1, max: 2 });
    }
}

#[test]
fn so_may_a_part_where_nothing_is_lost() {
    for key in ["plain.max", "capped.max", "maybe.max", "random.tries"] {
        let builder = only::<Deep>(&[]).set(format!("deep.db.{key}"), 1);
        assert_eq!(builder.check().unwrap().warnings(), [""; 0], "{key}");
    }
}

#[tokio::test]
async fn in_a_file_and_in_a_map_it_is_a_warning() {
    let dir = Dir::new();
    let builder = || dir.kernel::<Deep>("deep.db.pool.max = 80").strict_config();
    let [warning] = &dir.warnings(builder())[..] else { panic!("one warning") };
    assert!(
        warning.starts_with("app.toml:1:") && warning.ends_with("`deep.db.pool.min` too"),
        "{warning}"
    );
    assert_eq!(load::<Deep>(builder()).await.db.pool, Range { min: 0, max: 80 });

    let [warning] = &dir.warnings(only::<Deep>(&[("APP_DEEP__DB__LIMITS__A", "3")]))[..] else {
        panic!("one warning")
    };
    assert!(warning.ends_with("set `deep.db.limits.b` too"), "{warning}");
}

#[config(section = "derived", on_demand)]
#[derive(Debug, Deserialize)]
struct Derived {
    #[serde(default)]
    retry: Retry,
}

#[derive(Debug, Default, Deserialize, PartialEq)]
struct Retry {
    #[serde(default = "three")]
    tries: u8,
    #[serde(default)]
    jitter: bool,
}

fn three() -> u8 {
    3
}

#[tokio::test]
async fn a_derived_default_gives_way_to_a_fields_own_with_a_warning() {
    let builder = || only::<Derived>(&[("APP_DERIVED__RETRY__JITTER", "true")]);
    assert_eq!(builder().check().unwrap().warnings().len(), 1);
    assert_eq!(load::<Derived>(builder()).await.retry, Retry { tries: 3, jitter: true });
}
