//! Many ranks, one trace and one summary.

use super::*;
use e2e::Output;
use std::os::unix::process::ExitStatusExt;

/// It stays on this machine.
const MPIRUN: &str = "mpirun --allow-run-as-root --oversubscribe --mca oob_tcp_if_include lo \
    --mca pml ob1 --mca btl self,vader";

fn mpirun(scratch: &Scratch, ranks: u32, command: &str) -> Cmd {
    script(scratch, &format!("exec {MPIRUN} -n {ranks} {command}"))
}

/// One task of a step of `srun`, as its variables describe it.
fn task(scratch: &Scratch, step: u32, rank: u32, size: u32, command: &str) -> Cmd {
    let step =
        format!("SLURM_JOB_ID=81 SLURM_STEP_ID={step} SLURM_PROCID={rank} SLURM_STEP_NUM_TASKS={size}");
    script(scratch, &format!("{step} exec rocprof-rs run {command}"))
}

/// Such as `rank 0=1000`, in the trace's order.
fn by_rank(scratch: &Scratch, directory: &str) -> Vec<String> {
    let row = "substr(process.name, 1, instr(process.name, ':') - 1) || '=' || count(*)";
    let query =
        format!("select {row} from {WITH_PROCESS} where slice.name = 'work' group by upid order by upid");
    scratch.trace(directory).query(&query).concat()
}

fn each(ranks: impl IntoIterator<Item = u32>, count: u32) -> Vec<String> {
    ranks.into_iter().map(|rank| format!("rank {rank}={count}")).collect()
}

fn summaries(output: &Output) -> usize {
    output.stderr.matches("trace.pftrace").count()
}

#[test]
fn six_mpi_ranks_give_one_trace_and_a_second_job_moves_it_away() {
    let scratch = Scratch::new();
    let program = source("mpi_ranks").flags(["-l:libmpi.so.40"]).build();
    for count in [1000, 7] {
        let output = mpirun(&scratch, 6, &format!("rocprof-rs run -d out -- {} {count}", program.display()))
            .succeeds();
        assert_eq!(summaries(&output), 1, "{output}");
    }
    assert_eq!(listing(scratch.path("out")), ["capture", "previous-1", "trace.pftrace"]);
    assert_eq!(by_rank(&scratch, "out/previous-1"), each(0..6, 1000));
    assert_eq!(by_rank(&scratch, "out"), each(0..6, 7));
}

#[test]
fn a_launcher_around_mpirun_names_the_ranks_and_may_choose_among_them() {
    let scratch = Scratch::new();
    let job = format!("{MPIRUN} -n 4 $ENDING return 10");
    script(
        &scratch,
        &format!("rocprof-rs run -d all -- {job} && rocprof-rs run -d some --ranks 1,3 -- {job}"),
    )
    .succeeds();
    assert_eq!(by_rank(&scratch, "all"), each(0..4, 10));
    assert_eq!(by_rank(&scratch, "some"), each([1, 3], 10));
}

#[test]
fn workers_with_the_variables_of_torchrun_are_named_in_order() {
    let scratch = Scratch::new();
    let workers = "for r in 11 2 0; do RANK=$r LOCAL_RANK=$r WORLD_SIZE=12 \"$ENDING\" return 10; done";
    let output = with_tools(run(&scratch, &[]).args(["sh", "-c", workers])).succeeds();
    assert_eq!((by_rank(&scratch, "out"), summaries(&output)), (each([0, 2, 11], 10), 1));
}

#[test]
fn workers_that_set_their_own_ranks_have_them() {
    let scratch = Scratch::new();
    for method in ["spawn", "fork"] {
        run(&scratch, &[])
            .arg(e2e::python())
            .arg(e2e::source("launcher/own_ranks.py"))
            .arg(method)
            .succeeds();
        let report = scratch.rocprof(["report", "out", "--json"]).succeeds().stdout;
        let report: serde_json::Value = serde_json::from_str(&report).unwrap();
        let ranks = report["ranks"]["each"].as_array().unwrap_or_else(|| panic!("{report}"));
        assert_eq!(Vec::from_iter(ranks.iter().map(|each| &each["rank"])), [0, 1], "{method}");
    }
}

