//! The hint that follows an unknown name.

/// The candidate that `unknown` is most likely a misspelling of.
pub fn closest(unknown: &str, candidates: impl IntoIterator<Item = impl AsRef<str>>) -> Option<String> {
    // Comparing takes time in proportion to the length, and no name is this long.
    let unknown = Some(unknown).filter(|name| name.len() < 200)?.to_lowercase();
    let scored = candidates.into_iter().map(|name| {
        let lower = name.as_ref().to_lowercase();
        let score = strsim::normalized_damerau_levenshtein(&unknown, &lower);
        let is_shortened = unknown.len() >= 3 && lower.starts_with(&unknown);
        (if is_shortened { score.max(0.6) } else { score }, name)
    });
    let best = scored.filter(|(score, _)| *score >= 0.6).max_by(|a, b| a.0.total_cmp(&b.0));
    best.map(|(_, name)| name.as_ref().to_owned())
}

/// `; did you mean "x"?`, or nothing.
pub fn did_you_mean(unknown: &str, candidates: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    closest(unknown, candidates).map(|name| format!("; did you mean {name:?}?")).unwrap_or_default()
}

/// A suggestion, or else all the candidates.
pub fn hint(unknown: &str, candidates: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    let names: Vec<_> = candidates.into_iter().map(|name| name.as_ref().to_owned()).collect();
    match did_you_mean(unknown, &names) {
        none if none.is_empty() && !names.is_empty() => format!("; choose from {}", names.join(", ")),
        suggestion => suggestion,
    }
}
