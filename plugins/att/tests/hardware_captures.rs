//! Compares the decoder with what AMD's decoder 0.1.6 gives for captures from real GPUs.
//!
//! The captures are not part of this repository: `ROCPROF_RS_ATT_CORPUS` names their folder.

#[path = "support/recorded.rs"]
#[allow(dead_code)]
mod recorded;

use std::fmt::Debug;
use std::fs::{self, File};
use std::io::BufReader;
use std::path::{Path, PathBuf};

use recorded::{Recorded, Wave};
use rocprof_rs_plugin_att::code::{CodeObject, Library, Listing};
use rocprof_rs_plugin_att::decode::{Decoded, Instruction};
use rocprof_rs_plugin_att::options::{Format, Options};
use rocprof_rs_plugin_att::output;
use rocprof_rs_plugin_att::raw::RawTraces;
use serde::Deserialize;

#[derive(Deserialize)]
struct Manifest {
    arch: String,
    kernel: String,
    decode: String,
    expected: String,
    code_objects: Vec<ManifestObject>,
}

#[derive(Deserialize)]
struct ManifestObject {
    id: u64,
    file: String,
}

/// Code object id, address, ELF address, size, text, hits, latency, stall, idle.
type CodeRow = (u64, u64, u64, u64, String, u64, u64, u64, u64);

#[derive(Deserialize)]
struct Expected {
    code: Vec<CodeRow>,
    streams: Vec<ExpectedStream>,
}

#[derive(Deserialize)]
struct ExpectedStream {
    file: String,
    gfxip: u8,
    occupancy: Vec<[i64; 7]>,
    waves: Vec<ExpectedWave>,
    perf_events: Vec<[i64; 7]>,
    realtime: Vec<[i64; 2]>,
}

#[derive(Deserialize)]
struct ExpectedWave {
    cu: u8,
    simd: u8,
    wave_id: u8,
    contexts: u32,
    begin_time: i64,
    end_time: i64,
    instructions: ExpectedInstructions,
    timeline: ExpectedTimeline,
}

#[derive(Deserialize)]
struct ExpectedInstructions {
    code_row: Vec<i64>,
    category: Vec<u8>,
    time_delta: Vec<i64>,
    duration: Vec<u32>,
    stall: Vec<u32>,
}

#[derive(Deserialize)]
struct ExpectedTimeline {
    state: Vec<u8>,
    duration: Vec<i64>,
}

struct Capture {
    folder: PathBuf,
    manifest: Manifest,
    expected: Expected,
}

fn read_json<T: serde::de::DeserializeOwned>(path: &Path) -> T {
    let file = File::open(path).unwrap_or_else(|error| panic!("{}: {error}", path.display()));
    match path.extension().is_some_and(|extension| extension == "gz") {
        true => serde_json::from_reader(BufReader::new(flate2::read::GzDecoder::new(file))).unwrap(),
        false => serde_json::from_reader(BufReader::new(file)).unwrap(),
    }
}

/// Runs `check` on each capture whose manifest says `decode`, and reports all differences at once.
fn check_all(decode: &str, check: impl Fn(&Capture) -> Result<(), String>) {
    let corpus =
        std::env::var("ROCPROF_RS_ATT_CORPUS").expect("ROCPROF_RS_ATT_CORPUS must name the captures");
    let folders = fs::read_dir(&corpus).unwrap_or_else(|error| panic!("{corpus}: {error}"));
    let (mut checked, mut failures) = (0, Vec::new());
    for folder in folders.map(|entry| entry.unwrap().path()).filter(|path| path.is_dir()) {
        let manifest: Manifest = read_json(&folder.join("manifest.json"));
        if manifest.decode == decode {
            let mut expected: Expected = read_json(&folder.join(&manifest.expected));
            for stream in &mut expected.streams {
                stream.waves.sort_by_key(|wave| (wave.begin_time, wave.simd, wave.wave_id));
            }
            let capture = Capture { folder, manifest, expected };
            failures.extend(check(&capture).err().map(|why| format!("{}: {why}", capture.folder.display())));
            checked += 1;
        }
    }
    assert!(checked > 0, "{corpus} has no capture marked {decode}");
    assert!(failures.is_empty(), "{} of {checked} differ:\n{}", failures.len(), failures.join("\n"));
}

