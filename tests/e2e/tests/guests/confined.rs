//! Programs that install a seccomp filter once they have started.

use super::*;

in_all_modes!(
    no_range_is_lost,
    whichever_call_is_forbidden,
    a_forked_child_counts_what_it_drops,
    a_program_that_a_host_would_kill,
    a_program_that_forbids_itself_the_clock,
    strict_mode
);

const COUNT: u64 = 100_000;

fn case(mode: Mode, name: &str) -> Report {
    let report = unharmed(mode, 0, &[&source("confined").roctx().flags(["-lseccomp"]).build(), &name]);
    assert_eq!(report.work(), COUNT, "{name}: {:#?}", report.notes());
    report
}

fn no_range_is_lost(mode: Mode) {
    for name in ["kill", "refuse", "allow few", "no descriptors"] {
        let report = case(mode, name);
        if mode == Mode::Plain {
            assert_eq!(report.notes(), [""; 0], "{name}");
        } else if mode == Mode::Timer && name == "allow few" {
            report.assert_note(&["sampling ended early", "seccomp"]);
        }
    }
}

fn whichever_call_is_forbidden(mode: Mode) {
    unharmed(mode, 0, &[&source("each_call_forbidden").roctx().build()]);
}

fn a_forked_child_counts_what_it_drops(mode: Mode) {
    let report = case(mode, "fork");
    assert!(report.dropped() == 7 || (mode == Mode::Timer && report.dropped() > 7), "{}", report.dropped());
    report.assert_note(&["in part: confined", "seccomp filter"]);
}

fn a_program_that_a_host_would_kill(mode: Mode) {
    for name in ["exec", "vfork"] {
        case(mode, name).assert_note(&["Not traced: echo", "seccomp filter"]);
    }
}

fn a_program_that_forbids_itself_the_clock(mode: Mode) {
    case(mode, "no clock").assert_note(&["in part: confined", "read the clock"]);
}

fn strict_mode(mode: Mode) {
    // The kernel refuses it under a filter, such as a container's.
    if std::fs::read_to_string("/proc/self/status").unwrap().contains("Seccomp:\t0") {
        assert_eq!(case(mode, "strict").obstacles(), ["confined 1 strict_seccomp"]);
    }
}
