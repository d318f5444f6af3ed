//! The probes and the metrics on `Web`'s own port.

use anyhow::ensure;
use axum::Router;
use axum::body::Body;
use axum::extract::MatchedPath;
use http::Request;

use super::Web;
use super::table::Table;
use crate::{Builder, Handle, Result};

impl Builder {
    /// Adds [`Web`], and has it answer `/livez` and `/readyz` on its own port, for a deployment that
    /// has only one. With `prometheus` it answers `/metrics` too. Needs the `http` feature.
    ///
    /// These requests pass through no [`Layers`](super::Layers) and no router's layers, so **whoever
    /// can reach the port can read the metrics**. They are not counted among the requests.
    ///
    /// Prefer [`probes`](Self::probes) where you can have a second port, which also answers during
    /// the boot and while the workers are blocked. The two can be combined.
    ///
    /// A router that has a `GET` route of its own on one of these paths fails the boot.
    ///
    /// ```no_run
    /// kernel::Kernel::builder().probes_on_web().main();
    /// ```
    pub fn probes_on_web(mut self) -> Self {
        self.settings.probes_on_web = true;
        self.with::<Web>()
    }
}

pub(super) struct ProbeRoutes {
    paths: Vec<&'static str>,
    router: Router,
}

impl ProbeRoutes {
    pub(super) fn new(handle: Handle) -> Self {
        let (paths, router) = (vec!["/livez", "/readyz"], crate::http::probes(handle));
        #[cfg(feature = "prometheus")]
        if crate::metrics::prometheus::is_installed() {
            let router = router.merge(crate::metrics::prometheus::routes());
            return Self { paths: [paths, vec!["/metrics"]].concat(), router };
        }
        Self { paths, router }
    }

    /// Other methods on these paths are left to the application.
    pub(super) fn router_for(&self, request: &Request<Body>) -> Option<&Router> {
        let is_read = matches!(*request.method(), http::Method::GET | http::Method::HEAD);
        (is_read && self.paths.contains(&request.uri().path())).then_some(&self.router)
    }

    /// Refuses a route that could never be reached. A wildcard gives way, as it does in axum.
    pub(super) fn check(&self, table: &Table) -> Result<()> {
        for &path in &self.paths {
            let found = table.find(&Request::get(path).body(Body::empty())?);
            let matched = found.extensions.get::<MatchedPath>().map(MatchedPath::as_str);
            ensure!(
                matched != Some(path) || found.allow.is_some(),
                "a router has the route `GET {path}`, which `probes_on_web` answers\n\
                 help: remove that route"
            );
        }
        Ok(())
    }
}
