//! A run never overwrites or mixes with an earlier one, or with the user's files.

use super::*;

fn record(scratch: &Scratch, flags: &[&str], count: u32) -> e2e::Output {
    run(scratch, flags).arg(program("ending")).args(["return", &count.to_string()]).succeeds()
}

#[test]
fn earlier_output_moves_to_a_numbered_folder_and_the_users_files_stay() {
    let scratch = Scratch::new();
    scratch.write("out/notes.txt", "mine");
    scratch.write("out/previous-1/old.txt", "mine too");
    record(&scratch, &["-f", "pftrace,csv", "-o", "tables/job"], 1);
    assert_has(&record(&scratch, &[], 2).stderr, "out/previous-2");
    record(&scratch, &[], 3);

    let expected = ["capture", "notes.txt", "previous-1", "previous-2", "previous-3", "trace.pftrace"];
    assert_eq!(listing(scratch.path("out")), expected);
    assert_eq!(listing(scratch.path("out/previous-1")), ["old.txt"]);
    assert!(scratch.path("out/previous-2/tables/job_marker_api_trace.csv").exists());
    let counts =
        ["out/previous-2", "out/previous-3", "out"].map(|run| ranges_in(&report(&scratch, run), "work"));
    assert_eq!(counts, [1, 2, 3]);
    assert_eq!(slices(&scratch, "out/previous-3", ["work"]), [2]);
}

#[test]
fn without_a_directory_each_run_gets_a_new_one() {
    let scratch = Scratch::new();
    script(&scratch, "for n in 1 2 3; do rocprof-rs run $ENDING return $n & done; wait").succeeds();
    let directories = listing(scratch.path(""));
    assert!(directories.iter().all(|name| name.starts_with("rocprof-rs-ending-")), "{directories:?}");
    let mut counts: Vec<_> =
        directories.iter().map(|name| ranges_in(&report(&scratch, name), "work")).collect();
    counts.sort();
    assert_eq!(counts, [1, 2, 3]);
}

#[test]
fn a_file_of_the_users_with_an_exports_name_is_kept() {
    let scratch = Scratch::new();
    scratch.write("out/trace.pftrace", "mine");
    assert_has(&record(&scratch, &[], 4).stderr, "out/trace-2.pftrace");
    scratch.rocprof(["export", "out"]).succeeds();
    assert_eq!(listing(scratch.path("out")), ["capture", "trace-2.pftrace", "trace.pftrace"]);
    record(&scratch, &[], 5);
    assert_eq!(listing(scratch.path("out/previous-1")), ["capture", "trace-2.pftrace"]);
    assert_eq!(scratch.read("out/trace.pftrace"), "mine");
}

#[test]
fn a_folder_of_the_users_takes_exports_only_if_they_name_it() {
    let scratch = Scratch::new();
    let host = std::fs::read_to_string("/proc/sys/kernel/hostname").unwrap();
    let folder = format!("out/{}", host.trim());
    scratch.write(format!("{folder}/1_kernel_trace.csv"), "mine");
    assert_has(&record(&scratch, &["-f", "csv"], 1).stderr, &format!("{folder}-2/"));
    assert_eq!(listing(scratch.path(&folder)), ["1_kernel_trace.csv"]);
    record(&scratch, &["-f", "csv", "-o", "%hostname%/job"], 1);
    assert_eq!(listing(scratch.path(&folder)), ["1_kernel_trace.csv", "job_marker_api_trace.csv"]);
}

#[test]
fn a_folder_of_ours_stays_ours_when_the_user_adds_a_file() {
    let scratch = Scratch::new();
    let host = std::fs::read_to_string("/proc/sys/kernel/hostname").unwrap();
    let folder = format!("out/{}", host.trim());
    record(&scratch, &["-f", "csv"], 1);
    scratch.write(format!("{folder}/plot.png"), "mine");
    record(&scratch, &["-f", "csv"], 1);
    let files = listing(scratch.path(folder));
    assert!(files[0].ends_with("_marker_api_trace.csv") && files[1..] == ["plot.png"], "{files:?}");
}

#[test]
fn a_folder_of_the_users_named_capture_is_refused() {
    let scratch = Scratch::new();
    scratch.write("out/capture/camera.py", "mine");
    assert_has(&run(&scratch, &[]).arg("true").fails().stderr, "rocprof-rs did not make it");
    assert_eq!(files_under(&scratch.path("out")), [scratch.path("out/capture/camera.py")]);
}

#[test]
fn a_run_that_is_still_going_keeps_its_directory() {
    for kills_launcher in [false, true] {
        let scratch = Scratch::new();
        let mut first = run(&scratch, &[]).arg(program("ending")).args(["wait", "10"]).spawn();
        first.wait_for_stdout("ready");
        if kills_launcher {
            first.signal(libc::SIGKILL);
            first.wait();
        }
        assert_has(&record(&scratch, &[], 3).stderr, "another run is still using out");
        scratch.write("go", "");
        first.wait_for_stdout("done");
        first.wait();

        let beside = listing(scratch.path("out")).into_iter().find(|name| name.starts_with("run-")).unwrap();
        let (first, second) = (report(&scratch, "out"), report(&scratch, &format!("out/{beside}")));
        assert_eq!(
            [ranges_in(&first, "work"), ranges_in(&first, "later"), ranges_in(&second, "work")],
            [10, 100_000, 3]
        );
    }
}

