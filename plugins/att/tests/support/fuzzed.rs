//! What must hold for any bytes at all: the body of the fuzz target and of the mutation test.

use std::sync::OnceLock;

use rocprof_rs_plugin_att::code::{Library, Listing};
use rocprof_rs_plugin_att::decode::{self, Generation, Sink, WavePart};
use rocprof_rs_plugin_att::output::Totals;

use super::generator::Gpu;

#[derive(Default)]
struct Checked {
    totals: Totals,
    highest_line: u32,
}

impl Sink for Checked {
    fn wave(&mut self, part: &WavePart) {
        assert!(part.begin >= 0 && part.end.is_none_or(|end| end >= part.begin), "{part:?}");
        assert!(part.timeline.iter().all(|segment| segment.duration >= 0), "{part:?}");
        self.highest_line =
            part.instructions.iter().map(|record| record.line).fold(self.highest_line, u32::max);
        self.totals.wave(part);
    }
}

pub fn decode_anything(bytes: &[u8]) {
    static LIBRARIES: OnceLock<[Library; 3]> = OnceLock::new();
    let libraries = LIBRARIES.get_or_init(|| Gpu::ALL.map(|gpu| super::library(gpu.code_object()).unwrap()));
    let listing = Listing::new(match decode::generation(bytes) {
        Ok(Generation::Gfx9) | Err(_) => &libraries[0],
        Ok(Generation::Gfx11) => &libraries[1],
        Ok(Generation::Gfx12) => &libraries[2],
    });
    let mut checked = Checked::default();
    if let Ok(decoded) =
        decode::decode(bytes, &listing, &mut checked, &mut |offset| assert!(offset <= bytes.len()))
    {
        decoded.kernels.iter().for_each(|&entry| drop(listing.kernel_name(entry)));
    }
    let lines =
        listing.functions().last().map_or(1, |last| last.first_line + last.function.rows.len() as u32);
    assert!(checked.highest_line < lines);
}
