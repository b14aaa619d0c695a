use crate::script::{FOREIGN, Script, US};
use rocprof_rs_plugin_api::view::NONE;
use rocprof_rs_plugin_api::{Kind, Shape};
use rocprof_rs_report::Report;
use rocprof_rs_report::analysis::{Stage, Subject};
use rocprof_rs_report::view::Edge;

/// The causes of idle time as ranges, call and microseconds.
fn causes(report: &Report) -> Vec<(String, &str, u64)> {
    let causes = report.analysis.idle.causes.iter().map(|cause| {
        let call =
            if cause.blame.stage == Stage::Queued { Some("queued") } else { cause.blame.call.as_deref() };
        (cause.blame.ranges.join("/"), call.unwrap_or_default(), cause.total_ns / US)
    });
    causes.collect()
}

#[test]
fn overlapping_streams_are_busy_once() {
    let (mut script, rank) = Script::alone();
    script.kernel(rank, "long", 0, 100..400);
    let launched = script.call(rank, Kind::LAUNCH, "launch", 10..15);
    script.work(launched, rank.queues[1], Kind::KERNEL, "beside", 300..500);
    script.work(launched, rank.queues[1], Kind::BARRIER, "wait", 500..900);
    script.copy(rank, 1_000_000, 20, 900..1000);
    let device = &script.report().analysis.devices[0];
    assert_eq!(
        (device.usage.busy_ns, device.usage.kernel_ns, device.idle_ns),
        (500 * US, 500 * US, 400 * US)
    );
    assert_eq!((device.busy_share, device.usage.copy_bytes_per_second), (0.5, Some(1e10)));
}

#[test]
fn a_wait_within_a_wait_blocks_once() {
    let (mut script, rank) = Script::alone();
    script.call(rank, Kind::SYNC, "outer", 0..100);
    script.call(rank, Kind::SYNC, "inner", 10..90);
    script.call(rank, Kind::CALL, "other", 100..300);
    assert_eq!(script.report().analysis.blocked_ns, 100 * US);
}

#[test]
fn work_belongs_to_the_ranges_around_its_launch_whenever_it_runs() {
    let (mut script, rank) = Script::alone();
    script.range(rank, "step", 0..100, |script| {
        script.kernel(rank, "early", 1, 1000..1300);
        script.range(rank, "layer", 10..50, |script| {
            script.range(rank, "step", 20..30, |script| script.kernel(rank, "late", 21, 1300..2000));
        });
    });
    script.range(rank, "bystander", 900..2000, |_| {});
    let analysis = script.report().analysis;
    let tree = analysis
        .range_tree
        .iter()
        .map(|node| (&*node.name, node.depth, node.self_ns / US, node.inside.gpu_ns / US));
    let expected =
        [("bystander", 0, 1100, 0), ("step", 0, 60, 1000), ("layer", 1, 30, 700), ("step", 2, 10, 700)];
    assert_eq!(tree.collect::<Vec<_>>(), expected);
    let step = &analysis.table(Subject::Ranges).unwrap().rows[0];
    let figures = (&*step.name, step.gpu_ns, step.durations.total_ns);
    assert_eq!(figures, ("step", Some(1000 * US), 100 * US), "a range within itself counts once");
}

#[test]
fn a_repeated_range_has_a_first_run_a_steady_state_and_slowest_runs() {
    let (mut script, rank) = Script::alone();
    for (step, length) in (0..).zip([900, 100, 100, 250, 100, 400, 100, 120, 100, 100]) {
        script.range(rank, &format!("step {step}"), step * 1000..step * 1000 + length, |_| {});
    }
    let repeated = script.report().analysis.range_tree.remove(0).repeated.unwrap();
    assert_eq!(
        (repeated.first_ns, repeated.steady.median_ns, repeated.steady.count),
        (900 * US, 100 * US, 9)
    );
    let slowest = repeated.slowest.iter().map(|run| (&*run.name, run.begin_ns / US, run.duration_ns / US));
    assert_eq!(
        slowest.collect::<Vec<_>>(),
        [("step 5", 5000, 400), ("step 3", 3000, 250), ("step 7", 7000, 120)]
    );
}

#[test]
fn a_gap_is_divided_among_what_its_launching_thread_did() {
    let (mut script, rank) = Script::alone();
    let other = script.second_thread(rank);
    script.range(other, "innocent", 0..2000, |_| {});
    script.kernel(rank, "first", 0, 10..100);
    script.call(rank, Kind::SYNC, "wait", 20..130);
    script.range(rank, "load", 150..1000, |script| {
        script.call(rank, Kind::ALLOCATION, "allocate", 200..400);
        script.call(rank, Kind::CALL, "within_allocate", 210..390);
        for (time, function) in [(500, "decode"), (600, "rare"), (700, "decode")] {
            script.sample(rank, time, &["main", function]);
        }
    });
    script.kernel(rank, "second", 1000, 1012..1100);
    let report = script.report();
    let expected = [
        ("load", "", 650),
        ("load", "allocate", 200),
        ("", "wait", 30),
        ("", "", 20),
        ("", "queued", 7),
        ("", "launch", 5),
    ];
    assert_eq!(causes(&report), expected.map(|(ranges, call, us)| (ranges.into(), call, us)));
    let idle = &report.analysis.idle;
    assert_eq!((idle.total_ns, idle.causes[0].blame.function.as_deref()), (912 * US, Some("decode")));
    assert_eq!((idle.longest[0].begin_ns, &idle.longest[0].blame), (100 * US, &idle.causes[0].blame));
    assert_eq!((idle.launch_latency.count, idle.launch_latency_when_idle.max_ns), (2, 12 * US));
}

