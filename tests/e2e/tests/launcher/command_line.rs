//! The program's streams and status, bad input, and the commands that read a capture.

use super::*;
use std::os::unix::fs::PermissionsExt;

#[test]
fn input_output_and_status_are_the_programs() {
    let scratch = Scratch::new();
    let filter = run(&scratch, &["--quiet"]).args([
        "sh",
        "-c",
        "tr a-z A-Z; echo \"$0 $1\" >&2; exit 42",
        "-d",
        "--help",
    ]);
    let output = filter.stdin("some input\n").run();
    assert_eq!(
        (output.status.code(), &*output.stdout, &*output.stderr),
        (Some(42), "SOME INPUT\n", "-d --help\n")
    );
    assert!(scratch.path("out/trace.pftrace").exists());
}

#[test]
fn a_pipe_ends_when_the_program_closes_it() {
    let scratch = Scratch::new();
    let program = "sh -c 'exec >&-; until [ -e seen ]; do sleep 0.01; done'";
    script(&scratch, &format!("rocprof-rs run -d out -- {program} | (cat; touch seen)")).succeeds();
}

#[test]
fn a_closed_or_full_stderr_changes_nothing() {
    let scratch = Scratch::new();
    for redirection in ["2>&-", "2>/dev/full"] {
        let output =
            script(&scratch, &format!("rocprof-rs run -d out -- $ENDING exit 10 {redirection}")).run();
        assert_eq!((output.status.code(), ranges_in(&report(&scratch, "out"), "work")), (Some(3), 10));
    }
}

#[test]
fn a_program_that_cannot_run_gets_one_message_and_leaves_nothing() {
    let scratch = Scratch::new();
    scratch.write("plain", "#!/bin/sh\n");
    let executable = std::fs::Permissions::from_mode(0o755);
    std::fs::set_permissions(scratch.write("dos", "#!/bin/sh\r\n"), executable).unwrap();
    let without_loader = Program::new("launcher/says_done.c").flags(["-Wl,--dynamic-linker=/no/ld.so"]);
    let without_loader = without_loader.build();
    for (program, code, cause) in [
        ("no-such-program", 127, "not found in PATH"),
        ("./no-such-program", 127, "no such file"),
        ("dos", 127, "put ./ before it"),
        ("./dos", 127, "interpreter \"/bin/sh\\r\" does not exist"),
        (without_loader.to_str().unwrap(), 127, "loader is missing"),
        ("./plain", 126, "not executable"),
        ("/", 126, "is a directory"),
    ] {
        let output = run(&scratch, &[]).arg(program).run();
        assert_eq!((output.status.code(), output.stderr.lines().count()), (Some(code), 1), "{output}");
        assert_has(&output.stderr, program);
        assert_has(&output.stderr, cause);
        assert_eq!(listing(scratch.path("")), ["dos", "plain"]);
    }
}

#[test]
fn bad_flags_are_refused_before_the_program_starts() {
    let scratch = Scratch::new();
    scratch.write("file", "");
    for (flags, cause) in [
        (&["-d", "file"][..], "output directory file"),
        (&["-d", "file/below"], "output directory file/below"),
        (&["-d", "/proc/self/out"], "output directory /proc/self/out"),
        (&["-d", ""], "-d is empty"),
        (&["-d", "%q{UNSET}"], "UNSET"),
        (&["-o", ".."], "-o"),
        (&["--ranks", "3-1"], "backwards"),
        (&["-P", "1:soon"], "duration"),
        (&["-f", "pftrac"], "pftrace"),
        (&["--set", "plugins.nonesuch.enabled=true"], "nonesuch"),
    ] {
        let output = scratch.rocprof(["run"]).args(flags).args(["--", "echo", "started"]).run();
        assert_eq!((output.status.code(), &*output.stdout), (Some(2), ""), "{flags:?}: {output}");
        assert_has(&output.stderr, cause);
        assert_eq!(listing(scratch.path("")), ["file"]);
    }
}

#[test]
fn a_static_program_runs_with_a_warning() {
    let scratch = Scratch::new();
    let program = Program::new("launcher/says_done.c").flags(["-static"]).build();
    let output = run(&scratch, &[]).arg(program).succeeds();
    assert_eq!(output.stdout, "done\n");
    assert_has(&output.stderr, "statically linked");
}

