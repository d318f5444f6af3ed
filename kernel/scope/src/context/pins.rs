//! Keeps shared values alive so that they can be borrowed as plain references.

use std::any::Any;
use std::sync::{Arc, OnceLock};

pub type Value = Arc<dyn Any + Send + Sync>;

/// A map from slot index to value that only grows. It is a binary trie, so it takes no lock, and
/// no memory for the slots that are never read.
#[derive(Debug, Default)]
pub struct Pins(OnceLock<Box<Pinned>>);

#[derive(Debug)]
struct Pinned {
    index: usize,
    value: Value,
    below: [Pins; 2],
}

impl Pins {
    /// The value kept for `index`, which is what `load` gives the first time.
    pub fn get_or_load<E>(
        &self,
        index: usize,
        load: impl Fn() -> Result<Value, E>,
    ) -> Result<&Value, E> {
        let (mut pins, mut path) = (self, index);
        loop {
            let pinned = match pins.0.get() {
                Some(pinned) => pinned,
                None => {
                    let value = load()?;
                    pins.0.get_or_init(|| Box::new(Pinned { index, value, below: <_>::default() }))
                }
            };
            if pinned.index == index {
                return Ok(&pinned.value);
            }
            (pins, path) = (&pinned.below[path % 2], path / 2);
        }
    }
}
