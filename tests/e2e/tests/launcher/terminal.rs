//! Job control and interactive programs, under a real shell on a terminal.

use super::*;
use e2e::wait_until;
use std::fs::File;
use std::io::{Read, Write};
use std::os::fd::FromRawFd;
use std::process::Child;
use std::ptr::{null, null_mut};
use std::sync::{Arc, Mutex};

const PROMPT: &str = "prompt>";

struct Terminal {
    shell: Child,
    keyboard: File,
    screen: Arc<Mutex<Vec<u8>>>,
}

impl Terminal {
    fn open(scratch: &Scratch) -> Self {
        let (mut master, mut slave) = (0, 0);
        let size = libc::winsize { ws_row: 40, ws_col: 120, ws_xpixel: 0, ws_ypixel: 0 };
        // SAFETY: the pointers are valid or null, and the two descriptors are ours alone.
        let [master, slave] = unsafe {
            assert_eq!(libc::openpty(&mut master, &mut slave, null_mut(), null(), &size), 0);
            [master, slave].map(|fd| File::from_raw_fd(fd).try_clone().unwrap())
        };
        let shell = scratch.command("setsid").args(["--ctty", "bash", "--norc", "--noediting", "-i"]);
        let shell =
            with_tools(shell).env("PS1", PROMPT).env("TERM", "xterm").env("LOG", program("signal_log"));
        let [stdin, stdout, stderr] = [(); 3].map(|()| slave.try_clone().unwrap());
        let shell = shell.into_std().stdin(stdin).stdout(stdout).stderr(stderr).spawn().unwrap();

        let screen = Arc::new(Mutex::new(Vec::new()));
        let (mut reader, shown) = (master.try_clone().unwrap(), screen.clone());
        std::thread::spawn(move || {
            let mut bytes = [0; 4096];
            while let Ok(length @ 1..) = reader.read(&mut bytes) {
                shown.lock().unwrap().extend(&bytes[..length]);
            }
        });
        let mut terminal = Self { shell, keyboard: master, screen };
        terminal.enter("", PROMPT);
        terminal
    }

    /// Types the keys, and returns what appears up to the awaited text.
    #[track_caller]
    fn enter(&mut self, keys: &str, awaited: &str) -> String {
        self.keyboard.write_all(keys.as_bytes()).unwrap();
        let end = || {
            let screen = self.screen.lock().unwrap();
            screen
                .windows(awaited.len())
                .position(|text| text == awaited.as_bytes())
                .map(|start| start + awaited.len())
        };
        wait_until(&format!("{keys:?} gives {awaited:?}"), || end().is_some());
        let end = end().unwrap();
        String::from_utf8(self.screen.lock().unwrap().drain(..end).collect()).unwrap()
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        // SAFETY: `kill` takes no pointers. The shell hands the hang-up to its jobs.
        unsafe { libc::kill(self.shell.id() as i32, libc::SIGHUP) };
        _ = self.shell.wait();
    }
}

#[test]
fn an_interactive_program_is_suspended_resumed_and_interrupted() {
    let scratch = Scratch::new();
    let mut terminal = Terminal::open(&scratch);
    terminal.enter("rocprof-rs run -d out -- sh -c '$ENDING return 7; exec tr a-z A-Z'\none\n", "ONE");
    assert_has(&terminal.enter("\x1a", PROMPT), "Stopped");
    // In the background it stops again, on reading the terminal.
    terminal.enter("bg; wait %1; echo status $?\n", &format!("status {}", 128 + libc::SIGTTIN));
    terminal.enter("fg\ntwo\n", "TWO");
    assert_has(&terminal.enter("\x03", PROMPT), "trace.pftrace");
    terminal.enter("echo status $?\n", "status 130");
    assert_eq!(slices(&scratch, "out", ["work"]), [7]);
}

#[test]
fn keys_reach_a_program_that_handles_them_once_and_do_not_stop_the_launcher() {
    let scratch = Scratch::new();
    let mut terminal = Terminal::open(&scratch);
    terminal.enter("rocprof-rs run -d out -- sh -c 'echo $PPID > launcher; exec $LOG'\n", "ready");
    let mut shown = terminal.enter("\x03", "got 2\r\n") + &terminal.enter("\x1a", "got 20\r\n");
    scratch.command("sh").args(["-c", &format!("kill -{} $(cat launcher)", libc::SIGRTMAX())]).succeeds();
    shown += &terminal.enter("", PROMPT);
    assert_eq!(shown.matches("got ").count(), 2, "{shown}");
    assert_has(&shown, "trace.pftrace");
}

#[test]
fn a_shell_under_the_launcher_has_job_control_of_its_own() {
    let scratch = Scratch::new();
    let mut terminal = Terminal::open(&scratch);
    terminal.enter("PS1=inner$((1+1)) rocprof-rs run -d out -- bash --norc --noediting -i\n", "inner2");
    terminal.enter("$ENDING hang 9\n", "ready");
    terminal.enter("\x03", "inner2");
    assert_has(&terminal.enter("exit 6\n", PROMPT), "trace.pftrace");
    terminal.enter("echo status $?\n", "status 6");
    assert_eq!(slices(&scratch, "out", ["work"]), [9]);
}

#[test]
fn no_color_takes_the_colours_away() {
    let scratch = Scratch::new();
    let mut terminal = Terminal::open(&scratch);
    assert_has(&terminal.enter("rocprof-rs run -d out -- $ENDING return\n", PROMPT), "\x1b[");
    let plain = terminal.enter("export NO_COLOR=1; rocprof-rs report out; rocprof-rs run --help\n", PROMPT);
    assert!(plain.contains("work") && plain.contains("Examples") && !plain.contains("\x1b[0m"), "{plain:?}");
}
