//! `plugin check`: the trials. Each has a process to itself, and calls the plugin's hooks through the test host.

use crate::trial;
use anyhow::{Context, Result, anyhow, bail, ensure};
use rocprof_rs_host::Host;
use rocprof_rs_host::discovery::Installed;
use rocprof_rs_host::manifest::{Manifest, Role};
use rocprof_rs_plugin_api::abi::{Outcome, Step};
use rocprof_rs_plugin_api::jobs::{LaunchReply, LaunchRequest, names};
use rocprof_rs_plugin_api::testing::{TestEvent, TestHost};
use rocprof_rs_plugin_api::{Kind, Place, Shape};
use std::os::unix::process::ExitStatusExt;
use std::process::{ExitCode, ExitStatus};

/// The trial that the real host makes, and that the others rely on.
pub const LOAD: &str = "load";
/// How the finding of a trial begins if it has shown nothing.
pub const NOT_TRIED: &str = "not tried: ";
pub const DECLINED: &str = "not tried: the plugin declines this machine: ";
const ROUNDS: usize = 100;

pub struct Trial {
    pub name: &'static str,
    /// What a plugin that fails it has to do.
    pub rule: &'static str,
    run: fn(&TestHost, &Manifest) -> Result<String>,
}

pub const TRIALS: &[Trial] = &[
    Trial { name: "roles", rule: "`roles` in the manifest must list what export_plugin! names.", run: roles },
    Trial {
        name: "lifecycle",
        rule: "The order is preinit, setup, start, flush, stop, shutdown, global_finalize. If its backend is not on\n\
               the machine, setup should return `Absent`.",
        run: lifecycle,
    },
    Trial {
        name: "never started",
        rule: "In a paused run, flush and shutdown come without any start.",
        run: never_started,
    },
    Trial {
        name: "start and stop",
        rule: "Windows start and stop a component any number of times: stop must undo what start does.",
        run: repeated,
    },
    Trial {
        name: "threads",
        rule: "Any hook may come on any thread, so keep no state in thread-locals.",
        run: threads,
    },
    Trial {
        name: "fork",
        rule: "A forked child has none of the parent's threads, and their locks stay locked. Use `forked` to forget them.",
        run: fork,
    },
    Trial {
        name: "jobs",
        rule: "A job may fail with an error, but must cope with empty and odd input.",
        run: jobs,
    },
    Trial {
        name: "panics",
        rule: "Build with panic = \"unwind\", and do not replace the panic hook that plugin-api sets.",
        run: panics,
    },
];

pub fn run(plugin: &Installed, name: &str) -> Result<ExitCode> {
    let mut plan = trial::config(plugin)?.plan;
    if name == LOAD {
        return Host::load(&plan).map(|_| ExitCode::SUCCESS);
    }
    let each = TRIALS.iter().find(|each| each.name == name).context("there is no such trial")?;
    // SAFETY: the parent starts these trials only once that of `LOAD` has passed.
    let host =
        unsafe { TestHost::of_library(trial::open(&plugin.path)?, plan.plugins.remove(0).options.into()) }?;
    let outcome = match prepare(&host, plugin) {
        Err(refusal) if !["roles", "jobs", "panics"].contains(&name) => {
            Ok(format!("{DECLINED}{refusal:#}").replace('\n', " "))
        }
        _ => (each.run)(&host, &plugin.manifest),
    };
    match host.panic() {
        Some(panic) if name != "panics" => bail!("it panicked: {panic}"),
        _ => eprintln!("\n{}", outcome?),
    }
    Ok(ExitCode::SUCCESS)
}

fn prepare(host: &TestHost, plugin: &Installed) -> Result<()> {
    if host.has_job(names::BEFORE_LAUNCH) {
        let request = LaunchRequest {
            command: vec!["true".into()],
            library: plugin.path.clone().into(),
            has_launcher: true,
        };
        let reply: LaunchReply = host.job(names::BEFORE_LAUNCH, &request)?;
        reply.options.into_iter().for_each(|(name, value)| host.set_option(&name, value));
    }
    Ok(())
}

