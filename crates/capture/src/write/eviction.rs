//! The flight recorder's queue of files, to which any writer adds and from which any writer discards the oldest.
//!
//! Entry *n* is `latest-n.chunks`, a file with one chunk of events, or `latest-n.link`, a link to a file that must
//! keep its name. Whoever succeeds in deleting a file counts what it held, so nothing is counted twice.

use super::budget::Content;
use super::files::{FileName, Folder};
use crate::clock::Point;
use crate::control::Page;
use crate::format::*;
use crate::mapping::Mapping;
use crate::seccomp;
use crate::session::RAW_PREFIX;
use rocprof_rs_plugin_api::Shape;
use rustix::fs::{self, AtFlags, OFlags};
use rustix::io::{Errno, Result};
use std::ffi::CStr;
use std::path::Path;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};

const LINK_SUFFIX: &str = ".link";
/// A folder's name, a file's, and a null.
const LONGEST_TARGET: usize = 320;

pub fn entry(number: u64, suffix: &str) -> FileName {
    FileName::new(format_args!("latest-{number}{suffix}"))
}

/// Adds the entry that `make` creates for a number.
pub fn enqueue(session: &Folder, control: &Page, make: impl FnOnce(u64) -> Result<()>) -> Result<u64> {
    let number = control.budget.next_file.fetch_add(1, SeqCst);
    make(number)?;
    // Its turn may have come while it was being written.
    if control.budget.oldest_file.load(SeqCst) > number {
        discard(session, control, number);
    }
    Ok(number)
}

/// Adds a link to the file `name` of `folder`, which is the session's or one of raw records.
pub fn enqueue_link(session: &Folder, control: &Page, folder: &Folder, name: &FileName) -> Result<u64> {
    allow_links()?;
    let mut target = [0; LONGEST_TARGET];
    let parts = folder
        .private_name()
        .into_iter()
        .flat_map(|folder| [folder, b"/"])
        .chain([name.as_c_str().to_bytes()]);
    target[..LONGEST_TARGET - 1].iter_mut().zip(parts.flatten()).for_each(|(place, &byte)| *place = byte);
    let target = CStr::from_bytes_until_nul(&target).unwrap_or_default();
    enqueue(session, control, |number| {
        fs::symlinkat(target, session.open()?, entry(number, LINK_SUFFIX).as_c_str())
    })
}

/// For a session that nothing writes any more. Tools that copy it would stumble over links to deleted files.
pub fn remove_links(session: &Path) {
    let paths = std::fs::read_dir(session).into_iter().flatten().flatten().map(|entry| entry.path());
    paths
        .filter(|path| path.to_string_lossy().ends_with(LINK_SUFFIX))
        .for_each(|link| _ = std::fs::remove_file(link));
}

/// Returns whether the queue had an entry.
pub fn discard_oldest(session: &Folder, control: &Page) -> Result<bool> {
    // A process that cannot reach the files must leave their turns to one that can.
    allow_links().and_then(|()| session.open())?;
    let budget = &control.budget;
    let advance = |oldest| (oldest < budget.next_file.load(SeqCst)).then_some(oldest + 1);
    let number = budget.oldest_file.fetch_update(SeqCst, SeqCst, advance);
    Ok(number.inspect(|&number| discard(session, control, number)).is_ok())
}

fn allow_links() -> Result<()> {
    seccomp::allows(&[libc::SYS_symlinkat, libc::SYS_readlinkat]).then_some(()).ok_or(Errno::PERM)
}

fn discard(session: &Folder, control: &Page, number: u64) {
    if discard_file(session, control, entry(number, CHUNKS_SUFFIX).as_c_str()) == Err(Errno::NOENT) {
        _ = discard_link(session, control, &entry(number, LINK_SUFFIX));
    }
}

#[inline(never)]
fn discard_link(session: &Folder, control: &Page, link: &FileName) -> Result<()> {
    allow_links()?;
    let mut target = [0; LONGEST_TARGET];
    fs::readlinkat_raw(session.open()?, link.as_c_str(), &mut target[..LONGEST_TARGET - 1])?;
    session.remove(link)?;
    let target = CStr::from_bytes_until_nul(&target).unwrap_or_default();
    let slashes = target.to_bytes().iter().filter(|&&byte| byte == b'/').count();
    let stays_inside = slashes == usize::from(is_raw(target));
    if stays_inside { discard_file(session, control, target) } else { Ok(()) }
}

