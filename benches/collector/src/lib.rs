//! Takes the place of the `roctx` plugin, so that the same program times both.

use rocprof_rs_plugin_api::{Component, Kind, Operation, Registered, Result, export_plugin};
use std::ffi::{CStr, c_char, c_int};

struct Ranges(Operation);

impl Component for Ranges {
    const NAME: &str = "third-party";

    fn setup() -> Result<Self> {
        Ok(Self(Operation::new("ranges", "range", Kind::RANGE)))
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn roctxRangePushA(name: *const c_char) -> c_int {
    // SAFETY: the benchmark passes a C string.
    Ranges::with(|ranges| ranges.0.push(unsafe { CStr::from_ptr(name) }.to_bytes()) as c_int).unwrap_or(0)
}

#[unsafe(no_mangle)]
extern "C" fn roctxRangePop() -> c_int {
    Ranges::with(|ranges| ranges.0.pop()).flatten().map_or(-1, |level| level as c_int)
}

export_plugin!("plugin.toml", component: Ranges);
