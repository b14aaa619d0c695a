//! Checks before a run, and for `rocprof-rs doctor`.

use crate::options::Options;
use crate::runtime::devices;
use rocprof_rs_plugin_api::{Doctor, Launch, Preflight, Result, Severity};
use std::fs::File;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

pub struct Checks;

static IS_DIAGNOSING: AtomicBool = AtomicBool::new(false);

/// Asking HIP for its version starts it, and ROCr then finds this library in a process that is not profiled.
pub fn is_diagnosing() -> bool {
    IS_DIAGNOSING.load(Relaxed)
}

/// Under WSL, ROCm reaches the GPU through Windows' driver.
const WSL_DRIVER: &str = "/dev/dxg";

/// Returns the path of the driver that can be used.
pub fn open_driver() -> Result<&'static str, String> {
    let open = |path| File::options().read(true).write(true).open(path).map(|_| path);
    open("/dev/kfd").or_else(|error| open(WSL_DRIVER).map_err(|_| format!("/dev/kfd: {error}")))
}

impl Preflight for Checks {
    fn before_launch(_: &mut Launch) -> Result<()> {
        Options::read()?.kernel_filter().map(drop)
    }

    fn self_test() -> Result<()> {
        crate::self_test::time_kernels()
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
        let driver = open_driver();
        if driver == Ok(WSL_DRIVER) {
            doctor.works("found WSL's GPU driver, which does not list its GPUs");
            return Ok(());
        }
        if let Err(error) = driver {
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
