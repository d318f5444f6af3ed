//! A policy of your own: it keeps the successes, in the order they finish.
use kernel::scope::{Flow, Policy, with_policy};
struct Successes<T>(Vec<T>);
impl<T: Send + 'static> Policy<T> for Successes<T> {
    type Output = Vec<T>;
    fn on_complete(&mut self, _: usize, result: kernel::Result<T>) -> Flow {
        self.0.extend(result);
        Flow::Continue
    }
    fn finish(self) -> kernel::Result<Vec<T>> {
        Ok(self.0)
    }
}
#[tokio::main]
#[expect(clippy::unit_arg)]
async fn main() {
    let jobs = ["1", "two", "3"].map(async |text| text.parse::<u8>()).into_iter();
    let kept = with_policy(Successes(vec![]), async |s| Ok(jobs.for_each(|job| s.fork_into(job))));
    println!("{:?}", kept.await);
}
