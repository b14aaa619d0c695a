//! Decodes all streams of a capture, in parallel.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use anyhow::{Result, bail};
use rayon::prelude::*;

use crate::code::Listing;
use crate::decode::{self, Decoded, Sink};
use crate::mapped;
use crate::raw::{Dispatch, RawTraces, StreamFile, file_name};

/// How many streams' problems are spelt out.
const MOST_PROBLEMS: usize = 12;

/// A stream that could be read, and the sink that took it.
pub struct DecodedStream<S> {
    pub decoded: Decoded,
    pub sink: S,
}

/// Takes the streams of one dispatch after another.
pub trait Consumer: Sync {
    type Sink<'a>: Sink + Send;

    fn sink<'a>(&self, dispatch: &Dispatch, engine: u32, listing: &'a Listing<'a>) -> Result<Self::Sink<'a>>;

    /// Called for each dispatch in which at least one wave ran.
    fn finish(
        &self,
        dispatch: &Dispatch,
        listing: &Listing,
        streams: Vec<DecodedStream<Self::Sink<'_>>>,
    ) -> Result<()>;
}

/// Returns what was wrong with the input, or an error if none of it had a wave.
pub fn decode_all(
    traces: &RawTraces,
    consumer: &impl Consumer,
    progress: &(dyn Fn(u64, u64) + Sync),
) -> Result<Vec<String>> {
    let total: u64 =
        traces.dispatches.iter().flat_map(|dispatch| &dispatch.streams).map(|stream| stream.bytes).sum();
    let done = AtomicU64::new(0);
    let advance = |bytes| progress((done.fetch_add(bytes, Relaxed) + bytes).min(total.max(1) - 1), total);
    let one = |dispatch| decode_dispatch(traces, dispatch, consumer, &advance);
    let all = || traces.dispatches.par_iter().map(one).collect::<Result<Vec<_>>>();
    // The host wants a job's threads to have ended when it returns.
    let outcomes =
        rayon::ThreadPoolBuilder::new().build_scoped(|thread| thread.run(), |pool| pool.install(all));
    progress(total, total);
    let outcomes = outcomes??;

    let has_waves = outcomes.iter().any(|outcome| outcome.has_waves);
    // The gravest first, because only the first few are shown.
    let of_code: BTreeSet<_> = outcomes.iter().flat_map(|outcome| &outcome.code_problems).collect();
    let of_streams = outcomes.iter().flat_map(|outcome| &outcome.stream_problems);
    let remarks = outcomes.iter().filter_map(|outcome| outcome.remark.as_ref());
    let mut problems: Vec<_> =
        traces.problems.iter().chain(of_code).chain(of_streams).chain(remarks).cloned().collect();
    if problems.len() > MOST_PROBLEMS {
        let rest = problems.drain(MOST_PROBLEMS - 1..).count();
        problems.push(format!("the thread traces have {rest} more problems"));
    }
    if !has_waves {
        bail!("the thread traces hold nothing to show: {}", problems.join("; "));
    }
    Ok(problems)
}

struct Outcome {
    has_waves: bool,
    code_problems: Vec<String>,
    stream_problems: Vec<String>,
    remark: Option<String>,
}

fn decode_dispatch<C: Consumer>(
    traces: &RawTraces,
    dispatch: &Dispatch,
    consumer: &C,
    advance: &(dyn Fn(u64) + Sync),
) -> Result<Outcome> {
    let listing = Listing::new(&traces.libraries[dispatch.process]);
    let one = |file: &StreamFile| {
        let mut sink = consumer.sink(dispatch, file.engine, &listing)?;
        let decoded = decode_file(file, &listing, &mut sink, advance);
        Ok(decoded.map(|decoded| DecodedStream { decoded, sink }))
    };
    let results = dispatch.streams.par_iter().map(one).collect::<Result<Vec<_>>>()?;

    let (mut streams, mut problems) = (Vec::new(), Vec::new());
    for (file, result) in dispatch.streams.iter().zip(results) {
        let found = match &result {
            Ok(stream) => stream.decoded.health.problems(),
            Err(error) => vec![format!("{error:#}")],
        };
        problems.extend(found.iter().map(|problem| format!("{}: {problem}", file_name(&file.path))));
        streams.extend(result.ok());
    }
    let count =
        |of: fn(&decode::Health) -> u64| streams.iter().map(|stream| of(&stream.decoded.health)).sum::<u64>();
    let has_waves = count(|health| health.waves) > 0;
    let (instructions, unplaced) =
        (count(|health| health.instructions), count(|health| health.unplaced_instructions));
    let label = dispatch.label();
    let remark = if !has_waves && !streams.is_empty() {
        Some(format!(
            "{label}: no wave started in the trace; it was cut short, or the kernel ran on other shader engines \
             (see --att-shader-engine-mask)"
        ))
    } else if has_waves && instructions == 0 {
        Some(format!(
            "{label}: only occupancy was traced, because no wave ran on the traced compute unit and SIMD \
             (see --att-target-cu and --att-simd-select)"
        ))
    } else if unplaced > 0 {
        Some(format!(
            "{label}: {unplaced} of {instructions} instructions have times but no place in the code"
        ))
    } else {
        None
    };
    if has_waves {
        consumer.finish(dispatch, &listing, streams)?;
    }
    Ok(Outcome { has_waves, code_problems: listing.problems(), stream_problems: problems, remark })
}

fn decode_file(
    file: &StreamFile,
    listing: &Listing,
    sink: &mut impl Sink,
    advance: &dyn Fn(u64),
) -> Result<Decoded> {
    let bytes = mapped::map(&file.path)?;
    let mut reported = 0;
    let mut progress = |offset: usize| {
        mapped::release(&bytes, offset);
        advance((offset - std::mem::replace(&mut reported, offset)) as u64);
    };
    let decoded = decode::decode(&bytes, listing, sink, &mut progress);
    progress(bytes.len());
    decoded
}
