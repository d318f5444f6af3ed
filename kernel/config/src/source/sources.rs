//! Where configuration comes from, in order of precedence.

use std::collections::HashMap;
use std::ffi::OsString;
use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};

use tokio::sync::watch;

use super::environment;
use super::file::{self, ReadError, Stamp};
use super::syntax;
use crate::model::entry::{Entry, MAX_DEPTH, Origin, Value};
use crate::model::error::Problem;
use crate::model::key;

#[derive(Clone, Default)]
pub struct Sources {
    /// Each with whether it is required.
    pub files: Vec<(PathBuf, bool)>,
    pub profile: Option<String>,
    /// Includes the underscore, unless empty.
    pub prefix: Option<String>,
    /// Stands in for the process's environment.
    pub variables: Option<Vec<(OsString, OsString)>>,
    pub overrides: Vec<(String, String)>,
    pub strict: bool,
    /// Told which files each attempt to load has read.
    pub observer: Option<watch::Sender<Vec<Stamp>>>,
}

/// The sources as they were at one moment.
#[derive(Default)]
pub struct Snapshot {
    pub(crate) sources: Sources,
    /// Lowest precedence first.
    pub(crate) layers: Vec<Arc<Entry>>,
    pub(crate) problems: Vec<Problem>,
    pub(crate) warnings: Vec<Problem>,
    /// Grows, because a mounted secret is read only when a config asks for it.
    stamps: Mutex<Vec<Stamp>>,
    /// Kept so that every config sees the same, and because a pipe cannot be read twice.
    secrets: Mutex<HashMap<PathBuf, Result<String, String>>>,
}

impl Sources {
    /// Reads the files and the environment. What is wrong with them shows when configs are resolved.
    pub fn read(&self) -> Snapshot {
        let mut snapshot = Snapshot { sources: self.clone(), ..Snapshot::default() };
        self.read_files(&mut snapshot);
        if let Some(prefix) = &self.prefix {
            let variables = self.variables.clone().unwrap_or_else(|| std::env::vars_os().collect());
            snapshot.layers.extend(environment::layers(prefix, variables, &mut snapshot.warnings));
        } else if self.variables.is_some() {
            let message = "`env_vars` has no effect without `env_prefix`";
            snapshot.warnings.push(Problem::new(None, None, message));
        }
        for (key, value) in &self.overrides {
            match override_layer(key, value) {
                Ok(entry) => snapshot.layers.push(entry),
                Err(problem) => snapshot.problems.push(problem),
            }
        }
        snapshot
    }

    fn read_files(&self, snapshot: &mut Snapshot) {
        let mut profile_found = false;
        for (path, required) in &self.files {
            snapshot.add_file(path, *required);
            if let Some(profile) = &self.profile {
                profile_found |= snapshot.add_file(&profile_path(path, profile), false);
            }
        }
        if let Some(profile) = self.profile.as_ref().filter(|_| !profile_found) {
            let example = self.files.first().map_or(Path::new("app.toml"), |(path, _)| path);
            let example = profile_path(example, profile);
            let message = format!("the profile {profile:?} has no file such as {example:?}");
            snapshot.warnings.push(Problem::new(None, None, message));
        }
    }

    /// Says where `key` can be set.
    pub(crate) fn how_to_set(&self, key: &key::Key) -> String {
        let file = self.files.iter().find(|(_, required)| *required).or(self.files.first());
        let file = file.map(|(path, _)| format!("in {}", path.display()));
        let variable = self.prefix.as_ref().map(|prefix| format!("with {}", key.variable(prefix)));
        match (file, variable) {
            (Some(file), Some(variable)) => format!("set it {file} or {variable}"),
            (Some(place), None) | (None, Some(place)) => format!("set it {place}"),
            (None, None) => {
                "give the builder a `config_file` or an `env_prefix`, or `set` it".into()
            }
        }
    }
}

impl Snapshot {
    /// The content of a mounted secret less its last line ending, or why there is none.
    pub(crate) fn secret(&self, path: &Path) -> Result<String, String> {
        let read = || {
            let mut stamps = self.stamps.lock().unwrap_or_else(PoisonError::into_inner);
            // Without the path: a common mistake is to put the secret itself in this variable.
            let text = file::read(path, &mut stamps)
                .map_err(|error| format!("cannot read the secret that it names: {error}"))?;
            let text = text.trim_start_matches(file::BYTE_ORDER_MARK);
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

    /// Returns whether there is anything at `path`.
    fn add_file(&mut self, path: &Path, required: bool) -> bool {
        let parsed =
            match file::read(path, self.stamps.get_mut().unwrap_or_else(PoisonError::into_inner)) {
                Ok(text) => syntax::document(path, &text),
                Err(ReadError::Missing) if !required => return false,
                Err(error) => Err(Problem::at(path.display(), error.to_string())),
            };
        match parsed {
            Ok(entry) => self.layers.push(entry),
            Err(problem) => self.problems.push(problem),
        }
        true
    }
}

/// `app.prod.toml` for `app.toml`.
fn profile_path(path: &Path, profile: &str) -> PathBuf {
    let mut name = path.file_stem().unwrap_or_default().to_owned();
    for part in [Some(profile.as_ref()), path.extension()].into_iter().flatten() {
        name.push(".");
        name.push(part);
    }
    path.with_file_name(name)
}

fn override_layer(key: &str, value: &str) -> Result<Arc<Entry>, Problem> {
    if let Some((key, _value)) = key::split_assignment(key) {
        return Err(Problem::at(Origin::Override(key.into()), "give the key and the value apart"));
    }
    let origin = Origin::Override(key.into());
    let Some(path) = key::split(key) else {
        return Err(Problem::at(origin, "expected a key such as `db.url`"));
    };
    let path: Vec<&str> = path.iter().map(String::as_str).collect();
    if path.len() > MAX_DEPTH {
        return Err(Problem::at(origin, syntax::too_deep()));
    }
    let leaf = Entry::new(origin, Value::Text(value.to_owned()));
    Ok(Entry::nest(&path, leaf, |member| Value::Table(vec![member])))
}

impl fmt::Debug for Sources {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Sources")
            .field("files", &self.files)
            .field("profile", &self.profile)
            .field("prefix", &self.prefix)
            .field("strict", &self.strict)
            .finish_non_exhaustive()
    }
}
