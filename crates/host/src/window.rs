//! Time windows, as the user writes them.

use anyhow::{Context, Result, anyhow, bail, ensure};
use serde::{Deserialize, Serialize};
use std::fmt;
use std::str::FromStr;
use std::time::Duration;

/// Longer than any run, and short enough that sums of nanoseconds cannot overflow.
const LONGEST_TIME: Duration = Duration::from_secs(10 * 365 * 86_400);
/// Faster switching could not keep its edges, and would only fill the capture with them.
const SHORTEST_PERIOD: u64 = 100_000;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Window {
    Clock(ClockWindow),
    Range(RangeWindow),
}

/// A delay and then a time of recording, in nanoseconds, repeated.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct ClockWindow {
    pub delay: u64,
    /// `None` is until exit.
    pub duration: Option<u64>,
    /// 0 is for ever.
    pub repeat: u64,
    pub clock: Clock,
}

/// Recording during some of the ranges whose name matches a glob.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RangeWindow {
    pub pattern: String,
    pub skip: u64,
    /// `None` is all that follow.
    pub count: Option<u64>,
}

/// A `clockid_t` that windows can follow.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Clock(i32);

const CLOCKS: [(&str, &str, i32); 7] = [
    ("realtime", "CLOCK_REALTIME", libc::CLOCK_REALTIME),
    ("monotonic", "CLOCK_MONOTONIC", libc::CLOCK_MONOTONIC),
    ("cputime", "CLOCK_PROCESS_CPUTIME_ID", libc::CLOCK_PROCESS_CPUTIME_ID),
    ("monotonic_raw", "CLOCK_MONOTONIC_RAW", libc::CLOCK_MONOTONIC_RAW),
    ("realtime_coarse", "CLOCK_REALTIME_COARSE", libc::CLOCK_REALTIME_COARSE),
    ("monotonic_coarse", "CLOCK_MONOTONIC_COARSE", libc::CLOCK_MONOTONIC_COARSE),
    ("boottime", "CLOCK_BOOTTIME", libc::CLOCK_BOOTTIME),
];

impl Clock {
    pub fn id(self) -> i32 {
        self.0
    }

    /// Whether each process has a clock of its own.
    pub fn is_per_process(self) -> bool {
        self.0 == libc::CLOCK_PROCESS_CPUTIME_ID
    }

    pub fn all() -> impl Iterator<Item = Self> {
        CLOCKS.iter().map(|clock| Self(clock.2))
    }

    pub fn names() -> impl Iterator<Item = &'static str> {
        CLOCKS.iter().map(|clock| clock.0)
    }
}

impl Default for Clock {
    /// Unlike the time of day, it never jumps.
    fn default() -> Self {
        Self(libc::CLOCK_MONOTONIC)
    }
}

impl fmt::Display for Clock {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(CLOCKS.iter().find(|clock| clock.2 == self.0).map_or("unknown", |clock| clock.0))
    }
}

impl FromStr for Clock {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Self> {
        let lower = text.trim().to_lowercase();
        let bare = lower.strip_prefix("clock_").unwrap_or(&lower);
        let is_meant = |&&(name, constant, id): &&(&str, &str, i32)| {
            bare == name || constant["CLOCK_".len()..].eq_ignore_ascii_case(bare) || bare.parse() == Ok(id)
        };
        CLOCKS.iter().find(is_meant).map(|clock| Self(clock.2)).ok_or_else(|| {
            let choices = CLOCKS.map(|(name, _, id)| format!("{name} ({id})")).join(", ");
            anyhow!("{text:?} is not a clock; choose from {choices}")
        })
    }
}

/// Nanoseconds, from a number of seconds or a time with a unit.
pub fn parse_time(text: &str) -> Result<u64> {
    let text = text.trim();
    ensure!(!text.starts_with('-'), "{text:?} is negative");
    let time = match text.parse::<f64>() {
        Ok(seconds) => Duration::try_from_secs_f64(seconds).ok(),
        Err(_) => humantime::parse_duration(text).ok(),
    };
    let time =
        time.with_context(|| format!("{text:?} is not a time; write seconds, or a unit as in 500ms"))?;
    ensure!(time <= LONGEST_TIME, "{text:?} is more than ten years");
    Ok(time.as_nanos() as u64)
}

fn parse_count(text: &str) -> Result<u64> {
    text.trim().parse().map_err(|_| anyhow!("{text:?} is not a whole number from 0 up"))
}

fn field<T>(name: &str, text: Option<&str>, parse: impl Fn(&str) -> Result<T>) -> Result<Option<T>> {
    match text {
        Some(text) if text.trim().is_empty() => bail!("the {name} is empty"),
        Some(text) => parse(text).map(Some).map_err(|error| anyhow!("the {name} {error}")),
        None => Ok(None),
    }
}

