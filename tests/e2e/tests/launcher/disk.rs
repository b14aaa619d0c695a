//! A capture that finds no room counts what it drops, and the program goes on as if nothing had happened.

use super::*;
use e2e::Output;

const EMITTED: u64 = 1_000_000;

fn numbered(scratch: &Scratch, before: &str, flags: &str, after: &str) -> Output {
    let run = format!(
        "rocprof-rs run {flags} -- {} {EMITTED} || echo status $? >&2",
        program("numbered").display()
    );
    let unshared = scratch.command("unshare").args(["--map-root-user", "--mount", "bash", "-ec"]);
    // Unpacking the bundled libraries needs room too, so that is done first.
    let output =
        with_tools(unshared).arg(format!("rocprof-rs run -h > help; {before}; {run}; {after}")).succeeds();
    assert_eq!(output.stdout, "done\n");
    assert_eq!(output.stderr.contains("status 1"), output.stderr.contains("error: "), "{output}");
    output
}

/// How many ranges were kept, and the lowest and highest of their numbers.
fn kept(scratch: &Scratch) -> [u64; 3] {
    scratch.rocprof(["export", "out"]).succeeds();
    let of =
        |figure| format!("select {figure}(cast(substr(name, 3) as int)) from slice where name glob 'n *'");
    scratch.trace("out").counts([&of("count"), &of("min"), &of("max")]).map(|figure| figure as u64)
}

/// Returns how many ranges were kept.
fn assert_drops_are_counted(scratch: &Scratch, output: &Output) -> u64 {
    let report = report(scratch, "out");
    let (kept, dropped) = (ranges_in(&report, "n *"), report["run"]["dropped_events"].as_u64().unwrap());
    assert!(dropped > 0 && kept + dropped == EMITTED, "{kept} kept and {dropped} dropped: {output}");
    assert_has(&output.stderr, "dropped");
    assert_eq!(report["run"]["unfinished_threads"], Value::Array(Vec::new()));
    kept
}

fn on_small_disk(scratch: &Scratch, options: &str) -> Output {
    let mount = format!("mkdir small; mount -t tmpfs -o {options} none small");
    numbered(scratch, &mount, "-d small/out", "cp -r small/out out")
}

#[test]
fn a_full_disk() {
    let scratch = Scratch::new();
    let output = on_small_disk(&scratch, "size=4m");
    let count = assert_drops_are_counted(&scratch, &output);
    assert_has(&output.stderr, "No space left on device");
    assert_has(&output.stderr, "rocprof-rs export");
    // The program succeeded, and the export did not.
    assert!(output.stderr.ends_with("status 1\n"), "{output}");
    assert_eq!(listing(scratch.path("out")), ["capture"], "a half file is left");
    assert_eq!(kept(&scratch), [count, 0, count - 1]);
}

#[test]
fn a_disk_without_room_for_the_first_buffer() {
    let scratch = Scratch::new();
    let output = on_small_disk(&scratch, "size=40k");
    assert_eq!(assert_drops_are_counted(&scratch, &output), 0);
}

#[test]
fn a_limit_on_the_number_of_files() {
    let scratch = Scratch::new();
    let output = on_small_disk(&scratch, "nr_inodes=10");
    assert_drops_are_counted(&scratch, &output);
}

#[test]
fn a_limit_on_the_size_of_files() {
    for kibibytes in [2048, 64] {
        let scratch = Scratch::new();
        let output = numbered(&scratch, &format!("ulimit -f {kibibytes}"), "-d out", "true");
        assert_drops_are_counted(&scratch, &output);
    }
}

#[test]
fn a_quota() {
    let scratch = Scratch::new();
    let limited = scratch.command(program("over_quota")).arg(rocprof_rs()).args(["run", "-d", "out", "--"]);
    let output = limited.arg(program("numbered")).arg(EMITTED.to_string()).run();
    assert_eq!(output.stdout, "done\n");
    assert_drops_are_counted(&scratch, &output);
    assert_has(&output.stderr, "quota");
}

#[test]
fn a_program_that_deletes_the_output_directory_runs_to_its_end() {
    let scratch = Scratch::new();
    let output = with_tools(run(&scratch, &[]).args(["sh", "-c", "rm -r out; $ENDING exit"])).run();
    assert_eq!(output.status.code(), Some(3), "{output}");
    assert_has(&output.stderr, "out does not exist");
}

