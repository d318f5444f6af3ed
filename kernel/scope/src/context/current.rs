//! The frame in force on this thread, and a cache of what was read from it.
//!
//! This is the context layer's only `unsafe` code. A safe thread-local would have to own its
//! frame, which costs a shared reference count on every poll and a hash lookup on every read.
//!
//! Two invariants carry it:
//!
//! 1. `CURRENT` is set only by [`install`], which borrows the frame and restores the previous one
//!    before it returns or unwinds. So the current frame outlives any call that finds it there.
//! 2. A cache line's pointers were borrowed from the frame whose id it holds. A frame never drops
//!    or moves what it has lent, and ids are never reused. So a line that holds the current id is
//!    valid for as long as the current frame is.

use std::any::TypeId;
use std::cell::Cell;
use std::hash::{Hash, Hasher};
use std::mem::MaybeUninit;
use std::ptr;
use std::sync::Arc;

use super::error::Reason;
use super::frame::Frame;
use super::gate::Gate;
use super::hasher::TypeHasher;
use super::view::Found;

const UNUSED_LINE: u64 = 0;
const NO_FRAME: u64 = 1;
const LINES: usize = 128;

#[derive(Clone, Copy)]
struct Current {
    /// Null, or from `Arc::as_ptr`.
    frame: *const Frame,
    id: u64,
}

const NOTHING: Current = Current { frame: ptr::null(), id: NO_FRAME };

#[derive(Clone, Copy)]
struct Line {
    frame: u64,
    /// Initialized unless the line is unused.
    key: MaybeUninit<TypeId>,
    value: *const (),
    gate: *const Gate,
}

const UNUSED: Line =
    Line { frame: UNUSED_LINE, key: MaybeUninit::uninit(), value: ptr::null(), gate: ptr::null() };

// Neither has a destructor, so both can be read while the thread's other locals are dropped.
thread_local! {
    static CURRENT: Cell<Current> = const { Cell::new(NOTHING) };
    static CACHE: [Cell<Line>; LINES] = const { [const { Cell::new(UNUSED) }; LINES] };
}

#[inline]
pub(super) fn install<R>(frame: Option<&Arc<Frame>>, run: impl FnOnce() -> R) -> R {
    struct Restore(Current);
    impl Drop for Restore {
        #[inline]
        fn drop(&mut self) {
            CURRENT.set(self.0);
        }
    }

    let next = frame.map_or(NOTHING, |frame| Current { frame: Arc::as_ptr(frame), id: frame.id() });
    let _restore = Restore(CURRENT.replace(next));
    run()
}

#[inline]
pub(super) fn capture() -> Option<Arc<Frame>> {
    let frame = CURRENT.get().frame;
    // SAFETY: the pointer is that of an `Arc` which is alive (1), and the count that the new `Arc`
    // will release is added first.
    (!frame.is_null()).then(|| unsafe {
        Arc::increment_strong_count(frame);
        Arc::from_raw(frame)
    })
}

#[inline]
pub(super) fn with_frame<R>(read: impl FnOnce(Option<&Frame>) -> R) -> R {
    // SAFETY: the frame outlives this call (1), and the reference cannot leave `read`.
    read(unsafe { CURRENT.get().frame.as_ref() })
}

#[inline]
pub(super) fn with_value<T: 'static, R>(read: impl FnOnce(&T) -> R) -> Result<R, Reason> {
    let key = TypeId::of::<T>();
    let line = CACHE.with(|cache| cache[line_of(key)].get());
    // SAFETY: no current id is `UNUSED_LINE`, so a line that matches has a key and a live gate (2).
    let hit = line.frame == CURRENT.get().id
        && unsafe { line.key.assume_init() == key && (*line.gate).is_open() };
    if !hit {
        return look_up(read);
    }
    // SAFETY: `look_up` borrowed this pointer as a `&T` from the current frame (2), which outlives
    // this call (1). The reference cannot leave `read`.
    Ok(read(unsafe { &*line.value.cast() }))
}

#[cold]
#[inline(never)]
fn look_up<T: 'static, R>(read: impl FnOnce(&T) -> R) -> Result<R, Reason> {
    const OWN_TYPE: &str = "a value is stored under its own type";
    with_frame(|frame| {
        let (frame, key) = (frame.ok_or(Reason::OutsideKernel)?, TypeId::of::<T>());
        let (value, gate) = match frame.find(key)? {
            Found::Lent(value, gate) => (value.downcast_ref::<T>().expect(OWN_TYPE), gate),
            Found::Counted(value) => return Ok(read(value.downcast_ref().expect(OWN_TYPE))),
        };
        let pointer = ptr::from_ref(value).cast();
        let line = Line { frame: frame.id(), key: MaybeUninit::new(key), value: pointer, gate };
        CACHE.with(|cache| cache[line_of(key)].set(line));
        Ok(read(value))
    })
}

/// Folds to a constant, so a read goes straight to a fixed thread-local address.
#[inline]
fn line_of(key: TypeId) -> usize {
    let mut hasher = TypeHasher::default();
    key.hash(&mut hasher);
    hasher.finish() as usize % LINES
}
