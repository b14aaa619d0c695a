//! How the ranks of a parallel job differ.

use super::devices::{Load, Usage};
use super::layout::Layout;
use super::spans::{SpanTable, Subject};
use serde::Serialize;

/// How far above the other ranks one must be to count as slow. Host times scatter more than device times.
const SLOW_ON_DEVICE: f64 = 0.10;
const SLOW_ON_HOST: f64 = 0.25;
const LEAST_EXCESS_NS: u64 = 100_000;
const LEAST_HOST_EXCESS_NS: u64 = 10_000_000;

/// The comparison of two or more ranks.
#[derive(Clone, Debug, Serialize)]
pub struct Ranks {
    pub each: Vec<Rank>,
    pub figures: Vec<Figure>,
    pub slow: Option<SlowRank>,
}

#[derive(Clone, Debug, Serialize)]
pub struct Rank {
    pub rank: u32,
    /// From its first span to its last.
    pub wall_ns: u64,
    pub blocked_ns: u64,
    #[serde(flatten)]
    pub usage: Usage,
}

/// One field of [`Rank`], across the ranks.
#[derive(Clone, Debug, Serialize)]
pub struct Figure {
    pub name: &'static str,
    #[serde(skip)]
    pub title: &'static str,
    #[serde(skip)]
    pub of_rank: Getter,
    #[serde(flatten)]
    pub spread: Spread,
}

#[derive(Clone, Copy, Debug, Serialize)]
pub struct Spread {
    pub min: u64,
    pub median: u64,
    pub max: u64,
    pub min_rank: u32,
    pub max_rank: u32,
    /// The median without the greatest, and without the least.
    #[serde(skip)]
    others: [u64; 2],
}

/// The rank that the others have to wait for.
#[derive(Clone, Debug, Serialize)]
pub struct SlowRank {
    pub rank: u32,
    pub evidence: Evidence,
    /// The range, if that is the evidence.
    pub range: Option<String>,
    /// Its time by that measure, and the median of the other ranks.
    pub own_ns: u64,
    pub others_ns: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Evidence {
    /// It computes longer than the others.
    Compute,
    /// The others spend longer in communication, where they wait for it.
    Communication,
    /// It spends longer in a range.
    Range,
}

impl Spread {
    /// `values` has one for each of `ranks`.
    pub(super) fn of(values: &[u64], ranks: &[u32]) -> Option<Self> {
        let mut sorted: Vec<_> = values.iter().copied().zip(ranks.iter().copied()).collect();
        sorted.sort_unstable();
        let &[(min, min_rank), .., (max, max_rank)] = &sorted[..] else { return None };
        let median = |part: &[(u64, u32)]| part[(part.len() - 1) / 2].0.midpoint(part[part.len() / 2].0);
        let others = [median(&sorted[..sorted.len() - 1]), median(&sorted[1..])];
        Some(Self { min, median: median(&sorted), max, min_rank, max_rank, others })
    }

    /// How far the greatest is above the median of the others.
    pub fn excess(&self) -> u64 {
        self.max - self.others[0]
    }

