//! Reads every source once, in order of precedence.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};

use kernel_core::Kind;

use super::environment::Environment;
use super::file::{self, ReadError, Stamp};
use super::sources::{FileKind, PLACEHOLDER, Sources, key_parts};
use crate::format::{self, BYTE_ORDER_MARK, dotenv};
use crate::model::entry::{Entry, Origin, Value};
use crate::model::error::Problem;
use crate::model::key;

/// The sources as they were at one moment.
#[derive(Default)]
pub struct Snapshot {
    pub(crate) sources: Sources,
    /// Lowest precedence first.
    pub(crate) layers: Vec<Arc<Entry>>,
    pub(crate) problems: Vec<Problem>,
    pub(crate) warnings: Vec<Problem>,
    /// The config files and `.env` files that were there.
    pub(crate) files: Vec<PathBuf>,
    /// Lowest precedence first.
    environments: Vec<Environment>,
    /// Grows, because a mounted secret is read only when a config asks for it.
    stamps: Mutex<Vec<Stamp>>,
    /// Kept so that every config sees the same, and because a pipe cannot be read twice.
    secrets: Mutex<HashMap<PathBuf, Result<String, String>>>,
}

impl Sources {
    /// Reads the files and the environment. What is wrong with them shows when configs are resolved.
    pub fn read(&self) -> Snapshot {
        self.read_again(&[])
    }

    /// Like `read`, but none of the files that were read `before` may be missing.
    pub(crate) fn read_again(&self, before: &[PathBuf]) -> Snapshot {
        let mut snapshot = Snapshot { sources: self.clone(), ..Snapshot::default() };
        snapshot.check_builder();
        for path in &self.env_files {
            let variables = snapshot.parse(path, FileKind::Optional, before, dotenv::assignments);
            snapshot.environments.extend(variables.map(|found| Environment::of_file(path, found)));
        }
        if self.reads_variables() {
            let variables = self.variables.clone().unwrap_or_else(|| std::env::vars_os().collect());
            snapshot.environments.push(Environment::of_process(variables));
        }

        snapshot.add_files(before);
        for environment in &snapshot.environments {
            environment.add_layers(self, &mut snapshot.layers, &mut snapshot.warnings);
        }
        for (key, value) in &self.overrides {
            match override_layer(key, value) {
                Ok(entry) => snapshot.layers.push(entry),
                Err(problem) => snapshot.problems.push(problem),
            }
        }
        snapshot
    }
}

impl Snapshot {
    /// A variable of the process, or else of a `.env` file, unless it is empty or unreadable.
    pub fn variable(&self, name: &str) -> Option<&str> {
        self.lookup(name)?.ok()
    }

    fn lookup(&self, name: &str) -> Option<Result<&str, Problem>> {
        let mut values = self.environments.iter().rev().filter_map(|layer| layer.get(name));
        values.find(|value| !value.as_ref().is_ok_and(|text| text.trim().is_empty()))
    }

    /// The position of the highest layer that `origin` lies in.
    pub(crate) fn rank(&self, origin: &Origin) -> Option<usize> {
        self.layers.iter().rposition(|layer| match (&layer.origin, origin) {
            (Origin::File { path, .. }, Origin::File { path: other, .. }) => path == other,
            (own, other) => own == other,
        })
    }

    /// The content of a mounted secret less its last line ending, or why there is none.
    pub(crate) fn secret(&self, path: &Path) -> Result<String, String> {
        let read = || {
            let mut stamps = self.stamps.lock().unwrap_or_else(PoisonError::into_inner);
            // Without the path: a common mistake is to put the secret itself in this variable.
            let text = file::read(path, &mut stamps)
                .map_err(|error| format!("cannot read the secret that it names: {error}"))?;
            let text = text.trim_start_matches(BYTE_ORDER_MARK);
            Ok(text.strip_suffix("\r\n").or(text.strip_suffix('\n')).unwrap_or(text).to_owned())
        };
        let mut secrets = self.secrets.lock().unwrap_or_else(PoisonError::into_inner);
        secrets.entry(path.to_owned()).or_insert_with(read).clone()
    }

    /// The mounted secrets that have been read.
    pub(crate) fn secrets(&self) -> Vec<String> {
        let secrets = self.secrets.lock().unwrap_or_else(PoisonError::into_inner);
        secrets.values().flatten().cloned().collect()
    }

    /// Tells the watcher which files were read.
    pub(crate) fn announce(&self) {
        if let Some(observer) = &self.sources.observer {
            let stamps = self.stamps.lock().unwrap_or_else(PoisonError::into_inner);
            observer.send_replace(stamps.clone());
        }
    }

