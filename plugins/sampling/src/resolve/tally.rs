//! What the user should know about the samples.

use rocprof_rs_plugin_api::{Severity, note};
use std::path::Path;

/// Less CPU time than this says little about a rate or a share.
const LEAST_TELLING: u64 = 50_000_000;
const MOST_NAMED_BINARIES: usize = 5;

#[derive(Default)]
pub struct Tally {
    samples: u64,
    nanoseconds: u64,
    truncated_nanoseconds: u64,
    /// Of timers' samples whose innermost code has no name.
    pub unknown_nanoseconds: u64,
    pub lost: u64,
    pub unusable: u64,
    pub was_throttled: bool,
    pub was_cramped: bool,
    /// The period that timers were asked for, if they took the samples.
    pub timer_period: Option<u64>,
}

impl Tally {
    pub fn count(&mut self, nanoseconds: u64, is_truncated: bool) {
        self.samples += 1;
        self.nanoseconds = self.nanoseconds.saturating_add(nanoseconds);
        if is_truncated {
            self.truncated_nanoseconds = self.truncated_nanoseconds.saturating_add(nanoseconds);
        }
    }

    pub fn report(&self, missing_binaries: &[&Path], can_come_back: bool) {
        let warn = |text: String| note(Severity::Warning, &text);
        if self.lost > 0 {
            warn(format!(
                "{} of {} samples were lost, as the launcher did not keep up: lower the frequency, or raise `ulimit -l`",
                self.lost,
                self.lost.saturating_add(self.samples)
            ));
        }
        if self.unusable > 0 {
            warn(format!(
                "{} records of samples were lost, as the capture is damaged or incomplete",
                self.unusable
            ));
        }
        if self.was_throttled {
            warn("the kernel held the frequency down (kernel.perf_event_max_sample_rate), so CPU times are too low".into());
        }
        if self.was_cramped {
            warn("some threads were not sampled: timers need an alternate signal stack to have 8 KiB".into());
        }
        if !missing_binaries.is_empty() {
            let named =
                missing_binaries.iter().take(MOST_NAMED_BINARIES).map(|path| path.display().to_string());
            let more = if missing_binaries.len() > MOST_NAMED_BINARIES { " and more" } else { "" };
            let named = named.collect::<Vec<_>>().join(", ");
            let advice =
                if can_come_back { "; put them back, and the next report has the symbols" } else { "" };
            warn(format!(
                "these files have changed or gone since they ran, so stacks lack their symbols: {named}{more}{advice}"
            ));
        }
        if self.nanoseconds < LEAST_TELLING {
            return;
        }
        let truncated = 100.0 * self.truncated_nanoseconds as f64 / self.nanoseconds as f64;
        if truncated > 5.0 {
            warn(format!(
                "{truncated:.0}% of the stacks are [truncated]: they are deeper than \
                 plugins.sampling.stack_size, or pass through code without unwind tables"
            ));
        }
        let unknown = 100.0 * self.unknown_nanoseconds as f64 / self.nanoseconds as f64;
        if unknown > 5.0 {
            warn(format!(
                "{unknown:.0}% of the samples are in [unknown] code: it is generated and has no perf map, or \
                 lies in a library that timers did not notice"
            ));
        }
        if let Some(period) = self.timer_period {
            let asked = 1e9 / period as f64;
            let real = two_digits(self.samples as f64 * 1e9 / self.nanoseconds as f64);
            if real < asked * 0.95 {
                let text = format!(
                    "CPU timers sampled at about {real:.0} Hz, not {asked:.0} Hz, as they follow the kernel's tick; \
                     each sample is weighted by the time that it stands for"
                );
                note(Severity::Info, &text);
            }
        }
    }
}

/// Rounded so that the ranks of a job say the same, which is then shown once.
fn two_digits(number: f64) -> f64 {
    let unit = 10f64.powi(number.log10().floor() as i32 - 1);
    (number / unit).round() * unit
}
