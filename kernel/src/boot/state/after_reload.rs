//! Those who have work of their own whenever the config has been reloaded.

use std::sync::{Arc, Mutex, Weak};

use crate::boot::lock;

type Call = Arc<dyn Fn() + Send + Sync>;

/// Unlike listeners, they are called before the reload returns.
#[derive(Default)]
pub(crate) struct AfterReload(Mutex<Vec<(Weak<dyn Send + Sync>, Call)>>);

impl AfterReload {
    /// Has each reload that succeeds call `call`, for as long as `target` lives.
    pub(crate) fn add<T: Send + Sync + 'static>(&self, target: &Arc<T>, call: fn(&T)) {
        let target = Arc::downgrade(target);
        let mut all = lock(&self.0);
        all.retain(|(target, _)| target.strong_count() > 0);
        all.push((target.clone(), Arc::new(move || drop(target.upgrade().inspect(|it| call(it))))));
    }

    pub(crate) fn call_all(&self) {
        let all = lock(&self.0).clone();
        all.iter().for_each(|(_, call)| call());
    }
}
