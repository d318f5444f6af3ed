//! Route groups. Each is one file with a subsystem that contributes [`Routes`], and names its own
//! dependencies. `Transport` knows none of them.

mod orders;
mod recommendations;

use axum::Router;
use kernel::context::Bindings;
use kernel::http::ContextLayer;

/// One group's share of the API.
pub struct Routes(Router);

impl Routes {
    /// Call this in `start`. The handlers then see the caller's context, not that of `Transport`.
    pub fn new(router: Router) -> Self {
        Self(router.layer(ContextLayer::new(Bindings::capture())))
    }
}

impl From<Routes> for Router {
    fn from(routes: Routes) -> Self {
        routes.0
    }
}
