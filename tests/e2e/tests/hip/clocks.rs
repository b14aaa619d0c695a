//! GPUs whose clocks are off, and times that cannot be.

use crate::*;

const SHOWN_BEFORE_THEIR_WAIT_ENDS: &str = "select count(*) from slice where category = 'kernel_dispatch' \
    and ts + dur <= (select max(ts + dur) from slice where name = 'hipStreamSynchronize')";

#[test]
fn a_clock_that_is_off_is_corrected_for_all_work_alike_and_the_summary_says_so() {
    // ROCr itself garbles a time that lies over 62 ms ahead, if it is preempted while converting it. The last
    // offset is what a time namespace does to the driver's clock.
    let offsets = [(-5_000_000, "behind"), (30_000_000, "ahead of"), (-100_000_000_000i64, "behind")];
    for (hip, (offset, stands)) in Hip::EVERY.into_iter().zip(offsets) {
        let scratch = Scratch::new();
        let command =
            scene(&scratch, hip, &[], "ticks 100").env("FAKE_GPU_CLOCK_OFFSET_NS", offset.to_string());
        let output = command.succeeds();
        assert!(output.stderr.contains(&format!("{stands} the host's")), "{output}");
        assert!(!output.stderr.contains("drifted"), "{output}");
        assert_eq!(scratch.trace("out").counts([LAUNCHED_KERNELS, SHOWN_BEFORE_THEIR_WAIT_ENDS]), [100, 100]);
    }
}

#[test]
fn kernels_that_seem_to_precede_their_launches_keep_their_busy_time() {
    for hip in Hip::EVERY {
        let scratch = Scratch::new();
        scene(&scratch, hip, &[], "busy 100").env("FAKE_GPU_CLOCK_OFFSET_NS", "-5000000").succeeds();
        let busy_ns = report(&scratch, &[])["devices"][0]["busy_ns"].as_u64().unwrap();
        assert!(busy_ns.abs_diff(20_000_000) <= 100, "{hip:?}: {busy_ns}");
    }
}

#[test]
fn a_clock_that_drifts_is_said_to() {
    let scratch = Scratch::new();
    let output =
        scene(&scratch, Hip::V6, &[], "ticks 150").env("FAKE_GPU_CLOCK_DRIFT_PPM", "-10000").succeeds();
    assert!(output.stderr.contains("drifted against the host's"), "{output}");
    assert_eq!(scratch.trace("out").count(LAUNCHED_KERNELS), 150);
}

#[test]
fn an_impossible_time_is_counted_and_never_shown() {
    for hip in Hip::EVERY {
        let scratch = Scratch::new();
        let output = scene(&scratch, hip, &[], "busy 100").env("FAKE_GPU_ZERO_TIMES", "10").succeeds();
        assert!(!output.stderr.contains("missing") && !output.stderr.contains("The clock of"), "{output}");
        let report = report(&scratch, &[]);
        assert_eq!(
            rows(&report["run"]["untimed_work"], &["what", "count"]),
            ["Kernels or copies with impossible times 10"]
        );
        assert_eq!(rows(&report["devices"], &["kernels", "idle_ns", "is_idle_withheld"]), ["90 0 true"]);
    }
}
