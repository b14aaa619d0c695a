//! LTTng-UST, with a session daemon of the benchmark's own that writes to local files.

use crate::bench::{Bench, program, source};
use crate::measure::{Figures, cpu_ns, measure, reap};
use e2e::{Cmd, wait_until};
use std::fs;
use std::path::{Path, PathBuf};

const TRACE: &str = "lttng";
/// A member of the usual group, `tracing`, would be served by the system's daemon.
const GROUP: &str = "--group=root";

pub struct Lttng<'a> {
    bench: &'a Bench,
    library: PathBuf,
}

impl<'a> Lttng<'a> {
    pub fn new(bench: &'a Bench) -> Self {
        let library = program("lttng.c").flags([Path::new("-I"), &source("")]).flags(["-llttng-ust"]);
        Self { bench, library: library.shared("liblttng-ranges.so").build() }
    }

    /// `cpu_ns` includes the daemons.
    pub fn record(&self, command: Cmd) -> Figures {
        self.bench.remove(TRACE);
        let daemon = Daemon::start(self.bench);
        self.control(&["create", "bench", "--output", TRACE]);
        // With a blocking channel it drops no event, like the others.
        let buffers = ["--subbuf-size=1M", "--num-subbuf=8", "--blocking-timeout=inf"];
        self.control(&[&["enable-channel", "--userspace", "ranges"][..], &buffers].concat());
        self.control(&["enable-event", "--userspace", "--channel=ranges", "bench:*"]);
        self.control(&["start"]);
        let figures = measure(command.preload(&self.library).env("LTTNG_UST_ALLOW_BLOCKING", "1"));
        self.control(&["destroy"]);
        let total = figures["cpu_ns"] + daemon.stop();
        figures.with("cpu_ns", total)
    }

    /// Checks the latest trace.
    pub fn expect(&self, ranges: u64) {
        let counter = ["--component=sink.utils.counter", "--params=step=+0"];
        let counts = self.bench.scratch.command("babeltrace2").arg(TRACE).args(counter).succeeds().stdout;
        assert!(counts.contains(&format!(" {} Event messages", 2 * ranges)), "LTTng's trace has:\n{counts}");
    }

    fn control(&self, arguments: &[&str]) {
        self.bench.scratch.command("lttng").args(["--no-sessiond", GROUP]).args(arguments).succeeds();
    }
}

struct Daemon {
    pid: u32,
}

impl Daemon {
    fn start(bench: &Bench) -> Self {
        let pid_file = bench.scratch.path("lttng.pid");
        let _ = fs::remove_file(&pid_file);
        let command = bench.scratch.command("lttng-sessiond").args(["--no-kernel", "--quiet", GROUP]);
        let mut child = command.arg("--pidfile").arg(&pid_file).into_std().spawn().expect("lttng-sessiond");
        let daemon = Self { pid: child.id() };
        wait_until("LTTng's daemon is ready", || {
            let has_ended = child.try_wait().expect("its status").is_some();
            assert!(
                !has_ended,
                "lttng-sessiond did not start; if one is running for this user, stop it first"
            );
            pid_file.exists()
                && bench
                    .scratch
                    .command("lttng")
                    .args(["--no-sessiond", GROUP, "list"])
                    .run()
                    .status
                    .success()
        });
        daemon
    }

    /// Gives its CPU time, with that of the consumer daemon that it started.
    fn stop(self) -> f64 {
        let pid = self.pid;
        drop(self);
        cpu_ns(&reap(pid).1)
    }
}

impl Drop for Daemon {
    fn drop(&mut self) {
        // SAFETY: `kill` takes no pointers.
        unsafe { libc::kill(self.pid as i32, libc::SIGTERM) };
    }
}
