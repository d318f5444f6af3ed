//! The pipeline: find each section, deserialize it, validate it, then look for unknown keys.

use kernel_core::Descriptor;

use super::check::{Check, Severity};
use super::config::Config;
use super::instance::{Basis, Instance};
use super::sections::Sections;
use super::unknown::{self, Asked};
use super::{defaults, erased, map_secrets};
use crate::de::ignored::{self, Unread};
use crate::de::leaves::{leaves, under};
use crate::de::pass::Pass;
use crate::de::repair::{self, MAX_MISTAKES};
use crate::de::trial::{self, Built};
use crate::model::entry::Origin;
use crate::model::error::{ConfigError, Problem};
use crate::model::key::Key;
use crate::source::snapshot::Snapshot;
use crate::source::sources::Sources;

/// Which configs to read.
#[derive(Default)]
pub struct Request {
    pub wanted: Vec<&'static Descriptor>,
    /// The keys of those that are not wanted are neither read nor unknown.
    pub known: Vec<&'static Descriptor>,
    /// Those of the known that the program supplies itself.
    pub replaced: Vec<&'static Descriptor>,
    /// What to add to the first mistake of a config.
    pub notes: Vec<(&'static Descriptor, String)>,
    pub checks: Vec<Check>,
}

pub(crate) struct Loader {
    request: Request,
    wanted: Vec<Config>,
    /// The known configs that are not wanted.
    idle: Vec<Config>,
    sections: Sections,
}

/// What a load has found so far.
#[derive(Default)]
pub(crate) struct Loaded {
    /// As wanted.
    pub(crate) instances: Vec<Instance>,
    warnings: Vec<Problem>,
    problems: Vec<Problem>,
    asked: Asked,
    /// The buffered keys that a config does not read, each with that config's section.
    unread: Vec<(Key, Unread)>,
    allows_unknown_keys: bool,
}

impl Loader {
    pub(crate) fn new(request: Request, sources: &Sources) -> Result<Self, ConfigError> {
        let known = request.known.iter().filter_map(|config| Config::new(config, sources));
        let idle: Vec<_> = known.filter(|config| !config.is_among(&request.wanted)).collect();
        let wanted = request.wanted.iter().map(|config| {
            let other = || ConfigError::other(format!("`{}` is not a `#[config]`", config.name));
            Config::new(config, sources).ok_or_else(other)
        });
        let wanted: Vec<_> = wanted.collect::<Result<_, _>>()?;
        let sections = Sections::of(wanted.iter().chain(&idle));
        Ok(Self { request, wanted, idle, sections })
    }

    /// The wanted configs, with every key of the sources accounted for.
    pub(crate) fn load(&self, snapshot: &Snapshot) -> Result<Loaded, ConfigError> {
        let mut loaded = self.read_all(snapshot)?;
        self.find_unknown_keys(snapshot, &mut loaded);
        self.find_futile_overrides(snapshot, &mut loaded);
        loaded.into_result()
    }

    /// The wanted configs, whatever else the sources hold.
    pub(crate) fn peek(&self, snapshot: &Snapshot) -> Result<Loaded, ConfigError> {
        self.read_all(snapshot)?.into_result()
    }

    /// Deserializes a config once more, in the same way.
    pub(crate) fn copy(&self, snapshot: &Snapshot, basis: &Basis) -> Result<Built, Problem> {
        trial::build(self.pass(snapshot), basis.hooks.read, &basis.root)
            .map_err(|_| inconsistent(&basis.root.key))
    }

    /// Deserializes the wanted config at `index` from a snapshot that it was read from before.
    pub(crate) fn read_again(&self, snapshot: &Snapshot, index: usize) -> Result<Built, Problem> {
        let Config { hooks, section, .. } = &self.wanted[index];
        let layers = self.sections.descend(&snapshot.layers, section);
        let (_, built) = repair::deserialize(self.pass(snapshot), hooks.read, section, layers);
        built.map_err(|_| inconsistent(section))
    }

