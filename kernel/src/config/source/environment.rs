//! Turns the variables that carry the prefix into entries.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::net::SocketAddr;
use std::sync::Arc;

use crate::config::model::entry::{Entry, MAX_DEPTH, Origin, Value};
use crate::config::model::error::Problem;

/// One layer for each variable, so that `APP_DB__POOL__SIZE` lies over `APP_DB__POOL`.
pub(in crate::config) fn layers(
    prefix: &str,
    variables: impl IntoIterator<Item = (OsString, OsString)>,
    warnings: &mut Vec<Problem>,
) -> Vec<Arc<Entry>> {
    let variables: BTreeMap<String, OsString> = variables
        .into_iter()
        .filter_map(|(name, value)| Some((name.into_string().ok()?, value)))
        .filter(|(name, _)| name.starts_with(prefix))
        .collect();
    let mut layers = Vec::new();
    for (name, value) in &variables {
        let origin = Origin::Variable(name.as_str().into());
        let path: Vec<&str> = name[prefix.len()..].split("__").collect();
        if path.len() > MAX_DEPTH {
            warnings.push(Problem::at(origin, format!("ignored: {}", super::syntax::too_deep())));
            continue;
        }
        if let Some(service) = linked_service(name, value) {
            if !variables.contains_key(&format!("{service}_SERVICE_HOST")) {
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

/// For a service named `app`, Kubernetes injects `APP_PORT=tcp://10.0.0.1:80`, which would
/// otherwise be taken for the key `port`.
fn linked_service<'a>(name: &'a str, value: &OsString) -> Option<&'a str> {
    let (protocol, address) = value.to_str()?.split_once("://")?;
    let is_link = matches!(protocol, "tcp" | "udp" | "sctp")
        && address.parse::<SocketAddr>().is_ok()
        && !name.contains("__");
    name.strip_suffix("_PORT").filter(|_| is_link)
}
