//! How busy each device was, with overlapping work counted once.

use super::layout::Layout;
use super::share;
use super::spans::Traffic;
use crate::view::Facts;
use rocprof_rs_plugin_api::view::{Catalog, Event};
use rocprof_rs_plugin_api::{Field, Key, Kind};
use serde::Serialize;

/// A GPU that did some work.
#[derive(Clone, Debug, Serialize)]
pub struct Device {
    pub name: String,
    pub host: String,
    pub ordinal: Option<u64>,
    /// Such as `gfx942`.
    pub target: Option<String>,
    /// The name, version and file of the runtime that it was used through.
    pub runtime: Option<String>,
    /// The ranks that gave it work.
    pub ranks: Vec<u32>,
    #[serde(flatten)]
    pub usage: Usage,
    /// Of the recorded time.
    pub busy_share: f64,
    /// In the gaps between its first work and its last.
    pub idle_ns: u64,
    /// Whether gaps were not looked for, since some of its work is left out or has no times. `idle_ns` is then 0.
    pub is_idle_withheld: bool,
    pub before_first_work_ns: u64,
    pub after_last_work_ns: u64,
}

/// The work of a device or a rank.
#[derive(Clone, Copy, Debug, Default, Serialize)]
pub struct Usage {
    /// While any kernel, copy or fill ran.
    pub busy_ns: u64,
    /// While a kernel ran that is not communication.
    pub compute_ns: u64,
    pub communication_ns: u64,
    /// While communication ran and no computation.
    pub exposed_communication_ns: u64,
    pub kernels: u64,
    /// The sum of their durations.
    pub kernel_ns: u64,
    pub copies: u64,
    pub copy_ns: u64,
    pub copy_bytes: u64,
    pub copy_bytes_per_second: Option<f64>,
}

/// The length of a union of spans that arrive in order of their beginnings.
#[derive(Clone, Copy, Default)]
struct Coverage {
    ns: u64,
    until: u64,
}

impl Coverage {
    #[inline]
    fn add(&mut self, span: &Event) {
        self.ns += span.end.saturating_sub(span.begin.max(self.until));
        self.until = self.until.max(span.end);
    }
}

#[derive(Clone, Default)]
pub struct Load {
    has_work: bool,
    busy: Coverage,
    compute: Coverage,
    communication: Coverage,
    any_kernel: Coverage,
    kernels: u64,
    kernel_ns: u64,
    copies: u64,
    copy_ns: u64,
    traffic: Traffic,
}

impl Load {
    #[inline]
    pub fn add(&mut self, work: &Event, bytes: Option<u64>) {
        self.has_work = true;
        self.busy.add(work);
        match work.kind {
            Kind::KERNEL | Kind::COMMUNICATION => {
                if work.kind == Kind::KERNEL { &mut self.compute } else { &mut self.communication }.add(work);
                self.any_kernel.add(work);
                self.kernels += 1;
                self.kernel_ns = self.kernel_ns.saturating_add(work.duration());
            }
            Kind::COPY => {
                self.copies += 1;
                self.copy_ns = self.copy_ns.saturating_add(work.duration());
                if let Some(bytes) = bytes {
                    self.traffic.add(bytes, work.duration());
                }
            }
            _ => {}
        }
    }

    pub fn has_work(&self) -> bool {
        self.has_work
    }

    /// The sum of the loads on several devices.
    pub fn usage<'a>(loads: impl Iterator<Item = &'a Self> + Clone) -> Usage {
        let sum = |part: fn(&Self) -> u64| super::sum(loads.clone().map(part));
        let traffic = Traffic { bytes: sum(|load| load.traffic.bytes), ns: sum(|load| load.traffic.ns) };
        Usage {
            busy_ns: sum(|load| load.busy.ns),
            compute_ns: sum(|load| load.compute.ns),
            communication_ns: sum(|load| load.communication.ns),
            exposed_communication_ns: sum(|load| load.any_kernel.ns.saturating_sub(load.compute.ns)),
            kernels: sum(|load| load.kernels),
            kernel_ns: sum(|load| load.kernel_ns),
            copies: sum(|load| load.copies),
            copy_ns: sum(|load| load.copy_ns),
            copy_bytes: traffic.bytes,
            copy_bytes_per_second: traffic.bytes_per_second(),
        }
    }
}

