use crate::*;

#[test]
fn work_gets_its_launchs_ranges_fields_and_number() {
    let output = capture(|process, thread| {
        let (queue, name) = (process.queue(0x300, 0, 1), process.name("_Z5alphaPf"));
        let origin = thread.range("step", |thread| thread.launch(300, &[Field::new(Key::GRID_X, 4u32)]));
        fill_chunks(thread);
        let (mut deliverer, begin) = (process.thread(), now());
        (0..300).rev().for_each(|part| deliverer.kernel(queue, name, origin, begin + part * 10, 5));
    });
    let view = open(&output);
    let all = events(&view);
    let (launch, kernels) = (only(&all, "launch"), all_named(&all, "alpha(float*)"));
    assert_eq!((launch.parts, kernels.len()), (300, 300));
    for (part, kernel) in (0..).zip(kernels) {
        assert_eq!(
            (kernel.launch, kernel.id, kernel.parts),
            (Some((launch.begin, part, true)), launch.id, 300)
        );
        assert_eq!((&*kernel.path, &*kernel.fields), ("step", "grid_x=4 work_expected=300"));
        assert_eq!((kernel.end - kernel.begin, track_name(&view, kernel.track)), (5, "Stream 1"));
    }
    assert!(view.facts().missing_work.is_empty());
}

#[test]
fn work_never_begins_before_its_launch() {
    let output = capture(|process, thread| {
        let (queue, name, mut deliverer) =
            (process.queue(0x300, 0, 1), process.name("early"), process.thread());
        let before = now();
        fill_chunks(thread);
        let origin = thread.range("step", |thread| thread.launch(2, &[]));
        deliverer.kernel(queue, name, origin, before, 700);
        deliverer.kernel(queue, name, origin, before + 1000, 900);
        fill_chunks(thread);
    });
    let all = events(&open(&output));
    let begin = only(&all, "launch").begin;
    let kernels =
        all_named(&all, "early").into_iter().map(|kernel| (kernel.begin, kernel.end, &*kernel.path));
    assert!(kernels.eq([(begin, begin + 700, "step"), (begin, begin + 900, "step")]));
}

#[test]
fn hidden_launches_and_hidden_work_still_count() {
    let output = capture(|process, thread| {
        let (queue, name) = (process.queue(0x300, 0, 1), process.name("kept"));
        let hidden = thread.range("step", |thread| {
            let origin = thread.enter(thread.launch, Opening::HiddenLaunch, &[]);
            thread.end(thread.launch, &[]);
            origin
        });
        thread.kernel(queue, name, hidden, now(), 5);
        let shown = thread.launch(1, &[]);
        thread.emit(thread.kernel, Record { hidden: true, id: shown, ..span(now(), 5) });
    });
    let view = open(&output);
    let all = events(&view);
    assert_eq!(names_of(&all), ["step", "kept", "launch"]);
    assert_eq!((&*all[1].path, all[1].launch.map(|(_, _, is_shown)| is_shown)), ("step", Some(false)));
    assert_eq!((all[2].parts, all[2].id != all[1].id), (0, true));
    assert!(view.facts().missing_work.is_empty());
}

#[test]
fn missing_records_are_counted_and_a_surplus_hides_none() {
    let output = capture(|process, thread| {
        let (queue, name) = (process.queue(0x300, 0, 1), process.name("kernel"));
        for (expected, arrived) in [(1, 0), (1, 9), (96, 90), (0, 0), (1, 1)] {
            let origin = thread.launch(expected, &[]);
            (0..arrived).for_each(|_| thread.kernel(queue, name, origin, now(), 5));
        }
        thread.enter(thread.launch, Opening::Launch, &[]);
        fill_chunks(thread);
        thread.end(thread.launch, &[Field::new(Key::WORK_EXPECTED, 10u32)]);
        thread.enter(thread.launch, Opening::Launch, &[]);
    });
    let view = open(&output);
    let [missing] = &view.facts().missing_work[..] else { panic!("{:?}", view.facts()) };
    assert_eq!((missing.launches, missing.records, &*missing.advice), (3, 17, "synchronise"));
}

#[test]
fn work_without_a_recorded_launch_is_kept() {
    let output = capture(|process, thread| {
        thread.kernel(process.queue(0x300, 0, 1), process.name("orphan"), 5 << 40, now(), 5)
    });
    assert_eq!(only(&events(&open(&output)), "orphan").launch, None);
}

#[test]
fn a_measure_goes_to_the_launching_thread_and_is_no_part() {
    let output = capture(|process, thread| {
        let (tracker, name) =
            (process.operation("", "device time", Kind::TRACKER, &[]), process.name("alpha"));
        let origin = thread.launch(1, &[]);
        on_another_thread(|| {
            let mut deliverer = process.thread();
            for value in [3.0, 5.0] {
                deliverer.emit(tracker, Record { id: origin, name, value, ..event(Shape::MEASURE) });
            }
        });
    });
    let view = open(&output);
    let all = events(&view);
    assert!(all.len() == 3 && all.iter().all(|event| event.track == all[0].track && event.parts == 0));
    assert_eq!(view.facts().missing_work[0].launches, 1);
    let rows = view.statistics().unwrap();
    let row = rows.iter().find(|row| row.name == "alpha").unwrap();
    assert_eq!((row.process, row.statistics.count(), row.statistics.sum()), (0, 2, 8.0));
}
