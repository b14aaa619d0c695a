//! The domain `hsa_api`: a span around each call of the core and AMD extension tables.

use crate::options::Options;
use crate::runtime::Next;
use crate::runtime::table::{self, Entry, table_of};
use rocprof_rs_plugin_api::{Field, Key, Kind, Operation, guard};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

/// Every HSA function takes at most ten integers or pointers, and returns at most one. So one type serves
/// them all: a function that has fewer ignores the surplus registers and stack words.
type Function = unsafe extern "C-unwind" fn(u64, u64, u64, u64, u64, u64, u64, u64, u64, u64) -> u64;

static IS_HOOKED: AtomicBool = AtomicBool::new(false);
static NEXT: [Next<Function>; 256] = [const { Next::new() }; 256];
static OPERATIONS: OnceLock<Vec<Operation>> = OnceLock::new();

/// ROCr resets its table when it shuts down.
pub fn forget_hooks() {
    IS_HOOKED.store(false, SeqCst);
}

/// The domain is off by default, and costs nothing until it is selected. These hooks go above all our others, so
/// they see the program's calls and none of ours.
pub fn hook_if_selected() {
    let entries = table::entries();
    let define = |&Entry { name, .. }| {
        Operation::with_fields("hsa_api", name, Kind::CALL, &[Field::new(Key::new("table"), table_of(name))])
    };
    let operations = OPERATIONS.get_or_init(|| entries.iter().map(define).collect());
    if operations.iter().any(Operation::is_selected) && !IS_HOOKED.swap(true, SeqCst) {
        let left_out =
            Options::read().ok().and_then(|options| match (options.hsa_core_only, options.hsa_amd_only) {
                (true, false) => Some("amd"),
                (false, true) => Some("core"),
                _ => None,
            });
        for ((Entry { name, .. }, next), &wrapper) in entries.iter().zip(&NEXT).zip(WRAPPERS.as_flattened()) {
            if Some(table_of(name)) != left_out {
                // SAFETY: see `Function`.
                unsafe { next.hook(name, wrapper) };
            }
        }
    }
}

#[inline(never)]
unsafe fn call(index: usize, [a, b, c, d, e, f, g, h, i, j]: [u64; 10]) -> u64 {
    let open = || Some(OPERATIONS.get()?[index]).filter(Operation::is_wanted).map(|call| call.scope(&[]));
    let _span = guard(open);
    // SAFETY: the call is passed on unchanged.
    unsafe { NEXT[index].get()(a, b, c, d, e, f, g, h, i, j) }
}

#[rustfmt::skip]
unsafe extern "C-unwind" fn wrapper<const ROW: usize, const COLUMN: usize>(
    a: u64, b: u64, c: u64, d: u64, e: u64, f: u64, g: u64, h: u64, i: u64, j: u64,
) -> u64 {
    // SAFETY: as for the function that it stands in for.
    unsafe { call(ROW * 16 + COLUMN, [a, b, c, d, e, f, g, h, i, j]) }
}

macro_rules! wrappers {
    ($numbers:tt) => { wrappers!(rows $numbers columns $numbers) };
    (rows [$($row:literal)*] columns $columns:tt) => { [$(wrappers!(row $row columns $columns)),*] };
    (row $row:literal columns [$($column:literal)*]) => { [$(wrapper::<$row, $column> as Function),*] };
}

static WRAPPERS: [[Function; 16]; 16] = wrappers!([0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15]);