fn is_raw(path: &CStr) -> bool {
    path.to_bytes().starts_with(RAW_PREFIX.as_bytes())
}

fn discard_file(session: &Folder, control: &Page, path: &CStr) -> Result<()> {
    let folder = session.open()?;
    let file = session.open_path(path, OFlags::empty())?;
    let length = fs::statat(&folder, path, AtFlags::empty())?.st_size as usize;
    let mapping = Mapping::new(&file, length)?;
    // SAFETY: the file covers the mapping, and what is in a file of chunks never changes.
    let mut words: &[u64] = unsafe { std::slice::from_raw_parts(mapping.at(0, length).cast(), length / 8) };
    let (mut tally, mut content) = (Tally::default(), Content::Events);
    while !words.is_empty() {
        // One that is still being written is left to its writer.
        let header: &[u64; HEADER_BYTES / 8] = words.first_chunk().ok_or(Errno::AGAIN)?;
        let header: ChunkHeader = bytemuck::cast(*header);
        let (chunk, rest) =
            words.split_at_checked(HEADER_BYTES / 8 + header.words as usize).ok_or(Errno::AGAIN)?;
        tally.add(&header, &chunk[HEADER_BYTES / 8..]);
        (words, content) = (rest, Content::of_stream(is_raw(path), header.stream));
    }
    fs::unlinkat(&folder, path, AtFlags::empty())?;
    let losses = &control.loss_details;
    losses.discarded_until.fetch_max(tally.until, Relaxed);
    losses.discarded_events.fetch_add(tally.events, Relaxed);
    losses.discarded_kernels.fetch_add(tally.kernels, Relaxed);
    losses.discarded_raw_records.fetch_add(tally.raw_records, Relaxed);
    losses.discarded_processes.fetch_add((content == Content::Definitions).into(), Relaxed);
    control.budget.refund(content, [0, length as u64]);
    Ok(())
}

/// What some chunks hold.
#[derive(Default)]
struct Tally {
    events: u64,
    kernels: u64,
    raw_records: u64,
    /// When the last event ended.
    until: u64,
}

impl Tally {
    fn add(&mut self, header: &ChunkHeader, payload: &[u64]) {
        let (mut point, mut ticks, mut dated) = (Point { ticks: header.ticks, nanos: header.nanos }, 0, 0);
        for (head, body) in Splitter::new(payload) {
            match (head.tag(), body) {
                (tag::PUSH | tag::PUSH_AGAIN | tag::ENTER | tag::LAUNCH, _) => self.events += 1,
                (tag::EVENT, &[flags, ref rest @ ..]) => {
                    let is_shown = flags & event_flag::HIDDEN == 0 && Shape(flags as u8) != Shape::STOP;
                    self.events += u64::from(is_shown);
                    self.kernels += u64::from(is_shown && flags & event_flag::KERNEL != 0);
                    let words = flags & (event_flag::NAME_AND_STACK | event_flag::BEGIN | event_flag::END);
                    let last_time = rest.get((words.count_ones() as usize).wrapping_sub(1));
                    dated = last_time
                        .filter(|_| flags & event_flag::BEGIN != 0)
                        .map_or(dated, |&time| dated.max(time));
                }
                (tag::END | tag::HIDDEN_LAUNCH, _) => {}
                (tag::SYNC, &[base, nanos, ..]) => {
                    (point, ticks) = (Point { ticks: base, nanos }, 0);
                    continue;
                }
                (other, _) => {
                    self.raw_records += u64::from(other == tag::RAW);
                    continue;
                }
            }
            ticks = ticks.max(head.time() as i32);
        }
        if self.events > 0 {
            let now = Point::now();
            let rate = now.nanos.saturating_sub(point.nanos) as f64
                / now.ticks.saturating_sub(point.ticks).max(1) as f64;
            let last = point.nanos.saturating_add((f64::from(ticks) * rate) as u64);
            self.until = self.until.max(last.max(dated).min(now.nanos));
        }
    }
}
