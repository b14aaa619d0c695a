//! The component model, through a plugin that is built on `plugin-api` alone.

use e2e::{Cmd, Hip, Program, Scratch, cdylib};

fn probe(scratch: &Scratch, scene: &str, flags: &[&str]) -> Cmd {
    let command = scratch.rocprof(["run", "-d", "out", "--set", &format!("plugins.probe.scene={scene}")]);
    command.args(flags).env("ROCPROF_RS_PLUGIN_PATH", cdylib("probe")).arg("--")
}

fn ranges(scratch: &Scratch, scene: &str, arguments: &[&str]) -> Cmd {
    probe(scratch, scene, &[]).arg(Program::new("roctx_calls.c").roctx().build()).args(arguments)
}

/// The probe's log, one line after another, as far as `is_wanted`.
fn log(scratch: &Scratch, is_wanted: impl Fn(&str) -> bool) -> Vec<String> {
    scratch.read("probe.log").lines().filter(|line| is_wanted(line)).map(str::to_owned).collect()
}

fn play(scene: &str, is_wanted: impl Fn(&str) -> bool) -> (Vec<String>, Scratch, e2e::Output) {
    let scratch = Scratch::new();
    let output = ranges(&scratch, scene, &[]).succeeds();
    (log(&scratch, is_wanted), scratch, output)
}

fn slices(scratch: &Scratch) -> i64 {
    scratch.trace("out").count("select count(*) from slice where category = 'roctx'")
}

#[test]
fn steps_come_in_order_and_a_deferred_component_may_never_be_set_up() {
    let steps = ["setup", "start", "flush", "stop", "shutdown", "global_finalize"]
        .map(|step| format!("early {step}"));
    let (log, ..) = play("nothing", |_| true);
    assert_eq!(log[..2], ["early preinit", "late preinit"]);
    assert_eq!(log[2..], steps);
}

#[test]
fn hooks_run_in_order_and_change_from_inside() {
    let expected = [
        "removed: [true, true, false], unknown component: false",
        "late preinit",
        "late is set up: false",
        "late setup",
        "first hook: 0x7ab1e true",
        "second twin",
        "setup namesake",
        "set_up: true true",
        "late start",
        "late flush",
        "late stop",
        "shutdown hook",
        "shutdown hook added inside a hook",
        "late shutdown",
        "late global_finalize",
    ];
    assert_eq!(play("hooks", |line| !line.starts_with("early")).0, expected);
}

#[test]
fn starts_are_counted_and_an_unmatched_stop_is_ignored() {
    let (log, ..) = play("counted", |line| line.starts_with("asking") || line.starts_with("late"));
    let expected = [
        "late setup",
        "asking to stop",
        "asking to start",
        "late start",
        "asking to start",
        "asking to stop",
        "asking to stop",
        "late flush",
        "late stop",
        "late start",
    ];
    assert_eq!(log[1..=expected.len()], expected);
}

#[test]
fn a_failed_setup_says_why_and_an_absent_backend_says_nothing() {
    for (scene, is_told) in [("failed setup", true), ("absent", false)] {
        let (log, scratch, output) = play(scene, |line| line.starts_with("early"));
        assert_eq!(log, ["early preinit", "early setup"]);
        assert_eq!(output.stderr.contains("widget"), is_told, "{output}");
        assert_eq!(slices(&scratch), 5);
    }
}

#[test]
fn a_panic_switches_off_that_plugin_alone() {
    let (log, scratch, output) = play("panic in a callback", |_| true);
    assert_eq!(log.last().unwrap(), "early start");
    assert!(output.stderr.contains("panicked, and was switched off: the probe broke"), "{output}");
    assert_eq!((output.stderr.matches("the probe broke").count(), slices(&scratch)), (1, 5));
}

#[test]
fn exit_inside_a_callback_shuts_down_without_a_flush() {
    let scratch = Scratch::new();
    assert_eq!(ranges(&scratch, "exit in a callback", &[]).run().status.code(), Some(3));
    assert_eq!(
        log(&scratch, |_| true)[3..],
        ["early start", "early stop", "early shutdown", "early global_finalize"]
    );
}

#[test]
fn a_guard_holds_off_a_flush() {
    let (log, ..) = play("guard", |line| line.contains("flush"));
    assert_eq!(log[..3], ["flush under a guard: false", "late flush", "flush without: true"]);
}

#[test]
fn the_child_of_a_fork_is_told() {
    let scratch = Scratch::new();
    ranges(&scratch, "nothing", &["fork"]).succeeds();
    assert_eq!(log(&scratch, |line| line.contains("forked")), ["early forked"]);
    let query = "select name, dur >= 0 from slice order by ts";
    assert_eq!(scratch.trace("out").query(query), [["across the fork", "1"], ["child", "1"]]);
}

