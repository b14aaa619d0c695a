//! Which kernels to keep: by name, and by how often each has run.

use crate::options::Options;
use regex_lite::Regex;
use rocprof_rs_plugin_api::Result;
use rocprof_rs_plugin_api::anyhow::{Context, anyhow};
use std::ops::RangeInclusive;

pub struct KernelFilter {
    include: Option<Regex>,
    exclude: Option<Regex>,
    /// Empty for all.
    iterations: Vec<RangeInclusive<u64>>,
}

impl KernelFilter {
    pub fn new(options: &Options) -> Result<Self> {
        let regex = |key: &str, text: &Option<String>| {
            text.as_deref()
                .map(Regex::new)
                .transpose()
                .map_err(|error| anyhow!("{key} cannot be used: {error}"))
        };
        let ranges = options.kernel_iteration_range.iter().flat_map(|list| list.split(','));
        Ok(Self {
            include: regex("kernel_include_regex", &options.kernel_include_regex)?,
            exclude: regex("kernel_exclude_regex", &options.kernel_exclude_regex)?,
            iterations: ranges.map(parse_range).collect::<Result<_>>()?,
        })
    }

    pub fn goes_by_name(&self) -> bool {
        self.include.is_some() || self.exclude.is_some()
    }

    pub fn keeps_name(&self, demangled: &str) -> bool {
        self.include.as_ref().is_none_or(|regex| regex.is_match(demangled))
            && !self.exclude.as_ref().is_some_and(|regex| regex.is_match(demangled))
    }

    /// A kernel's first run is iteration 1.
    pub fn keeps_iteration(&self, iteration: impl FnOnce() -> u64) -> bool {
        self.iterations.is_empty() || {
            let iteration = iteration();
            self.iterations.iter().any(|range| range.contains(&iteration))
        }
    }
}

/// `3` or `5-8`, in any number of the brackets that rocprofv3's users write around them.
fn parse_range(text: &str) -> Result<RangeInclusive<u64>> {
    let bare = text.trim_matches(['[', ']', ' ']);
    let (first, last) = bare.split_once('-').unwrap_or((bare, bare));
    let number = |text: &str| text.trim().parse::<u64>().ok().filter(|&number| number > 0);
    let range = number(first).zip(number(last)).map(|(first, last)| first..=last);
    range.filter(|range| !range.is_empty()).with_context(|| {
        format!("kernel_iteration_range {text:?} is not a number from 1 up, or a rising range such as 5-8")
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ranges_are_read_with_or_without_brackets() {
        assert_eq!(parse_range("3").unwrap(), 3..=3);
        assert_eq!(parse_range(" [5 - 8]]").unwrap(), 5..=8);
        for bad in ["", "0", "8-5", "-1", "1-", "x", "1-2-3"] {
            assert!(parse_range(bad).is_err(), "{bad:?}");
        }
    }
}
