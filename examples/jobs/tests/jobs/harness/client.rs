use tonic::service::interceptor::InterceptedService;
use tonic::transport::Channel;
use tonic::{Request, Status, Streaming};
use tonic_health::pb::health_client::HealthClient;
use tonic_health::pb::{HealthCheckRequest, HealthCheckResponse};

use self::proto::jobs_client::JobsClient;
use self::proto::{Job, JobId, SubmitRequest};

pub mod proto {
    tonic::include_proto!("jobs.v1");
}

pub const TOKEN: &str = "open-sesame";

type Authorize = fn(Request<()>) -> Result<Request<()>, Status>;

pub struct Client {
    pub channel: Channel,
    url: String,
}

impl Client {
    pub(super) async fn connect(url: String) -> Self {
        Self { channel: Channel::from_shared(url.clone()).unwrap().connect().await.unwrap(), url }
    }

    fn jobs(&self) -> JobsClient<InterceptedService<Channel, Authorize>> {
        let authorize: Authorize = |mut request| {
            let bearer = format!("Bearer {TOKEN}").parse().unwrap();
            request.metadata_mut().insert("authorization", bearer);
            Ok(request)
        };
        JobsClient::with_interceptor(self.channel.clone(), authorize)
    }

    pub async fn submit(&self, key: &str, data: &str, rounds: i32) -> Result<i64, Status> {
        let request = SubmitRequest { key: key.into(), data: data.into(), rounds };
        Ok(self.jobs().submit(request).await?.into_inner().id)
    }

    pub async fn get(&self, id: i64) -> Result<Job, Status> {
        Ok(self.jobs().get(JobId { id }).await?.into_inner())
    }

    pub async fn watch(&self, id: i64) -> Streaming<Job> {
        self.jobs().watch(JobId { id }).await.unwrap().into_inner()
    }

    /// The last message of a `Watch`.
    pub async fn outcome(&self, id: i64) -> Job {
        let (mut stream, mut last) = (self.watch(id).await, None);
        while let Some(job) = next(&mut stream).await.unwrap() {
            last = Some(job);
        }
        last.unwrap()
    }

    pub async fn watch_health(&self, service: &str) -> Streaming<HealthCheckResponse> {
        let request = HealthCheckRequest { service: service.into() };
        HealthClient::new(self.channel.clone()).watch(request).await.unwrap().into_inner()
    }

    pub async fn status(&self) -> (u16, String) {
        get(format!("{}/status", self.url)).await
    }
}

pub(super) async fn get(url: String) -> (u16, String) {
    let client = reqwest::Client::builder().no_proxy().timeout(super::PATIENCE).build().unwrap();
    let answer = client.get(url).send().await.unwrap();
    (answer.status().as_u16(), answer.text().await.unwrap())
}

pub async fn next<T>(stream: &mut Streaming<T>) -> Result<Option<T>, Status> {
    tokio::time::timeout(super::PATIENCE, stream.message()).await.expect("the stream goes on")
}