#[test]
fn filters_select_per_domain_and_bad_requests_change_nothing() {
    let (log, scratch, _) = play("filters", |line| line.contains("other"));
    let expected = [
        "remove: Ok(()) false [false, false, false]",
        "bad domain: Err(DomainNotFound) false [false, false, false]",
        "bad operation: Err(OperationNotFound) false [false, false, false]",
        "add: Ok(()) true [true, true, false]",
        "remove: Ok(()) false [false, false, false]",
        "operation alone: Ok(()) false [false, false, false]",
        "add: Ok(()) true [false, true, false]",
    ];
    let expected =
        ["Buffer", "Callback"].map(|filter| expected.map(|line| format!("{filter} {line} other true")));
    assert_eq!(log, expected.concat());
    let query = "select name from slice where category glob 'probe*' order by ts";
    assert_eq!(scratch.trace("out").query(query), [["op1400"], ["declared"]]);
}

#[test]
fn a_subscriber_is_called_even_for_what_is_not_recorded() {
    let scratch = Scratch::new();
    let program = Program::new("roctx_calls.c").roctx().build();
    probe(&scratch, "subscriber", &["--set", "domains.roctx=false"]).arg(program).succeeds();
    let calls = log(&scratch, |line| line.contains("roctx"));
    let expected = ["Enter outer", "Enter inner", "Enter worker", "Exit", "Exit", "Exit"];
    assert_eq!(calls.iter().map(|call| call.replace(" roctxRangePush", "")).collect::<Vec<_>>(), expected);
    assert_eq!(slices(&scratch), 0);
}

#[test]
fn a_plugin_hooks_and_subscribes_to_hip() {
    let scratch = Scratch::new();
    probe(&scratch, "hip", &[]).arg(Program::new("counts.hip").build()).arg("1").gpu(Hip::V6).succeeds();
    let seen = log(&scratch, |line| line.contains("roctracer") || line.contains("hip"));
    assert_eq!(seen, ["roctracer has its table: true", "Enter hipMemset", "Exit hipMemset"]);
}

#[test]
fn subscribers_and_filters_change_while_threads_emit() {
    let scratch = Scratch::new();
    ranges(&scratch, "churn", &["threads", "30000"]).succeeds();
    assert_eq!(log(&scratch, |line| line.contains("calls")), ["steady calls: 180000"]);
    assert_eq!(slices(&scratch), 90_000);
}

#[test]
fn trackers_merge_over_threads_and_processes() {
    let scratch = Scratch::new();
    // The shell and the program that it becomes each add 2, 4 and 9.
    let output = probe(&scratch, "trackers", &[]).args(["sh", "-c", "exec /bin/true"]).succeeds();
    assert!(
        output.stderr.contains("probe_data") && output.stderr.contains("queue depth/waiting"),
        "{output}"
    );
    let report: serde_json::Value =
        serde_json::from_str(&scratch.rocprof(["report", "out", "--json"]).succeeds().stdout).unwrap();
    let tracker = &report["trackers"][0];
    let row = tracker["rows"].as_array().unwrap().iter().find(|row| row["name"] == "queue depth").unwrap();
    assert_eq!((&tracker["label"], &row["unit"]), (&"probe_data".into(), &"items".into()));
    assert_eq!(
        ["count", "sum", "min", "max", "mean"].map(|key| row[key].as_f64().unwrap()),
        [6.0, 30.0, 2.0, 9.0, 5.0]
    );
    assert!((row["stddev"].as_f64().unwrap() - 10.4f64.sqrt()).abs() < 1e-9);
}

#[test]
fn diagnostics_reach_stderr_only_when_asked_for() {
    for (level, is_shown) in [("", false), ("warn", false), ("info", true)] {
        let scratch = Scratch::new();
        let output = ranges(&scratch, "diagnostics", &[]).env("ROCPROF_RS_LOG", level).succeeds();
        assert_eq!(output.stderr.contains("probing answer=42"), is_shown, "{output}");
    }
}

/// The stages in order, with repeats of a stage counted once.
fn stages(scene: &str, windows: &[&str]) -> Vec<String> {
    let scratch = Scratch::new();
    probe(&scratch, scene, windows).args(["sleep", "2.5"]).succeeds();
    let mut stages = log(&scratch, |line| line.starts_with("stage"));
    stages.dedup();
    stages.iter().map(|line| line.replace("stage ", "").replace("recording ", "")).collect()
}

fn repetition(number: &str) -> [String; 5] {
    [("Init", false), ("Wait", false), ("Start", true), ("Collect", true), ("Stop", false)]
        .map(|(stage, is_on)| format!("{stage} {number} {is_on}"))
}

#[test]
fn a_plugin_supplies_the_five_stages() {
    assert_eq!(stages("stages", &["-P", "0.5:0.4:2"]), [repetition("0.0"), repetition("0.1")].concat());
}

#[test]
fn a_stage_that_refuses_ends_its_window_but_not_the_next_nor_the_stop() {
    assert_eq!(
        stages("veto", &["-P", "0.7:100:5", "-P", "0.2:0.5"]),
        [repetition("0.0"), repetition("1.0")].concat()
    );
}

#[test]
fn a_following_component_is_switched_by_windows() {
    let scratch = Scratch::new();
    probe(&scratch, "follow", &["-P", "0.5:0.5:2"]).args(["sleep", "2.5"]).succeeds();
    let steps = log(&scratch, |line| line.ends_with("start") || line.ends_with("stop"));
    assert_eq!(steps, ["early start", "early stop"].repeat(2));
}
