//! One config as it was read, and how its mistakes are put to the user.

use super::check::Objection;
use super::hooks::ConfigHooks;
use super::redact::redact;
use crate::de::error::Reason;
use crate::de::leaves::{Leaves, under};
use crate::de::merge;
use crate::de::node::Node;
use crate::de::repair::Mistake;
use crate::field::cells::Cell;
use crate::field::entries::Entries;
use crate::model::entry::list_origins;
use crate::model::error::{Invalid, Problem};
use crate::model::key::Key;
use crate::model::user_code::{Erased, Guarded, contain};
use crate::source::snapshot::Snapshot;

/// A deserialized config.
pub(crate) struct Instance {
    pub(crate) value: Guarded<Erased>,
    /// Its reloadable fields, in the order they were made.
    pub(crate) cells: Vec<Cell>,
    pub(crate) basis: Basis,
}

impl Instance {
    /// `None` for an ordinary config.
    pub(crate) fn entries(&self) -> Option<&Entries> {
        self.value.downcast_ref()
    }
}

/// What a config was read from.
pub(crate) struct Basis {
    pub(crate) hooks: &'static ConfigHooks,
    pub(crate) leaves: Leaves,
    pub(crate) root: Node,
}

impl Basis {
    /// Runs the user's validation on `value`, which was read from `section`. `secrets` are values that
    /// it may hold besides those there.
    pub(crate) fn validate(
        &self,
        section: &Key,
        value: &Erased,
        secrets: &[&str],
    ) -> Result<(), Problem> {
        // The error's `Display` and `Drop` are the user's as well.
        let failure = contain(|| {
            let error = self.hooks.validate(value).err()?;
            Some(match error.downcast_ref::<Invalid>() {
                Some(invalid) => (section.join(&invalid.key), invalid.message.clone()),
                None => (section.clone(), format!("{error:#}")),
            })
        });
        let panicked = || Some((section.clone(), "its validation function panicked".to_owned()));
        let Some((key, message)) = failure.unwrap_or_else(panicked) else { return Ok(()) };
        let leaves = |key| under(&self.leaves, key).filter_map(|(_, leaf)| leaf.as_ref());
        let origin = list_origins(leaves(&key).map(|leaf| &leaf.origin));
        let values = leaves(section).map(|leaf| leaf.text.as_str()).chain(secrets.iter().copied());
        let message = redact(&message, &values.collect::<Vec<_>>(), &self.names(&key).collect());
        Err(Problem::new(Some(&key), origin, message))
    }

    pub(super) fn explain(&self, mistake: Mistake, snapshot: &Snapshot) -> Problem {
        let Mistake { key, origin, reason, stack } = mistake;
        let message = match reason {
            Reason::Plain(message) => message,
            Reason::Foreign(message) => {
                let mut values = Vec::new();
                stack.iter().for_each(|entry| entry.collect_texts(&mut values));
                // The stack holds only the path of a mounted secret that lies further down.
                let secrets = snapshot.secrets();
                values.extend(secrets.iter().map(String::as_str));
                let mut written = Vec::new();
                stack.iter().for_each(|entry| entry.collect_names(&mut written));
                let names = self.names(&key).chain(written.iter().map(String::as_str));
                redact(&message, &values, &names.collect())
            }
            Reason::Missing(field) => {
                let key = field.map_or(key.clone(), |field| key.child(field));
                let message = format!("missing; {}", snapshot.sources.how_to_set(&key));
                return Problem::new(Some(&key), None, message);
            }
        };
        Problem::new(Some(&key), origin, message)
    }

    pub(super) fn key_of(&self, objection: &Objection) -> Key {
        objection.path.iter().fold(self.root.key.clone(), |key, name| key.child(name))
    }

    /// Places `objection` where its key is written.
    pub(super) fn place(&self, objection: Objection) -> Problem {
        let (mut stack, mut origin) = (self.root.stack.clone(), None);
        for name in &objection.path {
            let tables = merge::tables(&stack).unwrap_or_default();
            let slot = merge::slot(&tables, &[name], name);
            origin = list_origins(slot.members().iter().map(|member| &member.origin));
            stack = slot.members().iter().map(|member| member.entry.clone()).collect();
        }
        Problem::new(Some(&self.key_of(&objection)), origin, objection.message)
    }

    /// The names that a message about `key` may mention.
    fn names<'a>(&'a self, key: &'a Key) -> impl Iterator<Item = &'a str> {
        self.leaves.keys().chain([key]).flat_map(Key::names)
    }
}
