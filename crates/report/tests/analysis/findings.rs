//! Each finding, on a run that has the problem and on a similar one that does not.

use crate::script::{Rank, Script, US, sized};
use rocprof_rs_plugin_api::{Field, Key, Kind};
use rocprof_rs_report::Report;
use rocprof_rs_report::analysis::Problem::{self, *};

/// A program of one thread and two GPUs, whose times follow from what it does: a call takes 5 µs, work starts 3 µs
/// after its call if its GPU is free, and a wait returns 10 µs after the work has ended.
struct Program {
    script: Script,
    gpus: [Rank; 2],
    now: u64,
    busy_until: [u64; 2],
}

impl Program {
    fn submit(
        &mut self,
        gpu: usize,
        call: Kind,
        kind: Kind,
        us: u64,
    ) -> &mut rocprof_rs_plugin_api::view::Event<'static> {
        let launched = self.script.call(self.gpus[gpu], call, "submit", self.now..self.now + 5);
        self.now += 5;
        let begin = self.busy_until[gpu].max(self.now + 3);
        self.busy_until[gpu] = begin + us;
        self.script.work(launched, self.gpus[gpu].queues[0], kind, "work", begin..begin + us)
    }

    fn kernel(&mut self, gpu: usize, us: u64) {
        self.submit(gpu, Kind::LAUNCH, Kind::KERNEL, us);
    }

    fn copy(&mut self, gpu: usize, bytes: u64, direction: &'static str) {
        let fields = vec![Field::new(Key::BYTES, bytes), Field::new(Key::DIRECTION, direction)];
        self.submit(gpu, Kind::TRANSFER, Kind::COPY, 1 + bytes / 30_000).fields = (&*fields.leak()).into();
    }

    fn wait(&mut self, gpu: usize) {
        let end = self.now.max(self.busy_until[gpu]) + 10;
        self.script.call(self.gpus[gpu], Kind::SYNC, "wait", self.now..end);
        self.now = end;
    }

    fn allocate(&mut self, bytes: i64) {
        self.script
            .event(self.gpus[0].thread, Kind::ALLOCATION, "allocate", self.now..self.now + 200)
            .fields = sized(bytes).into();
        self.now += 200;
    }

    fn compute(&mut self, range: &str, us: u64) {
        self.script.range(self.gpus[0], range, self.now..self.now + us, |_| {});
        self.now += us;
    }
}

fn run(turn: impl Fn(&mut Program)) -> Report {
    let (mut script, rank) = Script::alone();
    let gpus = [rank, script.second_gpu(rank)];
    let mut program = Program { script, gpus, now: 0, busy_until: [0; 2] };
    (0..200).for_each(|_| turn(&mut program));
    program.script.report()
}

fn problems(report: &Report) -> Vec<Problem> {
    report.analysis.findings.iter().map(|finding| finding.problem).collect()
}

/// The planted program has only this finding, whose claim is what the fixed one gains, within a tenth.
#[track_caller]
fn claims_what_its_fix_wins(problem: Problem, planted: impl Fn(&mut Program), fixed: impl Fn(&mut Program)) {
    let (planted, fixed) = (run(planted), run(fixed));
    assert_eq!(
        (problems(&planted), problems(&fixed)),
        (vec![problem], vec![]),
        "{:?}",
        planted.analysis.findings
    );
    let gain = (planted.analysis.wall_ns - fixed.analysis.wall_ns) as f64;
    let claim = planted.analysis.findings[0].at_stake_ns as f64;
    assert!(
        (claim / gain - 1.0).abs() < 0.1,
        "{} µs claimed, {} µs won",
        claim / US as f64,
        gain / US as f64
    );
}

#[test]
fn launch_bound() {
    claims_what_its_fix_wins(
        LaunchBound,
        |app| (0..25).for_each(|_| app.kernel(0, 2)),
        |app| app.kernel(0, 50),
    );
}

