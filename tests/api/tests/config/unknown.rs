//! Keys and variables that no config reads.

use kernel::event::EventKind;
use kernel::prelude::*;
use serde::Deserialize;

use crate::support::*;

#[config(on_demand)]
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Whole {
    port: u16,
}

#[test]
fn an_unknown_key_is_a_warning_and_in_strict_mode_an_error() {
    let dir = Dir::new();
    let builder = || {
        dir.kernel::<Db>("[db]\nurl = 'x'\npool.sise = 1\ncolour = 1\n[sever]\nport = 1")
            .set("db.pool", "{ size = 1, idle = 1 }")
            .env_vars([("APP_DB__POOL__IDEL", "1")])
    };
    let expected = [
        "app.toml:3:6: `db.pool.sise`: unknown key; did you mean `size`?",
        "app.toml:4:1: `db.colour`: unknown key",
        "app.toml:5:2: `sever`: unknown key; did you mean `server`?",
        "APP_DB__POOL__IDEL: `db.pool.idel`: unknown key; did you mean `idle`?",
    ];
    assert_eq!(dir.warnings(builder()), expected);
    assert_eq!(dir.problems(builder().strict_config()), expected);
}

#[tokio::test]
async fn a_boot_reports_a_warning_as_an_event() {
    let (app, _) = boot::<Db>(only::<Db>(&[("APP_DB__URL", "x"), ("APP_DB__URI", "x")])).await;
    let warned = app.handle().events().into_iter().any(|event| {
        matches!(event.kind(), EventKind::ConfigWarning { message, .. } if message.contains("db.uri"))
    });
    assert!(warned);
}

#[test]
fn the_section_of_a_config_outside_the_plan_is_not_unknown() {
    let dir = Dir::new();
    let builder = dir.kernel::<Db>("db.url = 'x'\n[server]\nport = 'x'\nother = 1");
    let builder = builder.env_vars([("APP_SERVER__ANY", "1")]).strict_config();
    assert_eq!(dir.warnings(builder), [""; 0]);
}

#[test]
fn two_configs_can_share_a_section() {
    #[config(section = "shared", on_demand)]
    #[derive(Deserialize)]
    #[expect(dead_code)]
    struct Left {
        left: u8,
    }
    #[config(section = "shared", on_demand)]
    #[derive(Deserialize)]
    #[expect(dead_code)]
    struct Right {
        right: u8,
    }
    let dir = Dir::new();
    let builder = || dir.kernel::<Left>("[shared]\nleft = 1\nright = 1\nmiddle = 1");
    for builder in [builder(), builder().select::<Right>()] {
        assert_eq!(dir.warnings(builder), ["app.toml:4:1: `shared.middle`: unknown key"]);
    }
}

#[tokio::test]
async fn the_variables_that_kubernetes_injects_never_stop_a_boot() {
    let dir = Dir::new();
    let builder = dir.kernel::<Whole>("port = 80\ndb.url = 'x'").select::<Db>().strict_config();
    let builder = builder.env_vars([
        ("APP_PORT", "tcp://10.0.0.11:8080"),
        ("APP_PORT_8080_TCP", "tcp://10.0.0.11:8080"),
        ("APP_PORT_8080_TCP_PORT", "8080"),
        ("APP_SERVICE_HOST", "10.0.0.11"),
        ("APP_SERVICE_PORT", "8080"),
        ("APP_DB_PORT", "tcp://10.0.0.12:5432"),
        ("APP_DB_SERVICE_HOST", "10.0.0.12"),
        ("APP_DB", "main"),
        ("APP_DB_FILE", "/nowhere"),
        ("APP_OTHER__THING", "1"),
        ("APP_", "1"),
    ]);
    let warnings = builder.check().unwrap().warnings().to_vec();
    let warned: Vec<_> = warnings.iter().filter_map(|line| line.split(':').next()).collect();
    assert_eq!(warned, ["APP_", "APP_DB", "APP_DB_FILE", "APP_OTHER__THING"]);
    assert_eq!(load::<Whole>(builder).await.port, 80);
}

#[tokio::test]
async fn a_service_link_sets_no_key_but_a_users_variable_of_its_name_does() {
    #[config(on_demand)]
    #[derive(Default, Deserialize)]
    #[serde(default)]
    struct Linked {
        port: u16,
        service_host: String,
        service_port: u16,
        service_port_http: u16,
        port_80_tcp: String,
        port_80_tcp_port: u16,
        port_80_tcp_proto: String,
        port_80_tcp_addr: String,
    }
    let injected = |host: &str, link: &str| {
        only::<Linked>(&[
            ("APP_SERVICE_HOST", host),
            ("APP_SERVICE_PORT", "80"),
            ("APP_SERVICE_PORT_HTTP", "80"),
            ("APP_PORT", link),
            ("APP_PORT_80_TCP", link),
            ("APP_PORT_80_TCP_PORT", "80"),
            ("APP_PORT_80_TCP_PROTO", "tcp"),
            ("APP_PORT_80_TCP_ADDR", host),
        ])
        .strict_config()
    };
    for (host, link) in [("10.0.0.1", "tcp://10.0.0.1:80"), ("fd00::1", "tcp://[fd00::1]:80")] {
        let origins = injected(host, link).check().unwrap();
        assert_eq!(
            origins.iter().filter(|&(_, origin)| origin == "default").count(),
            8,
            "{origins}"
        );
        assert_eq!(origins.warnings(), [""; 0]);

        // A pod's own variables replace the injected ones of their names.
        let own = [("APP_PORT", "8080"), ("APP_SERVICE_HOST", "db.internal")];
        let linked = load::<Linked>(injected(host, link).env_vars(own)).await;
        assert_eq!(
            (linked.port, linked.service_host.as_str(), linked.service_port),
            (8080, "db.internal", 0)
        );
    }
    let unlinked = only::<Linked>(&[("APP_SERVICE_HOST", "10.0.0.1"), ("APP_SERVICE_PORT", "80")]);
    assert_eq!(load::<Linked>(unlinked).await.service_port, 80);
}

#[test]
fn a_variable_with_one_underscore_too_few_is_pointed_out() {
    let dir = Dir::new();
    let builder = dir.kernel::<Db>("db.url = 'x'").env_vars([("APP_DB_URL", "y")]).strict_config();
    assert_eq!(dir.warnings(builder), ["APP_DB_URL: sets no key; did you mean APP_DB__URL?"]);
}

#[test]
fn deny_unknown_fields_is_honoured_and_reported_once() {
    let dir = Dir::new();
    assert_eq!(
        dir.problems(dir.kernel::<Whole>("port = 1\nprot = 2").strict_config()),
        ["app.toml:2:8: `prot`: unknown key; did you mean `port`?"]
    );
}

#[test]
fn a_flood_of_unknown_keys_is_cut_short() {
    let dir = Dir::new();
    let keys: String = (0..1000).map(|n| format!("key{n} = 1\n")).collect();
    let warnings = dir.warnings(dir.kernel::<Db>(format!("[db]\nurl = 'x'\n{keys}")));
    assert_eq!((warnings.len(), warnings[50].as_str()), (51, "and 950 more unknown keys"));
}

#[test]
fn a_file_that_is_given_twice_has_its_unknown_key_reported_once() {
    let dir = Dir::new();
    let builder = dir.kernel::<Db>("[db]\nurl = 'x'\ncolour = 1").config_file(dir.path("app.toml"));
    assert_eq!(dir.warnings(builder), ["app.toml:3:1: `db.colour`: unknown key"]);
}
