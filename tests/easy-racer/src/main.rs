//! `easy-racer server [PORT]` serves the course on loopback and prints its address.
//! `easy-racer client ADDRESS [SCENARIO]...` runs scenarios against it, by default all eleven.

use anyhow::{Context as _, Result, bail, ensure};
use easy_racer::{client, process, server};
use kernel::Context;

#[tokio::main]
async fn main() -> Result<()> {
    process::raise_file_limit()?;
    let args: Vec<String> = std::env::args().skip(1).collect();
    match args.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["server"] => serve(0).await,
        ["server", port] => serve(port.parse().context("PORT is not a port number")?).await,
        ["client", address, ref scenarios @ ..] => {
            let address = address.parse().context("ADDRESS is not like 127.0.0.1:8080")?;
            client::Server(address).bind(race(scenarios)).await
        }
        _ => bail!("usage: easy-racer server [PORT] | easy-racer client ADDRESS [SCENARIO]..."),
    }
}

async fn serve(port: u16) -> Result<()> {
    let listener = server::listen(port)?;
    println!("{}", listener.local_addr()?);
    Ok(server::serve(listener).await?)
}

async fn race(scenarios: &[&str]) -> Result<()> {
    let parsed: Result<Vec<u8>, _> = scenarios.iter().map(|number| number.parse()).collect();
    let mut numbers = parsed.context("SCENARIO is not a number from 1 to 11")?;
    if numbers.is_empty() {
        numbers.extend(1..=11);
    }
    for number in numbers {
        let answer = client::scenario(number).await?;
        println!("{number}: {answer}");
        ensure!(answer == "right", "scenario {number} failed");
    }
    Ok(())
}
