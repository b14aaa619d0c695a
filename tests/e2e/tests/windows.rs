//! Time windows, range windows and `ctl`. A loaded machine wakes late, so marks are judged by the recorded edges.

use e2e::{Cmd, Program, Scratch};
use std::io::{BufRead, BufReader, Write};
use std::process::Stdio;

const MILLISECOND: u64 = 1_000_000;
/// How late an edge may be on a machine that is busy with other tests.
const LATENESS: u64 = 150 * MILLISECOND;

fn run(scratch: &Scratch, flags: &[&str], arguments: &[&str]) -> Cmd {
    let program = Program::new("window_marks.c").roctx().build();
    scratch.rocprof(["run", "-d", "out"]).args(flags).arg("--").arg(program).args(arguments)
}

fn names(scratch: &Scratch) -> Vec<String> {
    scratch.trace("out").query("select name from slice order by ts").concat()
}

fn numbers(scratch: &Scratch) -> Vec<u64> {
    names(scratch).iter().map(|name| name.parse().unwrap()).collect()
}

/// When the program executed, and the times at which recording was switched on and off.
fn edges(scratch: &Scratch) -> (u64, Vec<u64>) {
    let capture = rocprof_rs_capture::read::Capture::open(&scratch.path("out")).unwrap();
    let edges: Vec<_> = capture.processes.iter().flat_map(|process| &process.definitions.edges).collect();
    assert!(
        edges.iter().zip([true, false].iter().cycle()).all(|(edge, &is_on)| edge.is_on == is_on),
        "{edges:?}"
    );
    (capture.sessions[0].end.as_ref().unwrap().began, edges.iter().map(|edge| edge.time).collect())
}

/// Checks that the marks between the edges are there, and no others.
fn check_marks(scratch: &Scratch, printed: &str, edges: &[u64]) {
    let recorded = numbers(scratch);
    assert!(!recorded.is_empty());
    for line in printed.lines() {
        let [number, before, after] =
            line.split(' ').map(|word| word.parse::<u64>().unwrap()).collect::<Vec<_>>()[..]
        else {
            panic!("{line}")
        };
        let [first, last] = [before, after].map(|time| edges.partition_point(|&edge| edge <= time));
        assert!(
            first != last || recorded.contains(&number) == (first % 2 == 1),
            "mark {line} beside {edges:?}"
        );
    }
}

fn check_edges(began: u64, edges: &[u64], milliseconds: &[u64]) {
    assert_eq!(edges.len(), milliseconds.len(), "{edges:?}");
    for (edge, due) in edges.iter().zip(milliseconds.iter().map(|time| began + time * MILLISECOND)) {
        assert!((due - 5 * MILLISECOND..due + LATENESS).contains(edge), "{edge} is not at {due}");
    }
}

#[test]
fn repeated_windows_hold_the_marks_between_their_edges() {
    let scratch = Scratch::new();
    let output = run(&scratch, &["-P", "0.3:0.2:2"], &["marks", "130"]).succeeds();
    let (began, edges) = edges(&scratch);
    check_edges(began, &edges, &[300, 500, 800, 1000]);
    check_marks(&scratch, &output.stdout, &edges);
}

#[test]
fn windows_follow_each_other_on_any_wall_clock_and_the_last_is_open_ended() {
    let scratch = Scratch::new();
    let windows = [
        "0:200ms:1:realtime",
        "200ms:200ms:1:CLOCK_MONOTONIC_RAW",
        "0.2:0.2:1:5",
        "0.2:0.2:1:monotonic_coarse",
        "0.2:0.2:1:boottime",
        "0.2",
    ];
    let output = run(&scratch, &windows.map(|window| ["-P", window]).concat(), &["marks", "230"]).succeeds();
    let (began, edges) = edges(&scratch);
    check_edges(began, &edges, &[0, 200, 400, 600, 800, 1000, 1200, 1400, 1600, 1800, 2000]);
    check_marks(&scratch, &output.stdout, &edges);
}

