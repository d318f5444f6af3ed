//! The role `api`: gRPC, its standard health service and `GET /status`, all on one port.

use std::sync::Arc;
use std::time::Duration;

use axum::http::StatusCode;
use axum::{Json, Router, extract, routing::get};
use futures_util::stream::{BoxStream, try_unfold};
use kernel::prelude::*;
use sha2::{Digest, Sha256};
use tonic::service::{Routes, interceptor::InterceptedService};
use tonic::{Request, Response, Status};
use tonic_health::ServingStatus::{NotServing, Serving};

use self::proto::jobs_server::{Jobs, JobsServer, SERVICE_NAME};
use crate::config::{ApiConfig, Roles};
use crate::queue::{Counts, Job, Queue, State};

mod proto {
    tonic::include_proto!("jobs.v1");
}

const WATCH_PERIOD: Duration = Duration::from_millis(200);

#[subsystem(when = Roles::api)]
struct Api {
    #[inject]
    config: Arc<ApiConfig>,
    #[inject]
    queue: Arc<Queue>,
}

#[kernel::hooks]
impl Api {
    #[contribute]
    fn grpc(self: Arc<Self>) -> Router {
        // Digests are compared, so that the time it takes says nothing about the token.
        let expected = Sha256::digest(format!("Bearer {}", self.config.token));
        let authorize = move |request: Request<()>| match request.metadata().get("authorization") {
            Some(given) if Sha256::digest(given) == expected => Ok(request),
            _ => Err(Status::unauthenticated("the bearer token is missing or wrong")),
        };
        Routes::new(InterceptedService::new(JobsServer::from_arc(self), authorize))
            .into_axum_router()
    }

    #[contribute]
    fn http(&self) -> Router {
        Router::new().route("/status", get(status)).with_state(self.queue.clone())
    }
}

async fn status(queue: extract::State<Arc<Queue>>) -> Result<Json<Counts>, StatusCode> {
    queue.counts().await.map(Json).map_err(|_| StatusCode::SERVICE_UNAVAILABLE)
}

type Reply<T> = Result<Response<T>, Status>;

#[tonic::async_trait]
impl Jobs for Api {
    async fn submit(&self, request: Request<proto::SubmitRequest>) -> Reply<proto::Job> {
        let proto::SubmitRequest { key, data, rounds } = request.into_inner();
        if !(1..=200).contains(&key.len()) || key.contains('\0') {
            return Err(Status::invalid_argument("`key` must have 1 to 200 bytes, and no NUL"));
        }
        if rounds < 1 {
            return Err(Status::invalid_argument("`rounds` must be at least 1"));
        }
        let job = self.queue.submit(&key, &data, rounds).await.map_err(unavailable)?;
        let job = job.ok_or_else(|| Status::already_exists("another job has this `key`"))?;
        Ok(Response::new(job.into()))
    }

    async fn get(&self, request: Request<proto::JobId>) -> Reply<proto::Job> {
        Ok(Response::new(find(&self.queue, request.get_ref().id).await?.into()))
    }

    type WatchStream = BoxStream<'static, Result<proto::Job, Status>>;

    async fn watch(&self, request: Request<proto::JobId>) -> Reply<Self::WatchStream> {
        let (queue, id) = (self.queue.clone(), request.get_ref().id);
        Ok(Response::new(Box::pin(try_unfold(None, move |sent| change(queue.clone(), id, sent)))))
    }
}

/// One step of a `Watch`: the job once it differs from `sent`, to send and to remember.
async fn change(
    queue: Arc<Queue>,
    id: i64,
    sent: Option<Job>,
) -> Result<Option<(proto::Job, Option<Job>)>, Status> {
    if matches!(sent, Some(Job { state: State::Done | State::Failed, .. })) {
        return Ok(None);
    }
    loop {
        let job = find(&queue, id).await?;
        if sent.as_ref() != Some(&job) {
            return Ok(Some((job.clone().into(), Some(job))));
        }
        tokio::time::sleep(WATCH_PERIOD).await;
    }
}

async fn find(queue: &Queue, id: i64) -> Result<Job, Status> {
    queue.get(id).await.map_err(unavailable)?.ok_or_else(|| Status::not_found("no such job"))
}

fn unavailable(error: sqlx::Error) -> Status {
    tracing::warn!("a query failed: {error}");
    Status::unavailable("the database is unavailable")
}

impl From<Job> for proto::Job {
    fn from(Job { id, state, attempts, digest, error }: Job) -> Self {
        let state = match state {
            State::Queued => proto::State::Queued,
            State::Running => proto::State::Running,
            State::Done => proto::State::Done,
            State::Failed => proto::State::Failed,
        };
        Self { id, state: state.into(), attempts, digest, error }
    }
}

/// Keeps `grpc.health.v1.Health` equal to the kernel's readiness.
struct GrpcHealth(Routes);

#[subsystem(when = Roles::api)]
impl GrpcHealth {
    fn new(cx: &Start<Self>) -> Self {
        let (reporter, service) = tonic_health::server::health_reporter();
        let mut health = cx.handle().health_changes();
        cx.spawn("report", async move {
            loop {
                let ready = health.borrow().is_ready();
                for name in ["", SERVICE_NAME] {
                    reporter
                        .set_service_status(name, if ready { Serving } else { NotServing })
                        .await;
                }
                health.wait_for(|health| health.is_ready() != ready).await?;
            }
        });
        Self(Routes::new(service))
    }

    #[contribute]
    fn routes(&self) -> Router {
        self.0.clone().into_axum_router()
    }
}
