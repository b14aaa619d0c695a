//! Thread trace through the command: import, and collection from a stand-in for rocprofiler-sdk.

#[path = "../../../plugins/att/tests/support/generator.rs"]
#[allow(dead_code)]
mod generator;
#[path = "att/stand_in.rs"]
mod stand_in;

use e2e::{Hip, Program, Scratch, Sdk};
use generator::{Gpu, LOAD_ADDRESS, OBJECT_ID, SCALE, Trace};

const STATS: &str = "out/stats_ui_output_agent_9_dispatch_1.csv";
const VIEWER: &str = "out/ui_output_agent_9_dispatch_1";
const IMPORT: [&str; 5] = ["import", "att", "raw", "-d", "out"];

fn with_raw(trace: &Trace) -> Scratch {
    let scratch = Scratch::new();
    trace.save(&scratch.path("raw"), 1);
    scratch
}

#[track_caller]
fn assert_has(text: &str, parts: &[&str]) {
    parts.iter().for_each(|part| assert!(text.contains(part), "no {part:?} in:\n{text}"));
}

#[track_caller]
fn assert_offers_no_timeline(summary: &str) {
    for part in ["pftrace", "no events", "Nothing was recorded"] {
        assert!(!summary.contains(part), "{part:?} is in:\n{summary}");
    }
}

