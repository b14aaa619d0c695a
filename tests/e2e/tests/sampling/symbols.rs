//! What frames are called.

use crate::{Folded, Mode, at_stage, cases, in_both_modes, library, optimised, run};
use e2e::{Hip, Program, Running, Scratch, python312, source};
use std::fs;

in_both_modes!(
    libraries_that_take_turns_at_an_address_are_told_apart,
    libraries_that_are_opened_in_unusual_ways_have_symbols,
    a_library_that_has_no_file_gives_an_offset,
    a_stripped_library_gives_an_offset_and_its_callers,
    a_program_that_is_replaced_during_the_run_keeps_its_symbols,
    a_program_with_fixed_addresses_and_no_build_id_has_symbols,
    python_functions_lie_between_native_frames,
);

fn libraries_that_take_turns_at_an_address_are_told_apart(mode: Mode) {
    let scratch = Scratch::new();
    let [first, second] = ["first", "other"].map(|function| library(function).build());
    fs::copy(second, scratch.path("the second.so")).unwrap();
    run(&scratch, mode, &[])
        .arg(cases())
        .arg("libraries")
        .arg(&first)
        .arg("./the second.so")
        .arg(&first)
        .succeeds();
    let folded = Folded::cpu(&scratch);
    folded.assert_spent("main;libraries;work;first", 400.0);
    folded.assert_spent("main;libraries;work;other", 200.0);
}

fn wait_until_held(running: &Running, name: &str) {
    let has_name = |entry: fs::DirEntry| {
        fs::read_link(entry.path()).is_ok_and(|file| file.to_string_lossy().ends_with(name))
    };
    let descriptors = || fs::read_dir(format!("/proc/{}/fd", running.pid())).unwrap().flatten();
    e2e::wait_until("the launcher has opened the file", || descriptors().any(has_name));
}

fn libraries_that_are_opened_in_unusual_ways_have_symbols(mode: Mode) {
    let (plain, bare) = (library("odd").build(), library("odd").flags(["-nostartfiles"]).build());
    for (how, file, name) in [
        ("dlopen", &bare, "/libodd.so"),
        ("dlmopen", &plain, "/libodd.so"),
        ("memfd", &plain, ":copy (deleted)"),
    ] {
        let scratch = Scratch::new();
        let mut running = run(&scratch, mode, &[]).arg(cases()).args(["unusual", how]).arg(file).spawn();
        at_stage(&scratch, &running, "done", || wait_until_held(&running, name));
        assert!(running.wait().status.success());
        Folded::cpu(&scratch).assert_spent("main;unusual_library;work;odd", 200.0);
    }
}

fn a_library_that_has_no_file_gives_an_offset(mode: Mode) {
    let scratch = Scratch::new();
    scratch.write("done", "");
    run(&scratch, mode, &[])
        .arg(cases())
        .args(["unusual", "closed memfd"])
        .arg(library("odd").build())
        .succeeds();
    let folded = Folded::cpu(&scratch);
    // The launcher may have been quick enough to open it.
    let is_named = |stack: &str| stack.contains(";memfd:copy+0x") || stack.contains(";work;odd");
    assert!(folded.matching(is_named) > 120.0, "{folded:#?}");
}

fn a_stripped_library_gives_an_offset_and_its_callers(mode: Mode) {
    let scratch = Scratch::new();
    let whole = library("hidden").build();
    scratch.command("strip").arg(&whole).args(["-o", "libbare.so"]).succeeds();
    let symbols = scratch.command("nm").arg(&whole).succeeds().stdout;
    let address =
        symbols.lines().find_map(|line| line.strip_suffix(" t hidden")).unwrap().trim_start_matches('0');
    run(&scratch, mode, &[]).arg(cases()).args(["libraries", "./libbare.so"]).succeeds();
    Folded::cpu(&scratch).assert_spent(&format!("main;libraries;work;libbare.so+0x{address}"), 200.0);
}

fn a_program_that_is_replaced_during_the_run_keeps_its_symbols(mode: Mode) {
    let scratch = Scratch::new();
    scratch.command("cp").arg(cases()).arg("app").succeeds();
    let mut running = run(&scratch, mode, &[]).args(["./app", "phases"]).spawn();
    at_stage(&scratch, &running, "first", || {
        wait_until_held(&running, "/app");
        fs::remove_file(scratch.path("app")).unwrap();
        fs::copy(optimised("sampling_split.c").build(), scratch.path("app")).unwrap();
    });
    at_stage(&scratch, &running, "second", || {});
    assert!(running.wait().status.success());
    Folded::cpu(&scratch).assert_spent("main;phases;during", 200.0);

    let first = scratch.read("out/cpu.folded");
    fs::remove_file(scratch.path("app")).unwrap();
    fs::rename(scratch.path("out"), scratch.path("moved")).unwrap();
    fs::remove_file(scratch.path("moved/cpu.folded")).unwrap();
    scratch.rocprof(["export", "moved", "-f", "folded"]).succeeds();
    assert_eq!(scratch.read("moved/cpu.folded"), first);
}

