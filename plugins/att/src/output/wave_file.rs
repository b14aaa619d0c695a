//! One wave's file in the viewer's directory, written as the wave's parts arrive.

use std::io::{self, Write};
use std::path::Path;

use serde_json::json;

use super::rows::{Appender, Rows};
use super::waitcnt::{Dependencies, Effect};
use crate::decode::{Slot, WavePart};

pub struct WaveFile {
    pub name: String,
    pub number: usize,
    engine: u32,
    instructions: Rows,
    timeline: Rows,
    stitched: usize,
    dependencies: Dependencies,
}

impl WaveFile {
    /// `number` counts the waves of the slot, and `scratch` takes what does not fit in memory.
    pub fn create(folder: &Path, scratch: &Path, engine: u32, slot: Slot, number: usize) -> io::Result<Self> {
        let name = format!("se{engine}_sm{}_sl{}_wv{number}.json", slot.simd, slot.slot);
        let mut file = Appender::to(folder.join(&name));
        file.write_all(br#"{"wave":{"instructions":"#)?;
        let instructions = Rows::begin(file);
        let timeline = Rows::for_later(scratch);
        Ok(Self {
            name,
            number,
            engine,
            instructions,
            timeline,
            stitched: 0,
            dependencies: Dependencies::default(),
        })
    }

    /// `effects` has an entry for each line.
    pub fn append(&mut self, part: &WavePart, effects: &[Effect]) -> io::Result<()> {
        for record in part.instructions {
            let category = record.category as i64;
            self.instructions.push([
                record.time,
                category,
                record.stall.into(),
                record.duration.into(),
                record.line.into(),
            ])?;
            self.stitched += usize::from(record.line != 0);
            if let Some(effect) = effects.get(record.line as usize) {
                self.dependencies.execute(record.line, effect);
            }
        }
        part.timeline
            .iter()
            .try_for_each(|segment| self.timeline.push([segment.state as i64, segment.duration]))
    }

    pub fn finish(self, slot: Slot, begin: i64, end: i64) -> io::Result<()> {
        let pairs = Vec::from_iter(self.dependencies.found);
        let waits = pairs.chunk_by(|a, b| a.0 == b.0);
        let waits: Vec<_> =
            waits.map(|wait| (wait[0].0, Vec::from_iter(wait.iter().map(|pair| [pair.1, 0])))).collect();
        let (count, Slot { cu, simd, slot }) = (self.instructions.count(), slot);
        let (number, engine, stitched) = (self.number, self.engine, self.stitched);

        let mut file = self.instructions.end();
        file.write_all(br#","timeline":"#)?;
        self.timeline.copy_to(&mut file)?;
        write!(file, r#","waitcnt":{},"id":{number},"cu":{cu},"simd":{simd},"slot":{slot},"#, json!(waits))?;
        write!(file, r#""begin":{begin},"end":{end}}},"name":"SE{engine}","duration":{},"#, end - begin)?;
        write!(file, r#""num_insts":{count},"num_stitched":{stitched}}}"#)?;
        file.flush()
    }
}
