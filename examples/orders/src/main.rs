//! The command line. Logs, signals, shutdown and the exit status are the kernel's.

use std::net::SocketAddr;
use std::process::ExitCode;
use std::time::Duration;

use clap::Parser;

/// Takes orders over HTTP and fulfils them.
///
/// One process does both. For separate roles on one database, run `--only transport` and
/// `--only flow`.
#[derive(Parser)]
#[command(version)]
struct Cli {
    /// Also answer /livez and /readyz here, from before the boot until after the shutdown
    #[arg(long, value_name = "ADDR")]
    probes: Option<SocketAddr>,

    /// Go on serving this long after reporting "not ready", so that load balancers can notice
    #[arg(long, value_name = "DURATION")]
    #[arg(value_parser = humantime::parse_duration)]
    drain_delay: Option<Duration>,

    #[command(flatten)]
    kernel: kernel::cli::Args,
}

fn main() -> ExitCode {
    let cli = Cli::parse();
    let mut service = orders::service().watch_config();
    if let Some(delay) = cli.drain_delay {
        service = service.drain_delay(delay);
    }
    if let Some(addr) = cli.probes {
        service = service.probes(addr);
    }
    service.args(cli.kernel).main()
}