#[test]
fn sync_in_a_loop() {
    let turn = |waits: bool| {
        move |app: &mut Program| {
            app.kernel(0, 2000);
            waits.then(|| app.wait(0));
            app.now += 200;
        }
    };
    claims_what_its_fix_wins(SyncInLoop, turn(true), turn(false));
}

#[test]
fn allocations_in_a_loop() {
    let turn = |us| {
        move |app: &mut Program| {
            app.allocate(64);
            app.kernel(0, us);
            app.allocate(-64);
        }
    };
    claims_what_its_fix_wins(AllocationsInLoop, turn(100), |app| app.kernel(0, 100));
    assert_eq!(problems(&run(turn(1000))), [], "the GPU's work hides them");
}

#[test]
fn many_small_copies() {
    let turn = |copies: u64| {
        move |app: &mut Program| {
            (0..copies).for_each(|_| {
                app.copy(0, 100_000 / copies, "host_to_device");
                app.wait(0);
            });
            app.kernel(0, 1000);
        }
    };
    claims_what_its_fix_wins(SmallCopies, turn(100), turn(1));
}

#[test]
fn host_bound() {
    let turn = |us| {
        move |app: &mut Program| {
            app.compute("load", us);
            app.kernel(0, 1000);
            app.wait(0);
        }
    };
    claims_what_its_fix_wins(HostBound, turn(3000), turn(1));
}

#[test]
fn gpus_that_take_turns() {
    let turn = |waits: bool| {
        move |app: &mut Program| {
            for (gpu, us) in [(0, 3000), (1, 2000)] {
                app.kernel(gpu, us);
                waits.then(|| app.wait(gpu));
            }
        }
    };
    claims_what_its_fix_wins(GpusTakeTurns, turn(true), turn(false));
}

#[test]
fn a_model_that_is_split_by_layer_is_blamed_on_nothing_else() {
    let report = run(|app| {
        for gpu in 0..2 {
            for _ in 0..6 {
                app.copy(gpu, 512, "host_to_device");
                app.wait(gpu);
            }
            app.kernel(gpu, 4000);
            app.copy(gpu, 2048, "device_to_host");
            app.wait(gpu);
        }
    });
    assert_eq!(problems(&report), [GpusTakeTurns]);
    let awaited = report.analysis.idle.causes.iter().map(|cause| cause.blame.awaited_gpu.as_deref());
    assert!(awaited.take(2).all(|gpu| gpu.is_some()), "{:?}", report.analysis.idle.causes);
}

#[test]
fn host_work_that_two_gpus_wait_for_counts_once() {
    for waits_for_each in [false, true] {
        let report = run(|app| {
            app.compute("load", 5000);
            for gpu in 0..2 {
                app.kernel(gpu, 1000);
                waits_for_each.then(|| app.wait(gpu));
            }
            app.wait(1);
        });
        let finding = &report.analysis.findings[0];
        assert_eq!(finding.problem, HostBound);
        assert!((980_000..=1_000_000).contains(&(finding.at_stake_ns / US)), "{finding:?}");
    }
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
fn a_rank_that_only_starts_late_is_no_straggler() {
    let reduce = |script: &mut Script, rank: Rank, arrival: u64| {
        for (begin, end) in [(arrival, 140_000), (141_000, 142_000), (143_000, 144_000)] {
            let launched = script.call(rank, Kind::LAUNCH, "launch", begin - 5..begin);
            script.work(launched, rank.queues[0], Kind::COMMUNICATION, "reduce", begin..end);
        }
    };
    assert!(about_ranks(30_000, reduce).is_empty());
}

#[test]
fn a_rank_that_is_slow_on_the_host() {
    let solve = |script: &mut Script, rank, until| script.range(rank, "solve", 0..until, |_| {});
    assert!(about_ranks(50_000, solve)[0].starts_with("Straggler: rank 2 spends 150 ms in \"solve\""));
    assert!(about_ranks(0, solve).is_empty());
}
