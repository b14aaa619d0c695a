//! Keeps a program's sanitizer from reporting our code, which it has not instrumented and so sees only in part:
//! memory that we keep for good looks leaked, memory that we wrote looks uninitialised, and our locks are invisible.

use super::{loaded, valgrind};
use rocprof_rs_capture::race_detectors;
use std::ffi::{CStr, c_char, c_int, c_void};
use std::sync::OnceLock;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

/// The annotations take a file and a line, which the others ignore.
type Switch = extern "C" fn(*const c_char, c_int);

/// Pairs of functions that switch checks off and on again. They nest, and hold for the calling thread.
const SWITCHES: [[&CStr; 2]; 4] = [
    [c"__lsan_disable", c"__lsan_enable"],
    [c"__msan_scoped_disable_interceptor_checks", c"__msan_scoped_enable_interceptor_checks"],
    [c"AnnotateIgnoreReadsBegin", c"AnnotateIgnoreReadsEnd"],
    [c"AnnotateIgnoreWritesBegin", c"AnnotateIgnoreWritesEnd"],
];

/// What the compiler calls by itself, also in signal handlers and while recording, where no switch is thrown.
const STRING_FUNCTIONS: [&CStr; 6] = [c"memcpy", c"memmove", c"memset", c"memcmp", c"bcmp", c"strlen"];

struct Sanitizer {
    switches: Vec<[Switch; 2]>,
    /// The C library's own [`STRING_FUNCTIONS`].
    string_functions: [usize; 6],
}

static SANITIZER: OnceLock<Sanitizer> = OnceLock::new();

/// Call it before any other code of ours.
pub fn find() {
    static HAS_LOOKED: AtomicBool = AtomicBool::new(false);
    if !HAS_LOOKED.swap(true, Relaxed) {
        valgrind::find();
        find_runtime();
        bypass_in(&raw const SANITIZER as usize);
    }
}

fn find_runtime() {
    let global = |name| loaded::look_up(libc::RTLD_DEFAULT, name);
    if global(c"__sanitizer_set_report_path").is_none() {
        return;
    }
    // SAFETY: the sanitizers' interfaces give them this type, or one without arguments.
    let switch =
        |name| global(name).map(|address| unsafe { std::mem::transmute::<*mut c_void, Switch>(address) });
    let switches = SWITCHES.iter().filter_map(|[off, on]| Some([switch(off)?, switch(on)?])).collect();
    // SAFETY: it opens nothing new.
    let libc = unsafe { libc::dlopen(c"libc.so.6".as_ptr(), libc::RTLD_LAZY | libc::RTLD_NOLOAD) };
    let string_functions =
        STRING_FUNCTIONS.map(|name| loaded::look_up(libc, name).map_or(0, |found| found as usize));
    let _ = SANITIZER.set(Sanitizer { switches, string_functions });
}

/// Rebinds the imports by which a sanitizer or valgrind would watch the library that holds `address`.
pub fn bypass_in(address: usize) {
    let string_function = |name: &CStr| {
        let index = STRING_FUNCTIONS.iter().position(|known| *known == name)?;
        Some(SANITIZER.get()?.string_functions[index]).filter(|&function| function != 0)
    };
    if SANITIZER.get().is_some() || valgrind::is_present() {
        loaded::for_each(|library| {
            if library.holds(address) {
                library.variables().for_each(|range| race_detectors::ignore(range.start, range.len()));
                library.rebind(|name| string_function(name).or_else(|| valgrind::replacement(name)));
            }
        });
    }
}

/// Nothing that `action` does is reported. It must not unwind.
#[inline]
pub fn exempt<R>(action: impl FnOnce() -> R) -> R {
    let switches = SANITIZER.get().map_or(&[][..], |sanitizer| &sanitizer.switches);
    switches.iter().for_each(|[off, _]| off(c"".as_ptr(), 0));
    let result = action();
    switches.iter().for_each(|[_, on]| on(c"".as_ptr(), 0));
    result
}
