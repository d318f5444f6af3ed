//! Turns the variables that carry the prefix into entries.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::sync::Arc;

use super::service_links::ServiceLinks;
use crate::model::entry::{Entry, MAX_DEPTH, Origin, Value};
use crate::model::error::Problem;

/// One layer for each variable, so that `APP_DB__POOL__SIZE` lies over `APP_DB__POOL`.
pub(crate) fn layers(
    prefix: &str,
    variables: impl IntoIterator<Item = (OsString, OsString)>,
    warnings: &mut Vec<Problem>,
) -> Vec<Arc<Entry>> {
    let variables: BTreeMap<String, OsString> = variables
        .into_iter()
        .filter_map(|(name, value)| Some((name.into_string().ok()?, value)))
        .filter(|(name, _)| name.starts_with(prefix))
        .collect();
    let links = ServiceLinks::among(&variables);
    let mut layers = Vec::new();
    for (name, value) in &variables {
        let origin = Origin::Variable(name.as_str().into());
        let path: Vec<&str> = name[prefix.len()..].split("__").collect();
        if path.len() > MAX_DEPTH {
            warnings.push(Problem::at(origin, format!("ignored: {}", super::syntax::too_deep())));
            continue;
        }
        if let Some(is_certain) = value.to_str().and_then(|value| links.holds(name, value)) {
            if !is_certain {
                warnings.push(Problem::at(origin, "ignored: it is a link to a container's port"));
            }
            continue;
        }
        let value = match value.to_str() {
            Some(text) => Value::Text(text.to_owned()),
            None => Value::Unreadable("the variable is not UTF-8 text".to_owned()),
        };
        layers.push((path.len(), Entry::nest(&path, Entry::new(origin, value), Value::Segment)));
    }
    layers.sort_by_key(|&(depth, _)| depth);
    layers.into_iter().map(|(_, layer)| layer).collect()
}
