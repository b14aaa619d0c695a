//! For `doctor`: plays a program that compiles a kernel with the machine's ROCm, launches it, and times it with
//! HIP's events. The times that the plugin takes from the queue must agree with those.

use crate::runtime::HIP_LIBRARY;
use crate::runtime::libraries::{self, function};
use crate::work::last_kernel_ns;
use crate::{calls, queues};
use libloading::os::unix::Library;
use rocprof_rs_plugin_api::Result;
use rocprof_rs_plugin_api::anyhow::{Context, bail, ensure};
use std::ffi::{CStr, CString, c_char, c_int};
use std::mem::ManuallyDrop;
use std::ptr::null;
use std::time::Duration;

/// The emulator does not run it, but takes as many nanoseconds as its argument says. A GPU takes longer.
const SOURCE: &CStr = c"extern \"C\" __global__ void self_test_planted(unsigned long rounds) {
    for (volatile unsigned long round = 0; round < rounds; round = round + 1) {}
}";
const ROUNDS: u64 = 1_000_000;
/// On a busy machine the events often enclose a pause as well, so the comparison is repeated until this many agree.
const AGREEMENTS: usize = 3;
const MOST_ATTEMPTS: usize = 200;
const TOLERANCE: f64 = 0.1;

/// HIP must not be unloaded before the process exits.
fn open(stem: &str) -> Result<ManuallyDrop<Library>> {
    let rocm = std::env::var("ROCM_PATH").unwrap_or_else(|_| "/opt/rocm".into());
    let names = ["", ".7", ".6"].map(|version| format!("{stem}.so{version}"));
    let mut paths = names.iter().cloned().chain(names.iter().map(|name| format!("{rocm}/lib/{name}")));
    // SAFETY: loading ROCm is what this process is for.
    let library = paths.find_map(|path| unsafe { Library::new(path) }.ok());
    library
        .map(ManuallyDrop::new)
        .with_context(|| format!("{stem} was not found: set ROCM_PATH or LD_LIBRARY_PATH"))
}

macro_rules! call {
    ($library:ident.$name:ident($($argument:expr => $type:ty),*)) => {{
        let name = stringify!($name);
        // SAFETY: each use gives the function's parameter types from HIP's headers, and valid arguments.
        let status = unsafe {
            let found = function::<unsafe extern "C" fn($($type),*) -> c_int>(&$library, name);
            found.with_context(|| format!("ROCm lacks {name}"))?($($argument),*)
        };
        ensure!(status == 0, "{name} failed with error {status}");
    }};
}

/// The version of the HIP that the machine's programs find. Asking for it does not need a GPU.
pub fn hip_version() -> Result<String> {
    let (hip, mut version) = (open(HIP_LIBRARY)?, 0);
    call!(hip.hipRuntimeGetVersion(&mut version => *mut c_int));
    let path = libraries::paths_of(HIP_LIBRARY).pop().unwrap_or_default();
    let [major, minor, _] = calls::split_version(version);
    Ok(format!("HIP {major}.{minor} ({})", path.display()))
}

pub fn time_kernels() -> Result<()> {
    type Text = *const c_char;
    let (hip, compiler) = (open(HIP_LIBRARY)?, open("libhiprtc")?);
    call!(hip.hipSetDevice(0 => c_int));
    let gpu = calls::first_gpu().context("HIP started without the plugin")?;
    let target = CString::new(format!("--gpu-architecture={}", gpu.architecture))?;
    let source = SOURCE.as_ptr();

    let (mut program, mut bytes, mut module, mut kernel) = (0, 0, 0, 0);
    call!(compiler.hiprtcCreateProgram(
        &mut program => *mut u64, source => Text, null() => Text, 0 => c_int, null() => Text, null() => Text
    ));
    call!(compiler.hiprtcCompileProgram(program => u64, 1 => c_int, &target.as_ptr() => *const Text));
    call!(compiler.hiprtcGetCodeSize(program => u64, &mut bytes => *mut usize));
    let mut code = vec![0u8; bytes];
    call!(compiler.hiprtcGetCode(program => u64, code.as_mut_ptr() => *mut u8));

    call!(hip.hipModuleLoadData(&mut module => *mut u64, code.as_ptr() => *const u8));
    call!(hip.hipModuleGetFunction(&mut kernel => *mut u64, module => u64, c"self_test_planted".as_ptr() => Text));
    let ([mut start, mut stop], mut agreements, mut closest) = ([0; 2], 0, (0.0, f64::MAX));
    call!(hip.hipEventCreate(&mut start => *mut u64));
    call!(hip.hipEventCreate(&mut stop => *mut u64));
    let (arguments, mut milliseconds) = ([&ROUNDS as *const u64], 0.0);
    for _ in 0..MOST_ATTEMPTS {
        // The first keeps the GPU busy while the others are submitted, so that the events enclose nothing else.
        for event in [start, stop] {
            call!(hip.hipModuleLaunchKernel(
                kernel => u64, 1 => u32, 1 => u32, 1 => u32, 1 => u32, 1 => u32, 1 => u32, 0 => u32,
                0 => u64, arguments.as_ptr() => *const *const u64, 0 => u64
            ));
            call!(hip.hipEventRecord(event => u64, 0 => u64));
        }
        call!(hip.hipEventSynchronize(stop => u64));
        call!(hip.hipEventElapsedTime(&mut milliseconds => *mut f32, start => u64, stop => u64));
        queues::drain(Duration::from_secs(1));
        let ours =
            last_kernel_ns().context("a kernel ran, but its times could not be taken from its queue")?;
        let (ours, hips) = (ours as f64 / 1e3, f64::from(milliseconds) * 1e3);
        agreements += usize::from(difference((ours, hips)) <= TOLERANCE);
        if agreements == AGREEMENTS {
            return Ok(());
        }
        closest = std::cmp::min_by(closest, (ours, hips), |&a, &b| difference(a).total_cmp(&difference(b)));
    }
    let (ours, hips) = closest;
    bail!(
        "kernel times cannot be trusted here: at best, one took {ours:.0} µs by its queue and {hips:.0} µs by hipEventElapsedTime"
    )
}

fn difference((ours, hips): (f64, f64)) -> f64 {
    (ours / hips).ln().abs()
}
