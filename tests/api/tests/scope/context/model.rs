//! Random rebinding, compared with an array.

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use kernel::context::{Bindings, Context};
use kernel::scope::join_all;

struct Key<const ROW: usize, const COLUMN: usize>(u64);
impl<const ROW: usize, const COLUMN: usize> Context for Key<ROW, COLUMN> {}

#[derive(Clone, Copy)]
struct Access {
    read: fn() -> Option<u64>,
    add: fn(&Bindings, u64) -> Bindings,
    bind: fn(u64, BoxFuture<'static, ()>) -> BoxFuture<'static, ()>,
}

const fn access<const ROW: usize, const COLUMN: usize>() -> Access {
    Access {
        read: || Key::<ROW, COLUMN>::try_with(|key| key.0).ok(),
        add: |bindings, value| bindings.with(Key::<ROW, COLUMN>(value)),
        bind: |value, future| Key::<ROW, COLUMN>(value).bind(future).boxed(),
    }
}

macro_rules! sixteen {
    ($row:literal) => { sixteen!($row: 0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15) };
    ($row:literal: $($column:literal)*) => { [$(access::<$row, $column>()),*] };
}

const KEYS: [Access; 16] = sixteen!(0);

fn descend(levels: u32, model: [Option<u64>; 16], seed: u64) -> BoxFuture<'static, ()> {
    let check = move || assert_eq!(KEYS.map(|key| (key.read)()), model, "{levels} from the bottom");
    Box::pin(async move {
        check();
        if levels == 0 {
            return;
        }
        let mut random = fastrand::Rng::with_seed(seed);
        let count = random.usize(1..=4);
        let (mut below, rebound) = (model, random.choose_multiple(0..16, count));
        rebound.iter().for_each(|&key| below[key] = Some(random.u64(..)));
        let mut inner = descend(levels - 1, below, random.u64(..));
        for key in rebound {
            inner = (KEYS[key].bind)(below[key].unwrap(), inner);
        }
        if random.bool() {
            join_all([inner.map(Ok)]).await.unwrap();
        } else {
            inner.await;
        }
        tokio::task::yield_now().await;
        check();
    })
}

on_both_runtimes! {
    async fn sixteen_keys_rebound_over_24_levels_match_a_model_down_and_up() {
        for seed in 0..50 {
            descend(24, [None; 16], seed).await;
        }
    }
}

/// There are more types here than lines in the read cache, so some have to share one.
#[test]
fn each_of_many_types_reads_as_its_own_value() {
    let keys = [
        KEYS,
        sixteen!(1),
        sixteen!(2),
        sixteen!(3),
        sixteen!(4),
        sixteen!(5),
        sixteen!(6),
        sixteen!(7),
        sixteen!(8),
    ];
    let numbered = || keys.as_flattened().iter().zip(0..);
    let bindings = numbered().fold(Bindings::new(), |all, (key, value)| (key.add)(&all, value));
    bindings.enter_sync(|| {
        for (key, value) in numbered().chain(numbered()) {
            assert_eq!((key.read)(), Some(value));
        }
    });
}
