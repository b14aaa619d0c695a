//! The one pass over the events, which hands each to the analyses that it concerns.

use super::devices::{Devices, Gap};
use super::findings::Judge;
use super::idle::{Blame, Cause, Gaps, Stage};
use super::layout::{Class, Layout, Place, Role};
use super::memory::Holdings;
use super::named::{Groups, Named};
use super::ranks::{RankTimes, Ranks};
use super::recording::Pauses;
use super::samples::Samples;
use super::series::{self, Series};
use super::spans::{self, RowId, Spans, Subject};
use super::steps::{Rule, Timer};
use super::symptoms::Symptoms;
use super::threads::{Activity, Effect, Thread};
use super::tree::Tree;
use super::turns::Turns;
use super::{Analysis, Budgets, recording};
use crate::view::Facts;
use foldhash::HashMap;
use rocprof_rs_plugin_api::view::{Batch, Catalog, Event, NONE};
use rocprof_rs_plugin_api::{Key, Kind, Shape};

pub struct Sweep<'a> {
    catalog: &'a Catalog<'a>,
    facts: &'a Facts,
    layout: Layout,
    budgets: Budgets,
    events: u64,
    blocked_ns: u64,
    groups: Groups,
    spans: Spans<'a>,
    memory: Holdings,
    tree: Tree,
    threads: Vec<Thread>,
    devices: Devices,
    gaps: Gaps,
    ranks: Vec<RankTimes>,
    symptoms: Symptoms,
    turns: Turns,
    /// By process.
    pauses: Vec<Pauses>,
    /// The time in calls before the steady state, by thread.
    start_up_calls: HashMap<(RowId, u32), u64>,
    has_work_begun: bool,
    samples: Samples,
    trackers: Series,
    counters: Series,
    marks: Named<u64>,
    steps: Option<Timer>,
}

impl<'a> Sweep<'a> {
    pub fn new(catalog: &'a Catalog<'a>, facts: &'a Facts, rule: Option<Rule>) -> Self {
        let layout = Layout::new(catalog);
        Self {
            catalog,
            facts,
            budgets: Budgets::default(),
            events: 0,
            blocked_ns: 0,
            groups: Groups::default(),
            spans: Spans::new(catalog, &layout),
            memory: Holdings::default(),
            tree: Tree::new(facts.run_begin, &layout.ranks),
            threads: layout.thread_machines.iter().map(|_| Thread::default()).collect(),
            devices: Devices::new(&layout),
            gaps: Gaps::default(),
            ranks: vec![RankTimes::default(); layout.ranks.len()],
            symptoms: Symptoms::new(layout.thread_machines.len(), layout.devices.len()),
            turns: Turns::new(layout.thread_machines.len(), layout.devices.len()),
            pauses: (0..catalog.processes.len() as u32).map(|process| Pauses::of(facts, process)).collect(),
            start_up_calls: HashMap::default(),
            has_work_begun: false,
            samples: Samples::new(catalog),
            trackers: Series::default(),
            counters: Series::default(),
            marks: Named::default(),
            steps: rule.map(|rule| Timer::new(rule, facts)),
            layout,
        }
    }

    pub fn add(&mut self, batch: &Batch) {
        self.events += batch.events.len() as u64;
        self.groups.begin(batch);
        self.tree.begin(batch);
        for event in batch.events.iter() {
            let (place, role) =
                (self.layout.places[event.track as usize], self.layout.roles[event.operation as usize]);
            if place.counts_cycles || role.class == Class::Hidden {
                continue;
            }
            match event.shape {
                Shape::SPAN => self.add_span(batch, event, place, role),
                Shape::MEASURE => self.trackers.add(event, &mut self.budgets.names),
                Shape::COUNTER => {
                    self.counters.add(event, &mut self.budgets.names);
                    self.memory.add_counter(event, self.catalog);
                }
                Shape::SAMPLE => self.add_sample(event, place),
                _ => {
                    self.groups.refresh(batch, event.group);
                    let row = self.marks.by_group(event, &mut self.budgets.names);
                    self.marks.rows[row as usize] += 1;
                }
            }
        }
    }

