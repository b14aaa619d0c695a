//! Runs commands in a scratch directory, with a clean environment and a time limit.

use crate::{Hip, Trace, cdylib, rocprof_rs};
use std::ffi::{OsStr, OsString};
use std::fs;
use std::io::{Seek, Write};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus};
use std::time::{Duration, Instant};
use tempfile::{NamedTempFile, TempDir};

/// Generous, because it only exists to turn a hang into a failure.
const TIME_LIMIT: Duration = Duration::from_secs(180);

/// Polls until the condition holds, and fails the test if it never does.
#[track_caller]
pub fn wait_until(what: &str, condition: impl FnMut() -> bool) {
    assert!(holds_within(TIME_LIMIT, condition), "gave up waiting until {what}");
}

fn holds_within(limit: Duration, mut condition: impl FnMut() -> bool) -> bool {
    let start = Instant::now();
    while !condition() {
        if start.elapsed() > limit {
            return false;
        }
        std::thread::sleep((start.elapsed() / 10).clamp(Duration::from_millis(1), Duration::from_millis(20)));
    }
    true
}

/// An empty working directory, with an empty home beside it. Both are kept if the test fails.
pub struct Scratch(TempDir);

impl Default for Scratch {
    fn default() -> Self {
        Self::new()
    }
}

impl Scratch {
    pub fn new() -> Self {
        let root = TempDir::with_prefix("rocprof-rs-test-").expect("a scratch directory");
        for folder in ["work", "home"] {
            fs::create_dir(root.path().join(folder)).expect("a scratch directory");
        }
        Self(root)
    }

    /// A path in the working directory.
    pub fn path(&self, relative: impl AsRef<Path>) -> PathBuf {
        self.0.path().join("work").join(relative)
    }

    /// What commands have as `HOME`.
    pub fn home(&self) -> PathBuf {
        self.0.path().join("home")
    }

    /// Writes a file, and the folders above it.
    pub fn write(&self, relative: impl AsRef<Path>, content: impl AsRef<[u8]>) -> PathBuf {
        let path = self.path(relative);
        fs::create_dir_all(path.parent().expect("a folder")).expect("the file's folder");
        fs::write(&path, content).expect("the file is written");
        path
    }

    #[track_caller]
    pub fn read(&self, relative: impl AsRef<Path>) -> String {
        let path = self.path(relative);
        fs::read_to_string(&path).unwrap_or_else(|error| panic!("{}: {error}", path.display()))
    }

    /// `trace.pftrace` in an output directory.
    pub fn trace(&self, directory: impl AsRef<Path>) -> Trace {
        Trace::new(self.path(directory).join("trace.pftrace"))
    }

    /// `rocprof-rs` with these arguments.
    pub fn rocprof(&self, arguments: impl IntoIterator<Item: AsRef<OsStr>>) -> Cmd {
        self.command(rocprof_rs()).args(arguments)
    }

    /// Any program. Its environment has `PATH`, `HOME` and a UTF-8 locale, and nothing else.
    pub fn command(&self, program: impl AsRef<OsStr>) -> Cmd {
        stop_ignoring_terminal_signals();
        let mut command = Command::new(program);
        command.current_dir(self.path("")).env_clear().env("HOME", self.home()).env("LANG", "C.UTF-8");
        command.envs(std::env::var_os("PATH").map(|path| ("PATH", path)));
        Cmd { command, stdin: Vec::new(), time_limit: TIME_LIMIT }
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        if std::thread::panicking() {
            self.0.disable_cleanup(true);
            eprintln!("the test's files are in {}", self.path("").display());
        }
    }
}

/// A command to run. It gets a process group of its own, which is killed when the test is done with it.
#[must_use]
pub struct Cmd {
    command: Command,
    stdin: Vec<u8>,
    time_limit: Duration,
}

impl Cmd {
    pub fn arg(self, argument: impl AsRef<OsStr>) -> Self {
        self.args([argument])
    }

    pub fn args(mut self, arguments: impl IntoIterator<Item: AsRef<OsStr>>) -> Self {
        self.command.args(arguments);
        self
    }

    pub fn env(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.command.env(name, value);
        self
    }

    /// Appends to `LD_PRELOAD`.
    pub fn preload(self, library: impl AsRef<OsStr>) -> Self {
        let earlier =
            self.command.get_envs().find(|(name, _)| *name == "LD_PRELOAD").and_then(|(_, list)| list);
        let list: Vec<OsString> = earlier.into_iter().chain([library.as_ref()]).map(Into::into).collect();
        self.env("LD_PRELOAD", list.join(":".as_ref()))
    }