#[test]
fn a_size_limit_keeps_the_first_events() {
    let scratch = Scratch::new();
    let output = numbered(&scratch, "true", "-d out --size-limit 4MiB", "true");
    let count = assert_drops_are_counted(&scratch, &output);
    assert_eq!(kept(&scratch), [count, 0, count - 1]);
    assert!((3 << 20..=4 << 20).contains(&scratch.capture_size("out")), "{}", scratch.capture_size("out"));
}

#[test]
fn a_flight_recorder_keeps_the_latest_events() {
    let scratch = Scratch::new();
    let output = numbered(&scratch, "true", "-d out --size-limit 4MiB --keep latest", "true");
    let [count, first, last] = kept(&scratch);
    assert!(count < EMITTED && [first, last] == [EMITTED - count, EMITTED - 1], "{count} {first} {last}");
    // The ring is gone by now, and took up to a quarter.
    assert!((5 << 19..=4 << 20).contains(&scratch.capture_size("out")), "{}", scratch.capture_size("out"));
    assert_has(&output.stderr, "latest");
    assert_eq!(report(&scratch, "out")["run"]["discarded_events"], EMITTED - count);
}

#[test]
fn a_limit_bounds_many_short_processes_and_counts_what_they_lose() {
    let programs = "for n in $(seq 100); do $ENDING return 5000; done";
    for (keep, lost) in [("first", "dropped_events"), ("latest", "discarded_events")] {
        let flags = format!("-d out --size-limit 1MiB --keep {keep}");
        for command in [
            format!("rocprof-rs run {flags} -- sh -c '{programs}'"),
            format!("eval \"$(rocprof-rs env {flags})\"; {programs}"),
        ] {
            let scratch = Scratch::new();
            script(&scratch, &command).succeeds();
            let (report, size) = (report(&scratch, "out"), scratch.capture_size("out"));
            let (kept, run) = (ranges_in(&report, "work"), &report["run"]);
            assert!(size <= 1 << 20 && kept >= 20_000, "{command}: {kept} ranges in {size} bytes");
            assert_eq!(run[lost], 500_000 - kept, "{command}: {run}");
            assert_eq!(run["discarded_processes"].as_u64() > Some(80), keep == "latest", "{command}: {run}");
            assert_has(&report["notes"].to_string(), "size limit was reached");
        }
    }
}

#[test]
fn a_flight_recorder_keeps_the_beginnings_of_open_ranges() {
    let scratch = Scratch::new();
    let flags = ["--size-limit", "1MiB", "--keep", "latest"];
    run(&scratch, &flags).arg(program("limits")).args(["lasting", "300000"]).succeeds();
    let query = "select name, dur < 0 from slice where ts + 50000000 < (select min(ts) from slice where name = 'work') order by ts";
    let rows: Vec<_> = scratch.trace("out").query(query).iter().map(|row| row.join(" ")).collect();
    assert_eq!(rows, ["never popped 1", "started 0", "outer 0"]);
    let report = report(&scratch, "out");
    assert_eq!(report["run"]["discarded_events"], 300_001 - ranges_in(&report, "work"));
}

#[test]
fn a_range_whose_stop_was_discarded_does_not_pass_for_unfinished() {
    let scratch = Scratch::new();
    let flags = ["--size-limit", "1MiB", "--keep", "latest"];
    run(&scratch, &flags).arg(program("limits")).args(["handed", "300000"]).succeeds();
    let report = report(&scratch, "out");
    assert!(ranges_in(&report, "work") > 0 && ranges_in(&report, "handed over") == 0, "{report}");
}

#[test]
fn a_capture_on_a_read_only_disk_is_reported_and_exported_elsewhere() {
    let scratch = Scratch::new();
    let read_only = "mount --bind -o ro out out; rocprof-rs report out > report; rocprof-rs export out -d elsewhere --to 1h";
    numbered(&scratch, "true", "-d out -f none", read_only);
    assert_has(&scratch.read("report"), "1000000 events");
    assert!(scratch.path("elsewhere/trace.pftrace").exists());
}
