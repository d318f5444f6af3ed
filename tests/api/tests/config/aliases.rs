//! A field that different sources call by different names.

use kernel::prelude::*;
use serde::Deserialize;

use crate::support::*;

#[config(section = "peer", on_demand)]
#[derive(Debug, Deserialize)]
struct Peer {
    #[serde(alias = "hostname", alias = "address")]
    host: String,
    #[serde(default, alias = "connections")]
    pool: Pool,
    #[serde(default, alias = "listen")]
    port: u16,
}

#[config(section = "flat_peer", on_demand)]
#[derive(Deserialize)]
struct FlatPeer {
    #[serde(default, alias = "title")]
    name: String,
    #[serde(flatten)]
    peer: Peer,
}

#[tokio::test]
async fn the_later_source_wins_whichever_name_it_uses() {
    let dir = Dir::new();
    for (in_file, in_variable) in
        [("hostname", "HOST"), ("host", "HOSTNAME"), ("address", "HOSTNAME")]
    {
        let variable = format!("APP_PEER__{in_variable}");
        let builder = || {
            let file = format!("peer.{in_file} = 'file'");
            dir.kernel::<Peer>(file).env_vars([(&variable, "variable")]).strict_config()
        };
        assert_eq!(load::<Peer>(builder()).await.host, "variable");
        for name in ["host", "hostname", "address"] {
            assert_eq!(
                load::<Peer>(builder().set(format!("peer.{name}"), "set")).await.host,
                "set"
            );
        }
    }
}

#[tokio::test]
async fn tables_merge_across_their_names_and_an_overridden_mistake_is_none() {
    let dir = Dir::new();
    let builder = dir.kernel::<Peer>("[peer]\nhost = 'h'\nconnections.size = 1\nlisten = 'x'");
    let builder = builder.env_vars([("APP_PEER__POOL__IDLE", "2"), ("APP_PEER__PORT", "3")]);
    let peer = load::<Peer>(builder.strict_config()).await;
    assert_eq!((&peer.pool, peer.port), (&Pool { size: 1, idle: 2 }, 3));
}

#[tokio::test]
async fn so_it_is_under_flatten() {
    let dir = Dir::new();
    let builder =
        dir.kernel::<FlatPeer>("[flat_peer]\nhostname = 'file'\ntitle = 'file'\nport = 1");
    let builder = builder.env_vars([("APP_FLAT_PEER__HOST", "7"), ("APP_FLAT_PEER__NAME", "n")]);
    let flat = load::<FlatPeer>(builder.set("flat_peer.listen", 2)).await;
    assert_eq!((flat.peer.host.as_str(), flat.name.as_str(), flat.peer.port), ("7", "n", 2));
}

#[test]
fn two_names_in_one_source_are_a_mistake() {
    let dir = Dir::new();
    let variables = only::<Peer>(&[("APP_PEER__HOST", "a"), ("APP_PEER__HOSTNAME", "b")]);
    for builder in [dir.kernel::<Peer>("[peer]\nhost = 'a'\nhostname = 'b'"), variables] {
        let expected = "one source sets `host` under two of its names; remove one";
        assert_eq!(problem(builder).message(), expected);
    }
}
