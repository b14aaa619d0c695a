use crate::{MS, find, json, run};
use e2e::Scratch;

#[test]
fn a_kernel_that_is_a_fifth_slower_fails_the_gate() {
    let scratch = Scratch::new();
    for (directory, backward_us) in [("a", 5000), ("again", 5000), ("b", 6000)] {
        // Ranges would bring in the load of the machine that runs this test.
        run(&scratch, &format!("-d {directory} -f none --kernel-trace"), &format!("steps {backward_us}"))
            .succeeds();
    }
    let diff = json(&scratch, "diff a b");
    let slower = &diff["changes"][0];
    assert_eq!(
        (&slower["name"], &slower["verdict"]),
        (&"planted_backward(unsigned long)".into(), &"slower".into())
    );
    assert_eq!(slower["change_ns"], 10 * MS);
    assert_eq!(find(&diff["changes"], "name", "planted_forward(unsigned long)")["verdict"], "noise");

    let gate = |a, b, limit| scratch.rocprof(["diff", a, b, "--fail-above", limit]).run();
    let failed = gate("a", "b", "5%");
    assert!(failed.status.code() == Some(1) && failed.stdout.contains("+20.0%"), "{failed}");
    assert!(failed.stderr.contains("planted_backward"), "{failed}");
    for passed in [gate("a", "b", "25%"), gate("b", "a", "5%"), gate("a", "again", "0%")] {
        assert!(passed.status.success(), "{passed}");
    }
    assert_eq!(gate("a", "absent", "5%").status.code(), Some(2));
}
