//! A value that knows how high its source ranks, for keys that say the same thing in two ways.

use std::fmt;
use std::marker::PhantomData;

use serde::de::{self, Deserialize, Deserializer, MapAccess, Visitor};
use serde::{Serialize, Serializer};

/// The struct name by which a `Ranked` makes itself known to the deserializer.
pub(crate) const MARKER: &str = "$kernel::Ranked";

/// Written in the sources as a plain `T`.
#[derive(Clone, Debug, Default)]
pub struct Ranked<T> {
    /// Greater for a source that wins over another, and 0 for a default.
    pub rank: usize,
    pub value: T,
}

impl<'de, T: Deserialize<'de>> Deserialize<'de> for Ranked<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Parts<T>(PhantomData<T>);

        impl<'de, T: Deserialize<'de>> Visitor<'de> for Parts<T> {
            type Value = Ranked<T>;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("a value from the kernel's config sources")
            }

            fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Ranked<T>, A::Error> {
                let missing = || de::Error::invalid_length(0, &self);
                let (_, rank) = map.next_entry::<&str, _>()?.ok_or_else(missing)?;
                let (_, value) = map.next_entry::<&str, _>()?.ok_or_else(missing)?;
                Ok(Ranked { rank, value })
            }
        }

        deserializer.deserialize_struct(MARKER, &["rank", "value"], Parts(PhantomData))
    }
}

impl<T: Serialize> Serialize for Ranked<T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.value.serialize(serializer)
    }
}
