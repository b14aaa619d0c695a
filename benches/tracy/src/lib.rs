//! A library to preload: each range is a Tracy zone with a run-time name, as `ZoneTransientN` makes.

use std::ffi::{CStr, c_char, c_int};
use std::sync::Once;
use std::time::Duration;
use tracy_client_sys as tracy;

#[unsafe(no_mangle)]
unsafe extern "C" fn roctxRangePushA(name: *const c_char) -> c_int {
    static CONNECTED: Once = Once::new();
    // SAFETY: the benchmark passes a C string, and Tracy's own constructor has started it.
    unsafe {
        // Until a server takes them, zones would only pile up in memory.
        CONNECTED.call_once(|| {
            while tracy::___tracy_connected() == 0 {
                std::thread::sleep(Duration::from_millis(5));
            }
        });
        let (none, length) = (c"".as_ptr(), CStr::from_ptr(name).count_bytes());
        let place = tracy::___tracy_alloc_srcloc_name(0, none, 0, none, 0, name, length, 0);
        tracy::___tracy_emit_zone_begin_alloc(place, 1);
    }
    0
}

#[unsafe(no_mangle)]
extern "C" fn roctxRangePop() -> c_int {
    // SAFETY: the context is plain integers. Without the feature `verify`, Tracy reads only `active`.
    unsafe {
        tracy::___tracy_emit_zone_end(tracy::___tracy_c_zone_context { active: 1, ..std::mem::zeroed() })
    };
    0
}
