//! The directory that ROCprof Compute Viewer opens, in rocprofv3's format.

use std::collections::{BTreeMap, HashMap};
use std::fs;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::path::{Path, PathBuf};

use anyhow::Result;
use serde::Serialize;
use serde_json::json;

use super::rows::{Appender, Rows};
use super::waitcnt::Effect;
use super::wave_file::WaveFile;
use super::{Sources, Totals, code_file};
use crate::code::Listing;
use crate::decode::{CounterSample, Decoded, Generation, Occupancy, Pc, Realtime, Sink, Slot, WavePart};

pub const FORMAT_VERSION: &str = "3.0.0";

/// By SIMD, slot and number: a wave's file, begin and end.
type WaveIndex = BTreeMap<u8, BTreeMap<u8, BTreeMap<usize, (String, i64, i64)>>>;

/// Writes the files of one shader engine's waves, and keeps the rest for [`finish`].
pub struct EngineFiles<'a> {
    scratch: PathBuf,
    folder: PathBuf,
    engine: u32,
    listing: &'a Listing<'a>,
    /// By line.
    effects: Vec<Effect>,
    open: HashMap<usize, WaveFile>,
    index: WaveIndex,
    /// Packed, because the numbers of kernels are only known at the end.
    occupancy: Appender,
    /// The starts of waves that predate the trace, which go first.
    early_starts: Vec<[u8; PACKED]>,
    counters: Rows,
    realtime: Rows,
    outcome: io::Result<()>,
}

const PACKED: usize = 16;

fn pack(Occupancy { time, slot: Slot { cu, simd, slot }, start, kernel, .. }: Occupancy) -> [u8; PACKED] {
    let small = u32::from_le_bytes([cu, simd, slot, start.into()]);
    (u128::from(time as u64) << 64 | u128::from(kernel) << 32 | u128::from(small)).to_le_bytes()
}

/// A row of `occupancy.json`, given the file's number for each of the stream's kernels.
fn unpack(packed: [u8; PACKED], kernels: &[i64]) -> [i64; 6] {
    let (all, [cu, simd, slot, start, ..]) = (u128::from_le_bytes(packed), packed.map(i64::from));
    [(all >> 64) as i64, cu, simd, slot, start, kernels[(all >> 32) as u32 as usize]]
}

impl<'a> EngineFiles<'a> {
    pub fn new(directory: &Path, folder: &str, engine: u32, listing: &'a Listing<'a>) -> Self {
        Self {
            scratch: directory.to_owned(),
            folder: directory.join(folder),
            engine,
            listing,
            effects: Vec::new(),
            open: HashMap::new(),
            index: WaveIndex::new(),
            occupancy: Appender::for_later(directory),
            early_starts: Vec::new(),
            counters: Rows::for_later(directory),
            realtime: Rows::for_later(directory),
            outcome: Ok(()),
        }
    }

    /// A sink cannot fail, so the first error ends the writing and waits for [`finish`].
    fn attempt(&mut self, write: impl FnOnce(&mut Self) -> io::Result<()>) {
        if self.outcome.is_ok() {
            self.outcome = write(self);
        }
    }

    fn write_wave(&mut self, part: &WavePart) -> io::Result<()> {
        let Slot { simd, slot, .. } = part.slot;
        let mut file = match self.open.remove(&part.slot.index_in_cu()) {
            Some(file) => file,
            None if part.instructions.is_empty() && part.timeline.len() < 3 => return Ok(()),
            None => {
                if self.index.is_empty() {
                    fs::create_dir_all(&self.folder)?;
                }
                let number = self.index.entry(simd).or_default().entry(slot).or_default().len();
                WaveFile::create(&self.folder, &self.scratch, self.engine, part.slot, number)?
            }
        };
        for listed in self.listing.functions_after(self.effects.len() as u32) {
            self.effects.resize(listed.first_line as usize, Effect::None);
            self.effects
                .extend(listed.function.rows.iter().map(|row| Effect::of(&row.text, part.generation)));
        }
        file.append(part, &self.effects)?;
        let Some(end) = part.end else {
            self.open.insert(part.slot.index_in_cu(), file);
            return Ok(());
        };
        let waves = self.index.entry(simd).or_default().entry(slot).or_default();
        waves.insert(file.number, (file.name.clone(), part.begin, end));
        file.finish(part.slot, part.begin, end)
    }
}