/// The dispatches that have a statistics file in `out`, each of which must have the sample's hits.
fn traced_dispatches(scratch: &Scratch) -> Vec<u32> {
    let stats = |dispatch| scratch.path(format!("out/stats_ui_output_agent_9_dispatch_{dispatch}.csv"));
    let traced: Vec<_> = (1..20).filter(|&dispatch| stats(dispatch).exists()).collect();
    traced.iter().for_each(|&dispatch| {
        assert_has(&scratch.read(stats(dispatch)), &[r#""v_add_f32_e32 v1, v1, v1",6,"#])
    });
    traced
}

#[test]
fn import_writes_all_three_formats_and_a_summary() {
    let scratch = with_raw(&Trace::new(Gpu::Gfx1201).sample());
    let summary = scratch.rocprof(IMPORT).succeeds().stderr;
    assert_has(
        &summary,
        &[
            "s_wait_loadcnt 0x0",
            "kernels.S:",
            "99.0%",
            "scale(float*, int)",
            "16.1%",
            "72.0%",
            "7.6%",
            "4.2%",
        ],
    );
    assert_eq!(traced_dispatches(&scratch), [1]);
    assert_has(&scratch.read(format!("{VIEWER}/filenames.json")), &["se0_sm0_sl2_wv1.json"]);
    let counts = scratch.trace("out").counts([
        "select sum(dur) from slice where name = 'scale(float*, int)' and depth = 0",
        "select sum(dur) from slice where name = 'stalled' and depth = 1",
        "select sum(dur) from slice where depth = 1",
        "select cast(max(value) as int) from counter",
        "select count(*) from stats where severity = 'error' and value > 0",
    ]);
    assert_eq!(counts, [944, 72, 944, 2, 0]);

    std::fs::remove_dir_all(scratch.path("raw")).unwrap();
    assert_has(&scratch.rocprof(["report", "out"]).succeeds().stdout, &["s_wait_loadcnt 0x0", "72.0%"]);
}

#[test]
fn importing_into_rocprofv3s_folder_leaves_its_output_alone() {
    let scratch = Scratch::new();
    Trace::new(Gpu::Gfx942).sample().save(&scratch.path("out/node"), 1);
    scratch.write(format!("{VIEWER}/code.json"), "theirs");
    for command in [&["import", "att", "out", "-d", "out"][..], &["export", "out"]].repeat(2) {
        let summary = scratch.rocprof(command).succeeds().stderr;
        assert_has(&summary, &[&format!("{VIEWER}-2  open in")]);
        assert_eq!(std::fs::read_dir(scratch.path(VIEWER)).unwrap().count(), 1);
        assert_eq!(scratch.read(format!("{VIEWER}/code.json")), "theirs");
        assert!(
            scratch.path(format!("{VIEWER}-2/code.json")).exists() && !summary.contains("-3"),
            "{summary}"
        );
    }
}

#[test]
fn states_lie_under_their_wave_however_long_or_short_it_is() {
    let scratch =
        with_raw(Trace::new(Gpu::Gfx1100).kernel(SCALE).scale_wave(0, 30_000).start(1).after(40).end(1));
    scratch.rocprof(IMPORT).succeeds();
    let counts = scratch.trace("out").counts([
        "select count(*) from slice where depth = 0",
        "select count(*) from slice where depth = 0 and name = 'scale(float*, int)'",
        "select count(*) from slice where depth = 1 and name = 'stalled'",
    ]);
    assert_eq!(counts, [2, 2, 30_000]);
}

#[test]
fn dispatches_follow_each_other_on_the_timeline() {
    let sample = Trace::new(Gpu::Gfx942).sample();
    let scratch = with_raw(&sample);
    sample.save(&scratch.path("raw"), 2);
    scratch.rocprof(IMPORT).succeeds();
    let counts = scratch.trace("out").counts([
        "select max(ts + dur) - min(ts) from slice",
        "select count(*) from slice where extract_arg(arg_set_id, 'debug.begin_cycle') = 100",
    ]);
    assert_eq!(counts, [2 * 1052 - 100, 2]);
}

#[test]
fn formats_are_chosen_by_whole_name() {
    let scratch = with_raw(&Trace::new(Gpu::Gfx942).sample());
    let wrong = scratch.rocprof(IMPORT).args(["--set", r#"plugins.att.formats=["nocsv"]"#]).fails();
    assert_has(&wrong.stderr, &["nocsv"]);
    scratch.write("rocprof.toml", "[plugins.att]\nformats = [\"csv\"]\n");
    assert_offers_no_timeline(&scratch.rocprof(IMPORT).succeeds().stderr);
    assert!(scratch.path(STATS).exists() && !scratch.path(VIEWER).exists());
    assert!(!scratch.path("out/trace.pftrace").exists());
}

#[test]
fn the_domain_filter_keeps_states_out_of_the_timeline() {
    let scratch = with_raw(&Trace::new(Gpu::Gfx942).sample());
    scratch.write("rocprof.toml", "[domains]\nthread_trace = { include = [\"wave\", \"occupancy\"] }\n");
    scratch.rocprof(IMPORT).succeeds();
    assert_eq!(scratch.trace("out").count("select count(*) from slice"), 2);
}

#[test]
fn an_ambiguous_load_address_can_be_given_on_import_or_later() {
    let scratch = with_raw(&Trace::unmarked(Gpu::Gfx1100).sample());
    scratch.write("raw/42_gfx1100_code_object_id_8.out", Gpu::Gfx1100.code_object());
    let setting = format!("plugins.att.load_addresses.8={LOAD_ADDRESS:#x}");
    assert_has(&scratch.rocprof(IMPORT).succeeds().stderr, &[&setting, "any wait or no-op"]);
    assert_eq!(scratch.read(STATS).lines().count(), 1);

    let unknown = scratch.rocprof(["export", "out", "--set", "plugins.att.load_addresses.99=4096"]);
    assert_has(&unknown.succeeds().stderr, &["load_addresses.99 is not used"]);
    scratch.rocprof(["export", "out", "--set", &setting]).succeeds();
    assert_has(&scratch.read(STATS), &[r#"8,16412,"v_add_f32_e32 v1, v1, v1",6,"#]);
    scratch.rocprof(["import", "att", "raw", "-d", "again", "--set", &setting]).succeeds();
    assert_eq!(scratch.read(STATS.replace("out/", "again/")), scratch.read(STATS));
}

#[test]
fn comgr_and_llvm_give_the_same_statistics() {
    let scratch = with_raw(&Trace::new(Gpu::Gfx942).sample());
    let rocm = Hip::V6.library_dir().join("..");
    let [comgr, llvm] = ["comgr", "llvm"].map(|choice| {
        let setting = format!("plugins.att.disassembler={choice}");
        scratch
            .rocprof(["import", "att", "raw", "-d", choice, "--set", &setting])
            .env("ROCM_PATH", &rocm)
            .succeeds();
        scratch.read(STATS.replace("out/", &format!("{choice}/")))
    });
    assert!(comgr == llvm && comgr.contains("s_cbranch_scc1"), "{comgr}\n{llvm}");
}

#[test]
fn a_truncated_stream_gives_its_start_and_nothing_at_all_is_an_error() {
    let trace = Trace::new(Gpu::Gfx1100).kernel(SCALE).scale_wave(0, 100).clone();
    let scratch = with_raw(&trace);
    let stream = "raw/42_9_shader_engine_0_1.att";
    scratch.write(stream, &trace.bytes()[..trace.bytes().len() / 2]);
    assert_has(
        &scratch.rocprof(IMPORT).succeeds().stderr,
        &["42_9_shader_engine_0_1.att", "truncated", "s_waitcnt vmcnt(0)"],
    );

    let cases: [(&[u8], _); 3] =
        [(b"", "empty"), (b"not a trace at all", "not a thread trace"), (&trace.bytes()[..40], "no wave")];
    for (number, (bytes, reason)) in cases.into_iter().enumerate() {
        scratch.write(stream, bytes);
        let summary = scratch.rocprof(["import", "att", "raw", "-d", &format!("out{number}")]).fails().stderr;
        assert_has(&summary, &[reason]);
        assert_offers_no_timeline(&summary);
    }
    std::fs::remove_file(scratch.path(stream)).unwrap();
    assert_has(
        &scratch.rocprof(["import", "att", "raw", "-d", "none"]).fails().stderr,
        &["raw has no thread trace"],
    );
}

/// A folder with a sample for the stand-in, and the words that load it and name two kernels.
fn with_sample() -> (Scratch, String) {
    let scratch = Scratch::new();
    scratch.write("code", Gpu::Gfx942.code_object());
    scratch.write("sample", Trace::new(Gpu::Gfx942).sample().bytes());
    (scratch, format!("load {OBJECT_ID} {LOAD_ADDRESS} code kernel 1 _Z5scalePfi.kd kernel 2 other.kd"))
}

#[test]
fn each_known_sdk_is_collected_from_with_its_own_callback() {
    for (version, abi) in [
        ("10000", "plain"),
        ("10100", "plain"),
        ("10300", "flags"),
        ("10305", "bundle"),
        ("10402", "bundle"),
        ("10500", "bundle"),
    ] {
        let (scratch, loading) = with_sample();
        let script = format!("{loading} launch 1 sample launch 1 sample launch 2 sample");
        let output = stand_in::run(&scratch, &[], &script)
            .env("STAND_IN_VERSION", version)
            .env("STAND_IN_ABI", abi)
            .succeeds();
        assert_eq!(output.stdout, "cu=0x1 engines=0x1 buffer=0x10000000 simd=0xf serialize=0\n");
        assert_has(&output.stderr, &["s_waitcnt vmcnt(0)", "kernels.S:"]);
        assert_eq!(traced_dispatches(&scratch), [1, 3], "{version}");
    }
}

#[test]
fn the_options_reach_the_sdk_and_select_launches() {
    let (scratch, loading) = with_sample();
    let flags = "--att-target-cu 3 --att-shader-engine-mask 0x2 --att-simd-select 0x5 --att-buffer-size 0x6000000 \
                 --att-serialize-all --kernel-iteration-range [2,[4-5]] --kernel-include-regex float|other \
                 --kernel-exclude-regex ^other$";
    let launches = "launch 1 code,sample launch 2 code,sample ".repeat(6);
    let output = stand_in::run(&scratch, &Vec::from_iter(flags.split(' ')), &format!("{loading} {launches}"))
        .succeeds();
    assert_eq!(output.stdout, "cu=0x3 engines=0x2 buffer=0x6000000 simd=0x5 serialize=0x1\n");
    assert_eq!(traced_dispatches(&scratch), [3, 7, 9]);
    assert!(scratch.path("out/ui_output_agent_9_dispatch_3/se1_sm0_sl2_wv0.json").exists());
}

#[test]
fn traces_survive_sigkill_and_code_objects_may_lie_in_files() {
    let scratch = Scratch::new();
    let elf = Gpu::Gfx1201.code_object();
    scratch.write("fat binary", [b"sixteen bytes...", elf, b"more"].concat());
    // With two copies loaded and no markers, only the recorded load address can tell which one ran.
    scratch.write("sample", Trace::unmarked(Gpu::Gfx1201).sample().bytes());
    let uri = format!("file://{}%20binary#offset=0x10&size={}", scratch.path("fat").display(), elf.len());
    let script =
        format!("load-uri 3 4096 {uri} load-uri 4 {LOAD_ADDRESS} {uri} kernel 1 scale launch 1 sample kill");
    stand_in::run(&scratch, &[], &script).fails();
    assert_eq!(traced_dispatches(&scratch), [1]);
    assert_has(&scratch.read(STATS), &["4,16384,\"; _Z5scalePfi\""]);
}

#[test]
fn what_a_descendant_traces_after_the_run_is_in_the_next_timeline() {
    let (scratch, loading) = with_sample();
    let replay = format!("$0 {loading} launch 1 sample");
    let script = format!("(until [ -e go ]; do sleep 0.01; done; {replay}; touch done) & {replay}");
    let run = scratch.rocprof(["run", "--att", "-d", "out", "--", "sh", "-c", &script]);
    let mut running = run.arg(stand_in::program()).env("LD_LIBRARY_PATH", stand_in::folder()).spawn();
    assert!(running.wait().status.success());
    let waves = || scratch.trace("out").count("select count(*) from slice where depth = 0");
    assert_eq!(waves(), 2);
    scratch.write("go", "");
    e2e::wait_until("the descendant is done", || scratch.path("done").exists());
    scratch.rocprof(["export", "out"]).succeeds();
    assert_eq!(waves(), 4);
}

#[test]
fn an_export_of_one_rank_has_only_its_thread_traces() {
    let (scratch, loading) = with_sample();
    for (rank, launches) in [("0", "launch 1 sample"), ("1", "launch 3 sample launch 1 sample")] {
        let run = stand_in::run(&scratch, &[], &format!("{loading} {launches}"));
        run.env("RANK", rank).env("WORLD_SIZE", "2").env("MASTER_ADDR", "localhost").succeeds();
    }
    assert_eq!(traced_dispatches(&scratch), [1, 2]);
    std::fs::rename(scratch.path("out"), scratch.path("both")).unwrap();
    let summary = scratch.rocprof(["export", "both", "--ranks", "1", "-d", "out"]).succeeds().stderr;
    assert_eq!(traced_dispatches(&scratch), [2]);
    assert!(!summary.contains("warning"), "{summary}");
}

#[test]
fn a_run_that_collects_nothing_or_too_much_says_why() {
    type Case = (&'static [&'static str], &'static [(&'static str, &'static str)], &'static str);
    let cases: [Case; 5] = [
        (&["--kernel-include-regex", "absent"], &[], "no launch was selected"),
        (&["--paused"], &[], "while recording was off"),
        (&[], &[("STAND_IN_REFUSE", "1")], "the stand-in refuses"),
        (&[], &[("STAND_IN_ABI", "flags")], "passes its data differently"),
        (&[], &[("STAND_IN_ABI", "flags"), ("STAND_IN_VERSION", "10300")], "--att-buffer-size"),
    ];
    for (flags, environment, reason) in cases {
        let (scratch, loading) = with_sample();
        let command = stand_in::run(&scratch, flags, &format!("{loading} full launch 1 sample"));
        let output =
            environment.iter().fold(command, |command, (name, value)| command.env(name, value)).succeeds();
        assert_has(&output.stderr, &[reason]);
    }
    let scratch = Scratch::new();
    let output = scratch
        .rocprof(["run", "--att", "-d", "out", "--", "true"])
        .env("LD_LIBRARY_PATH", stand_in::folder())
        .succeeds();
    assert_has(&output.stderr, &["no thread trace was collected"]);
}

#[test]
fn a_runtime_that_never_starts_the_sdk_is_still_traced_and_the_user_is_told() {
    let scratch = Scratch::new();
    let command =
        scratch.rocprof(["run", "--att", "-d", "out", "--"]).arg(Program::new("counts.hip").build()).arg("5");
    let output = command.gpu(Hip::V6).env("LD_LIBRARY_PATH", stand_in::folder()).succeeds();
    assert_has(&output.stderr, &["alpha", "without rocprofiler-register"]);
}

#[test]
fn the_program_does_not_start_without_a_usable_sdk_or_with_bad_options() {
    let scratch = Scratch::new();
    let run = |flags: &[&str]| {
        scratch.rocprof(["run", "--att", "-d", "out"]).args(flags).args(["--", "touch", "started"])
    };
    assert_has(&run(&[]).fails().stderr, &["rocprofiler-sdk", "not found", "ROCM_PATH"]);
    let with_sdk = |flags: &[&str]| run(flags).env("LD_LIBRARY_PATH", stand_in::folder());
    for (version, reason) in [
        ("600", "0.6.0 has no thread trace"),
        ("10303", "does not know"),
        ("10600", "1.6.0"),
        ("20000", "2.0.0"),
    ] {
        assert_has(&with_sdk(&[]).env("STAND_IN_VERSION", version).fails().stderr, &[reason]);
    }
    for (flag, value) in
        [("--kernel-iteration-range", "5-2"), ("--att-target-cu", "16"), ("--att-buffer-size", "4096")]
    {
        assert_has(&with_sdk(&[flag, value]).fails().stderr, &[value]);
    }
    assert_has(&with_sdk(&["--att-activity", "8"]).fails().stderr, &["--att-activity", "import att"]);
    assert_has(&with_sdk(&["--att-library-path", "/opt/rocm/lib"]).fails().stderr, &["decoder is built in"]);
    assert!(!scratch.path("started").exists());
}

#[test]
fn a_gpu_that_cannot_be_traced_so_is_refused_at_the_start_or_else_left_out_in_the_program() {
    for (flags, target, reason) in [
        ("--att-shader-engine-mask 0xff --att-buffer-size 1MiB", "90402", "gfx942: give at least 2MiB"),
        ("--att-buffer-size 1GiB", "110000", "gfx1100: give at most 512MiB"),
        ("--att-shader-engine-mask 0x100", "90402", "none of the 8 shader engines"),
        ("--att-target-cu 1", "120500", "gfx1250 cannot be decoded"),
    ] {
        let (scratch, loading) = with_sample();
        let run = || {
            let command = scratch.rocprof(["run", "--att", "-d", "out"]).args(flags.split(' ')).arg("--");
            command.env("LD_LIBRARY_PATH", stand_in::folder())
        };
        let refused =
            run().args(["touch", "started"]).env("STAND_IN_TARGET", target).env("STAND_IN_ENGINES", "8");
        assert_has(&refused.fails().stderr, &[reason]);
        assert!(!scratch.path("started").exists());

        // As under `srun`, the program has another GPU than the launcher.
        let elsewhere = ["env", &format!("STAND_IN_TARGET={target}"), "STAND_IN_ENGINES=8"].map(String::from);
        let script = format!("{loading} launch 1 sample");
        let command = run().args(elsewhere).arg(stand_in::program()).args(script.split(' '));
        let engines_here = if flags.contains("0xff") { "2" } else { "32" };
        let output = command.env("STAND_IN_ENGINES", engines_here).succeeds();
        assert_has(&output.stderr, &[reason]);
        assert_eq!((output.stdout.as_str(), traced_dispatches(&scratch)), ("", vec![]));
    }
}

#[test]
fn the_sdk_of_a_wheel_is_found_and_reaches_the_runtime_without_a_link_to_it() {
    for (command, path) in [("venv/bin/train", ""), ("train", "venv/bin"), ("./script", "venv/bin")] {
        let (scratch, _) = with_sample();
        let wheel = Sdk::install_as_wheel(&scratch.path("venv/lib/python3.12/site-packages/_rocm_sdk_core"));
        std::fs::create_dir(scratch.path("venv/bin")).unwrap();
        for name in ["venv/bin/train", "venv/bin/python3", "script"] {
            std::os::unix::fs::symlink(Program::new("counts.hip").build(), scratch.path(name)).unwrap();
        }
        let run = scratch.rocprof([
            "run",
            "--att",
            "--kernel-include-regex",
            "alpha",
            "-d",
            "out",
            "--",
            command,
            "5",
        ]);
        let run = run.gpu(Hip::V6).registers_with(&wheel).env("PATH", scratch.path(path));
        run.env("STAND_IN_STREAMS", "sample").succeeds();
        let names = std::fs::read_dir(scratch.path("out")).unwrap().map(|file| file.unwrap().file_name());
        assert_eq!(
            names.filter(|name| name.to_string_lossy().starts_with("ui_output_")).count(),
            1,
            "{command}"
        );
    }
}

#[test]
fn doctor_says_what_is_installed_and_that_no_hardware_was_tried() {
    let scratch = Scratch::new();
    let without = scratch.rocprof(["doctor"]).run().stdout;
    assert_has(&without, &["rocprofiler-sdk was not found", "has not run on hardware", "disassembles"]);
    let with = scratch.rocprof(["doctor"]).env("LD_LIBRARY_PATH", stand_in::folder()).run().stdout;
    assert_has(&with, &["rocprofiler-sdk 1.0.0"]);
}

#[test]
fn sources_elsewhere_are_copied_only_if_the_user_allows_it() {
    let scratch = with_raw(&Trace::new(Gpu::Gfx942).sample());
    let copy = scratch.path(format!("{VIEWER}/source_0_kernels.S"));
    assert_has(&scratch.rocprof(IMPORT).succeeds().stderr, &["/kernels.S;", "--att-source-root"]);
    assert!(!copy.exists());
    let allowed = scratch.rocprof(["export", "out", "--att-source-root"]).arg(e2e::checkout()).succeeds();
    assert_has(&allowed.stderr, &["has copies of", "/kernels.S"]);
    assert!(copy.exists());
}

#[test]
fn a_stream_that_is_larger_than_the_size_limit_is_not_stored() {
    let (scratch, loading) = with_sample();
    scratch.write("large", vec![0; 2 << 20]);
    let output =
        stand_in::run(&scratch, &["--size-limit", "1MiB"], &format!("{loading} launch 1 large")).succeeds();
    assert!(scratch.capture_size("out") <= 1 << 20);
    assert_has(&output.stderr, &["the size limit left no room"]);
}
