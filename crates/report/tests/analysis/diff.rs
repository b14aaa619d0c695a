use crate::script::Script;
use rocprof_rs_plugin_api::{Field, Key, Kind};
use rocprof_rs_report::diff::Verdict::{self, *};
use rocprof_rs_report::{Diff, Report, Screen, parse_percent};

/// Names, each with the lengths of its runs in microseconds.
type Runs<'a> = &'a [(&'a str, Vec<u64>)];

fn report(kind: Kind, runs: Runs) -> Report {
    let ((mut script, rank), mut now) = (Script::alone(), 0);
    for (name, length) in
        runs.iter().flat_map(|(name, lengths)| lengths.iter().map(move |length| (name, length)))
    {
        script.event(
            if kind == Kind::KERNEL { rank.queues[0] } else { rank.thread },
            kind,
            name,
            now..now + length,
        );
        now += length;
    }
    script.report()
}

fn diff(kind: Kind, before: Runs, after: Runs) -> Diff {
    Diff::new(&[report(kind, before)], &[report(kind, after)])
}

fn verdicts(diff: &Diff) -> Vec<(&str, Verdict)> {
    diff.changes.iter().map(|change| (&*change.name, change.comparison.verdict)).collect()
}

/// `count` lengths within `scatter` percent of `mean`.
fn around(mean: u64, scatter: u64, count: u64, seed: u64) -> Vec<u64> {
    let random = |index: u64| ((index + seed * 7919).pow(2).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 32) % 2001;
    (0..count).map(|index| mean - mean * scatter / 100 + mean * scatter * random(index) / 100_000).collect()
}

#[test]
fn changes_are_ranked_by_time_and_told_from_noise() {
    let before = [
        ("slower", around(1000, 5, 100, 1)),
        ("faster", vec![900; 100]),
        ("wild", around(5000, 90, 20, 2)),
        ("gone", vec![70]),
    ];
    let after = [
        ("slower", around(1200, 5, 100, 3)),
        ("faster", vec![600; 100]),
        ("wild", around(5500, 90, 20, 4)),
        ("new", vec![500]),
    ];
    let diff = diff(Kind::KERNEL, &before, &after);
    assert_eq!(
        verdicts(&diff),
        [("faster", Faster), ("slower", Slower), ("new", New), ("gone", Gone), ("wild", Noise)]
    );
    assert!(diff.gate(5.0).unwrap().starts_with("slower by more than 5%: slower (+"));
    assert_eq!(diff.gate(25.0), None, "the new kernel takes the place of one that is gone");
    assert!(
        !diff.render(&Screen::PLAIN, 20).contains("wild") && diff.render(&Screen::PLAIN, 0).contains("wild")
    );
}

#[test]
fn the_same_scatter_twice_never_fails_the_gate() {
    for (seed, kind) in (0..200).zip([Kind::KERNEL, Kind::RANGE].into_iter().cycle()) {
        let [before, after] = [seed, seed + 1000].map(|seed| [("work", around(20_000, 30, 30, seed))]);
        assert_eq!(diff(kind, &before, &after).gate(0.0), None, "seed {seed}");
    }
}

#[test]
fn a_slow_warm_up_neither_hides_a_change_nor_is_one() {
    let steps = |warm_up, step| [("step", [vec![warm_up], around(step, 2, 50, step)].concat())];
    assert_eq!(
        verdicts(&diff(Kind::RANGE, &steps(900_000, 10_000), &steps(800_000, 12_000))),
        [("step", Slower)]
    );
    assert_eq!(
        verdicts(&diff(Kind::RANGE, &steps(500_000, 10_000), &steps(900_000, 10_000))),
        [("step", Noise)]
    );
}

#[test]
fn more_runs_and_new_kernels_cost_time_too() {
    let before = [("a", vec![100; 10])];
    assert!(diff(Kind::KERNEL, &before, &[("a", vec![100; 12])]).gate(5.0).unwrap().contains("a (+20.0%"));
    let with_new = diff(Kind::KERNEL, &before, &[("a", vec![100; 10]), ("b", vec![300])]);
    assert!(with_new.gate(5.0).unwrap().contains("all kernels together (+30.0%"));
    assert_eq!(with_new.gate(50.0).unwrap(), "new device work: b (300 µs)");
    let split = diff(Kind::KERNEL, &before, &[("a", vec![50; 20])]);
    assert_eq!((split.gate(5.0), verdicts(&split)), (None, vec![("a", Recounted)]));
    let many = diff(Kind::KERNEL, &[("a", vec![100; 1000])], &[("a", vec![100; 1001])]);
    assert_eq!(verdicts(&many), [("a", Recounted)]);
}

#[test]
fn a_single_run_needs_a_wide_margin() {
    let once = |after| {
        diff(Kind::RANGE, &[("solve", vec![1_000_000])], &[("solve", vec![after])]).changes[0]
            .comparison
            .verdict
    };
    assert_eq!([1_005_000, 1_100_000, 1_500_000].map(once), [Noise, Unsure, Slower]);
}

#[test]
fn an_empty_capture_does_not_pass_the_gate() {
    assert!(diff(Kind::KERNEL, &[("a", vec![100; 10])], &[]).gate(5.0).is_some());
}

#[test]
fn thresholds_are_percentages() {
    assert_eq!(["5%", "2.5", " 0 % "].map(|text| parse_percent(text).unwrap()), [5.0, 2.5, 0.0]);
    assert!(["", "%", "-1%", "five", "nan", "5%%"].iter().all(|text| parse_percent(text).is_err()));
}

#[test]
fn captures_without_spans_are_not_called_unchanged() {
    let text = diff(Kind::KERNEL, &[], &[]).render(&Screen::PLAIN, 0);
    assert!(text.contains("nothing to compare") && !text.contains("Nothing changed"), "{text}");
}

#[test]
fn a_kernel_that_runs_at_many_sizes_is_compared_run_by_run() {
    let runs = |count: u64, percent: u64, seed| {
        let sizes = [500, 10, 100].into_iter().cycle();
        [("gemm", around(10 * percent, 3, count, seed).iter().zip(sizes).map(|(a, b)| a * b).collect())]
    };
    for count in [12, 600, 3000] {
        let against = |percent| diff(Kind::KERNEL, &runs(count, 100, 1), &runs(count, percent, 2));
        assert_eq!(verdicts(&against(120)), [("gemm", Slower)], "{count}");
        assert_eq!(verdicts(&against(100)), [("gemm", Noise)], "{count}");
        assert!(against(120).gate(5.0).is_some());
    }
}

#[test]
fn a_few_long_runs_that_doubled_are_slower_and_one_slow_warm_up_is_not() {
    let runs = |first, last| [("gemm", [vec![first], vec![10; 100], vec![last]].concat())];
    assert_eq!(verdicts(&diff(Kind::KERNEL, &runs(3000, 3000), &runs(6000, 6000))), [("gemm", Slower)]);
    for (before, after) in [(3000, 6000), (300_000, 350_000), (300_000, 10), (10, 300_000)] {
        let diff = diff(Kind::KERNEL, &runs(before, 10), &runs(after, 10));
        assert_eq!(verdicts(&diff), [("gemm", Noise)], "{before} to {after}");
    }
}

#[test]
fn a_call_that_is_mostly_start_up_is_not_compared_in_pairs() {
    let runs = |first, seed, mean| [("launch", [vec![first], around(mean, 90, 13, seed)].concat())];
    assert_eq!(
        verdicts(&diff(Kind::RANGE, &runs(300_000, 1, 200), &runs(390_000, 2, 300))),
        [("launch", Noise)]
    );
}

#[test]
fn what_could_not_be_judged_is_not_called_unchanged() {
    let text = diff(Kind::RANGE, &[("solve", vec![100_000])], &[("solve", vec![290_000])])
        .render(&Screen::PLAIN, 20);
    assert!(text.contains("unsure") && !text.contains("Nothing changed"), "{text}");
}

#[test]
fn one_of_several_sizes_that_doubled_is_slower() {
    let runs = |third, seed| {
        let sizes = [100, 200, third, 800].into_iter().cycle();
        [("gemm", around(1000, 1, 40, seed).iter().zip(sizes).map(|(a, b)| a * b).collect())]
    };
    assert!(diff(Kind::KERNEL, &runs(400, 1), &runs(800, 2)).gate(20.0).is_some());
    assert_eq!(verdicts(&diff(Kind::KERNEL, &runs(400, 1), &runs(400, 2))), [("gemm", Noise)]);
}

#[test]
fn a_slow_tail_that_recurs_is_never_noise() {
    for (kind, count, is_slow) in [
        (Kind::KERNEL, 300, (|at| at % 100 == 99) as fn(usize) -> bool),
        (Kind::KERNEL, 500, |at| [7, 90, 130, 333, 470].contains(&at)),
        (Kind::KERNEL, 2000, |at| at > 1100 && at % 100 == 0),
        (Kind::RANGE, 400, |at| at % 100 == 50),
    ] {
        let slowed = around(1000, 3, count, 2).into_iter().enumerate();
        let after = slowed.map(|(at, length)| if is_slow(at) { 50 * length } else { length }).collect();
        let diff = diff(kind, &[("k", around(1000, 3, count, 1))], &[("k", after)]);
        assert!(diff.gate(10.0).is_some_and(|why| why.contains("k (+")), "{count}");
    }
}

/// A kernel that runs 20 times at each grid, for so many microseconds.
fn shaped(shapes: &[(u32, u64)]) -> [Report; 1] {
    let ((mut script, rank), mut now) = (Script::alone(), 0);
    for &(grid, length) in shapes.iter().flat_map(|shape| [shape; 20]) {
        let fields = vec![Field::new(Key::GRID_X, grid), Field::new(Key::BLOCK_X, 64)].leak();
        script.event(rank.queues[0], Kind::KERNEL, "gemm", now..now + length).fields = (&*fields).into();
        now += length;
    }
    [script.report()]
}

#[test]
fn kernels_are_compared_shape_by_shape() {
    let before = shaped(&[(8, 100), (512, 5000)]);
    let against = |shapes| Diff::new(&before, &shaped(shapes));
    assert_eq!(verdicts(&against(&[(512, 5000), (8, 100)])), [("gemm", Noise)]);
    let why = against(&[(8, 150), (512, 5000)]).gate(5.0).unwrap();
    assert!(why.contains("gemm at grid 8, block 64 (+50.0%"), "{why}");
    assert_eq!(against(&[(8, 100), (256, 4000)]).gate(5.0), None, "a better shape is no new work");
    assert!(against(&[(8, 100), (256, 6000)]).gate(5.0).is_some());
}

#[test]
fn several_runs_tell_drift_from_a_change() {
    let side = |means: [u64; 3], count| {
        means.map(|mean| report(Kind::RANGE, &[("work", around(mean, 1, count, mean))]))
    };
    let drifting = Diff::new(&side([10_000, 12_000, 11_000], 30), &side([12_500, 10_500, 11_800], 30));
    assert_eq!((verdicts(&drifting), drifting.gate(5.0)), (vec![("work", Noise)], None));
    let once = Diff::new(&side([300_000, 301_000, 302_000], 1), &side([330_000, 331_000, 332_000], 1));
    assert!(once.gate(5.0).unwrap().contains("wall time (+"));
}

#[test]
fn a_run_that_lost_records_is_incomplete() {
    let (mut script, rank) = Script::alone();
    script.event(rank.queues[0], Kind::KERNEL, "a", 0..100);
    script.facts.dropped = 9;
    let diff = Diff::new(&[report(Kind::KERNEL, &[("a", vec![100; 10])])], &[script.report()]);
    assert_eq!(diff.gate(5.0).unwrap(), "incomplete: after: events were dropped");
    assert_eq!(verdicts(&diff), [("a", Unsure)]);
}

#[test]
fn a_stall_in_each_step_shows_through_the_delays_of_a_busy_machine() {
    let steps = |stall: u64, seed| {
        let delays = around(4000, 100, 40, seed).into_iter().map(|delay| delay.saturating_sub(4000));
        [("step", delays.map(|delay| 10_000 + stall + delay).collect())]
    };
    let fails =
        |stall, seed| diff(Kind::RANGE, &steps(0, seed), &steps(stall, seed + 1000)).gate(5.0).is_some();
    assert_eq!((0..200).filter(|&seed| !fails(1100, seed)).count(), 0);
    assert_eq!((0..200).filter(|&seed| fails(0, seed)).count(), 0);
}