#[derive(Clone, Default)]
struct State {
    load: Load,
    first_work: u64,
    busy_since: u64,
    idle_ns: u64,
}

/// A time in which a device had nothing to do.
#[derive(Clone, Copy)]
pub struct Gap {
    pub device: u32,
    pub begin: u64,
    pub end: u64,
    /// How long the device had been busy before.
    pub busy_before: u64,
}

pub struct Devices {
    states: Vec<State>,
    /// The load of each of [`Layout::shares`].
    pub shares: Vec<Load>,
    /// For each machine, the times at which its devices fall idle unless more work comes, ascending.
    pub cuts: Vec<Vec<u64>>,
}

impl Devices {
    pub fn new(layout: &Layout) -> Self {
        Self {
            states: vec![State::default(); layout.devices.len()],
            shares: vec![Load::default(); layout.shares.len()],
            cuts: vec![Vec::new(); layout.machines.len()],
        }
    }

    /// The gap that `work` ends, if any.
    #[inline]
    pub fn gap_before(&self, device: u32, work: &Event) -> Option<Gap> {
        let state = &self.states[device as usize];
        let begin = state.load.busy.until;
        let busy_before = begin.saturating_sub(state.busy_since);
        (state.load.has_work() && begin < work.begin).then_some(Gap {
            device,
            begin,
            end: work.begin,
            busy_before,
        })
    }

    pub fn count_as_idle(&mut self, gap: &Gap) {
        self.states[gap.device as usize].idle_ns += gap.end - gap.begin;
    }

    #[inline]
    pub fn add(&mut self, device: u32, machine: u32, work: &Event, bytes: Option<u64>) {
        let (state, cuts) = (&mut self.states[device as usize], &mut self.cuts[machine as usize]);
        let old_cut = state.load.busy.until;
        if !state.load.has_work() {
            state.first_work = work.begin;
            cuts.insert(0, old_cut);
        }
        if old_cut < work.begin {
            state.busy_since = work.begin;
        }
        state.load.add(work, bytes);
        let mut place = cuts.iter().position(|&cut| cut == old_cut).unwrap_or(0);
        cuts[place] = state.load.busy.until;
        while cuts.get(place + 1).is_some_and(|&next| next < cuts[place]) {
            cuts.swap(place, place + 1);
            place += 1;
        }
    }

    /// The devices that did work, each with its index in the layout.
    pub fn finish(
        &self,
        catalog: &Catalog,
        facts: &Facts,
        layout: &Layout,
        recorded_ns: u64,
    ) -> Vec<(u32, Device)> {
        let period = super::recording::whole_period(catalog, facts);
        let mut ranks = vec![Vec::new(); self.states.len()];
        for (&(rank, device), _) in layout.shares.iter().zip(&self.shares).filter(|(_, load)| load.has_work())
        {
            ranks[device as usize].push(layout.ranks[rank as usize]);
        }
        let mut devices = Vec::new();
        for (((state, site), mut ranks), index) in self.states.iter().zip(&layout.devices).zip(ranks).zip(0..)
        {
            if !state.load.has_work() {
                continue;
            }
            let (track, usage) =
                (&catalog.tracks[site.track as usize], Load::usage([&state.load].into_iter()));
            ranks.sort_unstable();
            let text =
                |key| Field::find(&track.fields, key).and_then(|value| value.as_str()).map(String::from);
            let device = Device {
                name: track.name.into(),
                host: layout.machines[site.machine as usize].clone(),
                ordinal: Field::find(&track.fields, Key::DEVICE_ORDINAL).and_then(|value| value.as_u64()),
                target: text(Key::TARGET),
                runtime: text(Key::RUNTIME),
                ranks,
                usage,
                // Work that was launched inside a window may run beyond it.
                busy_share: share(usage.busy_ns, recorded_ns.max(usage.busy_ns + state.idle_ns)),
                idle_ns: state.idle_ns,
                is_idle_withheld: facts.hides_work_of(site.track),
                before_first_work_ns: state.first_work.saturating_sub(period.start),
                after_last_work_ns: period.end.saturating_sub(state.load.busy.until),
            };
            devices.push((index, device));
        }
        devices
            .sort_by_key(|(_, device)| (device.ranks.first().copied(), device.host.clone(), device.ordinal));
        devices
    }
}
