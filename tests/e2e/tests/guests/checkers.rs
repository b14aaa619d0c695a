//! Valgrind and the sanitizers find nothing to report in a correct program, and still find its faults.

use super::*;

in_all_modes!(valgrinds_tools, gccs_sanitizers, clangs_sanitizers, a_preloaded_sanitizer);

fn valgrinds_tools(mode: Mode) {
    for tool in ["--leak-check=full", "--tool=helgrind", "--tool=drd"] {
        let report =
            unharmed(mode, 0, &[&"valgrind", &"-q", &"--error-exitcode=9", &tool, &threads(), &"mixed"]);
        assert_eq!((report.work(), report.obstacles()), (100, vec![]), "{tool}");
    }
}

fn sanitized(mode: Mode, compiler: &'static str, sanitizers: &[&str]) {
    for sanitizer in sanitizers {
        let flags = [&format!("-fsanitize={sanitizer}"), "-fno-sanitize-recover=all", "-w"];
        let program = source("threads").compiled_by(compiler).roctx().flags(flags).build();
        for case in ["cancel", "mixed"] {
            // Some do not start under the address randomisation of recent kernels.
            let report = unharmed(mode, 0, &[&"setarch", &"-R", &program, &case]);
            assert_eq!(report.work(), 100, "{sanitizer} {case}");
        }
    }
}

fn gccs_sanitizers(mode: Mode) {
    sanitized(mode, "gcc", &["address", "leak", "thread", "undefined"]);
}

fn clangs_sanitizers(mode: Mode) {
    sanitized(mode, "clang-19", &["address", "leak", "memory", "thread", "undefined", "safe-stack"]);
}

/// As for a Python module that was built with it.
fn a_preloaded_sanitizer(mode: Mode) {
    let scratch = Scratch::new();
    let leaking = source("leaking").roctx().build();
    let output =
        run(&scratch, mode).args(["setarch", "-R", "env", "LD_PRELOAD=libasan.so.8"]).arg(leaking).fails();
    assert!(output.stderr.contains(": 1234 byte(s) leaked in 1 allocation(s)"), "{output}");
    assert_eq!(Report::of(&scratch).work(), 100);
}
