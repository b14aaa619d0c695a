//! The gate on the queues: producers of every kind, and work that goes around it.

use crate::*;
use std::collections::{BTreeMap, BTreeSet};

/// Profiles these steps of `hsa_producer.c`.
fn produce(scratch: &Scratch, options: &[&str], steps: &str) -> Cmd {
    let hsa = Hip::V6.library_dir().join("libhsa-runtime64.so.1");
    let producer = Program::new("hsa_producer.c").flags([hsa]).hip(Hip::V6).build();
    let kernel =
        Program::new("hsa_producer_kernel.hip").flags(["--cuda-device-only", "--no-gpu-bundle-output"]);
    let command = profiler(scratch, Hip::V6, options).arg(producer).arg(kernel.build());
    command.args(steps.split(' ')).env("FAKE_GPU_DISPATCHES", "log")
}

#[test]
fn a_program_on_hsa_alone_has_its_kernels_in_whatever_order_it_writes_and_rings() {
    let scratch = Scratch::new();
    let steps = "reserve=1 reserve=2 write=2 extended=1 ring=2 look=2 write=0 ring=0 wait=2";
    let (output, _) = complete(&scratch, produce(&scratch, &TO_CSV, steps));
    assert!(output.stdout.starts_with("waiting\ntimes"), "{output}");
    assert_all_kernels(&scratch, 3);
    assert!(rows(&report(&scratch, &[])["devices"], &["name", "runtime"])[0].starts_with("GPU 0 ("));
    assert!(output.stderr.contains("gfx942, HSA 1."), "{output}");
}

#[test]
fn a_kernel_outside_hip_is_tied_to_the_thread_that_submitted_it() {
    let scratch = Scratch::new();
    let (_, trace) = complete(&scratch, produce(&scratch, &[], "reserve=1 write=0 ring=0 wait=0"));
    let flows = "select call.name, kernel.name, track.name from flow join thread_slice call on call.id = slice_out \
        join slice kernel on kernel.id = slice_in join track on track.id = kernel.track_id";
    assert_eq!(
        lines(trace.query(&format!("include perfetto module slices.with_context; {flows}"))),
        ["SubmitKernel by_hand Queue 1"]
    );
}

#[test]
fn a_packet_that_nobody_rings_for_through_hsa_is_not_held_back() {
    let scratch = Scratch::new();
    complete(&scratch, produce(&scratch, &TO_CSV, "reserve=1 write=0 wait=0"));
    assert_all_kernels(&scratch, 1);
}

#[test]
fn with_the_device_domains_off_there_is_no_gate() {
    for (options, index) in [(&["--hip-trace"][..], "index 3"), (&[], "index 0")] {
        let steps = "reserve=3 peek=0 write=0 write=1 write=2 ring=2 wait=2";
        let output = produce(&Scratch::new(), options, steps).succeeds();
        assert_eq!(output.stdout.lines().next(), Some(index));
    }
}

#[test]
fn a_producer_that_raises_the_write_index_itself_runs_and_is_counted() {
    let scratch = Scratch::new();
    let steps = "reserve=1 write=0 ring=0 wait=0 raise=2 write=1 write=2 ring=2 wait=2 reserve=1 write=3 ring=3 wait=3";
    let output = produce(&scratch, &[], steps).succeeds();
    assert!(output.stderr.contains("wrote to a queue"), "{output}");
    let report = report(&scratch, &[]);
    assert_eq!(
        rows(&report["run"]["untimed_work"], &["what", "count"]),
        ["Packets that reached the GPU unseen 2"]
    );
    assert_eq!(rows(&report["devices"], &["kernels", "is_idle_withheld"]), ["2 true"]);
}

#[test]
fn launches_and_copies_that_go_unseen_are_counted_and_only_their_gpu_loses_its_idle_time() {
    for hip in Hip::EVERY {
        let scratch = Scratch::new();
        let tool = Program::new("hsa_bypass.c").shared("libbypass.so").build();
        scene(&scratch, hip, &[], "bypass 3").env("HSA_TOOLS_LIB", tool).succeeds();
        let report = report(&scratch, &[]);
        let expected = [
            "Launches of kernels or graphs that submitted no kernel 4",
            "Copies or fills for which no device work was found 1",
        ];
        assert_eq!(rows(&report["run"]["untimed_work"], &["what", "count"]), expected, "{hip:?}");
        assert_eq!(rows(&report["devices"], &["ordinal", "is_idle_withheld"]), ["0 true", "1 false"]);
        assert!(report["devices"][0]["idle_ns"] == 0 && report["devices"][1]["idle_ns"] != 0);
    }
}

