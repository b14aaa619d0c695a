//! An emulated AMD GPU underneath the unmodified ROCr and HIP runtimes. Use it with `LD_PRELOAD`.
//!
//! Only the kernel's side is emulated: the KFD topology in sysfs, `/dev/kfd`, the DRM render nodes and a
//! few libdrm calls. One thread plays command processor. GPU code never runs: a dispatch takes a planted
//! time, except that the runtimes' own copy and fill kernels are carried out, so copies move real bytes.
//!
//! The runtime is trusted as the real driver's hardware trusts it: addresses in packets are not checked.
//! `settings.rs` lists the environment variables.

mod aql;
mod blit;
mod clock;
mod dispatch_log;
mod doorbell;
mod driver;
mod events;
mod interpose;
mod kernels;
mod kfd;
mod libdrm;
mod memory;
mod processor;
mod sdma;
mod settings;
mod topology;

/// CPU time of the emulated hardware, for benchmarks to subtract from the process's.
#[unsafe(no_mangle)]
pub extern "C" fn fake_gpu_cpu_ns() -> u64 {
    driver::driver().processor.cpu_ns()
}
