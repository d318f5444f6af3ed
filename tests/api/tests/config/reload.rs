//! Reloading by a call.

use std::collections::HashMap;

use futures_util::FutureExt;
use kernel::event::EventKind;
use kernel::prelude::*;
use serde::Deserialize;

use crate::support::*;

#[config(section = "live", on_demand, validate = within_capacity)]
#[derive(Deserialize)]
struct Live {
    #[serde(default)]
    capacity: u32,
    #[serde(default)]
    limit: Reloadable<u32>,
    #[serde(default = "info")]
    level: Reloadable<String>,
    #[serde(default)]
    nested: Nested,
    #[serde(default)]
    pool: Reloadable<Pool>,
    #[serde(default)]
    tenants: HashMap<String, Nested>,
    extra: Option<Reloadable<String>>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Nested {
    first: Reloadable<String>,
    second: Reloadable<String>,
}

fn info() -> Reloadable<String> {
    "info".to_owned().into()
}

fn within_capacity(live: &Live) -> kernel::Result<()> {
    anyhow::ensure!(*live.limit.get() <= live.capacity, "`limit` exceeds `capacity`");
    Ok(())
}

/// Rewrites the section and reloads. Gives the changed keys and the refused ones.
fn edit(dir: &Dir, app: &kernel::App, section: &str) -> (String, String) {
    dir.write("app.toml", format!("[live]\n{section}"));
    let reloaded = app.handle().reload().unwrap();
    (reloaded.changed().join(" "), reloaded.refused().join(" "))
}

fn keys(changed: &str, refused: &str) -> (String, String) {
    (changed.to_owned(), refused.to_owned())
}

#[tokio::test]
async fn only_the_reloadable_key_changes_and_the_fixed_one_is_refused_by_name() {
    let dir = Dir::new();
    let (app, live) = boot::<Live>(dir.kernel::<Live>("[live]\ncapacity = 1\nlevel = 'a'")).await;
    assert_eq!(edit(&dir, &app, "capacity = 2\nlevel = 'b'"), keys("live.level", "live.capacity"));
    assert_eq!((live.capacity, live.level.get().as_str()), (1, "b"));
    assert_eq!(edit(&dir, &app, "capacity = 2\nlevel = 'b'"), keys("", "live.capacity"));
    assert_eq!(edit(&dir, &app, "level = 'b'\n\ncapacity = 0x1"), keys("", ""));
}

#[tokio::test]
async fn a_task_is_woken_only_by_a_change_of_its_field() {
    let dir = Dir::new();
    let (app, live) = boot::<Live>(dir.kernel::<Live>("live.level = 'a'")).await;
    let mut changes = live.level.changes();
    edit(&dir, &app, "level = 'a'\npool.size = 1");
    assert!(changes.next().now_or_never().is_none());

    let (next, _) = tokio::join!(changes.next(), async { edit(&dir, &app, "level = 'b'") });
    assert_eq!(*next, "b");
    edit(&dir, &app, "level = 'c'");
    edit(&dir, &app, "level = 'd'");
    assert_eq!(*changes.next().await, "d");
    assert!(changes.next().now_or_never().is_none());
}

#[tokio::test]
async fn a_field_leaves_its_default_and_returns_to_it() {
    let dir = Dir::new();
    let (app, live) = boot::<Live>(dir.kernel::<Live>("")).await;
    let values =
        || [&live.level, &live.nested.first, &live.nested.second].map(|f| f.get().to_string());
    assert_eq!(edit(&dir, &app, "nested.second = 'b'"), keys("live.nested.second", ""));
    assert_eq!(values(), ["info", "", "b"]);
    edit(&dir, &app, "level = 'c'\nnested.first = 'a'");
    assert_eq!(values(), ["c", "a", ""]);
    assert_eq!(edit(&dir, &app, ""), keys("live.level live.nested.first", ""));
    assert_eq!(values(), ["info", "", ""]);
}

#[tokio::test]
async fn the_entries_of_a_map_are_never_mixed_up() {
    let dir = Dir::new();
    let tenants = |entry: fn(u32) -> String| -> String {
        (0..20).map(|n| format!("tenants.t{n} = {{ {} }}\n", entry(n))).collect()
    };
    let file = format!("[live]\n{}", tenants(|_| String::new()));
    let (app, live) = boot::<Live>(dir.kernel::<Live>(file)).await;
    edit(&dir, &app, &tenants(|n| format!("second = 't{n}'")));
    assert_eq!(live.tenants.len(), 20);
    for (name, tenant) in &live.tenants {
        assert_eq!((tenant.first.get().as_str(), &*tenant.second.get()), ("", name));
    }
}

#[tokio::test]
async fn a_field_that_would_have_to_appear_or_vanish_is_refused() {
    let dir = Dir::new();
    let (app, live) = boot::<Live>(dir.kernel::<Live>("")).await;
    assert_eq!(edit(&dir, &app, "extra = 'a'"), keys("", "live.extra"));
    assert_eq!(*live.level.get(), "info");

    let (app, live) = boot::<Live>(dir.kernel::<Live>("live.extra = 'a'")).await;
    assert_eq!(edit(&dir, &app, "extra = 'b'"), keys("live.extra", ""));
    assert_eq!(edit(&dir, &app, ""), keys("", "live.extra"));
    assert_eq!(*live.extra.as_ref().unwrap().get(), "b");
}

#[tokio::test]
async fn a_reloadable_table_changes_as_one() {
    let dir = Dir::new();
    let (app, live) = boot::<Live>(dir.kernel::<Live>("live.pool.size = 1")).await;
    assert_eq!(edit(&dir, &app, "pool.idle = 2"), keys("live.pool", ""));
    assert_eq!(*live.pool.get(), Pool { size: 0, idle: 2 });
}

#[tokio::test]
async fn a_mistake_anywhere_changes_nothing_and_is_reported() {
    let dir = Dir::new();
    let builder = dir.kernel::<Live>("server.port = 1").select::<Server>();
    let (app, live) = boot::<Live>(builder).await;
    for rest in ["server.port = 'x'", "server.port = ", "server.port = 1\nlive.limit = 1", ""] {
        dir.write("app.toml", format!("live.level = 'new'\n{rest}"));
        let error = app.handle().reload().unwrap_err().to_string();
        assert_eq!(*live.level.get(), "info");
        let event = app.handle().events().pop().unwrap();
        assert!(
            matches!(event.kind(), EventKind::ReloadFailed { message, .. } if *message == error)
        );
    }
}

#[tokio::test]
async fn a_new_value_must_be_valid_with_the_fixed_values_in_force() {
    let dir = Dir::new();
    let (app, live) = boot::<Live>(dir.kernel::<Live>("live.capacity = 5")).await;
    dir.write("app.toml", "[live]\ncapacity = 9\nlimit = 8");
    let error = app.handle().reload().unwrap_err().to_string();
    assert!(error.contains("exceeds") && error.contains("until a restart"), "{error}");
    assert_eq!(*live.limit.get(), 0);
    assert_eq!(edit(&dir, &app, "capacity = 9"), keys("", "live.capacity"));
    assert_eq!(edit(&dir, &app, "capacity = 9\nlimit = 5"), keys("live.limit", "live.capacity"));
}

#[tokio::test]
async fn a_variable_still_wins_after_a_reload_and_a_secret_is_read_again() {
    let dir = Dir::new();
    let builder = dir.kernel::<Live>("").env_vars([("APP_LIVE__LEVEL_FILE", dir.write("s", "a"))]);
    let (app, live) = boot::<Live>(builder).await;
    assert_eq!(edit(&dir, &app, "level = 'file'"), keys("", ""));
    dir.write("s", "b");
    assert_eq!(edit(&dir, &app, "level = 'file'"), keys("live.level", ""));
    assert_eq!(*live.level.get(), "b");
}

#[tokio::test]
async fn under_flatten_a_change_is_refused() {
    #[config(section = "flattened", on_demand)]
    #[derive(Deserialize)]
    struct Flattened {
        #[serde(flatten)]
        nested: Nested,
    }
    let dir = Dir::new();
    let (app, flat) = boot::<Flattened>(dir.kernel::<Flattened>("flattened.first = 'a'")).await;
    dir.write("app.toml", "flattened.first = 'b'");
    assert_eq!(app.handle().reload().unwrap().refused(), ["flattened.first"]);
    assert_eq!(*flat.nested.first.get(), "a");
}

#[tokio::test]
async fn a_reload_touches_only_its_own_kernel() {
    let dir = Dir::new();
    let (app, _) = boot::<Live>(dir.kernel::<Live>("")).await;
    let (_other, other) = boot::<Live>(dir.kernel::<Live>("")).await;
    assert_eq!(edit(&dir, &app, "level = 'b'"), keys("live.level", ""));
    assert_eq!(*other.level.get(), "info");
}

#[config(section = "quota", on_demand)]
#[derive(Deserialize)]
struct Quota {
    #[serde(default = "six")]
    limits: HashMap<String, Reloadable<u32>>,
    #[serde(default)]
    burst: Reloadable<u32>,
    #[serde(default = "six")]
    more: HashMap<String, Reloadable<u32>>,
    #[serde(default)]
    rules: Reloadable<indexmap::IndexMap<String, u8>>,
}

fn six() -> HashMap<String, Reloadable<u32>> {
    (0..6).map(|n| (format!("k{n}"), n.into())).collect()
}

fn entries(map: &str, base: u32) -> String {
    (0..6).map(|n| format!("quota.{map}.k{n} = {}\n", base + n)).collect()
}

fn offsets(map: &HashMap<String, Reloadable<u32>>) -> Vec<u32> {
    (0..6).map(|n| map[&format!("k{n}")].get().wrapping_sub(n)).collect()
}

#[tokio::test]
async fn the_entries_of_a_default_map_are_refused_and_those_of_a_written_one_follow_their_keys() {
    let dir = Dir::new();
    let (app, quota) = boot::<Quota>(dir.kernel::<Quota>(entries("more", 100))).await;
    dir.write("app.toml", entries("limits", 200) + &entries("more", 300));
    let reloaded = app.handle().reload().unwrap();
    assert_eq!((reloaded.refused().len(), reloaded.changed().len()), (6, 6));
    assert_eq!((offsets(&quota.limits), offsets(&quota.more)), (vec![0; 6], vec![300; 6]));

    dir.write("app.toml", "");
    assert_eq!(app.handle().reload().unwrap().refused().len(), 6);
    assert_eq!((offsets(&quota.limits), offsets(&quota.more)), (vec![0; 6], vec![300; 6]));
}

#[tokio::test]
async fn a_map_that_loses_what_another_gains_does_not_shift_the_field_between_them() {
    let dir = Dir::new();
    let (app, quota) = boot::<Quota>(dir.kernel::<Quota>("quota.more = {}")).await;
    dir.write("app.toml", "quota.limits = {}\nquota.burst = 99");
    assert!(app.handle().reload().unwrap().refused().contains(&"quota.burst".to_owned()));
    assert_eq!(offsets(&quota.limits), [0; 6]);

    dir.write("app.toml", "quota.more = {}\nquota.burst = 99");
    assert_eq!(app.handle().reload().unwrap().changed(), ["quota.burst"]);
    assert_eq!(*quota.burst.get(), 99);
}

#[tokio::test]
async fn a_new_order_is_a_change() {
    let dir = Dir::new();
    let (app, quota) = boot::<Quota>(dir.kernel::<Quota>("quota.rules = { a = 1, b = 2 }")).await;
    dir.write("app.toml", "quota.rules = { b = 2, a = 1 }");
    assert_eq!(app.handle().reload().unwrap().changed(), ["quota.rules"]);
    assert_eq!(Vec::from_iter(quota.rules.get().keys()), ["b", "a"]);
}

#[tokio::test]
async fn an_empty_table_and_the_type_of_a_value_are_changes() {
    #[config(section = "shapes", on_demand)]
    #[derive(Default, Deserialize)]
    #[serde(default)]
    struct Shapes {
        pool: Reloadable<Option<Pool>>,
        tenants: Reloadable<HashMap<String, Pool>>,
        value: Reloadable<serde_json::Value>,
    }
    let dir = Dir::new();
    let (app, shapes) = boot::<Shapes>(dir.kernel::<Shapes>("shapes.value = '1'")).await;
    dir.write("app.toml", "shapes.value = 1\n[shapes.pool]\n[shapes.tenants.acme]");
    let reloaded = app.handle().reload().unwrap();
    assert_eq!(reloaded.changed(), ["shapes.pool", "shapes.tenants", "shapes.value"]);
    assert!(shapes.pool.get().is_some() && shapes.tenants.get().contains_key("acme"));
    assert_eq!(*shapes.value.get(), 1);
    assert_eq!(app.handle().reload().unwrap().changed(), [""; 0]);

    dir.write("app.toml", "shapes.value = 1");
    app.handle().reload().unwrap();
    assert!(shapes.pool.get().is_none() && shapes.tenants.get().is_empty());
}

#[tokio::test]
async fn an_item_of_a_list_does_not_get_the_values_of_one_that_takes_its_place() {
    #[derive(Deserialize)]
    struct Route {
        path: String,
        limit: Reloadable<u32>,
    }
    #[config(section = "router", on_demand)]
    #[derive(Deserialize)]
    struct Router {
        routes: Vec<Route>,
    }
    let file = |routes: [(&str, u32); 3]| {
        routes
            .map(|(path, n)| format!("[[router.routes]]\npath = '{path}'\nlimit = {n}\n"))
            .concat()
    };
    let dir = Dir::new();
    let (app, router) =
        boot::<Router>(dir.kernel::<Router>(file([("a", 1), ("b", 2), ("c", 3)]))).await;
    dir.write("app.toml", file([("b", 2), ("a", 1), ("c", 4)]));
    let reloaded = app.handle().reload().unwrap();
    let routes = router.routes.iter().map(|route| (route.path.as_str(), *route.limit.get()));
    assert_eq!(routes.collect::<Vec<_>>(), [("a", 1), ("b", 2), ("c", 4)]);
    assert_eq!(reloaded.changed(), ["router.routes[2].limit"]);
    let refused = ["[0].limit", "[0].path", "[1].limit", "[1].path"];
    assert_eq!(reloaded.refused(), refused.map(|key| format!("router.routes{key}")));
}
