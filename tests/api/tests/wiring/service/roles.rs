//! `when`, from the config sources to a running kernel.

use std::sync::Arc;

use kernel::prelude::*;
use kernel::{Builder, ErrorKind, Wanted};

use super::service;
use crate::planned;

#[config(section = "node")]
#[derive(serde::Deserialize)]
struct Roles {
    api: bool,
}

#[config(section = "api")]
#[derive(serde::Deserialize)]
struct ApiConfig {
    port: u16,
}

struct Api;

#[subsystem(when = |roles: &Roles| roles.api)]
impl Api {
    fn new(config: &ApiConfig) -> kernel::Result<Self> {
        anyhow::ensure!(config.port != 1, "the port is taken");
        Ok(Self)
    }
}

#[subsystem]
struct Status {
    #[inject]
    api: Wanted<Api>,
}

fn node(api: bool) -> Builder {
    registry!(service(&[]); Roles, ApiConfig, Api, Status).set("node.api", api).strict_config()
}

#[tokio::test]
async fn a_role_that_is_off_is_absent_and_its_config_is_neither_demanded_nor_unknown() {
    assert_eq!(planned(&node(false)), ["Status"]);
    for builder in [node(false), node(false).set("api.port", "not a number")] {
        let has_api = builder.run(async { Ok(Status::current().api.get().is_some()) });
        assert!(!has_api.await.unwrap());
    }
}

#[tokio::test]
async fn a_role_that_is_on_is_mandatory() {
    let has_api =
        node(true).set("api.port", 80).run(async { Ok(Status::current().api.get().is_some()) });
    assert!(has_api.await.unwrap());
    assert_eq!(node(true).boot().await.unwrap_err().kind(), ErrorKind::Config);
    let error = node(true).set("api.port", 1).boot().await.unwrap_err();
    assert_eq!(error.failures()[0].subsystem(), "Api");
}

#[test]
fn a_supplied_config_decides_too() {
    assert_eq!(planned(&node(false).replace(Roles { api: true })), ["Api", "Status"]);
}

#[tokio::test]
async fn a_reload_does_not_change_the_roles() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("shop.toml");
    std::fs::write(&file, "node.api = false").unwrap();
    let builder = registry!(service(&[]); Roles, ApiConfig, Api, Status).config_file(&file);
    let app = builder.boot().await.unwrap();
    std::fs::write(&file, "node.api = true").unwrap();
    assert_eq!(app.handle().reload().unwrap().refused(), ["node.api"]);
}

#[test]
fn depending_on_an_absent_role_is_an_error_of_the_plan() {
    #[subsystem]
    struct Docs {
        #[inject]
        _api: Arc<Api>,
    }

    let error = node(false).select::<Docs>().plan().unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Plan);
    assert!(
        ["Docs", "Api", "Roles"].iter().all(|name| error.to_string().contains(name)),
        "{error}"
    );
}

#[test]
fn a_role_that_cannot_be_decided_says_why() {
    let error = node(true).set("node.api", "perhaps").plan().unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Config);
    assert!(error.to_string().contains("--set node.api"), "{error}");

    struct Moody;

    #[subsystem(when = |_: &Roles| panic!("undecided"))]
    impl Moody {
        fn new() -> Self {
            Self
        }
    }

    let error = node(true).select::<Moody>().plan().unwrap_err().to_string();
    assert!(error.contains("the `when` that tests `Roles` panicked: undecided"), "{error}");
}

#[tokio::test]
async fn without_and_select_stop_demanding_a_config_as_well() {
    #[subsystem(optional)]
    struct Extra {
        #[inject]
        _config: Arc<ApiConfig>,
    }

    #[subsystem]
    struct Core {
        #[inject]
        _roles: Arc<Roles>,
    }

    let all =
        || registry!(service(&[]); ApiConfig, Extra, Core).set("node.api", true).strict_config();
    let port = || async { Ok(ApiConfig::try_current().ok().map(|config| config.port)) };
    assert_eq!(all().boot().await.unwrap_err().kind(), ErrorKind::Config);
    assert_eq!(all().without::<Extra>().run(port()).await.unwrap(), None);
    // Any code may read a registered config, so one that is there is still read.
    assert_eq!(all().without::<Extra>().set("api.port", 80).run(port()).await.unwrap(), Some(80));
    assert_eq!(all().select::<Core>().set("api.port", 80).run(port()).await.unwrap(), None);
}
