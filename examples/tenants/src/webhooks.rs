//! A forwarder for each `[webhooks.NAME]`.

use std::time::Duration;

use anyhow::ensure;
use kernel::KeyName;
use kernel::config::invalid;
use kernel::prelude::*;
use reqwest::{Client, Url, redirect};
use secrecy::{ExposeSecret, SecretString};
use serde_json::json;

use crate::store::Store;
use crate::tenant::{Directory, Tenant};

#[config(each = "webhooks", validate = Self::check)]
#[derive(serde::Deserialize)]
struct Webhook {
    tenant: Tenant,
    /// A webhook's URL is often its only credential.
    url: SecretString,
}

impl Webhook {
    fn check(&self) -> kernel::Result<()> {
        match Url::parse(self.url.expose_secret()) {
            Ok(url) if url.scheme() == "http" => Ok(()),
            _ => Err(invalid("url", "must be an http:// URL, since this build has no TLS")),
        }
    }
}

#[subsystem]
fn client() -> reqwest::Result<Client> {
    // Following a redirect can turn the POST into a GET, which would lose the note.
    Client::builder().timeout(Duration::from_secs(10)).redirect(redirect::Policy::none()).build()
}

/// It holds no lease while it waits, so a slow webhook does not keep its tenant open.
#[kernel::task(per = Webhook, restart)]
async fn forward(
    name: &KeyName,
    webhook: &Webhook,
    directory: &Directory,
    client: &Client,
) -> kernel::Result<()> {
    let Webhook { tenant, url } = webhook;
    loop {
        // Before the read, so that no write falls between the two.
        let mut writes = directory.writes();
        let next = directory.open(tenant).await?.get::<Store>().next_for(name).await?;
        let Some(note) = next else {
            // An error means that some writes were missed, and one may be this tenant's.
            while writes.recv().await.is_ok_and(|writer| writer != *tenant) {}
            continue;
        };
        let body = json!({ "tenant": tenant, "id": note.id, "text": note.text });
        let answer = client.post(url.expose_secret()).json(&body).send().await;
        let status = answer.map_err(reqwest::Error::without_url)?.status();
        ensure!(status.is_success(), "the webhook answered {status}");
        directory.open(tenant).await?.get::<Store>().mark_forwarded(name, note.id).await?;
    }
}
