//! Keeps LeakSanitizer from failing a program over memory that we keep for good.

use std::sync::OnceLock;

/// `__lsan_disable` and `__lsan_enable`, which nest and hold for the calling thread.
static SWITCHES: OnceLock<[extern "C" fn(); 2]> = OnceLock::new();

pub fn find_sanitizer() {
    // SAFETY: the names end in a null, and the sanitizers' interface gives them this type.
    let found = [c"__lsan_disable", c"__lsan_enable"].map(|name| unsafe {
        let function: Option<extern "C" fn()> =
            std::mem::transmute(libc::dlsym(libc::RTLD_DEFAULT, name.as_ptr()));
        // A failure of ours must not be what the program's first `dlerror` gives.
        libc::dlerror();
        function
    });
    if let [Some(disable), Some(enable)] = found {
        let _ = SWITCHES.set([disable, enable]);
    }
}

/// What `action` allocates is never reported. It must not unwind.
#[inline]
pub fn exempt<R>(action: impl FnOnce() -> R) -> R {
    let switches = SWITCHES.get();
    switches.inspect(|[disable, _]| disable());
    let result = action();
    switches.inspect(|[_, enable]| enable());
    result
}
