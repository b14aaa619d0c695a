//! The command processor. A doorbell is a plain store that nothing can trap cheaply, so one thread polls
//! every queue. It never blocks on one queue, since barriers wait for others.

use crate::driver::{Outcome, driver};
use crate::kernels::Kernels;
use crate::kfd::gpu_index;
use crate::{aql, clock, doorbell, sdma};
use std::ffi::c_void;
use std::ptr::{null, null_mut};
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering::Relaxed};
use std::sync::{Mutex, MutexGuard, OnceLock};
use std::time::Duration;

const QUEUE_PM4: u32 = 0;
const QUEUE_AQL: u32 = 2;
const SHORTEST_POLL_NS: u64 = 20_000;
const LONGEST_POLL_NS: u64 = 1_000_000;
const TOO_SHORT_TO_SLEEP_NS: u64 = 5_000;

#[repr(C)]
pub struct CreateQueueArgs {
    ring: u64,
    write_index: &'static AtomicU64,
    read_index: &'static AtomicU64,
    doorbell_offset: u64,
    ring_bytes: u32,
    gpu_id: u32,
    queue_type: u32,
    percentage: u32,
    priority: u32,
    queue_id: u32,
}

/// A queue's memory, which the runtime keeps valid until it has destroyed the queue.
pub struct Ring {
    pub gpu: u32,
    pub address: u64,
    pub bytes: u64,
    pub read_index: &'static AtomicU64,
    pub write_index: &'static AtomicU64,
}

pub enum Step {
    Advanced,
    BusyUntil(u64),
    Waiting,
}

struct Queue {
    ring: Ring,
    /// `None` for a copy engine's queue.
    aql: Option<aql::State>,
    paused: bool,
}

#[derive(Default)]
pub struct Processor {
    queues: Mutex<Vec<Option<Queue>>>,
    /// Threads that want `queues`, which a busy processor would otherwise never let have it.
    contenders: AtomicU32,
    thread: OnceLock<libc::pthread_t>,
}

impl Processor {
    pub fn create_queue(&self, args: &mut CreateQueueArgs) -> Outcome {
        let gpu = gpu_index(args.gpu_id)?;
        if args.queue_type == QUEUE_PM4 {
            return Err(libc::EINVAL);
        }
        self.thread.get_or_init(spawn_without_signals);
        let mut queues = self.lock_queues();
        let id = queues.iter().position(Option::is_none).unwrap_or(queues.len());
        if id == doorbell::COUNT {
            return Err(libc::ENOMEM);
        }
        if id == queues.len() {
            queues.push(None);
        }
        let CreateQueueArgs { ring: address, read_index, write_index, .. } = *args;
        let ring = Ring { gpu, address, bytes: args.ring_bytes.into(), read_index, write_index };
        let aql = (args.queue_type == QUEUE_AQL).then(|| aql::State::new(driver().doorbells.assign(id)));
        queues[id] = Some(Queue { ring, aql, paused: false });
        args.queue_id = id as u32;
        args.doorbell_offset = doorbell::MAP_OFFSET | (id as u64 * 8);
        Ok(())
    }

    pub fn destroy_queue(&self, id: u32) -> Outcome {
        self.lock_queues().get_mut(id as usize).and_then(Option::take).map(drop).ok_or(libc::EINVAL)
    }

    pub fn pause_queue(&self, id: u32, paused: bool) -> Outcome {
        self.lock_queues().get_mut(id as usize).and_then(Option::as_mut).ok_or(libc::EINVAL)?.paused = paused;
        Ok(())
    }

    pub fn cpu_ns(&self) -> u64 {
        self.thread.get().map_or(0, |&thread| {
            let mut cpu_clock = 0;
            // SAFETY: the thread never ends.
            unsafe { libc::pthread_getcpuclockid(thread, &mut cpu_clock) };
            clock::read(cpu_clock)
        })
    }

    fn lock_queues(&self) -> MutexGuard<'_, Vec<Option<Queue>>> {
        self.contenders.fetch_add(1, Relaxed);
        let queues = self.queues.lock().unwrap();
        self.contenders.fetch_sub(1, Relaxed);
        queues
    }

    /// Advances each queue by at most one command.
    fn step_all(&self, kernels: &mut Kernels) -> Step {
        let mut overall = Step::Waiting;
        for queue in self.queues.lock().unwrap().iter_mut().flatten().filter(|queue| !queue.paused) {
            // SAFETY: the queue is listed, so it has not been destroyed.
            let step = unsafe {
                match &mut queue.aql {
                    Some(state) => state.step(&queue.ring, kernels),
                    None => sdma::step(&queue.ring),
                }
            };
            overall = match (overall, step) {
                (Step::Advanced, _) | (_, Step::Advanced) => Step::Advanced,
                (Step::BusyUntil(one), Step::BusyUntil(other)) => Step::BusyUntil(one.min(other)),
                (Step::Waiting, other) | (other, Step::Waiting) => other,
            };
        }
        overall
    }

    /// Polls less and less often while nothing happens, so that an idle GPU costs next to no CPU.
    fn run(&self) -> ! {
        let mut kernels = Kernels::default();
        let mut last_progress = clock::now();
        loop {
            let step = self.step_all(&mut kernels);
            if self.contenders.load(Relaxed) > 0 {
                std::thread::yield_now();
            }
            let now = clock::now();
            let poll = ((now - last_progress) / 16).clamp(SHORTEST_POLL_NS, LONGEST_POLL_NS);
            let pause = match step {
                Step::Advanced => {
                    last_progress = now;
                    continue;
                }
                Step::BusyUntil(end) => poll.min(end.saturating_sub(now)),
                Step::Waiting => poll,
            };
            if pause > TOO_SHORT_TO_SLEEP_NS {
                std::thread::sleep(Duration::from_nanos(pause));
            }
        }
    }
}

/// Hardware must not receive the program's signals. Nor can it be a thread of `std`, which needs the loader's
/// lock to start: a library's constructor may hold that while it waits for the GPU.
fn spawn_without_signals() -> libc::pthread_t {
    extern "C" fn work(_: *mut c_void) -> *mut c_void {
        // SAFETY: these only name the thread and make its sleeps precise.
        unsafe {
            libc::prctl(libc::PR_SET_NAME, c"fake-gpu".as_ptr());
            libc::prctl(libc::PR_SET_TIMERSLACK, 1u64);
        }
        driver().processor.run()
    }
    // SAFETY: both sets are plain data, and the mask is restored at once.
    unsafe {
        let (mut thread, mut all, mut before) = (0, std::mem::zeroed(), std::mem::zeroed());
        libc::sigfillset(&mut all);
        libc::pthread_sigmask(libc::SIG_SETMASK, &all, &mut before);
        assert_eq!(libc::pthread_create(&mut thread, null(), work, null_mut()), 0);
        libc::pthread_sigmask(libc::SIG_SETMASK, &before, null_mut());
        thread
    }
}
