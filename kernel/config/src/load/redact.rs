//! Takes config values out of a message that somebody else's code wrote.

use std::collections::HashSet;

const MASK: &str = "<value>";
/// Anything shorter is masked only as a word of its own; it occurs inside too many others.
const LONG: usize = 4;

/// Masks each of `values` in `message`, and their parts: the long words, and whatever the message
/// quotes from them. The keys in `names` stay whole, because masking one would hide which key is
/// meant, and reveal that the value equals it.
pub(crate) fn redact(message: &str, values: &[&str], names: &HashSet<&str>) -> String {
    let mut in_name = vec![false; message.len()];
    let runs = message.split(|c: char| !c.is_alphanumeric() && c != '_' && c != '-');
    for name in runs.filter(|run| names.contains(run)) {
        let start = name.as_ptr().addr() - message.as_ptr().addr();
        in_name[start..start + name.len()].fill(true);
    }
    let mut hidden = vec![false; message.len()];
    let mut hide = |start: usize, text: &str| {
        let span = start..start + text.len();
        if !names.contains(text) && in_name[span.clone()].contains(&false) {
            hidden[span].fill(true);
        }
    };
    let mut secret_words = HashSet::new();
    for value in values {
        if value.len() >= LONG {
            message.match_indices(value).for_each(|(start, text)| hide(start, text));
        }
        let parts = words(value).filter(|(_, word)| word.len() >= LONG || value.len() < LONG);
        secret_words.extend(parts.map(|(_, word)| word.to_lowercase()));
    }
    for (start, word) in words(message) {
        if secret_words.contains(&word.to_lowercase()) {
            hide(start, word);
        }
    }
    for quote in ['"', '\'', '`'] {
        let marks: Vec<usize> = message.match_indices(quote).map(|(at, _)| at).collect();
        for pair in marks.windows(2) {
            let quoted = &message[pair[0] + 1..pair[1]];
            if values.iter().any(|value| value.contains(quoted)) {
                hide(pair[0] + 1, quoted);
            }
        }
    }

    let mut redacted = String::new();
    for (at, c) in message.char_indices() {
        if !hidden[at] {
            redacted.push(if c.is_control() { ' ' } else { c });
        } else if at == 0 || !hidden[at - 1] {
            redacted.push_str(MASK);
        }
    }
    redacted
}

/// The alphanumeric runs of `text`, with their offsets.
fn words(text: &str) -> impl Iterator<Item = (usize, &str)> {
    let words = text.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty());
    words.map(move |word| (word.as_ptr().addr() - text.as_ptr().addr(), word))
}
