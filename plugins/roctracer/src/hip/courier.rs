//! A thread that gets device records out of HIP, which holds back up to 1,000 on each stream until something
//! asks about that stream.
//!
//! All such asking happens here, so that the program's threads keep their own device and last error, and so
//! that nobody waits without a bound when the GPU hangs.

use super::Tracer;
use super::callback::{BUSY, Busy};
use super::library::{Found, NULL_STREAM};
use super::slot::Holder;
use super::streams::Stream;
use crate::lock;
use rocprof_rs_plugin_api::anyhow::bail;
use rocprof_rs_plugin_api::{Result, Severity, guard, note, tracing};
use std::ffi::c_void;
use std::ptr::{from_ref, null, null_mut};
use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::time::{Duration, Instant};

const ROUND: Duration = Duration::from_millis(100);
const POLL: Duration = Duration::from_micros(500);
/// A query leaves a marker, so even an idle stream seems to be running for a moment.
const FLUSH_GRACE: Duration = Duration::from_millis(250);
/// How long records may take to arrive once their work is done.
const PATIENCE: Duration = Duration::from_secs(2);

#[derive(Default)]
struct Orders {
    flushes_asked: u64,
    flushes_done: u64,
    rounds_stopped: bool,
    must_finish: bool,
    is_closed: bool,
}

pub struct Courier {
    orders: Mutex<Orders>,
    changed: Condvar,
    exit_timeout: Duration,
}

impl Courier {
    pub fn new(exit_timeout: Duration) -> Self {
        Self { orders: Mutex::default(), changed: Condvar::new(), exit_timeout }
    }

    /// The thread takes none of the program's signals. It is no thread of `std`, which would need the loader's
    /// lock to start, and so would not while HIP is used from a library's constructor.
    pub fn start(&self, tracer: &'static Tracer) -> Result<()> {
        extern "C" fn work(tracer: *mut c_void) -> *mut c_void {
            // SAFETY: this is the tracer from below, and the name is a short C string.
            let tracer: &Tracer = unsafe {
                libc::prctl(libc::PR_SET_NAME, c"rocprof-rs-hip".as_ptr());
                &*tracer.cast()
            };
            guard(|| Worker::new(tracer).run());
            tracer.courier.close();
            null_mut()
        }
        // SAFETY: the tracer lives for ever, the signal sets are plain data, and the mask is put back.
        let error = unsafe {
            let ([mut blocked, mut mask], mut thread) = ([std::mem::zeroed(); 2], 0);
            libc::sigfillset(&mut blocked);
            libc::pthread_sigmask(libc::SIG_SETMASK, &blocked, &mut mask);
            let error = libc::pthread_create(&mut thread, null(), work, from_ref(tracer).cast_mut().cast());
            libc::pthread_sigmask(libc::SIG_SETMASK, &mask, null_mut());
            error
        };
        if error != 0 {
            self.close();
            bail!("cannot start a thread: {}", std::io::Error::from_raw_os_error(error));
        }
        Ok(())
    }

    fn change<R>(&self, change: impl FnOnce(&mut Orders) -> R) -> R {
        let result = change(&mut lock(&self.orders));
        self.changed.notify_all();
        result
    }

    fn wait_until(&self, limit: Duration, is_met: impl Fn(&Orders) -> bool) {
        // A thread that is delivering records would be waiting for itself.
        if BUSY.get() != Busy::Delivering {
            drop(self.changed.wait_timeout_while(lock(&self.orders), limit, |orders| {
                !orders.is_closed && !is_met(orders)
            }));
        }
    }

    pub fn flush(&self) {
        let ticket = self.change(|orders| {
            orders.flushes_asked += 1;
            orders.flushes_asked
        });
        self.wait_until(2 * PATIENCE, |orders| orders.flushes_done >= ticket);
    }

    pub fn finish(&self) {
        self.change(|orders| orders.must_finish = true);
        self.wait_until(self.exit_timeout + PATIENCE, |_| false);
        self.close();
    }

    pub fn stop_rounds(&self) {
        self.change(|orders| orders.rounds_stopped = true);
    }

    pub fn close(&self) {
        self.change(|orders| orders.is_closed = true);
    }
}

/// A stream whose records are awaited.
struct Watched {
    stream: Arc<Stream>,
    progress: u64,
    /// Since when its work has been done without any record arriving.
    done_since: Option<Instant>,
}

impl Watched {
    fn new(stream: Arc<Stream>) -> Self {
        Self { progress: stream.progress().unwrap_or(0), stream, done_since: None }
    }

    /// Returns whether any record has arrived since the last look.
    fn has_moved(&mut self) -> bool {
        let progress = self.stream.progress().unwrap_or(u64::MAX);
        let has_moved = std::mem::replace(&mut self.progress, progress) != progress;
        self.done_since = self.done_since.filter(|_| !has_moved);
        has_moved
    }

    /// Notes whether the records are due, and returns whether they have been for too long.
    fn is_overdue(&mut self, is_due: bool) -> bool {
        self.done_since = is_due.then(|| self.done_since.unwrap_or_else(Instant::now));
        self.done_since.is_some_and(|since| since.elapsed() > PATIENCE)
    }
}

struct Worker {
    tracer: &'static Tracer,
    watched: Vec<Watched>,
    /// Whether records that we no longer wait for may still be with HIP.
    has_given_up: bool,
}

impl Worker {
    fn new(tracer: &'static Tracer) -> Self {
        Self { tracer, watched: Vec::new(), has_given_up: false }
    }

