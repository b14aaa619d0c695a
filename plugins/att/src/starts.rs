//! Where each dispatch begins when they are drawn one after another.

use std::collections::BTreeMap;
use std::sync::{Mutex, PoisonError};

use anyhow::Result;
use rocprof_rs_plugin_api as api;

use crate::code::Listing;
use crate::decode::{Occupancy, Sink, WavePart};
use crate::decoding::{Consumer, DecodedStream, decode_all};
use crate::raw::{Dispatch, DispatchKey, RawTraces};

pub struct Starts(BTreeMap<DispatchKey, u64>);

impl Starts {
    pub fn measure(traces: &RawTraces) -> Self {
        let lengths = Lengths::default();
        if traces.dispatches.len() > 1 {
            // A dispatch that cannot be decoded takes no room.
            let _ = decode_all(traces, &lengths, &|done, total| {
                api::progress("Measuring thread traces", done, total)
            });
        }
        let mut cycles = lengths.0.into_inner().unwrap_or_else(PoisonError::into_inner);
        cycles
            .values_mut()
            .fold(0, |start: u64, length| start.saturating_add(std::mem::replace(length, start)));
        Self(cycles)
    }

    pub fn of(&self, dispatch: &Dispatch) -> u64 {
        self.0.get(&dispatch.key()).copied().unwrap_or(0)
    }
}

#[derive(Default)]
struct Lengths(Mutex<BTreeMap<DispatchKey, u64>>);

struct LatestTime(i64);

impl Sink for LatestTime {
    fn wave(&mut self, part: &WavePart) {
        self.0 = self.0.max(part.end.unwrap_or(0));
    }

    fn occupancy(&mut self, event: Occupancy) {
        self.0 = self.0.max(event.time);
    }
}

impl Consumer for Lengths {
    type Sink<'a> = LatestTime;

    fn sink<'a>(&self, _: &Dispatch, _: u32, _: &'a Listing<'a>) -> Result<Self::Sink<'a>> {
        Ok(LatestTime(0))
    }

    fn finish(
        &self,
        dispatch: &Dispatch,
        _: &Listing,
        streams: Vec<DecodedStream<LatestTime>>,
    ) -> Result<()> {
        let length = streams.iter().map(|stream| stream.sink.0 as u64).max().unwrap_or(0);
        self.0.lock().unwrap_or_else(PoisonError::into_inner).insert(dispatch.key(), length);
        Ok(())
    }
}
