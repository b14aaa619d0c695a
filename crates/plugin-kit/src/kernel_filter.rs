//! Which kernels to keep: by name, and by how often each has been launched.

use crate::demangle;
use anyhow::{Context, Result};
use regex_lite::Regex;
use std::ops::RangeInclusive;

/// What rocprofv3's `--kernel-include-regex`, `--kernel-exclude-regex` and `--kernel-iteration-range` select.
///
/// ```
/// use rocprof_rs_plugin_kit::KernelFilter;
///
/// let filter = KernelFilter::new(Some(r"^scale\(float"), None, &["[1, [5-8]]".into()]).unwrap();
/// assert!(filter.keeps_symbol(b"_Z5scalePfi") && !filter.keeps_symbol(b"_Z5scalePdi"));
/// assert!(filter.keeps_iteration(6) && !filter.keeps_iteration(2));
/// ```
#[derive(Debug)]
pub struct KernelFilter {
    include: Option<Regex>,
    exclude: Option<Regex>,
    iterations: Vec<RangeInclusive<u64>>,
}

impl KernelFilter {
    /// An empty expression is the same as none, as a script's unset variable gives it. So are no iterations.
    pub fn new(include: Option<&str>, exclude: Option<&str>, iterations: &[String]) -> Result<Self> {
        let regex = |flag, text: Option<&str>| {
            let regex = text.filter(|text| !text.is_empty()).map(Regex::new);
            regex.transpose().with_context(|| format!("{flag} is not valid"))
        };
        Ok(Self {
            include: regex("--kernel-include-regex", include)?,
            exclude: regex("--kernel-exclude-regex", exclude)?,
            iterations: parse_iterations(&iterations.join(","))?,
        })
    }

    /// Whether the expressions, which see the demangled name, select the kernel.
    pub fn keeps_symbol(&self, symbol: &[u8]) -> bool {
        if self.include.is_none() && self.exclude.is_none() {
            return true;
        }
        let name = demangle(symbol).unwrap_or_else(|| String::from_utf8_lossy(symbol).into());
        let matches = |regex: &Regex| regex.is_match(&name);
        self.include.as_ref().is_none_or(matches) && !self.exclude.as_ref().is_some_and(matches)
    }

    /// Whether iterations were given. Otherwise the plugin decides which launches it keeps.
    pub fn has_iterations(&self) -> bool {
        !self.iterations.is_empty()
    }

    /// Whether `iteration` is among those given. A kernel's first launch is 1.
    pub fn keeps_iteration(&self, iteration: u64) -> bool {
        self.iterations.iter().any(|range| range.contains(&iteration))
    }
}

/// Reads `1,3,5-8`, also in rocprofv3's spelling `[1, 3, [5 - 8]]`.
fn parse_iterations(text: &str) -> Result<Vec<RangeInclusive<u64>>> {
    let number = |text: &str| text.parse::<u64>().ok().filter(|&number| number > 0);
    let range = |term: &str| {
        let (first, last) = term.split_once('-').unwrap_or((term, term));
        Some(number(first)?..=number(last)?).filter(|range| !range.is_empty())
    };
    let tight = text.split('-').map(str::trim).collect::<Vec<_>>().join("-");
    let terms = tight.split(['[', ']', ',', ' ']).filter(|term| !term.is_empty());
    terms.map(range).collect::<Option<_>>().with_context(|| {
        format!("--kernel-iteration-range {text:?} is not a list of launches from 1, such as \"1,3,5-8\"")
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn iterations_are_read_in_every_spelling() {
        for text in ["1,3,5-8", "[1, 3, [5-8]]", "1 3 5 - 8"] {
            assert_eq!(parse_iterations(text).unwrap(), [1..=1, 3..=3, 5..=8], "{text}");
        }
        for wrong in ["0", "8-5", "-1", "1-", "x", "1-2-3"] {
            assert!(parse_iterations(wrong).is_err(), "{wrong}");
        }
    }

    #[test]
    fn an_empty_expression_leaves_nothing_out() {
        assert!(KernelFilter::new(Some(""), Some(""), &[]).unwrap().keeps_symbol(b"scale"));
    }
}
