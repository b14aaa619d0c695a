//! Looks at a bounded part of a run, to choose what its steps are.

use super::{Closer, FEWEST_STEPS, Rule, StepSource, begins_a_replay, identity, launch_time, period};
use crate::analysis::layout::{Class, Layout};
use crate::analysis::named::Groups;
use crate::analysis::sum;
use anyhow::Result;
use foldhash::HashMap;
use rocprof_rs_plugin_api::Shape;
use rocprof_rs_plugin_api::view::{Batch, Catalog, Event, NONE, PathNode, Source};
use std::cmp::Reverse;

/// The survey ends with so many kernels and ranges.
const MOST_EVENTS: usize = 1 << 18;
/// What programs call their iteration. It tells a step from the epoch around it and from the layers inside.
const STEP_WORDS: [&str; 5] = ["step", "iter", "batch", "token", "frame"];
/// How the range begins that PyTorch puts around an optimizer's step.
const OPTIMIZER: &str = "Optimizer.step";
/// Leading steps that take this many times the median are start-up, as the first always is.
const SLOW_START: u64 = 3;

struct Kernel {
    launched: u64,
    end: u64,
    ns: u64,
    identity: u64,
    path: u32,
    is_in_graph: bool,
}

#[derive(Default)]
struct Process {
    kernels: Vec<Kernel>,
    /// When it began to wait for a device.
    waits: Vec<u64>,
    /// By path and track: the beginnings and ends.
    ranges: HashMap<(u32, u32), Vec<[u64; 2]>>,
    /// When each was launched, and how many pieces of work it has.
    replays: Vec<(u64, u64)>,
}

#[derive(Default)]
pub struct Survey {
    processes: Vec<Process>,
    groups: Groups,
    paths: Vec<PathNode>,
    events: usize,
}

/// A range that repeats on one thread.
struct Candidate<'a> {
    path: u32,
    track: u32,
    name: &'a str,
    depth: usize,
    runs: &'a [[u64; 2]],
    /// The device time launched inside it; without any kernels, its own time.
    weight: u64,
}

impl Survey {
    /// Takes the events from the time `from` on.
    pub fn of(source: &dyn Source, from: u64) -> Result<Self> {
        let (catalog, mut survey) = (source.catalog(), Self::default());
        let layout = Layout::new(catalog);
        survey.processes.resize_with(catalog.processes.len(), Process::default);
        source.scan(&mut |batch| {
            survey.groups.begin(batch);
            survey.paths.extend(batch.paths.iter().skip(survey.paths.len()));
            for event in batch.events.iter().filter(|event| event.shape == Shape::SPAN && event.begin >= from)
            {
                survey.add(batch, event, catalog, &layout);
            }
            !survey.is_partial()
        })?;
        for process in &mut survey.processes {
            process.kernels.sort_by_key(|kernel| kernel.launched);
            process.replays.sort_unstable();
        }
        Ok(survey)
    }

    pub fn is_partial(&self) -> bool {
        self.events >= MOST_EVENTS
    }

    fn add(&mut self, batch: &Batch, span: &Event, catalog: &Catalog, layout: &Layout) {
        let (track, role) = (&catalog.tracks[span.track as usize], layout.roles[span.operation as usize]);
        let Some(process) = self.processes.get_mut(track.process as usize).filter(|_| !track.counts_cycles)
        else {
            return;
        };
        if begins_a_replay(span, catalog) {
            process.replays.push((launch_time(span), span.parts.into()));
        }
        match role.class {
            Class::Kernel => {
                let launched = launch_time(span);
                let is_in_graph = span.parts > 1;
                let (end, ns, path) = (span.end, span.duration(), span.path);
                process.kernels.push(Kernel {
                    launched,
                    end,
                    ns,
                    identity: identity(span),
                    path,
                    is_in_graph,
                });
            }
            Class::Range if span.path != NONE && !span.is_unfinished => {
                self.groups.refresh(batch, span.group);
                process.ranges.entry((span.path, span.track)).or_default().push([span.begin, span.end]);
            }
            Class::Call if role.waits(span) => process.waits.push(span.begin),
            _ => return,
        }
        self.events += 1;
    }

    /// The rule of the first process that has steps, among those that do a fair part of the work.
    pub fn rule(&self) -> Option<Rule> {
        let most = self.processes.iter().map(Process::kernel_ns).max()?;
        let mut working =
            self.processes.iter().zip(0..).filter(|(process, _)| process.kernel_ns() >= most / 4);
        working.find_map(|(process, index)| {
            let (rule, closings) = self.by_ranges(process, index).or_else(|| process.by_launches(index))?;
            Some(Rule { warm_up: process.warm_up(rule.begin, &closings), ..rule })
        })
    }

