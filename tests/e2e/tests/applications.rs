//! Real applications on the emulator. Each must do what it does unprofiled, and have every kernel in its trace.

use e2e::{Cmd, Dispatch, Hip, Program, Scratch, assert_same_kernels, installed, python, source};
use serde_json::Value;
use std::collections::BTreeSet;
use std::ffi::OsString;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

const LOADER: &str = "ld-linux-x86-64.so.2";

struct Application {
    scratch: Scratch,
    hip: Hip,
    command: Vec<OsString>,
    environment: Vec<(&'static str, OsString)>,
    /// The part of a line of output that is the same in every run.
    steady_part: fn(&str) -> &str,
}

impl Application {
    fn new(hip: Hip, program: impl Into<OsString>) -> Self {
        let command = vec![program.into()];
        Self { scratch: Scratch::new(), hip, command, environment: Vec::new(), steady_part: |line| line }
    }

    /// A program of a private tree of Debian's packages, which starts through that tree's loader.
    fn packaged(hip: Hip, tree: &str, command_line: &str) -> Self {
        let tree = installed(tree);
        let mut application = Self::new(hip, tree.join("lib").join(LOADER));
        let libraries = std::env::join_paths([tree.join("lib"), tree.join("lib/llama")]).unwrap();
        let mut words = command_line.split(' ');
        let program = tree.join("usr/bin").join(words.next().unwrap());
        application.command.extend(["--library-path".into(), libraries, program.into()]);
        application.command.extend(words.map(OsString::from));
        application
    }

    fn env(mut self, name: &'static str, value: impl Into<OsString>) -> Self {
        self.environment.push((name, value.into()));
        self
    }

    fn output_of(&self, command: Cmd, log: &str) -> Vec<String> {
        // Lengths that differ from kernel to kernel show a time that is given to the wrong one.
        let command = command.gpu(self.hip).env("FAKE_GPU_DISPATCHES", log).env("FAKE_GPU_GROUP_NS", "10");
        let command =
            self.environment.iter().fold(command, |command, (name, value)| command.env(name, value));
        command.succeeds().stdout.lines().map(|line| (self.steady_part)(line).to_owned()).collect()
    }

    /// Returns the program's output and its kernels.
    #[track_caller]
    fn check(&self) -> (Vec<String>, Vec<Dispatch>) {
        let Self { scratch, command, .. } = self;
        let unprofiled = self.output_of(scratch.command(&command[0]).args(&command[1..]), "unprofiled");
        let profiler = scratch.rocprof(["run", "-d", "out", "-o", "app", "-f", "csv", "--"]);
        assert_eq!(self.output_of(profiler.args(command), "profiled"), unprofiled);
        let ran = scratch.dispatches("profiled");
        assert_eq!(ran.len(), scratch.dispatches("unprofiled").len());
        assert_same_kernels(&scratch.traced_kernels("out/app_kernel_trace.csv"), &ran);
        (unprofiled, ran)
    }

