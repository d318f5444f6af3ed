//! Text becomes what the field's type asks for, and nothing is coerced.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::time::Duration;

use kernel::prelude::*;
use serde::Deserialize;

use crate::support::*;

#[config(section = "all", on_demand)]
#[derive(Debug, Default, Deserialize, PartialEq)]
#[serde(default)]
struct All {
    text: String,
    signed: i64,
    huge: u128,
    ratio: f32,
    flag: bool,
    mode: Mode,
    limit: Option<u8>,
    names: Vec<String>,
    addresses: Vec<SocketAddr>,
    pair: (u8, bool),
    wait: Duration,
    #[serde(with = "humantime_serde")]
    pause: Duration,
    #[serde(rename = "maxIdle")]
    max_idle: u8,
    #[serde(rename = "keep-alive", alias = "keepalive_secs")]
    keep_alive: u8,
    pool: Pool,
    pools: Vec<Pool>,
    headers: BTreeMap<String, String>,
    by_status: BTreeMap<u16, u8>,
}

#[derive(Debug, Default, Deserialize, PartialEq)]
#[serde(rename_all = "kebab-case")]
enum Mode {
    #[default]
    Off,
    ReadOnly,
    Batch {
        size: u8,
        depth: u8,
    },
}

async fn with(name: &str, value: &str) -> std::sync::Arc<All> {
    load(only::<All>(&[(&format!("APP_ALL__{name}"), value)]).strict_config()).await
}

#[tokio::test]
async fn text_reaches_a_string_unchanged() {
    for text in ["007", "1e3", "true", "[x]", "{a=1}", "", " a, b ", "\"q\"", "naïve\n"] {
        assert_eq!(with("TEXT", text).await.text, text);
        assert_eq!(load::<All>(only::<All>(&[]).set("all.text", text)).await.text, text);
    }
}

#[tokio::test]
async fn text_converts_to_scalars() {
    assert_eq!(with("SIGNED", "-007").await.signed, -7);
    assert_eq!(with("HUGE", &u128::MAX.to_string()).await.huge, u128::MAX);
    assert_eq!(with("RATIO", "1e3").await.ratio, 1000.0);
    for text in ["true", "TRUE", "True", "true\r"] {
        assert!(with("FLAG", text).await.flag);
    }
    for text in ["read-only", "READ_ONLY", "ReadOnly"] {
        assert_eq!(with("MODE", text).await.mode, Mode::ReadOnly);
    }
    assert_eq!(with("LIMIT", "3").await.limit, Some(3));
    assert_eq!(with("WAIT", "1m 30s 5ms").await.wait, Duration::from_millis(90_005));
    assert_eq!(with("PAUSE", "30s").await.pause, Duration::from_secs(30));
}

#[tokio::test]
async fn an_empty_override_unsets_an_option() {
    let dir = Dir::new();
    let builder = dir.kernel::<All>("all.limit = 1").set("all.limit", "");
    assert_eq!(load::<All>(builder).await.limit, None);
}

