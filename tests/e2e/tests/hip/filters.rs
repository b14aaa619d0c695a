//! Choosing what to record.

use crate::*;

/// `count name` for each kind of slice that `counts 10` gives under these options.
fn recorded(options: &[&str]) -> Vec<String> {
    let scratch = Scratch::new();
    let (_, trace) = complete(&scratch, profile(&scratch, Hip::V6, options, &["counts.hip", "10"]));
    lines(
        trace.query("select count(*), name from slice where category != 'memory_copy' group by 2 order by 2"),
    )
}

#[test]
fn filtering_out_a_launch_call_never_loses_its_kernel() {
    let options = ["--set", r#"domains.hip_api.include=["hipMemcpy"]"#];
    assert_eq!(recorded(&options), ["10 alpha(int*)", "10 beta(int*)", "3 hipMemcpy"]);
}

#[test]
fn an_include_overrides_what_is_off_by_default() {
    let options = ["--hip-trace", "--set", r#"domains.hip_api.include=["__hipPush*"]"#];
    assert_eq!(recorded(&options), ["20 __hipPushCallConfiguration"]);
}

#[test]
fn kernels_are_filtered_by_name_and_by_iteration() {
    assert_eq!(recorded(&["--kernel-trace", "--kernel-include-regex", r"^al.*\(int"]), ["10 alpha(int*)"]);
    let options =
        ["--kernel-trace", "--kernel-exclude-regex", "alpha", "--kernel-iteration-range", "[1, [5-7], 11]"];
    assert_eq!(recorded(&options), ["4 beta(int*)"]);
}

#[test]
fn each_tracing_flag_records_its_own_domains() {
    for (flag, expected) in [
        ("--kernel-trace", "kernel_dispatch"),
        ("--memory-copy-trace", "memory_copy"),
        ("--hip-trace", "hip_api"),
        ("--hsa-trace", "hsa_api"),
        ("--runtime-trace", "hip_api kernel_dispatch memory_copy"),
        ("--sys-trace", "hip_api hsa_api kernel_dispatch memory_copy"),
    ] {
        let scratch = Scratch::new();
        let (_, trace) = complete(&scratch, profile(&scratch, Hip::V7, &[flag], &["counts.hip", "1"]));
        assert_eq!(
            trace.query("select distinct category from slice order by 1").concat().join(" "),
            expected,
            "{flag}"
        );
    }
    assert!(recorded(&["--hsa-amd-trace"]).iter().all(|line| line.contains(" hsa_amd_")));
    let core = recorded(&["--hsa-core-trace"]);
    assert!(!core.is_empty() && !core.iter().any(|line| line.contains(" hsa_amd_")), "{core:?}");
}

#[test]
fn bad_filters_are_refused_before_the_program_starts() {
    for (options, message) in [
        (["--kernel-iteration-range", "8-5"], "8-5"),
        (["--kernel-include-regex", "("], "regex"),
        (["--set", r#"domains.hip_api.include=["hipMemcyp"]"#], "hipMemcpy"),
    ] {
        let output = profiler(&Scratch::new(), Hip::V6, &options).args(["echo", "started"]).fails();
        assert!(output.stdout.is_empty() && output.stderr.contains(message), "{output}");
    }
}

#[test]
fn the_tracker_has_each_kernels_device_time() {
    let scratch = Scratch::new();
    let command =
        profile(&scratch, Hip::V6, &[], &["counts.hip", "10"]).env("FAKE_GPU_KERNELS", "alpha=7000");
    complete(&scratch, command);
    let report = scratch.rocprof(["report", "out"]).succeeds().stdout;
    let tracker = report.split_once("roctracer_data").unwrap_or_else(|| panic!("{report}")).1;
    let alpha =
        tracker.lines().find(|line| line.contains("alpha(int*)")).unwrap_or_else(|| panic!("{report}"));
    assert!(alpha.contains(" 10 ") && alpha.contains("70.0"), "{report}");
    assert!(tracker.contains("CopyHostToDevice"), "{report}");
    let truncated = scratch.rocprof(["report", "out", "-T"]).succeeds().stdout;
    assert!(!truncated.contains("alpha(") && truncated.contains("CopyHostToDevice"), "{truncated}");
}

#[test]
fn work_that_is_filtered_out_is_neither_idle_time_nor_tracked() {
    let scratch = Scratch::new();
    let report = |options: &[&str]| scratch.rocprof(["report", "out"]).args(options).succeeds().stdout;
    complete(&scratch, profile(&scratch, Hip::V6, &[], &["counts.hip", "10"]));
    assert!(report(&[]).contains("GPU idle during") && report(&["--device", "0"]).contains("roctracer_data"));
    let elsewhere = report(&["--device", "1"]);
    assert!(!elsewhere.contains("alpha") && !elsewhere.contains("Copy"), "{elsewhere}");

    complete(
        &scratch,
        profile(&scratch, Hip::V6, &["--kernel-include-regex", "beta"], &["counts.hip", "10"]),
    );
    let diff = scratch.rocprof(["diff", "out/previous-1", "out"]).succeeds().stdout;
    assert!(diff.contains("GPU busy") && !diff.contains("GPU gaps"), "{diff}");
    let filtered = report(&[]);
    assert!(
        !filtered.contains("GPU idle during") && filtered.contains("idle time is not shown"),
        "{filtered}"
    );
}

#[test]
fn a_clean_exit_without_a_launcher_leaves_nothing_unfinished() {
    let (scratch, program) = (Scratch::new(), Program::new("counts.hip").hip(Hip::V6).build());
    let script = scratch.command("sh").args(["-c", "eval \"$(\"$0\" env -d out)\"; \"$1\" 10"]);
    script.arg(e2e::rocprof_rs()).arg(program).gpu(Hip::V6).succeeds();
    let report = scratch.rocprof(["report", "out"]).succeeds().stdout;
    assert!(report.contains("alpha") && !report.contains("unfinished"), "{report}");
}
