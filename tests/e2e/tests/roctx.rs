//! ROCTx, by every way in.

use e2e::{Hip, Program, Roctx, Scratch, python, source};
use std::path::{Path, PathBuf};

const SLICES: &str = "select name, depth from slice order by ts";
const BASIC: [&str; 5] = ["outer", "inner", "crossing", "worker", "mark"];

fn amd_library() -> PathBuf {
    Hip::V7.library_dir().join("libroctx64.so.4")
}

fn stand_in(soname: &str) -> PathBuf {
    Program::new("roctx_stand_in.c").shared(soname).build()
}

/// The test program, with only the functions that every ROCTx library has.
fn linked_with(library: &Path) -> Program {
    Program::new("roctx_calls.c").flags(["-DLEGACY_ONLY"]).flags([Roctx::include_flag()]).link(library)
}

fn calls() -> PathBuf {
    Program::new("roctx_calls.c").roctx().build()
}

fn names(scratch: &Scratch) -> Vec<String> {
    scratch.trace("out").query(SLICES).into_iter().map(|row| row[0].clone()).collect()
}

fn profile(program: &Path, arguments: &[&str]) -> (Scratch, e2e::Output) {
    let scratch = Scratch::new();
    let output = scratch.rocprof(["run", "-d", "out", "--"]).arg(program).args(arguments).succeeds();
    (scratch, output)
}

#[test]
fn linked_programs_are_recorded_whatever_the_library() {
    let programs = [
        linked_with(&Roctx::library()),
        linked_with(&Roctx::library()).flags(["-fno-plt", "-Wl,-z,now"]),
        linked_with(&amd_library()).hip(Hip::V7),
        linked_with(&stand_in("libroctx64-1a2b3c4d.so")),
    ];
    for program in programs {
        assert_eq!(names(&profile(&program.build(), &[]).0), BASIC);
    }
}

#[test]
fn the_new_library_still_gets_every_call() {
    let program = linked_with(&stand_in("librocprofiler-sdk-roctx.so.1")).build();
    let (scratch, profiled) = profile(&program, &[]);
    assert_eq!(names(&scratch), BASIC);
    assert!(profiled.stdout.contains("start crossing\n") && profiled.stdout.contains("stop 1\n"));
    assert_eq!(profiled.stdout, scratch.command(&program).succeeds().stdout);
}

#[test]
fn a_constructor_may_wait_for_a_thread_that_uses_the_new_library() {
    let library = Program::new("roctx_late_library.c").flags(["-DLIBRARY"]);
    let library = library.link(stand_in("librocprofiler-sdk-roctx.so.1")).shared("liblate.so").build();
    let (scratch, output) =
        profile(&Program::new("roctx_late_library.c").build(), &[library.to_str().unwrap()]);
    assert_eq!(names(&scratch), ["loading", "loaded"]);
    assert_eq!(output.stdout, "mark loaded\n");
}

#[test]
fn a_wrapper_that_opens_the_real_library_records_each_call_once() {
    let real = format!("-DREAL={:?}", Roctx::library());
    let wrapper = Program::new("roctx_wrapper.c").flags([real]).shared("libwrapper.so").build();
    assert_eq!(names(&profile(&linked_with(&wrapper).build(), &[]).0), BASIC);
}

#[test]
fn sanitizers_find_their_own_functions_through_our_dlsym() {
    for sanitizer in ["thread", "address", "leak", "undefined"] {
        let program =
            Program::new("roctx_calls.c").roctx().flags([format!("-fsanitize={sanitizer}")]).build();
        // ThreadSanitizer does not start under the address randomisation of recent kernels.
        let (scratch, _) = profile("setarch".as_ref(), &["-R", program.to_str().unwrap()]);
        assert_eq!(names(&scratch), BASIC, "{sanitizer}");
    }
}

#[test]
fn another_tools_callback_sees_what_it_sees_without_us() {
    for program in [linked_with(&amd_library()).hip(Hip::V7).build(), calls()] {
        let (scratch, profiled) = profile(&program, &["tracer"]);
        assert_eq!(names(&scratch), BASIC);
        assert!(profiled.stdout.contains("6 3 crossing 1\n"));
        assert_eq!(profiled.stdout, scratch.command(&program).arg("tracer").succeeds().stdout);
    }
}

#[test]
fn the_drop_in_has_every_symbol_under_its_version() {
    let (scratch, _) = profile(&calls(), &["versions"]);
    assert_eq!(names(&scratch), ["versioned"]);
    for scene in ["versions", "basic", "awkward", "pause", "fork"] {
        scratch.command(calls()).arg(scene).succeeds();
    }
}

fn python_ranges(
    way: &str,
    library: &Path,
    prepare: impl FnOnce(&Scratch, e2e::Cmd) -> e2e::Cmd,
) -> ([i64; 2], String) {
    let scratch = Scratch::new();
    let command = scratch.rocprof(["run", "-d", "out", "--"]).arg(python()).arg(source("roctx_python.py"));
    let output = prepare(&scratch, command.arg(way).arg(library)).succeeds();
    let processes = "select count(distinct upid) from thread_slice";
    let steps = "select count(*) from slice where name glob 'step *' and dur >= 0";
    (
        scratch
            .trace("out")
            .counts([steps, &format!("include perfetto module slices.with_context; {processes}")]),
        output.stderr,
    )
}

