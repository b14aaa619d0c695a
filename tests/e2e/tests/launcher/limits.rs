//! Each size in `docs/limits.md`, ten times over, with a cap on memory and on CPU time.

use super::*;

/// `rocprof-rs`, where each process may have 256 MiB of data and two minutes of CPU time.
fn capped(scratch: &Scratch, arguments: &str) -> Cmd {
    let limits = scratch.command("prlimit").args([&format!("--data={}", 256 << 20), "--cpu=120"]);
    limits.arg(rocprof_rs()).args(arguments.split(' ')).time_limit(std::time::Duration::from_secs(900))
}

fn capped_report(scratch: &Scratch) -> Value {
    serde_json::from_str(&capped(scratch, "report out --json").succeeds().stdout).unwrap()
}

fn record(scratch: &Scratch, flags: &str, what: &str, count: u64) -> Cmd {
    capped(scratch, &format!("run -d out {flags} --")).arg(program("limits")).args([what, &count.to_string()])
}

fn only_row(report: &Value) -> &Value {
    &report["tables"][0]["rows"][0]
}

#[test]
fn overlapping_and_unclosed_ranges() {
    for (what, count, unfinished) in [
        ("overlap", 10_000_000, 0),
        ("unstopped", 4_000_000, 4_000_000),
        ("unpopped", 3_000_000, 3_000_000),
        ("deep", 3_000_000, 0),
    ] {
        let scratch = Scratch::new();
        record(&scratch, "-f none", what, count).succeeds();
        let report = capped_report(&scratch);
        let row = only_row(&report);
        assert_eq!((&row["count"], &row["unfinished"]), (&count.into(), &unfinished.into()), "{what}");
        if what == "unpopped" {
            let thread = &report["run"]["unfinished_threads"][0];
            let listed = thread["open_ranges"].as_array().unwrap().len() as u64;
            assert_eq!(
                (ranges_in(&report, "work"), &thread["unlisted_ranges"]),
                (count, &(count - listed).into())
            );
        }
    }
}

#[test]
fn a_name() {
    for flags in ["-f pftrace", "--size-limit 1MiB --keep latest"] {
        let scratch = Scratch::new();
        record(&scratch, flags, "name", 600 << 10).succeeds();
        assert_eq!(only_row(&capped_report(&scratch))["name"], "n".repeat(60 << 10));
    }
}

#[test]
fn a_command_line() {
    let scratch = Scratch::new();
    record(&scratch, "--whole-command", "name", 1).args(vec!["123456789"; 8 << 10]).succeeds();
    let report = capped_report(&scratch);
    let words = report["run"]["command"].as_array().unwrap().iter();
    let bytes: usize = words.map(|word| word.as_str().unwrap().len() + 1).sum();
    assert!((8192..=8193).contains(&bytes), "{bytes}");
}

#[test]
fn fields_and_operations() {
    let scratch = Scratch::new();
    let run =
        capped(&scratch, "run -d out --set").args(["plugins.probe.scene=ten times the sizes", "--", "true"]);
    let output = run.env("ROCPROF_RS_PLUGIN_PATH", e2e::cdylib("probe")).succeeds();
    assert_has(&output.stderr, "16,384");
    let [fields, marks] = scratch.trace("out").counts([
        "select count(*) from args where key glob '*field*'",
        "select count(*) from slice where name glob 'operation *'",
    ]);
    assert!(fields == 2 && (16_300..16_384).contains(&marks), "{fields} fields, {marks} marks");
}

#[test]
fn domains() {
    let scratch = Scratch::new();
    let probe = std::fs::read(e2e::cdylib("probe")).unwrap();
    let domains: String = (0..2560).map(|number| format!("[domains.d{number}]\nhelp = 'One'\n")).collect();
    scratch.write("whole.so", probe);
    let section = rocprof_rs_plugin_api::abi::MANIFEST_SECTION;
    scratch
        .command("objcopy")
        .args(["--dump-section", &format!("{section}=manifest"), "whole.so"])
        .succeeds();
    scratch.write("manifest", scratch.read("manifest").trim_end_matches('\0').to_owned() + &domains);
    let rename = ["--rename-section", &format!("{section}=.earlier"), "whole.so"];
    scratch.command("objcopy").args(rename).succeeds();
    scratch
        .command("objcopy")
        .args(["--add-section", &format!("{section}=manifest"), "whole.so", "libprobe.so"])
        .succeeds();
    let run = capped(&scratch, "run -d out --set plugins.probe.scene=nothing -- true");
    assert_has(
        &run.env("ROCPROF_RS_PLUGIN_PATH", scratch.path("libprobe.so")).fails().stderr,
        "more than 256",
    );
}

#[test]
fn paused_threads() {
    assert_eq!(record(&Scratch::new(), "-f none", "pause", 2560).succeeds().stdout, "256\n");
}

#[test]
fn windows_that_follow_ranges() {
    let scratch = Scratch::new();
    scratch.write("rocprof.toml", "[[window]]\nrange = 'step'\n".repeat(80));
    assert_has(&record(&scratch, "-f none", "name", 1).fails().stderr, "more than 8 windows");
}

#[test]
fn started_ranges_that_hold_a_window_open() {
    for (count, held) in [(4000, 4000), (40_960, 4096)] {
        let scratch = Scratch::new();
        record(&scratch, &format!("-f none --range-window request --range-count {count}"), "at-once", count)
            .succeeds();
        let report = capped_report(&scratch);
        assert_eq!(["request", "after"].map(|name| ranges_in(&report, name)), [count, 0]);
        assert!(ranges_in(&report, "work") >= held, "{}", ranges_in(&report, "work"));
    }
}