impl Sink for EngineFiles<'_> {
    fn wave(&mut self, part: &WavePart) {
        self.attempt(|files| files.write_wave(part));
    }

    fn occupancy(&mut self, event: Occupancy) {
        if event.predates_trace && event.start {
            self.early_starts.push(pack(event));
        } else {
            self.attempt(|files| files.occupancy.write_all(&pack(event)));
        }
    }

    fn counters(&mut self, CounterSample { time, values, cu, bank }: CounterSample) {
        let [a, b, c, d] = values.map(i64::from);
        self.attempt(|files| files.counters.push([time, a, b, c, d, cu.into(), bank.into()]));
    }

    fn realtime(&mut self, mark: Realtime) {
        self.attempt(|files| files.realtime.push([mark.shader_clock, mark.realtime_clock as i64]));
    }
}

/// Writes the files that cover all engines of a dispatch, of which there is at least one.
pub fn finish(
    folder: &Path,
    listing: &Listing,
    totals: &Totals,
    sources: &Sources,
    engines: Vec<(EngineFiles, Decoded)>,
) -> Result<()> {
    fs::create_dir_all(folder)?;
    let generation = engines[0].1.generation;
    let frequency = engines.iter().find_map(|(_, decoded)| decoded.realtime_frequency);
    let mut occupancy = Appender::to(folder.join("occupancy.json"));
    write!(occupancy, r#"{{"version":"{FORMAT_VERSION}""#)?;
    let mut kernels = BTreeMap::from([(Pc::default(), 0)]);
    let (mut waves, mut realtime) = (BTreeMap::new(), Vec::new());
    for (files, decoded) in engines {
        let EngineFiles { engine, index, counters, outcome, early_starts, .. } = files;
        outcome?;
        let number = |&entry| {
            let next = kernels.len() as i64;
            *kernels.entry(entry).or_insert(next)
        };
        let numbers: Vec<_> = decoded.kernels.iter().map(number).collect();
        if !numbers.is_empty() {
            write!(occupancy, r#","{engine}":"#)?;
            let events = early_starts.as_flattened().chain(files.occupancy.into_reader()?);
            occupancy = write_occupancy(Rows::begin(occupancy), events, &numbers)?;
        }
        if counters.count() > 0 {
            write_arrays(
                &folder.join(format!("se{engine}_perfcounter.json")),
                "",
                vec![("data".to_owned(), counters)],
            )?;
        }
        realtime.extend((files.realtime.count() > 0).then(|| (format!("SE{engine}"), files.realtime)));
        waves.extend((!index.is_empty()).then_some((engine, index)));
    }
    let names: BTreeMap<_, _> =
        kernels.iter().map(|(&entry, number)| (number, listing.kernel_name(entry).0)).collect();
    write!(occupancy, r#","dispatches":{}}}"#, json!(names))?;
    occupancy.flush()?;

    if !realtime.is_empty() {
        let metadata = frequency.map(|hertz| format!(r#""metadata":{{"frequency":{hertz}}},"#));
        write_arrays(&folder.join("realtime.json"), &metadata.unwrap_or_default(), realtime)?;
    }
    code_file::write(folder, &listing.functions(), totals, sources)?;
    let filenames = Filenames {
        version: FORMAT_VERSION,
        gfxip: generation as u8,
        gfxv: if generation == Generation::Gfx9 { "vega" } else { "navi" },
        global_begin_time: 0,
        counter_names: [],
        wave_filenames: waves,
    };
    write_json(&folder.join("filenames.json"), &filenames)
}

#[derive(Serialize)]
struct Filenames {
    version: &'static str,
    gfxip: u8,
    gfxv: &'static str,
    global_begin_time: u64,
    /// A stream does not say what its counters are.
    counter_names: [&'static str; 0],
    wave_filenames: BTreeMap<u32, WaveIndex>,
}

fn write_occupancy(mut rows: Rows, events: impl Read, kernels: &[i64]) -> io::Result<Appender> {
    let (mut events, mut packed) = (BufReader::new(events), [0; PACKED]);
    while !events.fill_buf()?.is_empty() {
        events.read_exact(&mut packed)?;
        rows.push(unpack(packed, kernels))?;
    }
    Ok(rows.end())
}

/// Writes an object of `arrays`, after the members in `first`.
fn write_arrays(path: &Path, first: &str, arrays: Vec<(String, Rows)>) -> io::Result<()> {
    let mut file = Appender::to(path.to_owned());
    write!(file, "{{{first}")?;
    for (index, (key, rows)) in arrays.into_iter().enumerate() {
        write!(file, r#"{}"{key}":"#, if index == 0 { "" } else { "," })?;
        rows.copy_to(&mut file)?;
    }
    file.write_all(b"}")?;
    file.flush()
}

pub fn write_json(path: &Path, value: &impl Serialize) -> Result<()> {
    let mut file = Appender::to(path.to_owned());
    serde_json::to_writer(&mut file, value)?;
    Ok(file.flush()?)
}
