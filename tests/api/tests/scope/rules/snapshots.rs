use std::future::pending;
use std::time::Duration;

use kernel::scope::{Builder, TaskState};
use kernel::{Result, scope};
use serde_json::json;
use tokio::sync::oneshot;
use tokio::time::sleep;

const SECOND: Duration = Duration::from_secs(1);

async fn fetch() -> Result<()> {
    Builder::new().name("mirrors").run(async |s| Ok(drop(s.named("eu").fork(idle())))).await
}

async fn idle() -> Result<()> {
    pending().await
}

#[tokio::test(start_paused = true)]
async fn the_text_form_shows_names_kinds_states_ages_and_locations() {
    let tree = scope(async |s| {
        s.fork(fetch());
        sleep(SECOND).await;
        s.named(String::from("two\nlines")).fork_graceful(|_| idle());
        sleep(SECOND).await;
        let tree = s.fork(async { Ok(scope::tree()) }).await;
        s.cancel();
        Ok(tree)
    });
    let tree = tree.await.unwrap();
    assert!(!tree.is_empty());
    let text = tree.to_string();
    let (shapes, locations): (Vec<_>, Vec<_>) =
        text.lines().map(|line| line.split_once(" at ").unwrap()).unzip();
    assert_eq!(
        shapes[..5],
        [
            "scope [scope, running, 2.0s]",
            "├─ scope::rules::snapshots::fetch [task, running, 2.0s]",
            "│  └─ mirrors [scope, draining, 2.0s]",
            "│     └─ eu [task, running, 2.0s]",
            "├─ two\\nlines [graceful, running, 1.0s]",
        ]
    );
    assert!(shapes[5].starts_with("└─ scope::rules::snapshots::the_text_form"), "{text}");
    assert!(locations.iter().all(|location| location.starts_with(file!())), "{text}");
    assert!(scope::tree().is_empty());
}

#[tokio::test(start_paused = true)]
async fn a_fork_made_by_a_child_is_as_old_as_that_fork() {
    let tree = scope(async |s| {
        let handle = s.clone();
        let tree = s.fork(async move {
            for _ in 0..2 {
                sleep(SECOND).await;
                handle.fork(idle());
            }
            Ok(handle.tree())
        });
        let tree = tree.await;
        s.cancel();
        Ok(tree)
    });
    let tree = tree.await.unwrap();
    let ages: Vec<_> = tree.nodes().iter().map(|node| (node.id(), node.age().as_secs())).collect();
    assert_eq!(ages, [(0, 2), (1, 2), (2, 1), (3, 0)]);
}

#[tokio::test(start_paused = true)]
async fn a_failed_scope_shows_as_cancelling_while_a_child_winds_down() {
    let (seen, tree) = tokio::sync::oneshot::channel();
    let failed = scope::<()>(async |s| {
        let handle = s.clone();
        s.fork_graceful(|stopping| async move {
            stopping.requested().await;
            seen.send(handle.tree()).unwrap();
            Ok(())
        });
        anyhow::bail!("broken")
    });
    failed.await.unwrap_err();
    let text = tree.await.unwrap().to_string();
    assert!(text.starts_with("scope [scope, cancelling,"), "{text}");
}

#[tokio::test(start_paused = true)]
async fn the_json_form_is_versioned() {
    let tree = scope(async |s| {
        let (_, line) = (s.named("flush").fork_graceful(|_| idle()), line!());
        sleep(SECOND).await;
        s.cancel();
        Ok((s.tree(), line))
    });
    let (tree, line) = tree.await.unwrap();
    let json: serde_json::Value = serde_json::from_str(&tree.to_json()).unwrap();
    let location = tree.nodes()[1].location();
    assert_eq!((location.file(), location.line()), (file!(), line));
    assert_eq!((&json["version"], &json["nodes"][0]["parent"]), (&json!(1), &json!(null)));
    assert_eq!(
        json["nodes"][1],
        json!({
            "id": 1, "parent": 0, "name": "flush", "kind": "graceful", "state": "stopping",
            "location": location.to_string(), "age_us": 1_000_000,
        })
    );
}

#[tokio::test]
async fn another_thread_sees_a_task_that_blocks_the_whole_runtime() {
    let (seen, saw) = oneshot::channel();
    scope(async |s| {
        let watcher = s.clone();
        s.named("stuck").fork(async move {
            let look = std::thread::spawn(move || {
                watcher.cancel();
                watcher.tree()
            });
            Ok(seen.send(look.join().unwrap()).is_ok())
        });
        Ok(())
    })
    .await
    .unwrap();
    let tree = saw.await.unwrap();
    assert_eq!((tree.nodes()[1].name(), tree.nodes()[1].state()), ("stuck", TaskState::Cancelling));
}

#[tokio::test]
async fn a_finished_child_leaves_the_tree_though_its_fork_is_held() {
    let sizes = scope(async |s| {
        let forks: Vec<_> = (0..5_000).map(|_| s.fork(async { Ok(()) })).collect();
        let before = s.tree().nodes().len();
        s.fork(async { Ok(()) }).await;
        Ok((forks.len(), before, s.tree().nodes().len()))
    });
    assert_eq!(sizes.await.unwrap(), (5_000, 5_001, 1));
}

#[tokio::test]
async fn the_tree_seen_from_a_nested_scope_starts_at_the_outermost() {
    let tree = Builder::new().name("outer").run(async |s| {
        let inner = Builder::new().name("inner").run(async |_| Ok(scope::tree()));
        Ok(s.named("child").fork(inner).await)
    });
    let tree = tree.await.unwrap();
    let names: Vec<_> = tree.nodes().iter().map(|node| node.name()).collect();
    assert_eq!(names, ["outer", "child", "inner"]);
}

#[tokio::test]
async fn children_of_one_line_keep_their_own_names_and_order_as_others_come_and_go() {
    let ended = scope(async |s| {
        let handles = ["a", "b", "c", "d", "e", "f"].map(|name| (name, s.named(name)));
        let mut random = fastrand::Rng::with_seed(7);
        let mut live = Vec::new();
        for _ in 0..500 {
            let (name, handle) = &handles[random.usize(..handles.len())];
            let (release, released) = tokio::sync::oneshot::channel::<()>();
            live.push((*name, release, handle.fork(async { Ok(released.await?) })));
            while live.len() > random.usize(..20) {
                let (_, release, fork) = live.remove(random.usize(..live.len()));
                release.send(()).unwrap();
                fork.await;
            }
            let tree = s.tree();
            let shown: Vec<_> = tree.nodes()[1..].iter().map(|node| node.name()).collect();
            assert_eq!(shown, live.iter().map(|(name, ..)| *name).collect::<Vec<_>>());
        }
        Ok(s.cancel())
    });
    ended.await.unwrap();
}
