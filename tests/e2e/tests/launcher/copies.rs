//! A capture may be copied at any time. What the copy lacks, it says.

use super::*;
use std::fs;

fn notes(report: &Value) -> String {
    report["notes"].to_string()
}

#[test]
fn each_file_that_a_copy_lacks_is_named() {
    let scratch = Scratch::new();
    run(&scratch, &["-f", "none"]).arg(program("ending")).args(["return", "100000"]).succeeds();
    scratch.copy_over("out", "copy");
    assert_eq!(notes(&report(&scratch, "copy")), "[]");
    let names = listing(scratch.session("out"));
    assert!(names.contains(&"drained.chunks".to_owned()));
    for name in names.iter().filter(|name| *name != "control") {
        fs::remove_file(scratch.session("copy").join(name)).unwrap();
        assert_has(&notes(&report(&scratch, "copy")), name);
        scratch.copy_over("out", "copy");
    }
    // No chunk is cut, and no stream has a gap.
    fs::write(scratch.session("copy").join("drained.chunks"), "").unwrap();
    assert_has(&notes(&report(&scratch, "copy")), "copied only in part");
}

#[test]
fn a_running_capture_is_copied_and_read_again_and_again() {
    const RANGES: u64 = 3_000_000;
    let scratch = Scratch::new();
    let mut running =
        run(&scratch, &["-f", "none"]).arg(program("ending")).args(["wait", &RANGES.to_string()]).spawn();
    e2e::wait_until("there is a session", || {
        scratch.path("out/capture").exists()
            && files_under_running(&scratch).any(|name| name.ends_with("session.json"))
    });
    for _ in 0..3 {
        scratch.copy_over("out", "copy");
        assert!(ranges_in(&report(&scratch, "copy"), "work") <= RANGES);
    }
    scratch.write("go", "");
    assert!(running.wait().status.success());
    scratch.copy_over("out", "copy");
    let last = report(&scratch, "copy");
    assert_eq!(
        (ranges_in(&last, "work"), ranges_in(&last, "later"), notes(&last)),
        (RANGES, 100_000, "[]".into())
    );
}

fn files_under_running(scratch: &Scratch) -> impl Iterator<Item = PathBuf> {
    let list =
        |folder: PathBuf| fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path());
    list(scratch.path("out/capture")).flat_map(list)
}
