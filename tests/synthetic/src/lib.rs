//! Writes captures with known content through the real writer, for what a program cannot readily be made to
//! produce: other machines, reused pids, skewed clocks, a thousand ranks. Everything here panics on failure.
//!
//! A thread's spans take the present time and the calling thread's id; other events can be dated freely.

pub use rocprof_rs_capture::clock::now;
pub use rocprof_rs_capture::format::{EdgeScope, Identity, ProcessRole};
pub use rocprof_rs_capture::session::{SessionEnd, SessionInfo};
pub use rocprof_rs_capture::write::{Op, Opening};
pub use rocprof_rs_plugin_api::{
    Field, Key, Kind, Name, Severity, Shape, Stack, Track, TrackRole, TrackSpec, Value,
};

use rocprof_rs_capture::clock::{Machine, Point, ticks};
use rocprof_rs_capture::control::{Control, Page};
use rocprof_rs_capture::format::{Definition, FieldBuf};
use rocprof_rs_capture::session::Session;
use rocprof_rs_capture::write::{Recorder, ThreadWriter};
pub use rocprof_rs_plugin_api::abi::Record;
use std::path::Path;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

/// One launcher's session.
pub struct Run {
    session: Session,
    control: &'static Page,
    began: u64,
}

impl Run {
    pub fn new(output: &Path) -> Self {
        Self::with(output, SessionInfo::default())
    }

    pub fn of_rank(output: &Path, rank: u32, size: u32) -> Self {
        Self::with(output, SessionInfo { rank: Some(rank), size: Some(size), ..SessionInfo::default() })
    }

    pub fn with(output: &Path, info: SessionInfo) -> Self {
        let name = info.rank.map_or("main".to_owned(), |rank| format!("rank-{rank}"));
        let session = Session::create(output, &name, info).expect("a new session");
        let control = Control::open(&session.dir).expect("its control page").leak();
        Self { session, control, began: now() }
    }

    /// When its program began.
    pub fn began(&self) -> u64 {
        self.began
    }

    /// A profiled process called `app`.
    pub fn program(&self, pid: u32) -> Process {
        self.process(pid, |_| {})
    }

    pub fn launcher(&self) -> Process {
        self.process(1, |identity| identity.role = ProcessRole::Launcher)
    }

    pub fn process(&self, pid: u32, change: impl FnOnce(&mut Identity)) -> Process {
        let mut identity = Identity {
            pid,
            rank: self.session.info.rank,
            name: "app".into(),
            command: vec!["./app".into()],
            machine: Machine { point: Point::now(), ..self.session.machine.clone() },
            ..Identity::default()
        };
        change(&mut identity);
        let recorder = Recorder::new(&self.session.dir, self.control, identity);
        Process { recorder, last_id: AtomicU32::new(Name::FIRST_FREE), domains: Mutex::default() }
    }

    pub fn exit(self) {
        self.end(SessionEnd { exit_code: Some(0), ended: now(), ..SessionEnd::default() });
    }

    pub fn end(self, end: SessionEnd) {
        self.session.finish(&SessionEnd { began: self.began, ..end }).expect("the session's end");
    }
}

pub struct Process {
    recorder: &'static Recorder,
    last_id: AtomicU32,
    /// The domain of each operation.
    domains: Mutex<Vec<String>>,
}

impl Drop for Process {
    fn drop(&mut self) {
        self.recorder.close();
    }
}

impl Process {
    fn new_id(&self) -> u32 {
        self.last_id.fetch_add(1, Relaxed)
    }

    pub fn name(&self, text: impl AsRef<[u8]>) -> Name {
        let id = Name(self.new_id());
        self.recorder.define(&Definition::Name { id, text: text.as_ref() });
        id
    }

    pub fn operation(&self, domain: &str, name: &str, kind: Kind, fields: &[Field]) -> Op {
        let mut domains = self.domains.lock().unwrap();
        domains.push(domain.to_owned());
        let (id, domain_id) =
            (domains.len() as u16 - 1, domains.iter().position(|known| known == domain).unwrap() as u8);
        let (domain, name, fields) = (domain.as_bytes(), name.as_bytes(), FieldBuf::new(fields));
        self.recorder.define(&Definition::Operation {
            id,
            domain_id,
            domain,
            name,
            kind,
            fields: fields.iter(),
        });
        Op::new(id, domain_id, kind)
    }

    pub fn track(&self, spec: TrackSpec) -> Track {
        let (id, fields) = (Track(self.new_id()), FieldBuf::new(&spec.fields));
        let TrackSpec { role, counts_cycles, parent, id: number, name, .. } = spec;
        self.recorder.define(&Definition::Track {
            id,
            role,
            counts_cycles,
            parent,
            number,
            name: &name,
            fields: fields.iter(),
        });
        id
    }

