//! Which launches are traced.

use std::collections::HashMap;
use std::ops::RangeInclusive;
use std::sync::{Mutex, PoisonError};

use anyhow::{Context, Result, ensure};
use regex::Regex;

use crate::code::demangle;
use crate::options::Options;

pub struct Selection {
    include: Option<Regex>,
    exclude: Option<Regex>,
    iterations: Vec<RangeInclusive<u64>>,
    /// By kernel id: how often each kernel that the expressions select has been launched.
    launches: Mutex<HashMap<u64, u64>>,
}

impl Selection {
    pub fn new(options: &Options) -> Result<Self> {
        let regex = |flag, text: &Option<String>| {
            text.as_deref()
                .filter(|text| !text.is_empty())
                .map(Regex::new)
                .transpose()
                .with_context(|| format!("{flag} is not valid"))
        };
        let range = &options.kernel_iteration_range.join(",");
        Ok(Self {
            include: regex("--kernel-include-regex", &options.kernel_include_regex)?,
            exclude: regex("--kernel-exclude-regex", &options.kernel_exclude_regex)?,
            iterations: iterations(range).with_context(|| {
                format!(
                    "--kernel-iteration-range {range:?} is not a list of launches from 1, such as \"1,3,5-8\""
                )
            })?,
            launches: Mutex::default(),
        })
    }

    pub fn add_kernel(&self, id: u64, symbol: &str) {
        let name = demangle(symbol.strip_suffix(".kd").unwrap_or(symbol));
        let matches = |regex: &Regex| regex.is_match(&name);
        if self.include.as_ref().is_none_or(matches) && !self.exclude.as_ref().is_some_and(matches) {
            self.launches.lock().unwrap_or_else(PoisonError::into_inner).entry(id).or_insert(0);
        }
    }

    /// Whether the expressions select the kernel.
    pub fn has(&self, kernel: u64) -> bool {
        self.launches.lock().unwrap_or_else(PoisonError::into_inner).contains_key(&kernel)
    }

    /// Counts a launch, and says whether to trace it.
    pub fn launch(&self, kernel: u64) -> bool {
        self.launches.lock().unwrap_or_else(PoisonError::into_inner).get_mut(&kernel).is_some_and(|count| {
            *count += 1;
            self.iterations.iter().any(|range| range.contains(count))
        })
    }
}

/// Reads `1,3,5-8`, also in rocprofv3's spelling `[1, 3, [5-8]]`. Nothing means the first launch.
fn iterations(text: &str) -> Result<Vec<RangeInclusive<u64>>> {
    let range = |term: &str| {
        let (first, last) = term.split_once('-').unwrap_or((term, term));
        let range = first.parse()?..=last.parse()?;
        ensure!(*range.start() > 0 && !range.is_empty(), "{term} selects no launch or includes 0");
        Ok(range)
    };
    let terms = text.split(['[', ']', ',', ' ']).filter(|term| !term.is_empty());
    let ranges: Vec<_> = terms.map(range).collect::<Result<_>>()?;
    Ok(if ranges.is_empty() { vec![1..=1] } else { ranges })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ranges_are_read_in_both_spellings() {
        assert_eq!(iterations("[1, 3, [5-8]]").unwrap(), [1..=1, 3..=3, 5..=8]);
        assert_eq!(iterations("2,4-5").unwrap(), [2..=2, 4..=5]);
        assert_eq!(iterations("").unwrap(), [1..=1]);
        for wrong in ["0", "5-2", "a", "1-2-3"] {
            assert!(iterations(wrong).is_err(), "{wrong}");
        }
    }
}
