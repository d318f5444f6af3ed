//! A mistake never passes for a setting.

use std::collections::BTreeMap;
use std::net::SocketAddr;

use kernel::prelude::*;
use serde::Deserialize;

use crate::support::*;

#[config(section = "auth", on_demand)]
#[derive(Debug, Default, Deserialize)]
#[serde(default)]
struct Auth {
    required: bool,
    token: String,
    issuer: Option<String>,
    admins: Vec<String>,
    rate: Reloadable<u32>,
}

#[test]
fn an_unknown_key_that_is_close_to_an_unset_one_is_an_error() {
    let dir = Dir::new();
    for (builder, expected) in [
        (
            dir.kernel::<Auth>("[auth]\nrequried = true"),
            "app.toml:2:1: `auth.requried`: unknown key; did you mean `required`?",
        ),
        (
            only::<Auth>(&[("APP_AUTH__REQURIED", "true")]),
            "APP_AUTH__REQURIED: `auth.requried`: unknown key; did you mean `required`?",
        ),
        (
            only::<Auth>(&[("APP_AUTH__TOKN_FILE", "x")]),
            "APP_AUTH__TOKN_FILE: `auth.tokn_file`: unknown key; did you mean `token`?",
        ),
        (only::<Auth>(&[]).set("auth.colour", 1), "--set auth.colour: `auth.colour`: unknown key"),
        (
            only::<Auth>(&[]).set("server.prot", 1),
            "--set server.prot: `server.prot`: unknown key; did you mean `port`?",
        ),
    ] {
        assert_eq!(dir.problems(builder), [expected]);
    }
    let section = dir.problems(dir.kernel::<Auth>("[atuh]\nrequired = true"));
    assert_eq!(section, ["app.toml:1:2: `atuh`: unknown key; did you mean `auth`?"]);
}

#[test]
fn a_later_versions_keys_do_not_stop_a_rollback() {
    let dir = Dir::new();
    let file = "[auth]\ntoken = 'a'\ntokens = ['a', 'b']\nscopes = []\n[billing]\nplan = 1";
    assert_eq!(dir.warnings(dir.kernel::<Auth>(file)).len(), 3);
}

#[test]
fn one_key_turns_these_errors_into_warnings_unless_the_program_is_strict() {
    let dir = Dir::new();
    let builder =
        |file: &str| dir.kernel::<Auth>(format!("auth.requried = true\n{file}")).set("zz", 1);
    assert_eq!(dir.warnings(builder("kernel.allow_unknown_keys = true")).len(), 2);
    let allowed = || builder("").env_vars([("APP_KERNEL__ALLOW_UNKNOWN_KEYS", "1")]);
    assert_eq!(dir.warnings(allowed()).len(), 2);
    assert_eq!(wrong_keys(allowed().strict_config()), ["auth.requried", "zz"]);
    assert_eq!(wrong_keys(builder("kernel.allow_unknown_keys = false")), ["auth.requried", "zz"]);
    assert!(wrong_keys(builder("kernel.allow_unknown_keys = 'x'"))[0].starts_with("kernel."));
}

#[tokio::test]
async fn neither_a_typo_nor_a_lost_file_resets_a_live_value() {
    let dir = Dir::new();
    let path = dir.write("app.toml", "auth.rate = 50");
    let builder = only::<Auth>(&[]).optional_config_file(&path);
    let (app, auth) = boot::<Auth>(builder.optional_config_file(dir.path("late.toml"))).await;
    let refusal = || dir.relative(&app.handle().reload().unwrap_err().problems()[0]);

    dir.write("app.toml", "auth.rtae = 60");
    assert_eq!(refusal(), "app.toml:1:6: `auth.rtae`: unknown key; did you mean `rate`?");
    std::fs::remove_file(path).unwrap();
    assert_eq!(
        refusal(),
        "app.toml: the file was read before, and is gone; put it back, or restart"
    );
    assert_eq!(*auth.rate.get(), 50);

    dir.write("app.toml", "");
    let late = dir.write("late.toml", "auth.rate = 70");
    app.handle().reload().unwrap();
    std::fs::remove_file(late).unwrap();
    assert!(refusal().starts_with("late.toml: the file was read before"));
    assert_eq!(*auth.rate.get(), 70);
}

