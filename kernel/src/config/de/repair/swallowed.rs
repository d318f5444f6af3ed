//! Puts right the guesses that were refused without an error. A flattened `Option` becomes `None`
//! on any mistake, and an untagged enum falls back on a variant that ignores the value.

use super::search::alternatives;
use crate::config::de::error::{Clue, refusals};
use crate::config::de::guess::Reading;
use crate::config::de::node::{Node, Role};
use crate::config::de::trial::Trial;
use crate::config::model::entry::Value;

/// A variable or an override that serde has buffered.
pub(super) fn is_guess(node: &Node) -> bool {
    node.seen.get().is_buffered && node.top().is_some_and(|top| matches!(top.value, Value::Text(_)))
}

/// The tree must be readable, and stays so.
pub(super) fn recover(trial: &mut Trial) {
    let mut unread = trial.root.find(is_guess);
    if unread.is_empty() || refusals(|| trial.attempt(&[])).1.is_empty() {
        return;
    }
    // Where no value would be an error, that there was none says nothing.
    unread.retain(|path| trial.with_role(path, Role::Poisoned, |trial| trial.attempt(&[]).is_ok()));
    for path in &unread {
        try_readings(trial, path, [Reading::Text]);
    }
    while !unread.is_empty() {
        let clues = refusals(|| trial.attempt(&[])).1;
        let refused = unread.iter().enumerate().find_map(|(index, path)| {
            let text = trial.root.at(path).top()?.text()?;
            Some((index, clues.iter().find(|clue| is_about(clue, text))?))
        });
        let Some((index, clue)) = refused else { break };
        let path = unread.remove(index);
        let readings = alternatives(trial.root.at(&path), clue);
        try_readings(trial, &path, readings);
    }
}

fn is_about(clue: &Clue, text: &str) -> bool {
    matches!(clue, Clue::Text { address, .. } | Clue::Variant { address, .. } if *address == text.as_ptr().addr())
}

/// Keeps the first of `readings` with which the config can be read, if any.
fn try_readings(trial: &mut Trial, path: &[usize], readings: impl IntoIterator<Item = Reading>) {
    for reading in readings {
        let before = trial.root.at_mut(path).replace_reading(reading);
        if trial.attempt(&[]).is_ok() {
            return;
        }
        *trial.root.at_mut(path) = before;
    }
}
