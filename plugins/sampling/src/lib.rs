//! Samples CPU call stacks, and the metrics of processes and GPUs.
//!
//! Stacks come from [`perf`] events, which the launcher unwinds as they arrive, or else from [`timer`]s in
//! the program, which store copies of the stack. Both leave raw [`record`]s, and [`resolve`] gives them symbols.

#[cfg(not(all(target_os = "linux", target_arch = "x86_64")))]
compile_error!("sampling needs Linux on x86-64");

mod binary;
mod metrics;
mod options;
mod perf;
mod preflight;
mod procfs;
mod record;
mod resolve;
mod shadow;
mod tables;
mod timer;
mod unwind;
mod worker;

rocprof_rs_plugin_api::export_plugin!(
    "plugin.toml",
    preflight: preflight::Checks,
    component: perf::Sampler,
    component: timer::Timers,
    component: metrics::Poller,
    resolver: resolve::Stacks,
);
