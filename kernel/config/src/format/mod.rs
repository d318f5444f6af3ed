//! Turns the text of a file into entries. An error gives a position and never quotes the text.

pub(crate) mod dotenv;
#[cfg(feature = "json")]
mod json;
mod text;
pub(crate) mod toml;
#[cfg(feature = "yaml")]
mod yaml;

use std::path::Path;
use std::sync::Arc;

use self::text::Text;
use crate::model::entry::Entry;
use crate::model::error::Problem;

pub(crate) use self::text::BYTE_ORDER_MARK;

/// Parses a whole file, in the format that its extension names.
pub(crate) fn document(path: &Path, saved: &str) -> Result<Arc<Entry>, Problem> {
    let text = Text::new(path, saved);
    let extension = path.extension().map(|extension| extension.to_ascii_lowercase());
    let root = match extension.as_ref().and_then(|extension| extension.to_str()) {
        #[cfg(feature = "yaml")]
        Some("yaml" | "yml") => yaml::document(&text)?,
        #[cfg(not(feature = "yaml"))]
        Some("yaml" | "yml") => return Err(text.needs_feature("yaml")),
        #[cfg(feature = "json")]
        Some("json") => json::document(&text)?,
        #[cfg(not(feature = "json"))]
        Some("json") => return Err(text.needs_feature("json")),
        _ => toml::document(&text)?,
    };
    match root.members() {
        Some(_) => Ok(root),
        None => Err(Problem::at(&root.origin, format!("expected keys, found {}", root.kind()))),
    }
}

#[cfg(any(feature = "json", feature = "yaml"))]
fn refuse_duplicates(members: &[crate::model::entry::Member]) -> Result<(), Problem> {
    let mut seen = std::collections::HashMap::new();
    members.iter().try_for_each(|member| match seen.insert(&member.name, &member.origin) {
        Some(first) => Err(Problem::at(&member.origin, format!("duplicate key; see {first}"))),
        None => Ok(()),
    })
}
