mod client;
mod postgres;
mod process;
mod relay;

use std::time::{Duration, Instant};

use sha2::{Digest, Sha256};

pub use self::client::{Client, TOKEN, next, proto};
pub use self::postgres::Postgres;
pub use self::process::Process;
pub use self::relay::Relay;

/// How long anything may take before it counts as never, even on a busy machine.
const PATIENCE: Duration = Duration::from_secs(90);

/// More than any test waits for.
pub const ENDLESS: i32 = i32::MAX;

/// Polls until `probe` gives a value.
pub async fn eventually<T>(what: &str, mut probe: impl AsyncFnMut() -> Option<T>) -> T {
    let began = Instant::now();
    loop {
        if let Some(value) = probe().await {
            return value;
        }
        assert!(began.elapsed() < PATIENCE, "gave up waiting for {what}");
        tokio::time::sleep(Duration::from_millis(20)).await;
    }
}

/// What a job's result must be.
pub fn digest(data: &str, rounds: i32) -> String {
    let digest =
        (0..rounds).fold(data.as_bytes().to_vec(), |data, _| Sha256::digest(data).to_vec());
    digest.iter().map(|byte| format!("{byte:02x}")).collect()
}

/// The rounds that take about `millis` of CPU time on this machine, in this build.
pub fn rounds_for(millis: u64) -> i32 {
    let time_of_100 = |_| {
        let began = Instant::now();
        std::hint::black_box(digest("", 100));
        began.elapsed()
    };
    let fastest = (0..20).map(time_of_100).min().unwrap();
    (100.0 * Duration::from_millis(millis).div_duration_f64(fastest)) as i32
}
