//! Where configuration comes from, as the builder was told.

use std::ffi::OsString;
use std::fmt;
use std::path::{Path, PathBuf};

use kernel_core::Descriptor;
use tokio::sync::watch;

use super::file::Stamp;
use crate::model::entry::{MAX_DEPTH, too_deep};
use crate::model::key::{self, Key};

/// What stands for the profile's name in the path of its file.
pub(super) const PLACEHOLDER: &str = "{profile}";

#[derive(Clone, Default)]
pub struct Sources {
    /// Lowest precedence first.
    pub(super) files: Vec<(PathBuf, FileKind)>,
    /// The profile that the code chose, unless the variable or the flag names another.
    pub profile: Option<String>,
    pub profile_variable: Option<String>,
    pub profile_flag: Option<String>,
    /// Includes the underscore, unless empty.
    pub prefix: Option<String>,
    pub env_files: Vec<PathBuf>,
    /// Each variable with the parts of its key, or with what is wrong with the key.
    pub(crate) aliases: Vec<(String, Result<Vec<String>, String>)>,
    /// Stands in for the process's environment.
    pub variables: Option<Vec<(OsString, OsString)>>,
    pub overrides: Vec<(String, String)>,
    /// The configs that were moved, each with its new section.
    pub sections: Vec<(&'static Descriptor, String)>,
    pub strict: bool,
    /// Told which files each attempt to load has read.
    pub observer: Option<watch::Sender<Vec<Stamp>>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FileKind {
    Required,
    Optional,
    /// Optional, and replaced by any file that is required.
    Default,
    /// Its path has a placeholder for the profile.
    Profile,
}

impl Sources {
    pub fn add_file(&mut self, path: PathBuf, kind: FileKind) {
        if kind == FileKind::Required {
            self.files.retain(|&(_, kind)| kind != FileKind::Default);
        }
        self.files.push((path, kind));
    }

    pub fn clear_files(&mut self) {
        self.files.clear();
    }

    /// The variables and overrides alone, for when a file is what is wrong.
    pub fn without_files(&self) -> Self {
        let (profile, profile_variable, profile_flag) = Default::default();
        let (files, env_files) = Default::default();
        Self { files, env_files, profile, profile_variable, profile_flag, ..self.clone() }
    }

    pub fn add_alias(&mut self, variable: String, key: &str) {
        self.aliases.push((variable, key_parts(key)));
    }

    pub(super) fn reads_variables(&self) -> bool {
        self.prefix.is_some() || !self.aliases.is_empty() || self.profile_variable.is_some()
    }

    /// Whether `name` is an alias, or its `_FILE` form.
    pub(super) fn is_alias(&self, name: &str) -> bool {
        let is_meant = |alias: &str| matches!(name.strip_prefix(alias), Some("" | "_FILE"));
        self.aliases.iter().any(|(alias, _)| is_meant(alias))
    }

    /// The aliases, each with its key.
    pub(crate) fn alias_keys(&self) -> impl Iterator<Item = (&str, Key)> {
        self.aliases.iter().filter_map(|(name, parts)| {
            Some((name.as_str(), Key::default().join_parts(parts.as_ref().ok()?)))
        })
    }

    /// The files to try under `profile`, in order.
    pub(super) fn files_for(&self, profile: Option<&str>) -> Vec<(PathBuf, FileKind)> {
        let mut named = self.files.clone();
        // A profile's file never lies below every other, in whatever order they were named.
        if let Some(first) = named.iter().position(|&(_, kind)| kind != FileKind::Profile) {
            named[..=first].rotate_right(1);
        }
        let has_pattern = named.iter().any(|&(_, kind)| kind == FileKind::Profile);
        let files = named.into_iter().flat_map(|(path, kind)| {
            let of_profile = profile.and_then(|profile| match kind {
                FileKind::Profile => Some(path.to_str()?.replace(PLACEHOLDER, profile).into()),
                _ => (!has_pattern).then(|| beside(&path, profile)),
            });
            let own = (kind != FileKind::Profile).then_some((path, kind));
            own.into_iter().chain(of_profile.map(|path| (path, FileKind::Profile)))
        });
        files.collect()
    }

    /// Says where `key` can be set.
    pub(crate) fn how_to_set(&self, key: &Key) -> String {
        let mut files = self.files.iter().filter(|&&(_, kind)| kind != FileKind::Profile);
        let file = files.clone().find(|&&(_, kind)| kind == FileKind::Required).or(files.next());
        let aliases = self.alias_keys().filter(|(_, aliased)| aliased == key);
        let variables = aliases.map(|(name, _)| name.to_owned());
        let variables = variables.chain(self.prefix.as_ref().map(|prefix| key.variable(prefix)));
        let places = file.map(|(path, _)| format!("in {}", path.display())).into_iter();
        let places: Vec<_> = places.chain(variables.map(|name| format!("with {name}"))).collect();
        if places.is_empty() {
            return "give the builder a `config_file` or an `env_prefix`, or `set` it".into();
        }
        format!("set it {}", places.join(" or "))
    }
}

/// `app.prod.toml` for `app.toml`.
fn beside(path: &Path, profile: &str) -> PathBuf {
    let mut name = path.file_stem().unwrap_or_default().to_owned();
    for part in [Some(profile.as_ref()), path.extension()].into_iter().flatten() {
        name.push(".");
        name.push(part);
    }
    path.with_file_name(name)
}

/// The parts of the key of an override or an alias.
pub(super) fn key_parts(key: &str) -> Result<Vec<String>, String> {
    let parts = key::split(key).ok_or("expected a key such as `db.url`")?;
    if parts.len() > MAX_DEPTH { Err(too_deep()) } else { Ok(parts) }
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
