//! Our libraries come first, however the program loads its own.

use super::*;
use e2e::Roctx;

in_all_modes!(a_library_that_is_bound_deeply);

#[test]
fn a_roctx_library_that_the_user_preloads() {
    let scratch = Scratch::new();
    let script =
        r#""$0" cancel; LD_PRELOAD=$1 "$0" cancel; LD_PRELOAD="$1 $LD_PRELOAD" sh -c '"$0" cancel' "$0""#;
    let command = run(&scratch, Mode::Plain).args(["sh", "-c", script]).arg(threads()).arg(Roctx::library());
    command.preload(Roctx::library()).succeeds();
    let report = Report::of(&scratch);
    assert_eq!((report.work(), report.notes()), (300, vec![]));
}

fn a_library_that_is_bound_deeply(mode: Mode) {
    for binding in [&["-Wl,-z,lazy"][..], &["-fno-plt", "-Wl,-z,now"]] {
        let library = source("waiting_constructor").roctx().flags(binding).shared("libpool.so").build();
        let report = unharmed(mode, 0, &[&threads(), &"open deeply", &library]);
        assert_eq!(report.work(), 100, "{binding:?}");
        assert_eq!(report.milliseconds_in("in_pool") > 100, mode != Mode::Plain);
    }
}

#[test]
fn a_namespace_of_the_loader_is_named() {
    let report = unharmed(Mode::Plain, 0, &[&threads(), &"open apart", &Roctx::library()]);
    assert_eq!(report.obstacles(), ["threads 1 dlmopen"]);
    report.assert_note(&["Traced only in part: threads", "dlmopen"]);
}
