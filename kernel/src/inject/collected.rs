//! A group, as a constructor takes it.

use std::ops::Deref;
use std::{slice, vec};

/// The values of type `T` that other subsystems contributed: in plan order, then in the order given.
///
/// A constructor that takes one runs after the contributors have started. One that failed, was
/// replaced or is absent gives nothing. A group has one collector, and selecting it selects the
/// contributors that are not `on_demand`. One that may be built again gets the group each time, so `T`
/// must then be `Clone`.
///
/// ```
/// use kernel::prelude::*;
/// use kernel::Collected;
///
/// struct Command(&'static str);
///
/// struct Console(Vec<Command>);
///
/// #[subsystem]
/// impl Console {
///     fn new(commands: Collected<Command>) -> Self {
///         Self(commands.into_iter().collect())
///     }
/// }
///
/// // A test calls the constructor without a kernel.
/// let console = Console::new(vec![Command("help")].into());
/// assert_eq!(console.0.len(), 1);
/// ```
// Not `Default`: a field that lacks its `#[inject]` would then compile, and stay empty.
#[derive(Clone, Debug)]
pub struct Collected<T> {
    values: Vec<T>,
}

impl<T> From<Vec<T>> for Collected<T> {
    fn from(values: Vec<T>) -> Self {
        Self { values }
    }
}

impl<T> Deref for Collected<T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        &self.values
    }
}

impl<T> IntoIterator for Collected<T> {
    type Item = T;
    type IntoIter = vec::IntoIter<T>;

    fn into_iter(self) -> Self::IntoIter {
        self.values.into_iter()
    }
}

impl<'a, T> IntoIterator for &'a Collected<T> {
    type Item = &'a T;
    type IntoIter = slice::Iter<'a, T>;

    fn into_iter(self) -> Self::IntoIter {
        self.values.iter()
    }
}
