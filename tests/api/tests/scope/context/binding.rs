//! Binding without a kernel or a scope.

use std::future::pending;
use std::panic::{self, AssertUnwindSafe};
use std::sync::{Arc, Mutex, mpsc};

use futures_util::FutureExt;
use kernel::context::{Bindings, Reason};
use kernel::prelude::*;
use tokio::task::yield_now;

use crate::context::{Tenant, User, Witness, sees, user};

on_both_runtimes! {
    async fn a_value_is_bound_for_the_extent_of_a_future() {
        let bound = User(1).bind(async {
            yield_now().await;
            User::current()
        });
        assert_eq!(user(), None);
        assert_eq!(*bound.await, User(1));
        assert_eq!(sees::<User>(), Err(Reason::OutsideKernel));
    }

    async fn a_rebinding_hides_only_its_own_type_and_only_for_its_extent() {
        Tenant("acme").bind(User(1).bind(async {
            let inner = User(2).bind(async { (user(), Tenant::current().0) }).await;
            assert_eq!(inner, (Some(2), "acme"));
            assert_eq!(user(), Some(1));
        }))
        .await;
    }

    async fn futures_that_share_a_task_keep_their_own_bindings() {
        let stays = |id| User(id).bind(async move {
            for _ in 0..10 {
                assert_eq!(user(), Some(id));
                yield_now().await;
            }
        });
        tokio::join!(stays(1), stays(2), stays(3));
    }

    async fn the_old_binding_is_back_after_a_panic() {
        User(1).bind(async {
            let inner = User(2).bind(async { panic!("user {:?}", user()) });
            let payload = AssertUnwindSafe(inner).catch_unwind().await.unwrap_err();
            assert_eq!(payload.downcast_ref::<String>().unwrap(), "user Some(2)");
            assert_eq!(user(), Some(1));

            assert!(panic::catch_unwind(|| User(3).bind_sync(|| panic!("in sync code"))).is_err());
            assert_eq!(user(), Some(1));
        })
        .await;
    }

    async fn tokio_spawn_inherits_nothing_until_bindings_are_carried_there() {
        User(1).bind(async {
            assert_eq!(tokio::spawn(async { user() }).await.unwrap(), None);
            let carried = Bindings::capture().enter(async { user() });
            assert_eq!(tokio::spawn(carried).await.unwrap(), Some(1));
        })
        .await;
    }

    async fn entering_captured_bindings_replaces_all_others() {
        let captured = User(1).bind_sync(Bindings::capture);
        let inside = captured.enter(async { (user(), sees::<Tenant>()) });
        assert_eq!(Tenant("acme").bind(inside).await, (Some(1), Err(Reason::OutsideKernel)));
    }
}

#[test]
fn destructors_see_the_binding_whether_or_not_the_future_was_polled() {
    for polled in [false, true] {
        let (sender, seen) = mpsc::channel();
        let witness = Witness(sender);
        let mut bound = Box::pin(User(1).bind(async move {
            let _witness = witness;
            pending::<()>().await;
        }));
        if polled {
            assert!(bound.as_mut().now_or_never().is_none());
        }
        User(2).bind_sync(|| drop(bound));
        assert_eq!(seen.try_recv(), Ok(Some(1)));
    }
}

#[test]
fn several_values_are_bound_at_once_and_carried_to_a_thread() {
    let bindings = Bindings::new().with(User(1)).with(Tenant("acme")).with(User(2));
    let thread = std::thread::spawn(move || bindings.enter_sync(|| (user(), Tenant::current().0)));
    assert_eq!(thread.join().unwrap(), (Some(2), "acme"));
}

#[test]
fn a_borrow_outlives_a_rebinding_made_inside_it() {
    User(1).bind_sync(|| {
        User::with(|outer| {
            User(2).bind_sync(|| assert_eq!((outer.0, user()), (1, Some(2))));
            assert_eq!((outer.0, user()), (1, Some(1)));
        });
    });
}

#[test]
fn new_bindings_in_the_memory_of_freed_ones_give_their_own_value() {
    for id in 0..1_000 {
        assert_eq!(User(id).bind_sync(user), Some(id));
        assert_eq!(Tenant("acme").bind_sync(user), None);
    }
}

#[test]
fn a_value_is_freed_with_the_last_bindings_that_show_it() {
    let value = Arc::new(User(1));
    let first = Bindings::new().with_shared(value.clone());
    assert!(Arc::ptr_eq(&first.enter_sync(User::current), &value));
    let second = first.with(User(2));
    drop(first);
    assert_eq!(Arc::strong_count(&value), 1);
    assert_eq!(second.enter_sync(user), Some(2));
}

#[test]
fn a_missing_context_panics_at_the_caller_with_its_type_and_the_reason() {
    static PANICS: Mutex<Vec<(String, String)>> = Mutex::new(Vec::new());
    let (this_thread, previous) = (std::thread::current().id(), panic::take_hook());
    panic::set_hook(Box::new(move |info| {
        if std::thread::current().id() == this_thread {
            let file = info.location().unwrap().file().to_owned();
            PANICS.lock().unwrap().push((file, info.to_string()));
        }
        previous(info);
    }));
    assert!(panic::catch_unwind(|| User::current().0).is_err());
    assert!(panic::catch_unwind(|| User::with(|user| user.0)).is_err());

    let panics = PANICS.lock().unwrap().clone();
    assert_eq!(panics.len(), 2);
    for (file, message) in panics {
        assert_eq!(file, file!());
        assert!(message.contains("`scope::context::User`"), "{message}");
        assert!(message.contains("outside a kernel"), "{message}");
    }
}

#[test]
fn debug_output_names_the_types_and_not_the_values() {
    let text = format!("{:?}", Bindings::new().with(Tenant("hunter2")));
    assert!(text.contains("Tenant") && !text.contains("hunter2"), "{text}");
}

#[test]
fn a_plain_struct_with_providers_gives_a_context() {
    #[derive(Providers)]
    struct Request {
        #[provide]
        id: u64,
    }
    let context = RequestContext::from(&Request { id: 9 });
    assert_eq!(context.bind_sync(|| RequestContext::current().id), 9);
}

mod beside_another_trait_named_context {
    use anyhow::Context;
    use kernel::prelude::*;

    #[test]
    fn the_prelude_still_gives_the_methods() {
        let error = crate::context::User::try_current().context("who is it").unwrap_err();
        assert_eq!(error.to_string(), "who is it");
    }
}
