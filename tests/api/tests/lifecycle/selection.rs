//! What a kernel runs, and that kernels share nothing.

use kernel::Stage::{self, Initialize};
use kernel::prelude::*;
use kernel::{ErrorKind, NoProviders};

use crate::script::{Break, Index, Script, Second, scripted};

#[config(section = "limits", on_demand)]
#[derive(serde::Deserialize)]
struct Limits {
    size: u32,
}

scripted! {
    #[subsystem(phase = Runtime, depends_on = [Script, Limits])] Limited;
}

#[subsystem(phase = Services)]
#[derive(Providers)]
struct Counter {
    #[provide]
    count: u32,
}

impl Lifecycle for Counter {
    async fn initialize(_: &Init<Self>) -> kernel::Result<Self> {
        Ok(Self { count: 1 })
    }

    async fn start(&mut self, _: &Start<Self>) -> kernel::Result<()> {
        self.count = 2;
        Ok(())
    }
}

#[tokio::test]
async fn a_replaced_subsystem_and_what_only_it_needed_never_run() {
    let script = Script::new();
    let kernel = script.kernel(Schedule::Rounds, &["Third"]);
    kernel.replace(NoProviders::<Second>::default()).run(async { Ok(()) }).await.unwrap();
    assert_eq!(script.ran(Initialize), ["Third"]);
}

#[tokio::test]
async fn leaving_a_subsystem_out_keeps_what_only_wants_it() {
    let script = Script::new();
    let kernel = script.kernel(Schedule::Rounds, &["Api"]).without::<Index>();
    kernel.run(async { Ok(()) }).await.unwrap();
    assert_eq!(script.ran(Initialize), ["Api"]);
}

#[tokio::test]
async fn a_bad_plan_runs_no_hook() {
    let script = Script::new();
    let error = script.kernel(Schedule::Rounds, &["Base", "Thrid"]).boot().await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Plan);
    assert!(error.to_string().contains("Third"), "{error}");
    assert!(script.lines().is_empty());
}

#[tokio::test]
async fn a_bad_config_of_the_last_phase_keeps_even_foundation_from_running() {
    let script = Script::new();
    let kernel = script.kernel(Schedule::Rounds, &["Base", "Limited"]).set("limits.size", "huge");
    assert_eq!(kernel.boot().await.unwrap_err().kind(), ErrorKind::Config);
    assert!(script.lines().is_empty());
}

#[tokio::test]
async fn values_are_provided_as_initialize_left_them() {
    let job = async { Ok(CounterContext::current().count) };
    assert_eq!(Kernel::builder().select::<Counter>().run(job).await.unwrap(), 1);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn kernels_in_one_process_share_neither_values_nor_failures() {
    let all_up = std::sync::Arc::new(tokio::sync::Barrier::new(32));
    let kernels = (0..32).map(|size| {
        let script = match size % 2 {
            0 => Script::new(),
            _ => Script::new().breaks("Limited", Stage::Stop, Break::Error),
        };
        let all_up = all_up.clone();
        let kernel = script.kernel(Schedule::Rounds, &["Limited"]).set("limits.size", size);
        tokio::spawn(kernel.run(async move {
            all_up.wait().await;
            Ok(Limits::current().size)
        }))
    });
    for (size, kernel) in (0..).zip(kernels.collect::<Vec<_>>()) {
        assert_eq!(kernel.await.unwrap().ok(), (size % 2 == 0).then_some(size));
    }
}
