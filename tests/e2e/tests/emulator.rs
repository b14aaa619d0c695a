//! The emulator itself, under the real runtimes and without the profiler.

use e2e::{Cmd, Dispatch, Hip, Program, Scratch, Trace};
use std::os::unix::process::ExitStatusExt;
use std::time::Instant;

fn lines_after<'a>(text: &'a str, prefix: &str) -> Vec<&'a str> {
    text.lines().filter_map(|line| line.strip_prefix(prefix)).collect()
}

#[test]
fn copies_move_real_bytes_and_graphs_events_and_callbacks_work() {
    for (hip, use_copy_engines) in [(Hip::V6, "1"), (Hip::V6, "0"), (Hip::V64, "1"), (Hip::V7, "1")] {
        let smoke = Program::new("smoke.hip").hip(hip).build();
        let scratch = Scratch::new();
        let output = scratch.command(smoke).gpu(hip).env("HSA_ENABLE_SDMA", use_copy_engines).succeeds();
        assert!(output.stdout.starts_with("2 x ") && output.stdout.ends_with("ok\n"), "{output}");
    }
}

#[test]
fn threads_and_forks_work() {
    for hip in Hip::EVERY {
        let concurrent = Program::new("concurrent.hip").hip(hip).build();
        let scratch = Scratch::new();
        let output = scratch.command(concurrent).gpu(hip).env("FAKE_GPU_DISPATCHES", "log").succeeds();
        assert_eq!(output.stdout, "ok\n");
        let dispatches = scratch.dispatches("log");
        let on =
            |gpu| dispatches.iter().filter(|kernel| kernel.gpu == gpu && kernel.symbol == "_Z4worki").count();
        assert_eq!((dispatches.len(), on(0), on(1)), (20_010, 10_010, 10_000));
    }
}

#[test]
fn eight_gpus_run_kernels_of_planted_length_in_a_time_namespace_and_idle_cheaply() {
    for hip in Hip::EVERY {
        let planted = Program::new("planted.hip").hip(hip).build();
        let scratch = Scratch::new();
        let unshare = scratch.command("unshare").args(["-r", "-T", "--boottime", "864000"]);
        let command = unshare.arg(planted).args(["300000000"]).gpu(hip).env("FAKE_GPU_COUNT", "8");
        let started = Instant::now();
        let output = command.succeeds();
        let addresses: Vec<_> = (1..=8).map(|bus| format!("0000:0{bus}:00.0")).collect();
        assert_eq!(lines_after(&output.stdout, "pci "), addresses);
        let microseconds: u32 = lines_after(&output.stdout, "kernel ")[0].parse().unwrap();
        // In HIP 7, the first event is a packet of its own, and a busy machine delays the kernel behind it.
        let most = if hip != Hip::V7 { 300_010 } else { started.elapsed().as_micros() as u32 };
        assert!((299_990..=most).contains(&microseconds), "{hip:?}: {output}");
        let idle_share_of_a_core: f64 = lines_after(&output.stdout, "idle ")[0].parse().unwrap();
        assert!(idle_share_of_a_core < 0.2, "{output}");
    }
}

/// Runs these steps of `hsa_producer.c`.
fn produce(scratch: &Scratch, steps: &str) -> Cmd {
    let hsa = Hip::V6.library_dir().join("libhsa-runtime64.so.1");
    let producer = Program::new("hsa_producer.c").flags([hsa]).hip(Hip::V6).build();
    let kernel =
        Program::new("hsa_producer_kernel.hip").flags(["--cuda-device-only", "--no-gpu-bundle-output"]);
    scratch.command(producer).arg(kernel.build()).args(steps.split(' ')).gpu(Hip::V6)
}

/// For each kernel that the producer waited for: when it was written, started, ended and was seen to have ended.
fn times(producer: Cmd) -> Vec<[i64; 4]> {
    let numbers = |line: &str| line.split(' ').map(|time| time.parse().unwrap()).collect::<Vec<_>>();
    let output = producer.succeeds();
    lines_after(&output.stdout, "times ").into_iter().map(|line| numbers(line).try_into().unwrap()).collect()
}

#[test]
fn a_packet_runs_once_it_is_announced_and_all_before_it_are_written() {
    for steps in [
        "reserve=1 write=0 look=0 ring=0 wait=0",
        "reserve=2 write=0 ring=0 wait=0 write=1 look=1 ring=1 wait=1",
        "reserve=2 write=1 ring=1 look=1 write=0 ring=0 wait=1",
        "reserve=2 write=1 look=1 write=0 ring=1 ring=0 wait=1",
    ] {
        let output = produce(&Scratch::new(), steps).succeeds();
        assert_eq!(output.stdout.matches("waiting").count(), 1, "{steps}: {output}");
    }
}

