//! "Did you mean", for every message that suggests a name.

/// The one of `known` that `written` is most likely a misspelling of, if any is close enough.
///
/// Letter case and separators do not count, and about one character in three may be wrong.
pub fn nearest<'a>(written: &str, known: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let written = fold(written);
    let length = written.chars().count();
    let scored = known.into_iter().filter_map(|name| {
        let folded = fold(name);
        let known_length = folded.chars().count();
        let allowed = (length.max(known_length) / 3).max(1);
        // The lengths first, so that a huge `written` costs nothing.
        (length.abs_diff(known_length) <= allowed)
            .then(|| (strsim::osa_distance(&written, &folded), name))
            .filter(|&(distance, _)| distance <= allowed)
    });
    scored.min().map(|(_, name)| name)
}

/// A name without its letter case and separators.
pub fn fold(name: &str) -> String {
    name.chars().filter(|c| c.is_alphanumeric()).flat_map(char::to_lowercase).collect()
}