    /// The ranges that repeat throughout most of the work, and the weight of all work.
    fn candidates<'a>(&'a self, process: &'a Process) -> (Vec<Candidate<'a>>, u64) {
        let mut inside = vec![0u64; self.paths.len()];
        for kernel in process.kernels.iter().filter(|kernel| kernel.path != NONE) {
            inside[kernel.path as usize] = inside[kernel.path as usize].saturating_add(kernel.ns);
        }
        let mut depths = vec![0; self.paths.len()];
        let nested = || self.paths.iter().enumerate().filter(|(_, node)| node.parent != NONE);
        nested().for_each(|(path, node)| depths[path] = depths[node.parent as usize] + 1);
        for (path, node) in nested().rev() {
            inside[node.parent as usize] = inside[node.parent as usize].saturating_add(inside[path]);
        }
        let mut launched_before = vec![0u64];
        for kernel in &process.kernels {
            launched_before.push(launched_before[launched_before.len() - 1].saturating_add(kernel.ns));
        }
        let has_kernels = !process.kernels.is_empty();
        let weight_until =
            |time| if has_kernels { launched_before[process.launches_until(time)] } else { time };
        let times = || process.ranges.values().flatten().flatten().copied();
        let all = match has_kernels {
            true => process.kernel_ns(),
            false => times().max().unwrap_or(0) - times().min().unwrap_or(0),
        };
        let repeated = process.ranges.iter().filter(|(_, runs)| {
            runs.len() >= FEWEST_STEPS
                && runs.windows(2).all(|pair| pair[0][1] <= pair[1][0])
                && weight_until(runs[runs.len() - 1][1]) - weight_until(runs[0][0]) >= all / 2
        });
        let candidates = repeated.map(|(&(path, track), runs)| Candidate {
            path,
            track,
            name: self.groups.name(self.paths[path as usize].group),
            depth: depths[path as usize],
            runs,
            weight: if has_kernels {
                inside[path as usize]
            } else {
                sum(runs.iter().map(|run| run[1] - run[0]))
            },
        });
        let mut candidates: Vec<_> = candidates.collect();
        candidates.sort_by_key(|each| (each.depth, Reverse(each.weight), each.path, each.track));
        (candidates, all)
    }

    fn by_ranges(&self, process: &Process, index: u32) -> Option<(Rule, Vec<u64>)> {
        let (candidates, all) = self.candidates(process);
        // Ranges that follow each other equally often, as a forward and a backward pass do, are one step's parts.
        let mut parts = HashMap::<_, Vec<&Candidate>>::default();
        let level = |each: &Candidate| (self.paths[each.path as usize].parent, each.track, each.runs.len());
        candidates.iter().for_each(|each| parts.entry(level(each)).or_default().push(each));
        let weights: HashMap<_, _> =
            parts.iter().map(|(&level, parts)| (level, sum(parts.iter().map(|part| part.weight)))).collect();
        let optimizer = candidates.iter().find(|each| each.name.starts_with(OPTIMIZER));
        let is_called_a_step = |each: &&Candidate| {
            let name = each.name.to_lowercase();
            // An operator, such as `aten::batch_norm`, is named by its library.
            !name.contains("::")
                && !each.name.starts_with(OPTIMIZER)
                && STEP_WORDS.iter().any(|word| name.contains(word))
                && weights[&level(each)] >= all / 4
        };
        let is_the_work = |each: &&Candidate| {
            weights[&level(each)] >= all / 2
                && optimizer.is_none_or(|optimizer| each.runs.len() < optimizer.runs.len())
                && process.launches_evenly(each.runs)
        };
        let named = candidates.iter().find(is_called_a_step);
        let repeated = named.or_else(|| candidates.iter().find(is_the_work));
        let (source, chosen) = repeated
            .map(|each| (StepSource::Range, each))
            .or(optimizer.map(|each| (StepSource::Optimizer, each)))?;
        let parts = &parts[&level(chosen)];
        let last =
            parts.iter().max_by_key(|part| part.runs[0][1]).filter(|_| named.is_none() && repeated.is_some());
        let Candidate { path, track, runs, .. } = **last.unwrap_or(&chosen);
        let begin = parts.iter().map(|part| part.runs[0][0]).min()?;
        let closer = Closer::Range { path, track, group: self.paths[path as usize].group };
        let rule = Rule { source, process: index, closer, every: 1, begin, warm_up: 1 };
        Some((rule, runs.iter().map(|run| run[1]).collect()))
    }
}

impl Process {
    fn kernel_ns(&self) -> u64 {
        sum(self.kernels.iter().map(|kernel| kernel.ns))
    }

    fn launches_until(&self, time: u64) -> usize {
        self.kernels.partition_point(|kernel| kernel.launched <= time)
    }

