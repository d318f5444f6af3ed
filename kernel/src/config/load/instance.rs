//! One config as it was read, and how its mistakes are put to the user.

use super::check::Objection;
use super::hooks::ConfigHooks;
use super::redact::redact;
use crate::config::de::error::{DeError, Reason};
use crate::config::de::merge::{self, Stack};
use crate::config::de::pass::{Leaves, under};
use crate::config::field::cells::Cell;
use crate::config::model::entry::list_origins;
use crate::config::model::error::{Invalid, Problem};
use crate::config::model::key::Key;
use crate::config::model::user_code::{Erased, Guarded, contain};
use crate::config::source::sources::Sources;

/// A deserialized config.
pub(in crate::config) struct Instance {
    pub(in crate::config) value: Guarded<Erased>,
    /// Its reloadable fields, in the order they were made.
    pub(in crate::config) cells: Vec<Cell>,
    pub(in crate::config) basis: Basis,
}

/// What a config was read from.
pub(in crate::config) struct Basis {
    pub(in crate::config) hooks: &'static ConfigHooks,
    pub(in crate::config) leaves: Leaves,
    pub(super) stack: Stack,
}

impl Basis {
    /// Runs the user's validation on `value`. `secrets` are values that it may hold besides these.
    pub(in crate::config) fn validate(
        &self,
        value: &Erased,
        secrets: &[&str],
    ) -> Result<(), Problem> {
        let section = self.hooks.section();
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
        let entries = under(&self.leaves, &key).filter_map(|(_, entry)| entry.as_ref());
        let origin = list_origins(entries.map(|entry| &entry.origin));
        Err(Problem::new(Some(&key), origin, self.without_values(&message, &section, secrets)))
    }

    pub(super) fn explain(&self, error: DeError, sources: &Sources) -> Problem {
        let (key, origin) = error.place.unwrap_or((self.hooks.section(), None));
        let message = match error.reason {
            Reason::Plain(message) => message,
            Reason::Foreign(message) => self.without_values(&message, &key, &[]),
            Reason::Missing(field) => {
                let key = field.map_or(key.clone(), |field| key.child(field));
                let message = format!("missing; {}", sources.how_to_set(&key));
                return Problem::new(Some(&key), None, message);
            }
        };
        Problem::new(Some(&key), origin, message)
    }

    /// Places `objection` where its key is written.
    pub(super) fn place(&self, objection: Objection) -> Problem {
        let (mut key, mut stack, mut origin) = (self.hooks.section(), self.stack.clone(), None);
        for name in &objection.path {
            let tables = merge::tables(&stack).unwrap_or_default();
            let slot = merge::slots(&tables, &[name]).remove(name).unwrap_or_default();
            origin = list_origins(slot.members().iter().map(|member| &member.origin));
            stack = slot.members().iter().map(|member| member.entry.clone()).collect();
            key = key.child(name);
        }
        Problem::new(Some(&key), origin, objection.message)
    }

    /// `message` without `secrets` and the values under `key`.
    fn without_values(&self, message: &str, key: &Key, secrets: &[&str]) -> String {
        let values = under(&self.leaves, key).filter_map(|(_, entry)| entry.as_ref()?.text());
        let values: Vec<&str> = values.chain(secrets.iter().copied()).collect();
        let names: Vec<&str> = self.leaves.keys().flat_map(Key::names).collect();
        redact(message, &values, &names)
    }
}
