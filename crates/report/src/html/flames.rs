//! Flame graphs: of device time by the ranges that launched it, and of sampled stacks.

use super::charts::label;
use crate::analysis::Groups;
use crate::render::shorten::shorten_all;
use foldhash::HashMap;
use rocprof_rs_plugin_api::view::{Batch, Catalog, Event, NONE, PathNode};
use rocprof_rs_plugin_api::{Kind, Shape};
use serde::Serialize;
use std::cmp::Reverse;

/// The widest boxes of a graph are kept, up to so many and so many bytes of names.
const MOST_BOXES: usize = 3000;
const MOST_NAME_BYTES: usize = 300_000;
/// Beyond so many pairs of a range and a kernel, time counts for the range alone.
const MOST_LEAVES: usize = 1 << 18;
const NAME_WIDTH: usize = 100;

#[derive(Clone, Debug, Serialize)]
pub struct Flame {
    title: &'static str,
    /// The index of the box that it lies in, its name, and its nanoseconds. The first is the whole.
    boxes: Vec<(usize, String, u64)>,
}

/// A box comes after the one that it lies in. Its time is its own, at first.
type Tree<'a> = Vec<(usize, &'a str, u64)>;

#[derive(Default)]
pub struct Flames {
    groups: Groups,
    paths: Vec<PathNode>,
    /// By path and group of the work.
    device_ns: HashMap<(u32, u32), u64>,
    sampled_ns: Vec<u64>,
}

impl Flames {
    pub fn begin(&mut self, batch: &Batch) {
        self.groups.begin(batch);
        self.paths.extend(batch.paths.iter().skip(self.paths.len()));
    }

    pub fn add(&mut self, batch: &Batch, event: &Event) {
        match (event.shape, event.kind) {
            (Shape::SPAN, Kind::RANGE) => self.groups.refresh(batch, event.group),
            (Shape::SPAN, Kind::KERNEL | Kind::COMMUNICATION | Kind::COPY | Kind::FILL) => {
                let has_room = self.device_ns.len() < MOST_LEAVES
                    || self.device_ns.contains_key(&(event.path, event.group));
                let ns = self
                    .device_ns
                    .entry((event.path, if has_room { event.group } else { NONE }))
                    .or_default();
                *ns = ns.saturating_add(event.duration());
            }
            (Shape::SAMPLE, _) => {
                let stack = event.stack.0 as usize;
                self.sampled_ns.resize(self.sampled_ns.len().max(stack + 1), 0);
                self.sampled_ns[stack] = self.sampled_ns[stack].saturating_add(event.value as u64);
            }
            _ => {}
        }
    }

    pub fn finish(self, catalog: &Catalog) -> Vec<Flame> {
        let graphs = [("GPU time by range", self.of_device()), ("CPU samples", self.of_samples(catalog))];
        graphs.into_iter().filter_map(|(title, tree)| Some(Flame { title, boxes: widest(tree)? })).collect()
    }

    fn of_device(&self) -> Tree<'_> {
        let place = |path: u32| path.wrapping_add(1) as usize;
        let mut tree = vec![(0, "all", 0)];
        tree.extend(self.paths.iter().map(|node| (place(node.parent), self.groups.name(node.group), 0)));
        let mut leaves: Vec<_> = self.device_ns.iter().collect();
        leaves.sort_unstable();
        for (&(path, group), &ns) in leaves {
            match group {
                NONE => tree[place(path)].2 = ns,
                _ => tree.push((place(path), self.groups.name(group), ns)),
            }
        }
        tree
    }

    /// Frames are apart by their lines, and boxes only by their functions.
    fn of_samples<'a>(&self, catalog: &Catalog<'a>) -> Tree<'a> {
        let (mut tree, mut boxes) = (vec![(0, "all", 0u64)], HashMap::default());
        let mut box_of_frame = vec![0];
        for (frame, &ns) in catalog.frames.iter().zip(&self.sampled_ns).skip(1) {
            let key = (box_of_frame[frame.caller.0 as usize], frame.function.as_str());
            let place = *boxes.entry(key).or_insert_with(|| {
                tree.push((key.0, key.1, 0));
                tree.len() - 1
            });
            tree[place].2 = tree[place].2.saturating_add(ns);
            box_of_frame.push(place);
        }
        tree
    }
}

fn widest(mut tree: Tree) -> Option<Vec<(usize, String, u64)>> {
    for index in (1..tree.len()).rev() {
        let (parent, _, ns) = tree[index];
        tree[parent].2 = tree[parent].2.saturating_add(ns);
    }
    // No box is wider than the one that it lies in, and so none comes before it.
    let mut order: Vec<_> = (0..tree.len()).filter(|&index| tree[index].2 > 0).collect();
    order.sort_by_key(|&index| Reverse(tree[index].2));
    order.truncate(MOST_BOXES);
    let places: HashMap<_, _> = order.iter().copied().zip(0..).collect();
    let names = shorten_all(&Vec::from_iter(order.iter().map(|&index| tree[index].1)), NAME_WIDTH);
    let boxes =
        order.iter().zip(names).map(|(&index, name)| (places[&tree[index].0], label(&name), tree[index].2));
    let mut bytes = 0;
    let fitting = boxes.take_while(|(_, name, _)| {
        // JSON may spell these with up to six bytes.
        bytes += name.len() + 5 * name.matches(['<', '"', '\\']).count();
        bytes <= MOST_NAME_BYTES
    });
    Some(Vec::from_iter(fitting)).filter(|boxes| !boxes.is_empty())
}
