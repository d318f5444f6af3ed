//! From a builder and one reading of its sources to a plan and its configs.

use std::any::Any;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::anyhow;
use kernel_core::{AnyValue, Descriptor, Kind, Plan, Selection, When};
use kernel_scope::internal::problem;

use super::Builder;
use super::deadlines::unmet_stop_timeouts;
use crate::boot::state::settings::Settings;
use crate::config::{Check, Origins, Reloader, Request, Snapshot};
use crate::error::{Cause, ErrorKind, KernelError};

/// A config of the kernel's own. It is read with those of the plan, but is not in it.
#[derive(Clone, Copy)]
pub(crate) struct BuiltIn {
    pub(crate) config: &'static Descriptor,
    pub(crate) check: fn(&Builder, &Plan) -> Check,
    /// Apart from `apply`, because `check` needs the settings too.
    pub(crate) adjust: fn(&mut Settings, &Plan, &dyn Any),
    pub(crate) apply: fn(Builder, &Plan, &dyn Any) -> Builder,
}

pub(crate) struct Loaded {
    pub(super) plan: Arc<Plan>,
    /// A mistake here is reported after the plan has been.
    pub(super) configs: Result<Configs, KernelError>,
}

pub(super) struct Configs {
    pub(super) values: Vec<(&'static Descriptor, AnyValue)>,
    pub(super) warnings: Vec<String>,
    pub(super) files: Vec<PathBuf>,
    pub(super) reloader: Reloader,
    origins: Origins,
}

impl Builder {
    /// What would boot, and in which order. It runs no user code, except to read the configs that
    /// a `when` tests, and to test them.
    ///
    /// ```standalone_crate
    /// # use kernel::prelude::*;
    /// # struct Billing;
    /// # #[subsystem]
    /// # impl Billing { fn new() -> Self { Self } }
    /// let plan = Kernel::builder().plan()?;
    /// let names: Vec<_> = plan.subsystems().map(|subsystem| subsystem.name()).collect();
    /// assert_eq!(names, ["Billing"]);
    /// # kernel::Result::<()>::Ok(())
    /// ```
    ///
    /// # Errors
    /// A mistake that only the whole program shows, such as two subsystems of one name, or a
    /// mistake in a config that a `when` tests.
    pub fn plan(&self) -> Result<Plan, KernelError> {
        let snapshot = std::cell::LazyCell::new(|| self.sources.read());
        self.plan_from(&|| &*snapshot)
    }

    /// Makes the plan and resolves its configs, but initializes nothing. Gives the source of each
    /// key, and logs what a boot would warn about.
    ///
    /// ```standalone_crate
    /// # use kernel::prelude::*;
    /// #[config(section = "db")]
    /// #[derive(serde::Deserialize)]
    /// struct DbConfig {
    ///     pool: u32,
    /// }
    ///
    /// assert!(Kernel::builder().set("db.pool", 8).check().is_ok());
    /// assert!(Kernel::builder().set("db.pool", "many").check().is_err());
    /// ```
    ///
    /// # Errors
    /// Those of [`plan`](Self::plan), or every mistake in the configs.
    pub fn check(&self) -> Result<Origins, KernelError> {
        let snapshot = self.sources.read();
        let configs = self.resolve(&self.plan_from(&|| &snapshot)?, &snapshot)?;
        for warning in &configs.warnings {
            problem!(target: "kernel", WARN, "{warning}");
        }
        Ok(configs.origins)
    }

