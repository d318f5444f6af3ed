//! The entries of a config table as keys.

use std::path::Path;

use kernel::prelude::*;
use kernel::{App, Builder, KeyError, KeyName, Keyed, Stopping};
use tempfile::TempDir;
use tokio::time::sleep;

use super::health;
use crate::script::{Script, secs};

#[config(each = "sources", on_demand)]
#[derive(serde::Deserialize)]
struct Source {
    url: String,
}

#[kernel::task(per = Source)]
async fn pull(name: &KeyName, source: &Source, script: &Script, stopping: Stopping) {
    script.note(format!("pull {name} {}", source.url));
    stopping.requested().await;
    if source.url == "deaf" {
        std::future::pending::<()>().await;
    }
    script.note(format!("end {name} {}", source.url));
}

#[subsystem(on_demand)]
struct Sources(#[inject] Keyed<Source>);

fn kernel(script: &Script, folder: &Path, text: &str) -> Builder {
    std::fs::write(folder.join("app.toml"), text).unwrap();
    Kernel::builder().config_file(folder.join("app.toml")).input(script.clone()).select::<Sources>()
}

async fn reload(app: &App, folder: &TempDir, text: &str) -> bool {
    std::fs::write(folder.path().join("app.toml"), text).unwrap();
    let applied = app.handle().reload().is_ok();
    sleep(secs(1)).await;
    applied
}

#[tokio::test(start_paused = true)]
async fn a_reload_opens_closes_and_rebuilds_only_what_has_changed() {
    let (script, folder) = (Script::new(), TempDir::new().unwrap());
    let text = "[sources]\nsame.url = 'x'\nchanged.url = 'x'\ngone.url = 'x'";
    let app = kernel(&script, folder.path(), text).boot().await.unwrap();
    sleep(secs(1)).await;
    assert_eq!(script.lines().len(), 3);

    assert!(!reload(&app, &folder, "[sources]\nsame.url = 'y'\nbroken.url = []").await);
    assert!(
        reload(&app, &folder, "[sources]\nsame.url = 'x'\nchanged.url = 'y'\nnew.url = 'x'").await
    );
    let mut after = script.lines().split_off(3);
    after.sort();
    assert_eq!(after, ["end changed x", "end gone x", "pull changed y", "pull new x"]);
    script.assert_order(&["end changed x", "pull changed y"]);

    let sources = app.get::<Sources>().0.clone();
    assert!(sources.open("new".into()).await.is_ok());
    assert!(matches!(sources.open("gone".into()).await, Err(KeyError::Unknown)));
    assert_eq!(health(&app, "Source").open(), 3);
    app.shutdown().await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn an_entry_that_will_not_stop_holds_up_neither_the_reload_nor_the_others() {
    let (script, folder) = (Script::new(), TempDir::new().unwrap());
    let app = kernel(&script, folder.path(), "[sources]\na.url = 'deaf'\nb.url = '1'")
        .boot()
        .await
        .unwrap();
    sleep(secs(1)).await;
    assert!(reload(&app, &folder, "[sources]\na.url = '2'\nb.url = '2'").await);
    assert!(reload(&app, &folder, "[sources]\na.url = '3'\nb.url = '3'").await);
    sleep(secs(60)).await;
    assert_eq!(["pull b 3", "pull a 3"].map(|line| script.time_of(line)), [secs(2), secs(11)]);
    assert!(!script.has("pull a 2"));
}

#[test]
fn check_validates_every_entry() {
    let folder = TempDir::new().unwrap();
    let kernel =
        kernel(&Script::new(), folder.path(), "[sources]\na.url = []\nb.url = 'x'\nc = {}");
    let error = kernel.check().unwrap_err().to_string();
    assert!(error.contains("sources.a.url") && error.contains("sources.c"), "{error}");
}

#[tokio::test(start_paused = true)]
async fn the_keys_are_those_of_a_reload_by_the_time_that_it_returns() {
    let (script, folder) = (Script::new(), TempDir::new().unwrap());
    let app = kernel(&script, folder.path(), "sources.old.url = '1'").boot().await.unwrap();
    let sources = app.get::<Sources>().0.clone();
    drop(sources.open("old".into()).await.unwrap());
    std::fs::write(folder.path().join("app.toml"), "[sources]\nold.url = '2'\nnew.url = '2'")
        .unwrap();
    app.handle().reload().unwrap();
    for name in ["new", "old"] {
        let lease = sources.open(name.into()).await.unwrap();
        assert_eq!(lease.enter(async { Source::current().url.clone() }).await, "2");
    }
}

#[tokio::test(start_paused = true)]
async fn after_the_shutdown_an_entry_is_not_said_to_be_unknown() {
    let folder = TempDir::new().unwrap();
    let app = kernel(&Script::new(), folder.path(), "sources.a.url = '1'").boot().await.unwrap();
    let sources = app.get::<Sources>().0.clone();
    app.shutdown().await.unwrap();
    assert!(matches!(sources.open("a".into()).await, Err(KeyError::ShuttingDown)));
}
