//! Values that serde buffers before it knows their types: `flatten`, and enums without a key.

use std::collections::BTreeMap;
use std::time::Duration;

use kernel::prelude::*;
use serde::Deserialize;

use crate::support::*;

#[config(section = "web", on_demand)]
#[derive(Debug, Default, Deserialize, PartialEq)]
#[serde(default, rename_all = "kebab-case")]
struct Web {
    own_name: String,
    #[serde(flatten)]
    listener: Listener,
    limit: Option<Limit>,
    backend: Option<Backend>,
    store: Option<Store>,
    job: Option<Job>,
}

#[derive(Debug, Default, Deserialize, PartialEq)]
#[serde(default, rename_all = "camelCase")]
struct Listener {
    port: u16,
    pin: String,
    tls: bool,
    ratio: f64,
    hosts: Vec<String>,
    ports: Vec<u16>,
    idle_time: Duration,
    level: Option<Level>,
    pool: Pool,
    size: Option<Limit>,
}

#[derive(Debug, Deserialize, PartialEq)]
#[serde(rename_all = "kebab-case")]
enum Level {
    VeryLoud,
}

#[derive(Debug, Deserialize, PartialEq)]
#[serde(untagged)]
enum Limit {
    Count(u32),
    Named(String),
}

#[derive(Debug, Deserialize, PartialEq)]
#[serde(untagged, rename_all_fields = "kebab-case")]
enum Backend {
    Tcp { port: u16, user_id: String, tls: bool },
    Unix { path: String },
}

#[derive(Debug, Deserialize, PartialEq)]
#[serde(tag = "kind", rename_all = "lowercase")]
enum Store {
    Disk { size: u32, label: String },
}

#[derive(Debug, Deserialize, PartialEq)]
#[serde(tag = "kind", content = "args")]
enum Job {
    Wait { time: Duration, tries: u8 },
}

fn with(variables: &[(&str, &str)]) -> kernel::Builder {
    let variables = variables.iter().map(|(name, value)| (format!("APP_WEB__{name}"), *value));
    only::<Web>(&[]).env_vars(variables).strict_config()
}

#[tokio::test]
async fn under_flatten_a_variable_becomes_what_its_field_is() {
    let variables = [
        ("PORT", "8080"),
        ("TLS", "TRUE"),
        ("RATIO", "1e3"),
        ("HOSTS", "1, b"),
        ("PORTS", "80"),
        ("IDLE_TIME", "90s"),
        ("LEVEL", "VERY_LOUD"),
        ("POOL__SIZE", "007"),
        ("SIZE", "8080"),
        ("OWN_NAME", "1"),
    ];
    for pin in ["0042", "8080", "true", "1.0", "[1]", "{}", "1s", ""] {
        let web = load::<Web>(with(&variables).env_vars([("APP_WEB__PIN", pin)])).await;
        let expected = Listener {
            port: 8080,
            pin: pin.to_owned(),
            tls: true,
            ratio: 1000.0,
            hosts: vec!["1".into(), "b".into()],
            ports: vec![80],
            idle_time: Duration::from_secs(90),
            level: Some(Level::VeryLoud),
            pool: Pool { size: 7, idle: 0 },
            size: Some(Limit::Count(8080)),
        };
        assert_eq!((&web.listener, web.own_name.as_str()), (&expected, "1"));
    }
}

#[tokio::test]
async fn an_untagged_enum_takes_a_number_as_one_unless_that_would_lose_something() {
    for (text, limit) in [
        ("5", Limit::Count(5)),
        ("0042", Limit::Named("0042".into())),
        ("-1", Limit::Named("-1".into())),
    ] {
        assert_eq!(load::<Web>(with(&[("LIMIT", text)])).await.limit, Some(limit));
    }
    let variables =
        [("BACKEND__PORT", "080"), ("BACKEND__USER_ID", "1000"), ("BACKEND__TLS", "true")];
    let expected = Backend::Tcp { port: 80, user_id: "1000".into(), tls: true };
    assert_eq!(load::<Web>(with(&variables)).await.backend, Some(expected));
}

#[tokio::test]
async fn a_tagged_enum_is_read_from_variables_in_any_order_of_its_keys() {
    let web = load::<Web>(with(&[
        ("STORE__KIND", "DISK"),
        ("STORE__SIZE", "7"),
        ("STORE__LABEL", "7"),
        ("JOB__KIND", "wait"),
        ("JOB__ARGS__TIME", "2s"),
        ("JOB__ARGS__TRIES", "3"),
    ]))
    .await;
    let job = Some(Job::Wait { time: Duration::from_secs(2), tries: 3 });
    assert_eq!((&web.store, &web.job), (&Some(Store::Disk { size: 7, label: "7".into() }), &job));

    let dir = Dir::new();
    let file = "[web.job]\nargs = { time = '2s', tries = 3 }\nkind = 'Wait'";
    assert_eq!(load::<Web>(dir.kernel::<Web>(file)).await.job, job);
}

#[tokio::test]
async fn a_quoted_value_is_converted_only_where_a_string_will_not_do() {
    let dir = Dir::new();
    let file = "[web]\nport = '8080'\npin = '8080'\ntls = 'true'\nsize = '5'\n\
                backend = { port = '1', user-id = '2', tls = 'false' }";
    let web = load::<Web>(dir.kernel::<Web>(file)).await;
    let Listener { port, pin, tls, size, .. } = &web.listener;
    assert_eq!(
        (*port, pin.as_str(), *tls, size),
        (8080, "8080", true, &Some(Limit::Named("5".into())))
    );
    assert_eq!(web.backend, Some(Backend::Tcp { port: 1, user_id: "2".into(), tls: false }));
}

