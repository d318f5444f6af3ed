//! One test body on each of tokio's runtimes.

/// Runs each test on the current-thread runtime and on the multi-thread one. Only the first can
/// pause time, so these tests wait for events, and a hang fails after a minute.
macro_rules! on_both_runtimes {
    ($(async fn $name:ident() $body:block)*) => {$(
        mod $name {
            #[allow(unused_imports)]
            use super::*;

            async fn test() {
                let limit = std::time::Duration::from_secs(60);
                tokio::time::timeout(limit, async $body).await.expect("the test hung");
            }

            #[tokio::test]
            async fn current_thread() {
                test().await;
            }

            #[tokio::test(flavor = "multi_thread", worker_threads = 2)]
            async fn multi_thread() {
                test().await;
            }
        }
    )*};
}
