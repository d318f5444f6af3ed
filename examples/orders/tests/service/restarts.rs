//! No order that got its 201 is lost, however the process ends and however it is deployed.

use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::sync::Mutex;

use crate::harness::{Site, eventually};

/// Signals the service while eight clients keep it busy, and checks their orders after a restart.
fn interrupt_under_load(signal: libc::c_int) -> ExitStatus {
    let site = Site::new();
    let (mut service, client) = site.serve(&[]);
    let accepted = Mutex::new(Vec::new());
    std::thread::scope(|threads| {
        for number in 0..8 {
            let (client, accepted) = (&client, &accepted);
            threads.spawn(move || {
                for sku in (0..1000).map(|order| format!("{number}-{order}")) {
                    let Ok((status, body)) = client.try_place(&[&sku]) else { break };
                    assert_eq!(status, 201, "{body}");
                    accepted.lock().unwrap().push((body["id"].as_i64().unwrap(), sku));
                }
            });
        }
        eventually("some load", || (accepted.lock().unwrap().len() >= 100).then_some(()));
        service.signal(signal);
    });
    let status = service.wait();

    let (_service, client) = site.serve(&[]);
    for (id, sku) in accepted.into_inner().unwrap() {
        assert_eq!(client.fulfilled(id)["items"][0]["sku"], sku);
    }
    status
}

#[test]
fn every_accepted_order_survives_sigterm() {
    assert_eq!(interrupt_under_load(libc::SIGTERM).code(), Some(0));
}

#[test]
fn every_accepted_order_survives_sigkill() {
    assert_eq!(interrupt_under_load(libc::SIGKILL).signal(), Some(libc::SIGKILL));
}

#[test]
fn a_worker_resumes_old_orders_and_hears_of_new_ones_from_another_process() {
    let site = Site::new();
    let (mut api, client) = site.serve(&["--only", "transport"]);
    let old = client.place(&["tea"]);
    assert_eq!(client.get(&format!("/orders/{old}")).1["status"], "placed");

    let mut worker = site.spawn(&["--only", "flow"], &[]);
    client.fulfilled(old);
    client.fulfilled(client.place(&["milk"]));

    worker.stop();
    api.stop();
    assert!(!api.log().contains("Flow"));
    assert!(!worker.log().contains("Transport"));
}

#[test]
fn roles_that_start_together_migrate_once_and_fulfil_each_order_once() {
    let site = Site::new();
    let debug = [("ORDERS_LOG__LEVEL", "debug")];
    let mut workers = [(); 3].map(|()| site.spawn(&["--only", "flow"], &debug));
    let (_api, client) = site.serve(&["--only", "transport"]);
    for worker in &mut workers {
        worker.logged(": ready");
    }

    let ids: Vec<_> = (0..20).map(|_| client.place(&["tea"])).collect();
    for id in ids {
        client.fulfilled(id);
        let line = format!("fulfilled order={id}\n");
        let count = || workers.iter().map(|w| w.log().matches(&line).count()).sum::<usize>();
        assert_eq!(eventually("a worker's log", || Some(count()).filter(|n| *n > 0)), 1);
    }
    workers.iter_mut().for_each(|worker| worker.stop());
}
