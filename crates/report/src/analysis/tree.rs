//! The tree of ranges, with the device work that was launched inside each.

use super::distribution::{Budget, Distribution, Durations};
use super::named::Groups;
use rocprof_rs_plugin_api::view::{Batch, Event, NONE, PathNode};
use serde::Serialize;
use std::cmp::Reverse;

const SLOWEST_KEPT: usize = 3;
/// A path in a sentence or a table shows at most this many ranges, the innermost.
const PATH_SHOWN: usize = 16;
/// A range is looked for in so many of those around it, so that deep nesting takes no quadratic time.
const LONGEST_CYCLE: usize = 1024;

/// A range within the ranges around it. Work and waiting include those of the ranges inside.
#[derive(Clone, Debug, Serialize)]
pub struct RangeNode {
    pub name: String,
    pub depth: u32,
    /// The index of the range around it.
    pub parent: Option<u32>,
    pub count: u64,
    /// Time that passed on the threads that were in it.
    pub cpu_ns: u64,
    /// The same, without the ranges inside.
    pub self_ns: u64,
    #[serde(flatten)]
    pub inside: Inside,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub repeated: Option<Box<Repeated>>,
}

/// What was launched or waited for inside a range.
#[derive(Clone, Copy, Debug, Default, Serialize)]
pub struct Inside {
    /// The device time of its kernels, copies and fills, whenever they ran.
    pub gpu_ns: u64,
    pub kernels: u64,
    pub copies: u64,
    /// In calls that wait for a device.
    pub blocked_ns: u64,
}

/// A range that ran more than once.
#[derive(Clone, Debug, Serialize)]
pub struct Repeated {
    /// Its first run; with ranks, the mean of their first runs.
    pub first_ns: u64,
    /// All later runs.
    pub steady: Durations,
    /// The slowest of those.
    pub slowest: Vec<Instance>,
}

#[derive(Clone, Debug, Serialize)]
pub struct Instance {
    /// Its whole name, with its counter.
    pub name: String,
    /// Since the run began.
    pub begin_ns: u64,
    pub duration_ns: u64,
    pub rank: Option<u32>,
}

#[derive(Default)]
struct Later {
    steady: Distribution,
    slowest: Vec<Instance>,
    /// The duration that gets an instance into `slowest`.
    to_reach: u64,
}

#[derive(Default)]
struct Node {
    firsts: u64,
    firsts_ns: u64,
    /// A bit for each rank that has had its first run; empty without ranks.
    has_run: Vec<u64>,
    later: Option<Box<Later>>,
    inside: Inside,
    /// Whether it lies in a range of its own name.
    is_recursive: bool,
}

pub struct Tree {
    run_begin: u64,
    ranks: Vec<u32>,
    paths: Vec<PathNode>,
    nodes: Vec<Node>,
}

impl Node {
    #[inline]
    fn is_first_for(&mut self, rank: u32) -> bool {
        if rank == NONE {
            return self.firsts == 0;
        }
        let (word, bit) = (rank as usize / 64, 1 << (rank % 64));
        self.has_run.resize(self.has_run.len().max(word + 1), 0);
        let is_first = self.has_run[word] & bit == 0;
        self.has_run[word] |= bit;
        is_first
    }
}

impl Tree {
    pub fn new(run_begin: u64, ranks: &[u32]) -> Self {
        Self { run_begin, ranks: ranks.to_vec(), paths: Vec::new(), nodes: Vec::new() }
    }

    pub fn begin(&mut self, batch: &Batch) {
        self.paths.extend(batch.paths.iter().skip(self.paths.len()));
        for path in &self.paths[self.nodes.len()..] {
            let outer = |inner: &PathNode| self.paths.get(inner.parent as usize);
            let mut around = std::iter::successors(outer(path), |inner| outer(inner)).take(LONGEST_CYCLE);
            self.nodes.push(Node {
                is_recursive: around.any(|outer| outer.group == path.group),
                ..Node::default()
            });
        }
    }

    #[inline]
    pub fn is_recursive(&self, path: u32) -> bool {
        self.nodes.get(path as usize).is_some_and(|node| node.is_recursive)
    }

    #[inline]
    pub fn add_range(&mut self, range: &Event, rank: u32, quantiles: &mut Budget) {
        let Some(node) = self.nodes.get_mut(range.path as usize) else { return };
        let duration_ns = range.duration();
        if node.is_first_for(rank) {
            node.firsts += 1;
            node.firsts_ns = node.firsts_ns.saturating_add(duration_ns);
            return;
        }
        let later = node.later.get_or_insert_default();
        later.steady.add(duration_ns, quantiles);
        if duration_ns >= later.to_reach {
            let begin_ns = range.begin.saturating_sub(self.run_begin);
            let rank = self.ranks.get(rank as usize).copied();
            let place = later.slowest.partition_point(|slower| slower.duration_ns >= duration_ns);
            later.slowest.truncate(SLOWEST_KEPT - 1);
            later.slowest.insert(place, Instance { name: range.name.into(), begin_ns, duration_ns, rank });
            later.to_reach =
                later.slowest.get(SLOWEST_KEPT - 1).map_or(0, |last| last.duration_ns.saturating_add(1));
        }
    }

