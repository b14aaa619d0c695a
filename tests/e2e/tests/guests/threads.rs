//! Threads, stacks and memory that leave a profiler little room.

use super::*;

in_all_modes!(
    a_constructor_that_waits_for_a_thread,
    cancelled_threads,
    small_stacks,
    events_that_find_no_memory_are_counted
);

fn a_constructor_that_waits_for_a_thread(mode: Mode) {
    let library = source("waiting_constructor").roctx().shared("libpool.so").build();
    let report = unharmed(mode, 0, &[&threads(), &"open", &library]);
    assert_eq!(report.work(), 100);
    assert_eq!(report.milliseconds_in("in_pool") > 100, mode != Mode::Plain);
}

fn cancelled_threads(mode: Mode) {
    assert_eq!(unharmed(mode, 0, &[&threads(), &"cancel"]).work(), 100);
}

fn small_stacks(mode: Mode) {
    let report = unharmed(mode, 0, &[&threads(), &"small stacks"]);
    assert_eq!(report.work(), 100);
    assert_eq!(report.milliseconds_in("spin") > 0, mode != Mode::Plain);
}

fn events_that_find_no_memory_are_counted(mode: Mode) {
    let report = unharmed(mode, 0, &[&threads(), &"no memory"]);
    assert_eq!((report.work(), report.dropped()), (0, 100));
    report.assert_note(&["Cannot allocate memory"]);
}