    fn run(mut self) {
        BUSY.set(Busy::OwnCalls);
        let courier = &self.tracer.courier;
        loop {
            let is_idle = |orders: &mut Orders| {
                !orders.is_closed && !orders.must_finish && orders.flushes_done == orders.flushes_asked
            };
            let waited = courier.changed.wait_timeout_while(lock(&courier.orders), ROUND, is_idle);
            let Orders { flushes_asked, flushes_done, rounds_stopped, must_finish, is_closed } =
                *waited.unwrap_or_else(PoisonError::into_inner).0;
            if is_closed {
                return;
            }
            let may_ask = self.holds_slot() && self.tracer.api.get().is_some();
            if must_finish {
                may_ask.then(|| self.finish());
                return;
            } else if flushes_done < flushes_asked {
                may_ask.then(|| self.flush());
                courier.change(|orders| orders.flushes_done = flushes_asked);
            } else if may_ask && !rounds_stopped {
                self.round();
            }
        }
    }

    fn holds_slot(&mut self) -> bool {
        let holder = self.tracer.slot.check(&self.tracer.library);
        if holder != Holder::Us {
            self.tracer.streams.forget_all();
            self.tracer.pending.give_up(|_| true);
        }
        holder != Holder::Another
    }

    fn nudge(&self, stream: &Stream) -> Found {
        self.tracer.library.relax_capture_mode();
        self.tracer.streams.nudge(stream, &self.tracer.library)
    }

    fn give_up(&mut self, stream: &Stream) {
        tracing::info!("waited in vain for a stream's records");
        self.has_given_up = true;
        self.tracer.pending.give_up(|other| other.is_some_and(|other| std::ptr::eq(other, stream)));
    }

    /// Nudges the streams that have delivered nothing since the last round. A busy one delivers by itself.
    fn round(&mut self) {
        let earlier = std::mem::take(&mut self.watched).into_iter();
        let mut earlier: foldhash::HashMap<_, _> =
            earlier.map(|watched| (Arc::as_ptr(&watched.stream), watched)).collect();
        for stream in self.tracer.streams.awaited() {
            let mut watched = earlier.remove(&Arc::as_ptr(&stream));
            if let Some(watched) = watched.as_mut()
                && !watched.has_moved()
                && watched.is_overdue(self.nudge(&stream) == Found::Done)
            {
                self.give_up(&stream);
            }
            self.watched.push(watched.unwrap_or_else(|| Watched::new(stream)));
        }
    }

    /// Waits for the records of the streams whose work is done, and only briefly for the GPU.
    fn flush(&mut self) {
        let start = Instant::now();
        let streams = self.tracer.streams.awaited().into_iter();
        let mut awaited: Vec<_> = streams.map(|stream| (stream.goal(), Watched::new(stream))).collect();
        while !awaited.is_empty() {
            awaited.retain_mut(|(goal, watched)| {
                if watched.stream.progress().is_none_or(|progress| progress >= *goal) {
                    return false;
                }
                let found = self.nudge(&watched.stream);
                if !watched.has_moved() && watched.is_overdue(found == Found::Done) {
                    self.give_up(&watched.stream);
                }
                found == Found::Done || start.elapsed() < FLUSH_GRACE
            });
            std::thread::sleep(POLL);
        }
    }

    /// Waits for all work, by polling: a thread that was blocked inside HIP would crash in its teardown.
    fn finish(&mut self) {
        let Tracer { library, pending, streams, courier, api, .. } = self.tracer;
        let devices = 0..api.get().map_or(0, |api| api.gpus.len() as i32);
        if api.get().is_some_and(|api| !api.sees_arguments()) {
            for device in devices {
                library.set_device(device);
                library.synchronize(); // no stream is known, so there is nothing to poll
            }
            return self.await_silence();
        }
        let used_devices = devices.filter(|&device| streams.has_used(device));
        if !pending.is_empty() || self.has_given_up {
            for device in used_devices.clone() {
                library.set_device(device);
                library.close_null_streams_batch();
            }
        }
        let deadline = Instant::now() + courier.exit_timeout;
        let (mut last_count, mut last_sign_of_life) = (0, Instant::now());
        while !pending.is_empty() || self.has_given_up {
            // The null stream waits for the per-thread streams too, which have no handle to ask by.
            let null_stream_is_running = |&device: &i32| {
                library.set_device(device);
                // SAFETY: the null stream is always valid.
                unsafe { library.nudge(NULL_STREAM) == Found::Running }
            };
            let found: Vec<_> = streams.awaited().iter().map(|stream| self.nudge(stream)).collect();
            let has_hidden_work = self.has_given_up || found.is_empty() || found.contains(&Found::OutOfReach);
            let is_running = found.contains(&Found::Running)
                | (has_hidden_work && used_devices.clone().filter(null_stream_is_running).count() > 0);
            let count = self.tracer.records.count();
            if is_running || std::mem::replace(&mut last_count, count) != count {
                last_sign_of_life = Instant::now();
            }
            if is_running && Instant::now() > deadline {
                let text = format!(
                    "The GPU was still busy {:?} after the program began to exit, so its last work is missing. \
                     If it was not hung, raise plugins.roctracer.exit_timeout.",
                    courier.exit_timeout
                );
                return note(Severity::Warning, &text);
            }
            if !is_running && pending.is_empty() {
                break;
            }
            if !is_running && last_sign_of_life.elapsed() > PATIENCE {
                return tracing::info!("waited in vain for records at exit");
            }
            std::thread::sleep(POLL);
        }
        if self.has_given_up {
            self.await_silence();
        }
    }

    /// For records that nothing counts.
    fn await_silence(&self) {
        let mut count = u64::MAX;
        while std::mem::replace(&mut count, self.tracer.records.count()) != count {
            std::thread::sleep(ROUND);
        }
    }
}
