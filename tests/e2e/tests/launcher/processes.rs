//! Forks, threads, daemons and other people's libraries: no loss, duplicate, deadlock or leak.

use super::*;

fn case(scratch: &Scratch, name: &str) -> Cmd {
    run(scratch, &[]).arg(program("processes")).arg(name)
}

fn counts_of<const N: usize>(name: &str, ranges: [&str; N]) -> [i64; N] {
    let scratch = Scratch::new();
    case(&scratch, name).succeeds();
    slices(&scratch, "out", ranges)
}

#[test]
fn forks_beside_busy_threads() {
    let scratch = Scratch::new();
    let busy: i64 = case(&scratch, "forks").succeeds().stdout.parse().unwrap();
    let counts = scratch.trace("out").counts([
        "select count(*) from slice where name = 'busy'",
        "select count(*) from slice where name = 'child'",
        &format!("select count(distinct upid) from {WITH_PROCESS} where slice.name = 'child'"),
        "select count(*) from slice where name = 'around'",
    ]);
    assert_eq!(counts, [busy, 1500, 150, 1]);
}

#[test]
fn forks_beside_busy_threads_200_times_in_a_row() {
    for round in 0..200 {
        let scratch = Scratch::new();
        let forks = run(&scratch, &["-f", "none"]).arg(program("processes")).arg("forks");
        let busy: u64 = forks.succeeds().stdout.parse().unwrap();
        let report = report(&scratch, "out");
        assert_eq!(
            ["busy", "child", "around"].map(|name| ranges_in(&report, name)),
            [busy, 1500, 1],
            "round {round}"
        );
    }
}

/// The ranges of the parent, its children and their fork handlers, and the processes that have any.
fn odd_forks(program: Program, way: &str) -> [u64; 4] {
    let scratch = Scratch::new();
    run(&scratch, &["-f", "none"]).arg(program.build()).arg(way).succeeds();
    let report = report(&scratch, "out");
    let [parent, child, handler] = ["parent", "child", "handler"].map(|name| ranges_in(&report, name));
    [parent, child, handler, report["run"]["processes"].as_u64().unwrap()]
}

#[test]
fn odd_forks_with_a_librarys_own_handlers() {
    let handlers = source("fork_handlers").shared("libhandlers.so").build();
    let program = source("odd_forks").flags(["-Wl,--no-as-needed"]).link(handlers);
    assert_eq!(odd_forks(program, "handlers"), [1010, 5, 1, 2]);
}

#[test]
fn odd_forks_by_the_system_call_which_runs_no_handlers() {
    assert_eq!(odd_forks(source("odd_forks"), "system call"), [1010, 5, 0, 2]);
}

#[test]
fn odd_forks_whose_child_is_signalled_at_once() {
    assert_eq!(odd_forks(source("odd_forks"), "signalled"), [1010, 250, 0, 51]);
}

#[test]
fn odd_forks_while_a_thread_lists_the_libraries() {
    assert_eq!(odd_forks(source("odd_forks"), "listing"), [10, 5, 0, 2]);
}

#[test]
fn vfork_and_posix_spawn() {
    assert_eq!(counts_of("spawns", ["parent", "child"]), [100, 400]);
}

#[test]
fn a_chain_of_execs() {
    assert_eq!(counts_of("chain", ["link"]), [500]);
}

#[test]
fn closed_descriptors_and_another_working_directory() {
    assert_eq!(counts_of("closes", ["work", "child"]), [501_100, 10]);
}

#[test]
fn ten_thousand_short_threads() {
    assert_eq!(counts_of("threads", ["work"]), [10_000]);
}

#[test]
fn a_thousand_short_children() {
    assert_eq!(counts_of("children", ["child"]), [1000]);
}

#[test]
fn errno_is_untouched() {
    assert_eq!(counts_of("errno", ["work"]), [600_000]);
}

#[test]
fn destructors_of_threads_and_of_the_process() {
    assert_eq!(counts_of("destructors", ["work", "destructor", "last"]), [101, 400, 7]);
}

#[test]
fn signal_handlers_that_interrupt_a_range() {
    let scratch = Scratch::new();
    let output = case(&scratch, "handlers").succeeds();
    let emitted: Vec<u64> = output.stdout.split(' ').map(|count| count.parse().unwrap()).collect();
    let report = report(&scratch, "out");
    assert_eq!(["work", "handler"].map(|name| ranges_in(&report, name)), emitted[..], "{output}");
}

#[test]
fn a_daemon_that_outlives_the_run() {
    let scratch = Scratch::new();
    let mut running = case(&scratch, "daemon").env("GO", scratch.path("go")).spawn();
    let output = running.wait();
    assert!(
        output.status.success() && output.stderr.contains("descendant of the program still runs"),
        "{output}"
    );
    assert_eq!(slices(&scratch, "out", ["parent", "daemon"]), [100, 0]);
    scratch.write("go", "");
    running.wait_for_stdout("daemon done");
    scratch.rocprof(["export", "out"]).succeeds();
    assert_eq!(slices(&scratch, "out", ["parent", "daemon"]), [100, 100_000]);
}