    #[inline]
    fn add_span(&mut self, batch: &Batch, span: &Event, place: Place, role: Role) {
        let is_whole = self
            .facts
            .whole_period
            .as_ref()
            .is_none_or(|whole| whole.start <= span.begin && span.end <= whole.end);
        if let Some(steps) = self.steps.as_mut().filter(|_| is_whole) {
            steps.add(span, self.catalog);
        }
        let table = &mut self.spans.tables[role.table as usize];
        let row = match role.class {
            Class::Range => table.by_group(span, &mut self.budgets.names),
            _ => table.by_name(span, &mut self.budgets.names),
        };
        let id = RowId { table: role.table, row };
        let is_recursive = role.class == Class::Range && self.tree.is_recursive(span.path);
        let tally = self.spans.add(id, span, place.rank, is_recursive, &mut self.budgets);
        if let Some(rank) = self.ranks.get_mut(place.rank as usize) {
            (rank.begin, rank.end) = (rank.begin.min(span.begin), rank.end.max(span.end));
        }
        match role.class {
            Class::Range => {
                self.groups.refresh(batch, span.group);
                self.tree.add_range(span, place.rank, &mut self.budgets.quantiles);
                self.enter(span, place, None);
            }
            Class::Call => self.add_call(span, place, id, role.waits(span)),
            Class::Kernel => {
                let is_first_use = tally.count() == 1;
                self.add_work(span, place, None, is_first_use);
            }
            Class::Copy => {
                let bytes = span.field(Key::BYTES).and_then(|bytes| bytes.as_u64());
                if let Some(bytes) = bytes {
                    tally.traffic.add(bytes, span.duration());
                }
                self.add_work(span, place, bytes, false);
            }
            Class::Other if span.kind == Kind::BARRIER => self.turns.add_work(span, NONE, place.device),
            Class::Replay | Class::Other | Class::Hidden => {}
        }
    }

    /// The thread at `place` and the cuts of its machine, if there are devices whose gaps it could explain.
    #[inline]
    fn blamable(&mut self, place: Place) -> Option<(&mut Thread, &[u64])> {
        let thread =
            self.threads.get_mut(place.thread as usize).filter(|_| !self.layout.devices.is_empty())?;
        Some((thread, &self.devices.cuts[self.layout.thread_machines[place.thread as usize] as usize]))
    }

    #[inline]
    fn enter(&mut self, span: &Event, place: Place, call: Option<(RowId, Effect)>) {
        if let Some((thread, cuts)) = self.blamable(place) {
            thread.enter(span, call, cuts);
        }
    }

    #[inline]
    fn add_call(&mut self, call: &Event, place: Place, id: RowId, waits: bool) {
        if call.kind == Kind::ALLOCATION {
            self.memory.add_call(call, self.catalog);
        }
        let Some(thread) = self.threads.get_mut(place.thread as usize).filter(|_| !call.is_detached) else {
            return;
        };
        if waits {
            let part = self.facts.whole_period.as_ref().map(|whole| recording::clipped(call, whole));
            let part = part.as_ref().map_or(Some(call), Option::as_ref);
            part.inspect(|part| self.turns.add_wait(part, place.thread));
            let ns = part.map_or(0, |part| thread.block(part));
            let rank = self.ranks.get_mut(place.rank as usize).map(|rank| &mut rank.blocked_ns);
            let range = self.tree.inside(call.path).map(|inside| &mut inside.blocked_ns);
            for blocked_ns in [Some(&mut self.blocked_ns), rank, range].into_iter().flatten() {
                *blocked_ns = blocked_ns.saturating_add(ns);
            }
        }
        if thread.is_outermost(call) {
            if self.is_steady(call.begin) {
                self.symptoms.add_call(call, place.thread);
            } else if !waits {
                let ns = self.start_up_calls.entry((id, place.thread)).or_default();
                *ns = ns.saturating_add(call.duration());
            }
            let effect = match call.kind {
                Kind::ALLOCATION => Effect::Allocates,
                _ if waits => Effect::Waits,
                Kind::LAUNCH | Kind::TRANSFER => Effect::Submits,
                _ => Effect::Other,
            };
            self.enter(call, place, Some((id, effect)));
        }
    }

