//! Which numbers in the names of ranges are counters. `step 17` has one, and `gemm 4096` has a size.
//!
//! Only its behaviour tells, so a sample of the capture is read before any scan.

use super::decode::Decoder;
use super::index::ChunkIndex;
use super::item::Decoded;
use super::open::Opened;
use super::text::{numbers, with_stars};
use foldhash::HashMap;
use rocprof_rs_capture::read::Capture;
use std::collections::BTreeSet;

/// So many chunks are read from the start, and so many more from all over the rest.
const SAMPLED_CHUNKS: usize = 16;
const MOST_PATTERNS: usize = 1 << 14;
/// No table could list more values than these.
const MOST_VALUES: usize = 1024;
/// A number that has had so many values, each about once, is an id.
const MANY_VALUES: usize = 8;
/// From here on, a number is an address or a time.
const HUGE: u64 = 1 << 40;

/// The numbers that are no counters. All others, and all hexadecimal ids, are left out of a group's name.
#[derive(Default)]
pub struct Counters {
    /// By a name with all numbers as `*`: a bit for each that stays.
    kept: HashMap<Box<str>, u64>,
}

/// What one number of a pattern has done.
#[derive(Default)]
struct Behaviour {
    values: BTreeSet<u64>,
    latest: u64,
    has_fallen: bool,
}

#[derive(Default)]
struct Pattern {
    numbers: Vec<Behaviour>,
    occurrences: usize,
    /// How many threads have it, and the latest of them.
    streams: usize,
    stream: Option<(usize, usize)>,
}

impl Counters {
    pub fn learn(capture: &Capture, opened: &Opened, words: &[&str]) -> Self {
        let all: Vec<&ChunkIndex> = opened.machines.iter().flatten().collect();
        let (first, rest) = all.split_at(all.len().min(SAMPLED_CHUNKS));
        let spread = rest.iter().step_by(rest.len().div_ceil(SAMPLED_CHUNKS).max(1));
        let mut sample: Vec<_> = first.iter().chain(spread).collect();
        sample.sort_by_key(|chunk| (chunk.writer, chunk.stream, chunk.chunk));
        let is_partial = sample.len() < all.len();

        let (mut patterns, mut key) = (HashMap::<Box<str>, Pattern>::default(), String::new());
        let (mut decoder, mut decoded) = (Decoder::default(), Decoded::default());
        for chunk in sample {
            let writer = &opened.writers[chunk.writer];
            // A scan reports what cannot be read.
            if decoder
                .decode(capture, writer, writer.chunk(capture, chunk), chunk.clock, &mut decoded)
                .is_err()
            {
                continue;
            }
            for item in
                decoded.items.iter().filter(|item| writer.operation(item.operation).is_named_by_program())
            {
                let name = decoded.name(writer, item).unwrap_or_else(|word| words[word as usize].into());
                if !with_stars(&name, 0, &mut key) {
                    continue;
                }
                if !patterns.contains_key(&*key) && patterns.len() < MOST_PATTERNS {
                    patterns.insert(key.as_str().into(), Pattern::default());
                }
                if let Some(pattern) = patterns.get_mut(&*key) {
                    pattern.add(&name, (chunk.writer, chunk.stream));
                }
            }
        }
        let kept = patterns.into_iter().map(|(key, pattern)| (key, pattern.kept(is_partial)));
        Self { kept: kept.filter(|&(_, kept)| kept != 0).collect() }
    }

    /// Replaces the content of `pattern` with `name`, each counter as `*`; or returns false if it has none.
    pub fn leave_out(&self, name: &str, pattern: &mut String) -> bool {
        with_stars(name, 0, pattern)
            && self.kept.get(&**pattern).is_none_or(|&kept| with_stars(name, kept, pattern))
    }
}

impl Pattern {
    fn add(&mut self, name: &str, stream: (usize, usize)) {
        let is_new_stream = self.stream.replace(stream) != Some(stream);
        self.streams += usize::from(is_new_stream);
        self.occurrences += 1;
        for (place, word) in numbers(name).take(u64::BITS as usize).enumerate() {
            self.numbers.resize_with(self.numbers.len().max(place + 1), Behaviour::default);
            let (number, value) = (&mut self.numbers[place], name[word].parse().unwrap_or(HUGE));
            number.has_fallen |= !is_new_stream && value < number.latest;
            number.latest = value;
            if number.values.len() <= MOST_VALUES {
                number.values.insert(value);
            }
        }
    }

    fn kept(&self, is_partial: bool) -> u64 {
        let in_each_stream = self.occurrences.div_ceil(self.streams);
        let counts = |number: &Behaviour| number.counts(in_each_stream, is_partial);
        let has_a_counter = self.numbers.iter().any(counts);
        // What changes along with a counter, as an operator's id does with its sequence number, is one too.
        let follows = |number: &Behaviour| has_a_counter && number.values.len() >= in_each_stream.max(2);
        let kept = self.numbers.iter().zip(0..).filter(|(number, _)| !counts(number) && !follows(number));
        kept.map(|(_, place)| 1u64 << place).sum()
    }
}

impl Behaviour {
    fn counts(&self, occurrences: usize, is_partial: bool) -> bool {
        let values: Vec<_> = self.values.iter().copied().collect();
        let (distinct, least, greatest) = (values.len(), values[0], values[values.len() - 1]);
        let seldom_repeats = occurrences <= 4 * distinct;
        if distinct > MOST_VALUES || greatest >= HUGE {
            return true;
        }
        // A sample has missed the values in between.
        if is_partial && (distinct == 1 || seldom_repeats) {
            return true;
        }
        let goes_one_by_one = greatest - least < (distinct + distinct / 4) as u64;
        let are_sizes = values.iter().all(|value| value % 16 == 0)
            || values.windows(2).all(|pair| pair[0] > 0 && pair[1] >= 2 * pair[0]);
        match distinct {
            1 => false,
            2 => goes_one_by_one && !self.has_fallen,
            _ => {
                goes_one_by_one
                    || !are_sizes && seldom_repeats && (!self.has_fallen || distinct >= MANY_VALUES)
            }
        }
    }
}