    fn greatest(&self, evidence: Evidence, range: Option<String>) -> SlowRank {
        SlowRank { rank: self.max_rank, evidence, range, own_ns: self.max, others_ns: self.others[0] }
    }
}

/// What the sweep adds up for a rank besides its device work.
#[derive(Clone)]
pub struct RankTimes {
    pub begin: u64,
    pub end: u64,
    pub blocked_ns: u64,
    /// How many communication kernels it ran, and how long the first took.
    pub exchanges: u64,
    pub first_exchange_ns: u64,
}

impl Default for RankTimes {
    fn default() -> Self {
        Self { begin: u64::MAX, end: 0, blocked_ns: 0, exchanges: 0, first_exchange_ns: 0 }
    }
}

type Getter = fn(&Rank) -> u64;

const FIGURES: [(&str, &str, Getter); 10] = [
    ("wall_ns", "Wall time", |rank| rank.wall_ns),
    ("compute_ns", "GPU computing", |rank| rank.usage.compute_ns),
    ("exposed_communication_ns", "Communication, not hidden", |rank| rank.usage.exposed_communication_ns),
    ("communication_ns", "Communication, in all", |rank| rank.usage.communication_ns),
    ("blocked_ns", "Host blocked", |rank| rank.blocked_ns),
    ("busy_ns", "GPU busy", |rank| rank.usage.busy_ns),
    ("copy_ns", "Copying", |rank| rank.usage.copy_ns),
    ("kernels", "Kernels", |rank| rank.usage.kernels),
    ("copies", "Copies", |rank| rank.usage.copies),
    ("copy_bytes", "Bytes copied", |rank| rank.usage.copy_bytes),
];

impl Ranks {
    pub(super) fn new(
        layout: &Layout,
        times: &[RankTimes],
        shares: &[Load],
        tables: &[SpanTable],
        has_steps: bool,
    ) -> Option<Self> {
        let mut loads = vec![Vec::new(); layout.ranks.len()];
        layout.shares.iter().zip(shares).for_each(|(&(rank, _), load)| loads[rank as usize].push(load));
        let rank = |((&rank, times), loads): ((&u32, &RankTimes), Vec<&Load>)| Rank {
            rank,
            wall_ns: times.end.saturating_sub(times.begin),
            blocked_ns: times.blocked_ns,
            usage: Load::usage(loads.iter().copied()),
        };
        let each: Vec<_> = layout.ranks.iter().zip(times).zip(loads).map(rank).collect();
        let spread = |get: Getter| Spread::of(&each.iter().map(get).collect::<Vec<_>>(), &layout.ranks);
        let figure = |&(name, title, get)| Some(Figure { name, title, of_rank: get, spread: spread(get)? });
        let figures = FIGURES.iter().map(figure).collect::<Option<_>>()?;
        let (compute, busy) = (spread(|rank| rank.usage.compute_ns)?, spread(|rank| rank.usage.busy_ns)?);
        // The first of many exchanges waits for the rank that started last.
        let later_exchanges = each.iter().zip(times).map(|(rank, times)| {
            let first_ns = if times.exchanges > 2 { times.first_exchange_ns } else { 0 };
            rank.usage.exposed_communication_ns.saturating_sub(first_ns)
        });
        let waiting = Spread::of(&later_exchanges.collect::<Vec<_>>(), &layout.ranks)?;
        // Beside steps, a range that each rank has once is start-up or the end.
        let fewest_runs = if has_steps { each.len() as u64 + 1 } else { 0 };
        let slow =
            slow_on_device(&compute, &waiting, busy.median).or_else(|| slow_on_host(tables, fewest_runs));
        Some(Self { each, figures, slow })
    }
}

fn exceeds(excess: u64, share: f64, of: u64) -> bool {
    of > 0 && excess >= LEAST_EXCESS_NS && excess as f64 >= share * of as f64
}

fn slow_on_device(compute: &Spread, waiting: &Spread, busy_ns: u64) -> Option<SlowRank> {
    let waited_for_ns = waiting.others[1] - waiting.min;
    // A rank without any communication takes no part in it, so nobody waits for it.
    let is_waited_for = waiting.min > 0 && exceeds(waited_for_ns, SLOW_ON_DEVICE, busy_ns);
    let explains_the_wait =
        !is_waited_for || waiting.min_rank == compute.max_rank || 2 * compute.excess() >= waited_for_ns;
    if exceeds(compute.excess(), SLOW_ON_DEVICE, compute.others[0]) && explains_the_wait {
        return Some(compute.greatest(Evidence::Compute, None));
    }
    is_waited_for.then_some(SlowRank {
        rank: waiting.min_rank,
        evidence: Evidence::Communication,
        range: None,
        own_ns: waiting.min,
        others_ns: waiting.others[1],
    })
}

fn slow_on_host(tables: &[SpanTable], fewest_runs: u64) -> Option<SlowRank> {
    let ranges = tables.iter().find(|table| table.subject == Subject::Ranges)?;
    let longest = ranges.rows.iter().filter_map(|row| Some(row.ranks.as_ref()?.max)).max()?;
    let spreads = ranges
        .rows
        .iter()
        .filter(|row| row.durations.count >= fewest_runs)
        .filter_map(|row| Some((row.ranks.as_deref()?, row)));
    let (spread, row) = spreads
        .filter(|(spread, _)| exceeds(spread.excess(), SLOW_ON_HOST, spread.others[0]))
        .max_by_key(|(spread, _)| spread.excess())?;
    let matters =
        spread.excess() >= LEAST_HOST_EXCESS_NS && exceeds(spread.excess(), SLOW_ON_DEVICE, longest);
    matters.then(|| spread.greatest(Evidence::Range, Some(row.name.clone())))
}
