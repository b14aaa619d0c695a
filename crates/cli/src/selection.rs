//! The flags that choose a part of a capture, for `report`, `export` and `diff`.

use anyhow::{Context, Result, ensure};
use rocprof_rs_host::window::parse_time;
use rocprof_rs_report::view::{Regex, Selection};
use std::ops::RangeInclusive;
use std::str::FromStr;

/// More than any machine has ranks.
const HIGHEST_NUMBER: u32 = 1 << 22;

#[derive(clap::Args, Default)]
#[command(next_help_heading = "Selection")]
pub struct SelectionFlags {
    /// Begin this long after the start of the run: seconds, or a time such as 500ms
    #[arg(long, value_name = "TIME", value_parser = parse_time, allow_negative_numbers = true)]
    from: Option<u64>,
    /// End this long after the start of the run
    #[arg(long, value_name = "TIME", value_parser = parse_time, allow_negative_numbers = true)]
    to: Option<u64>,
    /// Only the period of these steps, such as 10-12; the first is 1
    #[arg(long, alias = "step", value_name = "FIRST[-LAST]", value_parser = parse_steps, conflicts_with_all = ["from", "to"])]
    steps: Option<RangeInclusive<u64>>,
    /// Only the ranges of this name, what happens inside them and the work that they launch; * and ? match
    #[arg(long, value_name = "GLOB")]
    range: Option<String>,
    /// Only these ranks, such as 0,4-7
    #[arg(long, alias = "rank", value_name = "LIST")]
    ranks: Option<Numbers>,
    /// Only the work of these GPUs, such as 0,2
    #[arg(long, alias = "devices", value_name = "LIST")]
    device: Option<Numbers>,
    /// Only the events in whose name this regular expression is found
    #[arg(long, value_name = "REGEX")]
    regex: Option<Regex>,
    /// Keep names apart that differ only in a counter, such as "step 17" and "step 18"
    #[arg(long)]
    ungrouped: bool,
}

impl SelectionFlags {
    pub fn selection(self) -> Result<Selection> {
        let Self { from, to, steps, range, ranks, device, regex, ungrouped } = self;
        ensure!(to.is_none_or(|to| to > from.unwrap_or(0)), "--to must be later than --from");
        let [ranks, devices] = [ranks, device].map(|list| list.map(|list| list.0).unwrap_or_default());
        Ok(Selection { from, to, steps, range, ranks, devices, regex, ungrouped, ..Selection::default() })
    }
}

fn parse_steps(text: &str) -> Result<RangeInclusive<u64>> {
    let (first, last) = text.split_once('-').unwrap_or((text, text));
    let [first, last] = [first, last].map(|number| number.trim().parse::<u64>().ok());
    let (first, last) = first.zip(last).context("it is neither a number nor a range such as 10-12")?;
    ensure!(first > 0, "the first step is number 1");
    ensure!(first <= last, "the range runs backwards");
    Ok(first..=last)
}

/// A list such as `0,4-7`, in order and without repeats.
#[derive(Clone, Debug, PartialEq)]
pub struct Numbers(pub Vec<u32>);

impl FromStr for Numbers {
    type Err = anyhow::Error;

    fn from_str(list: &str) -> Result<Self> {
        let mut numbers = std::collections::BTreeSet::new();
        for item in list.split(',') {
            let number = |text: &str| {
                let number = text.trim().parse().ok();
                number.with_context(|| format!("{item:?} is neither a number nor a range such as 4-7"))
            };
            let (first, last) = item.split_once('-').unwrap_or((item, item));
            let (first, last): (u32, u32) = (number(first)?, number(last)?);
            ensure!(first <= last, "the range {item:?} runs backwards");
            ensure!(last <= HIGHEST_NUMBER, "{last} is more than {HIGHEST_NUMBER}");
            numbers.extend(first..=last);
        }
        Ok(Self(numbers.into_iter().collect()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lists_mix_numbers_and_ranges() {
        assert_eq!("9, 4-7,0,5".parse::<Numbers>().unwrap().0, [0, 4, 5, 6, 7, 9]);
    }

    #[test]
    fn a_bad_item_is_named() {
        for (list, message) in [
            ("1,,2", "\"\" is neither"),
            ("-1", "\"-1\" is neither"),
            ("7-4", "backwards"),
            ("0-99999999", "more than"),
        ] {
            assert!(list.parse::<Numbers>().unwrap_err().to_string().contains(message), "{list}");
        }
    }
}