fn steps(host: &TestHost, steps: &[Step]) -> Result<()> {
    steps.iter().try_for_each(|&step| host.step(step))
}

/// `finding`, unless there was no component to try it on.
fn if_any_ran(host: &TestHost, finding: String) -> String {
    let (set_up, idle): (Vec<_>, Vec<_>) =
        host.components().into_iter().partition(|(_, is_set_up)| *is_set_up);
    let idle: Vec<_> = idle.iter().map(|(component, _)| component.name.as_str()).collect();
    match (set_up.is_empty(), idle.join(", ")) {
        (true, idle) if idle.is_empty() => "it has no collector".into(),
        (true, idle) => format!("{NOT_TRIED}{idle} waits for a backend"),
        (false, idle) if idle.is_empty() => finding,
        (false, idle) => format!("{finding}; not tried on {idle}, which waits for a backend"),
    }
}

fn roles(host: &TestHost, manifest: &Manifest) -> Result<String> {
    let collects_in = |place| host.components().iter().any(|(component, _)| component.place == place);
    for (role, is_implemented) in [
        (Role::Collector, collects_in(Place::Program)),
        (Role::LauncherCollector, collects_in(Place::Launcher)),
        (Role::Importer, host.has_job(names::IMPORT)),
        (Role::Resolver, host.has_job(names::RESOLVE)),
        (Role::Exporter, host.has_job(names::EXPORT)),
        (Role::Preflight, host.has_job(names::DIAGNOSE)),
    ] {
        ensure!(
            is_implemented || !manifest.has(role),
            "it declares the role {} and lacks it",
            role.describe()
        );
        ensure!(
            !is_implemented || manifest.has(role),
            "it has the role {} and does not declare it",
            role.describe()
        );
    }
    Ok("it has those that it declares".into())
}

fn lifecycle(host: &TestHost, manifest: &Manifest) -> Result<String> {
    host.start()?;
    let events = host.finish()?;
    for event in &events {
        let is_declared = event.domain.is_empty() || manifest.domains.contains_key(&event.domain);
        ensure!(is_declared, "it emits in the domain {:?}, which its manifest lacks", event.domain);
        ensure!(!event.is_unfinished, "it leaves the span {:?} open", event.name);
        ensure!(event.begin <= event.end, "the span {:?} ends before it begins", event.name);
    }
    Ok(if_any_ran(host, "all hooks succeed in order".into()))
}

fn never_started(host: &TestHost, _: &Manifest) -> Result<String> {
    steps(host, &[Step::Preinit, Step::Setup, Step::Flush, Step::Shutdown, Step::GlobalFinalize])?;
    Ok(if_any_ran(host, "it shuts down without having recorded".into()))
}

fn repeated(host: &TestHost, _: &Manifest) -> Result<String> {
    let count = |folder| std::fs::read_dir(folder).map_or(0, Iterator::count);
    let resources = || [("file descriptors", count("/proc/self/fd")), ("threads", count("/proc/self/task"))];
    host.start()?;
    let before = resources();
    for round in 1..=ROUNDS {
        steps(host, &[Step::Flush, Step::Stop, Step::Start]).with_context(|| format!("in round {round}"))?;
    }
    for ((what, before), (_, after)) in before.into_iter().zip(resources()) {
        ensure!(after < before + ROUNDS / 2, "it leaks {what}: {before} became {after} in {ROUNDS} rounds");
    }
    host.finish()?;
    Ok(if_any_ran(host, format!("{ROUNDS} rounds leak no threads and no file descriptors")))
}

fn threads(host: &TestHost, _: &Manifest) -> Result<String> {
    let order = [
        Step::Preinit,
        Step::Setup,
        Step::Start,
        Step::Flush,
        Step::Stop,
        Step::Shutdown,
        Step::GlobalFinalize,
    ];
    for step in order {
        let outcome = std::thread::scope(|scope| scope.spawn(|| host.step(step)).join());
        outcome.map_err(|_| anyhow!("the thread of {step:?} died"))??;
    }
    Ok(if_any_ran(host, "each hook succeeds on a thread of its own".into()))
}

