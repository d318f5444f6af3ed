//! Turns variables into entries: those that carry the prefix, and those that have an alias.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::Path;
use std::sync::Arc;

use super::service_links::ServiceLinks;
use super::sources::Sources;
use crate::format::dotenv::Assignments;
use crate::model::entry::{Entry, MAX_DEPTH, Origin, Value, Variable, too_deep};
use crate::model::error::Problem;

/// The variables of the process, or those of one `.env` file.
pub(super) struct Environment {
    file: Option<Arc<Path>>,
    variables: Assignments,
}

impl Environment {
    pub(super) fn of_process(variables: Vec<(OsString, OsString)>) -> Self {
        let variables = variables.into_iter().filter_map(|(name, value)| {
            let value = value.into_string().map_err(|_| "the variable is not UTF-8 text".into());
            Some((name.into_string().ok()?, (0, value)))
        });
        Self { file: None, variables: variables.collect() }
    }

    pub(super) fn of_file(path: &Path, variables: Assignments) -> Self {
        Self { file: Some(path.into()), variables }
    }

    /// Its value, or why it cannot be read.
    pub(super) fn get(&self, name: &str) -> Option<Result<&str, Problem>> {
        let value = self.variables.get(name)?.1.as_deref();
        Some(value.map_err(|why| Problem::at(Origin::from(self.variable(name, 0)), why)))
    }

    /// Adds one layer for each variable, so that `APP_DB__POOL__SIZE` lies over `APP_DB__POOL`.
    pub(super) fn add_layers(
        &self,
        sources: &Sources,
        layers: &mut Vec<Arc<Entry>>,
        warnings: &mut Vec<Problem>,
    ) {
        for (name, key) in &sources.aliases {
            let Ok(path) = key.as_ref() else { continue };
            let (path, rank): (Vec<&str>, _) =
                (path.iter().map(String::as_str).collect(), layers.len());
            for (name, is_secret) in [(name.clone(), false), (format!("{name}_FILE"), true)] {
                let has_own_alias =
                    is_secret && sources.aliases.iter().any(|(other, _)| *other == name);
                if self.variables.contains_key(&name) && !has_own_alias {
                    let variable =
                        Variable { is_alias: true, is_secret, ..self.variable(&name, rank) };
                    layers.push(Entry::nest(&path, self.leaf(variable), |m| Value::Table(vec![m])));
                }
            }
        }
        let Some(prefix) = &sources.prefix else { return };
        let prefixed = self.variables.iter().filter(|(name, _)| name.starts_with(prefix));
        let texts = prefixed
            .clone()
            .filter_map(|(name, (_, value))| Some((name.as_str(), value.as_deref().ok()?)));
        let texts: BTreeMap<&str, &str> = texts.collect();
        let (links, rank, mut found) = (ServiceLinks::among(&texts), layers.len(), Vec::new());
        for (name, (_, value)) in prefixed.filter(|(name, _)| !sources.is_alias(name)) {
            let variable = self.variable(name, rank);
            let path: Vec<&str> = name[prefix.len()..].split("__").collect();
            let ignored = match value.as_ref().ok().and_then(|value| links.holds(name, value)) {
                _ if path.len() > MAX_DEPTH => too_deep(),
                Some(true) => continue,
                Some(false) => "it is a link to a container's port".to_owned(),
                None => {
                    found.push((
                        path.len(),
                        Entry::nest(&path, self.leaf(variable), Value::Segment),
                    ));
                    continue;
                }
            };
            warnings.push(Problem::at(Origin::from(variable), format!("ignored: {ignored}")));
        }
        found.sort_by_key(|&(depth, _)| depth);
        layers.extend(found.into_iter().map(|(_, layer)| layer));
    }

    fn variable(&self, name: &str, rank: usize) -> Variable {
        let line = self.file.clone().map(|file| (file, self.variables[name].0));
        Variable { name: name.to_owned(), line, rank, is_alias: false, is_secret: false }
    }

    fn leaf(&self, variable: Variable) -> Arc<Entry> {
        let value = self.variables[&variable.name].1.clone();
        Entry::new(variable.into(), value.map_or_else(Value::Unreadable, Value::Text))
    }
}
