//! `[kernel]`: the probes, the drain delay and the deadlines, as operators set them.

use std::any::Any;
use std::collections::BTreeMap;
use std::time::Duration;

use kernel_core::{Plan, fold};
use serde::Deserialize;

use super::section::section;
use crate::Builder;
use crate::boot::{BuiltIn, Deadlines, Settings};
use crate::config::{Check, Objection};

pub(super) const SECTION: BuiltIn = BuiltIn { config: &NODE, check, adjust, apply };

section!(NODE: KernelConfig = "kernel");

/// Probes and deadlines. They win over the builder's, but a subsystem's attribute wins over a
/// deadline that is set for all.
#[derive(Default, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(default)]
struct KernelConfig {
    /// Makes an unknown key a warning even where it looks like a typo, as a rollback may need.
    // The loader reads it. This field lists it in the reference.
    #[cfg_attr(not(feature = "schema"), allow(dead_code))]
    allow_unknown_keys: crate::config::Reloadable<bool>,
    /// The `host:port` on which `/livez` and `/readyz` are answered.
    probes: Option<String>,
    /// How long to go on serving after reporting not ready. 5s for a web service in Kubernetes, and
    /// otherwise none, unless the program sets it.
    drain_delay: Option<Duration>,
    /// The time for the whole shutdown, drain delay included. 25s, unless the program sets it.
    shutdown_timeout: Option<Duration>,
    /// The time for each `initialize`. 90s, unless the program sets it.
    init_timeout: Option<Duration>,
    /// The time for each constructor or `start`. 90s, unless the program sets it.
    start_timeout: Option<Duration>,
    /// The time for each subsystem's tasks to end, and again for its `stop`. 10s, unless the
    /// program sets it.
    stop_timeout: Option<Duration>,
    /// The deadlines of single subsystems, by name.
    subsystems: BTreeMap<String, Deadlines>,
    /// The limits on keys, by the name of their type.
    keys: BTreeMap<String, KeysConfig>,
}

#[derive(Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
struct KeysConfig {
    /// How long a key stays open with no lease, unless it is declared. For good, if this is not set.
    idle_timeout: Option<Duration>,
    /// How many keys may be open. 10,000, if this is not set.
    max_open: Option<std::num::NonZeroUsize>,
}

impl KernelConfig {
    fn deadlines(&self) -> Deadlines {
        let Self { init_timeout, start_timeout, stop_timeout, .. } = *self;
        Deadlines { init_timeout, start_timeout, stop_timeout }
    }

    fn zero_deadlines(&self) -> Vec<Objection> {
        let named = self.subsystems.iter().map(|(name, set)| (vec!["subsystems", name], *set));
        let tables = named.chain([(Vec::new(), self.deadlines())]);
        let keys = tables.flat_map(|(table, set)| {
            let keys = [
                ("init_timeout", set.init_timeout),
                ("start_timeout", set.start_timeout),
                ("stop_timeout", set.stop_timeout),
            ];
            keys.map(|(key, limit)| ([&table[..], &[key]].concat(), limit))
        });
        let idle = self
            .keys
            .iter()
            .map(|(name, it)| (vec!["keys", name, "idle_timeout"], it.idle_timeout));
        keys.chain(idle)
            .chain([(vec!["shutdown_timeout"], self.shutdown_timeout)])
            .filter(|(_, limit)| *limit == Some(Duration::ZERO))
            .map(|(path, _)| Objection::new(&path, "must be longer than zero"))
            .collect()
    }

    /// `delay` and `limit` are the code's, which hold where the config sets none.
    fn endless_drain(&self, delay: Duration, limit: Duration) -> Option<Objection> {
        let (key, message) = match (self.drain_delay, self.shutdown_timeout) {
            (Some(_), _) => {
                ("drain_delay", "must be shorter than `shutdown_timeout`, which includes it")
            }
            (_, Some(_)) => {
                ("shutdown_timeout", "must be longer than `drain_delay`, which it includes")
            }
            (None, None) => return None,
        };
        let delay = self.drain_delay.unwrap_or(delay);
        (!delay.is_zero() && delay >= self.shutdown_timeout.unwrap_or(limit))
            .then(|| Objection::new(&[key], message))
    }