    /// Plans, resolves, applies the kernel's own configs, and runs each `setup`.
    pub(crate) fn load(mut self, snapshot: &Snapshot) -> (Self, Result<Loaded, KernelError>) {
        // Marks systemd's sockets close-on-exec, before a setup or a hook can spawn a child.
        #[cfg(all(target_os = "linux", any(feature = "http", feature = "systemd")))]
        let _ = sd_notify::listen_fds();
        let plan = match self.plan_from(&|| snapshot) {
            Ok(plan) => Arc::new(plan),
            Err(error) => return (self, Err(error)),
        };
        let mut configs = self.resolve(&plan, snapshot);
        if let Ok(Configs { values, .. }) = &configs {
            self.settings = self.settings_for(&plan, values);
            for BuiltIn { config, apply, .. } in std::mem::take(&mut self.built_in) {
                let value = find(values, config).expect("every built-in config is resolved");
                self = apply(self, &plan, &**value);
            }
            let checked = Ok(());
            #[cfg(feature = "prometheus")]
            let checked = checked.and(self.check_prometheus());
            if let Err(error) = checked.and_then(|()| self.run_setups(values)) {
                configs = Err(KernelError::new(ErrorKind::Platform, error));
            }
        }
        (self, Ok(Loaded { plan, configs }))
    }

    /// `snapshot` is called only for a plan that has roles.
    fn plan_from<'a>(&self, snapshot: &dyn Fn() -> &'a Snapshot) -> Result<Plan, KernelError> {
        let catalogue = self.catalogue.clone().unwrap_or_else(kernel_core::registered);
        // What `with` adds, and its config, need not be registered.
        let added = self.selection.added.iter().flat_map(|added| added.dependencies());
        let known = catalogue.iter().copied().chain(added).filter(|node| node.kind == Kind::Config);
        let known = self.with_built_in(known);
        let mut tested = self.supplied.clone();
        let mut undecided = None;
        let plan = Plan::build_with_roles(&catalogue, &self.selection, &mut |when| {
            test_role(when, &mut tested, snapshot, &known).unwrap_or_else(|error| {
                undecided.get_or_insert((when.config.get(), error));
                false
            })
        });
        match undecided {
            Some((config, error)) if error.kind() == ErrorKind::Config => {
                // There is no plan, but one run should still tell of every mistake that it can.
                let wanted = self.with_built_in(self.demanded_with(config, &catalogue).into_iter());
                let request = Request { wanted, known, ..Request::default() };
                let mistakes = snapshot().resolve(request).err();
                Err(mistakes.map_or(error, |all| KernelError::new(ErrorKind::Config, all)))
            }
            Some((_, error)) => Err(error),
            None => {
                let plan = plan.map_err(|error| KernelError::new(ErrorKind::Plan, error))?;
                let served = super::unserved::check_routers(&plan, &self.selection);
                #[cfg(feature = "http")]
                let served = served.and(crate::http::check_layers(&plan, &self.selection));
                served.map(|()| plan).map_err(|error| KernelError::new(ErrorKind::Plan, error))
            }
        }
    }

    /// `config`, and the configs that the plan would demand whichever roles are on.
    fn demanded_with(
        &self,
        config: &'static Descriptor,
        catalogue: &[&'static Descriptor],
    ) -> Vec<&'static Descriptor> {
        let Selection { roots, without, replaced, for_job, .. } = &self.selection;
        let is_whole = roots.is_empty() && without.is_empty() && !for_job;
        let is_among = |nodes: &[&Descriptor], node| nodes.iter().any(|&it| std::ptr::eq(it, node));
        let certain = catalogue.iter().filter(|&&node| {
            let may_be_absent =
                node.on_demand || node.when.is_some() || !node.implements.is_empty();
            is_whole && !may_be_absent && !is_among(replaced, node)
        });
        let mut demanded = vec![config];
        for node in certain.flat_map(|node| node.dependencies()) {
            if node.kind == Kind::Config && !is_among(&demanded, node) && !is_among(replaced, node)
            {
                demanded.push(node);
            }
        }
        demanded[1..].sort_by_key(|node| (node.name, node.module));
        demanded
    }

