//! Applies a selection's period, devices and regex, and the recording edges, to one event at a time.

use super::Selection;
use super::item::{Decoded, Item, flag};
use super::recording::Recording;
use super::tracks::ordinal_of;
use super::work::{is_kernel, keeps_device_busy};
use super::writer::Writer;
use anyhow::{Result, ensure};
use regex::Regex;
use rocprof_rs_plugin_api::view::{NONE, TrackInfo};
use rocprof_rs_plugin_api::{Shape, TrackRole};
use std::ops::RangeInclusive;

struct TrackRule {
    is_selected: bool,
    counts_cycles: bool,
    process: Option<u32>,
    thread: Option<u64>,
}

pub struct Filter {
    pub period: RangeInclusive<u64>,
    /// The regex, and whether it matches each of the catalog's words.
    regex: Option<(Regex, Vec<bool>)>,
    /// Of the tracks that writers defined. The others are their own threads.
    tracks: Vec<TrackRule>,
    recording: Recording,
    selects_all: bool,
}

impl Filter {
    pub fn new(
        selection: &Selection,
        run_begin: u64,
        words: &[&str],
        tracks: &[TrackInfo],
        recording: Recording,
    ) -> Result<Self> {
        let devices = || tracks.iter().filter(|track| track.role == TrackRole::DEVICE);
        for &wanted in &selection.devices {
            ensure!(
                devices().any(|device| ordinal_of(device) == Some(wanted.into())),
                "the capture has no GPU {wanted}"
            );
        }
        let is_wanted = |device| {
            ordinal_of(device)
                .is_some_and(|ordinal| selection.devices.iter().any(|&wanted| ordinal == u64::from(wanted)))
        };
        let rule = |track: &TrackInfo| TrackRule {
            is_selected: selection.devices.is_empty()
                || track.device == NONE
                || is_wanted(&tracks[track.device as usize]),
            counts_cycles: track.counts_cycles,
            process: Some(track.process).filter(|&process| process != NONE),
            thread: (track.role == TrackRole::THREAD).then_some(track.id),
        };
        let since_begin = |time| run_begin.saturating_add(time);
        let period = selection.from.map_or(0, since_begin)..=selection.to.map_or(u64::MAX, since_begin);
        ensure!(!period.is_empty(), "the selected period ends before it begins");
        let matches =
            |regex: &Regex| (regex.clone(), words.iter().map(|word| regex.is_match(word)).collect());
        Ok(Self {
            selects_all: period == (0..=u64::MAX)
                && selection.devices.is_empty()
                && selection.regex.is_none(),
            period,
            regex: selection.regex.as_ref().map(matches),
            tracks: tracks.iter().map(rule).collect(),
            recording,
        })
    }

    #[inline(always)]
    pub fn admits(&self, writer: &Writer, decoded: &Decoded, item: &Item) -> bool {
        !item.is(flag::HIDDEN)
            && ((self.selects_all && writer.is_program) || self.check(writer, decoded, item))
    }

    fn check(&self, writer: &Writer, decoded: &Decoded, item: &Item) -> bool {
        let rule = self.tracks.get(item.track as usize);
        if rule.is_some_and(|rule| !rule.is_selected) {
            return false;
        }
        let is_observation = matches!(item.shape, Shape::COUNTER | Shape::SAMPLE);
        if !self.counts_cycles(item) {
            // A span that only touches the period has no part in it.
            let (from, to) = (*self.period.start(), *self.period.end());
            let overlaps = item.begin < to && item.end > from;
            let is_within = item.begin == item.end && self.period.contains(&item.begin);
            if !(overlaps || is_within) {
                return false;
            }
            let (process, thread) = rule.map_or((None, None), |rule| (rule.process, rule.thread));
            if is_observation
                && !writer.is_program
                && !self.recording.is_on(writer.session, process, thread, item.begin)
            {
                return false;
            }
        }
        is_observation || self.admits_name(writer, decoded, item)
    }

    fn admits_name(&self, writer: &Writer, decoded: &Decoded, item: &Item) -> bool {
        self.regex.as_ref().is_none_or(|(regex, words)| {
            decoded.name(writer, item).map_or_else(|word| words[word as usize], |text| regex.is_match(&text))
        })
    }

    /// Whether it is a device's work that the regex leaves out, or a kernel that its collector's own filter did.
    pub fn omits_by_name(&self, writer: &Writer, decoded: &Decoded, item: &Item) -> bool {
        match writer.operation(item.operation).kind {
            kind if item.is(flag::HIDDEN) => is_kernel(kind),
            kind => keeps_device_busy(kind) && !self.admits_name(writer, decoded, item),
        }
    }

    /// Whether it selects no less than everything.
    pub fn selects_all(&self) -> bool {
        self.selects_all
    }

    fn counts_cycles(&self, item: &Item) -> bool {
        self.tracks.get(item.track as usize).is_some_and(|rule| rule.counts_cycles)
    }

    /// The part of `begin..end` that is in the period.
    #[inline(always)]
    pub fn cut(&self, item: &Item, begin: u64, end: u64) -> [u64; 2] {
        if self.selects_all || self.counts_cycles(item) {
            return [begin, end];
        }
        [begin, end].map(|time| time.clamp(*self.period.start(), *self.period.end()))
    }
}