#[test]
fn only_the_chosen_ranks_record() {
    let scratch = Scratch::new();
    let output =
        mpirun(&scratch, 6, "rocprof-rs run -d out --ranks 0,4-7 -- sh -c '$ENDING return 10; echo ran'");
    let output = output.succeeds();
    assert_eq!((output.stdout.matches("ran").count(), summaries(&output)), (6, 1), "{output}");
    assert!(!output.stderr.contains("missing"), "{output}");
    assert_eq!(by_rank(&scratch, "out"), each([0, 4, 5], 10));
    assert_has(&task(&scratch, 0, 0, 2, "--ranks 5 -- true").fails().stderr, "0 to 1");
}

#[test]
fn all_ranks_get_the_same_default_directory_and_each_job_a_new_one() {
    let scratch = Scratch::new();
    for _ in 0..2 {
        mpirun(&scratch, 3, "rocprof-rs run -- $ENDING return 10").succeeds();
    }
    let directories = listing(scratch.path(""));
    assert_eq!(directories.len(), 2, "{directories:?}");
    directories.iter().for_each(|directory| assert_eq!(by_rank(&scratch, directory), each(0..3, 10)));
}

#[test]
fn the_format_none_leaves_the_export_for_later() {
    let scratch = Scratch::new();
    let output = mpirun(&scratch, 3, "rocprof-rs run -d out -f none -- $ENDING return 10").succeeds();
    assert_eq!(
        (output.stderr.lines().count(), listing(scratch.path("out"))),
        (1, vec!["capture".into()]),
        "{output}"
    );
    scratch.rocprof(["export", "out"]).succeeds();
    assert_eq!(by_rank(&scratch, "out"), each(0..3, 10));
}

#[test]
fn a_late_rank_joins_its_step_and_the_next_step_does_not() {
    let scratch = Scratch::new();
    let said = [2, 0, 1]
        .map(|rank| summaries(&task(&scratch, 0, rank, 3, "-d out -- $ENDING return 10").succeeds()));
    assert_eq!(said, [0, 0, 1]);
    assert_eq!(by_rank(&scratch, "out"), each(0..3, 10));

    task(&scratch, 1, 1, 3, "-d out -- $ENDING return 5").succeeds();
    let output = scratch.rocprof(["export", "out"]).succeeds();
    assert!(output.stderr.lines().any(|line| line.contains("ank") && line.contains("0, 2")), "{output}");
    assert_eq!(by_rank(&scratch, "out"), each([1], 5));
    assert_eq!(by_rank(&scratch, "out/previous-1"), each(0..3, 10));
}

#[test]
fn ranks_of_mpich_are_recognised() {
    let scratch = Scratch::new();
    let job = "for r in 1 0; do PMI_RANK=$r PMI_SIZE=2 rocprof-rs run -d out -- $ENDING return $n; done";
    assert_eq!(summaries(&script(&scratch, &format!("for n in 10 5; do {job}; done")).succeeds()), 2);
    assert_eq!(by_rank(&scratch, "out/previous-1"), each(0..2, 10));
    assert_eq!(by_rank(&scratch, "out"), each(0..2, 5));
}

#[test]
fn jobs_with_one_id_and_different_ranks_do_not_mix() {
    let scratch = Scratch::new();
    let job = "for r in 0 1 2 3; do PMI_RANK=$r PMI_SIZE=4 rocprof-rs run -d out --ranks $some -- $ENDING return 5; done";
    script(&scratch, &format!("for some in 0,1 2,3; do {job}; done")).succeeds();
    assert_eq!(by_rank(&scratch, "out/previous-1"), each(0..2, 5));
    assert_eq!(by_rank(&scratch, "out"), each(2..4, 5));
}

