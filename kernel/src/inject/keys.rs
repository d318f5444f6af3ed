//! The parameters that keys add: `Keyed` and `KeyName`.

use kernel_core::{Edge, Key, PerKey, Shared};

use super::parameter::Inject;
use crate::boot::{KeyName, Keyed, Start};

/// It only wants the set, so its holder keeps running while the keys follow a restart.
#[diagnostic::do_not_recommend]
impl<S, L, K: Key> Inject<'_, S, L> for Keyed<K> {
    const EDGE: Edge = Edge::Wants(K::SET);

    fn inject(cx: &Start<S>) -> Self {
        cx.env.keyed()
    }
}

/// The form of a parameter that takes the name of its subsystem's key.
#[derive(Debug)]
pub enum Name {}

#[diagnostic::do_not_recommend]
impl<'a, S: PerKey<K>, L, K: Key<Id = KeyName>> Inject<'a, S, L, (Shared<Name>, K)>
    for &'a KeyName
{
    const EDGE: Edge = Edge::None;

    fn inject(cx: &'a Start<S>) -> Self {
        cx.env.key_id().downcast_ref().expect("a key's id has the type that its `Key` names")
    }
}

#[diagnostic::do_not_recommend]
impl<S: PerKey<K>, L, K: Key<Id = KeyName>> Inject<'_, S, L, (Shared<Name>, K)> for KeyName {
    const EDGE: Edge = Edge::None;

    fn inject(cx: &Start<S>) -> Self {
        <&Self as Inject<'_, S, L, (Shared<Name>, K)>>::inject(cx).clone()
    }
}
