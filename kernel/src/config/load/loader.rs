//! One attempt to read, deserialize and validate every config.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use super::hooks::{ConfigHooks, Erased};
use super::redact::redact;
use super::unknown;
use crate::config::de::error::{DeError, Reason};
use crate::config::de::merge::{self, Stack};
use crate::config::de::pass::{Leaves, Pass, under};
use crate::config::de::reader::Reader;
use crate::config::field::cells::{self, Cell};
use crate::config::model::entry::{Entry, list_origins};
use crate::config::model::error::{ConfigError, Invalid, Problem};
use crate::config::model::key::Key;
use crate::config::source::file::Stamp;
use crate::config::source::sources::Sources;

pub(in crate::config) struct Loader {
    sources: Sources,
    wanted: Vec<&'static ConfigHooks>,
    /// Configs outside the plan, whose keys are neither read nor unknown.
    idle: Vec<&'static ConfigHooks>,
    sections: Vec<Key>,
}

/// A valid config.
pub(in crate::config) struct Instance {
    pub(in crate::config) hooks: &'static ConfigHooks,
    pub(in crate::config) value: Erased,
    pub(in crate::config) leaves: Leaves,
    /// Its reloadable fields, in the order they were made.
    pub(in crate::config) cells: Vec<Cell>,
    stack: Stack,
}

pub(in crate::config) struct Loaded {
    /// As wanted.
    pub(in crate::config) instances: Vec<Instance>,
    pub(in crate::config) warnings: Vec<String>,
}

impl Loader {
    pub(in crate::config) fn new(
        sources: Sources,
        wanted: Vec<&'static ConfigHooks>,
        idle: Vec<&'static ConfigHooks>,
    ) -> Self {
        let sections = wanted.iter().chain(&idle).map(|hooks| hooks.section());
        let sections = sections.filter(|section| !section.is_root()).collect();
        Self { sources, wanted, idle, sections }
    }

    pub(in crate::config) fn load(&self) -> Result<Loaded, ConfigError> {
        let mut layers = self.sources.read();
        let (mut problems, mut warnings) = (layers.problems, layers.warnings);
        let mut instances = Vec::new();
        // With a source missing, every key in it would be reported as missing too.
        if problems.is_empty() {
            let mut asked: Vec<Key> = Vec::new();
            for hooks in &self.wanted {
                let stack = self.section(&layers.entries, &hooks.section());
                match self.instance(hooks, stack, &mut layers.stamps, &mut asked) {
                    Ok(instance) => instances.push(instance),
                    Err(problem) if problems.contains(&problem) => {}
                    Err(problem) => problems.push(problem),
                }
            }
            self.idle.iter().for_each(|hooks| self.excuse(&layers.entries, hooks));
            let roots = self.names_under(&Key::default());
            layers.entries.iter().for_each(|layer| layer.expect(&roots));
            let prefix = self.sources.prefix.as_deref().unwrap_or_default();
            let unknown = unknown::find(&layers.entries, &asked, prefix);
            if self.sources.strict { &mut problems } else { &mut warnings }.extend(unknown.keys);
            warnings.extend(unknown.suspects);
        }
        if let Some(observer) = &self.sources.observer {
            observer.send_replace(layers.stamps);
        }
        if !problems.is_empty() {
            return Err(ConfigError::new(problems, warnings));
        }
        Ok(Loaded { instances, warnings: warnings.iter().map(Problem::to_string).collect() })
    }

    /// Deserializes `instance` once more, from the same entries.
    pub(in crate::config) fn twin(&self, instance: &Instance) -> Result<Instance, Problem> {
        self.instance(instance.hooks, instance.stack.clone(), &mut Vec::new(), &mut Vec::new())
    }

    fn names_under(&self, key: &Key) -> Vec<&str> {
        self.sections.iter().filter_map(|section| key.step_towards(section)).collect()
    }

