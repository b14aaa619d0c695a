use crate::*;

#[test]
fn spans_are_paired_across_chunks() {
    let output = capture(|process, thread| {
        let call = process.operation("hip_api", "call", Kind::CALL, &[]);
        thread.range("outer", |thread| {
            thread.enter(call, Opening::Call, &[Field::new(Key::BYTES, 8u32)]);
            fill_chunks(thread);
            thread.end(call, &[Field::new(Key(process.name("result").0), &b"\xffine"[..])]);
        });
        thread.range("after", |_| {});
    });
    let view = open(&output);
    let all = events(&view);
    let (outer, call, fillers) = (only(&all, "outer"), only(&all, "call"), all_named(&all, "filler"));
    assert_eq!((fillers.len(), view.facts().events), (MANY, MANY as u64 + 3));
    assert!(fillers.iter().all(|filler| filler.path == "outer/filler" && filler.end < call.end));
    assert!(call.end < outer.end && outer.end < only(&all, "after").begin);
    assert_eq!((&*call.fields, &*call.path), ("bytes=8 result=\\xffine", "outer"));
    assert!(all.iter().all(|event| !event.is_unfinished && !event.is_detached));
    assert!(all.iter().map(|event| event.id).eq(1..=all.len() as u64));
    assert_eq!(all, events(&view));
}

#[test]
fn threads_are_merged_in_order_of_time() {
    let output = capture(|process, _| {
        std::thread::scope(|scope| {
            for name in ["a", "b", "c"] {
                scope.spawn(move || process.thread().range(name, fill_chunks));
            }
        });
    });
    let all = events(&open(&output));
    for name in ["a", "b", "c"] {
        let on_its_track: Vec<_> = all.iter().filter(|event| event.track == only(&all, name).track).collect();
        assert_eq!(on_its_track.len(), MANY + 1);
        assert!(on_its_track[1..].iter().all(|event| event.path == format!("{name}/filler")));
    }
}

#[test]
fn a_hang_lasts_until_the_kill_and_is_named() {
    let output = TempDir::new().unwrap();
    let run = Run::new(output.path());
    let process = run.program(100);
    let mut thread = process.thread();
    thread.push("epoch");
    fill_chunks(&mut thread);
    thread.push("step 3");
    thread.enter(process.operation("hip_api", "wait", Kind::SYNC, &[]), Opening::Call, &[]);
    let killed = now() + 5_000_000_000;
    run.end(SessionEnd { signal: Some(9), pid: 100, ended: killed, ..SessionEnd::default() });

    let view = open(&output);
    let unfinished: Vec<_> = events(&view).into_iter().filter(|event| event.is_unfinished).collect();
    assert_eq!(names_of(&unfinished), ["epoch", "step 3", "wait"]);
    assert!(unfinished.iter().all(|span| span.end == killed));
    let [thread] = &view.facts().unfinished[..] else { panic!("{:?}", view.facts()) };
    assert_eq!(thread.ranges, ["epoch", "step 3"]);
    assert_eq!((thread.last_call.as_deref(), thread.is_in_call), (Some("wait"), true));
}

#[test]
fn a_thread_that_ends_takes_its_open_ranges_along() {
    let output = capture(|_, thread| {
        on_another_thread(|| {
            thread.push("left open");
            fill_chunks(thread);
            thread.push("also open");
            thread.writer.end_thread();
        });
        thread.range("next thread", |_| {});
    });
    let view = open(&output);
    let all = events(&view);
    let next = only(&all, "next thread");
    for open in [only(&all, "left open"), only(&all, "also open")] {
        assert!(open.is_unfinished && open.end < next.begin && open.track != next.track);
    }
    assert_eq!((&*next.path, next.is_unfinished), ("next thread", false));
    assert!(view.facts().unfinished.is_empty());
}

#[test]
fn ranges_that_were_not_recorded_do_not_take_the_ends_of_others() {
    let output = capture(|_, thread| {
        thread.range("recorded", |thread| {
            thread.writer.skip(thread.range);
            thread.range("inner", fill_chunks);
            thread.pop();
            thread.range("last", |_| {});
        });
    });
    let all = events(&open(&output));
    assert_eq!(only(&all, "last").path, "recorded/last");
    assert!(all.iter().all(|event| !event.is_unfinished));
}

