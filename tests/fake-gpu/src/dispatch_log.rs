//! The log that `FAKE_GPU_DISPATCHES` asks for: what really ran, for tests to hold a trace against.

use crate::kernels::Dispatch;
use crate::settings::SETTINGS;
use std::fs::File;
use std::io::Write;

#[derive(Default)]
pub struct DispatchLog(Option<File>);

impl DispatchLog {
    /// A line is written at once and in one piece, so the log is whole however the process ends.
    pub fn add(&mut self, gpu: u32, descriptor_symbol: &str, dispatch: &Dispatch, ns: u64) {
        let Some(prefix) = &SETTINGS.dispatch_log else { return };
        let file = self.0.get_or_insert_with(|| {
            let path = format!("{prefix}.{}", std::process::id());
            let file = File::options().create(true).append(true).open(&path);
            file.unwrap_or_else(|error| panic!("fake-gpu: cannot open {path}: {error}"))
        });
        let symbol = descriptor_symbol.strip_suffix(".kd").unwrap_or(descriptor_symbol);
        let ([x, y, z], [width, height, depth]) = (dispatch.grid, dispatch.workgroup);
        let line = format!("{gpu}\t{symbol}\t{x},{y},{z}\t{width},{height},{depth}\t{ns}\n");
        file.write_all(line.as_bytes()).expect("fake-gpu: cannot write to the log of dispatches");
    }
}
