//! All contributed routers together: whether they clash, and which one a request is for.

use std::sync::Arc;

use anyhow::anyhow;
use axum::body::Body;
use http::{HeaderValue, Request};

use super::mount::Mount;
use super::outline::Outline;
use crate::unwind::expected;
use crate::{Error, Result};

#[derive(Default)]
pub(super) struct Table {
    /// In plan order. Those of a contributor that is down stay, so its routes are still known.
    mounts: Vec<Arc<Mount>>,
    /// Each route is labelled with its mount's position.
    routes: Outline,
}

impl Table {
    pub(super) fn new(mounts: Vec<Arc<Mount>>) -> Result<Self> {
        let fallback = choose_fallback(&mounts)?;
        let outline = |at: usize| {
            let outline = mounts[at].outline.labelled(at);
            let yields = mounts[at].has_fallback && fallback != Some(at);
            if yields { outline.without_fallback() } else { outline }
        };
        let mut routes = Outline::default();
        for at in 0..mounts.len() {
            routes = try_merge(routes, outline(at)).map_err(|problem| {
                let clashes = |&other: &usize| try_merge(outline(other), outline(at)).is_err();
                let other = (0..at).find(clashes).unwrap_or(at);
                let help = "give each route to one router, or `nest` a router under a prefix";
                clash(&mounts[other], &mounts[at], &problem, help)
            })?;
        }
        Ok(Self { mounts, routes })
    }

    pub(super) fn mounts(&self) -> &[Arc<Mount>] {
        &self.mounts
    }

    /// The mount for `request`, and the `Allow` header if the answer turns out to be 405.
    pub(super) fn find(
        &self,
        request: &Request<Body>,
    ) -> Option<(Arc<Mount>, Option<HeaderValue>)> {
        if let [only] = &self.mounts[..]
            && only.is_up()
        {
            return Some((only.clone(), None));
        }
        let found = self.routes.find(request);
        let mount = match found.label {
            Some(at) => &self.mounts[at],
            // As in a merged router, a 404 goes through the layers of the last.
            None => self.mounts.iter().rfind(|mount| mount.is_up())?,
        };
        Some((mount.clone(), found.allow))
    }
}

/// tonic gives every router a fallback, which must not make it clash with all the others.
fn choose_fallback(mounts: &[Arc<Mount>]) -> Result<Option<usize>> {
    let mut candidates: Vec<_> = (0..mounts.len()).filter(|&at| mounts[at].has_fallback).collect();
    let first = candidates.first().copied();
    if candidates.len() > 1 {
        candidates.retain(|&at| !mounts[at].fallback_can_yield());
    }
    match candidates[..] {
        [] => Ok(first),
        [only] => Ok(Some(only)),
        [one, other, ..] => {
            let help = "keep one, and call `reset_fallback` on the other router";
            Err(clash(&mounts[one], &mounts[other], "both have a fallback", help))
        }
    }
}

fn try_merge(left: Outline, right: Outline) -> Result<Outline, String> {
    expected::catch(|| left.merge(right))
}

fn clash(one: &Mount, other: &Mount, problem: &str, help: &str) -> Error {
    let routers = if one.contributor == other.contributor {
        format!("two routers of `{}`", one.name)
    } else {
        format!("the routers of `{}` and `{}`", one.name, other.name)
    };
    anyhow!("{routers} clash: {problem}\nhelp: {help}")
}