    /// The same layers and secrets, without the rest of the environment.
    pub(crate) fn keep(&self) -> Self {
        let secrets = self.secrets.lock().unwrap_or_else(PoisonError::into_inner).clone();
        let (sources, layers) = (self.sources.clone(), self.layers.clone());
        Self { sources, layers, secrets: Mutex::new(secrets), ..Self::default() }
    }

    /// Finds the calls of the builder that can have no effect.
    fn check_builder(&mut self) {
        let Self { sources, problems, warnings, .. } = self;
        for (name, key) in &sources.aliases {
            let call = format!("env_alias({name:?}, ..)");
            problems.extend(key.as_ref().err().map(|why| Problem::at(call, why)));
        }
        for (path, kind) in &sources.files {
            if *kind == FileKind::Profile && !path.to_str().is_some_and(|p| p.contains(PLACEHOLDER))
            {
                let message = format!("the path of a `profile_file` must hold `{PLACEHOLDER}`");
                problems.push(Problem::at(path.display(), message));
            }
        }
        for (node, _) in sources.sections.iter().filter(|(node, _)| node.kind != Kind::Config) {
            let message = format!("`section` moves a `#[config]`, which `{}` is not", node.name);
            problems.push(Problem::new(None, None, message));
        }
        if !sources.reads_variables() {
            let calls = [
                ("env_vars", sources.variables.is_some()),
                ("env_file", !sources.env_files.is_empty()),
            ];
            for (call, _) in calls.into_iter().filter(|&(_, is_called)| is_called) {
                let message = format!("`{call}` has no effect without `env_prefix` or `env_alias`");
                warnings.push(Problem::new(None, None, message));
            }
        }
    }

    /// The profile in force, with the variable that named it, if one did.
    fn profile(&self) -> Result<Option<(String, Option<String>)>, Problem> {
        let Sources { profile, profile_variable, profile_flag, .. } = &self.sources;
        let variable = profile_variable.as_ref().filter(|_| profile_flag.is_none());
        Ok(match variable.and_then(|name| self.lookup(name)).transpose()? {
            Some(name) => Some((name.trim().to_owned(), variable.cloned())),
            None => profile_flag.as_ref().or(profile.as_ref()).map(|name| (name.clone(), None)),
        })
    }

    fn add_files(&mut self, before: &[PathBuf]) {
        let profile = self.profile().unwrap_or_else(|problem| {
            self.problems.push(problem);
            None
        });
        let files = self.sources.files_for(profile.as_ref().map(|(name, _)| name.as_str()));
        for (path, kind) in &files {
            let layer = self.parse(path, *kind, before, format::document);
            self.layers.extend(layer);
        }
        let Some((name, variable)) = profile else { return };
        let tried = files.iter().filter(|&&(_, kind)| kind == FileKind::Profile);
        if tried.clone().all(|(path, _)| !self.files.contains(path) && !before.contains(path)) {
            let tried: Vec<String> = tried.map(|(path, _)| format!("{path:?}")).collect();
            let reason = match tried.is_empty() {
                true => "the program names no config file".to_owned(),
                false => format!("tried {}", tried.join(", ")),
            };
            let message = format!("the profile {name:?} has no file; {reason}");
            self.problems.push(Problem::new(None, variable, message));
        }
    }

    /// `None` if the file is missing or wrong. A problem says so, unless it may be missing.
    fn parse<T>(
        &mut self,
        path: &Path,
        kind: FileKind,
        before: &[PathBuf],
        parse: fn(&Path, &str) -> Result<T, Problem>,
    ) -> Option<T> {
        let stamps = self.stamps.get_mut().unwrap_or_else(PoisonError::into_inner);
        let parsed = match file::read(path, stamps) {
            Ok(text) => parse(path, &text),
            Err(ReadError::Missing) if before.iter().any(|read| read == path) => {
                let message = "the file was read before, and is gone; put it back, or restart";
                Err(Problem::at(path.display(), message))
            }
            Err(ReadError::Missing) if kind != FileKind::Required => return None,
            Err(error) => Err(Problem::at(path.display(), error.to_string())),
        };
        self.files.push(path.to_owned());
        parsed.map_err(|problem| self.problems.push(problem)).ok()
    }
}

fn override_layer(key: &str, value: &str) -> Result<Arc<Entry>, Problem> {
    if let Some((key, _value)) = key::split_assignment(key) {
        return Err(Problem::at(Origin::Override(key.into()), "give the key and the value apart"));
    }
    let origin = Origin::Override(key.into());
    let path = key_parts(key).map_err(|why| Problem::at(&origin, why))?;
    let path: Vec<&str> = path.iter().map(String::as_str).collect();
    let leaf = Entry::new(origin, Value::Text(value.to_owned()));
    Ok(Entry::nest(&path, leaf, |member| Value::Table(vec![member])))
}
