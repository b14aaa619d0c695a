//! Which part of a GPU's gap it spent waiting for another GPU.
//!
//! It did if the thread that feeds it was blocked until the other's work ended, or if one of its own streams was.
//! Why that work came so late is then a question for the other GPU's gaps.

use super::devices::Gap;
use foldhash::HashMap;
use rocprof_rs_plugin_api::Key;
use rocprof_rs_plugin_api::view::{Event, NONE};

/// Waiters that never come must not fill the memory.
const MOST_AWAITED: usize = 1 << 16;

/// The latest work that a thread gave to a device.
struct Fed {
    device: u32,
    until: u64,
    /// The end of the latest of it that the thread waited for.
    awaited: u64,
}

#[derive(Default)]
struct Feeder {
    fed: Vec<Fed>,
    waits_until: u64,
}

pub struct Turns {
    /// By thread.
    feeders: Vec<Feeder>,
    /// By an event's id, the device of work that some stream waits for.
    awaited: HashMap<u64, u32>,
    /// By device: the work that its latest barrier waits for, and when that ends.
    barriers: Vec<Option<(u64, u64)>>,
}

impl Turns {
    pub fn new(threads: usize, devices: usize) -> Self {
        let feeders = (0..threads).map(|_| Feeder::default()).collect();
        Self { feeders, awaited: HashMap::default(), barriers: vec![None; devices] }
    }

    #[inline]
    pub fn add_wait(&mut self, call: &Event, thread: u32) {
        let feeder = &mut self.feeders[thread as usize];
        feeder.waits_until = call.end;
        for fed in feeder.fed.iter_mut().filter(|fed| (call.begin..=call.end).contains(&fed.until)) {
            fed.awaited = fed.until;
        }
    }

    /// Takes anything that ran on `device`, barriers too.
    #[inline]
    pub fn add_work(&mut self, work: &Event, thread: u32, device: u32) {
        if self.barriers.len() < 2 || device == NONE {
            return;
        }
        if work.field(Key::WAITERS).is_some() {
            if self.awaited.len() >= MOST_AWAITED {
                self.awaited.clear();
            }
            self.awaited.insert(work.id, device);
        }
        if let Some(id) = work.field(Key::WAITS_FOR).and_then(|id| id.as_u64()) {
            self.barriers[device as usize] = Some((id, work.end));
            return;
        }
        let Some(Feeder { fed, waits_until }) = self.feeders.get_mut(thread as usize) else { return };
        let place = fed.iter().position(|fed| fed.device == device).unwrap_or(fed.len());
        fed.extend((place == fed.len()).then_some(Fed { device, until: 0, awaited: 0 }));
        let fed = &mut fed[place];
        fed.until = fed.until.max(work.end);
        if work.end <= *waits_until {
            fed.awaited = fed.awaited.max(work.end);
        }
    }

    /// The other device that `gap` began by waiting for, and until when. `thread` launched the work that ends it.
    #[inline]
    pub fn awaited_in(&self, gap: &Gap, thread: u32) -> Option<(u32, u64)> {
        let fed = self.feeders.get(thread as usize).into_iter().flat_map(|feeder| &feeder.fed);
        let barrier =
            self.barriers[gap.device as usize].and_then(|(id, end)| Some((*self.awaited.get(&id)?, end)));
        let waits = fed.map(|fed| (fed.device, fed.awaited)).chain(barrier);
        let in_gap =
            |&(device, until): &(u32, u64)| device != gap.device && until > gap.begin && until <= gap.end;
        waits.filter(in_gap).max_by_key(|&(_, until)| until)
    }
}
