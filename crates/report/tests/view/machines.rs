use crate::*;

#[test]
fn ranks_that_each_see_gpu_0_have_their_own() {
    let output = TempDir::new().unwrap();
    for (rank, host, address) in [(10, "b", 0x300), (0, "a", 0x300), (2, "a", 0x400), (3, "a", 0x400)] {
        let run = Run::of_rank(output.path(), rank, 11);
        let process = run.process(100, |identity| identity.machine.host = host.into());
        process.thread().kernel(process.queue(address, 0, 1), process.name("kernel"), 0, now(), 5);
        process.note(Severity::Warning, "careful");
        run.exit();
    }
    let view = open(&output);
    let catalog = view.catalog();
    assert!(catalog.processes.iter().map(|process| process.rank.unwrap()).eq([0, 2, 3, 10]));
    let devices: Vec<_> = unchecked_events(&view)
        .iter()
        .map(|event| track_name(&view, catalog.tracks[event.track as usize].device))
        .collect();
    assert_eq!(
        devices,
        [
            "GPU 0 (a, 0000:03:00.0)",
            "GPU 0 (a, 0000:04:00.0)",
            "GPU 0 (a, 0000:04:00.0)",
            "GPU 0 (b, 0000:03:00.0)"
        ]
    );
    assert_eq!(view.facts().missing_ranks, [1, 4, 5, 6, 7, 8, 9]);
    assert!(matches!(&view.facts().notes[..], [note] if note.processes == 4));

    let view = select(&output, Selection { ranks: vec![1, 2], ..Selection::default() });
    assert_eq!(
        (events(&view).len(), view.catalog().processes.len(), &view.facts().missing_ranks[..]),
        (1, 1, &[1][..])
    );
}

fn sample(launcher: &Process, thread: &mut Thread, pid: u32, begin: u64) {
    let track = launcher.track(TrackSpec::thread(launcher.track(TrackSpec::process(pid).named("comm")), pid));
    let operation = launcher.operation("sampling", "sample", Kind::SAMPLE, &[]);
    thread.emit(operation, Record { track, begin, stack: launcher.stack(&["main"]), ..event(Shape::SAMPLE) });
}

#[test]
fn a_launchers_events_go_to_the_process_that_had_the_pid() {
    let output = TempDir::new().unwrap();
    let run = Run::new(output.path());
    let launcher = run.launcher();
    for (pid, name) in [(100, Some("shell")), (100, Some("python")), (200, None)] {
        let process = name.map(|name| run.process(pid, |identity| identity.name = name.into()));
        process.inspect(|process| process.thread().range("range", |_| {}));
        sample(&launcher, &mut launcher.thread(), pid, now());
    }
    let view = open(&output);
    let catalog = view.catalog();
    let samples = events(&view).into_iter().filter(|event| event.shape == Shape::SAMPLE);
    let owners = samples.map(|sample| {
        catalog.processes[catalog.tracks[sample.track as usize].process as usize].name.as_str()
    });
    assert!(owners.eq(["shell", "python", "comm"]));
    assert_eq!((catalog.processes.len(), catalog.frames.len()), (3, 2));
}

#[test]
fn a_launchers_events_count_only_while_their_process_records() {
    let output = TempDir::new().unwrap();
    let run = Run::with(output.path(), SessionInfo { starts_off: true, ..SessionInfo::default() });
    let (launcher, program, start) = (run.launcher(), run.program(100), now());
    launcher.edge(start + 10, true, EdgeScope::Session);
    program.edge(start + 20, false, EdgeScope::Thread(100));
    program.edge(start + 30, true, EdgeScope::Thread(100));
    launcher.edge(start + 40, false, EdgeScope::Session);
    program.edge(start + 50, true, EdgeScope::Process);
    program.edge(start + 60, false, EdgeScope::Process);
    let mut thread = launcher.thread();
    let (power, track) = (
        launcher.operation("sampling", "power", Kind::COUNTER, &[]),
        launcher.track(TrackSpec::device(0x300)),
    );
    for begin in (start + 5..start + 70).step_by(10) {
        sample(&launcher, &mut thread, 100, begin);
        thread.emit(power, Record { track, begin, ..event(Shape::COUNTER) });
    }
    let view = open(&output);
    let all = events(&view);
    let times = |name| all_named(&all, name).iter().map(|event| event.begin - start).collect::<Vec<_>>();
    assert_eq!((times("sample"), times("power")), (vec![15, 35, 55], vec![15, 25, 35, 55]));
    assert_eq!(view.facts().edges.len(), 4);
}

#[test]
fn cycles_are_no_part_of_the_runs_time() {
    let output = capture(|process, thread| {
        let track = process.track(TrackSpec::lane(Track::CURRENT, "wave").in_cycles());
        thread.emit(thread.kernel, named("inner", Record { track, ..span(5, 10) }));
        thread.emit(thread.kernel, named("outer", Record { track, ..span(5, 20) }));
    });
    let view = open(&output);
    assert_eq!(names_of(&events(&view)), ["outer", "inner"]);
    assert!(view.catalog().begin > 1000);
}
