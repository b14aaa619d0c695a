use crate::{find, json, list, play};
use e2e::{Hip, Program, Scratch};

#[test]
fn sizes_stay_apart_and_ranges_are_ranked_by_their_gpu_time() {
    let scratch = Scratch::new();
    let script =
        "repeat=20 push=gemm_4096 a=1000 pop push=gemm_128 a=10 sync pop push=log_# sleep=2000 pop end";
    let summary = play(&scratch, "-d out", script).succeeds().stderr;
    let report = json(&scratch, "report out");
    let ranges = list(&find(&report["tables"], "title", "Ranges")["rows"]);
    assert_eq!(Vec::from_iter(ranges.iter().map(|row| &row["name"])), ["gemm 4096", "gemm 128", "log *"]);

    let tracker = report["trackers"][0]["label"].as_str().unwrap();
    assert!(!summary.contains(tracker), "{summary}");
    assert!(scratch.rocprof(["report", "out"]).succeeds().stdout.contains(tracker));
}

#[test]
fn kernels_are_named_as_the_gnu_tools_name_them() {
    let (scratch, program) = (Scratch::new(), Program::new("report_names.hip").build());
    scratch.rocprof(["run", "-d", "out", "-f", "none", "--"]).arg(&program).gpu(Hip::V6).succeeds();
    let symbols = scratch.command("nm").arg("--demangle").arg(&program).succeeds().stdout;
    let report = json(&scratch, "report out");
    let kernels = list(&find(&report["tables"], "title", "Kernels")["rows"]);
    assert_eq!(kernels.len(), 4);
    for name in kernels.iter().map(|row| row["name"].as_str().unwrap()) {
        assert!(
            !name.starts_with("_Z") && symbols.contains(&format!(" {name}\n")),
            "{name} is not in\n{symbols}"
        );
    }
}
