//! Reads the times of finished work from its signal.

use crate::runtime::devices::Device;
use crate::runtime::{Functions, SUCCESS, Signal};
use crate::work::Times;
use crate::work::operations::Untimed;

/// The times of a packet. `stale_end` is what the signal held before it.
///
/// # Safety
/// The signal must be alive.
#[inline]
pub unsafe fn of_packet(
    hsa: &Functions,
    gpu: &Device,
    signal: Signal,
    stale_end: u64,
) -> Result<Times, Untimed> {
    let mut times = [0; 2];
    // SAFETY: the caller's promise.
    unsafe {
        // ROCr would turn ticks that the GPU did not write into a time all the same.
        let [begin, end] = signal.ticks();
        if begin == 0 || end < begin || end == stale_end {
            return Err(Untimed::ImpossibleTimes);
        }
        let status = (hsa.amd_profiling_get_dispatch_time)(gpu.agent(), signal, &mut times);
        if status == SUCCESS { Ok(times) } else { Err(Untimed::UnusableSignal) }
    }
}

/// The times of a copy by a DMA engine.
///
/// # Safety
/// The signal must be alive.
pub unsafe fn of_copy(hsa: &Functions, signal: Signal) -> Result<Times, Untimed> {
    let mut times = [0; 2];
    // SAFETY: the caller's promise.
    match unsafe { (hsa.amd_profiling_get_async_copy_time)(signal, &mut times) } {
        // Ticks that the engine did not write come out as one and the same time.
        SUCCESS if times[0] == times[1] => Err(Untimed::ImpossibleTimes),
        SUCCESS => Ok(times),
        _ => Err(Untimed::UnusableSignal),
    }
}
