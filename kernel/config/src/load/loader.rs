//! The pipeline: find each section, deserialize it, validate it, then look for unknown keys.

use kernel_core::Descriptor;

use super::check::Check;
use super::hooks::ConfigHooks;
use super::instance::{Basis, Instance};
use super::sections::Sections;
use super::{defaults, unknown};
use crate::de::leaves::leaves;
use crate::de::pass::Pass;
use crate::de::repair::{self, MAX_MISTAKES};
use crate::de::trial::{self, Built};
use crate::model::error::{ConfigError, Problem};
use crate::model::key::Key;
use crate::source::sources::Snapshot;

pub(crate) struct Loader {
    wanted: Vec<&'static ConfigHooks>,
    /// Configs whose keys are neither read nor unknown.
    idle: Vec<&'static ConfigHooks>,
    sections: Sections,
    checks: Vec<Check>,
}

/// What a load has found so far.
#[derive(Default)]
pub(crate) struct Loaded {
    /// As wanted.
    pub(crate) instances: Vec<Instance>,
    warnings: Vec<Problem>,
    problems: Vec<Problem>,
    /// The keys that the configs looked for.
    asked: Vec<Key>,
}

impl Loader {
    pub(crate) fn new(
        wanted: &[&'static Descriptor],
        known: &[&'static Descriptor],
        checks: Vec<Check>,
    ) -> Result<Self, ConfigError> {
        let idle = known.iter().filter(|&&config| !wanted.iter().any(|&w| std::ptr::eq(w, config)));
        let idle: Vec<_> = idle.filter_map(|config| ConfigHooks::from(config)).collect();
        let wanted = wanted.iter().map(|config| {
            let stranger = || ConfigError::other(format!("`{}` is not a `#[config]`", config.name));
            ConfigHooks::from(config).ok_or_else(stranger)
        });
        let wanted: Vec<_> = wanted.collect::<Result<_, _>>()?;
        let sections = Sections::of(wanted.iter().chain(&idle).copied());
        Ok(Self { wanted, idle, sections, checks })
    }

    /// The wanted configs, with every key of the sources accounted for.
    pub(crate) fn load(&self, snapshot: &Snapshot) -> Result<Loaded, ConfigError> {
        let mut loaded = self.read_all(snapshot)?;
        self.find_unknown_keys(snapshot, &mut loaded);
        loaded.verdict()
    }

    /// The wanted configs, whatever else the sources hold.
    pub(crate) fn peek(&self, snapshot: &Snapshot) -> Result<Loaded, ConfigError> {
        self.read_all(snapshot)?.verdict()
    }

    /// Deserializes a config once more, in the same way.
    pub(crate) fn twin(&self, snapshot: &Snapshot, basis: &Basis) -> Result<Built, Problem> {
        trial::build(self.pass(snapshot), basis.hooks.read, &basis.root).map_err(|_| {
            let message = "its `Deserialize` failed or panicked on values that it had accepted";
            Problem::new(Some(&basis.hooks.section()), None, message)
        })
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
        for hooks in &self.wanted {
            if let Some(instance) = self.deserialize(snapshot, hooks, &mut loaded) {
                loaded.refuse(self.validate(&instance));
                loaded.instances.push(instance);
            }
        }
        Ok(loaded)
    }

    fn deserialize(
        &self,
        snapshot: &Snapshot,
        hooks: &'static ConfigHooks,
        loaded: &mut Loaded,
    ) -> Option<Instance> {
        let section = hooks.section();
        let layers = self.sections.descend(&snapshot.layers, &section);
        let (mut trial, built) =
            repair::deserialize(self.pass(snapshot), hooks.read, &section, layers);
        let leaves = leaves(&trial.root, built.as_ref().ok());
        loaded.asked.extend(leaves.keys().cloned());
        if let Ok(built) = &built {
            let findings = defaults::check(&mut trial, hooks, built);
            loaded.refuse(findings.problems);
            loaded.warnings.extend(findings.warnings);
        }
        let basis = Basis { hooks, leaves, root: trial.root };
        match built {
            Ok(Built { value, cells, .. }) => Some(Instance { value, cells, basis }),
            Err(mistakes) => {
                let more = format!("there may be more mistakes after these {MAX_MISTAKES}");
                let more = (mistakes.len() >= MAX_MISTAKES)
                    .then(|| Problem::new(Some(&section), None, more));
                let problems = mistakes.into_iter().map(|mistake| basis.explain(mistake, snapshot));
                loaded.refuse(problems.chain(more));
                None
            }
        }
    }

    fn validate(&self, Instance { value, basis, .. }: &Instance) -> Vec<Problem> {
        let objections = self.checks.iter().flat_map(|check| check.run(&***value));
        let objections = objections.map(|objection| basis.place(objection));
        basis.validate(value, &[]).err().into_iter().chain(objections).collect()
    }

    fn find_unknown_keys(&self, snapshot: &Snapshot, loaded: &mut Loaded) {
        let Snapshot { layers, sources, .. } = snapshot;
        self.idle.iter().for_each(|hooks| self.sections.excuse(layers, hooks));
        let roots = self.sections.names_under(&Key::default());
        layers.iter().for_each(|layer| layer.expect(&roots));
        let prefix = sources.prefix.as_deref().unwrap_or_default();
        let unknown = unknown::find(layers, &loaded.asked, prefix);
        if sources.strict { &mut loaded.problems } else { &mut loaded.warnings }
            .extend(unknown.keys);
        loaded.warnings.extend(unknown.suspects);
    }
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

    fn verdict(self) -> Result<Self, ConfigError> {
        match self.problems.is_empty() {
            true => Ok(self),
            false => Err(ConfigError::new(self.problems, self.warnings)),
        }
    }
}
