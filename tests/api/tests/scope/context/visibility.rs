//! What a kernel shows to whom, and the reason it gives for the rest.

use std::future::pending;
use std::sync::{Arc, Mutex};

use kernel::context::{Bindings, Reason};
use kernel::prelude::*;

use crate::context::{User, sees, user};

/// What `Reader` and the others see: `[Settings, Base, Middle, Wanted, Stranger, Reader]`.
type Sight = [Result<(), Reason>; 6];

fn sight() -> Sight {
    [
        sees::<Settings>(),
        sees::<BaseContext>(),
        sees::<MiddleContext>(),
        sees::<WantedContext>(),
        sees::<StrangerContext>(),
        sees::<ReaderContext>(),
    ]
}

#[kernel::input]
#[derive(Clone, Default)]
struct Notes {
    sights: Arc<Mutex<Vec<(&'static str, Sight)>>>,
    wanted_fails: bool,
    wanted_is_off: bool,
}

fn note(place: &'static str) {
    Notes::current().sights.lock().unwrap().push((place, sight()));
}

impl Notes {
    fn at(&self, place: &str) -> Sight {
        let sights = self.sights.lock().unwrap();
        sights.iter().find(|(at, _)| *at == place).unwrap_or_else(|| panic!("no {place}")).1
    }

