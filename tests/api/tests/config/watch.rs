//! Reloading by the file watcher. These run on real time, as the system's events do.

use std::fs;
use std::io::Write;
use std::time::Duration;

use kernel::config::Changes;
use kernel::event::EventKind;
use kernel::prelude::*;
use kernel::{App, Builder};
use serde::Deserialize;
use tokio::time::timeout;

use crate::support::*;

#[config(section = "log", on_demand)]
#[derive(Deserialize)]
struct Log {
    #[serde(default)]
    level: Reloadable<u8>,
}

const LIMIT: Duration = Duration::from_secs(3);
/// Longer than the watcher takes to act on a finished file.
const WHILE: Duration = Duration::from_millis(900);

async fn watch(builder: Builder) -> (App, Changes<u8>) {
    let (app, log) = boot::<Log>(builder.watch_config()).await;
    (app, log.level.changes())
}

async fn next(changes: &mut Changes<u8>) -> u8 {
    *timeout(LIMIT, changes.next()).await.expect("no reload within the limit")
}

#[tokio::test]
async fn an_edit_a_rename_and_a_recreation_each_give_the_new_value() {
    let dir = Dir::new();
    let (_app, mut changes) = watch(dir.kernel::<Log>("log.level = 1")).await;
    dir.write("app.toml", "log.level = 2");
    assert_eq!(next(&mut changes).await, 2);
    for level in [3, 4] {
        let draft = dir.write("app.toml.tmp", format!("log.level = {level}"));
        fs::rename(draft, dir.path("app.toml")).unwrap();
        assert_eq!(next(&mut changes).await, level);
    }
    fs::rename(dir.path("app.toml"), dir.path("app.toml~")).unwrap();
    dir.write("app.toml", "log.level = 5");
    assert_eq!(next(&mut changes).await, 5);
}

#[tokio::test]
async fn a_file_that_is_created_later_is_read_even_in_a_new_directory() {
    let dir = Dir::new();
    let builder = only::<Log>(&[]).watch_config().optional_config_file(dir.path("a/b/app.toml"));
    let (_app, mut changes) = watch(builder).await;
    assert!(timeout(WHILE, changes.next()).await.is_err());
    for level in [1, 2] {
        let _ = fs::remove_dir_all(dir.path("a"));
        fs::create_dir_all(dir.path("a/b")).unwrap();
        dir.write("a/b/app.toml", format!("log.level = {level}"));
        assert_eq!(next(&mut changes).await, level);
    }
    assert!(timeout(WHILE, changes.next()).await.is_err());
    dir.write("a/b/app.toml", "log.level = 3");
    assert_eq!(next(&mut changes).await, 3);
}

#[cfg(unix)]
#[tokio::test]
async fn a_kubernetes_volume_update_is_followed() {
    use std::os::unix::fs::symlink;
    let dir = Dir::new();
    let publish = |level: u8| {
        fs::create_dir(dir.path(&format!("..v{level}"))).unwrap();
        dir.write(&format!("..v{level}/app.toml"), format!("log.level = {level}"));
        symlink(format!("..v{level}"), dir.path("..data_tmp")).unwrap();
        fs::rename(dir.path("..data_tmp"), dir.path("..data")).unwrap();
        let _ = fs::remove_dir_all(dir.path(&format!("..v{}", level - 1)));
    };
    publish(1);
    symlink("..data/app.toml", dir.path("app.toml")).unwrap();
    let (_app, mut changes) = watch(only::<Log>(&[]).config_file(dir.path("app.toml"))).await;
    for level in 2..5 {
        publish(level);
        assert_eq!(next(&mut changes).await, level);
    }
}

#[tokio::test]
async fn a_file_of_any_format_is_followed() {
    let follow = async |name: &str, text: &str| {
        let dir = Dir::new();
        let path = dir.write(name, text.replace('?', "1"));
        let builder = only::<Log>(&[]);
        let builder =
            if name == ".env" { builder.env_file(path) } else { builder.config_file(path) };
        let (_app, mut changes) = watch(builder).await;
        dir.write(name, text.replace('?', "2"));
        assert_eq!(next(&mut changes).await, 2, "{name}");
    };
    tokio::join!(
        follow("app.yaml", "log:\n  level: ?"),
        follow("app.json", r#"{"log": {"level": ?}}"#),
        follow(".env", "APP_LOG__LEVEL=?"),
    );
}

#[tokio::test]
async fn a_rotated_secret_is_followed() {
    let dir = Dir::new();
    let builder = only::<Log>(&[]).env_vars([("APP_LOG__LEVEL_FILE", dir.write("level", "1"))]);
    let (_app, mut changes) = watch(builder).await;
    dir.write("level", "2\n");
    assert_eq!(next(&mut changes).await, 2);
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn a_half_written_file_is_not_applied_even_if_it_is_valid() {
    let dir = Dir::new();
    let (_app, mut changes) = watch(dir.kernel::<Log>("log.level = 0")).await;
    dir.write("app.toml", "log.level = 7");
    assert_eq!(next(&mut changes).await, 7);

    dir.write("app.toml", "");
    assert!(timeout(WHILE, changes.next()).await.is_err());
    let mut file = fs::File::create(dir.path("app.toml")).unwrap();
    file.write_all(b"log.level = 1").unwrap();
    assert!(timeout(WHILE, changes.next()).await.is_err());
    file.write_all(b"2").unwrap();
    drop(file);
    assert_eq!(next(&mut changes).await, 12);
}

#[tokio::test]
async fn a_bad_file_is_reported_once_and_its_repair_is_read() {
    let dir = Dir::new();
    let (sender, mut failures) = tokio::sync::mpsc::unbounded_channel();
    let builder = dir.kernel::<Log>("log.level = 1").on_event(move |event| {
        if let EventKind::ReloadFailed { message, .. } = event.kind() {
            let _ = sender.send(message.clone());
        }
    });
    let (_app, mut changes) = watch(builder).await;
    dir.write("app.toml", "log.level = 'x'");
    let failure = timeout(LIMIT, failures.recv()).await.unwrap().unwrap();
    assert!(failure.contains("app.toml:1:13"), "{failure}");
    dir.write("unrelated", "");
    assert!(timeout(WHILE, failures.recv()).await.is_err());
    dir.write("app.toml", "log.level = 2");
    assert_eq!(next(&mut changes).await, 2);
}

#[tokio::test]
async fn a_busy_directory_does_not_delay_a_reload() {
    let dir = Dir::new();
    let (_app, mut changes) = watch(dir.kernel::<Log>("log.level = 1")).await;
    let noise = async {
        loop {
            dir.write("app.log", "line");
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
    };
    dir.write("app.toml", "log.level = 2");
    tokio::select! {
        level = next(&mut changes) => assert_eq!(level, 2),
        () = noise => {}
    }
}

/// Like a bind mount, a hard link lets the file change without a word to the directory it is in.
#[cfg(target_os = "linux")]
#[tokio::test]
async fn a_file_that_is_edited_through_another_directory_is_followed() {
    let (host, container) = (Dir::new(), Dir::new());
    fs::hard_link(host.write("app.toml", "log.level = 1"), container.path("app.toml")).unwrap();
    let (_app, mut changes) = watch(only::<Log>(&[]).config_file(container.path("app.toml"))).await;
    for level in [2, 3] {
        // Past the look that follows each load.
        assert!(timeout(WHILE, changes.next()).await.is_err());
        host.write("app.toml", format!("log.level = {level}"));
        assert_eq!(next(&mut changes).await, level);
    }
}