#[tokio::test]
async fn an_empty_variable_erases_no_value() {
    let dir = Dir::new();
    let file = || dir.kernel::<Auth>("[auth]\ntoken = 'a'\nissuer = 'b'\nadmins = ['c']");
    let empty = ["TOKEN", "ISSUER", "ADMINS"].map(|name| (format!("APP_AUTH__{name}"), ""));
    let problems = dir.problems(file().env_vars(empty.clone()));
    assert_eq!(problems.len(), 3);
    let expected = "APP_AUTH__TOKEN: `auth.token`: the variable is empty, which would erase the value \
                    from app.toml:2:9; unset it, or clear the key on purpose with `--set auth.token=`";
    assert!(problems[0].starts_with(expected), "{problems:?}");

    let cleared = file().env_vars(empty.clone()).set("auth.token", "").set("auth.issuer", "");
    let auth = load::<Auth>(cleared.set("auth.admins", "")).await;
    assert!(auth.token.is_empty() && auth.issuer.is_none() && auth.admins.is_empty());
    if cfg!(unix) {
        assert!(problems[0].ends_with("or APP_AUTH__TOKEN_FILE=/dev/null"));
        let files = empty.map(|(name, _)| (name + "_FILE", "/dev/null"));
        let auth = load::<Auth>(file().env_vars(files)).await;
        assert!(auth.token.is_empty() && auth.issuer.is_none() && auth.admins.is_empty());
    }
}

#[test]
fn a_source_that_sets_nothing_is_warned_of() {
    let dir = Dir::new();
    let variables = [("APP_RATE", "1"), ("APP_COLOUR", "red"), ("OTHER_RATE", "1")];
    assert_eq!(
        dir.warnings(only::<Auth>(&variables).strict_config()),
        ["APP_COLOUR: sets no key", "APP_RATE: sets no key; did you mean APP_AUTH__RATE?"]
    );
    assert_eq!(dir.warnings(only::<Auth>(&variables).env_prefix("")), [""; 0]);
    assert_eq!(
        dir.warnings(only::<Server>(&[]).replace(Server { port: 1 }).set("server.port", 2)),
        [
            "--set server.port: `server.port`: has no effect, because the program supplies `Server` itself"
        ]
    );
}

#[config(section = "listen", on_demand)]
#[derive(Debug, Deserialize)]
struct Listen {
    #[serde(default)]
    name: String,
    #[serde(flatten)]
    tls: Option<Tls>,
    #[serde(flatten)]
    proxy: Option<Proxy>,
    #[serde(flatten)]
    auth: Auth,
}

#[derive(Debug, Deserialize, PartialEq)]
struct Tls {
    tls_port: u16,
    tls_cert: String,
    tls_peer: Option<SocketAddr>,
    tls_limit: Option<Limit>,
}

#[derive(Debug, Deserialize, PartialEq)]
#[serde(untagged)]
enum Limit {
    Count(u32),
    Named(String),
}

#[derive(Debug, Deserialize, PartialEq)]
#[serde(untagged)]
enum Proxy {
    Login { proxy: String, proxy_user: String },
    Open { proxy: String },
}

#[test]
fn a_mistake_under_a_flattened_option_is_an_error() {
    let dir = Dir::new();
    for (keys, key, message) in [
        ("tls_cert = 'c'\ntls_port = 'https'", "tls_port", "expected u16, found a string"),
        ("tls_port = 70000\ntls_cert = 'c'", "tls_port", "expected u16"),
        (
            "tls_limit = 'all'\ntls_port = true\ntls_cert = 'c'",
            "tls_port",
            "expected u16, found a boolean",
        ),
        ("tls_port = 1\ntls_peer = 'x'\ntls_cert = 'c'", "tls_peer", "invalid socket address"),
        ("tls_port = 443", "tls_cert", "missing; set it in app.toml"),
        ("tls_port = 443\ntls_limit = 'all'\nproxy = 'p'", "tls_cert", "missing"),
        ("proxy_user = 'u'", "proxy", "missing"),
    ] {
        let problem = problem(dir.kernel::<Listen>(format!("[listen]\n{keys}")));
        assert_eq!(problem.key().unwrap(), format!("listen.{key}"), "{keys}: {problem}");
        assert!(dir.relative(problem.message()).starts_with(message), "{keys}: {problem}");
    }
    let variables = [("APP_LISTEN__TLS_PORT", "https"), ("APP_LISTEN__TLS_CERT", "c")];
    assert_eq!(problem(only::<Listen>(&variables)).origin(), Some("APP_LISTEN__TLS_PORT"));
}

