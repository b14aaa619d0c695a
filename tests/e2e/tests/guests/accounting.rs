//! The summary knows which programs were started, and why any of them recorded nothing.

use super::*;
use std::os::unix::fs::{PermissionsExt, chown};

/// In the script, `$0` is a program that records 100 ranges when it is told `cancel`.
fn of_script(script: &str) -> Report {
    unharmed(Mode::Plain, 0, &[&"bash", &"-c", &format!("{script}; true"), &threads()])
}

#[test]
fn ordinary_children_are_counted_and_not_mentioned() {
    let report = of_script(
        "for n in 1 2 3; do /bin/true; done; ./missing 2>/dev/null; /etc/passwd 2>/dev/null; ldd $0 >/dev/null
        echo : >plain; chmod +x plain; env ./plain; /sbin/ldconfig -p >/dev/null; ROCPROF_RS_SESSION= $0 cancel
        $0 cancel",
    );
    assert_eq!((report.work(), report.notes()), (100, vec![]));
    let programs = report.0["run"]["programs"].as_array().unwrap();
    let count =
        |name: &str| programs.iter().find(|program| program["name"] == name).map(|program| &program["count"]);
    assert_eq!([count("true"), count("threads"), count("missing")], [Some(&3.into()), Some(&1.into()), None]);
}

#[test]
fn an_empty_trace_names_what_ran_and_blames_nothing_else() {
    let scratch = Scratch::new();
    let output = scratch.rocprof(["run", "-d", "out", "--", "sh", "-c", "/bin/true; /bin/true"]).succeeds();
    let why = "Nothing was recorded: no call or range of the chosen domains was made while recording, in true \
               (2 processes) and sh.";
    assert!(output.stderr.contains(why), "{output}");
    assert_eq!(Report::of(&scratch).notes(), [why]);
}

#[test]
fn a_read_only_mount() {
    let report = of_script("$0 cancel; bwrap --ro-bind / / $0 cancel; bwrap --bind / / $0 cancel");
    assert_eq!((report.work(), report.obstacles()), (200, vec!["threads 1 read_only_mount".into()]));
    report.assert_note(&["Not traced: threads", "read-only mount"]);
}

#[test]
fn a_sandbox_that_hides_the_capture_or_our_libraries() {
    let report =
        of_script("bwrap --bind / / --tmpfs $PWD /bin/echo; bwrap --bind / / --tmpfs $HOME /bin/true");
    assert_eq!(report.obstacles(), ["echo 1 capture_not_found", "true 1 libraries_not_found"]);
}

#[test]
fn a_shell_that_is_started_after_our_libraries_have_gone() {
    let script = "import os; os.path.exists('../home/.cache') and os.rename('../home/.cache', 'moved'); os.system('echo hi')";
    let report = unharmed(Mode::Plain, 0, &[&e2e::python(), &"-c", &script]);
    assert_eq!(report.obstacles(), ["sh 1 libraries_not_found"]);
}

#[test]
fn a_host_that_fails_to_start() {
    let report = of_script("ROCPROF_RS_PLAN=changed $0 cancel");
    assert_eq!(report.obstacles(), ["threads 1 host_failed"]);
    report.assert_note(&["Not traced: threads", "ROCPROF_RS_PLAN"]);
}

#[test]
fn a_program_that_ends_while_it_is_loaded() {
    let library = e2e::Roctx::library();
    let broken = source("leaking").flags([e2e::Roctx::include_flag(), library.into()]).build();
    let report = of_script(&broken.display().to_string());
    assert_eq!(report.obstacles(), ["leaking 1 host_absent"]);
    report.assert_note(&["Not traced: leaking", "while it was being loaded"]);

    // It is what becomes of one among many that is killed at once.
    let both = format!(
        "{0}; LD_LIBRARY_PATH={1} {0}",
        broken.display(),
        e2e::Roctx::library().parent().unwrap().display()
    );
    let report = of_script(&both);
    assert_eq!((report.obstacles(), report.notes()), (vec!["leaking 1 host_absent".into()], vec![]));
}

#[test]
fn a_static_child() {
    let program = Program::new("launcher/says_done.c").flags(["-static"]).build();
    let report = of_script(&format!("{}; $0 cancel", program.display()));
    assert_eq!(report.obstacles(), ["says_done 1 static"]);
    report.assert_note(&["Not traced: says_done", "statically linked"]);
}

#[test]
fn a_setuid_child() {
    let folder = Scratch::new();
    let copy = folder.write("privileged", std::fs::read("/bin/true").unwrap());
    // Only root can give a file away, and to anyone else the system's own programs are setuid.
    let is_root = chown(&copy, Some(65534), None).is_ok();
    std::fs::set_permissions(&copy, PermissionsExt::from_mode(0o4755)).unwrap();
    let (command, name) =
        if is_root { (copy.to_str().unwrap(), "privileged") } else { ("mount -V", "mount") };
    assert_eq!(of_script(command).obstacles(), [format!("{name} 1 setuid")]);
}

#[test]
fn a_command_that_has_another_machine_do_the_work() {
    let report = of_script("cp /bin/true ssh; ./ssh");
    report.assert_note(&["what was run through ssh", "put rocprof-rs after"]);
}
