//! Kernels' times while rocprofiler-sdk intercepts the queues, for a tool of the program or for `--att`.

#[path = "../../../plugins/att/tests/support/generator.rs"]
#[allow(dead_code)]
mod generator;

use e2e::{Cmd, Hip, Output, Program, Scratch, Sdk, assert_same_kernels};

const OUR_KERNELS: &str = "out/app_kernel_trace.csv";
/// Each with the number of its kernels: two streams, signals of the program's own, and a graph with branches.
const PROGRAMS: [(&str, usize); 3] =
    [("counts.hip 100", 200), ("planted.hip 2000000 30000 700000", 3), ("hip_graph.hip 20 5 branches", 101)];

fn profiler(scratch: &Scratch, flags: &[&str]) -> Cmd {
    scratch.rocprof(["run", "-d", "out", "-o", "app", "-f", "csv"]).args(flags).arg("--")
}

/// Runs a program and its arguments under `wrapper`, with the SDK timing its kernels.
#[track_caller]
fn run(scratch: &Scratch, wrapper: Cmd, hip: Hip, command_line: &str) -> Output {
    let (sdk, mut words) = (Sdk::install(scratch), command_line.split(' '));
    let command = wrapper.arg(Program::new(words.next().unwrap()).hip(hip).build()).args(words).gpu(hip);
    let command = command.env("FAKE_GPU_DISPATCHES", "ran").env("FAKE_GPU_KERNELS", "alpha=50000,beta=7000");
    command.env("ROCM_PATH", sdk.root()).registers_with(&sdk).sdk_times_kernels("sdk").succeeds()
}

#[track_caller]
fn assert_both_timed(scratch: &Scratch, count: usize) {
    let ran = scratch.dispatches("ran");
    assert_eq!(ran.len(), count);
    assert_same_kernels(&scratch.dispatches("sdk"), &ran);
    assert_same_kernels(&scratch.traced_kernels(OUR_KERNELS), &ran);
}

#[test]
fn the_stand_in_alone_times_every_kernel_and_moves_the_programs_signals_to_barriers() {
    for (program, count) in PROGRAMS {
        let scratch = Scratch::new();
        let output = run(&scratch, scratch.command("env"), Hip::V6, program);
        assert_eq!(scratch.dispatches("ran").len(), count);
        assert_same_kernels(&scratch.dispatches("sdk"), &scratch.dispatches("ran"));
        if program.starts_with("planted") {
            assert_eq!(output.stdout.matches("kernel 0\n").count(), count, "{output}");
        }
    }
}

#[test]
fn both_tools_time_every_kernel() {
    for (hip, (program, count)) in
        Hip::EVERY.into_iter().flat_map(|hip| PROGRAMS.map(|program| (hip, program)))
    {
        let scratch = Scratch::new();
        run(&scratch, profiler(&scratch, &[]), hip, program);
        assert_both_timed(&scratch, count);
    }
}

/// ROCr 7.2 overruns a buffer if more than 256 packets wrap around an intercept queue's ring at once.
#[test]
fn both_tools_time_graphs_that_wrap_around_the_ring() {
    let scratch = Scratch::new();
    run(&scratch, profiler(&scratch, &[]), Hip::V7, "hip_graph.hip 1000 18");
    assert_both_timed(&scratch, 18_001);
}

#[test]
fn both_tools_time_the_kernels_of_threads_that_share_queues() {
    let scratch = Scratch::new();
    run(&scratch, profiler(&scratch, &[]), Hip::V6, "concurrent.hip");
    assert_both_timed(&scratch, 20_010);
}

#[test]
fn kernels_are_timed_before_and_after_the_other_tool_starts() {
    for hip in Hip::EVERY {
        let scratch = Scratch::new();
        run(&scratch, profiler(&scratch, &[]).env("STAND_IN_IDLE", "100"), hip, "counts.hip 100");
        assert!((100..110).contains(&scratch.dispatches("sdk").len()));
        assert_same_kernels(&scratch.traced_kernels(OUR_KERNELS), &scratch.dispatches("ran"));
    }
}

#[test]
fn kernels_have_their_times_under_thread_trace_whether_they_are_traced_or_not() {
    for hip in Hip::EVERY {
        let scratch = Scratch::new();
        scratch.write("stream", generator::Trace::new(generator::Gpu::Gfx942).sample().bytes());
        let flags = ["--att", "--kernel-trace", "--set", "plugins.att.kernel_include_regex=alpha|beta"];
        run(&scratch, profiler(&scratch, &flags).env("STAND_IN_STREAMS", "stream"), hip, "counts.hip 20");
        let names = std::fs::read_dir(scratch.path("out")).unwrap().map(|file| file.unwrap().file_name());
        assert_eq!(names.filter(|name| name.to_string_lossy().starts_with("ui_output_")).count(), 2);
        assert_both_timed(&scratch, 40);
    }
}