fn same<T: PartialEq + Debug>(
    what: &str,
    ours: impl IntoIterator<Item = T>,
    theirs: impl IntoIterator<Item = T>,
) -> Result<(), String> {
    let (ours, theirs): (Vec<T>, Vec<T>) = (ours.into_iter().collect(), theirs.into_iter().collect());
    match (0..ours.len().max(theirs.len())).find(|&index| ours.get(index) != theirs.get(index)) {
        None => Ok(()),
        Some(index) => Err(format!(
            "{what} {index} is {:?}, not {:?} ({} against {} in all)",
            ours.get(index),
            theirs.get(index),
            ours.len(),
            theirs.len()
        )),
    }
}

impl Capture {
    /// No load address is given: where a stream has no markers, it has to be inferred.
    fn library(&self) -> Library {
        let open = |object: &ManifestObject| {
            (
                object.id,
                CodeObject::open(object.id, &self.folder.join(&object.file), &self.manifest.arch).unwrap(),
            )
        };
        Library { objects: self.manifest.code_objects.iter().map(open).collect(), ..Library::default() }
    }

    /// Checks occupancy, wave times, counters and clocks, then lets `rest` check each stream further.
    fn check_streams(
        &self,
        rest: impl Fn(&Recorded, &Decoded, &ExpectedStream, &Listing) -> Result<(), String>,
    ) -> Result<(), String> {
        let library = self.library();
        let listing = Listing::new(&library);
        for theirs in &self.expected.streams {
            let bytes = fs::read(self.folder.join(&theirs.file)).unwrap();
            let (ours, decoded) = recorded::record(&bytes, &listing).map_err(|error| error.to_string())?;
            check_outline(&ours, &decoded, theirs)
                .and_then(|()| rest(&ours, &decoded, theirs, &listing))
                .and_then(|()| {
                    let names = decoded.kernels.iter().map(|&entry| listing.kernel_name(entry).0);
                    same("kernel name", names, decoded.kernels.iter().map(|_| self.manifest.kernel.clone()))
                })
                .map_err(|why| format!("{}: {why}", theirs.file))?;
        }
        let is_expected =
            |problem: &String| self.manifest.decode == "partial" && problem.contains("disassembler rejects");
        same("problem", listing.problems().into_iter().filter(|problem| !is_expected(problem)), [])
    }

    fn check_waves(&self, ours: &Recorded, theirs: &ExpectedStream, listing: &Listing) -> Result<(), String> {
        let lines = recorded::lines(listing);
        ours.waves.iter().zip(&theirs.waves).try_for_each(|(ours, theirs)| {
            let code = |row: &i64| usize::try_from(*row).ok().map(|row| &self.expected.code[row]);
            // After bytes that LLVM rejects, 0.1.6 stays lost. We pick up again at an indirect jump.
            let comparable =
                |index: usize| self.manifest.decode != "partial" || theirs.instructions.code_row[index] >= 0;
            let address = |(index, record): (usize, &Instruction)| {
                lines[record.line as usize].as_ref().filter(|_| comparable(index)).map(|line| line.0)
            };
            same(
                "instruction",
                ours.instructions.iter().enumerate().map(address),
                theirs.instructions.code_row.iter().map(|row| code(row).map(|row| row.2)),
            )
            .and_then(|()| check_timing(ours, theirs))
            .map_err(|why| format!("wave at {}: {why}", ours.begin))
        })
    }
}

fn check_outline(ours: &Recorded, decoded: &Decoded, theirs: &ExpectedStream) -> Result<(), String> {
    same("generation", [decoded.generation as u8], [theirs.gfxip])?;
    let occupancy = ours.occupancy.iter().map(|event| {
        let (slot, entry) = (event.slot, decoded.kernels[event.kernel as usize]);
        let [cu, simd, slot, start] = [slot.cu, slot.simd, slot.slot, event.start.into()].map(i64::from);
        [event.time, cu, simd, slot, start, entry.code_object as i64, entry.address as i64]
    });
    same("occupancy event", occupancy, theirs.occupancy.iter().copied())?;
    same(
        "wave",
        ours.waves.iter().map(|w| (w.slot.cu, w.slot.simd, w.slot.slot, w.context_switches, w.begin, w.end)),
        theirs.waves.iter().map(|w| (w.cu, w.simd, w.wave_id, w.contexts, w.begin_time, w.end_time)),
    )?;
    let counters = ours.counters.iter().map(|sample| {
        let [a, b, c, d] = sample.values.map(i64::from);
        [sample.time, a, b, c, d, sample.cu.into(), sample.bank.into()]
    });
    same("counter sample", counters, theirs.perf_events.iter().copied())?;
    let realtime = ours.realtime.iter().map(|mark| [mark.shader_clock, mark.realtime_clock as i64]);
    // 0.1.6 averages a mark that the end of the buffer cuts into the one before, whose clock then runs backwards.
    let spoilt = matches!(theirs.realtime[..], [.., before, last] if last[1] < before[1]);
    let sound = if spoilt { theirs.realtime.len() - 1 } else { usize::MAX };
    same("realtime mark", realtime.take(sound), theirs.realtime.iter().copied().take(sound))
}

