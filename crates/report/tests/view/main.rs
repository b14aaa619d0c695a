//! The view, on captures whose content is known.

mod damage;
mod machines;
mod names;
mod selection;
mod spans;
mod work;

use rocprof_rs_plugin_api::view::{Batch, Catalog, NONE, Source};
use rocprof_rs_report::view::{CaptureView, Selection};
use std::path::Path;
use synthetic::*;
use tempfile::TempDir;

/// Enough ranges to fill several chunks.
const MANY: usize = 30_000;

/// An event that owns its text.
#[derive(Clone, Debug, PartialEq)]
struct Seen {
    name: String,
    name_id: u32,
    begin: u64,
    end: u64,
    id: u64,
    shape: Shape,
    kind: Kind,
    track: u32,
    /// The groups of its path, joined by `/`.
    path: String,
    fields: String,
    parts: u32,
    /// The launch's beginning, which part of it this is, and whether it is shown.
    launch: Option<(u64, u32, bool)>,
    is_unfinished: bool,
    is_detached: bool,
}

/// A capture of one process, which `record` fills.
fn capture(record: impl FnOnce(&Process, &mut Thread)) -> TempDir {
    let output = TempDir::new().unwrap();
    let run = Run::new(output.path());
    let process = run.program(100);
    record(&process, &mut process.thread());
    drop(process);
    run.exit();
    output
}

fn try_select(output: impl AsRef<Path>, selection: Selection) -> anyhow::Result<CaptureView> {
    CaptureView::open(output.as_ref(), &selection, Box::new(|_, done, total| assert!(done <= total)))
}

fn select(output: impl AsRef<Path>, selection: Selection) -> CaptureView {
    try_select(output, selection).unwrap()
}

fn open(output: impl AsRef<Path>) -> CaptureView {
    select(output, Selection::default())
}

fn path_text(batch: &Batch, path: u32) -> String {
    let node = |path: u32| batch.paths.get(path as usize);
    let nodes = std::iter::successors(node(path), |inner| node(inner.parent)).take(8);
    let mut groups: Vec<_> = nodes.map(|node| batch.groups[node.group as usize].as_str()).collect();
    groups.reverse();
    groups.join("/")
}

fn field_text(catalog: &Catalog, field: &Field) -> String {
    let value =
        field.value.as_str().map(String::from).or(field.value.as_u64().map(|number| number.to_string()));
    format!("{}={}", catalog.key_name(field.key), value.unwrap_or_else(|| format!("{:?}", field.value)))
}

/// All events. It also checks what the view promises of every capture of one machine.
fn events(view: &CaptureView) -> Vec<Seen> {
    let all = unchecked_events(view);
    assert!(all.is_sorted_by_key(|event| event.begin));
    let mut open = vec![Vec::new(); view.catalog().tracks.len()];
    let is_on_thread = |event: &Seen| view.catalog().tracks[event.track as usize].role == TrackRole::THREAD;
    for span in
        all.iter().filter(|event| event.shape == Shape::SPAN && !event.is_detached && is_on_thread(event))
    {
        let open = &mut open[span.track as usize];
        while open.pop_if(|end| *end <= span.begin).is_some() {}
        assert!(open.last().is_none_or(|&end| span.end <= end), "{span:?} does not nest");
        open.push(span.end);
    }
    all
}

fn unchecked_events(view: &CaptureView) -> Vec<Seen> {
    let (catalog, mut all) = (view.catalog(), Vec::new());
    view.scan(&mut |batch| {
        all.extend(batch.events.iter().map(|event| {
            assert!(
                event.begin <= event.end
                    && event.track != NONE
                    && (event.group as usize) < batch.groups.len()
            );
            let inherited = event.launch.iter().flat_map(|launch| launch.fields.iter());
            let fields: Vec<_> =
                inherited.chain(event.fields.iter()).map(|field| field_text(catalog, field)).collect();
            Seen {
                name: event.name.into(),
                name_id: event.name_id,
                begin: event.begin,
                end: event.end,
                id: event.id,
                shape: event.shape,
                kind: event.kind,
                track: event.track,
                path: path_text(batch, event.path),
                fields: fields.join(" "),
                parts: event.parts,
                launch: event.launch.map(|launch| (launch.begin, launch.part, launch.is_shown)),
                is_unfinished: event.is_unfinished,
                is_detached: event.is_detached,
            }
        }));
        true
    })
    .unwrap();
    all
}

fn all_named<'a>(events: &'a [Seen], name: &str) -> Vec<&'a Seen> {
    events.iter().filter(|event| event.name == name).collect()
}

#[track_caller]
fn only<'a>(events: &'a [Seen], name: &str) -> &'a Seen {
    match all_named(events, name)[..] {
        [event] => event,
        ref others => panic!("{} events are called {name}", others.len()),
    }
}

fn names_of(events: &[Seen]) -> Vec<&str> {
    events.iter().map(|event| event.name.as_str()).collect()
}

fn track_name(view: &CaptureView, track: u32) -> &str {
    view.catalog().tracks[track as usize].name.as_str()
}

fn fill_chunks(thread: &mut Thread) {
    (0..MANY).for_each(|_| thread.range("filler", |_| {}));
}

fn on_another_thread(action: impl FnOnce() + Send) {
    std::thread::scope(|scope| drop(scope.spawn(action)));
}
