//! Samples and ranges share one timeline, whichever processes have a clock of their own.

use super::*;
use e2e::rocprof_rs;

in_all_modes!(around_the_launcher, around_the_program);

const TWO_DAYS_AHEAD: [&str; 6] = ["unshare", "--map-root-user", "--time", "--fork", "--boottime", "172800"];

fn check(mode: Mode, scratch: &Scratch, command: Cmd) {
    let began = std::time::Instant::now();
    command.arg(source("timed").roctx().build()).succeeds();
    let (elapsed, report) = (began.elapsed().as_nanos() as u64, Report::of(scratch));
    let wall = report.0["wall_ns"].as_u64().unwrap();
    assert!((200_000_000..elapsed).contains(&wall), "{wall} ns of {elapsed}");

    let json = scratch.rocprof(["report", "out", "--json", "--range", "work"]).succeeds().stdout;
    let in_range = Report(serde_json::from_str(&json).unwrap());
    assert_eq!((in_range.work(), in_range.milliseconds_in("outside")), (1, 0));
    assert_eq!(in_range.milliseconds_in("inside"), report.milliseconds_in("inside"));
    assert_eq!(report.milliseconds_in("inside") > 0, mode != Mode::Plain);
}

fn around_the_launcher(mode: Mode) {
    let scratch = Scratch::new();
    let command = scratch.command(TWO_DAYS_AHEAD[0]).args(&TWO_DAYS_AHEAD[1..]).arg(rocprof_rs());
    check(mode, &scratch, command.args(run_arguments(mode)));
}

fn around_the_program(mode: Mode) {
    let scratch = Scratch::new();
    check(mode, &scratch, run(&scratch, mode).args(TWO_DAYS_AHEAD));
}
