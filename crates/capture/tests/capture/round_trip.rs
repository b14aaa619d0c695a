use super::*;
use rocprof_rs_capture::format::LONGEST_TEXT;
use rocprof_rs_capture::read::raw_records;
use rocprof_rs_capture::session::Keep;
use rocprof_rs_capture::write::{Drain, Opening, RawFolder, RawWriter};
use rocprof_rs_plugin_api::{Field, Key, Value};
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

const MANY: u64 = 300_000;

fn folder_size(dir: &Path) -> u64 {
    std::fs::read_dir(dir).unwrap().map(|entry| entry.unwrap().metadata().unwrap().len()).sum()
}

#[test]
fn a_writer_without_a_drain_keeps_everything() {
    let fixture = Fixture::new(None);
    write_ranges(&mut fixture.writer(), 0..MANY);
    let (numbers, capture) = read_ranges(fixture.output.path());
    assert!(numbers.into_iter().eq(0..MANY));
    assert_eq!(capture.problems, [""; 0]);
}

#[test]
fn racing_the_drain_and_a_reader_loses_and_repeats_nothing() {
    let (fixture, stop) = (Fixture::new(None), AtomicBool::new(false));
    std::thread::scope(|scope| {
        scope.spawn(|| Drain::new(&fixture.session.dir, fixture.control).run(&stop));
        let fixture = &fixture;
        let writers = [0, 1, 2].map(|part| {
            scope.spawn(move || write_ranges(&mut fixture.writer(), part * MANY..(part + 1) * MANY))
        });
        writers.into_iter().for_each(|writer| {
            while !writer.is_finished() {
                let numbers = read_ranges(fixture.output.path()).0;
                let gaps =
                    numbers.windows(2).filter(|pair| pair[1] != pair[0] + 1 && pair[1] % MANY != 0).count();
                assert_eq!(gaps, 0, "a running capture reads as a prefix of each stream");
            }
        });
        stop.store(true, SeqCst);
        Drain::wake(fixture.control);
    });
    let (mut numbers, capture) = read_ranges(fixture.output.path());
    numbers.sort();
    assert!(numbers.into_iter().eq(0..3 * MANY));
    assert_eq!(capture.problems, [""; 0]);
}

#[test]
fn a_process_that_records_nothing_leaves_no_file() {
    let fixture = Fixture::new(None);
    let before = folder_size(&fixture.session.dir);
    let mut writer = fixture.writer();
    assert_eq!((writer.skip(RANGE), writer.end(RANGE, &[]), writer.end(RANGE, &[])), (0, Some(0), None));
    writer.end_thread();
    assert_eq!(folder_size(&fixture.session.dir), before);
}

#[test]
fn levels_hold_across_spans_that_were_not_recorded() {
    let fixture = Fixture::new(None);
    let mut writer = fixture.writer();
    writer.skip(RANGE);
    writer.push(RANGE, b"outer", clock::ticks());
    writer.skip(RANGE);
    writer.enter(CALL, Opening::Call, &[], clock::ticks());
    writer.push(RANGE, b"inner", clock::ticks());
    writer.end(CALL, &[]);
    assert_eq!([(); 5].map(|()| writer.end(RANGE, &[])), [Some(3), Some(2), Some(1), Some(0), None]);
    let mut seen = Vec::new();
    read(fixture.output.path(), |record| match record {
        Record::Begin { domain, level, .. } => seen.push(format!("+{domain}.{level}")),
        Record::End { domain, level, .. } => seen.push(format!("-{domain}.{level}")),
        _ => {}
    });
    assert_eq!(seen.join(" "), "+0.1 +1.0 +0.3 -1.0 -0.3 -0.2 -0.1 -0.0");
}

#[test]
fn every_type_of_field_comes_back() {
    let long = vec![b'x'; 3 * LONGEST_TEXT];
    let values = [
        Value::Unsigned(7),
        Value::Unsigned(u64::MAX),
        Value::Signed(-5),
        Value::Float(0.25),
        Value::Address(0x7fff_0000_1234),
        Value::Bool(true),
        Value::Bytes(b"a\xffb"[..].into()),
        Value::Bytes(long[..LONGEST_TEXT].into()),
    ];
    let mut fields = values.map(|value| Field { key: Key::BYTES, value });
    fields[7].value = long[..].into();
    let fixture = Fixture::new(None);
    let mut writer = fixture.writer();
    let origins = [(); 5].map(|()| writer.enter(CALL, Opening::Launch, &fields, clock::ticks()));
    let mut launches = Vec::new();
    read(fixture.output.path(), |record| {
        if let Record::Begin { kind: BeginKind::Launch { origin, .. }, fields, .. } = record {
            assert!(fields.map(|field| field.value).eq(values));
            launches.push(origin);
        }
    });
    assert_eq!(launches, origins);
}

