//! Brings a config that another library has read: a JSON file by figment, flags by clap.
//!
//! ```text
//! cargo run --example own_config -- --name world
//! ```

use clap::Parser;
use figment::Figment;
use figment::providers::{Format, Json, Serialized};
use kernel::prelude::*;
use serde::{Deserialize, Serialize};

#[config]
#[derive(Deserialize)]
struct Settings {
    name: String,
    times: usize,
}

#[derive(Parser, Serialize)]
struct Flags {
    #[arg(long)]
    #[serde(skip_serializing_if = "Option::is_none")]
    name: Option<String>,
}

#[subsystem]
fn greet(settings: &Settings) {
    (0..settings.times).for_each(|_| println!("hello, {}", settings.name));
}

#[tokio::main]
async fn main() -> kernel::Result<()> {
    let settings: Settings = Figment::from(Json::string(r#"{ "name": "you", "times": 2 }"#))
        .merge(Json::file("greeter.json"))
        .merge(Serialized::defaults(Flags::parse()))
        .extract()?;

    // The kernel reads no source for a config that it is given.
    Ok(Kernel::builder().replace(settings).run(async { Ok(()) }).await?)
}
