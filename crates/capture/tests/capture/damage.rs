use super::*;
use std::fs;
use std::path::PathBuf;

const RANGES: u64 = 50_000;
/// Each of these takes at most 32 bytes.
const RANGES_IN_A_CHUNK: u64 = (128 << 10) / 24;

/// A finished capture with chunks both in a file and in a ring, as a killed process leaves it.
fn killed_capture() -> TempDir {
    let fixture = Fixture::new(None);
    write_ranges(&mut fixture.writer(), 0..RANGES);
    let copy = TempDir::new().unwrap();
    let dir = copy.path().join("capture/main");
    fs::create_dir_all(&dir).unwrap();
    for entry in fs::read_dir(&fixture.session.dir).unwrap().map(Result::unwrap) {
        fs::copy(entry.path(), dir.join(entry.file_name())).unwrap();
    }
    copy
}

fn files(output: &Path) -> Vec<PathBuf> {
    let mut paths: Vec<_> =
        fs::read_dir(output.join("capture/main")).unwrap().map(|entry| entry.unwrap().path()).collect();
    paths.sort();
    paths
}

fn file_ending(output: &Path, suffix: &str) -> PathBuf {
    files(output).into_iter().find(|path| path.to_str().unwrap().ends_with(suffix)).unwrap()
}

#[test]
fn a_file_cut_anywhere_gives_what_precedes_the_cut() {
    let output = killed_capture();
    let path = file_ending(output.path(), "-1.chunks");
    let whole = fs::read(&path).unwrap();
    let mut random = fastrand::Rng::with_seed(1);
    let chunk_edge = whole.windows(4).skip(1).position(|bytes| bytes == b"RPc1").unwrap() + 1;
    for length in
        (0..100).chain([chunk_edge, whole.len() - 1]).chain((0..60).map(|_| random.usize(..whole.len())))
    {
        fs::write(&path, &whole[..length]).unwrap();
        let (numbers, capture) = read_ranges(output.path());
        let prefix = numbers.iter().zip(0..).take_while(|(number, expected)| **number == *expected).count();
        assert!(prefix >= (length / 33).saturating_sub(4), "{prefix} ranges from {length} bytes");
        assert!(
            numbers.is_sorted_by(|a, b| a < b) && numbers.last() == Some(&(RANGES - 1)),
            "cut at {length}"
        );
        assert!(!capture.problems.is_empty(), "a cut at {length} is not reported");
    }
}

#[test]
fn a_changed_byte_costs_one_chunk_and_is_reported() {
    let output = killed_capture();
    let path = file_ending(output.path(), "-1.chunks");
    let whole = fs::read(&path).unwrap();
    let mut random = fastrand::Rng::with_seed(2);
    for position in (0..64).chain((0..60).map(|_| random.usize(..whole.len()))) {
        let mut bytes = whole.clone();
        bytes[position] ^= 0x40;
        fs::write(&path, bytes).unwrap();
        let (numbers, capture) = read_ranges(output.path());
        assert!((RANGES - RANGES_IN_A_CHUNK..RANGES).contains(&(numbers.len() as u64)), "byte {position}");
        assert!(capture.problems.iter().any(|problem| problem.contains("damaged")), "byte {position}");
    }
}

#[test]
fn any_file_may_be_garbled_cut_or_gone() {
    let output = killed_capture();
    let paths = files(output.path());
    let mut random = fastrand::Rng::with_seed(3);
    for round in 0..300 {
        let path = random.choice(&paths).unwrap();
        let whole = fs::read(path).unwrap();
        let mut bytes = whole.clone();
        // Most of the structure is near the start of a file.
        let reach = bytes.len().min(*random.choice(&[64, 4400, 6000, usize::MAX]).unwrap());
        match random.u8(..8) {
            0 => bytes.truncate(random.usize(..reach)),
            _ => (0..random.usize(1..40)).for_each(|_| bytes[random.usize(..reach)] = random.u8(..)),
        }
        if round % 10 == 0 {
            fs::remove_file(path).unwrap()
        } else {
            fs::write(path, bytes).unwrap()
        }
        let mut records = 0;
        if Capture::open(output.path()).is_ok() {
            read(output.path(), |_| records += 1);
            assert!(records > 10_000, "round {round} on {path:?} left {records} records");
        } else {
            assert!(path.ends_with("session.json"), "only another version is refused");
        }
        fs::write(path, whole).unwrap();
    }
}

#[test]
fn a_newer_format_is_refused_by_its_number() {
    let output = killed_capture();
    fs::write(file_ending(output.path(), "session.json"), r#"{"format": 7, "command": {"now": "a table"}}"#)
        .unwrap();
    let error = Capture::open(output.path()).err().unwrap().to_string();
    assert!(error.contains("format version 7") && error.contains("upgrade"), "{error}");
}

#[test]
fn a_slot_that_was_reused_while_its_ring_was_copied_is_left_out() {
    let fixture = Fixture::new(None);
    let mut writer = fixture.writer();
    write_ranges(&mut writer, 0..100);
    let ring = file_ending(fixture.output.path(), "-1.ring");
    let early = fs::read(&ring).unwrap();
    write_ranges(&mut writer, 100..RANGES);
    let copy = TempDir::new().unwrap();
    let dir = copy.path().join("capture/main");
    fs::create_dir_all(&dir).unwrap();
    for file in
        [file_ending(fixture.output.path(), "session.json"), file_ending(fixture.output.path(), "-0.ring")]
    {
        fs::copy(&file, dir.join(file.file_name().unwrap())).unwrap();
    }
    // The copying tool stalls after the first chunk's header.
    let torn = [&early[..4096 + 64], &fs::read(&ring).unwrap()[4096 + 64..]].concat();
    for (bytes, ranges) in [(early, 100), (torn, 0)] {
        fs::write(dir.join(ring.file_name().unwrap()), bytes).unwrap();
        assert_eq!(read_ranges(copy.path()).0, Vec::from_iter(0..ranges));
    }
}