#[test]
fn times_lie_between_readings_of_the_boot_clock() {
    const TOLERANCE: u64 = 20_000;
    let fixture = Fixture::new(None);
    let mut writer = fixture.writer();
    let brackets = [0, 1, 30, 250, 3, 120].map(|pause| {
        std::thread::sleep(std::time::Duration::from_millis(pause));
        let before = clock::now();
        writer.push(RANGE, b"", clock::ticks());
        before - TOLERANCE..clock::now() + TOLERANCE
    });
    fixture.recorder.define(&Definition::Calibration(clock::Point::now()));
    let mut brackets = brackets.into_iter();
    read(fixture.output.path(), |record| {
        if let Record::Begin { time, .. } = record {
            let bracket = brackets.next().unwrap();
            assert!(bracket.contains(&time), "{time} is outside {bracket:?}");
        }
    });
    assert_eq!(brackets.len(), 0);
}

#[test]
fn a_span_begins_once_its_ring_has_been_made() {
    let fixture = Fixture::new(None);
    let long_ago = clock::ticks();
    std::thread::sleep(std::time::Duration::from_millis(30));
    let earliest = clock::now() - 1_000_000;
    fixture.writer().push(RANGE, b"", long_ago);
    let mut times = Vec::new();
    read(fixture.output.path(), |record| {
        if let Record::Begin { time, .. } = record {
            times.push(time);
        }
    });
    assert!(matches!(times[..], [time] if time > earliest), "{times:?} before {earliest}");
}

#[test]
fn keeping_the_first_counts_the_rest() {
    let fixture = Fixture::new(Some(SizeLimit { bytes: 2 << 20, keep: Keep::First }));
    write_ranges(&mut fixture.writer(), 0..MANY);
    let (numbers, capture) = read_ranges(fixture.output.path());
    let kept = numbers.len() as u64;
    assert!(kept > 50_000 && numbers.into_iter().eq(0..kept));
    assert_eq!(
        (capture.sessions[0].dropped, &*capture.sessions[0].drop_cause),
        (MANY - kept, "the size limit was reached")
    );
    assert!(folder_size(&fixture.session.dir) < 3 << 20);
}

#[test]
fn short_lived_writers_are_charged_only_for_what_they_store() {
    let fixture = Fixture::new(Some(SizeLimit { bytes: 1 << 20, keep: Keep::First }));
    let mut writer = fixture.writer();
    for number in 0..100 {
        write_ranges(&mut writer, number..number + 1);
        writer.switch_to(fixture.recorder, true);
    }
    let (mut numbers, capture) = read_ranges(fixture.output.path());
    numbers.sort_unstable();
    assert_eq!((numbers, capture.sessions[0].dropped), (Vec::from_iter(0..100), 0));
}

#[test]
fn keeping_the_latest_ends_with_the_last_event() {
    let fixture = Fixture::new(Some(SizeLimit { bytes: 2 << 20, keep: Keep::Latest }));
    write_ranges(&mut fixture.writer(), 0..MANY);
    let (numbers, capture) = read_ranges(fixture.output.path());
    let first = numbers[0];
    assert!((1..MANY - 50_000).contains(&first) && numbers.into_iter().eq(first..MANY));
    assert!(capture.sessions[0].has_evicted && capture.problems.is_empty());
    assert!(folder_size(&fixture.session.dir) < 4 << 20);
}

#[test]
fn raw_records_come_back_in_order_and_are_private() {
    use std::os::unix::fs::PermissionsExt;
    let fixture = Fixture::new(None);
    let folder = fixture.session.raw("probe");
    let raw_folder = &*Box::leak(Box::new(RawFolder::new(&folder)));
    let mut writers = [(); 3].map(|()| RawWriter::new(fixture.recorder, raw_folder));
    for number in 0..200u8 {
        let writer = &mut writers[usize::from(number) % 7 % 3];
        assert!(writer.write([&[number][..], &vec![number; 37 * usize::from(number)]].into_iter(), false));
    }
    assert!(!writers[0].write([&[0; 200 << 10][..]].into_iter(), false));
    let mut count = 0u8;
    let problems = raw_records(
        &folder,
        |_| true,
        false,
        |pid, bytes| {
            assert_eq!((pid, bytes), (42, &*vec![count; 1 + 37 * usize::from(count)]));
            count += 1;
            true
        },
    );
    assert_eq!(
        (count, problems.len(), folder.metadata().unwrap().permissions().mode() & 0o777),
        (200, 0, 0o700)
    );
}
