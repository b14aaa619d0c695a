//! What is written is what is read: whole, under pressure, and after damage.

mod backlog;
mod damage;
mod round_trip;

use rocprof_rs_capture::clock::{self, Machine};
use rocprof_rs_capture::control::{Control, Page};
use rocprof_rs_capture::format::{Definition, Fields, Identity};
use rocprof_rs_capture::read::{BeginKind, Capture, Loader, Record};
use rocprof_rs_capture::session::{Session, SessionInfo, SizeLimit};
use rocprof_rs_capture::write::{Op, Recorder, ThreadWriter};
use rocprof_rs_plugin_api::Kind;
use std::path::Path;
use tempfile::TempDir;

const RANGE: Op = Op::new(0, 0, Kind::RANGE);
const CALL: Op = Op::new(1, 1, Kind::CALL);

struct Fixture {
    output: TempDir,
    session: Session,
    control: &'static Page,
    recorder: &'static Recorder,
}

impl Fixture {
    fn new(limit: Option<SizeLimit>) -> Self {
        let output = TempDir::new().unwrap();
        let session =
            Session::create(output.path(), "main", SessionInfo { limit, ..Default::default() }).unwrap();
        let control = Control::open(&session.dir).unwrap().leak();
        let identity = Identity { pid: 42, machine: Machine::this(), ..Default::default() };
        let recorder = Recorder::new(&session.dir, control, identity);
        for (op, name, kind) in [(RANGE, b"push", Kind::RANGE), (CALL, b"call", Kind::CALL)] {
            let (id, domain_id, fields) = (op.id, op.domain, Fields::default());
            recorder.define(&Definition::Operation { id, domain_id, domain: name, name, kind, fields });
        }
        Self { output, session, control, recorder }
    }

    fn writer(&self) -> ThreadWriter {
        ThreadWriter::new(self.recorder)
    }
}

/// Records ranges called `range N`.
fn write_ranges(writer: &mut ThreadWriter, numbers: std::ops::Range<u64>) {
    for number in numbers {
        writer.push(RANGE, format!("range {number}").as_bytes(), clock::ticks());
        writer.end(RANGE, &[]);
    }
}

/// Calls `visit` with each record, and returns the capture with all problems that reading met.
fn read(output: &Path, mut visit: impl FnMut(Record)) -> Capture {
    let mut capture = Capture::open(output).unwrap();
    let (mut loader, mut words, mut problems) = (Loader::default(), Vec::new(), Vec::new());
    for process in &capture.processes {
        for chunk in process.streams.iter().flat_map(|stream| &stream.chunks) {
            problems.extend(loader.load(chunk, &mut words).err());
            capture.records(process, chunk, &words).for_each(&mut visit);
        }
    }
    capture.problems.extend(problems);
    capture
}

/// The numbers of the ranges that [`write_ranges`] made, as far as they can be read.
fn read_ranges(output: &Path) -> (Vec<u64>, Capture) {
    let mut numbers = Vec::new();
    let capture = read(output, |record| {
        if let Record::Begin { kind: BeginKind::Push { text, .. }, .. } = record {
            numbers.push(str::from_utf8(text).unwrap().strip_prefix("range ").unwrap().parse().unwrap());
        }
    });
    (numbers, capture)
}
