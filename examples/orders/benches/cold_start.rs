//! Starts the real binary again and again, taking the variants in turn, on a database of 1,000
//! orders. "Ready" is the moment at which it says so to systemd.

#[cfg(unix)]
fn main() -> anyhow::Result<()> {
    // `cargo test --all-targets` runs this too, without the flag.
    let full = std::env::args().any(|arg| arg == "--bench");
    if full { unix::measure(1000, 50) } else { unix::measure(2, 1) }
}

#[cfg(not(unix))]
fn main() {}

#[cfg(unix)]
mod unix {
    use std::io::{BufRead, BufReader};
    use std::os::unix::net::UnixDatagram;
    use std::path::Path;
    use std::process::{Child, Command, Stdio};
    use std::time::{Duration, Instant};

    use anyhow::{Context, Result, ensure};

    const VARIANTS: [(&str, [&str; 2]); 4] = [
        ("Rounds", ["--schedule", "rounds"]),
        ("Sequential", ["--schedule", "sequential"]),
        ("Eager", ["--schedule", "eager"]),
        ("Rounds, degraded", ["--set", "graph.index_path=corrupt"]),
    ];

    struct Running(Child);

    impl Drop for Running {
        fn drop(&mut self) {
            let _ = self.0.kill();
            let _ = self.0.wait();
        }
    }

    pub fn measure(orders: usize, runs: usize) -> Result<()> {
        let site = tempfile::tempdir()?;
        std::fs::write(site.path().join("corrupt"), "{")?;
        start(site.path(), &[], orders)?;

        let mut samples = VARIANTS.map(|_| (Vec::new(), Vec::new()));
        for _ in 0..runs {
            for ((_, args), (ready, answer)) in VARIANTS.iter().zip(&mut samples) {
                let times = start(site.path(), args, 1)?;
                ready.push(times.0);
                answer.push(times.1);
            }
        }
        println!("Milliseconds over {runs} starts: median (10th to 90th percentile)\n");
        println!("| Variant | Process start to ready | Ready to first 201 |\n|---|---|---|");
        for ((name, _), (ready, answer)) in VARIANTS.iter().zip(samples) {
            println!("| {name} | {} | {} |", spread(ready), spread(answer));
        }
        Ok(())
    }

    /// The time until ready, and from then until `orders` have been placed.
    fn start(site: &Path, args: &[&str], orders: usize) -> Result<(Duration, Duration)> {
        let name = site.join(format!("notify-{:x}", fastrand::u32(..)));
        let notifications = UnixDatagram::bind(&name)?;
        notifications.set_read_timeout(Some(Duration::from_secs(30)))?;
        let agent: ureq::Agent = ureq::Agent::config_builder().proxy(None).build().into();
        let mut command = Command::new(env!("CARGO_BIN_EXE_orders"));
        command.args(args).current_dir(site).stdout(Stdio::piped()).stderr(Stdio::null());
        command.env_clear().env("ORDERS_HTTP__ADDR", "127.0.0.1:0").env("NOTIFY_SOCKET", name);

        let began = Instant::now();
        let mut service = Running(command.spawn()?);
        let mut message = [0; 4096];
        while !message.starts_with(b"READY=1") {
            notifications.recv(&mut message).context("the service never became ready")?;
        }
        let ready = Instant::now();
        let mut line = String::new();
        BufReader::new(service.0.stdout.take().context("no stdout")?).read_line(&mut line)?;
        let url = line.trim_end().strip_prefix("listening on ").context("no address")?;
        for _ in 0..orders {
            let body = r#"{"items":[{"sku":"tea","quantity":1},{"sku":"milk","quantity":1}]}"#;
            let request = agent.post(format!("{url}/orders")).content_type("application/json");
            ensure!(request.send(body)?.status() == 201);
        }
        let times = (ready - began, ready.elapsed());

        // SAFETY: `kill` touches no memory, and the id is that of our own child.
        ensure!(unsafe { libc::kill(service.0.id().try_into()?, libc::SIGTERM) } == 0);
        ensure!(service.0.wait()?.success(), "the service failed");
        Ok(times)
    }

    fn spread(mut times: Vec<Duration>) -> String {
        times.sort();
        let at = |percent: usize| times[times.len() * percent / 100].as_secs_f64() * 1e3;
        format!("{:.1} ({:.1} to {:.1})", at(50), at(10), at(90))
    }
}
