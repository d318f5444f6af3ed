#![cfg(unix)]

mod harness;

use std::collections::BTreeMap;
use std::fs;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};

use axum::http::StatusCode;
use harness::{Receiver, SECRET, Service, connect, eventually, token, tokens};
use serde_json::json;
use sqlx::Connection;
use tokio::task::JoinSet;

const RELOADED: &str = "config reloaded";

#[tokio::test]
async fn five_hundred_tenants_keep_every_acknowledged_write_and_only_the_corrupt_one_fails() {
    const TENANTS: usize = 500;
    const CORRUPT: &str = "t13";
    let names: Vec<_> = (0..TENANTS).map(|number| format!("t{number}")).collect();
    let base = format!("retention = '1d'\nkernel.keys.Tenant.max_open = 50\n{}", tokens(&names));
    let mut service = Service::start(&base).await;
    let garbage = "not a database\n".repeat(500);
    fs::write(service.file(CORRUPT), &garbage).unwrap();

    // Two neighbouring turns go to one tenant, so writers also meet while it opens.
    let (turns, terminated) = (Arc::new(AtomicUsize::new(0)), Arc::new(AtomicBool::new(false)));
    let mut writers = JoinSet::new();
    for _ in 0..16 {
        let (api, turns, terminated) = (service.api.clone(), turns.clone(), terminated.clone());
        writers.spawn(async move {
            let mut acknowledged = Vec::new();
            loop {
                let turn = turns.fetch_add(1, SeqCst);
                let tenant = format!("t{}", turn / 2 % TENANTS);
                let text = format!("{tenant} {turn}");
                match api.write(&tenant, &text).await {
                    Ok(id) => acknowledged.push((tenant, id, text)),
                    Err(Some(StatusCode::SERVICE_UNAVAILABLE)) if tenant == CORRUPT => {}
                    Err(None | Some(StatusCode::SERVICE_UNAVAILABLE))
                        if terminated.load(SeqCst) =>
                    {
                        return acknowledged;
                    }
                    Err(status) => panic!("{tenant} got {status:?}"),
                }
            }
        });
    }

    // The last steps reopen tenants that have had to make room.
    let receiver = Receiver::new().await;
    let mut most_open = 0;
    for step in 1..=6 {
        eventually("more writes", async || {
            assert!(writers.try_join_next().is_none(), "a writer has failed");
            most_open = most_open.max(service.keys("Tenant").await.0);
            (turns.load(SeqCst) >= step * 220).then_some(())
        })
        .await;
        let name = format!("hook{step}");
        let webhook = receiver.entry(&name, &format!("t{step}"), &name);
        service.reload(&format!("{base}{webhook}"), RELOADED).await;
    }
    receiver.until("hook6", "t6 12").await;
    assert!((34..=50).contains(&most_open), "{most_open} were open");
    assert_eq!(service.keys("Tenant").await.1, 1);

    terminated.store(true, SeqCst);
    service.signal(libc::SIGTERM);
    assert!(service.exit().await.success());

    let mut acknowledged = BTreeMap::<_, Vec<_>>::new();
    for (tenant, id, text) in writers.join_all().await.into_iter().flatten() {
        acknowledged.entry(tenant).or_default().push((id, text));
    }
    assert!(!acknowledged.contains_key(CORRUPT));
    assert_eq!((acknowledged.len(), service.count_files(".db")), (TENANTS - 1, TENANTS));
    assert_eq!(fs::read_to_string(service.file(CORRUPT)).unwrap(), garbage);
    for (tenant, notes) in acknowledged {
        let mut db = connect(&service.file(&tenant)).await;
        let select = sqlx::query_as("SELECT id, text FROM notes");
        let stored: Vec<(i64, String)> = select.fetch_all(&mut db).await.unwrap();
        assert!(notes.iter().all(|note| stored.contains(note)), "{notes:?} in {stored:?}");
        let is_own = |text: &str| text.split(' ').next() == Some(tenant.as_str());
        assert!(stored.iter().all(|(_, text)| is_own(text)), "{tenant} has {stored:?}");
        db.close().await.unwrap();
    }
}

