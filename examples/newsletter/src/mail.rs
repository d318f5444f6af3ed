//! The client of the mail provider.

use std::time::Duration;

use serde_json::json;

#[derive(serde::Deserialize)]
pub struct MailSettings {
    url: String,
    sender: String,
    timeout_ms: u64,
}

pub struct Mailer {
    client: reqwest::Client,
    url: reqwest::Url,
    sender: String,
}

impl Mailer {
    pub fn new(settings: &MailSettings) -> anyhow::Result<Self> {
        let timeout = Duration::from_millis(settings.timeout_ms);
        let client = reqwest::Client::builder().timeout(timeout).build()?;
        Ok(Self { client, url: settings.url.parse()?, sender: settings.sender.clone() })
    }

    pub async fn send(&self, to: &str, text: &str) -> reqwest::Result<()> {
        let mail = json!({ "from": self.sender, "to": to, "text": text });
        self.client.post(self.url.clone()).json(&mail).send().await?.error_for_status().map(drop)
    }
}
