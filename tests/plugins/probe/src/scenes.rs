//! What the probe does at each step of each scene.

use crate::{Probe, log};
use rocprof_rs_plugin_api::control::{self, Stage};
use rocprof_rs_plugin_api::filter::{Call, Tracing, subscribe};
use rocprof_rs_plugin_api::hooks::{self, add_setup, add_shutdown, remove_setup, remove_shutdown};
use rocprof_rs_plugin_api::{Field, Key, Kind, Operation, Registered, Result, Tracker, tracing};
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use std::thread::JoinHandle;

pub fn play(scene: &str, component: &str, step: &str) -> Result<()> {
    match (scene, component, step) {
        ("hooks", "early", "preinit") => arrange_hooks(),
        ("hooks", "early", "start") => {
            log(format_args!("late is set up: {}", hooks::is_setup("late")));
            log(format_args!("set_up: {} {}", Probe::<true>::set_up(), Probe::<true>::set_up()));
        }
        ("counted", "early", "start") => count_starts(),
        ("filters", "early", "setup") => try_filters(),
        ("subscriber", "early", "setup") => {
            Tracing::Callback.add_domain_op("roctx", &["roctxRangePush"])?;
            subscribe("roctx", |call| log(describe(call)))?;
        }
        ("hip", "early", "preinit") => {
            add_setup("roctracer", "table", |table| {
                log(format_args!("roctracer has its table: {}", !table.is_null()))
            });
            Tracing::Callback.add_domain_op("hip_api", &["hipMemset"])?;
            subscribe("hip_api", |call| log(describe(call)))?;
        }
        ("exit in a callback", "early", "setup") => _ = subscribe("roctx", |_| std::process::exit(3))?,
        ("guard", "early", "preinit") => _ = add_setup("early", "guard", |_| try_guard()),
        ("panic in a callback", "early", "setup") => _ = subscribe("roctx", |_| panic!("the probe broke"))?,
        ("churn", "early", "setup") => start_churning(),
        ("churn", "early", "shutdown") => stop_churning(),
        ("ten times the sizes", "early", "start") => exceed_sizes(),
        ("trackers", "early", "start") => track(),
        ("follow", "early", "setup") => control::follow_session(),
        ("stages", "early", "setup") => log_stages(None),
        ("veto", "early", "setup") => log_stages(Some(Stage::Collect)),
        ("diagnostics", "early", "setup") => tracing::info!(answer = 42, "probing"),
        _ => {}
    }
    Ok(())
}

fn describe(call: &Call) -> String {
    format!("{:?} {} {}", call.phase, call.operation, String::from_utf8_lossy(&call.text)).trim().to_owned()
}

fn arrange_hooks() {
    add_setup("late", "first", |backend| {
        log(format_args!("first hook: {backend:?} {}", hooks::is_setup("late")));
        remove_setup("late", "doomed");
        add_setup("late", "too late", |_| log("too late"));
        add_shutdown("late", "added inside", || log("shutdown hook added inside a hook"));
    });
    add_setup("late", "doomed", |_| log("doomed"));
    add_setup("late", "twin", |_| log("first twin"));
    add_setup("late", "twin", |_| log("second twin"));
    add_setup("late", "namesake", |_| log("setup namesake"));
    add_shutdown("late", "namesake", || log("shutdown namesake"));
    add_shutdown("late", "kept", || log("shutdown hook"));
    let removed =
        [remove_setup("late", "twin"), remove_shutdown("late", "namesake"), remove_shutdown("late", "first")];
    log(format_args!("removed: {removed:?}, unknown component: {}", add_setup("nobody", "x", |_| {})));
}

fn count_starts() {
    Probe::<true>::set_up();
    for (name, action) in [
        ("stop", hooks::stop as fn(&str)),
        ("start", hooks::start),
        ("start", hooks::start),
        ("stop", hooks::stop),
        ("stop", hooks::stop),
    ] {
        log(format_args!("asking to {name}"));
        action("late");
    }
}

fn try_guard() {
    Probe::<true>::set_up();
    let guard = hooks::protect_flush_activity();
    log(format_args!("flush under a guard: {}", hooks::flush()));
    drop(guard);
    log(format_args!("flush without: {}", hooks::flush()));
}

