//! An error names the key, what was expected and the origin.

use kernel::config::invalid;
use kernel::prelude::*;
use serde::Deserialize;

use crate::support::*;

#[config(section = "range", on_demand, validate = ordered)]
#[derive(Deserialize)]
struct Range {
    low: u8,
    high: u8,
}

fn ordered(range: &Range) -> kernel::Result<()> {
    if range.high == 0 {
        return Err(invalid("high", "must be positive"));
    }
    anyhow::ensure!(range.low <= range.high, "`low` exceeds `high`");
    Ok(())
}

#[test]
fn a_wrong_value_is_traced_to_its_source() {
    let dir = Dir::new();
    let message = "`server.port`: expected an integer from 0 to 65535";
    let builder = || dir.kernel::<Server>("# é\n[server]\n  port = 70000");
    assert_eq!(dir.problems(builder()), [format!("app.toml:3:10: {message}")]);
    let builder = || builder().env_vars([("APP_server__Port", "x")]);
    assert_eq!(dir.problems(builder()), [format!("APP_server__Port: {message}")]);
    let builder = builder().set("server.port", "x");
    assert_eq!(dir.problems(builder), [format!("--set server.port: {message}")]);
}

#[test]
fn a_column_counts_characters() {
    let dir = Dir::new();
    let problem = problem(dir.kernel::<Db>("db = { url = 'ééé', pool = 1 }"));
    assert_eq!(dir.relative(problem.origin().unwrap()), "app.toml:1:28");
}

#[test]
fn a_missing_key_says_how_to_set_it_and_shows_the_typo_beside_it() {
    let dir = Dir::new();
    assert_eq!(
        dir.relative(error(dir.kernel::<Db>("[db]\nulr = 'x'"))),
        "invalid configuration:\n  \
         `db.url`: missing; set it in app.toml or with APP_DB__URL\n  \
         app.toml:2:1: `db.ulr`: unknown key; did you mean `url`?"
    );
}

#[tokio::test]
async fn every_config_is_reported_before_any_subsystem_is_initialized() {
    #[subsystem(phase = Foundation, on_demand)]
    struct First;
    impl Lifecycle for First {
        async fn initialize(_: &Init<Self>) -> kernel::Result<Self> {
            panic!("initialized")
        }
    }
    let builder = only::<First>(&[("APP_SERVER__PORT", "x")]).select::<Db>().select::<Server>();
    let error = builder.boot().await.unwrap_err();
    assert!(error.failures().is_empty());
    let keys: Vec<_> = cause(&error).problems().iter().map(|p| p.key()).collect();
    assert_eq!(keys, [Some("db.url"), Some("server.port")]);
    assert!(error.to_string().contains("APP_SERVER__PORT"), "{error}");
}

#[test]
fn a_validation_error_gets_an_origin() {
    let dir = Dir::new();
    let builder = |high| {
        dir.kernel::<Range>("[range]\nlow = 5\nhigh = 9").env_vars([("APP_RANGE__HIGH", high)])
    };
    assert!(builder("5").check().is_ok());
    assert_eq!(dir.problems(builder("0")), ["APP_RANGE__HIGH: `range.high`: must be positive"]);
    assert_eq!(
        dir.problems(builder("4")),
        ["APP_RANGE__HIGH, app.toml:2:7: `range`: `low` exceeds `high`"]
    );
}

#[test]
fn a_section_that_is_not_a_table_is_refused() {
    let dir = Dir::new();
    assert_eq!(
        dir.problems(dir.kernel::<Db>("db = 'x'")),
        ["app.toml:1:6: `db`: expected a table, found a string"]
    );
}

#[test]
fn a_malformed_override_is_refused_without_its_value() {
    let problems = Dir::new().problems(only::<Db>(&[]).set("db..url", 1).set("db.url=x", ""));
    assert_eq!(
        problems,
        [
            "--set db..url: expected a key such as `db.url`",
            "--set db.url: give the key and the value apart"
        ]
    );
}

#[cfg(unix)]
#[test]
fn a_variable_that_is_not_text_matters_only_if_it_is_read() {
    use std::os::unix::ffi::OsStrExt;
    let bytes = std::ffi::OsStr::from_bytes(b"\xff");
    let builder = || only::<Db>(&[("APP_DB__URL", "x")]).env_vars([(bytes, bytes)]);
    assert!(builder().env_vars([("APP_OTHER", bytes)]).check().is_ok());
    assert_eq!(
        problem(builder().env_vars([("APP_DB__URL", bytes)])).to_string(),
        "APP_DB__URL: `db.url`: the variable is not UTF-8 text"
    );
}