#[test]
fn starts_meet_their_stops_on_any_thread() {
    let output = capture(|process, thread| {
        let start = |thread: &mut Thread, name, id| {
            thread.emit(thread.range, named(name, Record { id, ..event(Shape::START) }))
        };
        let stop = |thread: &mut Thread, id| thread.emit(thread.range, Record { id, ..event(Shape::STOP) });
        stop(thread, 99);
        start(thread, "elsewhere", 1);
        start(thread, "never", 2);
        start(thread, "here", 3);
        thread.launch(0, &[]);
        fill_chunks(thread);
        stop(thread, 3);
        thread.range("between", |_| {});
        on_another_thread(|| stop(&mut process.thread(), 1));
        thread.range("last", |_| {});
    });
    let all = events(&open(&output));
    let [elsewhere, never, here, between, last] =
        ["elsewhere", "never", "here", "between", "last"].map(|name| only(&all, name));
    assert!(
        here.end <= between.begin
            && between.end < elsewhere.end
            && elsewhere.end < last.begin
            && last.end < never.end
    );
    assert_eq!(
        [elsewhere, never, here].map(|span| (span.is_detached, span.is_unfinished)),
        [(true, false), (true, true), (true, false)]
    );
    assert_eq!((&*only(&all, "launch").path, &*between.path), ("here", "between"));
}

#[test]
fn what_a_coarse_clock_dates_alike_keeps_its_order() {
    let output = capture(|_, thread| {
        let ticks = rocprof_rs_capture::clock::ticks();
        thread.range("first", |_| {});
        thread.writer.push(thread.range, b"second", ticks);
        thread.writer.event(thread.mark, &event(Shape::INSTANT), Some(ticks));
        thread.pop();
    });
    let paths: Vec<_> = events(&open(&output)).into_iter().map(|event| (event.name, event.path)).collect();
    assert_eq!(
        paths,
        [("first", "first"), ("second", "second"), ("mark", "second")]
            .map(|(name, path)| (name.into(), path.into()))
    );
}

#[test]
fn a_span_that_crosses_another_domains_is_detached() {
    let output = capture(|process, thread| {
        let call = process.operation("io", "call", Kind::CALL, &[]);
        thread.enter(call, Opening::Call, &[]);
        thread.push("crossing");
        thread.end(call, &[]);
        thread.pop();
    });
    let all = events(&open(&output));
    assert_eq!([only(&all, "call").is_detached, only(&all, "crossing").is_detached], [false, true]);
}

#[test]
fn deep_nesting_keeps_every_level() {
    let output = capture(|_, thread| {
        (0..100_000).for_each(|_| thread.push("level"));
        (0..100_000).for_each(|_| thread.pop());
    });
    let all = events(&open(&output));
    assert_eq!(all.len(), 100_000);
    assert!(all.windows(2).all(|pair| pair[0].begin < pair[1].begin && pair[1].end < pair[0].end));
}

#[test]
fn a_running_capture_is_seen_as_it_was_when_opened() {
    let output = TempDir::new().unwrap();
    let run = Run::new(output.path());
    let process = run.program(100);
    let mut thread = process.thread();
    thread.range("serving", |thread| {
        fill_chunks(thread);
        let view = open(&output);
        fill_chunks(thread);
        fill_chunks(thread);
        let all = events(&view);
        assert_eq!(all.len(), MANY + 1);
        assert!(only(&all, "serving").is_unfinished && view.facts().damage.is_empty());
    });
}

#[test]
fn a_scan_stops_when_asked_and_ends_the_progress() {
    let output = capture(|_, thread| fill_chunks(thread));
    let (sender, receiver) = std::sync::mpsc::channel();
    let progress = Box::new(move |_: &str, done, total| sender.send((done, total)).unwrap());
    let view = CaptureView::open(output.path(), &Selection::default(), progress).unwrap();
    let mut batches = 0;
    view.scan(&mut |_| {
        batches += 1;
        false
    })
    .unwrap();
    assert_eq!(batches, 1);
    assert_eq!(receiver.try_iter().filter(|(done, total)| done == total).count(), 2);
}