    /// Stream number `stream` of the GPU at `address`, which the program knows as `ordinal`.
    pub fn queue(&self, address: u64, ordinal: u32, stream: u64) -> Track {
        let device =
            self.track(TrackSpec::device(address).with_fields(&[Field::new(Key::DEVICE_ORDINAL, ordinal)]));
        let (name, fields) = (format!("Stream {stream}"), [Field::new(Key::STREAM, stream)]);
        self.track(TrackSpec::queue(device, stream).named(&name).with_fields(&fields))
    }

    /// The stack of `functions`, outermost first.
    pub fn stack(&self, functions: &[&str]) -> Stack {
        functions.iter().fold(Stack::ROOT, |caller, function| {
            let (id, function) = (Stack(self.new_id()), function.as_bytes());
            self.recorder.define(&Definition::Frame {
                id,
                caller,
                line: 7,
                offset: 0,
                function,
                file: b"app.c",
                module: b"/bin/app",
            });
            id
        })
    }

    pub fn label(&self, key: Key, value: u64, name: &str) {
        self.recorder.define(&Definition::Label { key, value, name: name.as_bytes() });
    }

    pub fn note(&self, severity: Severity, text: &str) {
        self.recorder.define(&Definition::Note { severity, plugin: b"test", text: text.as_bytes() });
    }

    pub fn edge(&self, time: u64, is_on: bool, scope: EdgeScope) {
        self.recorder.edge(time, is_on, scope);
    }

    /// A new stream, with the operations that most tests need.
    pub fn thread(&self) -> Thread {
        Thread {
            writer: ThreadWriter::new(self.recorder),
            recorder: self.recorder,
            range: self.operation("roctx", "range", Kind::RANGE, &[]),
            mark: self.operation("roctx", "mark", Kind::MARK, &[]),
            launch: self.operation(
                "hip_api",
                "launch",
                Kind::LAUNCH,
                &[Field::new(Key::ADVICE, "synchronise")],
            ),
            kernel: self.operation("kernels", "kernel", Kind::KERNEL, &[]),
        }
    }
}

pub struct Thread {
    pub writer: ThreadWriter,
    recorder: &'static Recorder,
    pub range: Op,
    pub mark: Op,
    pub launch: Op,
    pub kernel: Op,
}

impl Drop for Thread {
    fn drop(&mut self) {
        self.writer.switch_to(self.recorder, true);
    }
}

impl Thread {
    pub fn push(&mut self, text: impl AsRef<[u8]>) {
        self.writer.push(self.range, text.as_ref(), ticks());
    }

    pub fn pop(&mut self) {
        self.end(self.range, &[]);
    }

    pub fn range<R>(&mut self, text: impl AsRef<[u8]>, inside: impl FnOnce(&mut Self) -> R) -> R {
        self.push(text);
        let result = inside(self);
        self.pop();
        result
    }

    /// Returns the origin, if it is a launch.
    pub fn enter(&mut self, operation: Op, opening: Opening, fields: &[Field]) -> u64 {
        self.writer.enter(operation, opening, fields, ticks()).0
    }

    pub fn end(&mut self, operation: Op, fields: &[Field]) {
        self.writer.end(operation, fields);
    }

    /// A whole call that expects `parts` pieces of work. Returns its origin.
    pub fn launch(&mut self, parts: u32, fields: &[Field]) -> u64 {
        let origin = self.enter(self.launch, Opening::Launch, fields);
        self.end(self.launch, &[Field::new(Key::WORK_EXPECTED, parts)][..usize::from(parts != 1)]);
        origin
    }

    pub fn kernel(&mut self, track: Track, name: Name, origin: u64, begin: u64, length: u64) {
        self.emit(self.kernel, Record { track, name, id: origin, ..span(begin, length) });
    }

    pub fn emit(&mut self, operation: Op, record: Record) {
        self.writer.event(operation, &record, (record.begin == Record::NOW).then(ticks));
    }
}

/// An event of the present moment, on the writing thread.
pub fn event(shape: Shape) -> Record<'static> {
    Record {
        shape,
        hidden: false,
        track: Track::CURRENT,
        name: Name::NONE,
        stack: Stack::ROOT,
        begin: Record::NOW,
        end: 0,
        id: 0,
        value: 0.0,
        text: Default::default(),
        fields: Default::default(),
    }
}

pub fn span(begin: u64, length: u64) -> Record<'static> {
    Record { begin, end: begin + length, ..event(Shape::SPAN) }
}

pub fn named<'a>(text: &'a str, record: Record<'a>) -> Record<'a> {
    Record { name: Record::NAMED_BY_TEXT, text: text.as_bytes().into(), ..record }
}
