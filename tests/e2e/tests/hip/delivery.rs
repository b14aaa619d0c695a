//! Getting the times of finished work into the capture, and naming the work that never finishes.

use crate::*;
use e2e::{Running, wait_until};

fn start_idle(scratch: &Scratch, hip: Hip, mode: &str) -> Running {
    let running = profile(scratch, hip, &[], &["hip_idle.hip", mode]).spawn();
    running.wait_for_stdout("idle");
    running
}

/// Reads the capture without asking the program for anything.
fn kernels_so_far(scratch: &Scratch) -> i64 {
    scratch.rocprof(["export", "out", "-f", "pftrace"]).succeeds();
    scratch.trace("out").count(&format!("{KERNELS} and name = 'work()'"))
}

#[test]
fn an_idle_worker_that_is_killed_keeps_all_900_kernels() {
    for (hip, mode) in Hip::EVERY.into_iter().flat_map(|hip| {
        ["stream", "null", "copy", "readback", "null-readback", "graph"].map(|mode| (hip, mode))
    }) {
        let scratch = Scratch::new();
        let mut running = start_idle(&scratch, hip, mode);
        wait_until(&format!("{hip:?} delivers in mode {mode}"), || kernels_so_far(&scratch) == 900);
        running.signal_group(libc::SIGKILL);
        running.wait();
        assert_eq!(kernels_so_far(&scratch), 900);
    }
}

#[test]
fn ctl_flush_on_a_quiet_server_shows_every_kernel() {
    for hip in Hip::EVERY {
        let scratch = Scratch::new();
        let running =
            profile(&scratch, hip, &[], &["hip_idle.hip", "stream"]).env("FAKE_GPU_KERNEL_NS", "10").spawn();
        running.wait_for_stdout("idle");
        scratch.rocprof(["ctl", "flush", "out"]).succeeds();
        assert_eq!(kernels_so_far(&scratch), 900);
    }
}

#[test]
fn a_hung_kernel_is_named_and_so_is_the_call_that_waits_for_it() {
    for hip in Hip::EVERY {
        let scratch = Scratch::new();
        let mut running = start_idle(&scratch, hip, "hung");
        let is_waiting = "select count(*) from slice where name = 'hipStreamSynchronize' and dur = -1";
        wait_until("it hangs", || {
            kernels_so_far(&scratch) == 900 && scratch.trace("out").count(is_waiting) == 1
        });
        running.signal(libc::SIGTERM);
        let output = running.wait();
        assert!(output.stderr.contains("hipStreamSynchronize has not returned"), "{output}");
        let work = rows(&report(&scratch, &[])["run"]["unfinished_work"], &["name", "count"]);
        assert_eq!(work, ["planted(unsigned long) 1"]);
    }
}

#[test]
fn a_kill_right_after_the_launches_leaves_each_of_them_named() {
    for hip in Hip::EVERY {
        let scratch = Scratch::new();
        let output = scene(&scratch, hip, &[], "killed 900").fails();
        let line = "Stream 1: planted(unsigned long), then void node<1>() 900 times";
        assert!(output.stderr.contains(line), "{output}");
        assert_eq!(report(&scratch, &[])["run"]["missing_device_records"], 901);
    }
}

#[test]
fn an_idle_program_keeps_what_its_memory_pool_holds() {
    let scratch = Scratch::new();
    let command = scene(&scratch, Hip::V7, &[], "pool").env("DEBUG_HIP_MEM_POOL_VMHEAP", "0");
    assert_eq!(complete(&scratch, command).0.stdout, format!("{}\n", 64 << 20));
}

#[test]
fn collecting_disturbs_no_destruction_capture_or_other_stream() {
    for hip in Hip::EVERY {
        let scratch = Scratch::new();
        let (_, trace) = complete(&scratch, profile(&scratch, hip, &[], &["hip_undisturbed.hip"]));
        assert_eq!(trace.counts([KERNELS, LAUNCHED_KERNELS]), [62, 62]);
    }
}

#[test]
fn the_wait_at_exit_is_bounded_and_explained() {
    let scratch = Scratch::new();
    let options = ["--set", "plugins.roctracer.exit_timeout=200ms"];
    let command =
        ways_in::ctypes(&scratch, Hip::V6, &options, 3, &[16]).env("FAKE_GPU_KERNELS", "tuned=1500000000");
    let output = command.succeeds();
    assert!(output.stderr.contains("still busy 200ms after"), "{output}");
}

#[test]
fn the_example_leaves_nothing_to_wait_for_at_exit() {
    for hip in Hip::EVERY {
        let example = Program::new(e2e::checkout().join("examples/hip/heat.hip")).hip(hip);
        let header = e2e::checkout().join("plugins/roctx/include");
        let roctx = Hip::V7.library_dir().join("libroctx64.so.4");
        let scratch = Scratch::new();
        std::fs::copy(&roctx, scratch.path("libroctx64.so.4")).unwrap();
        let program = example.flags(["-I".as_ref(), header.as_os_str(), roctx.as_os_str()]).build();
        let command =
            profiler(&scratch, hip, &["--set", "plugins.roctracer.exit_timeout=3600s"]).arg(program);
        let (_, trace) = complete(&scratch, command.env("LD_LIBRARY_PATH", scratch.path("")));
        assert_eq!(
            trace.counts([LAUNCHED_KERNELS, "select count(*) from slice where name glob 'step *'"]),
            [160, 40]
        );
    }
}

#[test]
fn finished_work_is_kept_when_the_program_leaves_without_its_exit_handlers() {
    for hip in Hip::EVERY {
        for ending in ["_exit", "quick_exit", "exec"] {
            let scratch = Scratch::new();
            let (_, trace) = complete(&scratch, profile(&scratch, hip, &[], &["counts.hip", "100", ending]));
            let launched = format!("{KERNELS} and name in ('alpha(int*)', 'beta(int*)')");
            assert_eq!(trace.count(&launched), 200, "{hip:?} {ending}");
        }
    }
}
