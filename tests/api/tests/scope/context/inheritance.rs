//! What the children of a scope inherit.

use std::future::pending;
use std::sync::mpsc;

use kernel::Context;
use kernel::scope::race;
use tokio::sync::oneshot;

use crate::context::{User, Witness, user};

async fn read() -> kernel::Result<Option<u32>> {
    tokio::task::yield_now().await;
    Ok(user())
}

on_both_runtimes! {
    async fn a_child_and_a_grandchild_see_what_was_bound_before_the_fork() {
        let seen = User(1).bind(kernel::scope(async |s| {
            let child = s.fork(async {
                let grandchild = kernel::scope(async |s| Ok(s.fork(read()).await)).await?;
                Ok((user(), grandchild))
            });
            Ok(child.await)
        }));
        assert_eq!(seen.await.unwrap(), (Some(1), Some(1)));
    }

    async fn each_child_gets_the_bindings_at_its_own_fork() {
        let seen = User(1).bind(kernel::scope(async |s| {
            let before = s.fork(read());
            let inside = User(2).bind_sync(|| s.fork(read()));
            let after = s.fork(read());
            Ok([before.await, inside.await, after.await])
        }));
        assert_eq!(seen.await.unwrap(), [Some(1), Some(2), Some(1)]);
    }

    async fn graceful_blocking_and_racing_children_inherit_too() {
        let seen = User(1).bind(kernel::scope(async |s| {
            let (graceful, blocking) = (s.fork_graceful(|_| read()), s.fork_blocking(|_| Ok(user())));
            Ok([graceful.await, blocking.await, race([read(), read()]).await?])
        }));
        assert_eq!(seen.await.unwrap(), [Some(1); 3]);
    }

    async fn a_cancelled_childs_destructors_see_its_bindings() {
        for wait_for_its_first_poll in [false, true] {
            let (sender, seen) = mpsc::channel();
            let (witness, (polled, first_poll)) = (Witness(sender), oneshot::channel());
            let ended = User(1).bind(kernel::scope::<()>(async |s| {
                s.fork(async move {
                    let _witness = witness;
                    let _ = polled.send(());
                    pending::<kernel::Result<()>>().await
                });
                if wait_for_its_first_poll {
                    first_poll.await?;
                }
                anyhow::bail!("cancel it")
            }));
            assert_eq!(ended.await.unwrap_err().to_string(), "cancel it");
            assert_eq!(seen.try_recv(), Ok(Some(1)));
        }
    }

    async fn a_child_leaves_no_binding_on_its_worker() {
        User(1).bind(kernel::scope::join_all((0..100).map(|_| read()))).await.unwrap();
        for _ in 0..100 {
            assert_eq!(tokio::spawn(read()).await.unwrap().unwrap(), None);
        }
    }
}
