//! The entries of a table as configs, below the keys that are opened for them. Which values a
//! reload keeps is what decides which keys are rebuilt, and only this layer shows it.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use kernel::config::{ConfigError, Reference, invalid};
use kernel_config::internal::{ConfigHooks, Entries, FileKind, Reloader, Request, Sources, Traits};
use kernel_core::{Descriptor, Kind};
use serde::Deserialize;

use crate::support::Dir;

#[derive(Debug, Deserialize, schemars::JsonSchema)]
struct Source {
    /// Where to pull from.
    url: String,
    #[serde(default)]
    rate: u32,
}

static COUNTED: AtomicUsize = AtomicUsize::new(0);

fn validate(source: &dyn std::any::Any) -> kernel::Result<()> {
    let source: &Source = source.downcast_ref().unwrap();
    COUNTED.fetch_add((source.url == "counted").into(), Relaxed);
    if source.rate > 100 { Err(invalid("rate", "is too high")) } else { Ok(()) }
}

static HOOKS: ConfigHooks = ConfigHooks::of::<Source>(Some("sources"), Some(validate))
    .with(Traits::<Source>::DEBUG, Traits::<Source>::SCHEMA, &[])
    .each::<Source>();
static SOURCES: Descriptor =
    Descriptor { name: "Source", kind: Kind::Config, hooks: || &HOOKS, ..Descriptor::BLANK };

fn sources(dir: &Dir, text: &str, variables: &[(&str, &str)]) -> Sources {
    let mut sources = Sources::default();
    sources.add_file(dir.write("app.yaml", text), FileKind::Required);
    sources.prefix = Some("APP_".into());
    sources.variables = Some(variables.iter().map(|(k, v)| (k.into(), v.into())).collect());
    sources
}

fn resolve(sources: &Sources) -> Result<(Entries, Reloader), ConfigError> {
    let read = sources.read().resolve(Request { wanted: vec![&SOURCES], ..Request::default() })?;
    Ok((read.values[0].downcast_ref::<Entries>().unwrap().clone(), read.reloader))
}

fn listed(entries: &Entries) -> Vec<String> {
    let line = |(name, entry): (_, &kernel_core::AnyValue)| {
        let Source { url, rate } = entry.downcast_ref().unwrap();
        format!("{name} {url} {rate}")
    };
    entries.current().iter().map(line).collect()
}

#[test]
fn every_source_adds_to_the_entries_and_there_may_be_none() {
    let dir = Dir::new();
    let variables = [("APP_SOURCES__EU__RATE", "2"), ("APP_SOURCES__US__URL", "u")];
    let mut all = sources(&dir, "sources:\n  EU: {url: e}", &variables);
    all.overrides.push(("sources.'a.b'.url".into(), "a".into()));
    assert_eq!(listed(&resolve(&all).unwrap().0), ["EU e 2", "a.b a 0", "us u 0"]);
    for text in ["", "sources:", "sources: {}"] {
        assert_eq!(listed(&resolve(&sources(&dir, text, &[])).unwrap().0), [""; 0]);
    }
    let reference = Reference::new(&[&SOURCES], &all).to_string();
    let row = "sources.<name>.url\n    string; needed if its table or variant is used; reloads; \
               APP_SOURCES__<NAME>__URL\n    Where to pull from.";
    assert!(reference.contains(row) && !reference.contains("; required"), "{reference}");
}

#[test]
fn a_reload_replaces_only_the_entries_whose_merged_values_differ() {
    let dir = Dir::new();
    let file =
        "sources: {same: {url: s, rate: 1}, hidden: {url: h}, edited: {url: e}, gone: {url: g}}";
    let (entries, reloader) =
        resolve(&sources(&dir, file, &[("APP_SOURCES__HIDDEN__URL", "v")])).unwrap();
    let (before, mut changes) = (entries.current(), entries.changes());

    let file =
        "sources: {new: {url: n}, edited: {url: f}, hidden: {url: i}, same: {rate: 1, url: 's'}}";
    dir.write("app.yaml", file);
    let reloaded = reloader.reload().unwrap();
    assert_eq!(reloaded.changed(), ["sources.edited", "sources.gone", "sources.new"]);
    assert_eq!(reloaded.refused(), [""; 0]);
    assert!(changes.has_changed().unwrap());
    assert_eq!(listed(&entries), ["edited f 0", "hidden v 0", "new n 0", "same s 1"]);
    let after = changes.borrow_and_update().clone();
    assert!(["same", "hidden"].iter().all(|&name| Arc::ptr_eq(&before[name], &after[name])));

    assert_eq!(reloader.reload().unwrap().changed(), [""; 0]);
    assert!(!changes.has_changed().unwrap());
}

#[test]
fn one_invalid_entry_fails_the_boot_or_the_whole_reload() {
    let dir = Dir::new();
    let (entries, reloader) = resolve(&sources(&dir, "sources: {a: {url: a}}", &[])).unwrap();
    for (entry, key) in [
        ("{url: b, rate: 101}", "sources.b.rate"),
        ("{url: b, rate: x}", "sources.b.rate"),
        ("{url: b, rtae: 1}", "sources.b.rtae"),
        ("{rate: 1}", "sources.b.url"),
        ("b", "sources.b"),
    ] {
        let wrong = sources(&dir, &format!("sources: {{a: {{url: new}}, b: {entry}}}"), &[]);
        for error in [resolve(&wrong).unwrap_err(), reloader.reload().unwrap_err()] {
            let keys: Vec<_> =
                error.problems().iter().filter_map(|problem| problem.key()).collect();
            assert_eq!(keys, [key], "{error}");
        }
        assert_eq!(listed(&entries), ["a a 0"]);
    }
}

#[test]
fn a_reload_of_many_entries_validates_each_once_and_changes_one() {
    let dir = Dir::new();
    let others: String = (1..10_000).map(|n| format!("  k{n}: {{url: counted}}\n")).collect();
    let file = |rate: u32| format!("sources:\n  k0: {{url: counted, rate: {rate}}}\n{others}");
    let (_, reloader) = resolve(&sources(&dir, &file(1), &[])).unwrap();
    dir.write("app.yaml", file(2));
    COUNTED.store(0, Relaxed);
    assert_eq!(reloader.reload().unwrap().changed(), ["sources.k0"]);
    assert_eq!(COUNTED.load(Relaxed), 10_000);
}