    #[inline]
    pub fn inside(&mut self, path: u32) -> Option<&mut Inside> {
        self.nodes.get_mut(path as usize).map(|node| &mut node.inside)
    }

    /// The nodes, each followed by those inside it, the longest first; the device time of each group; the paths.
    pub fn finish(self, groups: &Groups) -> (Vec<RangeNode>, Vec<u64>, Paths) {
        let mut nodes: Vec<_> = self.nodes.into_iter().map(|node| Some(node.finish())).collect();
        let mut children = vec![Vec::new(); nodes.len()];
        let mut roots = Vec::new();
        for (index, path) in self.paths.iter().enumerate().rev() {
            let (before, rest) = nodes.split_at_mut(index);
            let Some(node) = &rest[0] else { continue };
            if node.count == 0 && node.inside.kernels + node.inside.copies == 0 && children[index].is_empty()
            {
                continue;
            }
            let entry = (Reverse((node.cpu_ns, node.inside.gpu_ns)), index);
            match before.get_mut(path.parent as usize).and_then(Option::as_mut) {
                Some(parent) => {
                    parent.absorb(node);
                    children[path.parent as usize].push(entry);
                }
                None => roots.push(entry),
            }
        }

        // Without recursion, since a program may nest ranges as deeply as it likes.
        let (mut ordered, mut gpu_by_group) = (Vec::new(), vec![0u64; groups.len()]);
        let (mut around, mut times_open) = (Vec::<(u32, usize)>::new(), vec![0u32; groups.len()]);
        roots.sort_unstable();
        let mut pending: Vec<_> = roots.iter().rev().map(|&(_, index)| (index, 0)).collect();
        while let Some((index, depth)) = pending.pop() {
            let Some(node) = nodes[index].take() else { continue };
            around.drain(depth..).for_each(|(_, group)| times_open[group] -= 1);
            let group = self.paths[index].group as usize;
            if times_open[group] == 0 {
                gpu_by_group[group] = gpu_by_group[group].saturating_add(node.inside.gpu_ns);
            }
            times_open[group] += 1;
            let (name, parent) = (groups.name(group as u32).into(), around.last().map(|&(parent, _)| parent));
            around.push((ordered.len() as u32, group));
            ordered.push(RangeNode { name, parent, depth: depth as u32, ..node });
            children[index].sort_unstable();
            pending.extend(children[index].iter().rev().map(|&(_, child)| (child, depth + 1)));
        }
        (ordered, gpu_by_group, Paths(self.paths))
    }
}

impl Node {
    fn finish(self) -> RangeNode {
        let repeated = self.later.map(|later| {
            let first_ns = self.firsts_ns / self.firsts;
            Box::new(Repeated { first_ns, steady: later.steady.finish(), slowest: later.slowest })
        });
        let steady = repeated.as_ref().map(|repeated| repeated.steady).unwrap_or_default();
        let cpu_ns = self.firsts_ns.saturating_add(steady.total_ns);
        let count = self.firsts + steady.count;
        let inside = self.inside;
        RangeNode {
            name: String::new(),
            depth: 0,
            parent: None,
            count,
            cpu_ns,
            self_ns: cpu_ns,
            inside,
            repeated,
        }
    }
}

impl RangeNode {
    fn absorb(&mut self, inner: &Self) {
        self.self_ns = self.self_ns.saturating_sub(inner.cpu_ns);
        self.inside.gpu_ns = self.inside.gpu_ns.saturating_add(inner.inside.gpu_ns);
        self.inside.blocked_ns = self.inside.blocked_ns.saturating_add(inner.inside.blocked_ns);
        self.inside.kernels += inner.inside.kernels;
        self.inside.copies += inner.inside.copies;
    }
}

pub struct Paths(Vec<PathNode>);

impl Paths {
    /// The names of the ranges of `path`, outermost first.
    pub fn names(&self, path: u32, groups: &Groups) -> Vec<String> {
        let node = |path: u32| self.0.get(path as usize);
        let outwards = std::iter::successors(node(path), |inner| node(inner.parent)).take(PATH_SHOWN);
        let mut names: Vec<_> = outwards.map(|node| groups.name(node.group).to_owned()).collect();
        names.reverse();
        names
    }
}
