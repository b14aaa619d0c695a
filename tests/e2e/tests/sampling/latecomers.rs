//! Processes that record after their capture has been resolved.

use crate::{Folded, Mode, cases, run};
use e2e::{Scratch, rocprof_rs, wait_until};

fn export(scratch: &Scratch) -> Folded {
    scratch.rocprof(["export", "out", "-f", "folded"]).succeeds();
    Folded::cpu(scratch)
}

fn has_stack_copies(scratch: &Scratch) -> bool {
    !scratch.command("find").args(["out", "-path", "*/raw-sampling/*"]).succeeds().stdout.is_empty()
}

#[test]
fn each_export_of_an_environment_adds_the_new_programs_and_deletes_their_stack_copies() {
    let scratch = Scratch::new();
    let variables = scratch.rocprof(["env", "--sample", "-d", "out"]).succeeds().stdout;
    scratch.write("variables", variables);
    let record =
        |case| scratch.command("sh").args(["-c", ". ./variables; exec $0 $1"]).arg(cases()).arg(case);
    record("exec").succeeds();
    assert!(has_stack_copies(&scratch));
    let first = export(&scratch);
    first.assert_spent("in_exec", 200.0);
    assert!(!has_stack_copies(&scratch));

    record("crash").fails();
    // Commands that race must not resolve a record twice.
    let racing = "for n in 1 2 3 4; do $0 report out & done; wait";
    scratch.command("sh").args(["-c", racing]).arg(rocprof_rs()).succeeds();
    let second = export(&scratch);
    second.assert_spent("in_main", 200.0);
    assert_eq!(second.under("in_exec"), first.under("in_exec"));
    assert!(!has_stack_copies(&scratch));
}

#[test]
fn descendants_that_outlive_the_program_keep_all_their_samples() {
    let scratch = Scratch::new();
    let script = "($0 phases > stages; $0 crash; touch done) &
        until grep -qs first stages; do sleep 0.01; done; cp $0 app; ./app exec";
    let mut running = run(&scratch, Mode::Timer, &[]).args(["sh", "-c", script]).arg(cases()).spawn();
    assert!(running.wait().status.success());
    let early = Folded::cpu(&scratch);
    early.assert_spent("before", 200.0);
    early.assert_spent("in_exec", 200.0);

    // What had ended is resolved for good, and needs its binary no more.
    std::fs::remove_file(scratch.path("app")).unwrap();
    for stage in ["first", "second"] {
        scratch.write(stage, "");
    }
    wait_until("the descendants are done", || scratch.path("done").exists());
    let late = export(&scratch);
    ["during", "after", "in_main"].iter().for_each(|function| late.assert_spent(function, 200.0));
    for function in ["before", "in_exec"] {
        assert_eq!(late.under(function), early.under(function), "{function}");
    }
    wait_until("the stack copies are deleted", || {
        assert_eq!(export(&scratch).under("in_main"), late.under("in_main"));
        !has_stack_copies(&scratch)
    });
}
