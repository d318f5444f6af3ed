//! A graph whose hooks take known times, so that every figure can be worked out by hand.
//!
//! Under rounds, `Search` waits 70 ms for `Db`, which it does not need.

use std::time::Duration;

use kernel::prelude::*;
use kernel::{Builder, Handle};

pub const fn ms(millis: u64) -> Duration {
    Duration::from_millis(millis)
}

#[kernel::input]
pub struct Options {
    /// The subsystem whose `start` fails, once its time is up.
    broken: &'static str,
}

macro_rules! timed {
    ($name:ident($($keys:tt)*), $initialize:literal, $start:literal, $stop:literal) => {
        #[subsystem($($keys)*)]
        pub struct $name;

        impl Lifecycle for $name {
            async fn initialize(_: &Init<Self>) -> kernel::Result<Self> {
                tokio::time::sleep(ms($initialize)).await;
                Ok(Self)
            }

            async fn start(&mut self, cx: &Start<Self>) -> kernel::Result<()> {
                tokio::time::sleep(ms($start)).await;
                anyhow::ensure!(Options::current().broken != cx.name(), "out of order");
                Ok(())
            }

            async fn stop(self, _: &Stop<Self>) -> kernel::Result<()> {
                tokio::time::sleep(ms($stop)).await;
                Ok(())
            }
        }
    };
}

timed!(Memory(phase = Foundation, depends_on = [Options]), 2, 10, 5);
timed!(Db(phase = Services, depends_on = [Memory]), 2, 100, 40);
timed!(Index(phase = Services, optional), 2, 30, 10);
timed!(Search(phase = Services, optional, depends_on = [Index]), 2, 90, 20);
timed!(Web(phase = Runtime, depends_on = [Db], wants = [Search]), 2, 20, 15);

pub fn shop(broken: &'static str) -> Builder {
    Kernel::builder().select::<Web>().input(Options { broken })
}

/// Boots and shuts down, whatever comes of it.
pub async fn finished(builder: Builder) -> Handle {
    let handle = builder.handle();
    if let Ok(app) = builder.boot().await {
        let _ = app.shutdown().await;
    }
    handle
}