#[tokio::test]
async fn only_a_known_tenant_with_its_own_token_is_opened() {
    let service = Service::start(&tokens(&["a", "b"])).await;
    for (tenant, token) in [
        ("a", token("b")),
        ("a", String::new()),
        ("A", token("a")),
        ("c", token("c")),
        ("..%2Fa", token("a")),
    ] {
        let answer = service.api.post(tenant, &token).send().await.unwrap();
        assert_eq!(answer.status(), StatusCode::UNAUTHORIZED, "{tenant}");
    }
    assert_eq!(service.count_files(""), 0);

    assert_eq!(service.api.write("a", "one").await, Ok(1));
    service.reload(&tokens(&["b", "c"]), RELOADED).await;
    assert_eq!(service.api.write("a", "two").await, Err(Some(StatusCode::UNAUTHORIZED)));
    assert_eq!(service.api.write("c", "one").await, Ok(1));
}

#[tokio::test]
async fn a_config_with_an_unsafe_name_or_token_is_refused() {
    let token = token("a");
    for (config, cause) in [
        (format!("[tokens]\n'x/../../y' = '{token}'"), "name has 1 to 64"),
        (format!("[tokens]\na = '{token}'\nb = '{token}'"), "must differ"),
        ("[tokens]\na = ''".to_owned(), "16 or more"),
    ] {
        let mut service = Service::spawn(&config);
        assert_eq!(service.exit().await.code(), Some(1));
        assert!(service.log().contains(cause), "{cause}");
    }
}

#[tokio::test]
async fn an_idle_tenant_closes_and_its_old_notes_expire_when_it_reopens() {
    let settings = "retention = '1d'\nkernel.keys.Tenant.idle_timeout = '50ms'\n";
    let service = Service::start(&format!("{settings}{}", tokens(&["a"]))).await;
    service.api.write("a", "old").await.unwrap();
    service.api.write("a", "new").await.unwrap();
    // SQLite removes the write-ahead log with the last connection.
    eventually("the close", async || (service.count_files("-wal") == 0).then_some(())).await;

    let mut db = connect(&service.file("a")).await;
    sqlx::query("UPDATE notes SET written_at = 0 WHERE id = 1").execute(&mut db).await.unwrap();
    db.close().await.unwrap();
    let rest = json!([{ "id": 2, "text": "new" }]);
    eventually("the expiry", async || (service.api.read("a").await == rest).then_some(())).await;
}

#[tokio::test]
async fn forwarders_retry_and_follow_reloads() {
    let (receiver, base) = (Receiver::new().await, tokens(&["a", "b"]));
    let config = |path| format!("{base}{}", receiver.entry("audit", "a", path));
    let note = |id: i64, text: &str| json!({ "tenant": "a", "id": id, "text": text });
    let mut service = Service::start(&config("first")).await;
    for (tenant, text) in [("a", "one"), ("b", "other"), ("a", "two")] {
        service.api.write(tenant, text).await.unwrap();
    }
    assert_eq!(receiver.until("first", "two").await, [note(1, "one"), note(2, "two")]);

    let invalid = format!("{base}[webhooks.audit]\ntenant = 'a'\nurl = '{SECRET}'");
    service.reload(&invalid, "config not reloaded").await;
    service.api.write("a", "three").await.unwrap();
    receiver.until("first", "three").await;

    service.reload(&config("second"), RELOADED).await;
    let opened = || service.log().matches("opened a key of Webhook").count();
    eventually("the new forwarder", async || (opened() == 2).then_some(())).await;
    service.api.write("a", "four").await.unwrap();
    // The reload may have come between the last post and its record.
    let posts = receiver.until("second", "four").await;
    assert!([note(3, "three"), note(4, "four")].ends_with(&posts), "{posts:?}");

    service.reload(&base, RELOADED).await;
    eventually("its end", async || (service.keys("Webhook").await.0 == 0).then_some(())).await;
    service.signal(libc::SIGTERM);
    assert!(service.exit().await.success());
}
