//! A library that is opened with `RTLD_DEEPBIND` prefers its own dependencies to all that is preloaded. For the
//! plugins that ask for it, its imports are bound again as any other library's would be.

use super::tables::shielded;
use super::{HOST, loaded};
use foldhash::HashMap;
use std::ffi::CString;
use std::sync::OnceLock;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

/// The plugins' functions, each with the address that ordinary libraries get. Set by the first such `dlopen`.
static FUNCTIONS: OnceLock<HashMap<CString, usize>> = OnceLock::new();
/// How many libraries had ever been loaded at the last look.
static SEEN: AtomicU64 = AtomicU64::new(0);

/// The libraries that are loaded now, and all that ever were.
fn count_libraries() -> (u64, u64) {
    let mut counts = (0, 0);
    loaded::for_each(|library| counts = (counts.0 + 1, library.ever_loaded));
    counts
}

/// Call it before a `dlopen` with that flag.
pub fn prepare() {
    let Some(host) = HOST.get().filter(|_| FUNCTIONS.get().is_none()) else { return };
    shielded(|| {
        let mut names = Vec::new();
        loaded::for_each(|library| {
            let mut addresses = host
                .plugins
                .iter()
                .filter(|plugin| plugin.binds_deeply())
                .flat_map(|plugin| plugin.address());
            if addresses.any(|address| library.holds(address)) {
                names.extend(library.functions().into_iter().map(CString::from));
            }
        });
        let with_address =
            |name: CString| loaded::look_up(libc::RTLD_DEFAULT, &name).map(|found| (name, found as usize));
        let functions = names.into_iter().filter_map(with_address).collect();
        let _ = SEEN.compare_exchange(0, count_libraries().1, Relaxed, Relaxed);
        let _ = FUNCTIONS.set(functions);
    });
}

/// Call it from inside `dlopen`, once the new libraries are relocated and before their constructors run.
pub fn rebind_new_libraries() {
    let Some(functions) = FUNCTIONS.get() else { return };
    shielded(|| {
        let (present, ever_loaded) = count_libraries();
        let mut old = present.saturating_sub(ever_loaded - SEEN.swap(ever_loaded, Relaxed));
        loaded::for_each(|library| match old.checked_sub(1) {
            Some(fewer) => old = fewer,
            None => drop(library.rebind(|name| functions.get(name).copied())),
        });
    });
}
