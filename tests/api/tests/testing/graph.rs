//! A sound graph, and subsystems with one flaw each.

use std::time::Duration;

use kernel::Builder;
use kernel::prelude::*;

#[subsystem(phase = Foundation)]
#[derive(Providers)]
pub struct Db {
    #[provide]
    url: &'static str,
}

impl Lifecycle for Db {
    async fn initialize(_: &Init<Self>) -> kernel::Result<Self> {
        Ok(Self { url: "real" })
    }
}

#[subsystem(phase = Services, optional, depends_on = [Db])]
#[derive(Providers)]
pub struct Index {
    #[provide]
    size: usize,
}

impl Lifecycle for Index {
    async fn initialize(cx: &Init<Self>) -> kernel::Result<Self> {
        Ok(Self { size: cx.of::<Db>().url.len() })
    }
}

/// Declares a subsystem whose `start` is `$start`.
macro_rules! starting {
    (#[$attribute:meta] $name:ident, |$cx:ident| $start:expr) => {
        #[$attribute]
        pub struct $name;

        impl Lifecycle for $name {
            async fn initialize(_: &Init<Self>) -> kernel::Result<Self> {
                Ok(Self)
            }

            async fn start(&mut self, $cx: &Start<Self>) -> kernel::Result<()> {
                $start;
                Ok(())
            }
        }
    };
}

starting!(
    #[subsystem(phase = Services, optional, depends_on = [Index])]
    Search,
    |_cx| { tokio::task::yield_now().await }
);
starting!(
    #[subsystem(phase = Runtime, depends_on = [Db], wants = [Search])]
    Web,
    |cx| { cx.spawn("accept", std::future::pending()) }
);
starting!(
    #[subsystem(phase = Services)]
    Leaky,
    |_cx| tokio::spawn(std::future::pending::<()>())
);
starting!(
    #[subsystem(phase = Runtime, wants = [Index])]
    Presumptuous,
    |cx| { cx.spawn("rank", async { Ok(IndexContext::try_current().map(drop)?) }) }
);
starting!(
    #[subsystem(phase = Services)]
    Checked,
    |cx| {
        let minute = Duration::from_secs(60);
        cx.health_check("slow", minute, minute, move || async move {
            tokio::time::sleep(minute / 2).await;
            Ok(())
        })
    }
);

#[subsystem(phase = Services, optional)]
pub struct Off;

impl Lifecycle for Off {
    async fn initialize(cx: &Init<Self>) -> kernel::Result<Self> {
        cx.disable()
    }
}

/// `Db`, `Index`, `Search` and `Web`.
pub fn sound() -> Builder {
    Kernel::builder().select::<Web>().policy(FailurePolicy::Degrade)
}