    fn kernel(&self) -> kernel::Builder {
        Kernel::builder().select::<Reader>().select::<Stranger>().input(self.clone())
    }
}

struct NoteOnDrop(&'static str);

impl Drop for NoteOnDrop {
    fn drop(&mut self) {
        note(self.0);
    }
}

/// Only `Stranger` declares it.
#[config(section = "settings")]
#[derive(serde::Deserialize)]
struct Settings {}

macro_rules! idle {
    ($($name:ident: [$($attribute:tt)*],)*) => {$(
        #[subsystem($($attribute)*)]
        #[derive(Providers)]
        struct $name {
            #[provide]
            name: &'static str,
        }

        impl Lifecycle for $name {
            async fn initialize(cx: &Init<Self>) -> kernel::Result<Self> {
                Ok(Self { name: cx.name() })
            }
        }
    )*};
}

idle! {
    Base: [phase = Foundation, depends_on = [Notes]],
    Middle: [phase = Services, depends_on = [Base]],
    Stranger: [phase = Services, depends_on = [Settings]],
    Unselected: [phase = Services],
}

#[subsystem(phase = Services, optional, depends_on = [Notes])]
#[derive(Providers)]
struct Wanted {
    #[provide]
    name: &'static str,
}

impl Lifecycle for Wanted {
    async fn initialize(cx: &Init<Self>) -> kernel::Result<Self> {
        if Notes::current().wanted_is_off {
            return cx.disable();
        }
        Ok(Self { name: cx.name() })
    }

    async fn start(&mut self, _: &Start<Self>) -> kernel::Result<()> {
        anyhow::ensure!(!Notes::current().wanted_fails, "told to fail");
        Ok(())
    }
}

#[subsystem(phase = Runtime, depends_on = [Middle], wants = [Wanted])]
#[derive(Providers)]
struct Reader {
    #[provide]
    name: &'static str,
    _destructor: NoteOnDrop,
}

impl Lifecycle for Reader {
    async fn initialize(cx: &Init<Self>) -> kernel::Result<Self> {
        note("initialize");
        Ok(Self { name: cx.name(), _destructor: NoteOnDrop("destructor") })
    }

    async fn start(&mut self, cx: &Start<Self>) -> kernel::Result<()> {
        note("start");
        let (running, ran) = tokio::sync::oneshot::channel();
        cx.spawn("reader", async {
            let _destructor = NoteOnDrop("cancelled task");
            note("task");
            let child = async {
                note("fork");
                Ok(())
            };
            kernel::scope::join_all([child]).await?;
            running.send(()).unwrap();
            pending().await
        });
        Ok(ran.await?)
    }

    async fn stop(self, _: &Stop<Self>) -> kernel::Result<()> {
        note("stop");
        Ok(())
    }
}

const SEEN: Result<(), Reason> = Ok(());
const UNDECLARED: Result<(), Reason> = Err(Reason::Undeclared);

on_both_runtimes! {
    async fn initialize_sees_every_config_and_its_dependencies_direct_or_not() {
        let notes = Notes::default();
        notes.kernel().run(async { Ok(()) }).await.unwrap();
        let (wanted, own) = (Err(Reason::NotStarted), Err(Reason::NotInitialized));
        assert_eq!(notes.at("initialize"), [SEEN, SEEN, SEEN, wanted, UNDECLARED, own]);
    }

    async fn from_start_on_a_subsystem_also_sees_itself_and_what_it_wants() {
        let notes = Notes::default();
        notes.kernel().run(async { Ok(()) }).await.unwrap();
        for place in ["start", "task", "fork", "cancelled task", "stop", "destructor"] {
            assert_eq!(notes.at(place), [SEEN, SEEN, SEEN, SEEN, UNDECLARED, SEEN], "{place}");
        }
    }

    async fn the_future_given_to_run_sees_the_whole_plan_and_no_more() {
        let seen = Notes::default().kernel().run(async {
            Ok((sight(), sees::<UnselectedContext>(), BaseContext::current().name))
        });
        assert_eq!(seen.await.unwrap(), ([SEEN; 6], Err(Reason::NotSelected), "Base"));
        assert_eq!(sight(), [Err(Reason::OutsideKernel); 6]);
    }

    async fn the_context_of_a_removed_subsystem_is_gone() {
        for (notes, reason) in [
            (Notes { wanted_fails: true, ..Notes::default() }, Reason::Failed),
            (Notes { wanted_is_off: true, ..Notes::default() }, Reason::Disabled),
        ] {
            let kernel = notes.kernel().policy(FailurePolicy::Degrade);
            let seen = kernel.run(async { Ok(sees::<WantedContext>()) }).await.unwrap();
            assert_eq!(seen, Err(reason));
            assert_eq!(notes.at("start")[3], Err(reason));
        }
    }

    async fn captured_bindings_lose_a_context_when_its_subsystem_stops() {
        let app = Notes::default().kernel().boot().await.unwrap();
        let captured = app.enter(async { Bindings::capture() }).await;
        assert_eq!(captured.enter_sync(sees::<BaseContext>), SEEN);
        let held = captured.enter_sync(BaseContext::current);
        app.shutdown().await.unwrap();
        assert_eq!(captured.enter_sync(sees::<BaseContext>), Err(Reason::Stopped));
        assert_eq!(held.name, "Base");
    }

    async fn a_kernels_context_can_be_rebound_further_down() {
        let names = Notes::default().kernel().run(async {
            let read = || (BaseContext::current().name, MiddleContext::current().name);
            Ok([BaseContext { name: "fake" }.bind_sync(read), read()])
        });
        assert_eq!(names.await.unwrap(), [("fake", "Middle"), ("Base", "Middle")]);
    }

    async fn a_value_bound_around_a_kernel_reaches_the_callers_future() {
        let read = || async { Ok((user(), BaseContext::current().name)) };
        let run = Notes::default().kernel().run(read());
        let seen = User(1).bind(BaseContext { name: "outer" }.bind(run)).await;
        assert_eq!(seen.unwrap(), (Some(1), "Base"));

        let app = Notes::default().kernel().boot().await.unwrap();
        assert_eq!(User(2).bind(app.enter(read())).await.unwrap(), (Some(2), "Base"));
        app.shutdown().await.unwrap();
    }

    async fn two_kernels_in_one_task_keep_their_contexts_apart() {
        let boot = |name| Notes::default().kernel().replace(BaseContext { name }).boot();
        let apps = [boot("first").await.unwrap(), boot("second").await.unwrap()];
        for (app, name) in apps.iter().zip(["first", "second"]).cycle().take(4) {
            assert_eq!(app.enter(async { BaseContext::with(|base| base.name) }).await, name);
        }
        for app in apps {
            app.shutdown().await.unwrap();
        }
    }
}

#[test]
fn a_destructor_sees_its_contexts_when_the_runtime_goes_first() {
    let notes = Notes::default();
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    let app = runtime.block_on(notes.kernel().boot()).unwrap();
    drop(runtime);
    assert_eq!(notes.at("destructor"), [SEEN, SEEN, SEEN, SEEN, UNDECLARED, SEEN]);
    drop(app);
}
