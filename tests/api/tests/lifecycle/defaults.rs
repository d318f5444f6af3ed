//! Every hook is called, however much it looks like the default.

use kernel::prelude::*;

use crate::script::Script;

#[subsystem(phase = Foundation)]
struct OnlyStop;

impl Lifecycle for OnlyStop {
    async fn initialize(_: &Init<Self>) -> kernel::Result<Self> {
        Ok(Self)
    }

    async fn stop(self, _: &Stop<Self>) -> kernel::Result<()> {
        Err(std::io::Error::other("its stop ran").into())
    }
}

#[subsystem(phase = Services, depends_on = [OnlyStop])]
struct OnlyDestructor;

impl Lifecycle for OnlyDestructor {
    async fn initialize(_: &Init<Self>) -> kernel::Result<Self> {
        Ok(Self)
    }
}

impl Drop for OnlyDestructor {
    fn drop(&mut self) {
        panic!("its destructor ran");
    }
}

#[tokio::test]
async fn a_destructor_without_a_stop_and_a_stop_without_a_destructor_each_run_in_turn() {
    let builder = Kernel::builder().select::<OnlyDestructor>();
    let error = builder.run(async { Ok(()) }).await.unwrap_err();
    let failures: Vec<_> = error.failures().iter().map(|failure| format!("{failure:#}")).collect();
    assert_eq!(
        failures,
        [
            "`OnlyDestructor` failed to stop: panicked: its destructor ran",
            "`OnlyStop` failed to stop: its stop ran",
        ]
    );
}

#[subsystem(phase = Services)]
struct Weightless;

impl Lifecycle for Weightless {
    async fn initialize(_: &Init<Self>) -> kernel::Result<Self> {
        Ok(Self)
    }

    fn start(&mut self, _: &Start<Self>) -> impl Future<Output = kernel::Result<()>> + Send {
        std::future::pending()
    }
}

#[tokio::test(start_paused = true)]
async fn a_hook_whose_future_has_no_size_is_not_taken_for_the_default() {
    let error = Kernel::builder().select::<Weightless>().boot().await.unwrap_err();
    assert!(error.to_string().starts_with("`Weightless` failed to start: timed out"), "{error}");
}

#[subsystem(phase = Services, depends_on = [Script])]
struct Delegating;

impl Lifecycle for Delegating {
    async fn initialize(_: &Init<Self>) -> kernel::Result<Self> {
        Ok(Self)
    }

    fn stop(self, cx: &Stop<Self>) -> impl Future<Output = kernel::Result<()>> + Send {
        cx.of::<Script>().note("its stop ran");
        self.discard(cx)
    }
}

#[tokio::test]
async fn a_stop_that_returns_the_future_of_a_default_hook_is_called() {
    let script = Script::new();
    script.kernel(Schedule::Rounds, &["Delegating"]).run(async { Ok(()) }).await.unwrap();
    assert_eq!(script.lines(), ["its stop ran"]);
}
