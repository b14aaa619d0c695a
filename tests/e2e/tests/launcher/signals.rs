//! A signal reaches the program exactly once, whoever it was sent to.

use super::*;
use e2e::Running;
use libc::{SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1};

const SIGNALS: [i32; 5] = [SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGUSR1];

fn check(arguments: &[&str], send: impl Fn(&Running, i32)) {
    let scratch = Scratch::new();
    let mut running = run(&scratch, &[]).arg(program("signal_log")).args(arguments).spawn();
    let mut expected = "ready\n".to_owned();
    for signal in SIGNALS {
        running.wait_for_stdout(&expected);
        send(&running, signal);
        expected += &format!("got {signal}\n");
    }
    // The launcher takes lower signals first, so any repeat would come before this one.
    running.signal(libc::SIGRTMAX());
    let output = running.wait();
    assert_eq!((output.status.code(), &output.stdout), (Some(0), &expected), "{output}");
    assert_eq!(slices(&scratch, "out", ["work"]), [1000]);
}

fn children(pid: i32) -> Vec<i32> {
    let list = std::fs::read_to_string(format!("/proc/{pid}/task/{pid}/children")).unwrap();
    list.split_whitespace().map(|child| child.parse().unwrap()).collect()
}

fn kill(pid: i32, signal: i32) {
    // SAFETY: `kill` takes no pointers.
    assert_eq!(unsafe { libc::kill(pid, signal) }, 0);
}

#[test]
fn sent_to_the_launcher() {
    check(&[], Running::signal);
}

#[test]
fn sent_to_the_group() {
    check(&[], Running::signal_group);
}

#[test]
fn sent_to_a_group_that_the_program_has_left() {
    check(&["alone"], Running::signal_group);
}

#[test]
fn sent_to_each_process_in_turn_as_slurm_does() {
    for arguments in [&[][..], &["alone"]] {
        check(arguments, |running, signal| {
            children(running.pid()).into_iter().chain([running.pid()]).for_each(|pid| kill(pid, signal));
        });
    }
}

#[test]
fn sent_twice_by_timeout_it_still_leaves_a_trace() {
    let scratch = Scratch::new();
    let mut timeout = script(&scratch, "exec timeout 1h rocprof-rs run -d out -- $ENDING hang 10").spawn();
    timeout.wait_for_stdout("ready");
    timeout.signal(libc::SIGALRM);
    assert_eq!(timeout.wait().status.code(), Some(124));
    assert_eq!(slices(&scratch, "out", ["work"]), [10]);
}

#[test]
fn quick_stops_and_continuations_leave_the_job_running() {
    let scratch = Scratch::new();
    let mut running = run(&scratch, &[]).arg(program("ending")).args(["wait", "1"]).spawn();
    running.wait_for_stdout("ready");
    for microseconds in 0..200 {
        for signal in [libc::SIGTSTP, libc::SIGCONT] {
            running.signal_group(signal);
            std::thread::sleep(std::time::Duration::from_micros(microseconds * 5));
        }
    }
    scratch.write("go", "");
    assert!(running.wait().status.success());
}

#[test]
fn a_launcher_that_is_killed_leaves_only_the_program() {
    let scratch = Scratch::new();
    let mut running = run(&scratch, &[]).arg(program("ending")).arg("hang").spawn();
    running.wait_for_stdout("ready");
    let children = children(running.pid());
    running.signal(libc::SIGKILL);
    running.wait();
    let is_alive =
        |pid: &&i32| std::fs::read(format!("/proc/{pid}/cmdline")).is_ok_and(|text| !text.is_empty());
    e2e::wait_until("the witnesses have gone", || children.iter().filter(is_alive).eq(&children[..1]));
}

#[test]
fn sent_to_every_process_that_has_our_name() {
    check(&[], |running, signal| {
        let has_name = |pid: &i32| {
            let texts =
                ["comm", "cmdline"].map(|file| std::fs::read_to_string(format!("/proc/{pid}/{file}")));
            texts.iter().flatten().any(|text| text.contains("rocprof-rs\0") || text.contains("rocprof-rs\n"))
        };
        children(running.pid())
            .into_iter()
            .chain([running.pid()])
            .filter(has_name)
            .for_each(|pid| kill(pid, signal));
    });
}

#[test]
fn the_program_inherits_what_it_would_have_without_us() {
    let scratch = Scratch::new();
    let show = "sh -c 'grep -E \"^Sig(Blk|Ign|Cgt)\" /proc/self/status; ls /proc/self/fd; ulimit -a; umask'";
    for setting in ["true", "trap '' PIPE HUP XFSZ; exec 7< /dev/null 0<&-", "trap '' CHLD"] {
        let [without, with] = ["", "rocprof-rs run -d out --"].map(|launcher| {
            script(&scratch, &format!("{setting}; exec {launcher} {show}")).succeeds().stdout
        });
        assert_eq!(with, without, "after {setting}");
    }
}

#[test]
fn a_program_that_is_stopped_and_continued_by_its_pid_does_not_strand_the_launcher() {
    let scratch = Scratch::new();
    let mut running = run(&scratch, &[]).arg(program("ending")).arg("wait").spawn();
    running.wait_for_stdout("ready");
    let program = children(running.pid())[0];
    kill(program, libc::SIGSTOP);
    e2e::wait_until("it has stopped", || scratch.read(format!("/proc/{program}/stat")).contains(") T "));
    scratch.write("go", "");
    kill(program, libc::SIGCONT);
    assert!(running.wait().status.success());
}