    fn resolve(&self, plan: &Plan, snapshot: &Snapshot) -> Result<Configs, KernelError> {
        let known = self.known_configs(plan);
        let configs = plan.nodes().iter().filter(|node| node.descriptor.kind == Kind::Config);
        // One that only absent subsystems depend on is read if it can be, and is not demanded.
        let wanted = configs
            .filter(|node| !node.replaced)
            .filter(|node| !node.optional || snapshot.peek(&[node.descriptor], &known).is_ok());
        let wanted = self.with_built_in(wanted.map(|node| node.descriptor));
        let checks = self.built_in.iter().map(|built_in| (built_in.check)(self, plan)).collect();
        let resolved = snapshot.resolve(Request {
            wanted: wanted.clone(),
            known,
            replaced: self.selection.replaced.clone(),
            notes: unneeded_configs(plan),
            checks,
        });
        let mut resolved = resolved.map_err(|error| KernelError::new(ErrorKind::Config, error))?;
        let values: Vec<_> = wanted.into_iter().zip(resolved.values).collect();
        for warning in unmet_stop_timeouts(&self.settings_for(plan, &values), plan) {
            resolved.origins.add_warning(warning.clone());
            resolved.warnings.push(warning);
        }
        Ok(Configs {
            values,
            warnings: resolved.warnings,
            files: resolved.files,
            reloader: resolved.reloader,
            origins: resolved.origins,
        })
    }

    /// Every config that the sources may set, planned or not, the kernel's own included.
    pub(crate) fn known_configs(&self, plan: &Plan) -> Vec<&'static Descriptor> {
        self.with_built_in(plan.known_configs().iter().copied())
    }

    fn with_built_in(
        &self,
        configs: impl Iterator<Item = &'static Descriptor>,
    ) -> Vec<&'static Descriptor> {
        configs.chain(self.built_in.iter().map(|built_in| built_in.config)).collect()
    }
}

/// The configs that are read only because they are registered, while their users are not planned.
/// Each comes with what to say if it is wrong.
fn unneeded_configs(plan: &Plan) -> Vec<(&'static Descriptor, String)> {
    let nodes = plan.nodes();
    let configs = nodes.iter().enumerate().filter(|&(index, node)| {
        node.descriptor.kind == Kind::Config
            && !node.descriptor.on_demand
            && !plan.selected().contains(&index)
            && !nodes.iter().any(|other| other.after().any(|edge| edge == index))
    });
    let notes = configs.filter_map(|(index, node)| {
        let is_it = |config| plan.index_of(config) == Some(index);
        let mut subsystems = plan.known_subsystems().iter();
        if subsystems.clone().any(|other| other.when.is_some_and(|when| is_it(when.config.get()))) {
            return None;
        }
        let user = subsystems.find(|other| other.dependencies().any(is_it))?.name;
        let config = node.descriptor.name;
        let note = format!(
            "`{config}` is read although its user `{user}` is not in the plan; mark it \
             `#[config(on_demand)]` to read it only when it is needed"
        );
        Some((node.descriptor, note))
    });
    notes.collect()
}

/// `tested` holds the values that were supplied, and gains those that have to be read.
fn test_role<'a>(
    when: When,
    tested: &mut Vec<(&'static Descriptor, AnyValue)>,
    snapshot: &dyn Fn() -> &'a Snapshot,
    known: &[&'static Descriptor],
) -> Result<bool, KernelError> {
    let config = when.config.get();
    if find(tested, config).is_none() && config.kind == Kind::Config {
        let read = snapshot().peek(&[config], known);
        let read = read.map_err(|error| KernelError::new(ErrorKind::Config, error))?;
        tested.extend(read.into_iter().map(|value| (config, value)));
    }
    let refuse = |problem: String| {
        let error = anyhow!("the `when` that tests `{}` {problem}", config.name);
        KernelError::new(ErrorKind::Plan, error)
    };
    let value = find(tested, config).ok_or_else(|| refuse("was not supplied with it".into()))?;
    catch_unwind(AssertUnwindSafe(|| (when.holds)(&**value)))
        .map_err(|payload| refuse(Cause::caught(payload).to_string()))
}

pub(super) fn find<'a>(
    values: &'a [(&'static Descriptor, AnyValue)],
    node: &Descriptor,
) -> Option<&'a AnyValue> {
    values.iter().find(|(other, _)| std::ptr::eq(*other, node)).map(|(_, value)| value)
}