#[test]
fn a_capture_cannot_make_us_move_files_outside_its_directory() {
    let scratch = Scratch::new();
    record(&scratch, &[], 1);
    scratch.write("precious", "12345");
    scratch.write("out/capture/exports.jsonl", "[\"../precious\",5]\n");
    record(&scratch, &[], 1);
    assert_eq!(scratch.read("precious"), "12345");
}

#[test]
fn a_capture_cannot_make_us_load_a_library() {
    let scratch = Scratch::new();
    record(&scratch, &[], 1);
    let library = source("users_library").shared("libusers.so").build();
    let file =
        files_under(&scratch.path("out")).into_iter().find(|file| file.ends_with("session.json")).unwrap();
    let mut session: Value = serde_json::from_str(&scratch.read(&file)).unwrap();
    session["plugins"].as_array_mut().unwrap().push(library.to_str().into());
    scratch.write(file, session.to_string());
    let loaded = scratch.rocprof(["export", "out"]).env("LD_DEBUG", "files").succeeds().stderr;
    assert!(loaded.contains("perfetto") && !loaded.contains("libusers"), "{loaded}");
}

#[test]
fn placeholders_are_filled_in() {
    let scratch = Scratch::new();
    let command =
        "rocprof-rs run -d 'runs/%q{CASE}-%tag%' -o %pid% -f csv -- sh -c 'printf $$; exec $ENDING return 1'";
    let pid = script(&scratch, command).env("CASE", "small").succeeds().stdout;
    assert!(scratch.path(format!("runs/small-sh/{pid}_marker_api_trace.csv")).exists());
}

/// All that a run of a program with secrets has printed and stored.
fn traces_of_secrets(flags: &[&str]) -> String {
    let scratch = Scratch::new();
    scratch.write("input.txt", "");
    let secrets =
        "redis://:a-hidden@host SECRET_KEY_BASE=b-hidden --api-key c-hidden d-hidden -p e-hidden -pf-hidden";
    let ending = run(&scratch, &[&["-f", "pftrace,csv"], flags].concat()).arg(program("ending"));
    let ending = ending.args(["exit", "1", "--size", "8191", "input.txt"]).args(secrets.split(' '));
    let mut everything = ending.env("ANY_VARIABLE", "g-hidden").run().stderr;
    everything += &report(&scratch, "out").to_string();
    for file in files_under(&scratch.path("out")) {
        everything += &String::from_utf8_lossy(&std::fs::read(file).unwrap());
    }
    everything
}

#[test]
fn a_capture_holds_no_environment_and_only_the_harmless_parts_of_a_command() {
    let everything = traces_of_secrets(&[]);
    assert_has(
        &everything,
        "exit 1 --size 8191 input.txt *** SECRET_KEY_BASE=*** --api-key *** *** -p *** -p***",
    );
    assert!(!everything.contains("-hidden") && !everything.contains("ANY_VARIABLE"));
}

#[test]
fn the_whole_command_is_stored_on_request() {
    let everything = traces_of_secrets(&["--whole-command"]);
    assert!(everything.contains("--api-key c-hidden d-hidden") && !everything.contains("=***"));
    assert!(!everything.contains("ANY_VARIABLE"));
}

#[test]
fn an_export_that_the_user_has_edited_is_not_overwritten() {
    let scratch = Scratch::new();
    record(&scratch, &["-f", "csv", "-o", "job"], 3);
    let edited = scratch.read("out/job_marker_api_trace.csv").replace("work", "WORK");
    scratch.write("out/job_marker_api_trace.csv", &edited);
    for _ in 0..2 {
        scratch.rocprof(["export", "out", "-f", "csv"]).succeeds();
    }
    assert_eq!(scratch.read("out/job_marker_api_trace.csv"), edited);
    assert_eq!(
        listing(scratch.path("out")),
        ["capture", "job_marker_api_trace-2.csv", "job_marker_api_trace.csv"]
    );
}

/// A run that has ended, and whose descendant records more once there is a file called `go`.
fn run_that_leaves_a_daemon(scratch: &Scratch) -> e2e::Running {
    let lingers = "$ENDING wait 5 > said & until grep -q ready said; do sleep 0.01; done";
    let mut first = with_tools(run(scratch, &[]).args(["sh", "-c", lingers])).spawn();
    assert!(first.wait().status.success());
    first
}

#[test]
fn a_daemon_of_an_earlier_run_keeps_its_capture() {
    let scratch = Scratch::new();
    let _first = run_that_leaves_a_daemon(&scratch);
    assert_has(&record(&scratch, &[], 3).stderr, "another run is still using out");
    scratch.write("go", "");
    e2e::wait_until("the daemon has ended", || {
        scratch.rocprof(["ctl", "status", "out"]).succeeds().stdout.contains("ended")
    });
    assert_eq!(ranges_in(&report(&scratch, "out"), "later"), 100_000);
    assert_has(&record(&scratch, &[], 3).stderr, "out/previous-1");
}

#[test]
fn a_daemon_whose_lock_cannot_be_seen_keeps_its_capture() {
    let scratch = Scratch::new();
    // Killing it frees its lock, and nothing on its machine looks afterwards.
    drop(run_that_leaves_a_daemon(&scratch));
    scratch.pretend_another_machine_recorded("out");
    scratch.command("find").args(["out", "-exec", "touch", "-d", "1 hour ago", "{}", "+"]).succeeds();
    assert_has(&record(&scratch, &[], 3).stderr, "another run is still using out");
}

#[test]
fn a_finished_run_of_another_machine_makes_way() {
    let scratch = Scratch::new();
    record(&scratch, &[], 1);
    scratch.pretend_another_machine_recorded("out");
    assert_has(&record(&scratch, &[], 3).stderr, "out/previous-1");
}
