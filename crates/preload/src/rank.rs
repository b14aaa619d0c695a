//! Stands in front of `setenv`, to see a worker give itself a rank, as under `torch.multiprocessing.spawn`.
//!
//! Only then is it safe to read the environment: at any other time, another thread may be changing it.

use crate::next::Next;
use std::ffi::{CStr, c_char, c_int, c_void};

static SETENV: Next = Next::new(c"setenv");

pub fn find_next_functions() {
    SETENV.find();
}

#[unsafe(no_mangle)]
unsafe extern "C" fn setenv(name: *const c_char, value: *const c_char, replaces: c_int) -> c_int {
    type Setenv = unsafe extern "C" fn(*const c_char, *const c_char, c_int) -> c_int;
    // SAFETY: the arguments are the program's own for this function, and a name that it took is a string.
    unsafe {
        let next = std::mem::transmute::<*mut c_void, Option<Setenv>>(SETENV.find());
        let result = next.map_or(-1, |next| next(name, value, replaces));
        if result == 0 && rocprof_rs_host::rank::depends_on(CStr::from_ptr(name).to_bytes()) {
            let errno = *libc::__errno_location();
            rocprof_rs_host::update_rank();
            *libc::__errno_location() = errno;
        }
        result
    }
}
