//! Runs candidates in turns and compares them round by round.

use std::time::{Duration, Instant};

use tokio::runtime::{Builder, Runtime};

/// Does the work once and returns the seconds that one unit of it took.
pub type Candidate<'a> = &'a dyn Fn() -> f64;

/// One candidate's seconds, a value for each round.
#[derive(Clone, Debug, Default)]
pub struct Samples(pub Vec<f64>);

impl Samples {
    pub fn quantile(&self, fraction: f64) -> f64 {
        let mut sorted = self.0.clone();
        sorted.sort_by(f64::total_cmp);
        sorted[((sorted.len() - 1) as f64 * fraction).round() as usize]
    }

    pub fn median(&self) -> f64 {
        self.quantile(0.5)
    }

    /// Pairs each round with the same round of `base`, which cancels out slow drift.
    pub fn over(&self, base: &Samples) -> Samples {
        Samples(self.0.iter().zip(&base.0).map(|(ours, base)| ours / base).collect())
    }
}

/// Warms each candidate up, then runs about as many rounds as fit into `budget`, and at least five.
pub fn interleave<const N: usize>(budget: Duration, candidates: [Candidate; N]) -> [Samples; N] {
    let began = Instant::now();
    take_turns(1, candidates);
    take_turns((budget.div_duration_f64(began.elapsed()) as usize).max(5), candidates)
}

/// The order rotates and reverses, as each candidate inherits its predecessor's heap and caches.
pub fn take_turns<const N: usize>(rounds: usize, candidates: [Candidate; N]) -> [Samples; N] {
    let mut samples = std::array::from_fn(|_| Samples::default());
    for round in 0..rounds {
        for turn in 0..N {
            let index = (round / 2 + if round % 2 == 0 { turn } else { N - 1 - turn }) % N;
            samples[index].0.push(candidates[index]());
        }
    }
    samples
}

/// One of tokio's two runtimes.
pub struct Flavor {
    pub name: &'static str,
    runtime: Runtime,
}

impl Flavor {
    pub fn both() -> std::io::Result<[Flavor; 2]> {
        let build = |name, mut builder: Builder| {
            builder.enable_all().build().map(|runtime| Flavor { name, runtime })
        };
        Ok([
            build("current-thread", Builder::new_current_thread())?,
            build("multi-thread", Builder::new_multi_thread())?,
        ])
    }

    /// The multi-thread runtime with the same number of workers on any machine.
    pub fn two_workers() -> std::io::Result<Flavor> {
        let runtime = Builder::new_multi_thread().worker_threads(2).enable_all().build()?;
        Ok(Flavor { name: "two workers", runtime })
    }

    /// Runs `work` as a task, as a request handler would be, and not on the blocked main thread.
    pub fn run<T: Send + 'static>(&self, work: impl Future<Output = T> + Send + 'static) -> T {
        self.runtime.block_on(self.runtime.spawn(work)).expect("the benchmark does not panic")
    }
}

/// The mean seconds of `repeats` runs of `work`.
pub async fn time<F: Future<Output = ()>>(repeats: usize, work: impl Fn() -> F) -> f64 {
    let began = Instant::now();
    for _ in 0..repeats {
        work().await;
    }
    began.elapsed().as_secs_f64() / repeats as f64
}
