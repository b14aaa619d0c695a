//! The period of a sequence that repeats, though perhaps not from its start, nor without exceptions.

use super::FEWEST_STEPS;
use foldhash::HashMap;

/// So many symbols, the rarest, suggest periods: the distances to so many of their next occurrences.
const ANCHORS: usize = 4;
const DISTANCES: usize = 32;
const MOST_COMPARED: usize = 1 << 15;
/// The share of symbols that may differ from those a period later.
const MOST_MISMATCH: f64 = 0.1;
/// A shorter period wins if it fits within this much as well. A model's layer, which nearly repeats, does not.
const AS_GOOD: f64 = 0.01;

/// Where the repetition starts, and its length.
pub fn find(symbols: &[u64]) -> Option<(usize, usize)> {
    // Start-up is at the beginning, and tearing down at the end.
    let middle = &symbols[symbols.len() / 4..];
    let middle = &middle[..(middle.len() - middle.len() / 16).min(MOST_COMPARED)];
    let mut places = HashMap::<u64, Vec<usize>>::default();
    middle.iter().enumerate().for_each(|(place, &symbol)| places.entry(symbol).or_default().push(place));
    let mut anchors: Vec<_> = places.into_values().filter(|places| places.len() > 1).collect();
    anchors.sort_by_key(|places| (places.len(), places[0]));
    anchors.dedup_by_key(|places| places.len());
    let distances = anchors
        .iter()
        .take(ANCHORS)
        .flat_map(|places| places[1..].iter().take(DISTANCES).map(|place| place - places[0]));
    let mut periods: Vec<_> = distances.filter(|period| period * FEWEST_STEPS <= symbols.len()).collect();
    periods.sort_unstable();
    periods.dedup();
    let mismatch = |&period: &usize| {
        let differing = middle.iter().zip(&middle[period..]).filter(|(a, b)| a != b).count();
        (period, differing as f64 / (middle.len() - period) as f64)
    };
    let fits: Vec<_> = periods.iter().map(mismatch).collect();
    let best = fits.iter().map(|fit| fit.1).fold(MOST_MISMATCH - AS_GOOD, f64::min);
    let &(period, _) = fits.iter().find(|fit| fit.1 <= best + AS_GOOD)?;
    Some((start(symbols, period)?, period))
}

/// The start of the longest stretch that repeats, or of an earlier one that repeats the same.
fn start(symbols: &[u64], period: usize) -> Option<usize> {
    let repeats: Vec<_> = symbols.iter().zip(&symbols[period..]).map(|(a, b)| a == b).collect();
    let (mut stretches, mut at) = (Vec::new(), 0);
    for stretch in repeats.chunk_by(|a, b| a == b) {
        stretches.extend((stretch[0] && stretch.len() >= period).then_some((at, stretch.len())));
        at += stretch.len();
    }
    let content =
        |at: usize| symbols[at..at + period].iter().fold(0u64, |sum, &symbol| sum.wrapping_add(symbol));
    let &(longest, _) = stretches.iter().max_by_key(|stretch| stretch.1)?;
    stretches.iter().map(|stretch| stretch.0).find(|&at| content(at) == content(longest))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn of(text: &str) -> Option<(usize, usize)> {
        find(&text.bytes().map(u64::from).collect::<Vec<_>>())
    }

    #[test]
    fn the_period_is_the_whole_model_and_not_a_layer() {
        let token = format!("e{}no", "abcad".repeat(32));
        assert_eq!(of(&format!("xxxy{}z", token.repeat(12))), Some((4, token.len())));
    }

    #[test]
    fn no_symbol_need_be_alone_in_its_period() {
        assert_eq!(of(&"aababb".repeat(9)), Some((0, 6)));
        assert_eq!(of("aaaaa"), Some((0, 1)));
    }

    #[test]
    fn a_rare_extra_kernel_is_no_longer_period() {
        assert_eq!(of(&format!("{}x", "abc".repeat(300)).repeat(5)), Some((0, 3)));
    }

    #[test]
    fn what_does_not_repeat_has_none() {
        assert_eq!(["", "a", "abab", "the quick brown fox jumps over the lazy dog"].map(of), [None; 4]);
    }
}
