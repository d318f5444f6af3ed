//! An immutable set of bound values.

use std::any::{Any, TypeId, type_name};
use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use super::slots::{Gate, View};
use super::{Bound, Context, ContextError, Reason, current};

pub(super) type Value = Arc<dyn Any + Send + Sync>;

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

    /// Makes these the only bindings while `future` is polled and while it is dropped.
    pub fn enter<F: IntoFuture>(&self, future: F) -> Bound<F::IntoFuture> {
        Bound::replacing(self.clone(), future.into_future())
    }

    /// Makes these the only bindings while `run` runs. The outer ones are back afterwards, even if
    /// it panics. This neither allocates nor touches a reference count.
    #[inline]
    pub fn enter_sync<R>(&self, run: impl FnOnce() -> R) -> R {
        current::install(self.0.as_ref(), run)
    }

    /// Like [`enter`](Self::enter) for a kernel's view, but keeps the values that `bind` has bound
    /// where `future` is first polled.
    pub(crate) fn enter_over_bound<F: Future>(&self, future: F) -> Bound<F> {
        Bound::layering(self.clone(), future)
    }

    /// A kernel's view on top of the values that `outer` got from `bind`. The kernel is the inner
    /// of the two, so its types win.
    pub(super) fn over(&self, outer: &Self) -> Self {
        let (Some(view), false) = (self.view(), outer.entries().is_empty()) else {
            return self.clone();
        };
        let kept = outer.entries().iter().filter(|entry| !view.has(entry.key));
        Self::from_parts(kept.cloned().collect(), Some(view.clone()))
    }

    pub(super) fn of_view(view: View) -> Self {
        Self::from_parts(Box::default(), Some(Arc::new(view)))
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
        static NEXT_ID: AtomicU64 = AtomicU64::new(current::FIRST_FRAME_ID);
        let id = NEXT_ID.fetch_add(1, Ordering::Relaxed);
        Self(Some(Arc::new(Frame { id, entries, view })))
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

#[derive(Clone)]
pub(super) struct Entry {
    key: TypeId,
    name: &'static str,
    value: Value,
}

impl Entry {
    pub(super) fn new<T: Context>(value: Arc<T>) -> Self {
        Self { key: TypeId::of::<T>(), name: type_name::<T>(), value }
    }
}

pub(super) struct Frame {
    /// Never reused, unlike the frame's address.
    id: u64,
    /// Sorted by key.
    entries: Box<[Entry]>,
    view: Option<Arc<View>>,
}

impl Frame {
    #[inline]
    pub(super) fn id(&self) -> u64 {
        self.id
    }

    /// The value of a type, and the gate that tells for how long it may be handed out.
    pub(super) fn find(&self, key: TypeId) -> Result<(&Value, &Gate), Reason> {
        static ALWAYS_OPEN: Gate = Gate::open();
        match self.entries.binary_search_by_key(&key, |entry| entry.key) {
            Ok(at) => Ok((&self.entries[at].value, &ALWAYS_OPEN)),
            Err(_) => self.view.as_ref().ok_or(Reason::OutsideKernel)?.find(key),
        }
    }
}

pub(super) fn shared<T: Context>(frame: Option<&Frame>) -> Result<Arc<T>, ContextError> {
    let found = frame.ok_or(Reason::OutsideKernel).and_then(|frame| frame.find(TypeId::of::<T>()));
    let (value, _) = found.map_err(ContextError::new::<T>)?;
    Ok(value.clone().downcast().expect("a value is stored under its own type"))
}