#[test]
fn the_printed_environment_records_without_a_launcher() {
    let scratch = Scratch::new();
    let session = "eval \"$(rocprof-rs env -d 'my out')\"; $ENDING return 100000; $ENDING kill 23
        rocprof-rs export 'my out'";
    script(&scratch, session).succeeds();
    assert_eq!(slices(&scratch, "my out", ["work"]), [100_023]);
    script(&scratch, "rocprof-rs env -d plain --plain > variables; xargs -d '\n' -a variables sh -c 'env \"$@\" $ENDING return 4' -")
        .succeeds();
    assert_eq!(ranges_in(&report(&scratch, "plain"), "work"), 4);
}

#[test]
fn a_run_inside_a_run_has_its_own_capture() {
    let scratch = Scratch::new();
    let nested =
        "rocprof-rs run -d out -- sh -c '$ENDING return 3; rocprof-rs run -d inner -- $ENDING return 40'";
    script(&scratch, nested).succeeds();
    assert_eq!(["out", "inner"].map(|directory| ranges_in(&report(&scratch, directory), "work")), [3, 40]);
}

#[test]
fn the_last_of_a_repeated_flag_counts() {
    let scratch = Scratch::new();
    let flags = ["-d", "last", "-o", "a", "-o", "b", "-q", "-q", "-f", "csv", "--stats=false", "--stats"];
    run(&scratch, &flags).arg(program("ending")).args(["return", "1"]).succeeds();
    assert_eq!(listing(scratch.path("")), ["last"]);
    assert!(scratch.path("last/b_marker_api_stats.csv").exists());
}

#[test]
fn an_export_can_name_its_files() {
    let scratch = Scratch::new();
    run(&scratch, &["-f", "none"]).arg(program("ending")).args(["return", "1"]).succeeds();
    scratch.rocprof(["export", "out", "-f", "csv,pftrace", "-o", "job"]).succeeds();
    assert_eq!(listing(scratch.path("out")), ["capture", "job_marker_api_trace.csv", "job_results.pftrace"]);
    scratch.rocprof(["export", "out", "-f", "csv", "-o", "../other/%tag%-%rank%@%hostname%"]).succeeds();
    let host = std::fs::read_to_string("/proc/sys/kernel/hostname").unwrap();
    assert!(scratch.path(format!("other/ending-0@{}_marker_api_trace.csv", host.trim())).exists());
}

#[test]
fn report_and_export_select_alike() {
    let scratch = Scratch::new();
    run(&scratch, &[]).arg(program("numbered")).arg("100").succeeds();
    let selection = ["--regex", "^n 4.$"];
    scratch.rocprof(["export", "out", "-d", "cut"]).args(selection).succeeds();
    let report = scratch.rocprof(["report", "out", "--json"]).args(selection).succeeds();
    assert_eq!(ranges_in(&serde_json::from_str(&report.stdout).unwrap(), "n *"), 10);
    assert_eq!(
        ["cut", "out"].map(|directory| scratch
            .trace(directory)
            .count("select count(*) from slice where name glob 'n *'")),
        [10, 100]
    );
}

#[test]
fn commands_that_read_a_capture_name_what_is_wrong() {
    let scratch = Scratch::new();
    scratch.write("empty/file", "");
    for (arguments, cause) in [
        (&["report", "absent"][..], "absent does not exist"),
        (&["export", "empty"], "empty holds no capture"),
        (&["diff", "empty/file", "empty"], "empty/file is a file"),
        (&["ctl", "start", "empty"], "empty holds no capture"),
        (&["report", "empty", "--from", "2", "--to", "1"], "--to must be later"),
        (&["export", "empty", "--from", "-1"], "negative"),
        (&["report", "empty", "--regex", "("], "unclosed group"),
        (&["import", "nonesuch", "empty"], "nonesuch"),
    ] {
        let output = scratch.rocprof(arguments).run();
        assert_eq!(output.status.code(), Some(2), "{output}");
        assert_has(&output.stderr, cause);
    }
    assert_eq!(files_under(&scratch.path("")), [scratch.path("empty/file")]);
}