#[test]
fn edges_do_not_drift() {
    let scratch = Scratch::new();
    run(&scratch, &["-P", "5ms:5ms:0"], &["marks", "150"]).succeeds();
    let (_, edges) = edges(&scratch);
    // A late wake-up only ever adds, so the earliest phase of many edges is that of the schedule.
    let phases = |edges: &[u64]| edges.iter().map(|edge| edge % (5 * MILLISECOND)).collect::<Vec<_>>();
    let (early, late) = (phases(&edges[..50]), phases(&edges[edges.len() - 50..]));
    let agreeing =
        late.iter().filter(|late| early.iter().any(|early| early.abs_diff(**late) < 30_000)).count();
    assert!(agreeing >= 10, "{early:?} became {late:?}");
}

#[test]
fn cputime_counts_only_the_processs_own_work() {
    let scratch = Scratch::new();
    scratch.write("rocprof.toml", "[[window]]\ndelay = \"200ms\"\nduration = 0.2\nclock = \"cputime\"\n");
    let output = run(&scratch, &[], &["spin", "700"]).succeeds();
    check_marks(&scratch, &output.stdout, &edges(&scratch).1);
    let recorded = numbers(&scratch);
    assert!((20..30).contains(&recorded[0]) && (39..50).contains(recorded.last().unwrap()), "{recorded:?}");
}

#[test]
fn a_program_that_ends_in_a_window_is_not_held_up() {
    for window in ["0:1000", "0:1000:1:cputime"] {
        let scratch = Scratch::new();
        run(&scratch, &["-P", window], &["marks", "3"]).succeeds();
        assert_eq!(numbers(&scratch), [0, 1, 2]);
    }
}

#[test]
fn a_window_follows_ranges() {
    let expected = ["step 50", "forward", "between", "step 51", "forward", "between", "step 52", "forward"];
    let scratch = Scratch::new();
    run(&scratch, &["--range-window", "step *", "--range-skip", "50", "--range-count", "3"], &["steps"])
        .succeeds();
    assert_eq!(
        scratch.trace("out").query("select name, depth from slice where dur >= 0 order by ts")[..2],
        [["step 50", "0"], ["forward", "1"]]
    );
    assert_eq!(names(&scratch), expected);
    scratch.write("rocprof.toml", "[[window]]\nrange = \"step *\"\nskip = 50\ncount = 3\n");
    run(&scratch, &[], &["started"]).succeeds();
    assert_eq!(names(&scratch), expected);
}

#[test]
fn children_record_while_their_parents_window_is_open() {
    let scratch = Scratch::new();
    run(&scratch, &["--range-window", "step *", "--range-skip", "2", "--range-count", "2"], &["family"])
        .succeeds();
    assert_eq!(names(&scratch), ["step 2", "late 2", "early 3", "step 3", "late 3"]);
}

#[test]
fn the_later_of_ctl_and_the_program_decides() {
    let scratch = Scratch::new();
    let mut child = run(&scratch, &["--paused"], &["obey"])
        .into_std()
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::null())
        .spawn()
        .unwrap();
    let (mut input, mut echo) =
        (child.stdin.take().unwrap(), BufReader::new(child.stdout.take().unwrap()).lines());
    for line in "no start one stop no resume two pause no start three flush stop no".split(' ') {
        if ["start", "stop", "flush"].contains(&line) {
            scratch.rocprof(["ctl", line, "out"]).succeeds();
        } else {
            writeln!(input, "{line}").unwrap();
            assert_eq!(echo.next().unwrap().unwrap(), line);
        }
    }
    scratch.rocprof(["export", "out"]).succeeds();
    assert_eq!(names(&scratch), ["one", "two", "three"], "while the program runs");
    drop(input);
    assert!(child.wait().unwrap().success());
    assert_eq!(names(&scratch), ["one", "two", "three"]);
}

#[test]
fn bad_windows_are_refused_before_the_program_starts() {
    for (window, field) in [
        (":5", "delay"),
        ("1::3", "duration"),
        ("1:2:x", "repeat"),
        ("1:2:3:4:5", "surplus"),
        ("1:-2", "negative"),
        ("1:1:1:3", "clock"),
    ] {
        let scratch = Scratch::new();
        let output = scratch.rocprof(["run", "-P", window, "--", "touch", "ran"]).fails();
        assert!(output.stderr.contains(field) && !scratch.path("ran").exists(), "{output}");
    }
}