#[test]
fn a_doorbell_that_names_no_published_packet_aborts_the_program() {
    for (steps, value) in [
        ("reserve=1 write=0 write=1 ring=1 wait=0", 1),
        ("reserve=2 write=0 ring=1 wait=0", 1),
        ("reserve=65 write=0 ring=64 wait=0", 64),
    ] {
        let output = produce(&Scratch::new(), steps).run();
        assert_eq!(output.status.signal(), Some(libc::SIGABRT), "{steps}: {output}");
        assert!(output.stderr.contains(&format!("rung with {value}, but")), "{steps}: {output}");
    }
}

#[test]
fn plain_and_extended_dispatches_are_logged_with_their_grids() {
    let scratch = Scratch::new();
    let producer = produce(&scratch, "reserve=2 write=0 extended=1 ring=1 wait=1");
    producer.env("FAKE_GPU_DISPATCHES", "log").env("FAKE_GPU_GROUP_NS", "10").succeeds();
    let kernel = |grid, ns| Dispatch { gpu: 0, symbol: "by_hand".into(), grid, workgroup: [64, 2, 1], ns };
    assert_eq!(scratch.dispatches("log"), [kernel([128, 6, 1], 2060), kernel([640, 6, 8], 4400)]);
}

#[test]
fn the_clock_of_device_work_can_be_offset_and_can_drift() {
    let scratch = Scratch::new();
    let one_kernel = |name, value: i64| {
        let producer = produce(&scratch, "reserve=1 write=0 ring=0 wait=0");
        times(producer.env("FAKE_GPU_KERNEL_NS", "10000000").env(name, value.to_string()))[0]
    };
    for offset in [0, 1_000_000_000, -1_000_000_000] {
        let [written, start, end, seen] = one_kernel("FAKE_GPU_CLOCK_OFFSET_NS", offset);
        assert!(
            [written - 100, start - offset, end - offset, seen + 100].is_sorted(),
            "{offset}: {start} {written}"
        );
        assert!((end - start).abs_diff(10_000_000) < 100, "{offset}: {start} to {end}");
    }
    for (ppm, length) in [(1000, 10_010_000), (-1000, 9_990_000)] {
        let [_, start, end, _] = one_kernel("FAKE_GPU_CLOCK_DRIFT_PPM", ppm);
        assert!((end - start).abs_diff(length) < 100, "{ppm}: {start} to {end}");
    }
}

#[test]
fn every_nth_kernel_can_be_left_without_times() {
    let scratch = Scratch::new();
    let steps = "reserve=4 write=0 write=1 write=2 write=3 ring=3 wait=0 wait=1 wait=2 wait=3";
    let times = times(produce(&scratch, steps).env("FAKE_GPU_ZERO_TIMES", "2"));
    let has_times: Vec<_> = times.iter().map(|[_, start, end, _]| start != end).collect();
    assert_eq!(has_times, [true, false, true, false]);
}

#[test]
fn a_gpu_of_several_chiplets_takes_a_cooperative_launch() {
    for hip in Hip::EVERY {
        let (scratch, program) = (Scratch::new(), Program::new("cooperative.hip").hip(hip).build());
        let command = scratch.command(program).gpu(hip).env("FAKE_GPU_DISPATCHES", "log");
        assert_eq!(command.env("FAKE_GPU_XCC", "4").succeeds().stdout, "64 compute units\n");
        let symbol = "_Z8togetherv".into();
        let kernel = Dispatch { gpu: 1, symbol, grid: [64, 6, 1], workgroup: [32, 2, 1], ns: 2000 };
        assert_eq!(scratch.dispatches("log"), [kernel]);
    }
}

#[test]
fn the_topology_has_files_and_folders_for_those_who_ask_first() {
    let script = "nodes=/sys/class/kfd/kfd/topology/nodes; \
        [ -d $nodes ] && [ -d $nodes/2/io_links/1 ] && [ -f $nodes/2/properties ] && [ -f $nodes/0/gpu_id ] && [ ! -d $nodes/3 ]";
    Scratch::new().command("bash").args(["-c", script]).gpu(Hip::V6).succeeds();
}

#[test]
fn python_can_load_every_runtime() {
    let script = "import ctypes, os; n = ctypes.c_int(); \
        ctypes.CDLL(os.environ['HIP_LIBRARY']).hipGetDeviceCount(ctypes.byref(n)); print(n.value)";
    for hip in Hip::EVERY {
        let (scratch, python) = (Scratch::new(), hip.python());
        assert_eq!(
            scratch.command(&python[0]).args(&python[1..]).args(["-c", script]).gpu(hip).succeeds().stdout,
            "2\n"
        );
    }
}

#[test]
fn the_trace_processor_answers_several_queries_at_once() {
    let scratch = Scratch::new();
    let events = r#"[{"name":"a,","ph":"X","ts":1,"dur":2,"pid":1,"tid":1}]"#;
    let trace = Trace::new(scratch.write("trace.json", events));
    let [slices, none, null] = trace.queries([
        "select name || char(10, 10) || 'b', dur from slice",
        "select 1 where 0",
        "select null",
    ]);
    assert_eq!(slices, [["a,\n\nb", "2000"]]);
    assert!(none.is_empty());
    assert_eq!(null, [[""]]);
}
