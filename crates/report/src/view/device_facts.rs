//! Gathers what a capture tells about its devices' work besides the work itself: what has not finished, what has
//! no times, and how the clocks were corrected.

use super::decode::Decoder;
use super::facts::{ClockCorrection, Facts, UnfinishedWork, UntimedWork};
use super::index::Index;
use super::item::{Decoded, flag};
use super::writer::{Writer, target_at};
use foldhash::HashMap;
use rocprof_rs_capture::read::Capture;
use rocprof_rs_plugin_api::view::{NONE, TrackInfo};
use rocprof_rs_plugin_api::{Key, Shape, TrackRole, Value};

/// Tells the writer what to add to the times on its devices' queues, and returns that for each device.
pub fn correct_clocks(capture: &Capture, writer: &mut Writer) -> Vec<ClockCorrection> {
    let tracks = &capture.processes[writer.source].definitions.tracks;
    let mut corrections = Vec::new();
    for (&id, device) in tracks.iter().filter(|(_, track)| track.role == TrackRole::DEVICE) {
        let [offset_ns, drift_ns] =
            [Key::CLOCK_OFFSET, Key::CLOCK_DRIFT].map(|key| match device.fields.iter().get(key) {
                Some(Value::Signed(ns)) => ns,
                value => value.and_then(|ns| ns.as_u64()?.try_into().ok()).unwrap_or(0),
            });
        if (offset_ns, drift_ns) != (0, 0) {
            let queues =
                tracks.iter().filter(|(_, track)| track.role == TrackRole::QUEUE && track.parent.0 == id);
            writer.clock_offsets.extend(queues.map(|(&queue, _)| (queue, offset_ns)));
            let device = writer.tracks.get(&id).map_or(NONE, |targets| target_at(targets, 0));
            corrections.push(ClockCorrection { device, offset_ns, drift_ns });
        }
    }
    corrections
}

impl Facts {
    pub(super) fn add_untimed_work(&mut self, index: &Index, tracks: &[TrackInfo]) {
        for (&(track, operation), &count) in &index.untimed {
            let device = tracks.get(track as usize).map_or(NONE, |track| track.device);
            match self
                .untimed_work
                .iter_mut()
                .find(|work| (work.device, work.operation) == (device, operation))
            {
                Some(work) => work.count = work.count.saturating_add(count),
                None => self.untimed_work.push(UntimedWork { device, operation, count }),
            }
        }
    }

    /// Names the work that was submitted and has no span. The index has only counts, so the chunks from `since`
    /// on, which is no later than the first such launch, are decoded again.
    pub(super) fn add_unfinished_work(
        &mut self,
        capture: &Capture,
        writer: &Writer,
        index: &Index,
        words: &[&str],
        since: u64,
    ) {
        let (mut decoder, mut decoded) = <(Decoder, Decoded)>::default();
        let (mut submitted, mut arrived) = (Vec::new(), HashMap::<_, u32>::default());
        for chunk in index.chunks.iter().filter(|chunk| chunk.times.end >= since) {
            if decoder
                .decode(capture, writer, writer.chunk(capture, chunk), chunk.clock, &mut decoded)
                .is_err()
            {
                continue;
            }
            for item in
                decoded.items.iter().filter(|item| item.is(flag::WORK) && item.shape != Shape::MEASURE)
            {
                let origin = decoded.detail(item).map_or(0, |detail| detail.origin);
                if index.work.missing(origin) > 0 {
                    let name = decoded.name(writer, item).unwrap_or_else(|word| words[word as usize].into());
                    match item.shape {
                        Shape::SUBMISSION => {
                            submitted.push((item.begin, item.track, (origin, name.into_owned())))
                        }
                        _ => *arrived.entry((origin, name.into_owned())).or_default() += 1,
                    }
                }
            }
        }
        submitted.sort_by_key(|&(time, ..)| time);
        let mut rows = HashMap::default();
        for (_, track, work) in submitted {
            match arrived.get_mut(&work) {
                Some(count @ 1..) => *count -= 1,
                _ => {
                    let row = *rows.entry((track, work.1)).or_insert_with_key(|(_, name)| {
                        self.unfinished_work.push(UnfinishedWork { track, name: name.clone(), count: 0 });
                        self.unfinished_work.len() - 1
                    });
                    self.unfinished_work[row].count += 1;
                }
            }
        }
    }

    /// Whether a gap on this device's track need not be idle time.
    #[inline]
    pub fn hides_work_of(&self, device: u32) -> bool {
        self.omits.work || self.untimed_work.iter().any(|work| work.device == device)
    }
}
