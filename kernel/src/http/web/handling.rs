//! A request that its contributors have admitted, until its response has a header.
//!
//! Most requests are answered in one poll, with a body that is already whole. Those are never listed
//! among the exchanges, since a drain would have nothing to cut.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use axum::extract::Request;
use axum::response::Response;
use http_body::Body as _;

use super::endpoint::{Answer, Call, Caller, Endpoint, Refusal};
use super::exchange::InFlight;
use super::layers::Destination;
use super::mount::{Admitted, Work};
use crate::http::upload::Reading;
use crate::scope::Member;

pub(super) struct Handling {
    // The order is that of the drops: a drain ends only when the handler and its scopes are gone.
    /// `None` once it has ended.
    call: Option<Call>,
    /// Makes the scopes that the handler opens the contributor's.
    member: Option<Member>,
    /// That of the router, then that of the layers.
    shares: [Option<Share>; 2],
    upload: Option<Reading>,
    caller: Caller,
}

/// One contributor's part in a request.
struct Share {
    in_flight: Option<InFlight>,
    work: Arc<Work>,
}

impl Share {
    fn in_flight(&mut self, upload: &Option<Reading>) -> &mut InFlight {
        self.in_flight.get_or_insert_with(|| self.work.exchanges.begin(upload.clone()))
    }
}

impl Handling {
    /// `router` comes with the index of the handler.
    #[inline(always)]
    pub(super) fn new(
        mut request: Request,
        layers: Option<Admitted>,
        router: Result<(Admitted, usize), Refusal>,
        is_route: bool,
    ) -> Self {
        let caller = Caller::of(&request);
        let has_body = !request.body().is_end_stream();
        let upload = has_body.then(|| request.extensions().get().cloned()).flatten();
        let (mut endpoint, router) = match router {
            Ok((router, index)) => {
                let (endpoint, work) = router.into_parts(index);
                (endpoint, Some(work))
            }
            Err(refusal) => (Endpoint::Refusal(refusal), None),
        };
        let layers = layers.map(|layers| {
            let (stack, work) = layers.into_parts(0);
            let endpoint = std::mem::replace(&mut endpoint, stack);
            request.extensions_mut().insert(Destination { endpoint, caller, is_route });
            work
        });
        Self {
            member: router.as_ref().or(layers.as_ref()).map(|work| work.owner.member()),
            call: Some(endpoint.call(request, caller)),
            shares: [router, layers].map(|work| Some(Share { in_flight: None, work: work? })),
            upload,
            caller,
        }
    }

    fn enter<R>(&mut self, run: impl FnOnce(&mut Option<Call>) -> R) -> R {
        match &mut self.member {
            Some(member) => member.enter(|| run(&mut self.call)),
            None => run(&mut self.call),
        }
    }

    /// Gives `None` if a drain has cancelled the request.
    #[inline(always)]
    fn poll_response(&mut self, cx: &mut Context<'_>) -> Poll<Option<Response>> {
        let poll = self.enter(|call| call.as_mut().expect("it has not ended").poll_answer(cx));
        let mut shares = self.shares.iter_mut().flatten();
        match poll {
            Poll::Ready(Answer::Whole(response)) => Poll::Ready(Some(response)),
            Poll::Ready(Answer::Streaming(response)) => {
                // The exchanges take over before `end` lets go of the work.
                Poll::Ready(shares.try_fold(response, |response, share| {
                    share.in_flight(&self.upload);
                    share.in_flight.take()?.send(response)
                }))
            }
            Poll::Pending => {
                self.member.iter_mut().for_each(|member| member.show_as("request"));
                let is_cut =
                    |it: &mut Share| it.in_flight(&self.upload).poll_cancelled(cx).is_ready();
                if shares.any(is_cut) { Poll::Ready(None) } else { Poll::Pending }
            }
        }
    }

    fn end(&mut self) {
        if self.call.is_some() {
            self.enter(|call| *call = None);
        }
        self.member = None;
        self.shares = [None, None];
    }
}

impl Future for Handling {
    type Output = Response;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Response> {
        let response = ready!(self.poll_response(cx));
        self.end();
        Poll::Ready(response.unwrap_or_else(|| Refusal::Unavailable.response(self.caller)))
    }
}

impl Drop for Handling {
    fn drop(&mut self) {
        self.end();
    }
}
