//! Recognises the variables that Kubernetes injects for every Service in the namespace.
//!
//! For one named `app` they are `APP_SERVICE_HOST`, `APP_SERVICE_PORT`, `APP_SERVICE_PORT_HTTP`,
//! `APP_PORT=tcp://10.0.0.1:80`, and `APP_PORT_80_TCP` with `_PROTO`, `_PORT` and `_ADDR`. Some of
//! these could as well be a user's, so they count only beside a link that they agree with.

use std::collections::{BTreeMap, HashMap};
use std::net::{IpAddr, SocketAddr};

const PROTOCOLS: [&str; 3] = ["tcp", "udp", "sctp"];

pub(super) struct ServiceLinks<'a> {
    variables: &'a BTreeMap<&'a str, &'a str>,
    /// The addresses of each Service, by the start of its variables.
    services: HashMap<&'a str, Vec<SocketAddr>>,
}

impl<'a> ServiceLinks<'a> {
    pub(super) fn among(variables: &'a BTreeMap<&'a str, &'a str>) -> Self {
        let mut services = HashMap::<_, Vec<_>>::new();
        for (name, value) in variables {
            let service = name.strip_suffix("_PORT").or_else(|| service_of_port(name));
            if let (Some(service), Some(address)) = (service, link(value)) {
                services.entry(service).or_default().push(address);
            }
        }
        Self { variables, services }
    }

    /// `None` unless the variable is a link. Otherwise, whether others show that for certain.
    pub(super) fn holds(&self, name: &str, value: &str) -> Option<bool> {
        let linked = |service: Option<&str>| self.services.get(service?);
        let is_port = value.parse::<u16>().is_ok();
        let is_companion = if let Some(links) = linked(name.strip_suffix("_SERVICE_HOST")) {
            links.iter().any(|link| value.parse::<IpAddr>() == Ok(link.ip()))
        } else if let Some(links) = linked(name.strip_suffix("_SERVICE_PORT")) {
            links.iter().any(|link| value.parse() == Ok(link.port()))
        } else if linked(name.rsplit_once("_SERVICE_PORT_").map(|split| split.0)).is_some()
            && is_port
        {
            true
        } else {
            let part = ["_PROTO", "_PORT", "_ADDR"].iter().find_map(|part| name.strip_suffix(part));
            linked(service_of_port(part.unwrap_or(name))).is_some()
        };
        if is_companion {
            return Some(true);
        }
        let service = name.strip_suffix("_PORT").filter(|_| link(value).is_some())?;
        let is_certain = self.variables.contains_key(&*format!("{service}_SERVICE_HOST"));
        // Alone, `APP_PROXY__PORT=tcp://..` is rather a key than a Service named `app-proxy-`.
        (!name.contains("__") || is_certain).then_some(is_certain)
    }
}

/// `APP` for `APP_PORT_80_TCP`.
fn service_of_port(name: &str) -> Option<&str> {
    let (service, rest) = name.rsplit_once("_PORT_")?;
    let (port, protocol) = rest.split_once('_')?;
    let is_protocol = PROTOCOLS.contains(&protocol.to_lowercase().as_str());
    (is_protocol && port.parse::<u16>().is_ok()).then_some(service)
}

fn link(value: &str) -> Option<SocketAddr> {
    let (protocol, address) = value.split_once("://")?;
    address.parse().ok().filter(|_| PROTOCOLS.contains(&protocol))
}