    /// Whether something that a thread began at `time` comes after start-up.
    #[inline]
    fn is_steady(&self, time: u64) -> bool {
        self.steps.as_ref().map_or(self.has_work_begun, |steps| time > steps.steady_from())
    }

    #[inline]
    fn add_work(&mut self, work: &Event, place: Place, bytes: Option<u64>, is_first_use: bool) {
        if let Some(inside) = self.tree.inside(work.path) {
            inside.gpu_ns = inside.gpu_ns.saturating_add(work.duration());
            *if matches!(work.kind, Kind::COPY | Kind::FILL) {
                &mut inside.copies
            } else {
                &mut inside.kernels
            } += 1;
        }
        let part = self.facts.whole_period.as_ref().map(|whole| recording::clipped(work, whole));
        let Some(work) = part.as_ref().map_or(Some(work), Option::as_ref) else { return };
        let Some(site) = self.layout.devices.get(place.device as usize) else { return };
        let (machine, hides_work) = (site.machine, self.facts.hides_work_of(site.track));
        let launcher = work.launch.and_then(|launch| self.layout.places.get(launch.track as usize));
        let thread = launcher.map_or(NONE, |place| place.thread);
        self.has_work_begun = true;
        let is_steady = self.is_steady(work.launch.map_or(work.begin, |launch| launch.begin));
        let gap = self.devices.gap_before(place.device, work).filter(|_| !hides_work);
        if let Some(gap) = gap {
            if let Some(thread) = self.threads.get_mut(thread as usize) {
                thread.advance(work.begin, &self.devices.cuts[machine as usize]);
            }
            self.add_gap(gap, work, thread, is_steady.then_some(is_first_use));
        }
        self.gaps.add_latency(work, gap.as_ref(), &mut self.budgets.quantiles);
        if is_steady {
            self.symptoms.add_work(work, place.device);
        }
        self.turns.add_work(work, thread, place.device);
        self.devices.add(place.device, machine, work, bytes);
        if let Some(share) = self.devices.shares.get_mut(place.share as usize) {
            share.add(work, bytes);
        }
        if let (Kind::COMMUNICATION, Some(rank)) = (work.kind, self.ranks.get_mut(place.rank as usize)) {
            rank.first_exchange_ns =
                if rank.exchanges == 0 { work.duration() } else { rank.first_exchange_ns };
            rank.exchanges += 1;
        }
    }

    /// Each recorded part of `whole` is a gap. In the steady state, `first_use` says whether `work` is new.
    #[inline]
    fn add_gap(&mut self, whole: Gap, work: &Event, thread: u32, first_use: Option<bool>) {
        let never = Pauses::default();
        let pauses =
            self.pauses.get(self.catalog.tracks[work.track as usize].process as usize).unwrap_or(&never);
        for (begin, end) in pauses.recorded(whole.begin, whole.end) {
            let gap = Gap { begin, end, ..whole };
            let (awaited, thread) = (self.turns.awaited_in(&gap, thread), self.threads.get(thread as usize));
            self.gaps.add(gap, work, thread, awaited);
            self.devices.count_as_idle(&gap);
            let Some(is_first_use) = first_use else { continue };
            let begin = begin.max(self.steps.as_ref().map_or(0, Timer::steady_from)).min(end);
            let begin = awaited.filter(|&(_, until)| until > begin).map_or(begin, |(other, until)| {
                self.symptoms.add_turn(&Gap { begin, end: until, ..gap }, other);
                until
            });
            self.symptoms.add_gap(&Gap { begin, ..gap }, work, thread, is_first_use);
        }
    }

    fn add_sample(&mut self, sample: &Event, place: Place) {
        if let Some(function) = self.samples.add(sample)
            && let Some((thread, cuts)) = self.blamable(place)
        {
            thread.sample(sample.begin, function, cuts);
        }
    }

