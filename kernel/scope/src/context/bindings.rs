//! An immutable set of bound values.

use std::any::TypeId;
use std::fmt;
use std::sync::Arc;

use super::error::{ContextError, Reason};
use super::frame::{Entry, Frame};
use super::slots::Slots;
use super::view::{Found, View, Viewer};
use super::{Context, current};

/// Everything that is bound at one point: a handle that carries contexts to another task or
/// thread, or binds several at once. Cloning it costs one reference count.
///
/// ```
/// use kernel::context::{Bindings, Context};
///
/// struct User(u32);
/// impl Context for User {}
///
/// let bindings = Bindings::capture().with(User(7));
/// let thread = std::thread::spawn(move || bindings.enter_sync(|| User::current().0));
/// assert_eq!(thread.join().unwrap(), 7);
/// ```
#[derive(Clone, Default)]
pub struct Bindings(Option<Arc<Frame>>);

impl Bindings {
    /// No bindings at all.
    pub const fn new() -> Self {
        Self(None)
    }

    /// What is bound here and now, a kernel's contexts included.
    ///
    /// It keeps them alive. Do not store it in a `#[provide]` field: that is a reference cycle,
    /// and none of that kernel's contexts would be dropped.
    #[inline]
    pub fn capture() -> Self {
        Self(current::capture())
    }

    /// These bindings and `value`, which takes the place of any other of its type.
    #[must_use = "this returns new bindings and binds nothing until they are entered"]
    pub fn with<T: Context>(&self, value: T) -> Self {
        self.with_shared(Arc::new(value))
    }

    /// Like [`with`](Self::with), for a value that is already shared.
    #[must_use = "this returns new bindings and binds nothing until they are entered"]
    pub fn with_shared<T: Context>(&self, value: Arc<T>) -> Self {
        self.with_entry(Entry::new(value))
    }

    /// Makes these the only bindings while `run` runs. The outer ones are back afterwards, even if
    /// it panics. This neither allocates nor touches a reference count.
    #[inline]
    pub fn enter_sync<R>(&self, run: impl FnOnce() -> R) -> R {
        current::install(self.0.as_ref(), run)
    }

    /// These bindings, with what `outer` has besides. Any bound value wins over a kernel's view.
    #[doc(hidden)]
    pub fn inside(&self, outer: &Self) -> Self {
        if outer.entries().is_empty() && (self.view().is_some() || outer.view().is_none()) {
            return self.clone();
        }
        let is_hidden = |entry: &Entry| self.entries().iter().any(|own| own.key == entry.key);
        let kept = outer.entries().iter().filter(|entry| !is_hidden(entry));
        let mut entries: Box<[_]> = kept.chain(self.entries()).cloned().collect();
        entries.sort_unstable_by_key(|entry| entry.key);
        Self::from_parts(entries, self.view().or(outer.view()).cloned())
    }

    /// A kernel's view on top of the values that `outer` got from `bind`. The kernel is the inner
    /// of the two, so its types win.
    pub(super) fn over(&self, outer: &Self) -> Self {
        let Some(view) = self.view() else { return self.clone() };
        let moved = outer.view().and_then(|outer| view.moved_into(outer));
        if moved.is_none() && outer.entries().is_empty() {
            return self.clone();
        }
        let kept = outer.entries().iter().filter(|entry| !view.has(entry.key));
        Self::from_parts(
            kept.cloned().collect(),
            Some(moved.map_or_else(|| view.clone(), Arc::new)),
        )
    }

    /// Copies the entries instead of linking to the outer frame: a hidden value is then freed, and
    /// rebinding in a loop builds no chain.
    pub(super) fn with_entry(&self, entry: Entry) -> Self {
        let outer = self.entries();
        let (before, after) = match outer.binary_search_by_key(&entry.key, |other| other.key) {
            Ok(at) => (&outer[..at], &outer[at + 1..]),
            Err(at) => outer.split_at(at),
        };
        let entries = before.iter().cloned().chain([entry]).chain(after.iter().cloned());
        Self::from_parts(entries.collect(), self.view().cloned())
    }

    fn from_parts(entries: Box<[Entry]>, view: Option<Arc<View>>) -> Self {
        Self(Some(Arc::new(Frame::new(entries, view))))
    }

    fn entries(&self) -> &[Entry] {
        self.0.as_ref().map_or(&[], |frame| &frame.entries)
    }

    fn view(&self) -> Option<&Arc<View>> {
        self.0.as_ref()?.view.as_ref()
    }
}

/// Shows type names only, as a value may hold a secret.
impl fmt::Debug for Bindings {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut bound: Vec<_> = self.entries().iter().map(|entry| entry.name).collect();
        bound.sort_unstable();
        f.debug_struct("Bindings").field("bound", &bound).field("kernel", &self.view()).finish()
    }
}

impl Slots {
    /// Bindings that hold what `viewer` may see, now and as slots are filled and closed.
    pub fn view(self: &Arc<Self>, viewer: Viewer) -> Bindings {
        self.view_within(viewer, &Bindings::new())
    }

    /// [`view`](Self::view), which falls back to the kernel's contexts in `outer`.
    pub fn view_within(self: &Arc<Self>, viewer: Viewer, outer: &Bindings) -> Bindings {
        let view = View::new(self.clone(), viewer, outer.view().cloned());
        Bindings::from_parts(Box::default(), Some(Arc::new(view)))
    }

    /// Whose code is running, if it is this kernel's.
    pub fn current_viewer(self: &Arc<Self>) -> Option<Viewer> {
        current::with_frame(|frame| frame?.view.as_ref()?.viewer_of(self))
    }
}

pub(super) fn shared<T: Context>(frame: Option<&Frame>) -> Result<Arc<T>, ContextError> {
    find::<T, T>(frame, TypeId::of::<T>())
}

/// The current `T` that is filed under `key`, as a function's value is under its marker. An error
/// names `S`.
///
/// # Errors
/// If there is none.
pub fn current_under<S, T: Send + Sync + 'static>(key: TypeId) -> Result<Arc<T>, ContextError> {
    super::current::with_frame(|frame| find::<S, T>(frame, key))
}

fn find<S, T: Send + Sync + 'static>(
    frame: Option<&Frame>,
    key: TypeId,
) -> Result<Arc<T>, ContextError> {
    let found = frame.ok_or(Reason::OutsideKernel).and_then(|frame| frame.find(key));
    let value = match found.map_err(ContextError::new::<S>)? {
        Found::Lent(value, _) => value.clone(),
        Found::Counted(value) => value,
    };
    Ok(value.downcast().expect("a value is stored under its own type"))
}
