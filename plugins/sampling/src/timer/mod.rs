//! The fallback for machines that forbid perf events: each thread has a timer on its own CPU clock, whose
//! signal stores the thread's registers and stack. Such a timer expires only while its thread runs, so it
//! interrupts no sleep.

mod helpers;
mod interpose;
mod libraries;
mod signal;
mod thread;

use crate::options::{Mode, Options};
use crate::record::Record;
use rocprof_rs_plugin_api::anyhow::Context;
use rocprof_rs_plugin_api::{Absent, Component, Result, Severity, note, options};
use std::sync::OnceLock;

struct Settings {
    period: u64,
    stack_size: usize,
}

/// Set once timers may run. The interposed functions go by this, and never start the host: they are called
/// from allocators and from the dynamic linker.
static SETTINGS: OnceLock<Settings> = OnceLock::new();

pub struct Timers;

impl Component for Timers {
    const NAME: &'static str = "sampling-timer";

    fn setup() -> Result<Self> {
        let options: Options = options()?;
        if options.mode != Mode::Timer {
            return Err(Absent("timers are not in use".into()).into());
        }
        signal::install().context("cannot handle the timers' signal")?;
        libraries::begin_process(None);
        libraries::refresh();
        let settings =
            SETTINGS.get_or_init(|| Settings { period: options.period(), stack_size: options.stack_size() });
        thread::start_earlier_threads(settings).context("cannot create a CPU timer")?;
        Ok(Self)
    }

    fn forked(&self) -> Result<()> {
        libraries::begin_process(Some(std::os::unix::process::parent_id()));
        thread::restart_after_fork().context("cannot create a CPU timer")
    }

    fn shutdown(&self) -> Result<()> {
        if !signal::is_installed() {
            note(
                Severity::Warning,
                "sampling ended early in a process, where something took over the timers' signal",
            );
        }
        Ok(())
    }
}

impl Settings {
    fn record(&self) -> Record {
        Record::Start { period: self.period, stack_size: self.stack_size as u32 }
    }
}