#[test]
fn threads_that_share_queues_each_keep_their_own_kernels_and_stream() {
    for hip in Hip::EVERY {
        let scratch = Scratch::new();
        let (output, _) = complete(&scratch, scene(&scratch, hip, &TO_CSV, "threads 3000"));
        assert_all_kernels(&scratch, 36_000);
        let (mut by_grid, text) = (BTreeMap::<_, BTreeSet<_>>::new(), scratch.read(KERNELS_CSV));
        for row in text.lines().skip(1).map(|row| row.split(',').collect::<Vec<_>>()) {
            by_grid.entry(row[row.len() - 3]).or_default().insert((row[4], row[3]));
        }
        for (number, thread) in output.stdout.lines().filter_map(|line| line.split_once(' ')) {
            assert!(
                matches!(Vec::from_iter(&by_grid[number])[..], [&(only, _)] if only == thread),
                "{by_grid:?}"
            );
        }
        assert_eq!(by_grid.values().flatten().map(|(_, stream)| stream).collect::<BTreeSet<_>>().len(), 12);
    }
}

#[test]
fn a_full_queue_loses_nothing() {
    for hip in Hip::EVERY {
        let scratch = Scratch::new();
        complete(&scratch, scene(&scratch, hip, &TO_CSV, "full_queue 40000"));
        assert_all_kernels(&scratch, 40_001);
    }
}

#[test]
fn kernels_that_hip_submits_from_a_worker_are_kept() {
    for hip in Hip::EVERY {
        let scratch = Scratch::new();
        complete(&scratch, scene(&scratch, hip, &TO_CSV, "busy 50").env("AMD_DIRECT_DISPATCH", "0"));
        assert_all_kernels(&scratch, 50);
    }
}

#[test]
fn cooperative_launches_are_kept() {
    for hip in Hip::EVERY {
        let scratch = Scratch::new();
        complete(
            &scratch,
            profile(&scratch, hip, &TO_CSV, &["cooperative.hip"]).env("FAKE_GPU_DISPATCHES", "log"),
        );
        let ran = scratch.dispatches("log");
        assert!(ran.iter().any(|kernel| kernel.symbol.contains("together")));
        assert_all_kernels(&scratch, ran.len());
    }
}

#[test]
fn the_programs_own_events_still_time_its_kernels() {
    for hip in Hip::EVERY {
        let scratch = Scratch::new();
        let command =
            profile(&scratch, hip, &TO_CSV, &["planted.hip", "2000000"]).env("FAKE_GPU_DISPATCHES", "log");
        let (output, _) = complete(&scratch, command);
        let microseconds =
            output.stdout.lines().find_map(|line| line.strip_prefix("kernel ")?.parse::<u32>().ok());
        // HIP 7 takes the start from a barrier before the kernel.
        let most = if hip == Hip::V7 { u32::MAX } else { 2000 };
        assert!(microseconds.is_some_and(|time| (2000..=most).contains(&time)), "{hip:?}: {output}");
        assert_all_kernels(&scratch, 1);
    }
}

#[test]
fn a_hip_that_rings_the_gpu_itself_gets_no_gate_and_the_summary_says_why() {
    let scratch = Scratch::new();
    let output = scene(&scratch, Hip::V7, &[], "busy 5").env("DEBUG_CLR_DIRECT_DOORBELL", "1").succeeds();
    assert!(output.stderr.contains("since DEBUG_CLR_DIRECT_DOORBELL"), "{output}");
    assert_eq!(scratch.dispatches("log").len(), 5);
}

#[test]
fn hsa_may_have_been_started_and_shut_down_before() {
    // On the emulator, later releases find no GPU the second time even without a profiler.
    let scratch = Scratch::new();
    complete(&scratch, scene(&scratch, Hip::V6, &TO_CSV, "busy 10").env("PROBE_HSA", "1"));
    assert_all_kernels(&scratch, 10);
}

#[test]
fn kernels_that_never_complete_our_signal_are_counted_and_hold_up_no_others() {
    let scratch = Scratch::new();
    let tool = Program::new("hsa_drops_signals.c").shared("libdrops.so").build();
    let output = scene(&scratch, Hip::V6, &[], "busy 100").env("HSA_TOOLS_LIB", tool).succeeds();
    assert!(!output.stderr.contains("still busy") && !output.stderr.contains("unfinished"), "{output}");
    let report = report(&scratch, &[]);
    assert_eq!(
        rows(&report["run"]["untimed_work"], &["what", "count"]),
        ["Kernels or copies whose times could not be read 40"]
    );
    assert_eq!(report["devices"][0]["kernels"], 60);
}
