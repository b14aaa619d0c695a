//! SQL over a trace, in Perfetto's real trace processor.

use crate::checkout;
use std::path::PathBuf;
use std::process::Command;

/// Most defects do not make Perfetto reject a trace, and some count only with severity "info".
const ERROR_STATISTICS: &str = "select name, idx, value from stats where value > 0 and (severity != 'info' \
    or name glob '*error*' or name glob '*skipped*' or name glob '*invalid*')";
/// Its result separates the others, which may hold empty lines themselves.
const SEPARATOR: (&str, &str) = ("select 'tpq' as next_result", "\nnext_result\ntpq\n\n");

/// The rows of a result, without its header. NULL is an empty string.
pub type Rows = Vec<Vec<String>>;

/// Every query also asserts that the trace has no error statistic.
pub struct Trace(PathBuf);

impl Trace {
    pub fn new(file: impl Into<PathBuf>) -> Self {
        Self(file.into())
    }

    /// Each call loads the trace anew, which takes a fifth of a second or more: ask several things at once.
    #[track_caller]
    pub fn queries<const N: usize>(&self, queries: [&str; N]) -> [Rows; N] {
        crate::toolchain::installed("perfetto");
        let mut tpq = Command::new("node");
        // For a small trace, optimising the trace processor's code takes far longer than running it.
        let is_small = self.0.metadata().is_ok_and(|file| file.len() < 8 << 20);
        tpq.args(is_small.then_some("--liftoff-only")).arg(checkout().join("tests/perfetto/tpq"));
        tpq.arg(&self.0).arg(ERROR_STATISTICS).args(queries.iter().flat_map(|query| [SEPARATOR.0, query]));
        let output = tpq.output().expect("tpq runs; it needs Node.js");
        assert!(output.status.success(), "{}: {}", self.0.display(), String::from_utf8_lossy(&output.stderr));
        let text = String::from_utf8_lossy(&output.stdout);
        let mut results = text.split(SEPARATOR.1).map(parse);
        assert_eq!(results.next(), Some(Rows::new()), "{} has error statistics", self.0.display());
        std::array::from_fn(|_| results.next().expect("a result for each query"))
    }

    #[track_caller]
    pub fn query(&self, query: &str) -> Rows {
        let [rows] = self.queries([query]);
        rows
    }

    /// The single integer that each query gives.
    #[track_caller]
    pub fn counts<const N: usize>(&self, queries: [&str; N]) -> [i64; N] {
        self.queries(queries).map(|rows| match rows.concat().as_slice() {
            [cell] => cell.parse().unwrap_or_else(|_| panic!("{cell:?} is not an integer, in {queries:?}")),
            cells => panic!("{cells:?} is not one value, in {queries:?}"),
        })
    }

    #[track_caller]
    pub fn count(&self, query: &str) -> i64 {
        self.counts([query])[0]
    }
}

fn parse(result: &str) -> Rows {
    let records = csv::Reader::from_reader(result.as_bytes()).into_records();
    records.map(|record| record.expect("valid CSV").iter().map(String::from).collect()).collect()
}
