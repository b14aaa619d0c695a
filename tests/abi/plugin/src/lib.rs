//! A plugin of interface 1.0 that uses every table. `VETERAN_FAULT` makes it break one rule.

use abi_stable::StableAbi;
use rocprof_rs_plugin_api::anyhow::ensure;
use rocprof_rs_plugin_api::serde_json::Value as Json;
use rocprof_rs_plugin_api::*;
use std::cell::Cell;
use std::io::Write;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

/// A table that only a later host has.
#[repr(C)]
#[derive(StableAbi)]
struct Oracle {
    answer: extern "C" fn() -> u32,
}

impl abi::AbiTable for Oracle {
    const ID: &'static str = "oracle/1";
}

/// A table that the host has, with a layout that it has not.
#[repr(C)]
#[derive(StableAbi)]
struct Misremembered(u8);

impl abi::AbiTable for Misremembered {
    const ID: &'static str = "control/1";
}

fn has_fault(name: &str) -> bool {
    std::env::var("VETERAN_FAULT").is_ok_and(|fault| fault == name)
}

static SUBSCRIBER_CALLS: AtomicU32 = AtomicU32::new(0);
thread_local!(static IS_SETUP_THREAD: Cell<bool> = const { Cell::new(false) });

struct Veteran {
    mark: Operation,
}

impl Component for Veteran {
    const NAME: &str = "veteran";

    fn setup() -> Result<Self> {
        IS_SETUP_THREAD.set(true);
        if has_fault("hook") {
            std::panic::set_hook(Box::new(|_| ()));
        }
        filter::subscribe("veteran", |_| _ = SUBSCRIBER_CALLS.fetch_add(1, Relaxed))?;
        ensure!(hooks::add_shutdown("veteran", "farewell", || note(Severity::Info, "the veteran retires")));
        Ok(Self {
            mark: Operation::new(if has_fault("domain") { "stray" } else { "veteran" }, "mark", Kind::MARK),
        })
    }

    fn start(&self) -> Result<()> {
        ensure!(IS_SETUP_THREAD.get() || !has_fault("thread-local"), "this thread has no state");
        if has_fault("leak") {
            std::mem::forget(std::fs::File::open("/dev/null")?);
        }
        if has_fault("stdout") {
            println!("hello");
        }
        ensure!(abi::query::<Misremembered>().is_none(), "it was given a table of another layout");
        let range = Operation::new("veteran", "range", Kind::RANGE);
        range.push(options::<Json>()?["label"].as_str().unwrap_or_default().as_bytes());
        let fields = [
            Field::new(Key::BYTES, 42u64),
            Field::new(Key::new("recording"), control::is_recording()),
            Field::new(Key::new("has_oracle"), abi::query::<Oracle>().is_some()),
            Field::new(Key::new("subscriber_calls"), SUBSCRIBER_CALLS.load(Relaxed)),
        ];
        self.mark.event().fields(&fields).instant();
        range.pop();
        write_raw([b"raw ", b"record"]);
        Ok(())
    }

    fn stop(&self) -> Result<()> {
        assert!(!has_fault("panic"), "as ordered");
        Ok(())
    }

    fn forked(&self) -> Result<()> {
        if has_fault("fork") {
            std::process::abort();
        }
        Ok(())
    }
}

impl Resolver for Veteran {
    fn resolve(job: &Resolve) -> Result<()> {
        job.raw_records(|pid, bytes| {
            let lane = TrackSpec::lane(TrackSpec::process(pid).define(), "resolved").define();
            Operation::new("veteran", "resolved", Kind::MARK).event().on(lane).text(bytes).instant();
            Ok(())
        })
    }
}

impl Exporter for Veteran {
    fn export(job: &mut Export) -> Result<()> {
        let (view, mut file) = (job.view(), job.create("veteran.txt")?);
        view.scan(|batch| {
            for event in batch.events {
                write!(file, "{} {}", view.catalog().kind_name(event.kind), event.name)?;
                for field in event.fields {
                    write!(file, " {}={:?}", view.catalog().key_name(field.key), field.value)?;
                }
                writeln!(file)?;
            }
            Ok(())
        })?;
        for row in view.statistics()? {
            writeln!(file, "{} x{}", row.name, row.statistics.count())?;
        }
        Ok(file.flush()?)
    }
}

impl Preflight for Veteran {
    fn before_launch(launch: &mut Launch) -> Result<()> {
        launch.set_env("VETERAN_WAS_HERE", "yes");
        Ok(())
    }

    fn diagnose(doctor: &mut Doctor) -> Result<()> {
        match has_fault("machine") {
            true => doctor.problem(Severity::Error, "the machine is too new", "Use an older one."),
            false => doctor.works("still fit"),
        }
        Ok(())
    }
}

export_plugin!("plugin.toml", component: Veteran, resolver: Veteran, exporter: Veteran, preflight: Veteran);