    /// Whether it mostly launches as much from one run of a range to the next as in the turn before.
    fn launches_evenly(&self, runs: &[[u64; 2]]) -> bool {
        let launched: Vec<_> = runs.iter().map(|run| self.launches_until(run[1])).collect();
        let even = launched.windows(3).filter(|three| three[1] - three[0] == three[2] - three[1]).count();
        4 * even >= 3 * (runs.len() - 2)
    }

    fn by_launches(&self, index: u32) -> Option<(Rule, Vec<u64>)> {
        let in_graphs = sum(self.kernels.iter().filter(|kernel| kernel.is_in_graph).map(|kernel| kernel.ns));
        let by_graphs = (in_graphs >= self.kernel_ns() / 2).then(|| self.by_replays(index));
        // What repeats in one phase of many, as in a suite of benchmarks, is not the program's iteration.
        let is_most_work = |(rule, closings): &(Rule, Vec<u64>)| {
            let first = self.kernels.partition_point(|kernel| kernel.launched < rule.begin);
            let within = &self.kernels[first..self.launches_until(closings[closings.len() - 1])];
            2 * within.len() >= self.kernels.len()
                || sum(within.iter().map(|kernel| kernel.ns)) >= self.kernel_ns() / 2
        };
        by_graphs.flatten().filter(is_most_work).or_else(|| self.by_kernels(index).filter(is_most_work))
    }

    /// Where the host waits tells the turns of a loop apart, even if all its launches look alike.
    fn with_waits(&self, launches: &[(u64, u64)]) -> Vec<u64> {
        let waits_before = |time| self.waits.partition_point(|&wait| wait < time);
        let next = launches.iter().skip(1).map(|&(time, _)| time).chain([u64::MAX]);
        let marked = |(&(time, symbol), next): (&(u64, u64), u64)| {
            symbol << 1 | u64::from(waits_before(next) > waits_before(time))
        };
        launches.iter().zip(next).map(marked).collect()
    }

    /// `launches` are times, each with a symbol for what was launched.
    fn period(&self, launches: &[(u64, u64)]) -> Option<(usize, usize)> {
        period::find(&self.with_waits(launches))
            .or_else(|| period::find(&Vec::from_iter(launches.iter().map(|launch| launch.1))))
    }

    fn by_replays(&self, index: u32) -> Option<(Rule, Vec<u64>)> {
        let (start, length) = self.period(&self.replays).unwrap_or((0, 1));
        // Replays that differ only in their size, as a prompt's does, are steps too.
        let (start, every) = (if length == 1 { 0 } else { start }, length as u32);
        let begin = self.replays.get(start)?.0;
        let rule = Rule {
            source: StepSource::Graph,
            process: index,
            closer: Closer::Replay,
            every,
            begin,
            warm_up: 1,
        };
        with_closings(rule, self.replays[start..].iter())
    }

    fn by_kernels(&self, index: u32) -> Option<(Rule, Vec<u64>)> {
        let kernels: Vec<_> = self.kernels.iter().map(|kernel| (kernel.launched, kernel.identity)).collect();
        let (start, length) = self.period(&kernels)?;
        let identity = kernels[start + length - 1].1;
        let closers = |kernels: &[(u64, u64)]| {
            Vec::from_iter(kernels.iter().copied().filter(|kernel| kernel.1 == identity))
        };
        let every = closers(&kernels[start..start + length]).len() as u32;
        let (closer, begin) = (Closer::Kernel { identity }, kernels[start].0);
        let rule = Rule { source: StepSource::Kernels, process: index, closer, every, begin, warm_up: 1 };
        with_closings(rule, closers(&kernels[start..]).iter())
    }

    /// How many of the steps that close at these times are start-up.
    fn warm_up(&self, begin: u64, closings: &[u64]) -> u64 {
        let (mut end, mut done) = (begin, 0);
        let length = |&closing: &u64| {
            let (begin, launched) = (end, self.launches_until(closing));
            end =
                self.kernels[done..launched].iter().map(|kernel| kernel.end).fold(end.max(closing), u64::max);
            done = launched;
            end - begin
        };
        let lengths: Vec<_> = closings.iter().map(length).collect();
        let mut sorted = lengths.clone();
        sorted.sort_unstable();
        let slow = sorted[sorted.len() / 2].saturating_mul(SLOW_START);
        1 + lengths[1..].iter().take(lengths.len() / 4).take_while(|&&length| length > slow).count() as u64
    }
}

fn with_closings<'a>(rule: Rule, closers: impl Iterator<Item = &'a (u64, u64)>) -> Option<(Rule, Vec<u64>)> {
    let every = rule.every as usize;
    let closings: Vec<_> = closers.skip(every - 1).step_by(every).map(|closer| closer.0).collect();
    (closings.len() >= FEWEST_STEPS).then_some((rule, closings))
}
