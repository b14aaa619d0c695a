//! Chooses between perf events and timers.

use crate::metrics::gpu::{Card, PATIENCE};
use crate::options::{Mode, Options};
use crate::perf;
use rocprof_rs_plugin_api::anyhow::{anyhow, bail};
use rocprof_rs_plugin_api::{Doctor, Launch, Preflight, Result, Severity, options};
use std::path::Path;
use std::sync::{OnceLock, mpsc};

const HOW_TO_ALLOW: &str = "allow perf_event_open with `sysctl kernel.perf_event_paranoid=2`, and in a \
    container with `--cap-add PERFMON`";

/// What to tell the user about the choice, once there is a capture to hold it.
pub static FALLBACK_NOTE: OnceLock<String> = OnceLock::new();

pub struct Checks;

impl Preflight for Checks {
    fn before_launch(launch: &mut Launch) -> Result<()> {
        let options: Options = options()?;
        // A container may lack the usual one.
        if options.sysfs != Path::new("/sys") && !options.sysfs.is_dir() {
            bail!("plugins.sampling.sysfs: {} is not a folder", options.sysfs.display());
        }
        launch.set_option("launcher_boot_offset", crate::procfs::boot_offset());
        if matches!(options.mode, Mode::Auto | Mode::Perf) {
            let reserved = if launch.request().has_launcher {
                perf::reserve(&options)
            } else {
                Err(anyhow!("they need `rocprof-rs run`"))
            };
            match reserved {
                Ok(()) => launch.set_option("mode", "perf"),
                Err(why) if options.mode == Mode::Perf => {
                    bail!(
                        "cannot use perf events: {why:#}. Set plugins.sampling.mode=auto, or {HOW_TO_ALLOW}"
                    )
                }
                Err(why) => {
                    let _ = FALLBACK_NOTE.set(format!(
                        "stacks were sampled by CPU timers inside the program, for lack of perf events: {why:#}"
                    ));
                    launch.set_option("mode", "timer");
                    return Ok(());
                }
            }
        }
        if options.mode != Mode::Timer {
            launch.stay_out_of_program();
        }
        Ok(())
    }

    fn diagnose(doctor: &mut Doctor) -> Result<()> {
        let options: Options = options()?;
        match perf::Reservation::new(&options) {
            Ok(reservation) if reservation.samples_kernel() => doctor.works("perf events can sample stacks"),
            Ok(_) => doctor.works("perf events can sample stacks, but not while a thread is in the kernel"),
            Err(why) => doctor.problem(
                Severity::Warning,
                format!("stacks will be sampled by CPU timers, at the kernel's tick rate: {why:#}"),
                format!("For more samples, {HOW_TO_ALLOW}"),
            ),
        }
        for card in Card::all(&options.sysfs) {
            let ((sender, answer), copy) = (mpsc::channel(), card.clone());
            let count = move || copy.sensors().iter().filter_map(|sensor| sensor.read()).count();
            std::thread::Builder::new().spawn(move || sender.send(count()))?;
            let Ok(readable) = answer.recv_timeout(PATIENCE) else {
                doctor.problem(
                    Severity::Warning,
                    format!("a sensor of the GPU of node {} does not answer", card.node()),
                    "The GPU may hang: see `dmesg`",
                );
                continue;
            };
            if readable > 0 {
                doctor.works(format!("the GPU of node {} has {readable} readable sensors", card.node()));
            } else {
                doctor.problem(
                    Severity::Warning,
                    format!("the GPU of node {} has no readable sensor", card.node()),
                    format!("It may be suspended. Otherwise, make {} readable", card.folder.display()),
                );
            }
        }
        Ok(())
    }
}