fn check_timing(ours: &Wave, theirs: &ExpectedWave) -> Result<(), String> {
    let ExpectedInstructions { category, time_delta, duration, stall, .. } = &theirs.instructions;
    let times = time_delta.iter().scan(theirs.begin_time, |time, delta| {
        *time += delta;
        Some(*time)
    });
    same(
        "record",
        ours.instructions
            .iter()
            .map(|record| (record.time, record.category as u8, record.duration, record.stall)),
        times.enumerate().map(|(index, time)| (time, category[index], duration[index], stall[index])),
    )?;
    same(
        "segment",
        ours.timeline.iter().map(|segment| (segment.state as u8, segment.duration)),
        theirs.timeline.state.iter().copied().zip(theirs.timeline.duration.iter().copied()),
    )
}

fn check_sound_capture(capture: &Capture) -> Result<(), String> {
    capture.check_streams(|ours, decoded, theirs, listing| {
        capture.check_waves(ours, theirs, listing)?;
        same("problem", decoded.health.problems(), [])
    })
}

/// Compares the statistics file with the text and totals of every instruction.
fn check_statistics(capture: &Capture) -> Result<(), String> {
    let output = tempfile::tempdir().unwrap();
    let traces = RawTraces::open([capture.folder.as_path()], &Options::default()).unwrap();
    let sources = output::Sources::new(output.path(), &[]).unwrap();
    let (_, problems) = output::write(&traces, &[Format::Csv], &sources, output.path(), &|_, _| ()).unwrap();
    same("problem", problems, [])?;
    let mut csv =
        csv::Reader::from_path(output.path().join("stats_ui_output_agent_1_dispatch_1.csv")).unwrap();
    let rows =
        csv.deserialize().map(|row| -> (u64, u64, String, u64, u64, u64, u64, String) { row.unwrap() });
    let id = capture.manifest.code_objects[0].id;
    same(
        "row",
        rows.skip(1).map(|row| (row.0, row.1, row.2, [row.3, row.4, row.5, row.6])),
        capture.expected.code.iter().map(|row| (id, row.2, row.4.clone(), [row.5, row.6, row.7, row.8])),
    )
}

#[test]
fn full_captures_match_exactly() {
    check_all("full", |capture| check_sound_capture(capture).and_then(|()| check_statistics(capture)));
}

#[test]
fn captures_without_instructions_match_exactly() {
    check_all("occupancy_only", check_sound_capture);
}

#[test]
fn truncated_captures_give_what_is_intact_and_say_so() {
    check_all("truncated", |capture| {
        capture.check_streams(|ours, decoded, theirs, listing| {
            capture.check_waves(ours, theirs, listing)?;
            same(
                "truncation notice",
                decoded.health.problems().iter().map(|text| text.contains("truncated")),
                [true],
            )
        })
    });
}

#[test]
fn partial_captures_match_as_far_as_they_can_be_trusted() {
    check_all("partial", |capture| {
        if capture.manifest.kernel != "custom_wave_sync" {
            return check_sound_capture(capture);
        }
        // 0.1.6 adds a record for a barrier that had one. Here every record must find its instruction.
        capture.check_streams(|ours, decoded, _, listing| {
            let lines = recorded::lines(listing);
            let last_records = ours.waves.iter().filter_map(|wave| wave.instructions.last());
            let endings: Vec<_> =
                last_records.map(|last| lines[last.line as usize].as_ref().map(|line| &line.1[..])).collect();
            same("last instruction", endings.clone(), endings.iter().map(|_| Some("s_endpgm")))?;
            same("count of unplaced records", [decoded.health.unplaced_instructions], [0])?;
            same("problem", decoded.health.problems(), [])
        })
    });
}
