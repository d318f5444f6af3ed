//! Paths that are relative to the file that gives them.

use std::path::{Path, PathBuf};

use kernel::config::ConfigPath;
use kernel::prelude::*;
use serde::Deserialize;

use crate::support::*;

#[config(section = "paths", on_demand)]
#[derive(Default, Deserialize)]
#[serde(default)]
struct Paths {
    list: Vec<ConfigPath>,
    live: Reloadable<ConfigPath>,
    #[serde(flatten)]
    flat: Option<Flat>,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum Flat {
    Three { a: ConfigPath, b: ConfigPath, c: ConfigPath },
}

#[tokio::test]
async fn each_path_is_relative_to_its_own_source_even_if_the_text_is_the_same() {
    let (first, second) = (Dir::new(), Dir::new());
    let builder =
        first.kernel::<Paths>("[paths]\na = 'x'\nlist = ['tls/x', '/x', '~/x', '', '../x']");
    let builder = builder.config_file(second.write("more.toml", "paths.b = 'x'"));
    let builder = builder.env_vars([("APP_PATHS__C", "x")]).set("paths.list[5]", "x");
    let paths = load::<Paths>(builder).await;

    let here = std::env::current_dir().unwrap().join("x");
    let Some(Flat::Three { a, b, c }) = &paths.flat else { panic!("the paths are set") };
    assert_eq!([&**a, b, c], [&*first.path("x"), &second.path("x"), &here]);
    let list: Vec<PathBuf> = paths.list.iter().cloned().map(PathBuf::from).collect();
    assert_eq!(
        list,
        [first.path("tls/x"), "/x".into(), "~/x".into(), "".into(), first.path("../x"), here]
    );
}

#[tokio::test]
async fn a_path_that_moves_to_another_file_has_changed() {
    let (first, second) = (Dir::new(), Dir::new());
    let builder =
        first.kernel::<Paths>("paths.live = 'x'").optional_config_file(second.path("more.toml"));
    let (app, paths) = boot::<Paths>(builder).await;
    assert_eq!(app.handle().reload().unwrap().changed(), [""; 0]);
    second.write("more.toml", "paths.live = 'x'");
    assert_eq!(app.handle().reload().unwrap().changed(), ["paths.live"]);
    assert_eq!(&**paths.live.get(), AsRef::<Path>::as_ref(&second.path("x")));
}

#[tokio::test]
async fn a_path_that_is_the_key_of_a_map_is_relative_to_its_file() {
    #[config(section = "mounts", on_demand)]
    #[derive(Deserialize)]
    struct Mounts(std::collections::BTreeMap<ConfigPath, u8>);

    let dir = Dir::new();
    let mounts = load::<Mounts>(dir.kernel::<Mounts>("mounts.data = 1")).await;
    assert_eq!(mounts.0, [(dir.path("data").into(), 1)].into());
}
