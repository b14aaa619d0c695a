//! The files that profiles go to, as their real readers see them.

use crate::{Folded, Mode, cases, run};
use e2e::{Hip, Program, Scratch, python};

/// What Go's pprof prints.
pub fn pprof(scratch: &Scratch, arguments: &[&str]) -> String {
    scratch.command("go").args(["tool", "pprof"]).args(arguments).succeeds().stdout
}

/// The own and the total nanoseconds that pprof finds for a function.
fn pprof_times(scratch: &Scratch, file: &str, function: &str) -> [f64; 2] {
    let top = pprof(scratch, &["-top", "-unit=ns", "-nodefraction=0", file]);
    let row =
        top.lines().find(|row| row.ends_with(&format!("%  {function}"))).unwrap_or_else(|| panic!("{top}"));
    let columns: Vec<_> = row.split_whitespace().collect();
    [columns[0], columns[3]].map(|time| time.trim_end_matches("ns").parse().unwrap())
}

/// The tooltips of a flame graph, as an XML parser reads them.
fn tooltips(scratch: &Scratch, file: &str) -> Vec<String> {
    let script = "import sys, xml.etree.ElementTree as xml
for title in xml.parse(sys.argv[1]).iterfind('.//{*}title'): print(title.text)";
    scratch.command(python()).args(["-c", script, file]).succeeds().stdout.lines().map(Into::into).collect()
}

#[test]
fn all_formats_agree_on_cpu_time() {
    let scratch = Scratch::new();
    run(&scratch, Mode::Perf, &["--sample-frequency", "1000", "-f", "pprof,flamegraph"])
        .arg(cases())
        .arg("family")
        .succeeds();
    let folded = Folded::cpu(&scratch);
    let (own, total) = (folded.matching(|stack| stack.ends_with(";in_thread")), folded.under("in_thread"));
    assert!(own > 0.0);
    assert_eq!(pprof_times(&scratch, "out/cpu.pb.gz", "in_thread"), [own * 1e6, total * 1e6]);
    assert!(pprof(&scratch, &["-tags", "out/cpu.pb.gz"]).contains("worker"));
    let tooltip = format!("in_thread ({total},000 µs");
    assert!(tooltips(&scratch, "out/cpu.svg").iter().any(|found| found.starts_with(&tooltip)), "{tooltip}");
    let in_perfetto = scratch.trace("out").count(
        "select count(*) from perf_sample join stack_profile_callsite c on c.id = callsite_id \
         join stack_profile_frame f on f.id = frame_id where f.name = 'in_thread'",
    );
    assert_eq!(in_perfetto as f64, own);
    assert!(!scratch.path("out/gpu").exists());
}

#[test]
fn gpu_time_goes_by_range_and_kernel() {
    let scratch = Scratch::new();
    let command = scratch.rocprof(["run", "-d", "out", "-f", "folded,flamegraph,pprof", "--"]);
    let label = "</title><script>é; \"a,b\"\n\x1b[2J";
    let output = command.arg(Program::new("sampling_ranges.hip").build()).arg(label).gpu(Hip::V6).succeeds();
    assert!(output.stderr.contains("--sample") && !scratch.path("out/cpu.folded").exists(), "{output}");

    let escaped = "</title><script>é\\x3b \"a,b\"\\n\\x1b[2J";
    let (gemm, norm) = ("planted_gemm(unsigned long)", "planted_norm(unsigned long)");
    let expected = [
        (norm.to_owned(), 500_000),
        (format!("step *;{escaped};{gemm}"), 6_000_000),
        (format!("step *;forward;{gemm}"), 9_000_000),
        (format!("step *;forward;{norm}"), 3_000_000),
    ];
    let folded = Folded::read(&scratch, "out/gpu/gpu.folded").0;
    // The runtime converts the device's clock, which may cost a few nanoseconds.
    let rounded: Vec<_> =
        folded.iter().map(|(stack, time)| (stack.clone(), (time + 5000) / 10_000 * 10_000)).collect();
    assert_eq!(rounded, expected);
    assert_eq!(
        pprof_times(&scratch, "out/gpu/gpu.pb.gz", "forward"),
        [0.0, (folded[2].1 + folded[3].1) as f64]
    );
    assert!(pprof(&scratch, &["-raw", "out/gpu/gpu.pb.gz"]).contains(label));
    let tooltips = tooltips(&scratch, "out/gpu/gpu.svg");
    assert!(tooltips.iter().any(|found| found.starts_with(&format!("{escaped} ("))), "{tooltips:?}");
}
