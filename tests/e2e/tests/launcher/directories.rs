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

#[test]
fn a_capture_holds_no_environment_and_no_secret() {
    let scratch = Scratch::new();
    let arguments =
        ["exit", "1", "--api-key", "first-hidden", "token=second-hidden", "--size", "shown-as-it-is"];
    let ending = run(&scratch, &["-f", "pftrace,csv"]).arg(program("ending")).args(arguments);
    let mut everything = ending.env("ANY_VARIABLE", "third-hidden").run().stderr;
    everything += &report(&scratch, "out").to_string();
    for file in files_under(&scratch.path("out")) {
        everything += &String::from_utf8_lossy(&std::fs::read(file).unwrap());
    }
    assert!(
        everything.contains("shown-as-it-is")
            && !everything.contains("-hidden")
            && !everything.contains("ANY_VARIABLE")
    );
}