    /// The report of the checked run, which must name each of `kernels` as `c++filt` does, where that can.
    #[track_caller]
    fn report_with_gnu_names(&self, kernels: &[Dispatch]) -> Value {
        let report = self.scratch.rocprof(["report", "out", "--json"]).succeeds().stdout;
        let report: Value = serde_json::from_str(&report).unwrap();
        let symbols = BTreeSet::from_iter(kernels.iter().map(|kernel| kernel.symbol.trim_end_matches(".kd")));
        let names = self.scratch.command("c++filt").args(symbols).succeeds().stdout;
        let rows = report["tables"][0]["rows"].as_array().unwrap();
        for name in names.lines().filter(|name| name.ends_with(')')) {
            assert!(rows.iter().any(|row| row["name"] == name), "{name}");
        }
        report
    }
}

/// A prompt of 32 tokens, and then 50 tokens, each of which is a graph's replay.
fn llama(gpus: &str) -> Application {
    let command_line = "llama-bench -m tiny.gguf -p 32 -n 50 -r 1 -t 1 -sm layer -o jsonl";
    let mut llama = Application::packaged(Hip::V64, "llama", command_line);
    llama.steady_part = |line| line.split("\"test_time\"").next().unwrap();
    let scratch = &llama.scratch;
    scratch.command(python()).arg(source("applications/tiny_llama.py")).arg("tiny.gguf").succeeds();
    // It looks for its back ends in the system's folder and in the current one.
    for name in ["libggml-hip.so", "libggml-cpu-x64.so"] {
        symlink(installed("llama/lib/ggml/backends0").join(name), scratch.path(name)).unwrap();
    }
    llama.env("FAKE_GPU_GFX", "gfx90a").env("FAKE_GPU_COUNT", gpus)
}

#[track_caller]
fn check_llama(llama: Application, gpus: u32) {
    let (results, kernels) = llama.check();
    assert_eq!(results.len(), 2, "{results:?}");
    for gpu in 0..gpus {
        assert!(
            kernels.iter().filter(|kernel| kernel.gpu == gpu).count() > 50 * 50,
            "GPU {gpu} did too little"
        );
    }
    let report = llama.report_with_gnu_names(&kernels);
    // The first tokens are a warm-up, and some of those run without a graph.
    assert!((49..=53).contains(&report["steps"]["count"].as_u64().unwrap()), "{}", report["steps"]);
    let findings = report["findings"].to_string();
    assert!(!findings.contains("small_copies") && !findings.contains("sync_in_loop"), "{findings}");
    let causes = report["idle"]["causes"].as_array().unwrap();
    assert_eq!(
        causes.iter().filter(|cause| cause["stage"] == "other_gpu").count(),
        if gpus == 2 { 2 } else { 0 }
    );
}

#[test]
fn llama_cpp_on_one_gpu() {
    check_llama(llama("1"), 1);
}

#[test]
fn llama_cpp_without_graphs() {
    check_llama(llama("1").env("GGML_CUDA_DISABLE_GRAPHS", "1"), 1);
}

#[test]
fn llama_cpp_split_over_two_gpus() {
    check_llama(llama("2"), 2);
}

/// A program that is linked with libraries of the tree that has rocBLAS and OpenCL.
fn linked(file: &str, libraries: &[&str]) -> Application {
    let folder = installed("hip7-libraries/lib");
    let loader = format!("-Wl,--dynamic-linker={}", folder.join(LOADER).display());
    let program = Program::new(Path::new("applications").join(file));
    let program = program.flags([&loader, "-Wl,--disable-new-dtags", "-Wl,--allow-shlib-undefined"]);
    let program = libraries.iter().fold(program, |program, library| program.link(folder.join(library)));
    Application::new(Hip::V7, program.build())
}

#[test]
fn rocblas() {
    let (output, kernels) = linked("matrix_products.c", &["librocblas.so.5", "libamdhip64.so.7"]).check();
    assert_eq!(output, ["40 products"]);
    assert!(kernels.iter().filter(|kernel| kernel.symbol.starts_with("Cijk_")).count() >= 40);
}

fn openmp(solver: Program) -> Application {
    let application = Application::new(Hip::V6, solver.openmp().build());
    application.env("OMP_TARGET_OFFLOAD", "MANDATORY").env("LD_LIBRARY_PATH", Hip::V6.library_dir())
}

#[test]
fn openmp_offload() {
    let (output, kernels) = openmp(Program::new("applications/openmp_solver.c")).check();
    assert_eq!(output, ["2 devices, and 42 came back"]);
    assert_eq!(kernels.len(), 100);
}

#[test]
fn openmp_offload_with_hip() {
    let library = Program::new("applications/hip_step.hip").shared("libhip_step.so").build();
    let solver =
        Program::new("applications/openmp_solver.c").flags(["-DWITH_HIP"]).link(library).hip(Hip::V6);
    let (output, kernels) = openmp(solver).check();
    assert_eq!(output, ["2 devices, and 42 came back"]);
    assert_eq!(kernels.len(), 120);
}

fn opencl_driver() -> PathBuf {
    installed("hip7-libraries/lib/libamdocl64.so")
}

#[test]
fn opencl_in_clpeak() {
    let mut clpeak = Application::packaged(Hip::V7, "hip7-libraries", "clpeak --compute-sp");
    clpeak.steady_part = |line| line.split(':').next().unwrap();
    let (_, kernels) = clpeak.env("OCL_ICD_VENDORS", opencl_driver()).env("FAKE_GPU_COUNT", "1").check();
    assert!(kernels.len() >= 100 && kernels.iter().all(|kernel| kernel.symbol.starts_with("compute_sp")));
}

#[test]
fn opencl_with_events_of_its_own_and_partial_workgroups() {
    let program = linked("opencl_events.c", &["libOpenCL.so.1"]).env("OCL_ICD_VENDORS", opencl_driver());
    let (output, kernels) = program.env("FAKE_GPU_KERNELS", "ragged=70000").check();
    assert_eq!(output, ["70 us"; 10]);
    assert_eq!(kernels[0].grid, [100, 7, 1]);
}
