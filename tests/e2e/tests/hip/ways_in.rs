//! The ways in which programs reach HIP, and in which other things get between.

use crate::*;
use e2e::source;

fn python(scratch: &Scratch, hip: Hip, options: &[&str]) -> Cmd {
    profiler(scratch, hip, options).args(hip.python())
}

/// Launches through ctypes, from one module for each size of shared memory.
pub fn ctypes(scratch: &Scratch, hip: Hip, options: &[&str], count: u32, lds_words: &[u32]) -> Cmd {
    let module = |words| {
        Program::new("hip_module.hip").flags(["--cuda-device-only", &format!("-DLDS_WORDS={words}")]).build()
    };
    python(scratch, hip, options)
        .arg(source("hip_ctypes.py"))
        .arg(count.to_string())
        .args(lds_words.iter().map(module))
}

#[test]
fn python_keeps_ten_thousand_kernels_without_a_final_sync_in_twenty_runs_of_twenty() {
    for run in 0..20 {
        let scratch = Scratch::new();
        let (_, trace) = complete(&scratch, ctypes(&scratch, Hip::ALL[run % 2], &[], 10_000, &[16]));
        assert_eq!(trace.counts([KERNELS, LAUNCHED_KERNELS]), [10_000; 2]);
    }
}

#[test]
fn python_keeps_the_work_before_a_last_blocking_copy() {
    for (hip, stream) in
        Hip::ALL.into_iter().flat_map(|hip| ["null", "own", "per-thread"].map(|name| (hip, name)))
    {
        let scratch = Scratch::new();
        let (_, trace) = complete(&scratch, ctypes(&scratch, hip, &[], 4, &[16]).env("READ_BACK", stream));
        let copies = "select count(*) from slice where category = 'memory_copy'";
        assert_eq!(trace.counts([LAUNCHED_KERNELS, copies]), [5, 1], "{hip:?} {stream}");
    }
}

#[test]
fn namesakes_in_different_modules_keep_their_own_resources_and_hsa_may_start_first() {
    for hip in Hip::ALL {
        let scratch = Scratch::new();
        let (_, trace) =
            complete(&scratch, ctypes(&scratch, hip, &[], 6, &[64, 128, 256]).env("HSA_FIRST", "1"));
        let lds = format!(
            "select {}, count(*) from slice where name = 'tuned' group by 1",
            arguments(&["lds_bytes"])
        );
        assert_eq!(lines(trace.query(&lds)), ["256 2", "512 2", "1024 2"]);
    }
}

#[test]
fn our_count_equals_tinygrads_own() {
    for hip in Hip::ALL {
        let scratch = Scratch::new();
        let (output, trace) = complete(&scratch, python(&scratch, hip, &[]).arg(source("hip_tinygrad.py")));
        let own_count: i64 = output.stdout.trim().parse().unwrap();
        assert!(own_count >= 20);
        assert_eq!(trace.counts([KERNELS, LAUNCHED_KERNELS]), [own_count; 2]);
    }
}

#[test]
fn hip_may_start_in_a_constructor_under_dlopen_or_before_main() {
    for hip in Hip::ALL {
        let library = Program::new("hip_constructor.hip")
            .flags([source("hip_constructor_caller.cpp")])
            .hip(hip)
            .shared("libearly.so")
            .build();
        let scratch = Scratch::new();
        let command = python(&scratch, hip, &[]).args(["-c", "import ctypes, sys; ctypes.CDLL(sys.argv[1])"]);
        assert_eq!(complete(&scratch, command.arg(&library)).1.count(LAUNCHED_KERNELS), 7);

        let program = Program::new("counts.hip").hip(hip).flags(["-Wl,--no-as-needed"]).link(library).build();
        let scratch = Scratch::new();
        let command = profiler(&scratch, hip, &[]).arg(program).args(["50", "nosync"]);
        assert_eq!(complete(&scratch, command).1.count(LAUNCHED_KERNELS), 107);
    }
}

#[test]
fn the_runtime_may_be_a_wheels_copy_and_the_program_may_replace_the_list_of_tools() {
    let scratch = Scratch::new();
    let wheels_copy = scratch.path("libamdhip64-3f2a9c1b.so.6.3");
    std::fs::copy(Hip::V6.library(), &wheels_copy).unwrap();
    let script = "import ctypes, os; del os.environ['HSA_TOOLS_LIB']; \
        ctypes.CDLL(os.environ['HIP_LIBRARY']).hipDeviceSynchronize(); \
        print(len({line.split()[-1] for line in open('/proc/self/maps') if 'libamdhip64' in line}), \
              os.environ['HSA_TOOLS_ROCPROFILER_V1_TOOLS'])";
    let command = python(&scratch, Hip::V6, &[]).args(["-c", script]).env("HIP_LIBRARY", wheels_copy);
    let (output, trace) = complete(&scratch, command.env("LD_LIBRARY_PATH", Hip::V6.library_dir()));
    assert_eq!(output.stdout, "1 1\n");
    assert_eq!(trace.query("select name from slice"), [["hipDeviceSynchronize"]]);
}

#[test]
fn a_worker_with_an_environment_of_its_own_keeps_its_kernels() {
    let (scratch, hip) = (Scratch::new(), Hip::V6);
    let wrapper = ["sh", "-c", "env -i LD_PRELOAD=\"${LD_PRELOAD##*:}\" \"$0\" 50"];
    let command = profiler(&scratch, hip, &[]).args(wrapper).arg(Program::new("counts.hip").hip(hip).build());
    assert_eq!(
        complete(&scratch, command).1.count(&format!("{LAUNCHED_KERNELS} and kernel.name like 'alpha%'")),
        50
    );
}