fn try_filters() {
    let wide: Vec<_> =
        (0..1500).map(|number| Operation::new("probe_wide", &format!("op{number}"), Kind::MARK)).collect();
    let other = Operation::new("probe_other", "declared", Kind::MARK);
    for filter in [Tracing::Buffer, Tracing::Callback] {
        let state = || {
            let selected = |name| filter.has_domain_op("probe_wide", name);
            let other = filter.has_domain_op("probe_other", "declared");
            format!(
                "{} {:?} other {other}",
                filter.has_domain("probe_wide"),
                ["op0", "op1400", "op1500"].map(selected)
            )
        };
        let report = |what: &str, result| log(format_args!("{filter:?} {what}: {result:?} {}", state()));
        report("remove", filter.remove_domain("probe_wide").and(filter.add_domain("probe_other")));
        report("bad domain", filter.add_domain("probe_wid"));
        report("bad operation", filter.add_domain_op("probe_wide", &["op0", "op1500"]));
        report("add", filter.add_domain("probe_wide"));
        report("remove", filter.remove_domain("probe_wide"));
        report("operation alone", filter.add_domain_op("probe_wide", &["op1400"]));
        report("add", filter.add_domain("probe_wide"));
    }
    wide.iter().chain([&other]).for_each(|operation| operation.event().instant());
}

static IS_CHURNING: AtomicBool = AtomicBool::new(true);
static CHURNER: Mutex<Option<JoinHandle<()>>> = Mutex::new(None);
static STEADY_CALLS: AtomicU64 = AtomicU64::new(0);

/// Changes hooks, subscribers and filters without pause, beside one subscriber that must miss nothing.
fn start_churning() {
    subscribe("roctx", |_| _ = STEADY_CALLS.fetch_add(1, SeqCst)).unwrap();
    *CHURNER.lock().unwrap() = Some(std::thread::spawn(|| {
        while IS_CHURNING.load(SeqCst) {
            let owned = vec![7u8; 100];
            let subscription = subscribe("roctx", move |_| assert_eq!(owned, [7; 100])).unwrap();
            add_shutdown("early", "fleeting", || {});
            Tracing::Buffer.remove_domain("probe_other").and(Tracing::Buffer.add_domain("roctx")).unwrap();
            assert!(remove_shutdown("early", "fleeting") || !hooks::is_setup("early"));
            subscription.cancel();
        }
    }));
}

fn stop_churning() {
    IS_CHURNING.store(false, SeqCst);
    CHURNER.lock().unwrap().take().unwrap().join().unwrap();
    log(format_args!("steady calls: {}", STEADY_CALLS.load(SeqCst)));
}

/// Gives `queue depth` the values 2, 4 and 9, from two threads.
fn track() {
    let tracker = Tracker::new("probe_data", "How deep the queue is", "items");
    let mut stored = tracker.lap("queue depth");
    stored.store(100.0);
    stored.store(2.0);
    stored.add_secondary("waiting", 5.0);
    stored.finish();
    let other_thread = move || {
        let (mut summed, mut marked) = (tracker.lap("queue depth"), tracker.lap("queue depth"));
        summed.accumulate(1.0);
        summed.accumulate(3.0);
        summed.store_with(f64::max, 2.0);
        marked.mark_begin(11.0);
        marked.mark_end(20.0);
        summed.finish();
        marked.finish();
    };
    std::thread::spawn(other_thread).join().unwrap();
}

/// Refuses `vetoed` in the first window.
fn log_stages(vetoed: Option<Stage>) {
    control::add_stage_hook(move |window| {
        log(format_args!(
            "stage {:?} {}.{} recording {}",
            window.stage,
            window.index,
            window.count,
            control::is_recording()
        ));
        window.index > 0 || Some(window.stage) != vetoed
    });
}

fn exceed_sizes() {
    let text = "x".repeat(31 << 10);
    let fields: Vec<_> =
        (0..20).map(|number| Field::new(Key::new(&format!("field {number}")), &*text)).collect();
    Operation::new("probe_wide", "wide", Kind::MARK).event().fields(&fields).instant();
    for number in 0..163_840 {
        Operation::new("probe_wide", &format!("operation {number}"), Kind::MARK).event().instant();
    }
}
