//! The emulator's log of dispatches, which is the truth to hold a trace against.

use crate::Scratch;
use std::collections::{BTreeMap, HashMap};
use std::fs;
use std::path::Path;
use std::process::Command;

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

    fn from_row(row: &HashMap<String, String>) -> Option<Self> {
        let sizes = |name| {
            let [x, y, z] = ["X", "Y", "Z"].map(|axis| row[&format!("{name}_Size_{axis}")].parse().ok());
            Some([x?, y?, z?])
        };
        let [start, end] = ["Start_Timestamp", "End_Timestamp"].map(|column| row[column].parse::<u64>().ok());
        Some(Self {
            // Agent 0 is the CPU.
            gpu: row["Agent_Id"].strip_prefix("Agent ")?.parse::<u32>().ok()?.checked_sub(1)?,
            symbol: row["Kernel_Name"].clone(),
            grid: sizes("Grid")?,
            workgroup: sizes("Workgroup")?,
            ns: end?.checked_sub(start?)?,
        })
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

    /// The rows of a `kernel_trace.csv`. Their symbols are demangled.
    pub fn traced_kernels(&self, file: impl AsRef<Path>) -> Vec<Dispatch> {
        let text = self.read(file);
        let rows = csv::Reader::from_reader(text.as_bytes()).into_deserialize();
        let kernel =
            |row| Dispatch::from_row(&row).unwrap_or_else(|| panic!("a kernel lacks something: {row:?}"));
        rows.map(|row| kernel(row.expect("valid CSV"))).collect()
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

/// How often a symbol ran with each GPU, grid, workgroup and length.
type Runs = BTreeMap<(u32, [u32; 3], [u32; 3], u64), usize>;

/// Asserts that a trace has the kernels that ran, and no others: GPU, symbol, grid, workgroup and length.
///
/// Demanglers spell template arguments in different ways. So each symbol must have one name to itself, with the
/// same function in it as `c++filt` gives.
#[track_caller]
pub fn assert_same_kernels(traced: &[Dispatch], ran: &[Dispatch]) {
    let (in_trace, in_log) = (by_symbol(traced), by_symbol(ran));
    let lacking = |from: &[(String, Runs)], of: &[(String, Runs)]| {
        of.iter()
            .filter(|symbol| !from.contains(symbol))
            .map(|symbol| format!("{symbol:?}\n"))
            .collect::<String>()
    };
    assert!(
        in_trace == in_log,
        "{} kernels ran, and {} were traced.\nOnly in the log:\n{}Only in the trace:\n{}",
        ran.len(),
        traced.len(),
        lacking(&in_trace, &in_log),
        lacking(&in_log, &in_trace),
    );
}

fn by_symbol(kernels: &[Dispatch]) -> Vec<(String, Runs)> {
    let mut symbols = BTreeMap::<_, Runs>::new();
    for Dispatch { gpu, symbol, grid, workgroup, ns } in kernels {
        // ROCr's conversion from ticks may be off by a nanosecond.
        let ticks = (ns + 5) / 10;
        *symbols.entry(symbol).or_default().entry((*gpu, *grid, *workgroup, ticks * 10)).or_default() += 1;
    }
    let function =
        |name: String| name.trim_start_matches("void ").split(['<', '(']).next().map(str::to_owned);
    let named =
        symbols.into_iter().map(|(symbol, runs)| (function(demangle(symbol)).unwrap_or_default(), runs));
    let mut named: Vec<_> = named.collect();
    named.sort();
    named
}

/// A name that is demangled already stays as it is.
fn demangle(symbol: &str) -> String {
    let output = Command::new("c++filt").arg(symbol).output().expect("c++filt runs");
    String::from_utf8_lossy(&output.stdout).trim_end().to_owned()
}
