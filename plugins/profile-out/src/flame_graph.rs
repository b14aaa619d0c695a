//! Flame graphs, as SVG files that can be zoomed and searched.

use crate::folded::NameTree;
use crate::profile::{Profile, Subject};
use inferno::flamegraph::color::{BasicPalette, Palette};
use inferno::flamegraph::{self, Direction, Options, TextTruncateDirection};
use std::io::{self, Write};

/// Frames narrower than one part in this many are left out, which bounds the file's size.
const FINEST_PART: u64 = 10_000;

pub fn write(profile: &Profile, out: &mut dyn Write) -> io::Result<()> {
    let tree = NameTree::of(profile);
    let mut lines = Vec::new();
    tree.write(tree.total() / FINEST_PART, "\u{2423}", &mut lines)?;

    let (title, palette) = match profile.subject {
        Subject::Cpu => ("CPU time by call stack", BasicPalette::Hot),
        Subject::Gpu => ("GPU time by range and kernel", BasicPalette::Aqua),
    };
    let mut options = Options::default();
    (options.title, options.colors) = (title.into(), Palette::Basic(palette));
    (options.count_name, options.factor) = match tree.total() {
        ..10_000_000 => ("ns".into(), 1.0),
        _ => ("µs".into(), 1e-3),
    };
    options.name_type = String::new();
    options.min_width = 100.0 / FINEST_PART as f64;
    // A few deep stacks would otherwise push all else below the first screen.
    options.direction = Direction::Inverted;
    options.deterministic = true;
    options.text_truncate_direction = TextTruncateDirection::Right;
    flamegraph::from_lines(&mut options, String::from_utf8_lossy(&lines).lines(), out)
}