#[test]
fn each_wrong_value_is_blamed_by_its_own_key() {
    let builder = with(&[
        ("PORT", "70000"),
        ("PIN", "70000"),
        ("TLS", "maybe"),
        ("POOL", "30s"),
        ("LIMIT__A", "1"),
    ]);
    let mut problems = Dir::new().problems(builder);
    problems.sort();
    assert_eq!(
        problems,
        [
            "APP_WEB__LIMIT__A: `web.limit`: data did not match any variant of untagged enum Limit",
            "APP_WEB__POOL: `web.pool`: expected struct Pool, found a string",
            "APP_WEB__PORT: `web.port`: expected u16",
            "APP_WEB__TLS: `web.tls`: expected a boolean, found a string",
        ]
    );
}

#[tokio::test]
async fn a_flattened_map_keeps_its_text_and_its_keys_and_so_does_a_json_value() {
    #[config(section = "labels", on_demand)]
    #[derive(Deserialize)]
    struct Labels {
        json: serde_json::Value,
        #[serde(flatten)]
        rest: BTreeMap<String, String>,
    }
    let variables = (0..100).map(|n| (format!("APP_LABELS__KEY_{n}"), n.to_string()));
    let builder = only::<Labels>(&[("APP_LABELS__JSON", "1")]).env_vars(variables);
    let labels = load::<Labels>(builder).await;
    assert_eq!(labels.rest, (0..100).map(|n| (format!("key_{n}"), n.to_string())).collect());
    assert_eq!(labels.json, "1");
}

#[tokio::test]
async fn a_wrong_guess_is_not_swallowed_by_a_flattened_option_or_a_catch_all_variant() {
    #[derive(Debug, Deserialize, PartialEq)]
    struct Login {
        pin: String,
        port: u16,
    }
    #[derive(Debug, Deserialize, PartialEq)]
    #[serde(untagged)]
    enum Access {
        Login(Login),
        Anonymous {},
    }
    #[config(section = "lenient", on_demand)]
    #[derive(Deserialize)]
    struct Lenient {
        access: Access,
        #[serde(flatten)]
        login: Option<Login>,
    }
    for (pin, port) in [("80", "80"), ("0042", "080"), ("[1]", "80")] {
        let builder =
            ["lenient", "lenient.access"].iter().fold(only::<Lenient>(&[]), |builder, table| {
                builder.set(format!("{table}.pin"), pin).set(format!("{table}.port"), port)
            });
        let (lenient, login) =
            (load::<Lenient>(builder).await, || Login { pin: pin.into(), port: 80 });
        assert_eq!((&lenient.login, &lenient.access), (&Some(login()), &Access::Login(login())));
    }
}

#[test]
fn any_mix_of_right_and_wrong_values_gives_a_config_or_its_mistakes() {
    let keys = "port pin tls hosts ports ports.0 idle_time level pool pool.size size limit backend \
                backend.port backend.user_id backend.tls store store.kind store.size store.label \
                job job.kind job.args job.args.time job.args.tries own_name";
    let keys: Vec<&str> = keys.split_whitespace().collect();
    let values = [
        "",
        "1",
        "007",
        "-1",
        "true",
        "x",
        "1,x",
        "[1,'x']",
        "[[]]",
        "{}",
        "{size='x'}",
        "1s",
        "DISK",
        "Wait",
    ];
    let dir = Dir::new();
    let (mut loaded, mut refused) = (0, 0);
    for seed in 0..400 {
        let mut rng = fastrand::Rng::with_seed(seed);
        let mut builder =
            dir.kernel::<Web>("[web]\nport = '1'\nstore = { kind = 'disk', size = 1, label = '' }");
        for _ in 0..rng.u8(1..6) {
            let (key, value) = (rng.choice(&keys).unwrap(), rng.choice(values).unwrap());
            builder = match rng.bool() {
                true => builder.set(format!("web.{key}"), value),
                false => {
                    builder.env_vars([(format!("APP_WEB__{}", key.replace('.', "__")), value)])
                }
            };
        }
        let Err(error) = builder.check() else {
            loaded += 1;
            continue;
        };
        refused += 1;
        let text = error.to_string();
        assert!(
            !text.contains("panicked") && !text.contains("more mistakes"),
            "seed {seed}: {text}"
        );
        assert!(
            cause(&error)
                .problems()
                .iter()
                .all(|p| p.key().is_some_and(|key| key.starts_with("web")))
        );
    }
    assert!(loaded > 20 && refused > 20, "{loaded} loaded, {refused} refused");
}

#[tokio::test]
async fn a_variable_finds_its_key_in_a_tagged_enum_that_denies_unknown_fields() {
    #[config(section = "caching", on_demand)]
    #[derive(Deserialize)]
    struct Caching(Cache);
    #[derive(Debug, Deserialize, PartialEq)]
    #[serde(tag = "kind", rename_all_fields = "kebab-case", deny_unknown_fields)]
    enum Cache {
        Memory { max_size: u32, max_age: Option<Duration> },
    }
    let variables = [("KIND", "memory"), ("MAX_SIZE", "7"), ("MAX_AGE", "1s")];
    let variables = variables.map(|(name, value)| (format!("APP_CACHING__{name}"), value));
    let cache = load::<Caching>(only::<Caching>(&[]).env_vars(variables)).await;
    assert_eq!(cache.0, Cache::Memory { max_size: 7, max_age: Some(Duration::from_secs(1)) });
}