fn fork(host: &TestHost, _: &Manifest) -> Result<String> {
    host.start()?;
    let mut in_program = host.components();
    in_program.retain(|(component, is_set_up)| *is_set_up && component.place == Place::Program);
    // SAFETY: the child runs what a profiled program's child would, and leaves by `_exit`.
    let child = host.while_idle(|| unsafe { libc::fork() });
    ensure!(child >= 0, "cannot fork");
    if child == 0 {
        let order = [Step::Forked, Step::Flush, Step::Stop, Step::Shutdown, Step::GlobalFinalize];
        let mut calls = order
            .iter()
            .flat_map(|&step| in_program.iter().map(move |(component, _)| (step, (component.run)(step))));
        let failure =
            calls.find(|(_, outcome)| *outcome != Outcome::Done).inspect(|(step, outcome)| match outcome {
                Outcome::Failed(why) | Outcome::Absent(why) => eprintln!("{step:?} failed: {why}"),
                _ => eprintln!("{step:?} panicked: {}", host.panic().unwrap_or_default()),
            });
        // SAFETY: it takes no pointers.
        unsafe { libc::_exit(failure.is_some().into()) };
    }
    let mut status = 0;
    // SAFETY: `status` is valid for writing.
    unsafe { libc::waitpid(child, &mut status, 0) };
    ensure!(status == 0, "the forked child ended with {}", ExitStatus::from_raw(status));
    host.finish().context("in the parent")?;
    let finding = if in_program.is_empty() {
        "nothing of it runs in the program"
    } else {
        "child and parent both shut down"
    };
    Ok(if_any_ran(host, finding.into()))
}

fn jobs(host: &TestHost, manifest: &Manifest) -> Result<String> {
    let mut tried = Vec::new();
    if host.has_job(names::IMPORT) {
        ensure!(host.import(host.output().join("missing")).is_err(), "it imports a path that does not exist");
        tried.push("the importer refuses a missing path");
    }
    if host.has_job(names::RESOLVE) {
        host.resolve().context("resolving nothing failed")?;
        tried.push("the resolver copes with nothing to do");
    }
    if host.has_job(names::EXPORT) {
        let formats: Vec<_> = manifest.formats.keys().map(String::as_str).collect();
        host.export(&formats, &[]).context("the export of an empty capture failed")?;
        for file in host.export(&formats, &odd_events()).context("the export of odd events failed")?.files {
            ensure!(
                file.path.contains('*') || host.output().join(&file.path).exists(),
                "it announces {:?} and does not write it",
                file.path
            );
        }
        tried.push("the exporter copes with an empty and an odd capture");
    }
    Ok(if tried.is_empty() { "it has none".into() } else { tried.join("; ") })
}

fn odd_events() -> Vec<TestEvent> {
    let span = |name: &str, kind, begin| TestEvent::span(name, kind, begin, begin + 5);
    let point = |shape, value, event: TestEvent| TestEvent { shape, value, end: event.begin, ..event };
    vec![
        span("", Kind::RANGE, 10),
        span("\"quoted\",\n\u{1b}[31m </ünï>", Kind::CALL, 20),
        span(&"long ".repeat(10_000), Kind::RANGE, 30),
        point(Shape::INSTANT, 0.0, span("mark", Kind::MARK, 40)),
        point(Shape::COUNTER, -1.5, span("counter", Kind::COUNTER, 50)),
        point(Shape::MEASURE, 2.0, span("measure", Kind::TRACKER, 60)),
        TestEvent { is_unfinished: true, ..span("unfinished", Kind::RANGE, 70) },
    ]
}

fn panics(host: &TestHost, _: &Manifest) -> Result<String> {
    // A hook of the plugin's own would be set by now. Whether these succeed is another trial's concern.
    _ = steps(host, &[Step::Preinit, Step::Setup]);
    ensure!(host.job::<()>(names::PANIC, &()).is_err(), "a panic was not reported as a failure");
    ensure!(host.panic().is_some(), "the host was not told of a panic");
    for (component, _) in host.components() {
        ensure!(
            (component.run)(Step::Flush) == Outcome::Panicked,
            "{} runs on after a panic",
            component.name
        );
    }
    Ok("a panic switches the plugin off, and the process lives".into())
}
