//! The Perfetto exporter, on captures of known content, as Perfetto's trace processor reads the result.

use e2e::{Scratch, Trace};
use synthetic::*;

fn export(scratch: &Scratch) -> Trace {
    scratch.rocprof(["export", "out", "-f", "pftrace"]).succeeds();
    scratch.trace("out")
}

/// The trace of one process, which `record` fills.
fn trace_of(scratch: &Scratch, record: impl FnOnce(&Process, &mut Thread)) -> Trace {
    let run = Run::new(&scratch.path("out"));
    let process = run.program(100);
    record(&process, &mut process.thread());
    run.exit();
    export(scratch)
}

/// Each row as one line.
fn lines(rows: Vec<Vec<String>>) -> Vec<String> {
    rows.iter().map(|row| row.join(" | ")).collect()
}

#[test]
fn ranges_nest_and_keep_their_text() {
    let scratch = Scratch::new();
    let trace = trace_of(&scratch, |_, thread| {
        thread.range("outer \"é\",\n", |thread| {
            thread
                .range(b"bad \xff", |thread| thread.emit(thread.mark, named("mark", event(Shape::INSTANT))));
            thread.range("x".repeat(20_000), |_| {});
        });
        thread.push("open");
        thread.range("closed", |_| {});
    });
    let slices = trace
        .query("select substr(name, 1, 12), length(name), depth, category, sign(dur) from slice order by ts");
    assert_eq!(
        lines(slices),
        [
            "outer \"é\",\n | 11 | 0 | roctx | 1",
            "bad \\xff | 8 | 1 | roctx | 1",
            "mark | 4 | 2 | roctx | 0",
            "xxxxxxxxxxxx | 20000 | 1 | roctx | 1",
            "open | 4 | 0 | roctx | -1",
            "closed | 6 | 1 | roctx | 1",
        ]
    );
}

#[test]
fn a_range_takes_at_most_32_bytes() {
    let scratch = Scratch::new();
    let trace = trace_of(&scratch, |_, thread| {
        (0..50_000).for_each(|n| thread.range(["forward", "backward"][n % 2], |_| {}))
    });
    assert_eq!(
        trace.count("select count(*) from slice where depth = 0 and dur > 0 and name glob '*ward'"),
        50_000
    );
    assert!(scratch.path("out/trace.pftrace").metadata().unwrap().len() <= 32 * 50_000);
}

#[test]
fn unique_names_and_deep_nesting_lose_nothing() {
    let scratch = Scratch::new();
    let trace = trace_of(&scratch, |_, thread| {
        (0..3000).for_each(|n| thread.push(format!("level {n}")));
        (0..3000).for_each(|_| thread.pop());
    });
    let counts = trace.counts([
        "select count(distinct name) from slice where dur > 0",
        "select count(*) from (select ts + dur >= lag(ts + dur) over (order by ts) as outlasts from slice) where outlasts",
    ]);
    assert_eq!(counts, [3000, 0]);
}

#[test]
fn each_part_has_a_flow_from_its_launch_and_the_launchs_arguments() {
    let scratch = Scratch::new();
    let trace = trace_of(&scratch, |process, thread| {
        let (queue, name) = (process.queue(0x300, 0, 1), process.name("_Z5alphaPf"));
        let own = Key(process.name("own").0);
        let values =
            [Value::Signed(-3), Value::Float(0.5), Value::Bool(true), Value::Address(255), "text".into()];
        let origin = thread.launch(5, &[Field::new(Key::GRID_X, 4u32), Field::new(own, "replaced")]);
        for (part, value) in (0..).zip(values) {
            let fields = [Field { key: own, value }];
            let record =
                Record { track: queue, name, id: origin, fields: fields[..].into(), ..span(now() + part, 1) };
            thread.emit(thread.kernel, record);
        }
        let skewed = thread.launch(1, &[]);
        thread.kernel(queue, process.name("skewed"), skewed, 1000, 5);
        let hidden = thread.enter(thread.launch, Opening::HiddenLaunch, &[]);
        thread.end(thread.launch, &[]);
        thread.kernel(queue, process.name("no arrow"), hidden, now(), 5);
    });
    let [flows, arguments] = trace.queries([
        "select a.name, b.name, count(*) from flow join slice a on a.id = slice_out join slice b on b.id = slice_in
         group by a.id order by a.ts",
        "select extract_arg(arg_set_id, 'debug.part'), extract_arg(arg_set_id, 'debug.grid_x'), display_value
         from slice join args using (arg_set_id) where name glob 'alpha*' and key = 'debug.own' order by ts",
    ]);
    assert_eq!(lines(flows), ["launch | alpha(float*) | 5", "launch | skewed | 1"]);
    assert_eq!(
        lines(arguments),
        ["0 | 4 | -3", "1 | 4 | 0.5", "2 | 4 | true", "3 | 4 | 0xff", "4 | 4 | text"]
    );
}

#[test]
fn overlapping_work_is_neither_nested_nor_shortened() {
    const SPANS: [(u64, u64); 8] =
        [(0, 100), (0, 100), (10, 20), (90, 30), (120, 10), (130, 0), (130, 5), (200, 1)];
    let (scratch, start) = (Scratch::new(), now());
    let trace = trace_of(&scratch, |process, thread| {
        let queue = process.queue(0x300, 0, 1);
        SPANS.iter().for_each(|&(begin, length)| thread.kernel(queue, Name::NONE, 0, start + begin, length));
    });
    let slices = trace.query(&format!(
        "select ts - {start}, dur, depth, stream.name, gpu.name from slice join track stream on stream.id = track_id
         join track gpu on gpu.id = stream.parent_id order by ts, dur"
    ));
    assert_eq!(
        lines(slices),
        SPANS.map(|(begin, length)| format!("{begin} | {length} | 0 | Stream 1 | GPU 0"))
    );
}

