//! Each finding, on a run that has the problem and on a similar one that does not.

use crate::script::{Rank, Script, US, sized};
use rocprof_rs_plugin_api::Kind;
use rocprof_rs_report::analysis::Problem::{self, *};

/// The problems of 200 steps that begin `period` apart, and the microseconds at stake.
fn problems(period: u64, step: impl Fn(&mut Script, Rank, u64)) -> Vec<(Problem, u64)> {
    let (mut script, rank) = Script::alone();
    (0..200).for_each(|index| step(&mut script, rank, index * period));
    script
        .report()
        .analysis
        .findings
        .iter()
        .map(|finding| (finding.problem, finding.at_stake_ns / US))
        .collect()
}

#[test]
fn launch_bound() {
    let kernels = |period, length| {
        problems(period, |script, rank, at| script.kernel(rank, "k", at, at + 8..at + 8 + length))
    };
    assert_eq!(kernels(10, 2), [(LaunchBound, 199 * 8)]);
    assert_eq!(kernels(500, 492), []);
    assert_eq!(kernels(5000, 2), [], "the host has work of its own");
}

#[test]
fn sync_in_a_loop() {
    let waiting = |is_waiting: fn(u64) -> bool| {
        problems(130, |script, rank, at| {
            script.kernel(rank, "k", at, at + 10..at + 110);
            is_waiting(at).then(|| script.call(rank, Kind::SYNC, "wait", at + 6..at + 125));
        })
    };
    assert_eq!(waiting(|_| true), [(SyncInLoop, 199 * 30)]);
    assert_eq!(waiting(|at| at == 1300), []);
}

#[test]
fn allocations_in_a_loop() {
    let allocating = |in_the_loop: bool| {
        problems(1000, |script, rank, at| {
            let (allocated, freed) = if in_the_loop { (at, at + 500) } else { (at / 10, 300_000 + at / 10) };
            script.event(rank.thread, Kind::ALLOCATION, "allocate", allocated..allocated + 100).fields =
                sized(64).into();
            script.kernel(rank, "k", 20_200 + at, 21_000 + at..22_000 + at);
            script.event(rank.thread, Kind::ALLOCATION, "free", freed..freed + 100).fields =
                sized(-64).into();
        })
    };
    assert_eq!(allocating(true), [(AllocationsInLoop, 177 * 200)]);
    assert_eq!(allocating(false), []);
}

#[test]
fn many_small_copies() {
    let copies = |bytes| problems(20, |script, rank, at| script.copy(rank, bytes, at, at + 10..at + 14));
    assert_eq!(copies(256), [(SmallCopies, 200 * 4 + 199 * 16)]);
    assert_eq!(copies(1 << 20), []);
}

#[test]
fn host_bound() {
    let loading = |length| {
        problems(1000 + length, |script, rank, at| {
            script.range(rank, "load", at..at + length, |_| {});
            script.kernel(rank, "k", at + length, at + length + 5..at + length + 1000);
        })
    };
    assert_eq!(loading(3000), [(HostBound, 199 * 3000)]);
    assert_eq!(loading(50), []);
}

#[test]
fn a_wait_that_was_not_traced_is_not_called_the_programs_own_code() {
    let (mut script, rank) = Script::alone();
    for at in (0..20).map(|step| step * 1000) {
        script.range(rank, "step", at..at + 1000, |script| {
            script.kernel(rank, "k", at, at + 10..at + 110);
            script.call(rank, Kind::SYNC, "wait", at + 6..at + 999);
        });
    }
    script.forget_calls();
    let report = script.report();
    assert!(report.analysis.findings[0].text.ends_with("its own code or untraced calls in \"step\"."));
    let text = report.full(&rocprof_rs_report::Screen::PLAIN, 0);
    assert!(text.contains("host code or calls in step") && !text.contains("host code in"), "{text}");
}

/// The sentences about four ranks, of which rank 2 takes `extra` microseconds longer.
fn about_ranks(extra: u64, step: impl Fn(&mut Script, Rank, u64)) -> Vec<String> {
    let mut script = Script::default();
    for number in 0..4 {
        let rank = script.rank(Some(number));
        step(&mut script, rank, 100_000 + u64::from(number) * 100 + if number == 2 { extra } else { 0 });
    }
    script.report().analysis.findings.into_iter().map(|finding| finding.text).collect()
}

#[test]
fn a_rank_that_computes_longer() {
    let compute = |script: &mut Script, rank, until| script.kernel(rank, "k", 0, 10..until);
    let expected = "Straggler: rank 2 computes for 130 ms, against a median of 100 ms on the other ranks.";
    assert_eq!(about_ranks(30_000, compute), [expected]);
    assert!(about_ranks(0, compute).is_empty());
}

#[test]
fn the_rank_that_waits_least_is_the_slow_one() {
    let reduce = |script: &mut Script, rank: Rank, arrival: u64| {
        let launched = script.call(rank, Kind::LAUNCH, "launch", arrival - 5..arrival);
        script.work(launched, rank.queues[0], Kind::COMMUNICATION, "reduce", arrival..140_000);
    };
    assert!(about_ranks(30_000, reduce)[0].starts_with("Straggler: rank 2 arrives last: it waits 9.80 ms"));
    assert!(about_ranks(0, reduce).is_empty());
}

#[test]
fn a_rank_that_is_slow_on_the_host() {
    let solve = |script: &mut Script, rank, until| script.range(rank, "solve", 0..until, |_| {});
    assert!(about_ranks(50_000, solve)[0].starts_with("Straggler: rank 2 spends 150 ms in \"solve\""));
    assert!(about_ranks(0, solve).is_empty());
}