#[test]
fn handles_opened_by_any_name_or_path_are_recorded() {
    for library in
        [Roctx::library(), stand_in("librocprofiler-sdk-roctx.so.1"), stand_in("libroctx64-1a2b3c4d.so")]
    {
        assert_eq!(python_ranges("ctypes", &library, |_, command| command).0, [100, 1], "{library:?}");
    }
    let by_name =
        |_: &Scratch, command: e2e::Cmd| command.env("LD_LIBRARY_PATH", Roctx::library().parent().unwrap());
    for name in ["libroctx64.so", "libroctx64.so.4"] {
        assert_eq!(python_ranges("ctypes", name.as_ref(), by_name).0, [100, 1], "{name}");
    }
}

#[test]
fn amds_python_binding_is_recorded() {
    let in_rocm = |scratch: &Scratch, command: e2e::Cmd| {
        scratch.write("rocm/lib/libroctx64.so", std::fs::read(amd_library()).unwrap());
        command.env("ROCM_PATH", scratch.path("rocm"))
    };
    assert_eq!(python_ranges("binding", "".as_ref(), in_rocm).0, [100, 1]);
}

#[test]
fn a_handle_that_is_bound_deeply_is_recorded() {
    let (counts, summary) = python_ranges("deepbind", &Roctx::library(), |_, command| command);
    assert_eq!(counts, [100, 1]);
    assert!(!summary.contains("warning"), "{summary}");
}

#[test]
fn terminated_python_workers_keep_their_ranges() {
    for way in ["fork", "spawn", "forkserver"] {
        assert_eq!(python_ranges(way, &Roctx::library(), |_, command| command).0, [300, 3], "{way}");
    }
}

#[test]
fn constructors_and_destructors_are_recorded() {
    let early = Program::new("roctx_early.c").roctx().shared("libearly.so").build();
    let program = Program::new("roctx_calls.c").flags(["-Wl,--no-as-needed"]).roctx().link(early).build();
    assert_eq!(names(&profile(&program, &["nothing"]).0), ["constructor", "destructor"]);
}

#[test]
fn awkward_messages_misplace_nothing() {
    let (scratch, output) = profile(&calls(), &["awkward"]);
    let query = "select iif(length(name) > 99, length(name), name), depth, dur = -1 from slice order by ts";
    let slices: Vec<_> = scratch.trace("out").query(query).iter().map(|row| row.join("|")).collect();
    let expected = [
        "outer|0|0",
        "|1|0",
        "|1|0",
        "|0|0",
        "|1|0",
        r"bad \xff byte|1|0",
        "20000|1|0",
        "61440|1|0",
        "reused a|1|0",
        "reused b|1|0",
        "reused a|1|0",
        "reused b|1|0",
        "abandoned|0|1",
        "worker|0|0",
        "open at exit|0|1",
        "never stopped|0|1",
    ];
    assert_eq!(slices, expected);
    assert!(output.stderr.contains("open at exit"), "{output}");
}

#[test]
fn pausing_applies_to_the_process_or_to_one_thread() {
    let (scratch, _) = profile(&calls(), &["pause"]);
    let query = "select slice.name, depth, dur >= 0, thread.name = 'trainer' from slice \
                 join thread_track on track_id = thread_track.id join thread using (utid) order by ts";
    let slices: Vec<_> = scratch.trace("out").query(query).iter().map(|row| row.join("|")).collect();
    assert_eq!(slices, ["begun before|0|1|1", "resumed|0|1|1", "other thread|0|1|0", "own thread|0|1|1"]);
}

#[test]
fn threads_that_open_and_shut_one_window_lose_none_of_its_ranges() {
    let scratch = Scratch::new();
    let run = scratch.rocprof(["run", "-d", "out", "-f", "none", "--range-window", "busy", "--"]);
    run.arg(calls()).args(["threads", "100000"]).succeeds();
    let report = scratch.rocprof(["report", "out"]).succeeds().stdout;
    assert!(report.contains(" 300000 events"), "{report}");
}

#[test]
fn ten_million_names_do_not_grow_the_program() {
    let scratch = Scratch::new();
    let output = scratch
        .rocprof(["run", "-f", "none", "-d", "out", "--"])
        .arg(calls())
        .args(["unique", "10000000"])
        .succeeds();
    let grown_kilobytes: u64 = output.stdout.trim().parse().unwrap();
    assert!(grown_kilobytes < 2048, "{grown_kilobytes} kB");
    let report = scratch.rocprof(["report", "out"]).succeeds().stdout;
    let row = report.lines().find(|line| line.contains("aten::mm, op_id = *")).unwrap_or_default();
    assert!(row.replace(',', "").contains("10000000"), "{report}");
}

#[test]
fn a_disabled_plugin_is_neither_mapped_nor_heard() {
    for (enabled, slices) in [("true", 5), ("false", 0)] {
        let scratch = Scratch::new();
        scratch.write("rocprof.toml", format!("[plugins.roctx]\nenabled = {enabled}\n"));
        let script = "\"$0\" && cat /proc/self/maps /proc/$PPID/maps";
        let output = scratch.rocprof(["run", "-d", "out", "--", "sh", "-c", script]).arg(calls()).succeeds();
        assert!(output.stdout.contains("roctracer"));
        assert_eq!(output.stdout.contains("roctx"), slices > 0);
        assert_eq!(names(&scratch).len(), slices);
    }
}