#[tokio::test]
async fn a_flattened_option_may_be_whole_or_absent() {
    let dir = Dir::new();
    let tls = "tls_port = 443\ntls_cert = 'c'\ntls_limit = 'all'";
    for (tls, proxy) in [("", ""), (tls, ""), ("", "proxy = 'p'"), (tls, "proxy = 'p'")] {
        let file = format!("[listen]\nname = 'n'\n{proxy}\n{tls}\nrequired = true");
        let listen = load::<Listen>(dir.kernel::<Listen>(file).strict_config()).await;
        assert_eq!(
            (listen.tls.is_none(), listen.proxy.is_none()),
            (tls.is_empty(), proxy.is_empty())
        );
        assert!(listen.auth.required && listen.name == "n");
    }
}

#[test]
fn unknown_keys_are_noticed_where_serde_lists_no_fields() {
    #[config(section = "sinks", on_demand)]
    #[derive(Deserialize)]
    struct Sinks(#[expect(dead_code)] BTreeMap<String, Sink>);
    #[derive(Deserialize)]
    #[serde(tag = "kind")]
    #[expect(dead_code)]
    enum Sink {
        File { path: Option<String> },
        Http { auth: Option<Auth> },
    }
    let dir = Dir::new();
    assert_eq!(
        dir.problems(dir.kernel::<Listen>("[listen]\nrequried = true\nnmae = 'n'")),
        [
            "app.toml:2:12: `listen.requried`: unknown key; did you mean `required`?",
            "app.toml:3:8: `listen.nmae`: unknown key; did you mean `name`?"
        ]
    );
    assert_eq!(
        dir.warnings(dir.kernel::<Listen>("[listen]\ncolour = 1\ntoken = 'a'\ntokens = 1")),
        [
            "app.toml:2:10: `listen.colour`: unknown key",
            "app.toml:4:10: `listen.tokens`: unknown key; did you mean `token`?"
        ]
    );
    let secret = only::<Listen>(&[("APP_LISTEN__TOKEN_FILE", "/run/secrets/token")]);
    assert_eq!(wrong_keys(secret), ["listen.token_file"]);
    let file = "[sinks]\na = { kind = 'File', path = 'p' }\nb = { kind = 'Http', path = 'p' }\n\
                c = { kind = 'Http', auth.rtae = 1 }";
    assert_eq!(wrong_keys(dir.kernel::<Sinks>(file)), ["sinks.c.auth.rtae"]);
    let strict = dir.kernel::<Sinks>(file).strict_config();
    assert_eq!(wrong_keys(strict), ["sinks.b.path", "sinks.c.auth.rtae"]);
    let switched = dir.kernel::<Sinks>("sinks.a = { kind = 'File', path = 'p' }");
    assert_eq!(dir.warnings(switched.set("sinks.a.kind", "Http")), [""; 0]);
}

#[tokio::test]
async fn booleans_and_integers_are_read_as_operators_write_them() {
    for (words, expected) in
        [(["1", "yes", "ON", "True"], true), (["0", "No", "off", "FALSE"], false)]
    {
        for word in words {
            let variables = |section: &str| {
                [("REQUIRED", word), ("RATE", "20_000_000"), ("TOKEN", word)]
                    .map(|(name, value)| (format!("APP_{section}__{name}"), value))
            };
            let plain = load::<Auth>(only::<Auth>(&[]).env_vars(variables("AUTH"))).await;
            let flat = load::<Listen>(only::<Listen>(&[]).env_vars(variables("LISTEN"))).await;
            for auth in [&plain, &flat.auth] {
                assert_eq!(
                    (auth.required, *auth.rate.get(), &*auth.token),
                    (expected, 20_000_000, word)
                );
            }
        }
    }
    for (key, text) in
        [("auth.required", "2"), ("auth.rate", "_1"), ("auth.rate", "1__0"), ("auth.rate", "1,000")]
    {
        assert_eq!(wrong_keys(only::<Auth>(&[]).set(key, text)), [key]);
    }
}

#[test]
fn redaction_leaves_keys_whole() {
    #[config(section = "closed", on_demand)]
    #[derive(Deserialize)]
    #[serde(deny_unknown_fields)]
    struct Closed {
        #[serde(flatten)]
        _auth: Auth,
    }
    for value in ["./config.toml", "file", "config_file"] {
        let problem = problem(only::<Closed>(&[("APP_CLOSED__CONFIG_FILE_PATH", value)]));
        assert_eq!(problem.message(), "unknown field `config_file_path`");
    }
}
