//! Where a child leaves a value that has a destructor.
//!
//! As the output of a task, an unwanted value would be dropped by tokio after the task has left the
//! tree, which could be after the scope has returned. Through a slot, whichever of the child and
//! its `Fork` is done second drops the value, and neither waits for the other.

use std::mem;

use crate::scope::tree::sync::{Mutex, lock};

pub(super) struct Slot<T>(Mutex<State<T>>);

enum State<T> {
    Empty,
    Filled(T),
    Closed,
}

impl<T> Slot<T> {
    pub(super) fn new() -> Self {
        Self(Mutex::new(State::Empty))
    }

    /// Drops the value if the slot is closed.
    #[inline]
    pub(super) fn fill(&self, value: T) {
        let mut state = lock(&self.0);
        if matches!(*state, State::Empty) {
            *state = State::Filled(value);
        } else {
            drop(state);
            drop(value);
        }
    }

    /// Takes the value if it has arrived, and refuses it otherwise.
    #[inline]
    pub(super) fn close(&self) -> Option<T> {
        let state = mem::replace(&mut *lock(&self.0), State::Closed);
        if let State::Filled(value) = state { Some(value) } else { None }
    }
}

#[cfg(all(test, kernel_loom))]
mod loom_models {
    use std::sync::Arc;

    use loom::sync::Mutex;
    use loom::thread;

    use super::Slot;

    /// Counts its drops under a lock, as a user's destructor might.
    struct Counted(Arc<Mutex<u8>>);

    impl Drop for Counted {
        fn drop(&mut self) {
            *self.0.lock().unwrap() += 1;
        }
    }

    #[test]
    fn the_value_is_dropped_once_while_both_sides_still_hold_the_slot() {
        loom::model(|| {
            let (slot, drops) = (Arc::new(Slot::new()), Arc::new(Mutex::new(0)));
            let child = thread::spawn({
                let (slot, value) = (slot.clone(), Counted(drops.clone()));
                move || slot.fill(value)
            });
            drop(slot.close());
            child.join().unwrap();
            assert_eq!(*drops.lock().unwrap(), 1);
        });
    }

    /// A wait shows as a deadlock.
    #[test]
    fn closing_does_not_wait_for_a_destructor_in_the_child() {
        loom::model(|| {
            let (slot, drops) = (Arc::new(Slot::new()), Arc::new(Mutex::new(0)));
            let held = drops.lock().unwrap();
            let child = thread::spawn({
                let (slot, value) = (slot.clone(), Counted(drops.clone()));
                let context = Counted(drops.clone());
                move || {
                    slot.fill(value);
                    drop(context);
                }
            });
            let value = slot.close();
            thread::yield_now();
            assert!(slot.close().is_none());
            drop(held);
            drop(value);
            child.join().unwrap();
            assert_eq!(*drops.lock().unwrap(), 2);
        });
    }
}
