//! How fast a capture becomes a trace, a report or CSV files. Every figure is of the whole command.

use crate::bench::{Bench, OUT};
use crate::hip;
use crate::measure::{Figures, measure};
use crate::ranges::{COST, floor};
use crate::table::Target::{AtLeast, AtMost};
use crate::table::{amount, megabytes, time};
use std::fs::File;
use std::io::{BufRead, BufReader};

pub const EXPORTS: &str = "exports";

/// Exports [`OUT`] into a fresh [`EXPORTS`], without a summary.
pub fn export(bench: &Bench, format: &str) -> Figures {
    export_with(bench, &["-f", format, "--quiet"])
}

fn export_with(bench: &Bench, options: &[&str]) -> Figures {
    bench.remove(EXPORTS);
    measure(bench.scratch.rocprof(["export", OUT, "-d", EXPORTS]).args(options))
}

pub fn perfetto(bench: &Bench) {
    let count = bench.size(10_000_000);
    bench.record_ranges("repeated", count, 1);
    let [floor, with_summary, alone] =
        bench.best_of(5, [&|| floor(bench), &|| export_with(bench, &[]), &|| export(bench, "pftrace")]);
    for (what, figures) in [("Perfetto export", &alone), ("Perfetto export and the summary", &with_summary)] {
        let cost = figures["cpu_ns"] / count as f64;
        bench.row(what, format!("{} a range", time(cost)), cost / floor[COST], " floors", AtMost(4.0));
    }
    let size = bench.bytes_in(EXPORTS);
    bench.row("Perfetto export, size", megabytes(size), size / count as f64, " bytes a range", AtMost(32.0));

    bench.record_ranges("repeated", 10 * count, 1);
    for (count, figures) in [(count, with_summary), (10 * count, export_with(bench, &[]))] {
        let what = format!("Perfetto export, memory at {} ranges", amount(count));
        let detail = format!("done in {}", time(figures["wall_ns"]));
        bench.row(what, detail, figures["memory_bytes"] / 1e6, " MB", AtMost(256.0));
    }
    [OUT, EXPORTS].into_iter().for_each(|directory| bench.remove(directory));
}

pub fn report_and_csv(bench: &Bench) {
    let ranges = || drop(bench.record_ranges("repeated", bench.size(10_000_000), 1));
    let launches = || hip::record_launches(bench, bench.size(500_000));
    for (content, record) in [("ranges", &ranges as &dyn Fn()), ("HIP calls and kernels", &launches)] {
        record();
        let counts = bench.report(OUT);
        let (events, spans) = (counts.events, counts.spans());
        let [report, csv] =
            bench.best_of(3, [&|| measure(bench.scratch.rocprof(["report", OUT])), &|| export(bench, "csv")]);
        assert_eq!(trace_rows(bench), spans, "the number of rows");
        for (what, figures, count, least) in
            [("Report", report, events, 30.0), ("CSV export", csv, spans, 5.0)]
        {
            let detail = format!("{} of CPU for {:.1} million", time(figures["cpu_ns"]), count as f64 / 1e6);
            let rate = count as f64 / figures["cpu_ns"] * 1e3;
            bench.row(format!("{what}, {content}"), detail, rate, " million a second", AtLeast(least));
        }
    }
}

fn trace_rows(bench: &Bench) -> u64 {
    let traces =
        bench.files(EXPORTS).into_iter().filter(|file| file.to_string_lossy().ends_with("_trace.csv"));
    let rows_in = |path| {
        let mut file = BufReader::with_capacity(1 << 16, File::open(path).expect("a CSV file"));
        let lines = std::iter::repeat_with(move || file.skip_until(b'\n').expect("a line"));
        lines.take_while(|&length| length > 0).count() as u64 - 1
    };
    traces.map(rows_in).sum()
}