fn a_program_with_fixed_addresses_and_no_build_id_has_symbols(mode: Mode) {
    let scratch = Scratch::new();
    let program = optimised("sampling_cases.c").flags(["-g0", "-no-pie", "-Wl,--build-id=none"]).build();
    run(&scratch, mode, &[]).arg(program).arg("exec").succeeds();
    Folded::cpu(&scratch).assert_spent("main;in_exec", 200.0);
}

fn python_functions_lie_between_native_frames(mode: Mode) {
    let scratch = Scratch::new();
    let script = source("sampling_hip.py");
    run(&scratch, mode, &[]).arg(python312()).args(["-X", "perf"]).arg(&script).gpu(Hip::V6).succeeds();
    let folded = Folded::cpu(&scratch);
    let python = |function| format!(";py::{function}:{};", script.display());
    let in_order = |stack: &str, frames: &[&str]| {
        frames.iter().try_fold(stack, |rest, frame| Some(&rest[rest.find(frame)? + 1..])).is_some()
    };
    let through = |frames: &[&str]| folded.matching(|stack| in_order(stack, frames));
    let (train, allocate) = (python("train"), python("allocate_and_free"));
    assert!(through(&[";Py_BytesMain;", &train, &python("prepare_batch")]) > 150.0, "{folded:#?}");
    assert!(
        through(&[";Py_BytesMain;", &train, &allocate, ";ffi_call", ";libamdhip64.so"]) > 0.0,
        "{folded:#?}"
    );
    assert!(folded.under("[truncated]") < 0.05 * folded.total(), "{folded:#?}");
}

#[test]
fn inlined_frames_have_their_names_files_and_lines() {
    let scratch = Scratch::new();
    run(&scratch, Mode::Perf, &["-f", "pprof"]).arg(optimised("sampling_names.cpp").build()).succeeds();
    let (outer, inlined) =
        ("solver::(anonymous namespace)::iterate(double)", "void solver::relax<double>(double)");
    Folded::cpu(&scratch).assert_spent(&format!("main;{outer};{inlined}"), 300.0);
    let top = crate::outputs::pprof(&scratch, &["-top", "-lines", "out/cpu.pb.gz"]);
    for (function, line) in [(inlined, 6), (outer, 9), ("main", 13)] {
        let place = format!("{function} {}:{line}\n", source("sampling_names.cpp").display());
        assert!(top.contains(&place), "{place} is not in {top}");
    }
}

#[test]
fn rust_names_are_demangled() {
    let scratch = Scratch::new();
    let text = "mod work { #[inline(never)] pub fn spin<T>(_: T) { for n in 0..300_000_000u64 { std::hint::black_box(n); } } }
        fn main() { work::spin([0u8; 4]); std::hint::black_box(0); }";
    let rustc = std::path::Path::new(env!("CARGO")).with_file_name("rustc");
    let flags = ["-O", "-Csymbol-mangling-version=v0"];
    scratch.command(rustc).args(flags).arg(scratch.write("app.rs", text)).succeeds();
    run(&scratch, Mode::Perf, &[]).arg("./app").succeeds();
    let folded = Folded::cpu(&scratch);
    assert!(folded.under("app::main;app::work::spin::<[u8\\x3b 4]>") > 0.5 * folded.total(), "{folded:#?}");
}

/// Runs the stripped `libbare.so`, and expects the name of a function that only its debug file has.
fn assert_debug_file_is_found(scratch: &Scratch, flags: &[&str]) {
    run(scratch, Mode::Perf, flags).arg(cases()).args(["libraries", "./libbare.so"]).succeeds();
    Folded::cpu(scratch).assert_spent("work;hidden", 200.0);
}

fn split_off(scratch: &Scratch, library: Program, debug_file: &str) {
    let whole = library.build();
    scratch.write(debug_file, "");
    let flags = ["--only-keep-debug", "--compress-debug-sections"];
    scratch.command("objcopy").args(flags).arg(&whole).arg(debug_file).succeeds();
    scratch.command("strip").arg(&whole).args(["-o", "libbare.so"]).succeeds();
}

#[test]
fn a_debug_file_is_found_by_build_id() {
    let scratch = Scratch::new();
    let library = library("hidden").flags(["-Wl,--build-id=0x0123456789abcdef"]);
    split_off(&scratch, library, "debug/.build-id/01/23456789abcdef.debug");
    assert_debug_file_is_found(&scratch, &["--set", "plugins.sampling.debug_dirs=[\"debug\"]"]);
}

#[test]
fn a_debug_file_is_found_by_its_link() {
    let scratch = Scratch::new();
    split_off(&scratch, library("hidden").flags(["-Wl,--build-id=none"]), ".debug/bare.debug");
    scratch.command("objcopy").args(["--add-gnu-debuglink=.debug/bare.debug", "libbare.so"]).succeeds();
    assert_debug_file_is_found(&scratch, &[]);
}
