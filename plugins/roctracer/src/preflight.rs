//! Checks before a run, and for `rocprof-rs doctor`.

use crate::kernel_filter::KernelFilter;
use crate::{Options, devices};
use rocprof_rs_plugin_api::{Doctor, Launch, Preflight, Result, Severity};
use std::fs::File;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

pub struct Checks;

static IS_DIAGNOSING: AtomicBool = AtomicBool::new(false);

/// Asking HIP for its version starts it, and ROCr then finds this library in a process that is not profiled.
pub fn is_diagnosing() -> bool {
    IS_DIAGNOSING.load(Relaxed)
}

pub fn open_driver() -> Result<File, String> {
    File::options().read(true).write(true).open("/dev/kfd").map_err(|error| format!("/dev/kfd: {error}"))
}

impl Preflight for Checks {
    fn before_launch(_: &mut Launch) -> Result<()> {
        KernelFilter::new(&Options::read()?).map(drop)
    }

    fn self_test() -> Result<()> {
        crate::self_test::launch_one_kernel()
    }

    fn diagnose(doctor: &mut Doctor) -> Result<()> {
        IS_DIAGNOSING.store(true, Relaxed);
        match crate::self_test::hip_version() {
            Ok(version) => doctor.works(format!("found {version}")),
            Err(error) => doctor.problem(
                Severity::Warning,
                format!("{error:#}"),
                "Install ROCm 6 or later. A program that brings its own, as PyTorch does, is traced all the same.",
            ),
        }
        if let Err(error) = open_driver() {
            doctor.problem(
                Severity::Error,
                format!("no AMD GPU can be used ({error})"),
                "Load the amdgpu driver and join the group that owns /dev/kfd (render or video). A container \
                 needs --device /dev/kfd --device /dev/dri. ROCTx ranges and sampling work without a GPU.",
            );
            return Ok(());
        }
        let nodes = devices::topology();
        let gpus = nodes.iter().filter(|node| node.get("simd_count").is_some_and(|&simds| simds > 0));
        match gpus.count() {
            0 => doctor.problem(
                Severity::Error,
                "the driver lists no GPU",
                "Check access to /dev/dri/renderD*.",
            ),
            count => doctor.works(format!("the driver lists {count} GPU(s)")),
        }
        if std::env::var_os("HSA_TOOLS_ROCPROFILER_V1_TOOLS").is_some_and(|value| value != "1") {
            doctor.problem(
                Severity::Warning,
                "HSA_TOOLS_ROCPROFILER_V1_TOOLS hides programs that use rocprofiler-sdk, such as PyTorch",
                "Unset it.",
            );
        }
        Ok(())
    }
}
