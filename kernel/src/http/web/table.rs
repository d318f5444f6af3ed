//! All contributed routers together: whether they clash, and which one a request is for.
//!
//! No answer depends on the order of the routers, since that follows the subsystems' names.

use std::sync::Arc;

use anyhow::anyhow;
use axum::Router;
use axum::body::Body;
use http::header::ACCESS_CONTROL_REQUEST_METHOD;
use http::{HeaderValue, Method, Request, Uri};

use super::config::WebConfig;
use super::endpoint::Services;
use super::grpc;
use super::mount::{Admitted, Down, Mount};
use super::outline::{Label, Match, Outline, RouterId};
use crate::boot::{AlsoAwaitedBy, HookEnv};
use crate::unwind::expected;
use crate::{Error, Result};

#[derive(Default)]
pub(super) struct Table {
    /// Sorted by id. Those of a contributor that is down stay, so its routes are still known.
    pub(super) routers: Vec<Contributed>,
    /// `None` if the plan has no contributor of layers.
    pub(super) layers: Option<Arc<Mount>>,
    pub(super) merged: Outline,
    /// Merged in the opposite order. Where the two differ, axum's answer is an accident.
    reversed: Outline,
}

#[derive(Clone)]
pub(super) struct Contributed {
    pub(super) id: RouterId,
    pub(super) mount: Arc<Mount>,
    contributor: &'static str,
    outline: Outline,
    has_fallback: bool,
    is_tonic: bool,
}

impl Contributed {
    pub(super) fn new(
        env: &HookEnv,
        position: usize,
        router: Router,
        layers_from: Option<usize>,
        config: &WebConfig,
    ) -> Self {
        let id = RouterId { contributor: env.index, position };
        let is_tonic = grpc::is_tonic_router(&router);
        let (outline, routes) = Outline::split(router, id);
        let services = Services::Router(routes);
        let own = env.task_bindings();
        let bindings = layers_from.map_or_else(|| own.clone(), |it| own.with(AlsoAwaitedBy(it)));
        #[cfg(feature = "websocket")]
        let mount = Mount::new(env, config, services, |owner, exchanges| {
            bindings.with(super::Sessions::new(owner.clone(), exchanges.clone()))
        });
        #[cfg(not(feature = "websocket"))]
        let mount = Mount::new(env, config, services, |_, _| bindings);
        let has_fallback = outline.has_fallback();
        Self { id, mount, contributor: env.name(), outline, has_fallback, is_tonic }
    }
}

impl Table {
    pub(super) fn new(mut routers: Vec<Contributed>, layers: Option<Arc<Mount>>) -> Result<Self> {
        routers.sort_by_key(|router| router.id);
        let fallback = choose_fallback(&routers)?;
        let outline = |router: &Contributed| {
            let yields = router.has_fallback && fallback != Some(router.id);
            if yields { router.outline.clone().without_fallback() } else { router.outline.clone() }
        };
        let add = |merged, router: &Contributed| {
            try_merge(merged, outline(router)).map_err(|problem| {
                let mut others = routers.iter().filter(|other| other.id != router.id);
                let other =
                    others.find(|other| try_merge(outline(other), outline(router)).is_err());
                let help = "give each route to one router, or `nest` a router under a prefix";
                clash(other.unwrap_or(router), router, &problem, help)
            })
        };
        let merged = routers.iter().try_fold(Outline::default(), add)?;
        let reversed = routers.iter().try_rfold(Outline::default(), add)?;
        Ok(Self { routers, layers, merged, reversed })
    }

    fn router(&self, id: RouterId) -> &Contributed {
        let found = self.routers.binary_search_by_key(&id, |router| router.id);
        &self.routers[found.expect("an outline has only the labels of its table's routers")]
    }

    pub(super) fn admit_to_layers(&self) -> Result<Option<Admitted>, Down> {
        self.layers.as_ref().map(|layers| layers.admit()).transpose()
    }

    /// Also gives the index of the handler.
    pub(super) fn admit(&self, label: Label) -> Result<(Admitted, usize), Down> {
        Ok((self.router(label.router).mount.admit()?, label.handler))
    }

    /// Whether the request's path has its method. [`find`](Self::find) then agrees with `merged` on
    /// any label, except for a preflight.
    pub(super) fn has_method_of(&self, request: &Request<Body>) -> bool {
        self.merged.find(request.method(), request.uri()).allow.is_none()
    }

    /// A match with no label is a 405 if it has an `Allow` header, and otherwise a 404.
    pub(super) fn find(&self, request: &Request<Body>) -> Match {
        let (method, uri) = (request.method(), request.uri());
        let mut found = self.merged.find(method, uri);
        if let [only] = &self.routers[..] {
            // It is the whole service, so its layers cover the 404s too.
            if found.label.is_none() && only.mount.is_up() {
                return only.outline.find(method, uri);
            }
        } else if let Some(router) = self.router_for_preflight(request) {
            found.label = router.outline.find(method, uri).label;
            found.allow = found.allow.as_ref().map(sorted);
        } else if let Some(allow) = &mut found.allow {
            let other_way = self.reversed.find(method, uri);
            if other_way.allow.as_ref() != Some(allow) {
                *allow = sorted(allow);
            }
            found.label.take_if(|label| other_way.label != Some(*label));
        }
        found
    }

    /// The router with the method that a CORS preflight asks about, unless the path has a handler for
    /// `OPTIONS`.
    fn router_for_preflight(&self, request: &Request<Body>) -> Option<&Contributed> {
        if request.method() != Method::OPTIONS {
            return None;
        }
        let asked = request.headers().get(ACCESS_CONTROL_REQUEST_METHOD)?;
        let asked = Method::from_bytes(asked.as_bytes()).ok()?;
        if self.handler_of(&Method::OPTIONS, request.uri()).is_some() {
            return None;
        }
        Some(self.router(self.handler_of(&asked, request.uri())?.router))
    }

    /// The handler that is there for this very method, and not for any that the path lacks.
    fn handler_of(&self, method: &Method, uri: &Uri) -> Option<Label> {
        let unroutable = Method::from_bytes(b"OTHER").expect("a token is a method");
        let label = self.merged.find(method, uri).label;
        label.filter(|_| label != self.merged.find(&unroutable, uri).label)
    }
}

fn sorted(allow: &HeaderValue) -> HeaderValue {
    let mut methods: Vec<_> = allow.as_bytes().split(|&byte| byte == b',').collect();
    methods.sort_unstable();
    HeaderValue::from_bytes(&methods.join(&b',')).expect("the same bytes in another order")
}

/// tonic gives every router a fallback, which must not make it clash with all the others.
fn choose_fallback(routers: &[Contributed]) -> Result<Option<RouterId>> {
    let mut candidates: Vec<_> = routers.iter().filter(|router| router.has_fallback).collect();
    if candidates.len() > 1 {
        candidates.retain(|router| !router.is_tonic);
    }
    if let [one, other, ..] = candidates[..] {
        let help = "keep one, and call `reset_fallback` on the other router";
        return Err(clash(one, other, "both have a fallback", help));
    }
    Ok(candidates.first().map(|router| router.id))
}

fn try_merge(left: Outline, right: Outline) -> Result<Outline, String> {
    expected::catch(|| left.merge(right))
}

fn clash(one: &Contributed, other: &Contributed, problem: &str, help: &str) -> Error {
    let routers = if one.id.contributor == other.id.contributor {
        format!("two routers of `{}`", one.contributor)
    } else {
        format!("the routers of `{}` and `{}`", one.contributor, other.contributor)
    };
    anyhow!("{routers} clash: {problem}\nhelp: {help}")
}
