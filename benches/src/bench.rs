//! What all groups of rows share: a place to work in, the programs, and the way to compare.

use crate::measure::{Figures, measure};
use crate::report::Report;
use crate::table::{Row, Target};
use e2e::{Cmd, Program, Scratch, checkout};
use std::cell::RefCell;
use std::fs;
use std::path::{Path, PathBuf};

/// The output directory of the latest run.
pub const OUT: &str = "out";

pub struct Bench {
    pub scratch: Scratch,
    pub rows: RefCell<Vec<Row>>,
    pub floor: PathBuf,
    pub ranges: PathBuf,
    is_quick: bool,
}

impl Bench {
    pub fn new(is_quick: bool) -> Self {
        let ranges = program("ranges.c").roctx().build();
        let floor = program("floor.c").shared("libfloor.so").build();
        let bench = Self { scratch: Scratch::new(), rows: RefCell::default(), floor, ranges, is_quick };
        // The first run unpacks the bundled libraries.
        measure(bench.record(&[]).arg("true"));
        bench
    }

    /// How large an input is: as given, or a hundredth in a quick run.
    pub fn size(&self, full: u64) -> u64 {
        if self.is_quick { full.div_ceil(100) } else { full }
    }

    /// Runs the contenders in turn, round after round, so that all meet the same noise, and gives each one's
    /// lowest figures.
    pub fn best_of<const N: usize>(
        &self,
        rounds: usize,
        contenders: [&dyn Fn() -> Figures; N],
    ) -> [Figures; N] {
        let mut best = [(); N].map(|()| Figures::default());
        for _ in 0..if self.is_quick { 1 } else { rounds } {
            best.iter_mut().zip(contenders).for_each(|(best, contender)| best.lower_to(contender()));
        }
        best
    }

    pub fn row(
        &self,
        what: impl Into<String>,
        detail: String,
        result: f64,
        unit: &'static str,
        target: Target,
    ) {
        self.rows.borrow_mut().push(Row { what: what.into(), detail, result, unit, target });
    }

    /// `rocprof-rs run` into a fresh [`OUT`], without an export. The program's words follow.
    pub fn record(&self, options: &[&str]) -> Cmd {
        self.remove(OUT);
        self.scratch.rocprof(["run", "-d", OUT, "-f", "none"]).args(options).arg("--")
    }

    /// Records `ranges.c` into [`OUT`], and checks that all its ranges are there.
    pub fn record_ranges(&self, shape: &str, count: u64, threads: u64) -> Figures {
        let figures =
            measure(self.record(&[]).arg(&self.ranges).args(range_arguments(shape, count, threads)));
        self.expect(OUT, "ranges", (count + 1) * threads);
        figures
    }

    /// The report on a capture, which must have lost nothing.
    pub fn report(&self, directory: &str) -> Report {
        let json = self.scratch.rocprof(["report", directory, "--json"]).succeeds().stdout;
        let report: Report = serde_json::from_str(&json).expect("the report is JSON");
        report.assert_nothing_is_lost();
        report
    }

    /// Checks how many ranges, calls or kernels a capture has.
    pub fn expect(&self, directory: &str, subject: &str, count: u64) {
        assert_eq!(self.report(directory).count(subject), count, "the number of {subject} in the capture");
    }

    pub fn remove(&self, directory: &str) {
        let path = self.scratch.path(directory);
        if path.exists() {
            fs::remove_dir_all(path).expect("the folder is deleted");
        }
    }

    /// The files in a folder and below it.
    pub fn files(&self, directory: impl AsRef<Path>) -> Vec<PathBuf> {
        let entries = fs::read_dir(self.scratch.path(directory)).expect("a folder").flatten();
        let paths = entries.map(|entry| entry.path());
        paths.flat_map(|path| if path.is_dir() { self.files(path) } else { vec![path] }).collect()
    }

    pub fn bytes_in(&self, directory: &str) -> f64 {
        self.files(directory).iter().map(|file| file.metadata().expect("a file").len() as f64).sum()
    }
}

pub fn range_arguments(shape: &str, count: u64, threads: u64) -> [String; 3] {
    [shape.into(), count.to_string(), threads.to_string()]
}

pub fn source(name: &str) -> PathBuf {
    checkout().join("benches/programs").join(name)
}

pub fn program(name: &str) -> Program {
    Program::new(source(name)).flags(["-O2"])
}
