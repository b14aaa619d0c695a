//! The emulator itself, under both real runtimes and without the profiler.

use e2e::{Hip, Program, Scratch, Trace};

fn lines_after<'a>(text: &'a str, prefix: &str) -> Vec<&'a str> {
    text.lines().filter_map(|line| line.strip_prefix(prefix)).collect()
}

#[test]
fn copies_move_real_bytes_and_graphs_events_and_callbacks_work() {
    for (hip, use_copy_engines) in [(Hip::V6, "1"), (Hip::V6, "0"), (Hip::V7, "1")] {
        let smoke = Program::new("smoke.hip").hip(hip).build();
        let scratch = Scratch::new();
        let output = scratch.command(smoke).gpu(hip).env("HSA_ENABLE_SDMA", use_copy_engines).succeeds();
        assert!(output.stdout.starts_with("2 x ") && output.stdout.ends_with("ok\n"), "{output}");
    }
}

#[test]
fn threads_and_forks_work() {
    for hip in Hip::ALL {
        let concurrent = Program::new("concurrent.hip").hip(hip).build();
        assert_eq!(Scratch::new().command(concurrent).gpu(hip).succeeds().stdout, "ok\n");
    }
}

#[test]
fn eight_gpus_run_kernels_of_planted_length_in_a_time_namespace_and_idle_cheaply() {
    for hip in Hip::ALL {
        let planted = Program::new("planted.hip").hip(hip).build();
        let scratch = Scratch::new();
        let unshare = scratch.command("unshare").args(["-r", "-T", "--boottime", "864000"]);
        let output = unshare.arg(planted).args(["300000000"]).gpu(hip).env("FAKE_GPU_COUNT", "8").succeeds();
        let addresses: Vec<_> = (1..=8).map(|bus| format!("0000:0{bus}:00.0")).collect();
        assert_eq!(lines_after(&output.stdout, "pci "), addresses);
        let microseconds: u32 = lines_after(&output.stdout, "kernel ")[0].parse().unwrap();
        assert!((300_000..100_000_000).contains(&microseconds), "{output}");
        let idle_share_of_a_core: f64 = lines_after(&output.stdout, "idle ")[0].parse().unwrap();
        assert!(idle_share_of_a_core < 0.2, "{output}");
    }
}

#[test]
fn python_can_load_both_runtimes() {
    let script = "import ctypes, os; n = ctypes.c_int(); \
        ctypes.CDLL(os.environ['HIP_LIBRARY']).hipGetDeviceCount(ctypes.byref(n)); print(n.value)";
    for hip in Hip::ALL {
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