impl ClockWindow {
    /// From the fields of `-P` or of a `[[window]]` table.
    pub fn from_fields(
        delay: Option<&str>,
        duration: Option<&str>,
        repeat: Option<&str>,
        clock: Option<&str>,
    ) -> Result<Self> {
        let window = Self {
            delay: field("delay", delay, parse_time)?.unwrap_or(0),
            duration: field("duration", duration, parse_time)?,
            repeat: field("repeat", repeat, parse_count)?.unwrap_or(1),
            clock: field("clock", clock, str::parse)?.unwrap_or_default(),
        };
        match window.duration {
            Some(0) => bail!("the duration is 0, which records nothing; leave it out to record until exit"),
            Some(duration) if window.repeat != 1 && window.delay + duration < SHORTEST_PERIOD => {
                bail!("the delay and duration of a repeated window must add up to 100us or more")
            }
            None if window.repeat != 1 => bail!("the repeat needs a duration"),
            _ => Ok(window),
        }
    }
}

impl FromStr for ClockWindow {
    type Err = anyhow::Error;

    /// `DELAY[:DURATION[:REPEAT[:CLOCK]]]`
    fn from_str(spec: &str) -> Result<Self> {
        let mut fields = spec.split(':');
        let window = Self::from_fields(fields.next(), fields.next(), fields.next(), fields.next())?;
        match fields.next() {
            Some(surplus) => {
                bail!("the field {surplus:?} is surplus; the form is DELAY[:DURATION[:REPEAT[:CLOCK]]]")
            }
            None => Ok(window),
        }
    }
}

impl RangeWindow {
    /// From the fields of a `[[window]]` table, or of the flags for it.
    pub fn from_fields(pattern: &str, skip: Option<&str>, count: Option<&str>) -> Result<Self> {
        ensure!(!pattern.is_empty(), "the range is empty");
        let skip = field("skip", skip, parse_count)?.unwrap_or(0);
        let count = field("count", count, parse_count)?;
        ensure!(
            count != Some(0),
            "the count is 0, which records nothing; leave it out to record all that follow"
        );
        Ok(Self { pattern: pattern.to_owned(), skip, count })
    }
}

/// Refuses windows that could never run as written. Clock windows follow one another.
pub fn check(windows: &[Window]) -> Result<()> {
    let clocked: Vec<_> = clock_windows(windows).collect();
    for (position, window) in clocked.iter().enumerate().rev().skip(1) {
        let ends = window.duration.is_some() && window.repeat != 0;
        ensure!(ends, "window {} lasts until exit, so the one after it would never begin", position + 1);
    }
    ensure!(
        windows.len() - clocked.len() <= MOST_RANGE_WINDOWS,
        "more than {MOST_RANGE_WINDOWS} windows follow ranges"
    );
    Ok(())
}

pub(crate) const MOST_RANGE_WINDOWS: usize = 8;

pub(crate) fn clock_windows(windows: &[Window]) -> impl Iterator<Item = &ClockWindow> {
    windows.iter().filter_map(|window| match window {
        Window::Clock(window) => Some(window),
        Window::Range(_) => None,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn refusal(spec: &str) -> String {
        spec.parse::<ClockWindow>().unwrap_err().to_string()
    }

    #[test]
    fn a_delay_alone_lasts_until_exit() {
        let expected =
            ClockWindow { delay: 2_500_000_000, duration: None, repeat: 1, clock: Clock::default() };
        assert_eq!("2.5".parse::<ClockWindow>().unwrap(), expected);
    }

    #[test]
    fn units_count() {
        let window: ClockWindow = "10ms:1.5s:0:cputime".parse().unwrap();
        assert_eq!((window.delay, window.duration, window.repeat), (10_000_000, Some(1_500_000_000), 0));
        assert!(window.clock.is_per_process());
    }

    #[test]
    fn every_clock_has_three_spellings() {
        for (name, constant, id) in CLOCKS {
            for text in [name, constant, &id.to_string(), &format!("Clock_{name}")] {
                assert_eq!(text.parse::<Clock>().unwrap().id(), id, "{text}");
            }
        }
        assert!(refusal("1:1:1:3").contains("boottime (7)"));
    }

    #[test]
    fn bad_fields_are_named() {
        for (spec, message) in [
            (":5", "the delay is empty"),
            ("1::3", "the duration is empty"),
            ("1:2:", "the repeat is empty"),
            ("-1", "the delay \"-1\" is negative"),
            ("nan", "the delay \"nan\" is not a time"),
            ("1:soon", "the duration \"soon\" is not a time"),
            ("1:2,3:4", "the duration \"2,3\" is not a time"),
            ("1:2:often", "the repeat \"often\" is not a whole number"),
            ("1:2:-1", "the repeat \"-1\" is not a whole number"),
            ("1:2:3:realtime:5", "the field \"5\" is surplus"),
            ("0:0:0", "the duration is 0"),
            ("0:1ns:0", "must add up to 100us"),
            ("1e300", "is not a time"),
        ] {
            assert!(refusal(spec).contains(message), "{spec}: {}", refusal(spec));
        }
    }

    #[test]
    fn nothing_may_follow_an_endless_window() {
        let windows = |specs: &[&str]| {
            specs.iter().map(|spec| Window::Clock(spec.parse().unwrap())).collect::<Vec<_>>()
        };
        assert!(check(&windows(&["1:1:2", "3"])).is_ok());
        assert!(check(&windows(&["1:1:0", "3"])).unwrap_err().to_string().starts_with("window 1 lasts"));
    }
}