    /// Runs on the emulator, whose settings `docs/emulator.md` lists. `HIP_LIBRARY` names this
    /// runtime's `libamdhip64`, for programs that open it themselves.
    pub fn gpu(self, hip: Hip) -> Self {
        // HIP 7 would compile its copy kernels anew in every scratch home.
        let compiler_cache = crate::cargo::profile_dir().join("comgr-cache");
        self.preload(cdylib("fake-gpu"))
            .env("HIP_LIBRARY", hip.library())
            .env("AMD_COMGR_CACHE_DIR", compiler_cache)
    }

    pub fn stdin(self, input: impl Into<Vec<u8>>) -> Self {
        Self { stdin: input.into(), ..self }
    }

    pub fn time_limit(self, time_limit: Duration) -> Self {
        Self { time_limit, ..self }
    }

    /// The bare command, for a test that needs pipes or a terminal.
    pub fn into_std(self) -> Command {
        self.command
    }

    #[track_caller]
    pub fn spawn(mut self) -> Running {
        let [stdout, stderr] =
            [(); 2].map(|()| tempfile::Builder::new().append(true).tempfile().expect("a file"));
        let mut stdin = tempfile::tempfile().expect("a file");
        stdin.write_all(&self.stdin).and_then(|()| stdin.rewind()).expect("the input is written");
        let handle = |file: &NamedTempFile| file.as_file().try_clone().expect("a descriptor");
        self.command.stdin(stdin).stdout(handle(&stdout)).stderr(handle(&stderr)).process_group(0);
        let description = format!("{:?}", self.command);
        let child = self.command.spawn().unwrap_or_else(|error| panic!("{description}: {error}"));
        Running { child, description, stdout, stderr, time_limit: self.time_limit }
    }

    /// Runs to the end, whatever the exit status.
    #[track_caller]
    pub fn run(self) -> Output {
        self.spawn().wait()
    }

    #[track_caller]
    pub fn succeeds(self) -> Output {
        let output = self.run();
        assert!(output.status.success(), "failed with {output}");
        output
    }

    #[track_caller]
    pub fn fails(self) -> Output {
        let output = self.run();
        assert!(!output.status.success(), "should have failed, but ended with {output}");
        output
    }
}

/// A started command.
pub struct Running {
    child: Child,
    description: String,
    stdout: NamedTempFile,
    stderr: NamedTempFile,
    time_limit: Duration,
}

fn text_of(file: &NamedTempFile) -> String {
    String::from_utf8_lossy(&fs::read(file).expect("the command's output")).into_owned()
}

impl Running {
    pub fn pid(&self) -> i32 {
        self.child.id() as i32
    }

    /// What it has printed so far.
    pub fn stdout(&self) -> String {
        text_of(&self.stdout)
    }

    pub fn stderr(&self) -> String {
        text_of(&self.stderr)
    }

    #[track_caller]
    pub fn wait_for_stdout(&self, text: &str) {
        let printed = holds_within(self.time_limit, || self.stdout().contains(text));
        assert!(printed, "{} never printed {text:?}:\n{}{}", self.description, self.stdout(), self.stderr());
    }

    /// Signals the command alone.
    pub fn signal(&self, signal: i32) {
        kill(self.pid(), signal);
    }

    /// Signals the command and its descendants, as a terminal does.
    pub fn signal_group(&self, signal: i32) {
        kill(-self.pid(), signal);
    }

    /// Waits for the command itself. Its descendants live on until this value is dropped.
    #[track_caller]
    pub fn wait(&mut self) -> Output {
        let ended =
            holds_within(self.time_limit, || self.child.try_wait().is_ok_and(|status| status.is_some()));
        assert!(ended, "{} did not end in time:\n{}{}", self.description, self.stdout(), self.stderr());
        Output {
            status: self.child.wait().expect("its status"),
            stdout: self.stdout(),
            stderr: self.stderr(),
        }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        self.signal_group(libc::SIGKILL);
        let _ = self.child.wait();
    }
}

/// A shell's background job and `nohup` ignore these, and every command under test would inherit that.
fn stop_ignoring_terminal_signals() {
    for signal in [libc::SIGINT, libc::SIGQUIT, libc::SIGHUP, libc::SIGTSTP, libc::SIGTTIN, libc::SIGTTOU] {
        // SAFETY: the default action runs no code of ours.
        unsafe { libc::signal(signal, libc::SIG_DFL) };
    }
}

fn kill(target: i32, signal: i32) {
    // SAFETY: `kill` takes no pointers.
    unsafe { libc::kill(target, signal) };
}

#[derive(Debug)]
pub struct Output {
    pub status: ExitStatus,
    pub stdout: String,
    pub stderr: String,
}

impl std::fmt::Display for Output {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(f, "{}\n--- stdout\n{}\n--- stderr\n{}", self.status, self.stdout, self.stderr)
    }
}