#[test]
fn detached_ranges_leave_the_threads_nesting_alone() {
    let (scratch, start) = (Scratch::new(), now());
    let trace = trace_of(&scratch, |_, thread| {
        for (name, id, begin) in [("first", 1, 0), ("second", 2, 10), ("never", 3, 20), ("third", 4, 40)] {
            thread
                .emit(thread.range, named(name, Record { id, begin: start + begin, ..event(Shape::START) }));
        }
        for (id, end) in [(1, 30), (2, 50), (4, 45)] {
            thread.emit(thread.range, Record { id, begin: start + end, ..event(Shape::STOP) });
        }
        thread.emit(thread.range, named("nested", span(start + 25, 10)));
    });
    let slices = trace.query("select slice.name, dur, depth from slice join thread_track on thread_track.id = track_id order by ts");
    assert_eq!(
        lines(slices),
        ["first | 30 | 0", "second | 40 | 0", "never | -1 | 0", "nested | 10 | 0", "third | 5 | 0"]
    );
}

#[test]
fn counters_lanes_and_samples_lie_where_they_belong() {
    let scratch = Scratch::new();
    let trace = trace_of(&scratch, |process, thread| {
        let power = process.operation("metrics", "power", Kind::COUNTER, &[Field::new(Key::UNIT, "W")]);
        let track = process.track(TrackSpec::device(0x300).named("GPU"));
        for value in [1.5, 300.0] {
            thread.emit(power, Record { track, value, ..event(Shape::COUNTER) });
        }
        let track = process.track(TrackSpec::lane(Track::CURRENT, "slot").in_cycles());
        thread.emit(thread.kernel, named("stall", Record { track, ..span(5, 10) }));
        thread.emit(thread.kernel, named("wave", Record { track, ..span(5, 20) }));
        let sample = process.operation("sampling", "sample", Kind::SAMPLE, &[]);
        let track = process.track(TrackSpec::thread(Track::CURRENT, 101).named("worker"));
        for functions in [&["main", "solve"][..], &["main", "solve"], &["main", "read"], &[]] {
            thread.emit(
                sample,
                Record { track, stack: process.stack(functions), value: 1e6, ..event(Shape::SAMPLE) },
            );
        }
    });
    let [counters, slices, samples] = trace.queries([
        "select track.name, unit, gpu.name, value from counter join counter_track c on c.id = track_id join track on track.id = c.id
         join track gpu on gpu.id = track.parent_id order by ts",
        "select name, dur, depth from slice order by depth",
        "select thread.name, pid, caller.name, leaf.name, mapping.name from perf_sample join thread using (utid)
         join process using (upid) left join stack_profile_callsite site on site.id = callsite_id
         left join stack_profile_frame leaf on leaf.id = site.frame_id
         left join stack_profile_mapping mapping on mapping.id = leaf.mapping
         left join stack_profile_callsite above on above.id = site.parent_id
         left join stack_profile_frame caller on caller.id = above.frame_id order by ts",
    ]);
    assert_eq!(lines(counters), ["power | W | GPU | 1.5", "power | W | GPU | 300"]);
    assert_eq!(lines(slices), ["wave | 20 | 0", "stall | 10 | 1"]);
    let [solve, read] = ["solve", "read"].map(|leaf| format!("worker | 100 | main | {leaf} | /bin/app"));
    assert_eq!(lines(samples), [&*solve, &solve, &read, "worker | 100 |  |  | "]);
}

#[test]
fn ranks_with_one_pid_on_many_machines_stay_apart_and_in_order() {
    let scratch = Scratch::new();
    for rank in (0..1024).rev() {
        let run = Run::of_rank(&scratch.path("out"), rank, 1024);
        let process = run.process(7, |identity| identity.machine.host = format!("node{}", rank / 8));
        let (mut thread, queue) = (process.thread(), process.queue(u64::from(rank % 8) << 8, 0, 1));
        let origin = thread.range(format!("range of {rank}"), |thread| thread.launch(1, &[]));
        thread.kernel(queue, process.name(format!("kernel of {rank}")), origin, now(), 5);
        run.exit();
    }
    let limited = ["-c", "ulimit -n 64 && exec \"$0\" export out -f pftrace"];
    scratch.command("bash").args(limited).arg(e2e::rocprof_rs()).succeeds();
    let [ranges, work] = scratch.trace("out").queries([
        "select process.name, slice.name from slice join thread_track on thread_track.id = track_id join thread using (utid)
         join process using (upid) where depth = 0 order by upid",
        "select count(*), count(distinct track.parent_id) from flow join slice launch on launch.id = slice_out
         join slice range on range.id = launch.parent_id join slice kernel on kernel.id = slice_in
         join track on track.id = kernel.track_id
         where substr(range.name, 10) = substr(kernel.name, 11) and track.name = 'Stream 1 (rank ' || substr(range.name, 10) || ')'",
    ]);
    let name = |rank| {
        format!(
            "rank {rank}: app on node{}{} | range of {rank}",
            rank / 8,
            if rank > 0 { " (pid 7)" } else { "" }
        )
    };
    assert!(lines(ranges).into_iter().eq((0..1024).map(name)));
    assert_eq!(lines(work), ["1024 | 1024"]);
}