    pub fn finish(mut self) -> Analysis {
        let (catalog, layout, groups) = (self.catalog, &self.layout, &self.groups);
        let (range_tree, gpu_by_group, paths) = self.tree.finish(groups);
        for (table, _) in
            self.spans.tables.iter_mut().zip(&layout.tables).filter(|(_, sort)| sort.0 == Class::Range)
        {
            for (&gpu_ns, group) in gpu_by_group.iter().zip(0..) {
                if let Some(row) = table.row_of_group(group) {
                    table.rows[row as usize].gpu_ns = gpu_ns;
                }
            }
        }
        let tables = self.spans.finish(layout, groups);
        let has_calls = tables.iter().any(|table| table.subject == Subject::Calls && table.count > 0);
        let omits = self.facts.omits;
        let on_host = |path| match has_calls && !omits.calls && !(omits.calls_outside_ranges && path == NONE)
        {
            true => Stage::Host,
            false => Stage::HostOrCall,
        };
        // Without its model and address, which the table of GPUs has.
        let device_name = |device: u32| {
            let name = catalog.tracks[layout.devices[device as usize].track as usize].name.as_str();
            name.split(" (").next().unwrap_or(name).to_owned()
        };
        let describe = |cause: Cause, function: Option<u32>| {
            let (stage, activity) = match cause {
                Cause::Host(activity) if activity.call.is_some() => (Stage::Host, activity),
                Cause::Host(activity) => (on_host(activity.path), activity),
                Cause::Queued => (Stage::Queued, Activity::NOTHING),
                Cause::OtherGpu(_) => (Stage::OtherGpu, Activity::NOTHING),
                Cause::Unknown => (Stage::Unknown, Activity::NOTHING),
            };
            Blame {
                stage,
                ranges: paths.names(activity.path, groups),
                call: activity
                    .call
                    .map(|(id, _)| tables[id.table as usize].rows[id.row as usize].name.clone()),
                function: function.map(|frame| catalog.frames[frame as usize].function.into()),
                awaited_gpu: if let Cause::OtherGpu(device) = cause {
                    Some(device_name(device))
                } else {
                    None
                },
            }
        };
        let recorded_ns = recording::recorded_ns(catalog, self.facts);
        let devices = self.devices.finish(catalog, self.facts, layout, recorded_ns);
        let indices: HashMap<_, _> = devices.iter().map(|(index, _)| *index).zip(0..).collect();
        let device_index = |device| indices.get(&device).copied().unwrap_or(NONE);
        let mut steps = self.steps.and_then(|steps| steps.finish(catalog, groups));
        if let Some(steps) = &mut steps {
            let recurring =
                self.symptoms.idle.iter().filter(|(_, cost)| 2 * cost.count >= steps.steady.count);
            let greatest = recurring.max_by_key(|(_, cost)| cost.ns);
            steps.idle_cause =
                greatest.map(|(activity, _)| describe(activity.map_or(Cause::Queued, Cause::Host), None));
        }
        let mut analysis = Analysis {
            ranks: Ranks::new(layout, &self.ranks, &self.devices.shares, &tables, steps.is_some()),
            begin_ns: catalog.begin.saturating_sub(self.facts.run_begin),
            wall_ns: catalog.end.saturating_sub(catalog.begin),
            recorded_ns,
            events: self.events,
            blocked_ns: self.blocked_ns,
            steps,
            findings: Vec::new(),
            idle: self.gaps.finish(self.facts, describe, device_index),
            devices: devices.into_iter().map(|(_, device)| device).collect(),
            memory: self.memory.finish(catalog, self.facts, |path| paths.names(path, groups)),
            tables: Vec::new(),
            range_tree,
            profile: self.samples.finish(catalog),
            trackers: self.trackers.into_trackers(catalog),
            counters: self.counters.into_counters(catalog),
            marks: series::marks(self.marks, groups),
        };
        let name = |id: RowId| tables[id.table as usize].rows[id.row as usize].name.clone();
        let judge = Judge {
            analysis: &analysis,
            symptoms: &self.symptoms,
            start_up_calls: self.start_up_calls.into_iter().map(|((id, _), ns)| (name(id), ns)).collect(),
            describe: &|activity| describe(Cause::Host(activity), None),
            device_name: &device_name,
        };
        analysis.findings = judge.findings();
        analysis.tables = spans::in_order(tables);
        analysis
    }
}
