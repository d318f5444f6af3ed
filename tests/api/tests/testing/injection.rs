//! Fakes, single faults and transcripts.

use std::time::Duration;

use kernel::prelude::*;
use kernel::testing::{Fault, transcript};
use kernel::{Builder, Stage};
use tokio::time::Instant;

use crate::graph::{Db, DbContext, Index, IndexContext, Off, Presumptuous, sound};

async fn transcript_of(kernel: Builder) -> Vec<String> {
    let handle = kernel.handle();
    let _ = kernel.run(async { Ok(()) }).await;
    transcript(&handle.events())
}

fn index() -> Builder {
    Kernel::builder().select::<Index>()
}

#[tokio::test]
async fn one_subsystem_boots_among_fakes() {
    let kernel = index().replace(DbContext { url: "a fake" });
    let handle = kernel.handle();
    assert_eq!(kernel.run(async { Ok(IndexContext::current().size) }).await.unwrap(), 6);
    let expected = ["initialize Index: ok", "start Index: ok", "stop Index: ok"];
    assert_eq!(transcript(&handle.events()), expected);
}

#[tokio::test(start_paused = true)]
async fn each_fault_strikes_its_own_hook_and_no_other() {
    let faults = [(Fault::Error, "error"), (Fault::Panic, "panic"), (Fault::Hang, "timeout")];
    for (fault, ending) in faults {
        for stage in [Stage::Initialize, Stage::Start, Stage::Stop] {
            let mut lines = transcript_of(index().inject::<Index>(stage, fault)).await;
            lines.retain(|line| !line.ends_with(": ok"));
            assert_eq!(lines, [format!("{stage} Index: {ending}")]);
        }
    }
}

#[tokio::test(start_paused = true)]
async fn faults_add_up_in_one_hook_and_across_hooks() {
    let began = Instant::now();
    let kernel = index()
        .inject::<Index>(Stage::Start, Fault::Delay(Duration::from_secs(3)))
        .inject_named("index", Stage::Start, Fault::Shutdown)
        .inject::<Index>(Stage::Start, Fault::Hang)
        .inject::<Index>(Stage::Discard, Fault::Panic);
    let expected = ["start Index: cancelled", "discard Index: panic", "stop Db: ok"];
    assert_eq!(transcript_of(kernel).await[3..], expected);
    assert_eq!(began.elapsed(), Duration::from_secs(3));
}

#[tokio::test(start_paused = true)]
async fn a_delay_counts_against_the_deadline() {
    for (seconds, ending) in [(9, "stop Db: ok"), (11, "stop Db: timeout")] {
        let kernel = index().inject::<Db>(Stage::Stop, Fault::Delay(Duration::from_secs(seconds)));
        assert_eq!(transcript_of(kernel).await.last().unwrap(), ending);
    }
}

#[tokio::test]
async fn a_transcript_shows_switches_and_failed_tasks() {
    assert_eq!(
        transcript_of(Kernel::builder().select::<Off>()).await,
        ["initialize Off: disabled"]
    );
    let lines = transcript_of(Kernel::builder().select::<Presumptuous>().without::<Index>()).await;
    assert!(lines.contains(&"task Presumptuous/rank: error".into()), "{lines:?}");
}

#[tokio::test]
async fn a_fault_with_nowhere_to_strike_fails_the_boot() {
    let misspelled = sound().inject_named("Idnex", Stage::Start, Fault::Error);
    let error = misspelled.boot().await.unwrap_err().to_string();
    assert!(error.contains("`Idnex`") && error.contains("Db, Index, Search, Web"), "{error}");

    let replaced = index().replace(DbContext { url: "" }).inject::<Db>(Stage::Start, Fault::Error);
    assert!(replaced.boot().await.unwrap_err().to_string().contains("`Db` does not run"));
}

#[test]
#[should_panic(expected = "cannot inject a fault at `task`")]
fn a_stage_that_is_no_hook_is_refused() {
    let _ = index().inject::<Db>(Stage::Task, Fault::Error);
}