#[tokio::test]
async fn text_converts_to_lists_and_tables() {
    assert_eq!(with("NAMES", "007, b").await.names, ["007", "b"]);
    assert_eq!(with("NAMES", r#"["a,b", "c"]"#).await.names, ["a,b", "c"]);
    assert!(with("NAMES", "").await.names.is_empty());
    assert_eq!(with("ADDRESSES", "[::1]:1,[::1]:2").await.addresses[1].port(), 2);
    assert_eq!(with("PAIR", "1,true").await.pair, (1, true));
    assert_eq!(with("POOL", "{ size = 2 }").await.pool.size, 2);
    assert_eq!(with("HEADERS", "{ X-Id = 'a' }").await.headers["X-Id"], "a");
    assert_eq!(
        with("MODE", "{batch={size=1,depth=2}}").await.mode,
        Mode::Batch { size: 1, depth: 2 }
    );
}

#[tokio::test]
async fn a_variable_finds_nested_and_renamed_keys() {
    assert_eq!(with("POOL__SIZE", "2").await.pool.size, 2);
    assert_eq!(with("MAX_IDLE", "3").await.max_idle, 3);
    assert_eq!(with("KEEP_ALIVE", "4").await.keep_alive, 4);
    assert_eq!(with("KEEPALIVE_SECS", "5").await.keep_alive, 5);
    assert_eq!(with("BY_STATUS__404", "6").await.by_status[&404], 6);
}

#[tokio::test]
async fn a_variable_changes_one_part_of_what_the_file_holds() {
    let dir = Dir::new();
    let file = "[all]\npools = [{ size = 1, idle = 1 }]\nnames = ['a', 'b']\n\
                headers = { X-Id = 'a', Other = 'b' }\nmode.batch = { size = 1, depth = 1 }";
    let builder = dir.kernel::<All>(file).strict_config().set("all.pools[1].idle", 4).env_vars([
        ("APP_ALL__POOLS__0__SIZE", "2"),
        ("APP_ALL__POOLS__1__SIZE", "3"),
        ("APP_ALL__NAMES", "c"),
        ("APP_ALL__HEADERS__X_ID", "c"),
        ("APP_ALL__MODE__BATCH__SIZE", "2"),
    ]);
    let all = load::<All>(builder).await;
    assert_eq!(all.pools, [Pool { size: 2, idle: 1 }, Pool { size: 3, idle: 4 }]);
    assert_eq!(all.names, ["c"]);
    assert_eq!(Vec::from_iter(all.headers.values()), ["b", "c"]);
    assert_eq!(all.mode, Mode::Batch { size: 2, depth: 1 });
}

#[tokio::test]
async fn a_file_may_use_every_form_of_toml_number() {
    let dir = Dir::new();
    let file = "[all]\nsigned = -1_000\nhuge = 0xff\nratio = 2\nlimit = +7\nwait = '2h'";
    let all = load::<All>(dir.kernel::<All>(file)).await;
    assert_eq!((all.signed, all.huge, all.ratio, all.limit), (-1000, 255, 2.0, Some(7)));
    assert_eq!(all.wait, Duration::from_secs(7200));
}

#[tokio::test]
async fn a_file_may_name_a_variant_in_any_case_but_not_with_stray_characters() {
    let dir = Dir::new();
    assert_eq!(load::<All>(dir.kernel::<All>("all.mode = 'Read-Only'")).await.mode, Mode::ReadOnly);
    assert_eq!(problem(dir.kernel::<All>("all.mode = '!off'")).key(), Some("all.mode"));
}

#[test]
fn only_an_integer_in_range_is_a_port() {
    let dir = Dir::new();
    for value in ["80.6", "80.0", "true", "70000", "-1", "1e3", "'8o'", "[80]"] {
        let from_file = dir.kernel::<Server>(format!("server.port = {value}"));
        for builder in [from_file, only::<Server>(&[("APP_SERVER__PORT", value)])] {
            let problem = problem(builder);
            assert_eq!(problem.key(), Some("server.port"));
            assert!(problem.message().starts_with("expected an integer from 0 to 65535"));
        }
    }
}

#[test]
fn nothing_else_is_coerced_or_dropped() {
    let dir = Dir::new();
    for (line, message) in [
        ("text = 7", "expected a string, found an integer"),
        ("flag = 1", "expected `true` or `false`, found an integer"),
        ("ratio = 1e60", "expected a number that fits an f32"),
        ("ratio = 1e-60", "expected a number that fits an f32"),
        ("ratio = 16777217", "expected a number that fits an f32"),
        ("names = 'a'", "expected a list, found a string"),
        ("pool = ['a', 2]", "expected a table, found a list"),
        ("pair = [1, true, 3]", "the list has 1 more than its type holds"),
        ("mode = 'x'", "expected one of `off`, `read-only`, `batch`"),
        (
            "wait = 30",
            r#"expected a duration with a unit, such as "30s" or "1h 15m", found an integer"#,
        ),
    ] {
        assert_eq!(problem(dir.kernel::<All>(format!("[all]\n{line}"))).message(), message);
    }
    assert_eq!(
        problem(only::<All>(&[("APP_ALL__NAMES__99999999999", "a")])).message(),
        "item 0 of the list is not set, but a later one is"
    );
}

#[tokio::test]
async fn a_quoted_value_in_a_file_reads_as_a_variable_does() {
    let file = "[all]\nsigned = '-80'\nratio = '0.5'\nflag = 'True'\nlimit = '7'\ntext = '0042'";
    let dir = Dir::new();
    let all = load::<All>(dir.kernel::<All>(file)).await;
    assert_eq!((all.signed, all.ratio, all.flag, all.limit), (-80, 0.5, true, Some(7)));
    assert_eq!(all.text, "0042");
}

#[tokio::test]
async fn an_override_takes_quoted_keys() {
    let dir = Dir::new();
    let builder = dir.kernel::<All>("all.headers.'eu.example.org' = 'file'").strict_config();
    let builder = builder.set(r#"all.headers."eu.example.org""#, 1).set("all.headers.'a=b[0]'", 2);
    let builder = builder.set(r#"all.headers["q\"\u00e9"]"#, 3).set("all.headers.it's", 4);
    let flag = <kernel::cli::Args as clap::Parser>::parse_from([
        "app",
        "--set",
        "all.headers.'x=y.z'=5=5",
    ]);
    let builder = builder.args(flag);
    let origins = builder.check().unwrap();
    let key = r#"all.headers."eu.example.org""#;
    assert_eq!(origins.get(key).unwrap(), format!("--set {}", key));
    let expected =
        [("eu.example.org", "1"), ("a=b[0]", "2"), ("q\"é", "3"), ("it's", "4"), ("x=y.z", "5=5")];
    let expected = BTreeMap::from(expected.map(|(key, value)| (key.to_owned(), value.to_owned())));
    assert_eq!(load::<All>(builder).await.headers, expected);

    for key in ["all.headers.\"open", "all.headers.'a'b", "all.headers."] {
        assert_eq!(
            problem(only::<All>(&[]).set(key, 1)).message(),
            "expected a key such as `db.url`"
        );
    }
}
