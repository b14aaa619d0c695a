//! The emulator's log of dispatches, which is the truth to hold a trace against.

use crate::Scratch;
use std::fs;

/// A kernel that the emulator ran.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Dispatch {
    /// Counted from 0, whichever GPUs the program can see.
    pub gpu: u32,
    /// Mangled, without `.kd`. ROCr's own kernels have none.
    pub symbol: String,
    /// In work-items.
    pub grid: [u32; 3],
    pub workgroup: [u32; 3],
    /// How long it took.
    pub ns: u64,
}

impl Dispatch {
    /// Whether it is one of the kernels with which HIP and ROCr copy, fill and set themselves up.
    pub fn is_internal(&self) -> bool {
        self.symbol.is_empty() || self.symbol.starts_with("__amd_rocclr_")
    }

    fn parse(line: &str) -> Option<Self> {
        let sizes = |text: &str| {
            text.split(',').map(|size| size.parse().ok()).collect::<Option<Vec<_>>>()?.try_into().ok()
        };
        let [gpu, symbol, grid, workgroup, ns] = line.split('\t').collect::<Vec<_>>().try_into().ok()?;
        Some(Self {
            gpu: gpu.parse().ok()?,
            symbol: symbol.into(),
            grid: sizes(grid)?,
            workgroup: sizes(workgroup)?,
            ns: ns.parse().ok()?,
        })
    }
}

impl Scratch {
    /// The programs' own kernels, from commands that ran with `FAKE_GPU_DISPATCHES=prefix`. Those of each process
    /// are in the order in which they started.
    pub fn dispatches(&self, prefix: &str) -> Vec<Dispatch> {
        let mut dispatches = self.dispatches_with_internal(prefix);
        dispatches.retain(|dispatch| !dispatch.is_internal());
        dispatches
    }

    pub fn dispatches_with_internal(&self, prefix: &str) -> Vec<Dispatch> {
        let files = fs::read_dir(self.path("")).expect("the scratch directory").flatten();
        let mut logs: Vec<_> = files.map(|file| file.path()).collect();
        logs.retain(|path| path.extension().is_some() && path.file_stem() == Some(prefix.as_ref()));
        logs.sort();
        let text: String = logs.iter().map(|log| self.read(log)).collect();
        text.lines()
            .map(|line| Dispatch::parse(line).unwrap_or_else(|| panic!("not a dispatch: {line}")))
            .collect()
    }
}