    fn pass<'a>(&'a self, snapshot: &'a Snapshot) -> Pass<'a> {
        Pass { sections: self.sections.all(), snapshot }
    }

    fn read_all(&self, snapshot: &Snapshot) -> Result<Loaded, ConfigError> {
        // With a source missing, every key in it would be reported as missing too.
        if !snapshot.problems.is_empty() {
            return Err(ConfigError::new(snapshot.problems.clone(), snapshot.warnings.clone()));
        }
        let mut loaded = Loaded { warnings: snapshot.warnings.clone(), ..Loaded::default() };
        match unknown::are_allowed(snapshot) {
            Ok(are_allowed) => loaded.allows_unknown_keys = are_allowed,
            Err(problem) => loaded.refuse([problem]),
        }
        for config in &self.wanted {
            let first = loaded.problems.len();
            if let Some(instance) = self.deserialize(snapshot, config, &mut loaded) {
                loaded.refuse(validate(&instance));
                self.run_checks(snapshot, &instance, &mut loaded);
                loaded.instances.push(instance);
            }
            let note = self.request.notes.iter().find(|(noted, _)| config.is_among(&[noted]));
            if let (Some(problem), Some((_, note))) = (loaded.problems.get_mut(first), note) {
                *problem = problem.clone().with_note(note);
            }
        }
        Ok(loaded)
    }

    fn deserialize(
        &self,
        snapshot: &Snapshot,
        Config { hooks, section, .. }: &Config,
        loaded: &mut Loaded,
    ) -> Option<Instance> {
        let layers = self.sections.descend(&snapshot.layers, section);
        let (mut trial, built) =
            repair::deserialize(self.pass(snapshot), hooks.read, section, layers);
        let mut leaves = leaves(&trial.root, built.as_ref().ok());
        let mut dropped = Vec::new();
        if let Ok(built) = &built {
            let mut findings = defaults::check(&mut trial, hooks, built);
            erased::check(&trial.root, &mut findings.problems);
            map_secrets::check(&trial.root, &mut findings.problems);
            loaded.refuse(findings.problems);
            loaded.warnings.extend(findings.warnings);

            let ignored = ignored::find(&mut trial, built);
            leaves.retain(|key, _| !ignored.unread.iter().any(|unread| unread.key.contains(key)));
            loaded.unread.extend(ignored.unread.into_iter().map(|key| (section.clone(), key)));
            dropped = ignored.dropped;
        }
        loaded.asked.add(section, &leaves);
        let basis = Basis { hooks, leaves, root: trial.root };
        for mistake in dropped {
            let problem = basis.explain(mistake, snapshot);
            let problem = problem.with_note("serde would drop the keys that go with it");
            if loaded.allows_unknown_keys && !snapshot.sources.strict {
                loaded.warnings.push(problem);
            } else {
                loaded.refuse([problem]);
            }
        }
        match built {
            Ok(Built { value, cells, .. }) => Some(Instance { value, cells, basis }),
            Err(mistakes) => {
                let more = format!("there may be more mistakes after these {MAX_MISTAKES}");
                let more = (mistakes.len() >= MAX_MISTAKES)
                    .then(|| Problem::new(Some(section), None, more));
                let problems = mistakes.into_iter().map(|mistake| basis.explain(mistake, snapshot));
                loaded.refuse(problems.chain(more));
                None
            }
        }
    }

    fn run_checks(&self, snapshot: &Snapshot, instance: &Instance, loaded: &mut Loaded) {
        for objection in self.request.checks.iter().flat_map(|check| check.run(&**instance.value)) {
            let is_error = match objection.severity {
                Severity::Wrong => true,
                _ if snapshot.sources.strict => true,
                _ if loaded.allows_unknown_keys => false,
                Severity::Typo => true,
                Severity::Unknown => is_overridden(snapshot, &instance.basis.key_of(&objection)),
            };
            let problem = instance.basis.place(objection);
            if is_error { loaded.refuse([problem]) } else { loaded.warnings.push(problem) }
        }
    }