    /// Descends to `section`, claiming the way.
    fn section(&self, layers: &[Arc<Entry>], section: &Key) -> Stack {
        let (mut stack, mut key) = (layers.to_vec(), Key::default());
        for name in section.names() {
            // What is not a table is left for the config to refuse.
            let Ok(tables) = merge::tables(&stack) else { break };
            let names = self.names_under(&key);
            tables.iter().for_each(|table| table.expect(&names));
            let slot = merge::slots(&tables, &names).remove(name).unwrap_or_default();
            stack = slot.section();
            stack.iter().for_each(|entry| entry.claim());
            key = key.child(name);
        }
        stack
    }

    /// Claims the keys of a config outside the plan, which may share a table with one inside.
    fn excuse(&self, layers: &[Arc<Entry>], hooks: &ConfigHooks) {
        let tables = merge::tables(&self.section(layers, &hooks.section())).unwrap_or_default();
        let fields = catch_unwind(hooks.fields).unwrap_or_default();
        for (name, slot) in merge::slots(&tables, fields.unwrap_or_default()) {
            if fields.is_none_or(|fields| fields.contains(&name.as_str())) {
                slot.claim();
            }
        }
    }

    fn instance(
        &self,
        hooks: &'static ConfigHooks,
        stack: Stack,
        stamps: &mut Vec<Stamp>,
        asked: &mut Vec<Key>,
    ) -> Result<Instance, Problem> {
        let pass = Pass::new(&self.sections);
        let reader = Reader { pass: &pass, key: hooks.section(), stack: stack.clone() };
        let (read, cells) = cells::made_by(|| {
            catch_unwind(AssertUnwindSafe(|| reader.blame(hooks.read)))
                .unwrap_or_else(|_| Err(DeError::plain("its `Deserialize` panicked")))
        });
        let leaves = pass.leaves.into_inner();
        stamps.extend(pass.stamps.into_inner());
        asked.extend(leaves.keys().cloned());
        let value = read.map_err(|error| self.explain(error, hooks.section(), &leaves))?;
        let instance = Instance { hooks, value, leaves, cells, stack };
        instance.validate(&instance.value, &[])?;
        Ok(instance)
    }

    fn explain(&self, error: DeError, section: Key, leaves: &Leaves) -> Problem {
        let (key, origin) = error.place.unwrap_or((section, None));
        let message = match error.reason {
            Reason::Plain(message) => message,
            Reason::Foreign(message) => without_values(&message, leaves, &key, &[]),
            Reason::Missing(field) => {
                let key = field.map_or(key.clone(), |field| key.child(field));
                let message = format!("missing; {}", self.sources.how_to_set(&key));
                return Problem::new(Some(&key), None, message);
            }
        };
        Problem::new(Some(&key), origin, message)
    }
}

impl Instance {
    /// Runs the user's validation on `value`, and explains a failure by this instance's origins.
    /// `secrets` are values that `value` may hold besides this instance's.
    pub(in crate::config) fn validate(
        &self,
        value: &Erased,
        secrets: &[&str],
    ) -> Result<(), Problem> {
        let error = match catch_unwind(AssertUnwindSafe(|| self.hooks.validate(value))) {
            Ok(Ok(())) => return Ok(()),
            Ok(Err(error)) => error,
            Err(_) => anyhow::anyhow!("its validation function panicked"),
        };
        let section = self.hooks.section();
        let (key, message) = match error.downcast_ref::<Invalid>() {
            Some(invalid) => (section.join(&invalid.key), invalid.message.clone()),
            None => (section.clone(), format!("{error:#}")),
        };
        let entries = under(&self.leaves, &key).filter_map(|(_, entry)| entry.as_ref());
        let origin = list_origins(entries.map(|entry| &entry.origin));
        let message = without_values(&message, &self.leaves, &section, secrets);
        Err(Problem::new(Some(&key), origin, message))
    }
}

/// `message` without `secrets` and the values under `key`.
fn without_values(message: &str, leaves: &Leaves, key: &Key, secrets: &[&str]) -> String {
    let values = under(leaves, key).filter_map(|(_, entry)| entry.as_ref()?.text());
    let values: Vec<&str> = values.chain(secrets.iter().copied()).collect();
    let names: Vec<&str> = leaves.keys().flat_map(Key::names).collect();
    redact(message, &values, &names)
}