#[test]
fn children_that_record_nothing_leave_nothing() {
    let [without, with] = ["0", "50"].map(|children| {
        let scratch = Scratch::new();
        case(&scratch, "silent").env("CHILDREN", children).succeeds();
        let processes = scratch.trace("out").count("select count(*) from process where name is not null");
        (files_under(&scratch.path("out")).len(), processes)
    });
    assert_eq!(with, without);
}

#[test]
fn shell_wrappers_and_pipelines() {
    let scratch = Scratch::new();
    let wrapper = "cd /; \"$ENDING\" return 1 | \"$ENDING\" return 20; (env \"$ENDING\" return 300) & wait";
    with_tools(run(&scratch, &[]).args(["bash", "-c", wrapper])).succeeds();
    assert_eq!(slices(&scratch, "out", ["work"]), [321]);
}

#[test]
fn reused_pids() {
    let scratch = Scratch::new();
    let each_is_pid_1 =
        "for n in 1 20 300; do unshare --map-root-user --pid --fork \"$ENDING\" return $n; done";
    with_tools(run(&scratch, &[]).args(["sh", "-c", each_is_pid_1])).succeeds();
    let by_process = &format!(
        "select count(*) as n from {WITH_PROCESS} where slice.name = 'work' group by upid order by n"
    );
    assert_eq!(scratch.trace("out").query(by_process).concat(), ["1", "20", "300"]);
}

#[test]
fn the_launcher_as_a_containers_first_process() {
    let scratch = Scratch::new();
    let contained =
        "unshare --map-root-user --pid --fork --mount-proc rocprof-rs run -d out -- $ENDING abort 40";
    assert_eq!(script(&scratch, contained).run().status.code(), Some(128 + libc::SIGABRT));
    assert_eq!(slices(&scratch, "out", ["work"]), [40]);
}

#[test]
fn the_users_own_preload_and_audit_libraries() {
    let scratch = Scratch::new();
    let library = source("users_library").shared("libusers.so").build();
    let ending = run(&scratch, &[]).arg(program("ending")).arg("return");
    let output = ending.preload(&library).env("LD_AUDIT", &library).succeeds();
    assert_eq!(output.stdout, "audited\npreloaded\n");
    assert_eq!(slices(&scratch, "out", ["work"]), [12345]);
}

#[test]
fn the_users_own_hsa_tools_stay_first() {
    let scratch = Scratch::new();
    let shown = run(&scratch, &[]).args(["printenv", "HSA_TOOLS_LIB"]).env("HSA_TOOLS_LIB", "libmine.so");
    assert!(shown.succeeds().stdout.starts_with("libmine.so "));
}

#[test]
fn a_program_with_jemalloc() {
    let scratch = Scratch::new();
    let program = source("processes").flags(["-Wl,--no-as-needed", "-l:libjemalloc.so.2"]).build();
    let busy: i64 = run(&scratch, &[]).arg(program).arg("forks").succeeds().stdout.parse().unwrap();
    assert_eq!(slices(&scratch, "out", ["busy", "child"]), [busy, 1500]);
}

#[test]
fn a_program_with_address_sanitizer() {
    let scratch = Scratch::new();
    let program = source("processes").flags(["-fsanitize=address"]).build();
    // A leak of ours would make it fail.
    for (case, name, count) in
        [("destructors", "destructor", 400), ("exits", "child", 10), ("spawns", "child", 400)]
    {
        let output = run(&scratch, &[]).arg(&program).arg(case).succeeds();
        assert!(!output.stderr.contains("Sanitizer"), "{output}");
        assert_eq!(ranges_in(&report(&scratch, "out"), name), count);
    }
}

#[test]
fn spaces_in_every_path() {
    let scratch = Scratch::new();
    let spaced = "mkdir 'my tools' 'my home'; cp \"$(command -v rocprof-rs)\" \"$ENDING\" 'my tools'
        HOME=\"$PWD/my home\" 'my tools/rocprof-rs' run -d 'my out' -- 'my tools/ending' return";
    let output = script(&scratch, spaced).succeeds();
    assert!(!output.stderr.contains("ld.so"), "{output}");
    assert_eq!(slices(&scratch, "my out", ["work"]), [12345]);
}

#[test]
fn a_range_is_no_cancellation_point() {
    assert_eq!(counts_of("cancelled", ["work"]), [100_000]);
}

#[test]
fn small_stacks_are_enough() {
    assert_eq!(counts_of("small stack", ["handler"]), [1]);
    assert_eq!(counts_of("small thread", ["child"]), [10]);
}
