//! Which source wins.

use std::collections::BTreeMap;

use kernel::prelude::*;
use serde::Deserialize;

use crate::support::*;

#[tokio::test]
async fn each_source_wins_over_the_ones_before_it() {
    #[config(section = "order", on_demand)]
    #[derive(Default, Deserialize)]
    #[serde(default)]
    struct Order {
        a: u8,
        b: u8,
        c: u8,
        d: u8,
        e: u8,
        f: u8,
    }
    let dir = Dir::new();
    dir.write("app.prod.toml", "[order]\nc = 2\nd = 2\ne = 2\nf = 2");
    let builder = dir
        .kernel::<Order>("[order]\nb = 1\nc = 1\nd = 1\ne = 1\nf = 1")
        .set("order.f", 9)
        .set("order.f", 5)
        .env_vars([("APP_ORDER__E", "4"), ("APP_ORDER__F", "4")])
        .optional_config_file(dir.path("absent.toml"))
        .optional_config_file(dir.write("local.toml", "[order]\nd = 3\ne = 3\nf = 3"))
        .profile("prod");

    assert_eq!(
        dir.relative(builder.check().unwrap()),
        "order.a  default\n\
         order.b  app.toml:2:5\n\
         order.c  app.prod.toml:2:5\n\
         order.d  local.toml:2:5\n\
         order.e  APP_ORDER__E\n\
         order.f  --set order.f\n"
    );
    let order = load::<Order>(builder).await;
    assert_eq!([order.a, order.b, order.c, order.d, order.e, order.f], [0, 1, 2, 3, 4, 5]);
}

#[tokio::test]
async fn a_wrong_value_that_is_overridden_is_no_error() {
    let dir = Dir::new();
    let builder = dir.kernel::<Server>("server.port = 'x'").env_vars([("APP_SERVER__PORT", "1")]);
    assert_eq!(load::<Server>(builder.strict_config()).await.port, 1);
}

#[tokio::test]
async fn a_whole_file_config_sees_the_file_without_the_registered_sections() {
    #[config(on_demand)]
    #[derive(Deserialize)]
    #[serde(deny_unknown_fields)]
    struct Rest {
        a: u8,
    }
    let dir = Dir::new();
    let builder = dir.kernel::<Rest>("a = 1\n[db]\nurl = 'x'\n[server]\nport = 1").select::<Db>();
    assert_eq!(load::<Rest>(builder).await.a, 1);
}

#[tokio::test]
async fn a_section_can_lie_inside_another() {
    #[config(section = "store", on_demand)]
    #[derive(Deserialize)]
    struct Store(BTreeMap<String, String>);

    #[config(section = "store.read-cache", on_demand)]
    #[derive(Deserialize)]
    struct Cache {
        size: u8,
    }
    let dir = Dir::new();
    let builder = dir.kernel::<Store>("[store]\npath = 'p'\n[store.read-cache]\nsize = 1");
    let builder = builder.select::<Cache>().env_vars([("APP_STORE__READ_CACHE__SIZE", "2")]);
    let both = async { Ok((Store::current().0["path"].clone(), Cache::current().size)) };
    assert_eq!(builder.strict_config().run(both).await.unwrap(), ("p".to_owned(), 2));
}

#[tokio::test]
async fn the_process_environment_is_read_unless_another_is_given() {
    #[config(on_demand)]
    #[derive(Deserialize)]
    struct Process {
        path: Option<String>,
    }
    let builder = || Kernel::builder().select::<Process>();
    assert_eq!(load::<Process>(builder()).await.path, None);
    assert_eq!(load::<Process>(builder().env_prefix("")).await.path, std::env::var("PATH").ok());
    assert_eq!(load::<Process>(builder().env_prefix("").env_vars([("A", "")])).await.path, None);
}

#[tokio::test]
async fn a_replaced_config_is_not_read_and_its_keys_are_not_unknown() {
    let dir = Dir::new();
    let builder = dir.kernel::<Server>("server.port = 'x'").replace(Server { port: 7 });
    assert_eq!(load::<Server>(builder.strict_config()).await.port, 7);
}

#[test]
fn a_source_that_can_have_no_effect_is_a_warning() {
    let dir = Dir::new();
    let unprefixed = Kernel::builder().select::<Server>().set("server.port", 1);
    assert_eq!(
        dir.warnings(unprefixed.env_vars([("APP_SERVER__PORT", "2")])),
        ["`env_vars` has no effect without `env_prefix` or `env_alias`"]
    );
}

#[test]
fn a_profile_without_a_file_is_an_error() {
    let dir = Dir::new();
    let builder = dir.kernel::<Server>("server.port = 1").optional_config_file(dir.path("b.json"));
    assert_eq!(
        dir.problems(builder.profile("prdo")),
        [r#"the profile "prdo" has no file; tried "app.prdo.toml", "b.prdo.json""#]
    );
}

#[tokio::test]
async fn a_map_keeps_the_order_written_and_later_layers_append() {
    #[config(section = "rules", on_demand)]
    #[derive(Deserialize)]
    struct Rules(indexmap::IndexMap<String, toml::Value>);

    let dir = Dir::new();
    dir.write("app.prod.toml", "[rules]\nd = 1\nz = 2");
    let file = "[rules]\nz = 1\ny.a = 1\nx = 1\ny.b = 1\n[rules.w.inner]\n[rules.v]\n[rules.w]";
    let builder = dir.kernel::<Rules>(file).profile("prod").env_vars([("APP_RULES__C", "1")]);
    let rules = load::<Rules>(builder.set("rules.b", 1).set("rules.a", 1).set("rules.x", 1)).await;
    assert_eq!(rules.0.keys().cloned().collect::<String>(), "zyxwvdcba");
    assert_eq!(rules.0["z"], 2.into());
}
