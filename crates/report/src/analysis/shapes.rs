//! The runs of one kernel, by the grid and block that it was launched with.

use super::Budgets;
use super::distribution::{Distribution, Durations, Lengths};
use super::occupancy::Occupancy;
use rocprof_rs_plugin_api::Key;
use rocprof_rs_plugin_api::view::{Catalog, Event};
use serde::Serialize;
use std::fmt;

/// A kernel whose grid follows its input has too many shapes to list. Further ones count only for its name.
const MOST_SHAPES: usize = 64;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct LaunchShape {
    /// In blocks.
    pub grid: [u32; 3],
    /// In threads.
    pub block: [u32; 3],
}

impl LaunchShape {
    #[inline]
    fn of(kernel: &Event) -> Option<Self> {
        let mut sizes = [0; 6];
        let of_launch = kernel.launch.map_or(&[][..], |launch| launch.fields.as_slice());
        for field in of_launch.iter().chain(kernel.fields.iter()) {
            // The keys of the grid and of the block follow each other.
            if let Some(size) = sizes.get_mut(field.key.0.wrapping_sub(Key::GRID_X.0) as usize) {
                *size = field.value.as_u64().unwrap_or(0) as u32;
            }
        }
        let [x, y, z, block @ ..] = sizes.map(|size| size.max(1));
        (sizes[0] > 0).then_some(Self { grid: [x, y, z], block })
    }

    /// The grid and the block, as `64x8`.
    pub fn as_text(&self) -> [String; 2] {
        [self.grid, self.block].map(|sizes| {
            let used = sizes.iter().rposition(|&size| size != 1).unwrap_or(0);
            sizes[..=used].iter().map(u32::to_string).collect::<Vec<_>>().join("x")
        })
    }
}

impl fmt::Display for LaunchShape {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let [grid, block] = self.as_text();
        write!(out, "grid {grid}, block {block}")
    }
}

#[derive(Clone, Debug, Serialize)]
pub struct ShapeRow {
    #[serde(flatten)]
    pub shape: LaunchShape,
    #[serde(flatten)]
    pub durations: Durations,
    /// In theory, with the resources of its first launch.
    pub occupancy: Option<Occupancy>,
    /// Empty if the kernel has no other runs.
    #[serde(skip)]
    pub lengths: Lengths,
}

struct Tally {
    shape: LaunchShape,
    occupancy: Option<Occupancy>,
    /// `None` while the kernel has no other runs, so that its own distribution serves.
    distribution: Option<Distribution>,
}

#[derive(Default)]
pub struct Shapes(Vec<Tally>);

impl Shapes {
    /// `earlier` has the kernel's runs before this one.
    #[inline]
    pub fn add(&mut self, kernel: &Event, earlier: &Distribution, catalog: &Catalog, budgets: &mut Budgets) {
        let shape = LaunchShape::of(kernel);
        if let [only @ Tally { distribution: None, .. }] = &mut self.0[..] {
            if Some(only.shape) == shape {
                return;
            }
            only.distribution = Some(earlier.copy(&mut budgets.quantiles));
        }
        let Some(shape) = shape else { return };
        let place = self.0.iter().position(|tally| tally.shape == shape).unwrap_or(self.0.len());
        if place == self.0.len() && place < MOST_SHAPES && budgets.names.take(size_of::<Tally>()) {
            let occupancy = Occupancy::of(kernel, shape.block, catalog);
            self.0.push(Tally {
                shape,
                occupancy,
                distribution: (earlier.count() > 0).then(Distribution::default),
            });
        }
        if let Some(Tally { distribution: Some(distribution), .. }) = self.0.get_mut(place) {
            distribution.add(kernel.duration(), &mut budgets.quantiles);
        }
    }

    /// The greatest total first. `all` are the kernel's own figures.
    pub fn finish(self, all: Durations) -> Vec<ShapeRow> {
        let row = |Tally { shape, occupancy, distribution }| match distribution {
            Some(runs) => ShapeRow { shape, occupancy, lengths: runs.lengths(), durations: runs.finish() },
            None => ShapeRow { shape, occupancy, lengths: Lengths::default(), durations: all },
        };
        let mut rows: Vec<_> = self.0.into_iter().map(row).collect();
        rows.sort_by_key(|row| (std::cmp::Reverse(row.durations.total_ns), row.shape));
        rows
    }
}