#[test]
fn a_tool_that_takes_the_slot_works_and_the_summary_says_what_that_cost() {
    for hip in Hip::ALL {
        let scratch = Scratch::new();
        let output = profile(&scratch, hip, &[], &["hip_rival.hip"]).succeeds();
        assert_eq!(output.stdout, "20\n");
        assert!(
            output.stderr.contains("took HIP's only tracer slot") && output.stderr.contains("hip_rival"),
            "{output}"
        );
        assert_eq!(scratch.trace("out").counts([KERNELS, LAUNCHED_KERNELS]), [60, 40]);
    }
}

#[test]
fn hip_without_a_gpu_is_explained_and_a_program_without_hip_hears_nothing() {
    let scratch = Scratch::new();
    let script = "import ctypes, sys; [ctypes.CDLL(path).hipInit(0) for path in sys.argv[1:]]";
    let without_emulator = || scratch.rocprof(["run", "--"]).arg(e2e::python()).args(["-c", script]);
    let output = without_emulator().arg(Hip::V6.library()).succeeds();
    assert_eq!(
        output.stderr.contains("no GPU to trace"),
        !std::path::Path::new("/dev/kfd").exists(),
        "{output}"
    );
    assert!(!without_emulator().succeeds().stderr.contains("no GPU to trace"));
}

#[test]
fn a_runtime_that_started_without_us_is_reported() {
    let hsa = Program::new("hsa_without_tools.c").shared("libhsa-runtime64.so.1").build();
    let script = "import ctypes, sys; ctypes.CDLL(sys.argv[1])";
    let output = python(&Scratch::new(), Hip::V6, &[]).args(["-c", script]).arg(hsa).succeeds();
    assert!(output.stderr.contains("started without loading rocprof-rs"), "{output}");
}

#[test]
fn the_layout_of_both_real_runtimes_is_read_from_their_code() {
    for hip in Hip::ALL {
        let output = profile(&Scratch::new(), hip, &[], &["counts.hip", "1"])
            .env("ROCPROF_RS_LOG", "debug")
            .succeeds();
        assert!(
            output.stderr.contains("Some(1536)") && output.stderr.contains("read_from_code=true"),
            "{output}"
        );
    }
}

fn call_future_hip(scratch: &Scratch, flags: &[&str]) -> Output {
    let future = Program::new("hip_future.cpp").flags(flags).shared("libamdhip64.so.12").build();
    let script = "import ctypes, sys; hip, hsa = map(ctypes.CDLL, sys.argv[1:]); hsa.hsa_init(); \
        n = ctypes.c_int(); hip.hipBrandNew(ctypes.byref(n)); print(n.value)";
    let hsa = Hip::V6.library_dir().join("libhsa-runtime64.so.1");
    let output = python(scratch, Hip::V6, &[]).args(["-c", script]).args([future, hsa]).succeeds();
    assert_eq!(output.stdout, "42\n");
    output
}

#[test]
fn a_later_hip_with_another_layout_and_new_functions_is_traced_in_full() {
    for flags in [["-DARGUMENT_BYTES=840", "-O2"], ["-DARGUMENT_BYTES=4000", "-fno-omit-frame-pointer"]] {
        let scratch = Scratch::new();
        assert!(!call_future_hip(&scratch, &flags).stderr.contains("unknown layout"));
        assert_eq!(scratch.trace("out").query("select name, dur > 0 from slice"), [["hipBrandNew", "1"]]);
    }
}

#[test]
fn a_layout_that_cannot_be_established_is_never_guessed() {
    let scratch = Scratch::new();
    let output = call_future_hip(&scratch, &["-DARGUMENT_BYTES=4000", "-DOPAQUE"]);
    assert!(output.stderr.contains("HIP 12.3 has an unknown layout"), "{output}");
    assert_eq!(scratch.trace("out").query("select name, dur from slice"), [["hipBrandNew", "0"]]);
}

#[test]
fn a_program_on_hsa_alone_has_its_copies_and_its_calls_when_they_are_asked_for() {
    for hip in Hip::ALL {
        let hsa = hip.library_dir().join("libhsa-runtime64.so.1");
        let program = Program::new("hsa_copy.c").flags([hsa]).hip(hip).build();
        let scratch = Scratch::new();
        let options =
            ["--set", "domains.hsa_copy=true", "--set", r#"domains.hsa_api={include=["hsa_amd_memory_*"]}"#];
        let (_, trace) = complete(&scratch, profiler(&scratch, hip, &options).arg(&program));
        let [calls, copies] = trace.queries([
            "select name, count(*) from slice where category = 'hsa_api' group by 1",
            &format!(
                "select name, {}, dur > 0 from slice where name glob 'Copy*' order by ts",
                arguments(&["bytes"])
            ),
        ]);
        assert_eq!(lines(calls), ["hsa_amd_memory_async_copy 2", "hsa_amd_memory_pool_allocate 2"]);
        assert_eq!(lines(copies), ["CopyHostToDevice 65536 1", "CopyDeviceToHost 32768 1"]);

        let scratch = Scratch::new();
        let (_, trace) = complete(&scratch, profiler(&scratch, hip, &[]).arg(program));
        assert_eq!(
            lines(
                trace.query(&format!(
                    "select category, name, {} from slice order by ts",
                    arguments(&["bytes"])
                ))
            ),
            ["memory_copy CopyHostToDevice 65536", "memory_copy CopyDeviceToHost 32768"]
        );
    }
}
