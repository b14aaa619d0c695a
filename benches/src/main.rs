//! Times rocprof-rs as its users meet it, beside a floor and other tracers. `scripts/bench` runs this.

mod bench;
mod growth;
mod hip;
mod measure;
mod peers;
mod ranges;
mod reading;
mod report;
mod sampling;
mod start;
mod table;
mod thread_trace;

use bench::Bench;
use std::process::ExitCode;
use std::time::Instant;

type Group = (&'static str, fn(&Bench));

const GROUPS: &[Group] = &[
    ("ranges", ranges::cost),
    ("peers", ranges::peers),
    ("threads", ranges::threads),
    ("paused", ranges::paused),
    ("python", ranges::from_python),
    ("hip-call", hip::call),
    ("hip-launch", hip::launch),
    ("hip-graph", hip::graph_node),
    ("slowest", ranges::slowest),
    ("memory", ranges::memory),
    ("start", start::start),
    ("perfetto", reading::perfetto),
    ("report", reading::report_and_csv),
    ("sampling", sampling::beside_perf),
    ("thread-trace", thread_trace::import),
    ("commands", growth::commands),
    ("ranks", growth::ranks),
    ("range-shapes", growth::range_shapes),
    ("kernel-shapes", growth::kernel_shapes),
];

const USAGE: &str = "\
Usage: scripts/bench [--quick | --write] [GROUP]...

  --quick   Small inputs and a debug build: checks that every event arrives, and prints no table
  --write   Also put the table, which must be whole, into docs/performance.md

Groups of rows:";

fn main() -> ExitCode {
    let mut arguments = pico_args::Arguments::from_env();
    let (is_quick, writes) = (arguments.contains("--quick"), arguments.contains("--write"));
    let chosen = arguments.finish();
    let is_known = |name| GROUPS.iter().any(|group| group.0 == name);
    if !chosen.iter().all(is_known) || (writes && (is_quick || !chosen.is_empty())) {
        eprintln!("{USAGE} {}", GROUPS.iter().map(|group| group.0).collect::<Vec<_>>().join(", "));
        return ExitCode::from(2);
    }

    let bench = Bench::new(is_quick);
    for (name, run) in GROUPS.iter().filter(|group| chosen.is_empty() || chosen.contains(&group.0.into())) {
        eprint!("{name}: ");
        let start = Instant::now();
        run(&bench);
        eprintln!("done in {:.0?}", start.elapsed());
    }
    let table = table::render(&bench.rows.borrow());
    if !is_quick {
        print!("{table}");
    }
    if writes {
        table::replace_in(&e2e::checkout().join("docs/performance.md"), &table);
    }
    ExitCode::SUCCESS
}
