//! Finds a key's number. This is the only part of a table that knows the key's type.

use std::any::Any;
use std::collections::HashMap;
use std::fmt::Display;
use std::hash::Hash;
use std::sync::Arc;

use kernel_core::OneLine;

use crate::context::Value;

/// How many characters of a key are shown.
const TEXT_LIMIT: usize = 200;
const OWN_TYPE: &str = "a table holds ids of one type";

pub(super) trait Index: Send + Sync {
    fn get(&self, id: &dyn Any) -> Option<usize>;
    fn insert(&mut self, id: Value, number: usize);
    fn remove(&mut self, id: &dyn Any);
}

impl<I: Eq + Hash + Send + Sync + 'static> Index for HashMap<Arc<I>, usize> {
    fn get(&self, id: &dyn Any) -> Option<usize> {
        HashMap::get(self, id.downcast_ref::<I>().expect(OWN_TYPE)).copied()
    }

    fn insert(&mut self, id: Value, number: usize) {
        HashMap::insert(self, id.downcast().expect(OWN_TYPE), number);
    }

    fn remove(&mut self, id: &dyn Any) {
        HashMap::remove(self, id.downcast_ref::<I>().expect(OWN_TYPE));
    }
}

/// A key with its type erased.
#[derive(Clone)]
pub(super) struct Id {
    pub(super) value: Value,
    pub(super) text: Arc<str>,
}

impl Id {
    pub(super) fn new(id: impl Display + Send + Sync + 'static) -> Self {
        Self { text: shorten(id.to_string()), value: Arc::new(id) }
    }
}

fn shorten(mut text: String) -> Arc<str> {
    if let Some((end, _)) = text.char_indices().nth(TEXT_LIMIT) {
        text.replace_range(end.., "…");
    }
    OneLine(&text).to_string().into()
}