#[test]
fn a_batch_script_is_no_rank() {
    let scratch = Scratch::new();
    let batch = "SLURM_JOB_ID=81 SLURM_PROCID=0 SLURM_NTASKS=4 rocprof-rs run -d out -- $ENDING return";
    assert_eq!(summaries(&script(&scratch, batch).succeeds()), 1);
}

#[test]
fn a_step_that_profiles_twice_mixes_nothing_though_one_rank_is_ahead() {
    let scratch = Scratch::new();
    for (rank, count) in [(0, 10), (0, 5), (1, 10), (1, 5)] {
        task(&scratch, 0, rank, 2, &format!("-- $ENDING return {count}")).succeeds();
    }
    assert_eq!(by_rank(&scratch, "rocprof-rs-slurm-81.0"), each(0..2, 10));
    assert_eq!(by_rank(&scratch, "rocprof-rs-slurm-81.0-2"), each(0..2, 5));
}

#[test]
fn a_directory_for_each_rank_gets_a_trace_for_each() {
    let scratch = Scratch::new();
    for (option, directory) in [("of-%rank%/out", "of-1/out"), ("out_1", "out_1")] {
        task(&scratch, 0, 1, 3, &format!("-d {option} -- $ENDING return 10")).succeeds();
        assert_eq!(by_rank(&scratch, directory), each([1], 10));
    }
}

#[test]
fn nobody_waits_for_a_rank_that_was_killed() {
    let scratch = Scratch::new();
    let mut killed = task(&scratch, 0, 1, 2, "-d out -- $ENDING hang 10").spawn();
    killed.wait_for_stdout("ready");
    killed.signal_group(libc::SIGKILL);
    assert_eq!(killed.wait().status.signal(), Some(libc::SIGKILL));
    assert_eq!(summaries(&task(&scratch, 0, 0, 2, "-d out -- $ENDING return 10").succeeds()), 1);
    assert_eq!(by_rank(&scratch, "out"), each(0..2, 10));
}

#[test]
fn an_interrupted_mpirun_shows_the_command_that_gives_the_trace() {
    let scratch = Scratch::new();
    let mut running = mpirun(&scratch, 3, "rocprof-rs run -d out -- $ENDING hang 10").spawn();
    e2e::wait_until("all ranks hang", || running.stdout().matches("ready").count() == 3);
    running.signal(libc::SIGTERM);
    let output = running.wait();
    assert_eq!(output.stderr.matches("rocprof-rs export out").count(), 1, "{output}");
    scratch.rocprof(["export", "out"]).succeeds();
    assert_eq!(by_rank(&scratch, "out"), each(0..3, 10));
}

#[test]
fn many_ranks_that_start_at_once_move_the_earlier_output_once() {
    let scratch = Scratch::new();
    let step = "export SLURM_JOB_ID=81 SLURM_STEP_ID=$step SLURM_STEP_NUM_TASKS=24
        for r in {0..23}; do SLURM_PROCID=$r rocprof-rs run -d out -- $ENDING return $step & done; wait";
    script(&scratch, &format!("for step in 1 2 3 4 5; do {step}; done")).succeeds();
    for (step, directory) in
        (1..).zip(["out/previous-1", "out/previous-2", "out/previous-3", "out/previous-4", "out"])
    {
        assert_eq!(ranges_in(&report(&scratch, directory), "work"), 24 * step);
        assert!(scratch.path(directory).join("trace.pftrace").exists());
    }
}

#[test]
fn the_captures_of_1024_ranks_merge_with_1024_open_files() {
    let scratch = Scratch::new();
    let job = "ulimit -n 1024; export SLURM_JOB_ID=81 SLURM_STEP_ID=0 SLURM_STEP_NUM_TASKS=1024
        seq 0 1023 | xargs -P 4 -I @ env SLURM_PROCID=@ rocprof-rs run -d out -f none -- $ENDING return 100
        rocprof-rs export out";
    script(&scratch, job).time_limit(std::time::Duration::from_secs(900)).succeeds();
    assert_eq!(by_rank(&scratch, "out"), each(0..1024, 100));
}
