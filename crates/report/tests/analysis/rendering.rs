use crate::script::Script;
use rocprof_rs_plugin_api::jobs::{Align, ExportReply, OutputFile};
use rocprof_rs_plugin_api::{Kind, Severity, Table};
use rocprof_rs_report::view::UnfinishedThread;
use rocprof_rs_report::{Diff, Report, Screen};
use unicode_width::UnicodeWidthStr;

const HOSTILE: &str = "日本\x1b[2J\r\n\u{9b}\u{202e}";

fn terminal(width: usize, height: usize) -> Screen {
    Screen { size: Some((width, height)), has_colour: false }
}

fn template(index: u64) -> String {
    format!(
        "void deep::inside::launcher<{0}, Functor{index}<float>, {0}>(float*)",
        "Padding<int>, ".repeat(20)
    )
}

/// Has something for every table, and `text` wherever a program or plugin has a say.
fn crowded(text: &str) -> Report {
    let (mut script, rank) = Script::alone();
    for index in 0..30 {
        let at = index * 1000;
        script.range(rank, &format!("{text}{} {index}", index % 12), at..at + 900 + index, |script| {
            script.kernel(rank, &template(index), at + 1, at + 10..at + 100 + index);
            script.copy(rank, 1 << 20, at + 10, at + 200..at + 300);
            script.call(rank, Kind::SYNC, &format!("{text}{index}"), at + 20..at + 310);
        });
    }
    let (ranges, last_call) = (vec![text.into()], Some(text.into()));
    script.facts.unfinished = vec![UnfinishedThread {
        track: rank.thread,
        ranges,
        unlisted_ranges: 0,
        last_call,
        is_in_call: true,
    }];
    let mut report = script.report();
    let files = vec![OutputFile { path: "trace".into(), advice: text.into() }];
    report.add_export("out".as_ref(), ExportReply { files, ..ExportReply::default() });
    report
}

#[test]
fn a_summary_fits_one_screen_and_uses_a_larger_one() {
    let report = crowded("work");
    let heights = [(80, 24), (140, 50)].map(|(width, height)| {
        let summary = report.summary(&terminal(width, height));
        assert!(summary.lines().count() < height, "{summary}");
        assert!(
            ["Kernels", "TOY calls", "Ranges", "Min", "out/trace"].iter().all(|part| summary.contains(part)),
            "{summary}"
        );
        summary.lines().count()
    });
    assert!(heights[1] > 35, "{heights:?}");
}

#[test]
fn no_line_is_wider_than_the_terminal() {
    let report = crowded("日本語");
    for width in (50..200).step_by(7) {
        for text in [report.summary(&terminal(width, 40)), report.full(&terminal(width, 40), 0)] {
            assert!(text.lines().all(|line| line.width() <= width), "at {width}:\n{text}");
        }
    }
    (1..50).for_each(|width| assert!(report.full(&terminal(width, 1), 3).contains("Ker")));
}

#[test]
fn long_names_are_whole_in_a_pipe_and_distinct_on_a_terminal() {
    let report = crowded("work");
    let (piped, narrow) = (report.full(&Screen::PLAIN, 0), report.full(&terminal(80, 24), 0));
    for index in 0..30 {
        assert!(piped.contains(&template(index)));
        let is_its_row =
            |line: &str| line.starts_with("launcher<") && line.contains(&format!("Functor{index}<"));
        assert!(narrow.lines().any(is_its_row), "{index}:\n{narrow}");
    }
}

#[test]
fn a_summary_in_a_log_has_short_names() {
    let summary = crowded("work").summary(&Screen::PLAIN);
    let kernels: Vec<_> = summary.lines().filter(|line| line.starts_with("launcher<")).collect();
    assert!(kernels.len() == 10 && kernels.iter().all(|line| line.width() < 130), "{summary}");
    assert!(kernels[0].contains("Functor29"), "{summary}");
}

#[test]
fn no_text_acts_on_the_terminal() {
    let mut report = crowded(HOSTILE);
    report.run.command = vec![HOSTILE.into()];
    let table = Table {
        title: HOSTILE.into(),
        columns: vec![(HOSTILE.into(), Align::Left)],
        rows: vec![vec![HOSTILE.into(); 2], vec![]],
    };
    let notes = vec![(Severity::Error, HOSTILE.into())];
    report.add_export(HOSTILE.as_ref(), ExportReply { tables: vec![table], notes, files: Vec::new() });
    for screen in [Screen::PLAIN, terminal(100, 60)] {
        for text in [
            report.summary(&screen),
            report.full(&screen, 0),
            Diff::new(&[crowded("work")], std::slice::from_ref(&report)).render(&screen, 0),
        ] {
            assert!(
                text.contains(r"日本\x1b[2J\r\n") && !text.contains(['\x1b', '\r', '\u{9b}', '\u{202e}']),
                "{text}"
            );
        }
    }
}

#[test]
fn a_command_in_a_note_is_not_wrapped() {
    let (mut report, command) = (Script::alone().0.report(), "`rocprof-rs export out --from 0s --to 20s`");
    report.add_note(
        Severity::Warning,
        format!("The trace is too big for a browser; cut it with {command} first."),
    );
    let summary = report.summary(&terminal(60, 24));
    assert!(summary.lines().any(|line| line.trim_start().starts_with(command)), "{summary}");
}

#[test]
fn an_empty_capture_is_explained() {
    assert!(
        Script::alone().0.report().summary(&Screen::PLAIN).contains("warning: Nothing was recorded: no call")
    );
    assert!(!crowded("work").summary(&Screen::PLAIN).contains("Nothing was recorded"));
}

#[test]
fn start_up_frames_are_only_in_the_full_report() {
    let (mut script, rank) = Script::alone();
    script.sample(rank, 0, &["_start", "solve", "multiply"]);
    script.sample(rank, 1, &["_start", "print"]);
    let report = script.report();
    let summary = report.summary(&Screen::PLAIN);
    assert!(summary.contains("solve") && !summary.contains("_start"), "{summary}");
    assert!(report.full(&Screen::PLAIN, 20).contains("_start"));
}

#[test]
fn what_the_capture_lacks_is_said() {
    let (mut script, _) = Script::alone();
    (script.facts.dropped, script.facts.missing_ranks) = (1234, vec![1, 4, 5, 6]);
    let summary = script.report().summary(&Screen::PLAIN);
    assert!(
        ["no events", "warning: 1234 events dropped", "Missing ranks 1, 4-6"]
            .iter()
            .all(|part| summary.contains(part)),
        "{summary}"
    );
}

#[test]
fn a_page_stays_under_five_megabytes() {
    let mut script = Script::default();
    for number in 0..100 {
        let rank = script.rank(Some(number));
        for at in (0..30).map(|index| index * 1000) {
            let name = format!("{}{number}x{at}", "<\"".repeat(700));
            script.range(rank, &name, at..at + 900, |script| {
                script.kernel(rank, &name, at, at + 10..at + 800);
                script.call(rank, Kind::SYNC, &name, at + 20..at + 810);
            });
        }
    }
    let page = script.report().html();
    assert!(page.len() < 5_000_000 && page.contains("Kernels by rank"), "{} bytes", page.len());
}