    fn unusable_probes(&self) -> Option<Objection> {
        let address = self.probes.as_ref()?.rsplit_once(':');
        let message = match address.map(|(host, port)| (host, port.parse::<u16>())) {
            _ if !cfg!(feature = "http") => "needs a program built with kernel's `http` feature",
            Some((host, Ok(_))) if !host.is_empty() && !host.contains('/') => return None,
            _ => "expected a host and a port, such as \"0.0.0.0:9090\"",
        };
        Some(Objection::new(&["probes"], message))
    }
}

/// The subsystems that `key` names. A variable cannot keep the case or the punctuation of a name,
/// so those count only if a subsystem has the very name.
fn named<'a>(key: &str, names: &[&'a str]) -> Vec<&'a str> {
    let exact = names.contains(&key);
    let matches = |name: &&str| if exact { *name == key } else { fold(name) == fold(key) };
    names.iter().copied().filter(matches).collect()
}

/// Planned or not: the processes of every role read one file.
fn subsystem_names(plan: &Plan) -> Vec<&'static str> {
    plan.known_subsystems().iter().map(|subsystem| subsystem.name).collect()
}

fn key_names(plan: &Plan) -> Vec<&'static str> {
    plan.known_subsystems().iter().filter(|it| it.is_key_set).map(|set| set.name).collect()
}

fn check(builder: &Builder, plan: &Plan) -> Check {
    let names = subsystem_names(plan);
    let keys = key_names(plan);
    let (delay, limit) = (builder.settings.drain_delay, builder.settings.shutdown_timeout);
    Check::new(move |config: &KernelConfig| {
        let unknown = config.subsystems.keys().filter(|key| named(key, &names).is_empty());
        let unknown_keys = config.keys.keys().filter(|key| named(key, &keys).is_empty());
        unknown
            .map(|key| Objection::unknown(&["subsystems", key], "subsystem", names.iter().copied()))
            .chain(
                unknown_keys.map(|key| {
                    Objection::unknown(&["keys", key], "key type", keys.iter().copied())
                }),
            )
            .chain(config.zero_deadlines())
            .chain(config.endless_drain(delay, limit))
            .chain(config.unusable_probes())
            .collect()
    })
}

fn adjust(settings: &mut Settings, plan: &Plan, config: &dyn Any) {
    let config: &KernelConfig = config.downcast_ref().expect("a section is applied by its owner");
    let names = subsystem_names(plan);
    settings.shutdown_timeout = config.shutdown_timeout.unwrap_or(settings.shutdown_timeout);
    settings.stop_timeout = config.stop_timeout.unwrap_or(settings.stop_timeout);
    settings.configured = config.deadlines();
    for (key, set) in &config.subsystems {
        for name in named(key, &names) {
            let earlier = settings.configured_by_name.entry(name).or_default();
            *earlier = set.or(*earlier);
        }
    }
    for (key, set) in &config.keys {
        for name in named(key, &key_names(plan)) {
            let limits = settings.key_limits.entry(name).or_default();
            limits.max_open = set.max_open.map_or(limits.max_open, usize::from);
            limits.idle_timeout = set.idle_timeout.or(limits.idle_timeout);
        }
    }
    // A job shares the service's config, but takes no traffic.
    if !settings.is_job {
        let delay = config.drain_delay.or_else(|| kubernetes_drain_delay(settings, plan));
        settings.drain_delay = delay.unwrap_or(settings.drain_delay);
    }
}

/// Kubernetes removes a pod's endpoints while it sends SIGTERM, not before, so requests keep coming.
fn kubernetes_drain_delay(settings: &Settings, plan: &Plan) -> Option<Duration> {
    let in_pod = std::env::var_os("KUBERNETES_SERVICE_HOST").is_some_and(|host| !host.is_empty());
    let applies = in_pod && settings.owns_process && !settings.has_drain_delay && has_web(plan);
    applies.then(|| Duration::from_secs(5).min(settings.shutdown_timeout / 5))
}

#[cfg(feature = "http")]
fn has_web(plan: &Plan) -> bool {
    plan.index_of(<crate::http::Web as crate::Node>::DESCRIPTOR.get()).is_some()
}

#[cfg(not(feature = "http"))]
fn has_web(_: &Plan) -> bool {
    false
}

fn apply(builder: Builder, _: &Plan, config: &dyn Any) -> Builder {
    let config: &KernelConfig = config.downcast_ref().expect("a section is applied by its owner");
    match &config.probes {
        // A job must leave the service its port.
        #[cfg(feature = "http")]
        Some(address) if !builder.settings.is_job => builder.move_probes(address),
        _ => builder,
    }
}
