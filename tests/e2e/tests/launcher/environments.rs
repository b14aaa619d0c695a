//! Programs that give their children an environment of their own making.

use super::*;

fn wrapped(scratch: &Scratch, wrapper: &str) -> Cmd {
    with_tools(run(scratch, &[]).args(["bash", "-c", wrapper]))
}

#[test]
fn every_way_to_start_a_program() {
    let scratch = Scratch::new();
    run(&scratch, &[]).arg(program("own_environment")).arg(program("ending")).succeeds();
    assert_eq!(slices(&scratch, "out", ["work"]), [130]);
}

#[test]
fn a_wrapper_that_replaces_the_preloaded_libraries() {
    let scratch = Scratch::new();
    let library = source("users_library").shared("libusers.so").build();
    let output =
        wrapped(&scratch, "LD_PRELOAD=$LIBRARY exec $ENDING return").env("LIBRARY", library).succeeds();
    assert_eq!(output.stdout, "preloaded\n");
    assert_eq!(slices(&scratch, "out", ["work"]), [12345]);
}

#[test]
fn a_program_sees_the_preloaded_libraries_that_it_was_given() {
    let scratch = Scratch::new();
    let show = "sh -c 'echo \"${LD_PRELOAD-unset}\"; $ENDING return 10'";
    let wrapper = format!("LD_PRELOAD=libm.so.6 {show}; LD_PRELOAD= {show}; env -u LD_PRELOAD {show}");
    assert_eq!(wrapped(&scratch, &wrapper).succeeds().stdout, "libm.so.6\n\nunset\n");
    assert_eq!(slices(&scratch, "out", ["work"]), [30]);
}

#[test]
fn an_emptied_environment_and_a_huge_one() {
    let scratch = Scratch::new();
    let wrapper =
        "env -i $ENDING return 10; env -i $(seq -f V%g=1 5000) sh -c \"[ \\$V5000 ] && $ENDING return 10\"";
    wrapped(&scratch, wrapper).succeeds();
    assert_eq!(slices(&scratch, "out", ["work"]), [20]);
}

#[test]
fn an_empty_session_leaves_a_program_out() {
    let scratch = Scratch::new();
    wrapped(&scratch, "$ENDING return 10; ROCPROF_RS_SESSION= env -i $ENDING return 100").succeeds();
    assert_eq!(slices(&scratch, "out", ["work"]), [10]);
}

#[test]
fn libraries_that_are_out_of_reach_are_not_put_back() {
    let scratch = Scratch::new();
    let output = wrapped(&scratch, "mv ~/.cache ~/moved; exec -c env").succeeds();
    assert!(output.stdout.is_empty() && !output.stderr.contains("ld.so"), "{output}");
}

#[test]
fn a_wrapper_that_executes_itself_until_its_variables_are_right_does_so_once() {
    let scratch = Scratch::new();
    let wrapper = "[ $# -lt 3 ] || exit 1
        [ \"$LD_PRELOAD $ASAN_OPTIONS $HSA_TOOLS_LIB\" = 'libm.so.6 a=1 mine' ] && exec $ENDING return 10
        LD_PRELOAD=libm.so.6 ASAN_OPTIONS=a=1 HSA_TOOLS_LIB=mine exec sh wrapper again \"$@\"";
    scratch.write("wrapper", wrapper);
    wrapped(&scratch, "sh wrapper").succeeds();
    assert_eq!(slices(&scratch, "out", ["work"]), [10]);
}
