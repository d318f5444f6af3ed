//! A value reads the same however it is spread over the sources.

use std::collections::BTreeMap;
use std::fmt::Debug;
use std::time::Duration;

use fastrand::Rng;
use kernel::prelude::*;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use toml::{Table, Value};

use crate::support::*;

const CASES: u64 = 120;

trait Random {
    fn random(rng: &mut Rng) -> Self;
}

macro_rules! random {
    ($($type:ty = |$rng:ident| $value:expr;)*) => {$(
        impl Random for $type {
            fn random($rng: &mut Rng) -> Self { $value }
        }
    )*};
}

/// Declares a struct whose fields are each random.
macro_rules! structs {
    ($($(#[$outer:meta])* $name:ident { $($(#[$inner:meta])* $field:ident: $type:ty,)* })*) => {$(
        #[derive(Debug, Deserialize, Serialize, PartialEq)]
        $(#[$outer])*
        struct $name { $($(#[$inner])* $field: $type),* }
        random! { $name = |rng| Self { $($field: any(rng)),* }; }
    )*};
}

fn any<T: Random>(rng: &mut Rng) -> T {
    T::random(rng)
}

/// Text that could be taken for something else.
const TEXTS: &[&str] =
    &["0042", "8080", "true", "1.5", "1e3", "-0", "a,b", "[1]", "{a=1}", "30s", "é \"q\"", "x"];

random! {
    String = |rng| TEXTS[rng.usize(..TEXTS.len())].to_owned();
    u16 = |rng| [0, 8080, rng.u16(..)][rng.usize(..3)];
    i64 = |rng| rng.i64(..);
    f64 = |rng| [1.5, 1000.0, 1e-7, rng.f64()][rng.usize(..4)];
    bool = |rng| rng.bool();
    Wait = |rng| Wait(Duration::from_millis(rng.u64(1..100_000)));
    External = |rng| match rng.u8(..3) {
        0 => Self::Off,
        1 => Self::Port(any(rng)),
        _ => Self::Full { user_id: any(rng), max_idle: any(rng) },
    };
    Internal = |rng| if rng.bool() { Self::Plain(any(rng)) } else { Self::Other { port: any(rng) } };
    Adjacent = |rng| if rng.bool() { Self::Plain(any(rng)) } else { Self::Text(any(rng)) };
    Untagged = |rng| match rng.u8(..3) {
        0 => Self::Port(any(rng)),
        1 => Self::Socket { path: any(rng), mode: any(rng), shared: any(rng) },
        _ => Self::Tcp { host_name: any(rng), port: any(rng), weights: any(rng) },
    };
}

impl<T: Random> Random for Option<T> {
    fn random(rng: &mut Rng) -> Self {
        rng.bool().then(|| any(rng))
    }
}

impl<T: Random> Random for Vec<T> {
    fn random(rng: &mut Rng) -> Self {
        (0..rng.u8(..4)).map(|_| any(rng)).collect()
    }
}

impl<T: Random> Random for BTreeMap<String, T> {
    fn random(rng: &mut Rng) -> Self {
        let keys = rng.choose_multiple(["a", "b_c", "eu.example.org", "X-Id"], 3);
        keys.into_iter().map(|key| (key.to_owned(), any(rng))).collect()
    }
}

#[derive(Debug, Deserialize, Serialize, PartialEq)]
struct Wait(#[serde(serialize_with = "humantime_serde::serialize")] Duration);

#[derive(Debug, Deserialize, Serialize, PartialEq)]
#[serde(rename_all = "kebab-case", rename_all_fields = "camelCase")]
enum External {
    Off,
    Port(u16),
    Full { user_id: String, max_idle: u16 },
}

#[derive(Debug, Deserialize, Serialize, PartialEq)]
#[serde(tag = "kind")]
enum Internal {
    Plain(Plain),
    Other { port: String },
}

#[derive(Debug, Deserialize, Serialize, PartialEq)]
#[serde(tag = "kind", content = "args")]
enum Adjacent {
    Plain(Plain),
    Text(String),
}

#[derive(Debug, Deserialize, Serialize, PartialEq)]
#[serde(untagged)]
enum Untagged {
    Port(u16),
    Socket { path: String, mode: u16, shared: bool },
    Tcp { host_name: String, port: u16, weights: Vec<f64> },
}

structs! {
    Plain { name: String, port: u16, offset: i64, ratio: f64, tls: bool, wait: Wait, limit: Option<u16>, }
    #[serde(rename_all = "kebab-case")]
    Renamed { #[serde(alias = "old")] user_name: String, max_idle: Option<u16>, tag_list: Vec<String>, }
    Nested { plain: Plain, maybe: Option<Renamed>, list: Vec<Plain>, map: BTreeMap<String, Renamed>, }
    Flattened { own: u16, #[serde(flatten)] plain: Plain, #[serde(flatten)] renamed: Renamed, }
    Rest { own: bool, #[serde(flatten)] rest: BTreeMap<String, u16>, }
    Enums { external: External, internal: Internal, adjacent: Adjacent, untagged: Untagged, }
    FlatEnums { #[serde(flatten)] enums: Enums, more: Vec<Untagged>, }
}

/// The four sources, lowest first.
#[derive(Debug, Default)]
struct Spread {
    files: [Table; 2],
    variables: Vec<(String, String)>,
    overrides: Vec<(String, String)>,
}

impl Spread {
    fn add(&mut self, rng: &mut Rng, path: &[&str], value: &Value) {
        if let Some(table) = value.as_table().filter(|table| !table.is_empty() && rng.u8(..8) > 0) {
            return table
                .iter()
                .for_each(|(name, value)| self.add(rng, &[path, &[name]].concat(), value));
        }
        let source = rng.usize(..4);
        // A variable cannot spell these keys of a map.
        let is_unspellable = path.iter().any(|name| ["eu.example.org", "X-Id"].contains(name));
        let source = if source == 2 && is_unspellable { 3 } else { source };
        if source > 0 && !value.is_table() && rng.bool() {
            self.put(rng.usize(..source.min(2)), path, &"overridden".into());
        }
        self.put(source, path, value);
    }

    fn put(&mut self, source: usize, path: &[&str], value: &Value) {
        let text = value.as_str().map_or_else(|| value.to_string(), str::to_owned);
        if let Some(file) = self.files.get_mut(source) {
            let (name, tables) = path.split_last().unwrap();
            let table = tables.iter().fold(file, |table, name| {
                table.entry(*name).or_insert(Table::new().into()).as_table_mut().unwrap()
            });
            table.insert((*name).to_owned(), value.clone());
        } else if source == 2 {
            let name = path.join("__").replace('-', "_").replace("Id", "_Id").to_uppercase();
            self.variables.push((format!("APP_{name}"), text));
        } else {
            let parts: Vec<String> = path.iter().map(|name| format!("'{name}'")).collect();
            self.overrides.push((parts.join("."), text));
        }
    }
}

fn holds<T, C>(value_of: fn(&C) -> &T)
where
    T: Random + Serialize + DeserializeOwned + PartialEq + Debug,
    C: kernel::Node + Context,
{
    let dir = Dir::new();
    for seed in 0..CASES {
        let rng = &mut Rng::with_seed(seed);
        let value = T::random(rng);
        let whole = Table::from_iter([("v".to_owned(), Value::try_from(&value).unwrap())]);
        let load = |builder: kernel::Builder, how: &dyn Debug| {
            let builder = builder.strict_config().__catalogue(vec![C::DESCRIPTOR.get()]);
            if let Err(error) = builder.check() {
                panic!("seed {seed}: {error}\n{how:?}");
            }
            assert_eq!(value_of(&load_now::<C>(builder)), &value, "seed {seed}: {how:?}");
        };
        load(dir.kernel::<C>(whole.to_string()), &whole);

        let mut spread = Spread::default();
        whole["v"]
            .as_table()
            .unwrap()
            .iter()
            .for_each(|(name, value)| spread.add(rng, &["v", name], value));
        dir.write("app.prod.toml", spread.files[1].to_string());
        let builder = dir.kernel::<C>(spread.files[0].to_string()).profile("prod");
        let builder = builder.env_vars(spread.variables.clone());
        load(
            spread.overrides.iter().fold(builder, |builder, (key, text)| builder.set(key, text)),
            &spread,
        );
    }
}

macro_rules! properties {
    ($($test:ident: $config:ident($type:ty),)*) => {$(
        #[test]
        fn $test() {
            #[config(section = "v", on_demand)]
            #[derive(Deserialize)]
            struct $config($type);
            holds(|config: &$config| &config.0);
        }
    )*};
}

properties! {
    nested_tables_lists_and_maps: SplitNested(Nested),
    flattened_structs: SplitFlattened(Flattened),
    a_flattened_map: SplitRest(Rest),
    every_kind_of_enum: SplitEnums(Enums),
    enums_under_flatten: SplitFlatEnums(FlatEnums),
}
