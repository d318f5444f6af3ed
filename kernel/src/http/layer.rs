//! A tower layer that binds contexts around all that a service does for a request.

use std::fmt;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{self, Poll, ready};

use http::request::Parts;
use http::{Request, Response};
use http_body::{Body, Frame, SizeHint};
use pin_project_lite::pin_project;
use tower_layer::Layer;
use tower_service::Service;

use crate::context::{Bindings, Bound, Context};

/// Binds contexts while a service is called, while its response future runs, and while the response
/// body is read and dropped.
///
/// ```
/// use axum::{Router, routing::get};
/// use kernel::Context;
/// use kernel::http::ContextLayer;
///
/// struct Language(String);
/// impl Context for Language {}
///
/// let router: Router = Router::new()
///     .route("/", get(async || Language::try_with(|it| it.0.clone()).unwrap_or("en".into())))
///     .layer(ContextLayer::per_request(|request| {
///         Some(Language(request.headers.get("accept-language")?.to_str().ok()?.to_owned()))
///     }));
/// ```
#[derive(Clone)]
pub struct ContextLayer(Source);

#[derive(Clone)]
enum Source {
    Fixed(Bindings),
    PerRequest(Arc<dyn Fn(&Parts) -> Bindings + Send + Sync>),
}

impl ContextLayer {
    /// Adds `bindings` to those already bound. It is for a server that spawns its own tasks: in a hook,
    /// pass [`Bindings::capture`]. It carries contexts and not ownership, so that server's connections
    /// can outlive the subsystem. [`Web`](super::Web) and [`serve`](super::serve) do not need this.
    pub fn new(bindings: Bindings) -> Self {
        Self(Source::Fixed(bindings))
    }

    /// Adds the context that `make` derives from each request to those already bound. On `None`
    /// the request goes on without one.
    pub fn per_request<C: Context>(
        make: impl Fn(&Parts) -> Option<C> + Send + Sync + 'static,
    ) -> Self {
        Self(Source::PerRequest(Arc::new(move |request| match make(request) {
            Some(context) => Bindings::capture().with(context),
            None => Bindings::capture(),
        })))
    }
}

impl fmt::Debug for ContextLayer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.0 {
            Source::Fixed(bindings) => f.debug_tuple("ContextLayer").field(bindings).finish(),
            Source::PerRequest(_) => f.debug_tuple("ContextLayer").finish_non_exhaustive(),
        }
    }
}

impl<S> Layer<S> for ContextLayer {
    type Service = ContextService<S>;

    fn layer(&self, inner: S) -> ContextService<S> {
        ContextService { inner, layer: self.clone() }
    }
}

/// A service inside a [`ContextLayer`].
#[derive(Clone, Debug)]
pub struct ContextService<S> {
    inner: S,
    layer: ContextLayer,
}

impl<S, In, Out> Service<Request<In>> for ContextService<S>
where
    S: Service<Request<In>, Response = Response<Out>>,
{
    type Response = Response<ContextBody<Out>>;
    type Error = S::Error;
    type Future = ContextFuture<S::Future>;

    fn poll_ready(&mut self, cx: &mut task::Context<'_>) -> Poll<Result<(), S::Error>> {
        match &self.layer.0 {
            Source::Fixed(bindings) => {
                bindings.inside(&Bindings::capture()).enter_sync(|| self.inner.poll_ready(cx))
            }
            Source::PerRequest(_) => self.inner.poll_ready(cx),
        }
    }

    fn call(&mut self, request: Request<In>) -> Self::Future {
        let (head, body) = request.into_parts();
        let bindings = match &self.layer.0 {
            Source::Fixed(bindings) => bindings.inside(&Bindings::capture()),
            Source::PerRequest(make) => make(&head),
        };
        let future = bindings.enter_sync(|| self.inner.call(Request::from_parts(head, body)));
        ContextFuture { future: bindings.enter(future), bindings }
    }
}

pin_project! {
    /// The response future of a [`ContextService`].
    pub struct ContextFuture<F> {
        #[pin]
        future: Bound<F>,
        bindings: Bindings,
    }
}

impl<F: Future<Output = Result<Response<B>, E>>, B, E> Future for ContextFuture<F> {
    type Output = Result<Response<ContextBody<B>>, E>;

    fn poll(self: Pin<&mut Self>, cx: &mut task::Context<'_>) -> Poll<Self::Output> {
        let this = self.project();
        let response = ready!(this.future.poll(cx))?;
        let bindings = std::mem::take(this.bindings);
        Poll::Ready(Ok(response.map(|body| ContextBody::new(body, bindings))))
    }
}

impl<F> fmt::Debug for ContextFuture<F> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ContextFuture").finish_non_exhaustive()
    }
}

pin_project! {
    /// The response body of a [`ContextService`].
    pub struct ContextBody<B> {
        // `None` only during the drop, which has to happen inside the bindings.
        #[pin]
        body: Option<B>,
        bindings: Bindings,
    }

    impl<B> PinnedDrop for ContextBody<B> {
        fn drop(this: Pin<&mut Self>) {
            let mut this = this.project();
            this.bindings.enter_sync(|| this.body.set(None));
        }
    }
}

impl<B> ContextBody<B> {
    pub(super) fn new(body: B, bindings: Bindings) -> Self {
        Self { body: Some(body), bindings }
    }
}

impl<B: Body> Body for ContextBody<B> {
    type Data = B::Data;
    type Error = B::Error;

    fn poll_frame(
        self: Pin<&mut Self>,
        cx: &mut task::Context<'_>,
    ) -> Poll<Option<Result<Frame<B::Data>, B::Error>>> {
        let this = self.project();
        let body = this.body.as_pin_mut();
        this.bindings.enter_sync(|| body.map_or(Poll::Ready(None), |body| body.poll_frame(cx)))
    }

    fn is_end_stream(&self) -> bool {
        self.bindings.enter_sync(|| self.body.as_ref().is_none_or(Body::is_end_stream))
    }

    fn size_hint(&self) -> SizeHint {
        self.bindings.enter_sync(|| self.body.as_ref().map(Body::size_hint).unwrap_or_default())
    }
}

impl<B> fmt::Debug for ContextBody<B> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ContextBody").finish_non_exhaustive()
    }
}
