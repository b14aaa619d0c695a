//! `ctl`, on a program that keeps running.

use super::*;
use std::os::unix::fs::PermissionsExt;

const REQUESTS: [&str; 4] = ["first", "second", "third", "fourth"];

#[test]
fn a_server_is_profiled_while_it_runs() {
    let scratch = Scratch::new();
    let mut server = run(&scratch, &["--paused"]).arg(program("server")).spawn();
    let ctl = |action| scratch.rocprof(["ctl", action, "out"]).succeeds().stdout;
    let serve = |request| {
        scratch.write(request, "");
        server.wait_for_stdout(request);
    };
    server.wait_for_stdout("ready");
    assert_has(&ctl("status"), "paused");
    serve("first");
    ctl("start");
    assert_has(&ctl("status"), "recording");
    serve("second");
    ctl("stop");
    serve("third");
    ctl("flush");
    scratch.rocprof(["export", "out"]).succeeds();
    assert_eq!(slices(&scratch, "out", REQUESTS), [0, 100, 0, 0]);

    ctl("start");
    serve("fourth");
    assert!(server.wait().status.success());
    assert_eq!(slices(&scratch, "out", REQUESTS), [0, 100, 0, 100]);
    assert_eq!(listing(scratch.path("out")), ["capture", "trace.pftrace"]);
    assert_has(&ctl("status"), "ended");
    assert_has(&scratch.rocprof(["ctl", "start", "out"]).fails().stderr, "ended");
}

#[test]
fn the_program_can_control_its_own_run() {
    let scratch = Scratch::new();
    let steps = "$ENDING return 1; rocprof-rs ctl start out; $ENDING return 20; rocprof-rs ctl stop out; $ENDING return 300";
    with_tools(run(&scratch, &["--paused"]).args(["sh", "-c", steps])).succeeds();
    assert_eq!(slices(&scratch, "out", ["work"]), [20]);
}

#[test]
fn the_means_of_control_are_the_owners_alone() {
    let scratch = Scratch::new();
    script(&scratch, "umask 0; rocprof-rs run -d out -- true").succeeds();
    let files = files_under(&scratch.path("out"));
    let control = files.iter().find(|file| file.ends_with("control")).unwrap();
    assert_eq!(control.metadata().unwrap().permissions().mode() & 0o777, 0o600);
}