    fn find_unknown_keys(&self, snapshot: &Snapshot, loaded: &mut Loaded) {
        self.idle.iter().for_each(|config| self.sections.skip(&snapshot.layers, config));
        let roots = self.sections.names_under(&Key::default());
        snapshot.layers.iter().for_each(|layer| layer.expect(&roots));

        // Another config that shares the section may read what one does not.
        let unread = std::mem::take(&mut loaded.unread).into_iter().filter(|(section, unread)| {
            let reads = |other: &Instance| under(&other.basis.leaves, &unread.key).next().is_some();
            let may_read = |other: &Config| other.section == *section && takes(other, &unread.key);
            !loaded.instances.iter().any(reads) && !self.idle.iter().any(may_read)
        });
        let unread: Vec<Unread> = unread.map(|(_, unread)| unread).collect();
        let found = unknown::find(snapshot, &loaded.asked, &unread, loaded.allows_unknown_keys);
        loaded.problems.extend(found.problems);
        loaded.warnings.extend(found.warnings);
    }

    /// Files and variables may be what the program fills a replaced config from. Overrides are not.
    fn find_futile_overrides(&self, snapshot: &Snapshot, loaded: &mut Loaded) {
        for (name, _) in &snapshot.sources.overrides {
            let key = Key::default().join(name);
            let reads = |config: &Instance| under(&config.basis.leaves, &key).next().is_some();
            let mut replaced =
                self.idle.iter().filter(|idle| idle.is_among(&self.request.replaced));
            if let Some(config) = replaced.find(|config| takes(config, &key))
                && !loaded.instances.iter().any(reads)
            {
                let config = config.descriptor.name;
                let message =
                    format!("has no effect, because the program supplies `{config}` itself");
                let origin = Origin::Override(name.as_str().into()).to_string();
                let is_error = snapshot.sources.strict;
                let list = if is_error { &mut loaded.problems } else { &mut loaded.warnings };
                list.push(Problem::new(Some(&key), Some(origin), message));
            }
        }
    }
}

fn validate(instance: &Instance) -> Vec<Problem> {
    let Instance { value, basis, .. } = instance;
    let Some(entries) = instance.entries().map(|entries| entries.current()) else {
        return Vec::from_iter(basis.validate(&basis.root.key, value, &[]).err());
    };
    let problems = entries
        .iter()
        .filter_map(|(name, entry)| basis.validate(&basis.root.key.child(name), entry, &[]).err());
    problems.take(MAX_MISTAKES).collect()
}

/// Whether an override sets `key`, or something under it.
fn is_overridden(snapshot: &Snapshot, key: &Key) -> bool {
    snapshot.sources.overrides.iter().any(|(name, _)| key.contains(&Key::default().join(name)))
}

/// Whether `key` lies in a field of `config`, as far as can be told without reading it.
fn takes(config: &Config, key: &Key) -> bool {
    config
        .section
        .step_towards(key)
        .is_some_and(|name| config.hooks.keys().is_none_or(|fields| fields.contains(&name)))
}

fn inconsistent(section: &Key) -> Problem {
    let message = "its `Deserialize` failed or panicked on values that it had accepted";
    Problem::new(Some(section), None, message)
}

impl Loaded {
    pub(crate) fn warnings(&self) -> Vec<String> {
        self.warnings.iter().map(Problem::to_string).collect()
    }

    /// Two configs that share a section may find the same mistake.
    fn refuse(&mut self, problems: impl IntoIterator<Item = Problem>) {
        for problem in problems {
            if !self.problems.contains(&problem) {
                self.problems.push(problem);
            }
        }
    }

    fn into_result(self) -> Result<Self, ConfigError> {
        match self.problems.is_empty() {
            true => Ok(self),
            false => Err(ConfigError::new(self.problems, self.warnings)),
        }
    }
}
