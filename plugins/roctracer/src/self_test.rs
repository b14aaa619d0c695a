//! For `doctor`: plays a program that compiles a kernel with the machine's ROCm and launches it.

use crate::libraries::function;
use libloading::os::unix::Library;
use rocprof_rs_plugin_api::Result;
use rocprof_rs_plugin_api::anyhow::{Context, ensure};
use std::ffi::{CString, c_char, c_int};
use std::mem::ManuallyDrop;
use std::ptr::null;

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
    let (hip, mut version) = (open("libamdhip64")?, 0);
    call!(hip.hipRuntimeGetVersion(&mut version => *mut c_int));
    let path = crate::libraries::paths_of(crate::hip::LIBRARY).pop().unwrap_or_default();
    Ok(format!("HIP {}.{} ({})", version / 10_000_000, version / 100_000 % 100, path.display()))
}

pub fn launch_one_kernel() -> Result<()> {
    type Text = *const c_char;
    let (hip, compiler) = (open("libamdhip64")?, open("libhiprtc")?);
    call!(hip.hipSetDevice(0 => c_int));
    let gpu = crate::hip::first_gpu().context("HIP started without the plugin")?;
    let target = CString::new(format!("--gpu-architecture={}", gpu.architecture))?;
    let source = c"extern \"C\" __global__ void self_test() {}".as_ptr();

    let (mut program, mut bytes, mut module, mut kernel) = (0, 0, 0, 0);
    call!(compiler.hiprtcCreateProgram(
        &mut program => *mut u64, source => Text, null() => Text, 0 => c_int, null() => Text, null() => Text
    ));
    call!(compiler.hiprtcCompileProgram(program => u64, 1 => c_int, &target.as_ptr() => *const Text));
    call!(compiler.hiprtcGetCodeSize(program => u64, &mut bytes => *mut usize));
    let mut code = vec![0u8; bytes];
    call!(compiler.hiprtcGetCode(program => u64, code.as_mut_ptr() => *mut u8));

    call!(hip.hipModuleLoadData(&mut module => *mut u64, code.as_ptr() => *const u8));
    call!(hip.hipModuleGetFunction(&mut kernel => *mut u64, module => u64, c"self_test".as_ptr() => Text));
    call!(hip.hipModuleLaunchKernel(
        kernel => u64, 1 => u32, 1 => u32, 1 => u32, 1 => u32, 1 => u32, 1 => u32, 0 => u32,
        0 => u64, 0 => u64, 0 => u64
    ));
    call!(hip.hipDeviceSynchronize());
    Ok(())
}
