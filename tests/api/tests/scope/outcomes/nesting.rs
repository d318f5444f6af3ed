//! Scopes within scopes.

use std::future::pending;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use kernel::Result;
use kernel::scope::{Builder, TaskKind, TaskTree};
use tokio::sync::{mpsc, oneshot};

fn paths(tree: &TaskTree) -> Vec<String> {
    let mut paths: Vec<String> = Vec::new();
    for node in tree.nodes() {
        let above = node.parent().map_or("", |parent| &paths[parent]);
        let kind = if node.kind() == TaskKind::Scope { "scope" } else { "task" };
        paths.push(format!("{above}/{kind} {}", node.name()));
    }
    paths.sort();
    paths
}

on_both_runtimes! {
    async fn the_enclosing_scope_waits_for_the_straggler_of_a_cancelled_owner() {
        let finished = Arc::new(AtomicBool::new(false));
        let (running, is_running) = oneshot::channel();
        let (owner_alive, owner_dropped) = oneshot::channel::<()>();
        let (release, released) = oneshot::channel::<()>();
        let straggler = {
            let finished = finished.clone();
            move |_| {
                running.send(()).unwrap();
                released.blocking_recv().unwrap_err();
                finished.store(true, Ordering::SeqCst);
                Ok(())
            }
        };
        let mut ended = Box::pin(kernel::scope::<()>(async |s| {
            s.fork(kernel::scope(async move |inner| {
                let _alive = owner_alive;
                inner.fork_blocking(straggler);
                pending::<Result<()>>().await
            }));
            is_running.await?;
            anyhow::bail!("cancel the owner")
        }));
        let owner_is_gone = async {
            owner_dropped.await.unwrap_err();
            // Its task ends just after its locals are dropped.
            for _ in 0..100 {
                tokio::task::yield_now().await;
            }
        };
        tokio::select! {
            biased;
            _ = &mut ended => panic!("the scope returned before the straggler"),
            () = owner_is_gone => drop(release),
        }
        assert_eq!(ended.await.unwrap_err().to_string(), "cancel the owner");
        assert!(finished.load(Ordering::SeqCst));
    }

    async fn the_tree_shows_the_scope_of_each_child_under_its_owner() {
        let (opened, mut openings) = mpsc::unbounded_channel();
        let tree = Builder::new().name("outer").run(async |s| {
            for (owner, name) in [("left", "a"), ("right", "b")] {
                let opened = opened.clone();
                s.named(owner).fork(Builder::new().name(name).run(async move |inner| {
                    inner.named("leaf").fork(pending::<Result<()>>());
                    Ok(opened.send(())?)
                }));
            }
            openings.recv().await.unwrap();
            openings.recv().await.unwrap();
            let tree = s.tree();
            s.cancel();
            Ok(tree)
        });
        assert_eq!(
            paths(&tree.await.unwrap()),
            [
                "/scope outer",
                "/scope outer/task left",
                "/scope outer/task left/scope a",
                "/scope outer/task left/scope a/task leaf",
                "/scope outer/task right",
                "/scope outer/task right/scope b",
                "/scope outer/task right/scope b/task leaf",
            ]
        );
    }
}