#[test]
fn a_gap_of_many_events_is_blamed_exactly_beside_a_busy_device() {
    let mut script = Script::default();
    let [idle, busy] = [0, 1].map(|rank| script.rank(Some(rank)));
    script.kernel(idle, "first", 0, 5..100);
    for start in (100..200_100).step_by(10) {
        script.range(idle, "parse", start..start + 7, |_| {});
        script.kernel(busy, "steady", start - 10, start..start + 10);
    }
    script.kernel(idle, "second", 200_100, 200_105..200_200);
    let expected = [("parse".into(), "", 140_000), (String::new(), "", 60_000), (String::new(), "launch", 5)];
    assert_eq!(causes(&script.report()), expected);
}

#[test]
fn ranges_that_do_not_nest_take_the_blame_in_turn() {
    let (mut script, rank) = Script::alone();
    script.kernel(rank, "first", 0, 5..100);
    script.range(rank, "fetch", 100..400, |_| {});
    script.range(rank, "decode", 300..1000, |_| {});
    script.kernel(rank, "second", 1000, 1005..1100);
    let expected = [("decode".into(), "", 700), ("fetch".into(), "", 200), (String::new(), "launch", 5)];
    assert_eq!(causes(&script.report()), expected);
}

#[test]
fn a_pause_is_not_idle_time() {
    let (mut script, rank) = Script::alone();
    script.kernel(rank, "before", 0, 10..100);
    script.kernel(rank, "after", 900, 910..1000);
    script.facts.edges = [(100, false), (900, true)]
        .map(|(us, is_recording)| Edge { time: us * US, process: NONE, is_recording })
        .into();
    let analysis = script.report().analysis;
    assert_eq!(
        (analysis.recorded_ns, analysis.idle.total_ns, analysis.devices[0].busy_share),
        (200 * US, 10 * US, 0.9)
    );
}

#[test]
fn a_pause_is_subtracted_from_the_gap_around_it() {
    let (mut script, rank) = Script::alone();
    script.kernel(rank, "before", 0, 10..100);
    script.range(rank, "load", 500..900, |_| {});
    script.kernel(rank, "after", 900, 905..1000);
    script.facts.edges = [(150, false), (500, true)]
        .map(|(us, is_recording)| Edge { time: us * US, process: NONE, is_recording })
        .into();
    let expected = [("load".into(), "", 400), (String::new(), "", 50), (String::new(), "launch", 5)];
    assert_eq!(causes(&script.report()), expected);
}

#[test]
fn communication_is_exposed_where_no_computation_hides_it() {
    let mut script = Script::default();
    for (number, computes_until) in [(0, 400), (1, 400), (2, 900)] {
        let rank = script.rank(Some(number));
        script.kernel(rank, "compute", 0, 100..computes_until);
        let launched = script.call(rank, Kind::LAUNCH, "launch", 10..15);
        script.work(launched, rank.queues[1], Kind::COMMUNICATION, "reduce", 300..1000);
    }
    let ranks = script.report().analysis.ranks.unwrap();
    let times =
        ranks.each.iter().map(|rank| (rank.usage.compute_ns / US, rank.usage.exposed_communication_ns / US));
    assert_eq!(times.collect::<Vec<_>>(), [(300, 600), (300, 600), (800, 100)]);
    let compute = ranks.figures.iter().find(|figure| figure.name == "compute_ns").unwrap().spread;
    assert_eq!(
        (compute.min, compute.median, compute.max, compute.max_rank),
        (300 * US, 300 * US, 800 * US, 2)
    );
    assert_eq!(ranks.slow.unwrap().rank, 2);
}

#[test]
fn recursion_counts_once_in_a_functions_total() {
    let (mut script, rank) = Script::alone();
    script.sample(rank, 0, &["main", "walk", "walk", "leaf"]);
    script.sample(rank, 1, &["main", "walk", "walk"]);
    script.sample(rank, 2, &["main", "leaf"]);
    let profile = script.report().analysis.profile;
    let times = profile
        .functions
        .iter()
        .map(|function| (&*function.name, function.self_ns / 1_000_000, function.total_ns / 1_000_000));
    assert_eq!(times.collect::<Vec<_>>(), [("leaf", 2, 2), ("walk", 1, 2), ("main", 0, 3)]);
}

#[test]
fn any_plugins_spans_and_trackers_get_tables() {
    let (mut script, rank) = Script::alone();
    script.event(rank.thread, FOREIGN, "read", 0..30);
    script.event(rank.thread, Kind::DETAIL, "wave", 0..30);
    for value in [-2.0, 8.0] {
        let measure = script.event(rank.thread, Kind::TRACKER, "depth", 5..5);
        (measure.shape, measure.value) = (Shape::MEASURE, value);
    }
    let analysis = script.report().analysis;
    assert_eq!(
        analysis.tables.iter().map(|table| (&*table.title, table.total_ns)).collect::<Vec<_>>(),
        [("Spans: disk", 30 * US)]
    );
    let row = &analysis.trackers[0].rows[0];
    assert_eq!((&*row.name, row.count, row.min, row.mean), ("depth", 2, -2.0, 3.0));
}
