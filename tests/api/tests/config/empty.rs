//! Empty variables, as Compose writes them for those that are not set.

use std::net::IpAddr;
use std::time::Duration;

use kernel::prelude::*;
use serde::Deserialize;

use crate::support::*;

#[config(section = "compose", on_demand)]
#[derive(Debug, Default, Deserialize, PartialEq)]
#[serde(default)]
struct Compose {
    port: u16,
    ratio: f32,
    tls: bool,
    wait: Duration,
    ip: Option<IpAddr>,
    name: String,
    pool: Option<Pool>,
}

#[config(section = "flat_compose", on_demand)]
#[derive(Deserialize)]
struct Flat {
    #[serde(flatten)]
    compose: Compose,
}

#[tokio::test]
async fn an_empty_variable_is_unset_unless_its_type_has_an_empty_value() {
    let dir = Dir::new();
    let keys = "port = 1\nratio = 2\ntls = true\nwait = '3s'\nname = ''";
    let file = format!("[compose]\n{keys}\n[flat_compose]\n{keys}");
    let empty = |section: &str| {
        ["PORT", "RATIO", "TLS", "WAIT", "NAME", "POOL__SIZE"]
            .map(|name| (format!("APP_{section}__{name}"), ""))
    };
    let wait = Duration::from_secs(3);
    let from_file = Compose { port: 1, ratio: 2.0, tls: true, wait, ..Compose::default() };
    for (file, expected) in [(file.as_str(), from_file), ("", Compose::default())] {
        let builder = dir.kernel::<Compose>(file).env_vars(empty("COMPOSE")).strict_config();
        assert_eq!(*load::<Compose>(builder.env_vars([("APP_COMPOSE__IP", "")])).await, expected);
        let builder = dir.kernel::<Flat>(file).env_vars(empty("FLAT_COMPOSE")).strict_config();
        assert_eq!(load::<Flat>(builder).await.compose, expected);
    }
}

#[tokio::test]
async fn so_it_is_in_an_untagged_enum() {
    #[config(section = "either", on_demand)]
    #[derive(Deserialize)]
    struct Either(Variants);
    #[derive(Debug, Deserialize, PartialEq)]
    #[serde(untagged)]
    enum Variants {
        Tcp { port: u16, name: String },
    }
    let dir = Dir::new();
    let builder = dir.kernel::<Either>("either = { port = 1, name = '' }");
    let builder = builder.env_vars([("APP_EITHER__PORT", ""), ("APP_EITHER__NAME", "")]);
    assert_eq!(load::<Either>(builder).await.0, Variants::Tcp { port: 1, name: String::new() });
}

#[test]
fn a_required_key_is_then_missing() {
    let problem = problem(only::<Server>(&[("APP_SERVER__PORT", "")]));
    assert_eq!(problem.to_string(), "`server.port`: missing; set it with APP_SERVER__PORT");
}

#[tokio::test]
async fn an_empty_variable_does_not_clash_with_a_mounted_secret() {
    let dir = Dir::new();
    let secret = dir.write("secret", "mounted");
    for (plain, file, url) in [("", secret.to_str().unwrap(), "mounted"), ("plain", "", "plain")] {
        let builder = only::<Db>(&[("APP_DB__URL", plain), ("APP_DB__URL_FILE", file)]);
        assert_eq!(load::<Db>(builder.strict_config()).await.url, url);
    }
}

#[test]
fn anything_else_that_is_empty_is_a_mistake() {
    let dir = Dir::new();
    let secret =
        only::<Compose>(&[]).env_vars([("APP_COMPOSE__PORT_FILE", dir.write("secret", ""))]);
    for builder in [secret, dir.kernel::<Compose>("compose.port = ''")] {
        assert_eq!(wrong_keys(builder), ["compose.port"]);
    }
}
