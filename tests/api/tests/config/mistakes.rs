//! One run reports every mistake of a config.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::num::NonZeroU8;
use std::time::Duration;

use kernel::prelude::*;
use serde::Deserialize;

use crate::support::*;

#[config(section = "big", on_demand)]
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
#[expect(dead_code)]
struct Big {
    addr: SocketAddr,
    workers: NonZeroU8,
    wait: Duration,
    mode: Mode,
    tls: Tls,
    name: String,
    #[serde(default)]
    peers: Vec<Tls>,
    #[serde(default)]
    codes: BTreeMap<u16, bool>,
    #[serde(default)]
    pair: (u8, bool),
}

#[derive(Deserialize)]
enum Mode {
    Fast,
}

#[derive(Deserialize)]
#[expect(dead_code)]
struct Tls {
    cert: String,
    port: u16,
}

#[test]
fn every_missing_key() {
    let keys = ["big.addr", "big.workers", "big.wait", "big.mode", "big.tls", "big.name"];
    assert_eq!(wrong_keys(only::<Big>(&[])), keys);
}

#[test]
fn wrong_missing_and_unknown_keys_at_any_depth_each_once() {
    let dir = Dir::new();
    let file = "[big]\naddr = 'nowhere'\nwait = 5\nmode = 'slow'\ntls = {}\nnmae = 'x'\n\
                peers = [{ cert = 1, port = 1 }, { cert = '', port = 1 }, { port = -1 }]\n\
                codes = { ok = true, 404 = 'gone' }\npair = ['a', 'b']";
    let builder = dir.kernel::<Big>(file).env_vars([("APP_BIG__WORKERS", "0")]).strict_config();
    assert_eq!(
        wrong_keys(builder),
        [
            "big.addr",
            "big.workers",
            "big.wait",
            "big.mode",
            "big.tls.cert",
            "big.tls.port",
            "big.peers[0].cert",
            "big.peers[2].port",
            "big.peers[2].cert",
            "big.codes.ok",
            "big.codes.404",
            "big.pair[0]",
            "big.pair[1]",
            "big.nmae",
            "big.name",
        ]
    );
}

#[test]
fn so_it_is_under_flatten() {
    #[derive(Deserialize)]
    #[expect(dead_code)]
    struct Inner {
        count: u8,
        addr: SocketAddr,
        flag: bool,
        name: String,
    }
    #[config(section = "flat_big", on_demand)]
    #[derive(Deserialize)]
    #[expect(dead_code)]
    struct Flat {
        own: u8,
        #[serde(flatten)]
        inner: Inner,
    }
    let mut keys = wrong_keys(only::<Flat>(&[]).set("flat_big.count", "x"));
    keys.sort();
    assert_eq!(keys, ["addr", "count", "flag", "name", "own"].map(|key| format!("flat_big.{key}")));
}

#[test]
fn a_flood_is_cut_short() {
    let dir = Dir::new();
    let codes: String = (0..5000).map(|n| format!("big.codes.{n} = 'x'\n")).collect();
    let problems = dir.problems(dir.kernel::<Big>(codes));
    assert_eq!(problems[50..], ["`big`: there may be more mistakes after these 50"]);
}
